"""What 0.1.0 stored still opens, verifies and is taken for ours.

That release wrote the files in `0.1.0/`, from a simulated panel of 30 cells x 12 years with a true
effect of 0.5. `archive.zip` is from `causalgrid archive --with-inputs`, and `rest-of-folder.zip`
holds the study as it was run, and the results that an archive leaves out. Never write them anew.
"""

import shutil
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
import pytest
import xarray as xr
from helpers import causalgrid, files_in, read_summary
from matplotlib.figure import Figure

from causalgrid.analyses.summary import Summary
from causalgrid.errors import CausalgridError
from causalgrid.workflow.archives.write import write_archive
from causalgrid.workflow.folder.access import inspect
from causalgrid.workflow.plan import make_plan

STORED = Path(__file__).parent / "0.1.0"
# As 0.1.0 printed them.
EFFECTS = {"naive": 0.604, "lscm": 0.569, "guarded": 0.560}
# The rungs that a run still gives the same. Take one out when its estimator changes.
UNCHANGED = "naive", "lscm"


@pytest.fixture
def study(tmp_path):
    """With its results, as if copied without dot files or dates."""
    for name in ("archive.zip", "rest-of-folder.zip"):
        with ZipFile(STORED / name) as file:
            file.extractall(tmp_path)
    return tmp_path


def test_its_archive_verifies(tmp_path):
    said = causalgrid("verify", STORED / "archive.zip", "--out", tmp_path)
    assert "Verified: " in said
    assert "have changed since it was made" in said
    assert "main: guarded was +0.560 (+0.239 to +0.882), and is" in said


def test_its_summary_and_panel_open(study):
    summary = Summary.load(study / "results/analyses/main/summary.json")
    assert {rung: round(one.effect, 3) for rung, one in summary.estimates.items()} == EFFECTS
    assert summary.headline.method == "guarded"
    assert summary.headline.ci == pytest.approx((0.239, 0.882), abs=5e-4)
    rows = pd.read_csv(study / "inputs/study/panel.csv")
    with xr.open_dataset(study / "results/panel.nc") as panel:
        assert panel["dose"].shape == (30, 12)
        assert float(panel["harvest"].sum()) == pytest.approx(rows["harvest"].sum())


def test_its_folder_is_run_again_and_loses_nothing(study):
    results = study / "results"
    mine = ["figures/map-2019.pdf", "analyses/main/figures/groups.png", "work/scratch/draft.txt"]
    for name in mine:
        (results / name).parent.mkdir(exist_ok=True)
        (results / name).write_bytes(b"mine")
    edited = results / "analyses/main/tables/ladder.tex"
    edited.write_text(text := edited.read_text().replace("naive", "pooled"))
    causalgrid("run", study / "config.yaml")
    assert [(results / name).read_bytes() for name in mine] == [b"mine"] * 3
    assert (results / "retired/before-upgrade/analyses/main/tables/ladder.tex").read_text() == text
    estimates = read_summary(results)["estimates"]
    for rung in UNCHANGED:
        assert round(estimates[rung]["effect"], 3) == EFFECTS[rung]


def test_each_of_its_files_is_known_even_when_it_was_half_finished(study):
    results, plan = study / "results", make_plan(study / "config.yaml")
    for lost in ("", "report.html provenance.json tables", "analyses ledger.json panel.nc"):
        for path in (results / name for name in lost.split()):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        folder, _ = inspect(plan)
        assert [name for name in files_in(results) if not folder.is_ours(name)] == []


def test_a_users_file_in_place_of_one_of_its_own_is_not_taken(study):
    (study / "results/report.html").write_text("<!doctype html>\n<h1>Mine</h1>")
    with pytest.raises(CausalgridError, match=r"would replace them: report\.html\."):
        inspect(make_plan(study / "config.yaml"))


def test_a_users_figure_that_is_named_like_its_own_is_not_taken(study):
    for name in (names := ["analyses/main/figures/groups.png", "analyses/main/figures/grid.pdf"]):
        Figure().savefig(study / "results" / name)
    folder, _ = inspect(make_plan(study / "config.yaml"))
    assert not any(map(folder.is_ours, names))


def test_its_folder_is_archived_as_it_is(study):
    before = files_in(study / "results")
    write_archive(make_plan(study / "config.yaml"), study / "again.zip", with_inputs=True)
    with ZipFile(study / "again.zip") as new, ZipFile(STORED / "archive.zip") as old:
        assert sorted(new.namelist()) == sorted(old.namelist())
    assert files_in(study / "results") == before
