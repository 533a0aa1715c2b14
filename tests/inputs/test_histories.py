"""Variables that depend on what came before: dated features, first events and running totals."""

import numpy as np
import pandas as pd
import pytest
import shapely
from helpers import FOUR_CELLS, prepare, variable, write_raster, write_shapes
from pyproj import Geod

from causalgrid import CausalgridError
from causalgrid.panel.ledger import Ledger
from causalgrid.panel.variables.prepared import Prepared

NAN = np.nan
CENTRES = [(10.5, 40.5), (11.5, 40.5), (10.5, 41.5), (11.5, 41.5)]
MINES = [(9, 39), (11, 40), (11.4, 41.4)]


def km_to(*chosen):
    """(cell, period), from the numbers of the mines that exist in each period."""
    metres = [[Geod(ellps="WGS84").inv(*c, *mine)[2] for mine in MINES] for c in CENTRES]
    return [[min((row[n] for n in some), default=NAN) / 1000 for some in chosen] for row in metres]


def to_mines(folder, table, **spec):
    write_shapes(folder / "m.gpkg", shapely.points(MINES), **table)
    return variable(folder, {"kind": "distance", "path": "m.gpkg"} | spec)


@pytest.mark.parametrize(
    ("columns", "spec", "existing"),
    [
        ({"Year": [1990, 2003, 2004]}, {}, [[0], [0], [0, 1]]),
        ({"date": ["2002-12-31", "2003-01-01", "2002-01-01"]}, {}, [[], [0, 2], [0, 1, 2]]),
        ({"year": [None, 2002, 2003]}, {"undated": "always"}, [[0], [0, 1], [0, 1, 2]]),
        ({"year": [None, 2002, 2003]}, {"undated": "drop"}, [[], [1], [1, 2]]),
        (
            {"opened": [1990, 2002, 1995], "shut": [None, 2002, 2001]},
            {"columns": {"time": "opened", "end": "shut"}},
            [[0, 2], [0, 1], [0]],
        ),
    ],
)
def test_distance_is_to_what_exists_by_then(tmp_path, columns, spec, existing):
    np.testing.assert_allclose(to_mines(tmp_path, columns, **spec)[0], km_to(*existing), 1e-6)


def test_a_feature_from_after_the_study_counts_only_if_asked(tmp_path):
    columns = {"year": [1990, 1991, 2010]}
    km, ledger = to_mines(tmp_path, columns)
    np.testing.assert_allclose(km[:, None], km_to([0, 1]), 1e-6)
    assert ledger["dropped"] == {"outside the time span": 1}
    km, _ = to_mines(tmp_path, columns, dated=False)
    np.testing.assert_allclose(km[:, None], km_to([0, 1, 2]), 1e-6)


@pytest.mark.parametrize(
    ("years", "message"), [([None, 2002, 2003], "Set 'undated'"), ([2020] * 3, "'dated: false'")]
)
def test_dates_that_leave_a_choice_are_an_error(tmp_path, years, message):
    with pytest.raises(CausalgridError, match=message):
        to_mines(tmp_path, {"year": years})


def test_year_and_month_columns_date_the_points_of_a_table(tmp_path):
    (tmp_path / "m.csv").write_text("lon,lat,year,month\n9,39,2001,1\n11,40,2001,3\n")
    time = {"start": 2001, "end": "2001-03", "step": "month"}
    km, _ = variable(tmp_path, {"kind": "distance", "path": "m.csv"}, time=time)
    np.testing.assert_allclose(km, km_to([0], [0], [0, 1]), 1e-6)


def of_events(folder, spec, **events):
    rows = [(0, 1995, 7), (0, 2003, 1), (1, 2002, 2), (1, 2002, 3), (2, 2001, 4), (3, 2009, 5)]
    table = [(*CENTRES[cell], year, deaths) for cell, year, deaths in rows]
    pd.DataFrame(table, columns=["lon", "lat", "year", "deaths"]).to_csv(folder / "e.csv")
    variables = {"raids": {"kind": "events", "path": "e.csv"} | events, "v": {"of": "raids"} | spec}
    variables["many"] = {"kind": "threshold", "of": "raids", "min": 2}
    panel, _ = prepare(folder, **FOUR_CELLS, variables=variables)
    assert set(panel.data_vars) == {*variables}
    return panel["v"].values.tolist()[:2]


def test_events_before_the_study_count(tmp_path):
    total, deaths = {"kind": "running_total"}, {"sum": "deaths"}
    assert of_events(tmp_path, {"kind": "ever"}) == [[1, 1, 1], [0, 1, 1]]
    assert of_events(tmp_path, {"kind": "ever", "since": "study"}) == [[0, 0, 1], [0, 1, 1]]
    assert of_events(tmp_path, total) == [[1, 1, 2], [0, 2, 2]]
    assert of_events(tmp_path, total, value=deaths) == [[7, 7, 8], [0, 5, 5]]
    assert of_events(tmp_path, {"kind": "ever"}, keep={"deaths": {"max": 5}})[0] == [0, 0, 1]


def test_earlier_events_that_cannot_be_counted_are_not_passed_over(tmp_path):
    with pytest.raises(CausalgridError, match="since: study"):
        of_events(tmp_path, {"kind": "ever", "of": "many"})
    with pytest.raises(CausalgridError, match="since: study"):
        of_events(tmp_path, {"kind": "running_total"}, value="any")
    assert of_events(tmp_path, {"kind": "ever", "of": "many", "since": "study"})[1] == [0, 1, 1]


def test_loss_before_the_study_counts(tmp_path):
    write_raster(tmp_path / "l.tif", np.uint16([[2001, 0], [1999, 2003]]), size=1)
    variables = {"loss": {"kind": "event_raster", "path": "l.tif"}}
    variables["v"] = {"kind": "ever", "of": "loss"}
    panel, _ = prepare(tmp_path, **FOUR_CELLS, variables=variables)
    assert panel["v"].values.tolist() == [[1, 1, 1], [0, 0, 1], [1, 1, 1], [0, 0, 0]]


def test_earlier_totals_pass_between_jobs(tmp_path):
    Prepared(np.ones((2, 3)), "", Ledger("events"), before=np.array([4.0, 0])).save(tmp_path / "v")
    assert Prepared.load(tmp_path / "v").before.tolist() == [4, 0]


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"kind": "ever"}, [[NAN, 0, NAN, NAN, 1], [NAN, 1, 1, 1, 1]]),
        ({"kind": "ever", "gaps": "zero"}, [[NAN, 0, NAN, 0, 1], [NAN, 1, 1, 1, 1]]),
        ({"kind": "running_total"}, [[NAN, 0, NAN, NAN, NAN], [NAN, 3, 4, NAN, NAN]]),
        ({"kind": "running_total", "gaps": "zero"}, [[NAN, 0, NAN, 0, 2], [NAN, 3, 4, NAN, 4]]),
    ],
)
def test_a_gap_leaves_unknown_only_what_it_could_change(tmp_path, spec, expected):
    index = pd.MultiIndex.from_product([["a", "b"], range(2001, 2006)], names=["id", "t"])
    raids = [NAN, 0, NAN, 0, 2, NAN, 3, 1, NAN, 0]
    pd.DataFrame({"raids": raids, "rain": 1}, index).iloc[::-1].to_csv(tmp_path / "p.csv")
    ready = {"path": "p.csv", "cell": "id", "time": "t"}
    panel, _ = prepare(tmp_path, panel=ready, variables={"v": {"of": "raids"} | spec})
    np.testing.assert_array_equal(panel["v"].sortby("cell"), expected)
