"""The default study, as a new user runs it."""

import json
import os
import re
import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import CHECKOUT, causalgrid, read_summary, refusal, run_module
from manual import blocks, run_commands

import causalgrid as cg

README = blocks(CHECKOUT / "README.md")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """By the README's commands, as they stand."""
    (folder := tmp_path_factory.mktemp("default") / "José's study [1] $HOME").mkdir()
    printed = [run_commands(text, folder) for kind, text in README if kind == "sh"]
    return folder / "my-study", "".join(printed)


def test_the_readme_shows_what_is_printed(study):
    assert {kind for kind, _ in README} == {"sh", "output"}  # nothing here runs any other
    lines = [line for kind, text in README if kind == "output" for line in text.splitlines()]
    assert [line for line in lines if line not in study[1]] == [], study[1]


def test_the_hidden_confounder_fools_only_the_pooled_rungs(study):
    summary = read_summary(study[0] / "results")
    naive, adjusted, lscm, guarded = summary["estimates"].values()
    assert (summary["format"], summary["headline"]) == (1, "guarded")
    assert list(summary["estimates"]) == ["naive", "adjusted", "lscm", "guarded"]
    assert naive["p_value"] == adjusted["p_value"] == 0.002
    assert naive["effect"] > adjusted["effect"] > 5 * abs(guarded["effect"])
    for rung in (lscm, guarded):
        assert rung["ci"][0] < 0 < rung["ci"][1]


def test_a_run_shows_its_steps_and_ends_with_the_ladder_and_the_report(study):
    folder, printed = study
    assert "forest_loss: " in printed
    assert re.search(r"naive .*\n +adjusted .*\n +lscm .*\n +guarded .*headline", printed)
    assert printed.splitlines()[-1] == f"Report: {folder / 'results/report.html'}"


def test_python_gives_the_same_panel_and_numbers(study):
    panel = cg.build_panel(study[0] / "config.yaml")
    with xr.open_dataset(study[0] / "results/panel.nc") as stored:
        xr.testing.assert_identical(panel, stored)
    for rung, guard in (("lscm", False), ("guarded", True)):
        fit = cg.estimate_ave(panel, "conflict", "forest_loss", ["road_km"], guard=guard)
        stored = read_summary(study[0] / "results")["estimates"][rung]
        assert [fit.effect, [*fit.ci], fit.p_value] == [
            stored[key] for key in ("effect", "ci", "p_value")
        ]


def test_the_cells_and_tables_agree_with_the_summary(study):
    folder = study[0] / "results/analyses/main"
    guarded = read_summary(study[0] / "results")["estimates"]["guarded"]
    cells = gpd.read_file(folder / "cells.gpkg")
    assert cells["used"].sum() == guarded["cells_used"]
    used = cells[cells["used"]]
    assert (cells["weight"].min(), used["weight"].sum()) == (0, pytest.approx(1))
    assert used["effect"] @ used["weight"] == pytest.approx(guarded["effect"])
    with xr.open_dataset(study[0] / "results/panel.nc") as panel:
        lost = 100 * panel["forest_loss"].sum("time")[cells["used"].to_numpy()].sum()
        assert guarded["area"]["lost"] == pytest.approx(lost.item())
        np.testing.assert_allclose(cells.area / 1e6, panel["area_km2"])
    assert pd.read_csv(folder / "tables/ladder.csv")["effect"][3] == pytest.approx(
        guarded["effect"]
    )


def test_the_studys_table_has_the_headline_and_what_it_rests_on(study):
    guarded = read_summary(study[0] / "results")["estimates"]["guarded"]
    (row,) = pd.read_csv(study[0] / "results/tables/analyses.csv").itertuples()
    assert (row.name, row.term, row.outcome) == ("main", "conflict", "forest_loss")
    assert [row.effect, row.low, row.high] == pytest.approx([guarded["effect"], *guarded["ci"]])
    assert row.observations == 18 * row.clusters >= 18 * guarded["cells_used"]


def test_the_report_says_simulated_and_needs_no_network(study):
    page = (study[0] / "results/report.html").read_text(encoding="utf-8")
    assert "simulated" in re.search("<h1>(.*)</h1>", page)[1]
    links = re.findall(r'(?:src|href)="(?!#)(.{5})', page)
    assert len(links) >= 7
    assert set(links) == {"data:"}


@pytest.mark.long
def test_plain_snakemake_in_a_fresh_checkout_gives_the_same_on_one_core(study, tmp_path):
    ignored = shutil.ignore_patterns("data", "results")
    for name in ("src", "workflow", "config"):
        shutil.copytree(CHECKOUT / name, tmp_path / name, ignore=ignored)
    shutil.copy(CHECKOUT / "Snakefile", tmp_path)
    shutil.copy(CHECKOUT / "profiles", tmp_path, follow_symlinks=False)
    result = run_module(
        "snakemake",
        "--cores",
        1,
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "src")},
    )
    assert "<- headline" in result.stdout, result.stderr
    assert read_summary(tmp_path / "config/results") == read_summary(study[0] / "results")


def test_check_describes_the_panel_and_writes_nothing(tmp_path):
    causalgrid("init", tmp_path)
    printed = causalgrid("check", tmp_path / "config.yaml")
    protests = (pd.read_csv(tmp_path / "data/events.csv")["type"] == "Protest").sum()
    assert f"left out by keep.type ({protests})" in printed
    assert "x 18 periods, 2001 to 2018" in printed
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "config.yaml",
        "data",
        "schema.json",
    ]


def test_init_replaces_nothing(study):
    assert "already there" in refusal("init", study[0])
    assert json.loads((study[0] / "schema.json").read_bytes())["title"] == "Study"
