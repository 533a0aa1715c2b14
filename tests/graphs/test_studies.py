"""A graph in a study's config."""

import numpy as np
import pytest
from helpers import causalgrid, read_summary, refusal, write_config

from causalgrid import CausalgridError, estimate_ave, estimate_front_door, estimate_iv
from causalgrid.simulate.families import FAMILIES
from causalgrid.simulate.worlds import simulate_world
from causalgrid.workflow.plan import make_plan

TEXT = """dag { H [latent]; P [latent]; A [latent]; B [latent]
  H -> {X Y}; P -> {X Y}; rain -> {X Y}; Z -> X -> M -> Y; M -> echo; {X Y} -> news
  A -> {X odd}; B -> {odd Y} }"""
DAG = {"text": TEXT, "constant_in_time": "H", "constant_in_space": ["P"]}


def planned(folder, dag=DAG, **analysis):
    (folder / "panel.csv").touch()
    analyses = {"main": {"treatment": "X", "outcome": "Y"} | analysis}
    plan = make_plan(write_config(folder, panel="panel.csv", dag=dag, analyses=analyses))
    return plan.study.analyses["main"], plan.graphs["main"]


def test_the_graph_adds_what_the_design_does_not_remove(tmp_path):
    analysis, account = planned(tmp_path)
    assert analysis.covariates == ["rain"]
    assert "Comparing each cell with itself removes H." in account["reasoning"]
    assert not account["warning"]
    assert "Z is an instrument" in planned(tmp_path, covariates=["Z"])[1]["warning"]
    assert planned(tmp_path, kind="iv")[0].instruments == ["Z"]
    assert planned(tmp_path, kind="front_door")[0].mediators == ["M"]
    conditional = planned(tmp_path, "W -> {Z Y}; Z -> X -> Y; X <-> Y", kind="iv")[0]
    assert (conditional.instruments, conditional.covariates) == (["Z"], ["W"])


@pytest.mark.parametrize(
    ("dag", "analysis", "message"),
    [
        (DAG, {"covariates": ["M"]}, "'M' is a mediator"),
        (DAG, {"covariates": ["echo"]}, "consequence of a mediator"),
        (DAG, {"covariates": ["news"]}, "'news' is a collider"),
        (DAG, {"covariates": ["rain", "odd"]}, "'odd' is a collider.*X <- A -> odd <- B -> Y"),
        (DAG, {"covariates": ["rian"]}, "no node 'rian'. Did you mean 'rain'"),
        (DAG, {"kind": "iv", "instruments": "rain"}, "no instrument: the path rain -> Y is open"),
        (DAG, {"kind": "front_door", "mediators": "echo"}, "echo is not a front door"),
        (DAG, {"kind": "vi"}, "no kind 'vi'"),
        (DAG | {"constant_in_space": []}, {}, "X <- P -> Y stays open. Use 'kind: iv'"),
        (DAG | {"constant_in_time": "M"}, {}, "'X' is constant or causes a constant"),
        ("X -> M -> Y; X <-> Y", {}, "X <-> Y stays open. Use 'kind: front_door', through M"),
        ("X -> Y -> X", {}, "dag: The graph has a cycle"),
        ("graph.txt", {}, "dag: no file at"),
    ],
)
def test_what_the_graph_forbids_stops_the_study(tmp_path, dag, analysis, message):
    with pytest.raises(CausalgridError, match=message):
        planned(tmp_path, dag, **analysis)


def test_a_table_with_a_graph_gives_pythons_numbers_and_a_report(tmp_path):
    frame = FAMILIES.sample(500).rename(columns={"M": "x", "D": "y"})
    frame.assign(village=[f"v{n % 20}" for n in frame.index]).to_csv(
        tmp_path / "t.csv", index=False
    )
    (tmp_path / "graph.txt").write_text("dag { B1 -> x -> y <- B2; x <-> y }")
    question = {"treatment": "x", "outcome": "y"}
    analyses = {
        "main": {"kind": "iv", "cluster": "village", **question},
        "whole": {"kind": "bayes", "draws": 300, "priors": {"x <-> y": [0.3, 1]}, **question},
    }
    config = write_config(tmp_path, table="t.csv", dag="graph.txt", analyses=analyses)
    assert "iv" in causalgrid("run", config)
    summary = read_summary(tmp_path / "results")
    expected = estimate_iv(
        frame.assign(village=frame.index % 20), "x", "y", "B1", cluster="village"
    )
    assert summary["estimates"][summary["headline"]]["ci"] == pytest.approx(expected.ci)
    checks = read_summary(tmp_path / "results", "whole")["checks"]
    assert {name: check["status"] for name, check in checks.items()} == dict.fromkeys(
        ["identified", "chains", "independencies"], "pass"
    )
    page = (tmp_path / "results/report.html").read_text(encoding="utf-8")
    assert "Every open path from B1 to y runs through x" in page
    assert (tmp_path / "results/analyses/whole/figures/dag.pdf").exists()

    (tmp_path / "graph.txt").write_text("dag { B1 -> x -> y <- B3; x <-> y }")
    assert "dag: no variable 'B3'" in refusal("run", config)


def test_a_panel_with_a_graph_is_adjusted_and_takes_the_other_kinds(tmp_path):
    panel = simulate_world("trend", 0, side=14, binary=False)
    rain, push = np.random.default_rng(0).standard_normal((2, 19, 14, 14))
    panel["rain"], panel["X"] = (panel["outcome"].dims, rain), panel["treatment"] + rain
    panel["M"] = panel["X"] + push
    panel["Y"] = panel["outcome"] + 0.5 * panel["M"] + rain
    panel.to_netcdf(tmp_path / "panel.nc")
    dag = DAG | {"text": "{H P rain} -> {X Y}; X -> M -> Y"}
    question = {"treatment": "X", "outcome": "Y"}
    analyses = {"main": question | {"calibration": 0}, "door": question | {"kind": "front_door"}}
    causalgrid("run", write_config(tmp_path, panel="panel.nc", dag=dag, analyses=analyses))
    for name, fit in (
        ("main", estimate_ave(panel, "X", "Y", ["rain"])),
        ("door", estimate_front_door(panel, "X", "Y", "M")),
    ):
        summary = read_summary(tmp_path / "results", name)
        assert summary["estimates"][fit.method]["effect"] == pytest.approx(fit.effect)
        assert fit.ci[0] < 0.5 < fit.ci[1]
        assert summary["checks"]["independencies"]["status"] == "pass"
