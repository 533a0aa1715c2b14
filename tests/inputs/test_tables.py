"""Tables by area, ready panels, and derived variables."""

import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from helpers import FOUR_CELLS, prepare, variable, write_shapes

from causalgrid import CausalgridError

NAN = np.nan
COLUMNS = {"id": "code", "time": "year", "value": "gdp"}


@pytest.fixture
def table(tmp_path):
    boxes = [shapely.box(west, 0, west + 1, 1) for west in range(3)]
    write_shapes(tmp_path / "areas.gpkg", boxes, code=["NA", "01001", "10"])

    def join(text, **spec):
        (tmp_path / "t.csv").write_text(text)
        spec = {"kind": "table", "path": "t.csv", "columns": COLUMNS} | spec
        return variable(tmp_path, spec, region=None, grid={"areas": "areas.gpkg", "id": "code"})

    return join


@pytest.mark.parametrize("first", ["01001", "1001", " 01001 "])
def test_ids_stay_text_and_join(table, first):
    rows = f"NA,2001,5\n{first},2001,1\n{first},2003,3\n10,2002,..\nXX,2001,9\nNA,1999,4\n"
    values, ledger = table("code,year,gdp\n" + rows)
    np.testing.assert_array_equal(values, [[1, NAN, 3], [NAN] * 3, [5, NAN, NAN]])
    assert ledger["dropped"] == {
        "id not in the grid": 1,
        "in no whole period of the study": 1,
        "no value ('..')": 1,
    }
    assert table("code,year,gdp\n" + rows, fill="linear")[0][0].tolist() == [1, 2, 3]


def test_a_table_without_time_and_one_by_quarter(table):
    values, _ = table("code;gdp\nNA;1,5\n10;2\n", columns={"id": "code", "value": "gdp"})
    np.testing.assert_array_equal(values, [NAN, 2, 1.5])
    quarters = "code,year,gdp\n" + "".join(
        f"10,{2001 + n // 4}Q{n % 4 + 1},{n}\n" for n in range(9)
    )
    np.testing.assert_array_equal(table(quarters, over_time="sum")[0][1], [6, 22, NAN])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("NA,2001,1\nNA,2001,2\n", "two rows for NA in 2001"),
        ("Namibia,2001,1\n", r"hardly any of its ids \(Namibia\)"),
        ("NA,2001,1\nNA,2002,12 bn\n", "row 3: gdp '12 bn' is not a number"),
    ],
)
def test_a_fault_in_a_table_is_named(table, rows, message):
    with pytest.raises(CausalgridError, match=message):
        table("code,year,gdp\n" + rows)


LONG = pd.DataFrame(
    {
        "state": ["NA", "01", "NA", "01", "01"],
        "year": [2002, 2001, 2001, 2002, 2003],
        "lon": [5.5, 1.5, 5.5, 1.5, 1.5],
        "lat": [6.5, 2.5, 6.5, 2.5, 2.5],
        "gdp": [5.0, 1, 4, NAN, 3],
        "size": [7, 9, 7, 9, 9],
        "name": list("ababb"),
    }
)
GDP = [[1, NAN, 3], [4, 5, NAN]]
KEYS = {"cell": "state", "time": "year"}


def ready(folder, frame=LONG, **study):
    frame.to_csv(folder / "p.csv", index=False)
    return prepare(folder, **({"panel": {"path": "p.csv", **KEYS}} | study))


@pytest.mark.parametrize("placed", [{}, {"x": "lon", "y": "lat"}])
@pytest.mark.parametrize("suffix", ["csv", "parquet", "dta", "xlsx"])
def test_a_ready_panel_in_any_format(tmp_path, suffix, placed):
    writer = {"dta": "stata", "xlsx": "excel"}.get(suffix, suffix)
    getattr(LONG, f"to_{writer}")(tmp_path / f"p.{suffix}")
    panel, ledger = prepare(tmp_path, panel={"path": f"p.{suffix}", **KEYS, **placed})
    assert panel["cell"].values.tolist() == ["01", "NA"]
    assert panel["time"].dt.year.values.tolist() == [2001, 2002, 2003]
    np.testing.assert_array_equal(panel["gdp"], GDP)
    assert panel["size"].values.tolist() == [9, 7]
    assert panel["x" if placed else "lon"].values.tolist() == [1.5, 5.5]
    assert ledger["gdp"]["dropped"] == {"no value": 1}


def test_a_ready_netcdf_by_cell_or_as_a_map(tmp_path):
    ready(tmp_path)[0].to_netcdf(tmp_path / "cells.nc")
    np.testing.assert_array_equal(prepare(tmp_path, panel={"path": "cells.nc"})[0]["gdp"], GDP)
    values = np.arange(12.0).reshape(3, 2, 2)
    axes = {"time": [3, 2, 1], "lat": [0, 1], "lon": [5, 6]}
    xr.Dataset({"v": (("time", "lat", "lon"), values)}, axes).to_netcdf(tmp_path / "map.nc")
    panel, _ = prepare(tmp_path, panel={"path": "map.nc"})
    np.testing.assert_array_equal(panel["v"], values[::-1].reshape(3, 4).T)
    assert (panel["x"].values.tolist(), panel["y"].values.tolist()) == ([5, 6, 5, 6], [0, 0, 1, 1])


def test_periods_that_are_counted_sort_as_numbers(tmp_path):
    panel, _ = ready(tmp_path, LONG.assign(year=LONG["year"] - 1992))
    assert panel["time"].values.tolist() == [9, 10, 11]


@pytest.mark.parametrize(
    ("frame", "study", "message"),
    [
        (LONG.replace(2003, 2002), {}, "two rows for 01 in 2002"),
        (LONG.replace(2003, 2005), {}, r"between 2002 and 2005 \(2003, 2004\)"),
        (LONG.replace(2003, "soon"), {}, "row 6: year 'soon' is no period"),
        (LONG, {"analyses": {"a": {"treatment": "gpd", "outcome": "size"}}}, "no variable 'gpd'"),
        (
            LONG,
            {"analyses": {"a": {"treatment": "gdp", "outcome": "name"}}},
            "row 2: name 'a' is not a number",
        ),
        (
            LONG,
            {"panel": {"path": "p.csv", **KEYS, "x": "gdp", "y": "lat"}},
            "must have one gdp each",
        ),
        (LONG, {"panel": {"path": "p.csv"}}, "'panel.cell': there is no column 'cell'"),
        (LONG, {"variables": {"gdp": {"kind": "log1p", "of": "size"}}}, "already has"),
    ],
)
def test_a_fault_in_a_ready_panel_is_named(tmp_path, frame, study, message):
    with pytest.raises(CausalgridError, match=message):
        ready(tmp_path, frame, **study)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"kind": "log1p"}, np.log([[2, NAN, 4], [5, 6, NAN]])),
        ({"kind": "threshold", "min": 3, "max": 4}, [[0, NAN, 1], [1, 0, NAN]]),
        ({"kind": "ratio", "per": "size", "times": 63}, [[7, NAN, 21], [36, 45, NAN]]),
        ({"kind": "ratio", "per": "large"}, [[1, NAN, 3], [NAN] * 3]),
        ({"kind": "lag"}, [[NAN, 1, NAN], [NAN, 4, 5]]),
        ({"kind": "rolling_sum", "periods": 2}, [[NAN] * 3, [NAN, 9, NAN]]),
        ({"kind": "threshold", "of": "year", "min": 2002}, [[0, 1, 1]] * 2),
        ({"kind": "product", "of": ["year", "large"]}, [[2001, 2002, 2003], [0] * 3]),
        ({"kind": "log"}, np.log([[1, NAN, 3], [4, 5, NAN]])),
        ({"kind": "log", "of": "large", "nonpositive": "missing"}, [0, NAN]),
        ({"kind": "asinh", "of": "large"}, [np.log(1 + 2**0.5), 0]),
        ({"kind": "difference"}, [[NAN] * 3, [NAN, 1, NAN]]),
        ({"kind": "difference", "periods": 2}, [[NAN, NAN, 2], [NAN] * 3]),
        ({"kind": "difference", "of": "size", "minus": "gdp"}, [[8, NAN, 6], [3, 2, NAN]]),
        ({"kind": "sum", "of": ["large", "gdp"]}, [[2, NAN, 4], [4, 5, NAN]]),
        ({"kind": "product", "of": ["large", "gdp", "gdp"]}, [[1, NAN, 9], [0, 0, NAN]]),
        ({"kind": "product", "times": 10}, [[10, NAN, 30], [40, 50, NAN]]),
        (
            {"kind": "standardise"},
            (np.array([[1, NAN, 3], [4, 5, NAN]]) - 3.25) / (35 / 12) ** 0.5,
        ),
        (
            {"kind": "standardise", "within": "cell"},
            np.array([[-1, NAN, 1], [-1, 1, NAN]]) / 2**0.5,
        ),
        (
            {"kind": "standardise", "within": "time"},
            np.array([[-1, NAN, NAN], [1, NAN, NAN]]) / 2**0.5,
        ),
    ],
)
def test_derived_variables_keep_missing_values_missing(tmp_path, spec, expected):
    large = {"kind": "threshold", "of": "size", "min": 8}
    panel, ledger = ready(tmp_path, variables={"new": {"of": "gdp", **spec}, "large": large})
    np.testing.assert_allclose(panel["new"], expected)
    assert ledger["new"]["used"] == np.isfinite(expected).sum()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"kind": "log", "of": "x0"}, "0 or less in 1 of its 3 values.*nonpositive: missing"),
        ({"kind": "log", "of": "name"}, "name holds names"),
        ({"kind": "standardise", "of": "same"}, "does not vary"),
        ({"kind": "difference", "of": "x0"}, "does not change over time"),
        ({"kind": "difference", "of": "x0", "minus": "same", "periods": 1}, "'periods' or 'minus'"),
        ({"kind": "sum", "of": "x0"}, "two or more"),
        ({"kind": "product", "of": ["x0", "nam"]}, "no variable 'nam'"),
    ],
)
def test_a_variable_that_cannot_be_derived_is_refused(tmp_path, spec, message):
    (tmp_path / "t.csv").write_text("x0,same,name\n0,0.1,a\n1,0.1,b\n2,0.1,c\n")
    with pytest.raises(CausalgridError, match=message):
        prepare(tmp_path, table="t.csv", variables={"new": spec})


@pytest.mark.parametrize("kind", ["lag", "difference"])
def test_no_lag_jumps_uneven_periods(tmp_path, kind):
    panel = {"path": "p.csv", **KEYS, "uneven_periods": True}
    assert ready(tmp_path, LONG.replace(2003, 2005), panel=panel)[0].sizes["time"] == 3
    with pytest.raises(CausalgridError, match="jump"):
        ready(
            tmp_path,
            LONG.replace(2003, 2005),
            panel=panel,
            variables={"v": {"kind": kind, "of": "gdp"}},
        )


@pytest.mark.parametrize(("shape", "neighbours"), [("square", 8), ("hexagon", 6)])
def test_an_event_reaches_the_mean_of_each_neighbour(tmp_path, shape, neighbours):
    (tmp_path / "e.csv").write_text("year,lon,lat\n2002,11.01,41.01\n")
    variables = {
        "e": {"kind": "events", "path": "e.csv"},
        "near": {"kind": "neighbour_mean", "of": "e"},
    }
    study = FOUR_CELLS | {"grid": {"cell_size_km": 20, "shape": shape}}
    near = prepare(tmp_path, **study, variables=variables)[0]["near"].to_numpy()
    assert near[near > 0].tolist() == [1 / neighbours] * neighbours
