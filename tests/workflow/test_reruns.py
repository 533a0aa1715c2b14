"""What runs again, and what does not, found by running it."""

import os
import shutil

import pytest
import xarray as xr
import yaml
from helpers import (
    CHECKOUT,
    causalgrid,
    read_summary,
    refusal,
    run_module,
    small_study,
    write_config,
)

from causalgrid.workflow.folder.receipts import out_of_date
from causalgrid.workflow.plan import make_plan

OF_ANALYSES = {"estimate", "robustness", "draw"}


class Study:
    def __init__(self, folder):
        self.folder, self.results = folder, folder / "results"
        self.config = yaml.safe_load(small_study(folder).read_text())

    def save(self):
        return write_config(self.folder, **self.config)

    def state(self):
        files = (p for p in self.results.rglob("*") if p.is_file() and ".snakemake" not in p.parts)
        return {str(p.relative_to(self.results)): p.stat().st_mtime_ns for p in files}

    def run(self, **options):
        """The jobs that ran, known by their logs."""
        before = self.state()
        causalgrid("run", self.save(), **options)
        changed = {path for path, time in self.state().items() if before.get(path) != time}
        return {path[5:-4] for path in changed if path.startswith("logs/")}

    def planned(self, **options):
        """The rules that a run would call for."""
        result = run_module("causalgrid", "run", self.save(), "--", "--dry-run", **options)
        lines = (result.stdout + result.stderr).splitlines()
        return {line.split()[1].rstrip(":") for line in lines if line.startswith("rule ")} - {"all"}


@pytest.fixture(scope="module")
def shared_study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("reruns"))


@pytest.fixture
def study(shared_study):
    """One study for all tests, brought up to date before each, since a first run takes a while."""
    if any(out_of_date(make_plan(shared_study.save()))):
        shared_study.run()
    return shared_study


def test_an_unchanged_study_does_nothing(study):
    before = study.state()
    study.save().write_text("# a comment\n" + study.save().read_text())
    assert "Nothing to do" in causalgrid("run", study.folder / "config.yaml", "--cores", 1)
    result = run_module("snakemake", "--cores", 2, "--configfile", study.save(), cwd=CHECKOUT)
    assert "Nothing to be done" in result.stderr
    assert study.state() == before


def test_an_analysis_reruns_only_itself_and_the_report_and_does_not_linger(study):
    own = {"estimate/other", "robustness/other", "draw/other", "report"}
    study.config["analyses"]["other"] = {"treatment": "fires", "outcome": "raids", "lag": 1}
    study.config["analyses"]["other"]["calibration"] = 0
    assert study.run() == own
    first = read_summary(study.results, "other")["estimates"]
    study.config["analyses"]["other"] |= {"lag": 0, "seed": 1}
    assert study.run() == own
    assert read_summary(study.results, "other")["estimates"] != first

    del study.config["analyses"]["other"]
    assert study.run() == {"report"}
    assert [path.name for path in (study.results / "analyses").iterdir()] == ["main"]
    assert "effect of fires" not in (study.results / "report.html").read_text(encoding="utf-8")


@pytest.mark.long
def test_a_variant_is_built_once_and_fits_nothing_again(study):
    after = {"robustness/main", "draw/main", "report"}
    study.config["robustness"] = {"steps": ["2 years", "month"]}
    assert study.run() == {"variant/step-730.5", "variant/step-30.4375", *after}
    grid = read_summary(study.results)["checks"]["grid"]
    assert grid["status"] == "warn"
    assert (
        "No estimate with a step of 1 month: variables.raids: too little is left" in grid["message"]
    )
    study.config["analyses"]["main"]["lag"] = 1
    assert study.planned() == {"report"} | OF_ANALYSES
    del study.config["analyses"]["main"]["lag"], study.config["robustness"]
    assert study.run() == after
    assert not (study.results / "analyses/main/figures/grid.png").exists()


def test_an_edit_that_keeps_a_files_size_and_date_is_seen(study):
    path = study.folder / "raids.csv"
    before = path.stat()
    path.write_text(path.read_text().replace(",2003", ",2004"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert study.run() == {"variable/raids", "checksums", "panel", "report"} | {
        f"{rule}/main" for rule in OF_ANALYSES
    }
    with xr.open_dataset(study.results / "panel.nc") as panel:
        assert panel["raids"].sel(time="2003").sum() == 0


def test_an_option_a_sidecar_file_and_lost_records_are_seen(study):
    study.config["variables"]["raids"]["value"] = "any"
    assert study.planned() == {"variable", "panel", "report"} | OF_ANALYSES
    del study.config["variables"]["raids"]["value"]
    assert study.planned() == set()
    (study.results / ".snakemake").rename(study.folder / "records")
    assert {"grid", "report"} <= study.planned()
    shutil.rmtree(study.results / ".snakemake")
    (study.folder / "records").rename(study.results / ".snakemake")
    assert study.planned() == set()
    crs = (sidecar := study.folder / "border.prj").read_text()
    sidecar.write_text(f"{crs} ")
    assert "grid" in study.planned()
    sidecar.write_text(crs)


def test_an_edit_to_the_library_reruns_the_steps_that_run_it(study, tmp_path):
    for name in ("src", "workflow"):
        # Numba's files come and go as other tests run.
        shutil.copytree(CHECKOUT / name, tmp_path / name, ignore=shutil.ignore_patterns("*.nb*"))
    copy = {"env": os.environ | {"PYTHONPATH": str(tmp_path / "src")}}
    assert study.planned(**copy) == set()
    for module, rules in [
        ("report/templates/page.css", {"draw", "report"}),
        ("estimators/ave/lscm.py", {"report"} | OF_ANALYSES),
        ("geodesy.py", {"grid", "variable", "checksums", "panel", "report"} | OF_ANALYSES),
    ]:
        with (tmp_path / "src/causalgrid" / module).open("a") as file:
            file.write("\n")
        assert study.planned(**copy) == rules


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"valeu": "any"}, "unknown key 'valeu'. Did you mean 'value'?"),
        ({"path": "raid.csv"}, "Did you mean 'raids.csv'?"),
        (
            {"columns": {"time": "yaer"}},
            "raids.csv: there is no column 'yaer'. Did you mean 'year'?",
        ),
    ],
)
def test_a_slip_stops_before_any_job_with_earlier_results_intact(study, change, message):
    before = study.state()
    variables = study.config["variables"]
    config = study.config | {"variables": variables | {"raids": variables["raids"] | change}}
    path = write_config(study.folder, **config)
    assert message in refusal("run", path)
    assert message in refusal("check", path)
    result = run_module("snakemake", "--cores", 1, "--configfile", path, cwd=CHECKOUT)
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert study.state() == before


def test_an_input_among_the_results_is_not_overwritten(study):
    path = write_config(study.folder, "again.yaml", panel={"path": "results/panel.nc"})
    assert "would be overwritten" in refusal("run", path)
    assert (study.results / "panel.nc").exists()


# The last to use the study, whose results it takes away.
def test_a_treatment_that_never_varies_stops_and_leaves_no_old_answer(study):
    config = study.config | {"analyses": {"main": {"treatment": "area_km2", "outcome": "fires"}}}
    path = write_config(study.folder, **config)
    for command in ("check", "run"):
        assert "analyses.main: The treatment 'area_km2' never varies" in refusal(command, path)
    assert not [path for path in study.state() if path.startswith(("analyses", "report"))]


def test_nothing_of_the_default_study_reaches_another(tmp_path):
    study = Study(tmp_path)
    del study.config["analyses"]
    result = run_module("snakemake", "--cores", 2, "--configfile", study.save(), cwd=CHECKOUT)
    assert result.returncode == 0, result.stderr
    with xr.open_dataset(study.results / "panel.nc") as panel:
        assert list(panel.data_vars) == ["raids", "fires"]
    assert not (study.results / "analyses").exists()
    assert "simulated" not in (study.results / "report.html").read_text(encoding="utf-8")
