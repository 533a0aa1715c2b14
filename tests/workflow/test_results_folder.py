"""A run harms no file that it did not write, and never passes off old results as current."""

import os
import shutil
import time

import numpy as np
import pandas as pd
import pytest
from helpers import (
    CHECKOUT,
    causalgrid,
    files_in,
    read_summary,
    refusal,
    run_module,
    small_study,
    write_config,
)

from causalgrid.errors import CausalgridError
from causalgrid.workflow import paths
from causalgrid.workflow.archives.verify import verify
from causalgrid.workflow.archives.write import write_archive
from causalgrid.workflow.folder.access import inspect
from causalgrid.workflow.folder.ownership import Folder
from causalgrid.workflow.folder.receipts import out_of_date
from causalgrid.workflow.folder.tidying import retire_all_but
from causalgrid.workflow.plan import make_plan

DATA = "panel {a} <b>.csv"  # a wildcard and a path variable, to Snakemake
MINE = [
    *("notes.txt", "figures/map-1-mine.png", "tables/mine.tex", "logs/estimate/mine.log"),
    *("analyses/main/notes.txt", "analyses/main/figures/groups.png", "analyses/mine/fit.nc"),
    *("work/scratch/draft.docx", "work/pieces/main/notes.txt", "work/pieces/mine/0/1.npz"),
    *("retired/main/notes.txt", "records/mine.sha256", ".writing-chapter1/draft.txt"),
]


def write_panel(folder, effect):
    rng = np.random.default_rng(0)
    frame = pd.MultiIndex.from_product([range(500), range(12)]).to_frame(name=["cell", "time"])
    frame["dose"] = rng.normal(size=len(frame))
    frame["harvest"] = effect * frame["dose"] + rng.normal(size=len(frame))
    frame.to_csv(folder / DATA, index=False)


def configure(folder, name="main"):
    analysis = {"treatment": "dose", "outcome": "harvest", "calibration": 0}
    return write_config(folder, panel=DATA, analyses={name: analysis})


def plant(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"mine")


def planted(folder):
    return {name for name, content in files_in(folder).items() if content == b"mine"}


def effect_in(results, name="main"):
    return round(read_summary(results, name)["estimates"]["naive"]["effect"], 1)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A study, and backups of its results: `old`, of an effect of 0.5, and `new`, of -2."""
    folder = tmp_path_factory.mktemp("folder")
    for backup, effect in (("old", 0.5), ("new", -2)):
        write_panel(folder, effect)
        causalgrid("run", configure(folder))
        plant(folder / "results", MINE if backup == "old" else [])
        shutil.copytree(folder / "results", folder / backup)
    return folder


@pytest.fixture
def plan(runs):
    shutil.rmtree(runs / "results")
    shutil.copytree(runs / "new", runs / "results")
    return make_plan(configure(runs))


def test_a_folder_of_other_files_is_refused_and_left_as_it_was(plan, tmp_path):
    plant(tmp_path, mine := ["report.html", "figures/map-2019.pdf", "work/scratch/draft.docx"])
    before = sorted(tmp_path.rglob("*"))
    assert "not a results folder" in refusal("run", plan.config, "--out", tmp_path)
    with pytest.raises(CausalgridError, match="no finished run"):
        write_archive(make_plan(plan.config, tmp_path), tmp_path / "a.zip", with_inputs=False)
    assert sorted(tmp_path.rglob("*")) == before
    options = "--cores", 1, "--configfile", plan.config, "--directory", tmp_path
    assert "not a results folder" in run_module("snakemake", *options, cwd=CHECKOUT).stderr
    assert planted(tmp_path) == set(mine)


def test_a_rerun_keeps_the_users_files_and_records_all_of_its_own(plan):
    assert planted(plan.results) == set(MINE)
    folder, names = Folder(plan.results), files_in(plan.results)
    (record,) = (name for name in names if name not in MINE and not folder.is_ours(name))
    assert record.startswith("records/")
    assert b"bWluZQ==" not in names["report.html"]  # "mine", as the page would take it in


def test_a_file_or_link_in_place_of_any_of_ours_is_refused(plan, tmp_path):
    ours = {n: v for n, v in files_in(plan.results).items() if n not in MINE and "records" not in n}
    assert {"logs/panel.log", "work/ready.nc", "analyses/main/figures/leads.pdf"} <= ours.keys()
    for number, (name, content) in enumerate(ours.items()):
        (path := plan.results / name).unlink()
        if number % 3:
            path.write_bytes(content + b"a note")
        else:
            path.symlink_to(plan.results.with_name("new") / name)
        with pytest.raises(CausalgridError, match=f"would replace them: {name}. Move"):
            inspect(plan)
        path.unlink()
        assert any(out_of_date(plan)) != name.startswith("logs/")
        path.write_bytes(content)
    assert not any(out_of_date(plan))


def test_snakemake_is_stopped_before_it_deletes_a_users_file(plan):
    plant(plan.results, ["panel.nc"])
    for option in ("--forceall", "--delete-all-output"):
        result = run_module("snakemake", "-c1", option, "--configfile", plan.config, cwd=CHECKOUT)
        assert "would replace them: panel.nc" in result.stderr
    assert "panel.nc" in planted(plan.results)


def test_every_output_and_log_of_the_rules_is_guarded(tmp_path):
    trees = {"treatment": "raids", "outcome": "fires", "learner": "lightgbm"}
    rows = {"kind": "ate", "treatment": "raids", "outcome": "fires"}
    steps = {"steps": ["2 years"]}
    config = small_study(tmp_path, analyses={"trees": trees, "rows": rows}, robustness=steps)
    said = run_module("snakemake", "-n", "--configfile", config, cwd=CHECKOUT)
    lines = (line.strip().partition(": ") for line in (said.stdout + said.stderr).splitlines())
    named = {f for key, _, files in lines if key in ("output", "log") for f in files.split(", ")}
    jobs = paths.jobs_of(make_plan(config).study)
    guarded = {f.format_map(w) for rule, w, files in jobs for f in [*files, paths.log_of(rule, w)]}
    assert named == guarded
    graph = run_module("snakemake", "--filegraph", "--configfile", config, cwd=CHECKOUT).stdout
    assert [name in graph for name in ("raids.csv", "border.shp", "border.prj")] == [True] * 3


@pytest.mark.parametrize("copy", [shutil.copy, shutil.copy2], ids=["new dates", "dates kept"])
@pytest.mark.parametrize("left_out", ["", ".*", "*.nc", "work", "*.json"])
def test_a_restored_backup_is_ours_and_out_of_date(plan, runs, copy, left_out):
    ignored = shutil.ignore_patterns(left_out)
    shutil.copytree(runs / "old", plan.results, False, ignored, copy, dirs_exist_ok=True)
    inspect(plan)
    assert "draw" in set(out_of_date(plan)) or "ready_panel" in set(out_of_date(plan))
    with pytest.raises(CausalgridError, match="Run the study"):
        write_archive(plan, runs / "never.zip", with_inputs=False)


def test_a_restored_result_is_made_again_whatever_its_date_and_snakemakes_records(plan, runs):
    shutil.copy(runs / "old/analyses/main/summary.json", plan.results / "analyses/main")
    shutil.rmtree(plan.results / ".snakemake/metadata")
    tomorrow = time.time() + 86400
    for path in (runs / DATA, *(plan.results / "analyses").rglob("*")):
        os.utime(path, (tomorrow, tomorrow))
    before = files_in(plan.results)
    causalgrid("run", plan.config, "--", "--dry-run")
    assert files_in(plan.results) == before
    assert "fitted" not in causalgrid("run", plan.config, "--", "--rerun-triggers", "mtime")
    assert effect_in(plan.results) == -2


def test_a_chmod_changes_nothing_and_an_edit_that_keeps_size_and_date_does(plan, runs):
    path, stat = runs / DATA, (runs / DATA).stat()
    for file in (path, *plan.results.glob("*.*")):
        file.chmod(file.stat().st_mode ^ 0o040)
    assert "Nothing to do" in causalgrid("run", plan.config)
    content = path.read_bytes()
    try:
        path.write_bytes(content.replace(b"1", b"2", 1))
        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
        assert set(out_of_date(plan)) == {"ready_panel", "checksums"}
    finally:
        path.write_bytes(content)


def test_retiring_moves_only_our_files_and_replaces_none_of_the_users(plan):
    results = plan.results
    (results / "analyses/main/fit.nc").unlink()
    plant(results, ["retired/main/summary.json"])
    summary = (results / "analyses/main/summary.json").read_bytes()
    assert "report" in out_of_date(make_plan(configure(plan.config.parent, "other")))
    retire_all_but(Folder(results), ["other"])
    assert planted(results) == {*MINE, "retired/main/summary.json"}
    assert set(files_in(results / "analyses").values()) == {b"mine"}
    assert (results / "retired/main-2/summary.json").read_bytes() == summary
    assert not (results / "report.html").exists()


def test_snakemakes_report_holds_the_results_and_does_not_replace_ours(plan, tmp_path):
    options = "--configfile", plan.config, "--report"
    assert "report would replace" in run_module("snakemake", *options, cwd=CHECKOUT).stderr
    result = run_module("snakemake", *options, tmp_path / "report.zip", cwd=CHECKOUT)
    assert result.returncode == 0, result.stderr
    shutil.unpack_archive(tmp_path / "report.zip", tmp_path)
    assert {"summary.json", "ladder.png"} <= {path.name for path in tmp_path.rglob("*")}


def test_verify_replaces_no_file_that_was_edited_after_it_was_unpacked(plan, tmp_path):
    write_archive(plan, archive := tmp_path / "a.zip", with_inputs=True)
    shutil.unpack_archive(archive, tmp_path / "a-verified")
    plant(tmp_path / "a-verified", ["config.yaml"])
    with pytest.raises(CausalgridError, match="is not the archive's own"):
        verify(archive, None, None, None)
    assert planted(tmp_path) == {"a-verified/config.yaml"}
