"""`keep` on an analysis gives what deleting the other rows gives."""

import numpy as np
import pandas as pd
import pyogrio
import pytest
from helpers import causalgrid, prepare, read_summary, small_study, variable, write_shapes
from shapely import box

from causalgrid import CausalgridError, estimate_ave
from causalgrid.analyses.registry import analyse, screen
from causalgrid.config.analyses import parse_analysis
from causalgrid.panel.sample import in_sample

TOWNS = [f"Town {n}" for n in range(30)]
QUICK = {"calibration": 0, "permutations": 39}


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    dates = pd.date_range("2001", periods=24, freq="MS")
    frame = pd.MultiIndex.from_product([TOWNS, dates], names=["town", "date"]).to_frame(False)
    frame[["dose", "noise", "rain", "other"]] = rng.normal(size=(len(frame), 4)).round(3)
    frame["coast"] = np.repeat(rng.choice(["east", "west"], len(TOWNS)), len(dates))
    return frame.assign(harm=frame["dose"] + frame["noise"])


def as_ready(folder, frame):
    frame.to_csv(folder / "p.csv", index=False)
    return prepare(folder, panel={"path": "p.csv", "cell": "town", "time": "date"})[0]


def question(**keys):
    return parse_analysis({"kind": "ave", "treatment": "dose", "outcome": "harm"} | keys)


@pytest.mark.parametrize(
    ("keep", "query"),
    [
        ({"town": {"not": "town 3"}}, "town != 'Town 3'"),
        ({"cell": ["Town 1", "Town 2"]}, "town in ['Town 1', 'Town 2']"),
        ({"time": {"min": "2001-03", "max": 2001}}, "'2001-03-01' <= date < '2002-01-01'"),
        ({"date": {"not": [2001, "2002-05"]}}, "date >= '2002-01-01' and date.dt.month != 5"),
        ({"year": 2002, "month": [6, 7]}, "'2002-06-01' <= date <= '2002-07-01'"),
        ({"coast": "East", "rain": {"max": 0}}, "coast == 'east' and rain <= 0"),
    ],
)
def test_a_sample_is_the_rows_that_pandas_finds(tmp_path, rows, keep, query):
    panel = as_ready(tmp_path, rows)
    found = panel["harm"].where(in_sample(panel, keep)).to_series().dropna()
    assert set(found.index) == set(rows.query(query).set_index(["town", "date"]).index)


@pytest.mark.parametrize(
    ("keep", "message"),
    [
        (
            {"coast": {"not": "eats"}},
            "keep.coast: no row has 'eats'. Did you mean 'east'.*east, west",
        ),
        ({"year": 2005}, "values are 2001, 2002"),
        ({"time": {"min": "2003-01"}}, "from 2001-01 to 2002-12"),
        ({"coast": {"min": 1}}, "holds names"),
        ({"rain": {"min": "2001-01"}}, "no dates"),
        ({"rain": {"least": 1}}, "unknown key"),
        ({"year": 2001, "time": "2002"}, "no row meets all"),
        ({"cost": "east"}, "Did you mean 'coast'"),
    ],
)
def test_a_sample_that_cannot_be_meant_is_refused(tmp_path, rows, keep, message):
    with pytest.raises(CausalgridError, match=message):
        in_sample(as_ready(tmp_path, rows), keep)


@pytest.mark.parametrize("kind", [{"placebos": ["other"], **QUICK}, {"kind": "ate"}])
def test_every_part_of_an_analysis_is_as_without_the_rows(tmp_path, rows, kind):
    keep = {"town": {"not": "Town 3"}, "time": {"min": "2001-04"}, "rain": {"max": "1.5"}}
    few = rows.query("town != 'Town 3' and date >= '2001-04-01' and rain <= 1.5")
    ours, _ = analyse(as_ready(tmp_path, rows), question(**kind, keep=keep), None)
    theirs, _ = analyse(as_ready(tmp_path, few), question(**kind), None)
    for method, estimate in (theirs.estimates | theirs.comparisons).items():
        own = (ours.estimates | ours.comparisons)[method]
        assert (own.effect, *own.ci) == pytest.approx((estimate.effect, *estimate.ci))
    if "placebos" in kind:
        assert [c.message for c in ours.checks.values()] == [
            c.message for c in theirs.checks.values()
        ]
    assert f"leaves out {720 - len(few)} of the 720 rows" in ours.remarks[0]


def test_rows_outside_the_sample_are_not_counted_as_missing(tmp_path, rows):
    rows = rows.assign(harm=rows["harm"].mask(rows.index < 9))
    analysis = question(kind="ate", keep={"rain": {"min": "0"}})
    summary, _ = analyse(as_ready(tmp_path, rows), analysis, None)
    assert summary.headline.rows_dropped == np.count_nonzero(rows["rain"][:9] >= 0)
    assert "missing" not in summary.checks


def test_a_lag_reaches_outside_the_sample(tmp_path, rows):
    panel, keep = as_ready(tmp_path, rows), {"year": "2002"}
    ours, _ = analyse(panel, question(lag=2, keep=keep, **QUICK), None)
    shifted = panel.assign(dose=panel["dose"].shift(time=2)).sel(time="2002")
    assert ours.about_cells.periods_used == 12
    expected = estimate_ave(shifted, "dose", "harm", guard=False, permutations=0)
    assert ours.estimates["lscm"].effect == pytest.approx(expected.effect)


def test_a_plain_table_has_a_sample(tmp_path, rows):
    rows.assign(rain=rows["rain"].mask(rows.index < 7)).to_csv(tmp_path / "t.csv", index=False)
    analysis = question(kind="ate", keep={"rain": {"min": "0"}})
    count = np.count_nonzero(rows["rain"][7:] >= 0)
    told = screen(prepare(tmp_path, table="t.csv")[0], analysis)
    assert told.startswith(f"{count} rows")
    assert told.endswith("7 of those rows have no rain.")


def test_events_can_be_left_out_by_name(tmp_path):
    (tmp_path / "e.csv").write_text("year,lon,lat,type\n2001,10.5,40.5,raid\n2001,11.5,40.5,Riot\n")
    spec = {"kind": "events", "path": "e.csv", "keep": {"type": {"not": "riot"}}}
    values, ledger = variable(tmp_path, spec | {"covers": {"start": 2001, "end": 2003}})
    assert values[:, 0].tolist() == [1, 0, 0, 0]
    assert ledger["dropped"] == {"left out by keep.type": 1}


@pytest.mark.long
def test_a_run_keeps_its_sample_on_maps_and_other_grids(tmp_path):
    write_shapes(
        tmp_path / "z.gpkg", [box(9, 39, 11.3, 43), box(11.3, 39, 13, 43)], name=["W", "E"]
    )
    variables = {n: {"kind": "events", "path": f"{n}.csv"} for n in ("raids", "fires")}
    variables["side"] = {"kind": "zones", "path": "z.gpkg", "column": "name"}
    main = {"treatment": "raids", "outcome": "fires", "calibration": 0}
    analyses = {
        "main": main | {"keep": {"side": "W", "year": {"min": 2002}}},
        "by_id": main | {"keep": {"cell": {"not": 3}}},
        "all": main,
    }
    robustness = {"cell_sizes": [0.75], "steps": ["2 years"]}
    causalgrid(
        "run", small_study(tmp_path, variables=variables, analyses=analyses, robustness=robustness)
    )
    main, by_id, whole = (read_summary(tmp_path / "results", name) for name in analyses)
    assert "keep chooses among periods" in str(main["about"]["checks_not_run"])
    assert "ids or the sizes" in str(by_id["about"]["checks_not_run"])
    assert (
        main["check_tables"]["grid"][1]["cells_used"]
        < whole["check_tables"]["grid"][1]["cells_used"]
    )
    cells = pyogrio.read_dataframe(tmp_path / "results/analyses/by_id/cells.gpkg")
    assert cells.query("reason == 'left out by keep'")["cell"].tolist() == [3]
    assert "restricted to rows where side is W" in (tmp_path / "results/report.html").read_text()
