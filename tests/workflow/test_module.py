"""Our workflow as a module of another."""

import pytest
import xarray as xr
import yaml
from helpers import (
    causalgrid,
    read_summary,
    run_module,
    small_study,
    study_with_trees,
    write_config,
)

HOST = """
from causalgrid.bundle import SNAKEFILE

rule all:
    input: "paper.txt"

module raids:
    snakefile: SNAKEFILE
    config: {"study": "raids/config.yaml"}
    prefix: "out/raids"

module trees:
    snakefile: SNAKEFILE
    config: {"study": "trees/config.yaml"}
    prefix: "out/trees"

use rule * from raids as raids_*
use rule * from trees as trees_*

rule paper:
    input: "out/raids/report.html", "out/trees/analyses/main/summary.json"
    output: "paper.txt"
    shell: "cat {input} > {output}"
"""
USUAL = """
from causalgrid.bundle import SNAKEFILE

configfile: "config.yaml"

module study:
    snakefile: SNAKEFILE
    config: config

use rule * from study
"""


def snakemake(folder, *args):
    return run_module("snakemake", "--cores", 2, *args, cwd=folder)


def test_two_studies_feed_another_workflow_and_never_go_stale(tmp_path):
    for name in ("raids", "trees"):
        (tmp_path / name).mkdir()
    config = small_study(tmp_path / "raids")
    study_with_trees(tmp_path / "trees", jobs=2, permutations=39)
    (tmp_path / "Snakefile").write_text(HOST)
    result = snakemake(tmp_path, "--force-use-threads")
    assert "<h1>" in (tmp_path / "paper.txt").read_text(), result.stderr
    assert len(list(tmp_path.glob("out/trees/logs/part/main/*"))) == 4
    assert "Nothing to be done" in snakemake(tmp_path).stderr
    through_the_host = read_summary(tmp_path / "out/raids")

    # The host's records cannot know that another run has since written there.
    other = yaml.safe_load(config.read_text()) | {"grid": {"cell_size_km": 50}}
    causalgrid(
        "run", write_config(config.parent, "b.yaml", **other), "--out", tmp_path / "out/raids"
    )
    assert read_summary(tmp_path / "out/raids") != through_the_host
    snakemake(tmp_path, "--force-use-threads")
    assert read_summary(tmp_path / "out/raids") == through_the_host


@pytest.fixture
def usual(tmp_path):
    (tmp_path / "p.csv").write_text("cell,time,rain\na,1,2\na,2,3\n")
    write_config(tmp_path, panel={"path": "p.csv"})
    (tmp_path / "Snakefile").write_text(USUAL)
    return tmp_path


def test_the_hosts_own_configfile_may_be_the_study(usual):
    result = snakemake(usual, "report.html")
    assert "1 cells x 2 periods" in (usual / "report.html").read_text(), result.stderr
    assert '{"study": PATH}' in snakemake(usual, "--config", "title=Other").stderr


def test_a_job_in_another_process_stops_if_the_config_has_changed(usual):
    edit = """
rule edit:
    input: "panel.nc"
    output: touch("edited")
    priority: 9
    shell: "echo 'title: Other' >> config.yaml"
"""
    (usual / "Snakefile").write_text(USUAL + edit)
    result = run_module("snakemake", "--cores", 1, "edited", "report.html", cwd=usual)
    assert "changed during the run" in result.stderr
    assert not (usual / "report.html").exists()


MAKER = """
from causalgrid.bundle import SNAKEFILE

module study:
    snakefile: SNAKEFILE
    config: {"study": "study/config.yaml"}
    prefix: "out"

use rule * from study as study_*

rule clean:
    input: "raw.csv"
    output: "data/p.csv"
    shell: "cp {input} {output}"
"""


def test_the_host_makes_an_input_in_the_same_run(tmp_path):
    (tmp_path / "study").mkdir()
    write_config(tmp_path / "study", panel="../data/p.csv")
    (tmp_path / "Snakefile").write_text(MAKER)
    for rain in (3, 7):
        (tmp_path / "raw.csv").write_text(f"cell,time,rain\na,1,2\na,2,{rain}\n")
        result = snakemake(tmp_path, "out/report.html", "--force-use-threads")
        assert result.returncode == 0, result.stderr
        assert xr.load_dataset(tmp_path / "out/panel.nc")["rain"].max() == rain
    assert "Nothing to be done" in snakemake(tmp_path, "out/report.html").stderr
