import json
import re
import tomllib
from datetime import timedelta

import jsonschema
import pytest
import yaml
from helpers import CHECKOUT

from causalgrid import CausalgridError
from causalgrid.config.frame import Time
from causalgrid.config.load import load_study
from causalgrid.config.reference import reference
from causalgrid.config.schema import study_schema
from causalgrid.panel.periods import periods_of

CONFIG = """\
region: [10, 40, 12, 42]
grid: {cell_size_km: 10}
time: {start: 2001, end: 2018, step: year}
variables:
  conflict: {kind: events, path: events.csv, keep: {country: [NO, 01001]}}
  fires: {kind: events, path: "event*.csv"}
analyses:
  main:
    treatment: conflict
    outcome: fires
    covariates:
"""


@pytest.fixture
def load(tmp_path):
    folder = tmp_path / "a [study]"
    folder.mkdir()
    (folder / "events.csv").touch()

    def load_text(text):
        (folder / "config.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_study(folder / "config.yaml")

    return load_text


def test_values_stay_as_they_were_typed(load):
    study = load(CONFIG)
    assert study.variables["conflict"].keep == {"country": ["NO", "01001"]}
    assert [file.name for file in study.variables["fires"].files()] == ["events.csv"]
    assert study.analyses["main"].covariates == []


def test_a_config_saved_on_windows_is_the_same(load):
    assert load(CONFIG.replace("\n", "\r\n").encode("utf-8-sig")) == load(CONFIG)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "treatment:",
            "tretment:",
            "analyses.main: unknown key 'tretment'. Did you mean 'treatment'",
        ),
        ("analyses:", "analysis:", "unknown key 'analysis'. Did you mean 'analyses'"),
        ("keep:", "kep:", "variables.conflict: unknown key 'kep'. Did you mean 'keep'"),
        ("[NO, 01001]", "{maximum: 2}", "keep.country: unknown key 'maximum'"),
        ("kind: events, path: events", "kind: event, path: events", "Did you mean 'events'"),
        ("kind: events, path: events", "path: events", "variables.conflict: needs a 'kind'"),
        ("path: events.csv", "path: evnts.csv", "variables.conflict: no file at .* 'events.csv'"),
        (
            "outcome: fires",
            "outcome: fire",
            "analyses.main: no variable 'fire'. Did you mean 'fires'",
        ),
        ("outcome: fires", "outcome: conflict", "named twice"),
        ("    outcome: fires\n", "", "analyses.main.outcome: is needed"),
        ("  fires:", "  conflict:", "line 6: 'conflict' is given twice"),
        ("  fires:", "  time: {kind: lag, of: conflict}\n  fires:", "has its own 'time'"),
        (
            "  fires:",
            "  a: {kind: lag, of: b}\n  b: {kind: lag, of: a}\n  fires:",
            "a needs b needs a",
        ),
        ("  main:", "  ../main:", "cannot be a name"),
        ("  main:", "\tmain:", "line 8"),
        ("km: 10", "km: -1", "grid.cell_size_km: should be greater than 0"),
        ("km: 10", "km: 10 km", "should be a valid number, but is '10 km'"),
        ("km: 10", "km: .inf", "grid.cell_size_km"),
        ("end: 2018", "end: 1999", "is before"),
        ("end: 2018", "end: 31/12/2018", "time.end: '31/12/2018' is not a date"),
        ("step: year", "step: fortnight", "is not a step"),
        ("[10, 40, 12, 42]", "[12, 40, 10, 42]", "west is east of east"),
        ("[10, 40, 12, 42]", "[10, 40, 12]", "region: has 3 items"),
        ("grid: {cell_size_km: 10}\n", "", "needs 'grid'"),
        ("covariates:", "lag: -1", "analyses.main.lag"),
        ("covariates:", "seed: !!python/name:os.getpid", "could not determine a constructor"),
    ],
)
def test_a_slip_is_named_with_its_remedy(load, old, new, message):
    assert old in CONFIG
    with pytest.raises(CausalgridError, match=f"config.yaml: .*{message}"):
        load(CONFIG.replace(old, new))


@pytest.mark.parametrize(
    ("start", "end", "step", "count", "last_day"),
    [
        ("2001", "2018", "year", 18, "2018-12-31"),
        ("2001", "2018-06", "year", 17, "2017-12-31"),
        ("2001-07", "2003-06", "year", 2, "2003-06-30"),
        ("2007-02-26", "2008-06-29", "week", 70, "2008-06-29"),
        ("2007-02-26", "2008-06-28", "week", 69, "2008-06-22"),
        ("2004-01-15", "2004-03-14", "month", 2, "2004-03-14"),
        ("2004", "2004", "quarter", 4, "2004-12-31"),
        ("2004", "2004-02", "10 days", 6, "2004-02-29"),
    ],
)
def test_periods_include_the_end_and_are_whole(start, end, step, count, last_day):
    periods = periods_of(Time(start=start, end=end, step=step))
    assert (len(periods), str(periods.edges[-1].item() - timedelta(1))) == (count, last_day)


def test_the_committed_schema_is_current_and_accepts_the_examples():
    schema = json.loads((CHECKOUT / "config/schema.json").read_bytes())
    assert schema == study_schema(), "run `make generated`"
    for path in (CHECKOUT / "config").glob("*.yaml"):
        jsonschema.validate(
            json.loads(json.dumps(yaml.safe_load(path.read_bytes()), default=str)), schema
        )
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"grid": {"cell_size": 10}}, schema)


def test_the_reference_page_is_current_and_has_every_key():
    page = (CHECKOUT / "docs/config.md").read_text(encoding="utf-8")
    assert page == reference(), "run `make generated`"
    models = [study_schema(), *study_schema()["$defs"].values()]
    keys = {key for model in models for key in model["properties"]} - {"kind", "name"}
    assert not [key for key in keys if not re.search(rf"[`.]{key}` \|", page)]


def test_the_conda_environment_and_the_lock_file_follow_pyproject():
    wanted = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
    *conda, pip = yaml.safe_load((CHECKOUT / "environment.yml").read_text())["dependencies"]
    listed = {re.sub("-core|-base", "", entry) for entry in conda + pip["pip"]}
    assert listed - {"python>=3.11", "pip", "."} == set(wanted)
    locked = re.findall(r"^([\w-]+)==", (CHECKOUT / "requirements.lock").read_text(), re.MULTILINE)
    assert {entry.partition(">=")[0] for entry in wanted} <= set(locked)
