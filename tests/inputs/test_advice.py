"""Each message that says "set X" is followed, and the study then gives the right numbers."""

from copy import deepcopy
from dataclasses import dataclass

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from helpers import FOUR_CELLS, prepare, write_raster

from causalgrid import CausalgridError

NAN = np.nan
ONES = np.ones((4, 4))
AXES = {"lat": [41.75, 41.25, 40.75, 40.25], "lon": [10.25, 10.75, 11.25, 11.75]}
SQUARE, POINT = shapely.box(10, 40, 11, 41), shapely.Point(10.5, 40.5)
IN_METRES = {"west": 500_000, "north": 4_800_000, "size": 100_000}
DAYS = {"time": {"start": "2001-01-01", "end": "2001-01-02", "step": "day"}}
JANUARY = {"time": {"start": "2001-01", "end": "2001-01", "step": "month"}}
HOURS = pd.date_range("2001", periods=49, freq="h")


@dataclass
class Case:
    """The `keys` go where they are `at`. The first cell's values of `v` are `expected`."""

    message: str
    keys: dict
    expected: object
    files: dict
    config: dict
    at: tuple = ("variables", "v")


def tif(values=ONES, **options):
    return lambda path: write_raster(path, values, **options)


def cube(times, values, about=None, dim="time", **attributes):
    data = {"v": ((dim, "lat", "lon"), np.multiply.outer(values, ONES), attributes)}
    return xr.Dataset(data, {dim: (dim, times, about), **AXES}).to_netcdf


def shapes(*geometry, crs=4326, options=None, **columns):
    def write(path):
        gpd.GeoDataFrame(columns, geometry=[*geometry], crs=crs or 4326).to_file(
            path, **options or {}
        )
        for ending in [".cpg"] + [".prj"] * (crs is None):
            path.with_suffix(ending).unlink(missing_ok=True)

    return write


def of_kind(kind, message, keys, expected, files, study=None, **spec):
    path = next(iter(files)) if len(files) == 1 else "*.tif"
    variables = {"v": {"kind": kind, "path": path} | spec}
    config = FOUR_CELLS | (study or {}) | {"variables": variables}
    return Case(message, keys, expected, files, config)


def events(message, keys, text, expected=(0, 1, 0), **spec):
    return of_kind("events", message, keys, expected, {"e.csv": text}, **spec)


def table(message, keys, text, expected, **spec):
    spec = {"columns": {"id": "id", "time": "year", "value": "v"}} | spec
    case = of_kind("table", message, keys, expected, {"t.csv": text}, **spec)
    case.files["a.gpkg"], case.config["grid"] = (
        shapes(SQUARE, id=["A"]),
        {"areas": "a.gpkg", "id": "id"},
    )
    return case


def raster(message, keys, expected, files, **spec):
    return of_kind("raster", message, keys, expected, files, **spec)


def areas(message, keys, write, name="a.gpkg"):
    case = raster(message, keys, 1, {"v.tif": tif()})
    config = case.config | {"region": None, "grid": {"areas": name, "id": "id"}}
    return Case(message, keys, 1, case.files | {name: write}, config, ("grid",))


def ready(message, keys, content, expected=(1, 2), name="p.csv"):
    return Case(message, keys, expected, {name: content}, {"panel": {"path": name}}, ("panel",))


def derived(message, keys, values, expected, **spec):
    rows = "".join(f"A,{time},{value}\n" for time, value in enumerate(values))
    config = {"panel": "p.csv", "variables": {"v": {"of": "n"} | spec}}
    return Case(message, keys, expected, {"p.csv": "cell,time,n\n" + rows}, config)


def dated(first, last):
    days = pd.date_range(first, last, freq="5D")
    return pd.DataFrame({"date": days, "lon": 10.5, "lat": 40.5}).to_csv()


ONE = "date,lon,lat\n{},10.5,40.5\n".format
ROWS = "id;year;v\nA;2001;{}\nA;2002;980\nA;2003;3\n".format
SPARSE = tif(np.where(np.eye(4) * [1, 0, 1, 0], 1, 0)[::-1].astype("uint8"), nodata=0)
UTM = shapely.box(590_000, 4_430_000, 660_000, 4_530_000)
LINE = shapely.LineString([(10.5, 40), (10.5, 41)])
MONTHLY = {f"r_2001-0{month}.tif": tif(31 * ONES) for month in (1, 2)}
HOT = {"measure": "degree_days", "above": 10}
CASES = [
    # Tables
    table("Set 'decimal'", {"decimal": ","}, ROWS("12.340"), [12340, 980, 3]),
    table("Set 'decimal'", {"decimal": "."}, ROWS("12,340"), [12340, 980, 3]),
    table("Set 'zero' or", {"zero": "-"}, ROWS("-"), [0, 980, 3]),
    table("or 'missing'", {"missing": "-"}, ROWS("-"), [NAN, 980, 3]),
    table("set 'missing' or", {"missing": "X"}, ROWS("X"), [NAN, 980, 3]),
    table("Set 'encoding'", {"encoding": "utf-16"}, ROWS(1).encode("utf-16"), [1, 980, 3]),
    table(
        "Set 'encoding'",
        {"encoding": "latin-1"},
        ROWS(1).replace("year", "año").encode("latin-1"),
        [1, 980, 3],
        columns={"id": "id", "time": "año", "value": "v"},
    ),
    table("Set 'wide: true'", {"wide": True}, "id,2001,2002,2003\nA,1,2,3\n", [1, 2, 3]),
    table(
        "Set 'columns.id'",
        {"columns": {"id": "code", "value": "v"}},
        "id,code,year,v\nAva,A,2001,1\n",
        1,
    ),
    table(
        "set 'columns.time'",
        {"columns": {"id": "id", "time": "year", "value": "v"}},
        ROWS(1),
        [1, 980, 3],
        columns={"id": "id", "value": "v"},
    ),
    table(
        r"\[year, month\]",
        {"columns": {"id": "id", "time": ["year", "m"], "value": "v"}},
        "id,year,m,v\nA,2001,1,5\nA,2001,2,6\n",
        5,
        study=JANUARY,
    ),
    table("Set 'date_format'", {"date_format": "FY%Y"}, "id,year,v\nA,FY2002,1\n", [NAN, 1, NAN]),
    *(
        table(message, keys, "id,year,v\nA,2001,365\n", value, study=JANUARY, fill="hold")
        for message, keys, value in (
            ("Set 'amount: flow' if", {"amount": "flow"}, 31),
            ("Set 'amount: stock' and", {"amount": "stock"}, 365),
        )
    ),
    table(
        "Set 'over_time: sum'",
        {"over_time": "sum"},
        "id,year,v\nA,2001,365\n",
        31,
        study=JANUARY,
        amount="flow",
        over_time="mean",
    ),
    table("'125¹' is not a number", {"missing": "125¹"}, ROWS("125¹"), [NAN, 980, 3]),
    # Events
    events("'date_format' to excel", {"date_format": "excel"}, ONE(37300)),
    events("'date_format' to seconds", {"date_format": "seconds"}, ONE(1009843200)),
    events("'date_format' to milli", {"date_format": "milliseconds"}, ONE(1009843200000)),
    events("'date_format' to milli", {"date_format": "milliseconds"}, ONE("1.0098432E12")),
    events("Set 'date_format', for", {"date_format": "%d/%m/%Y"}, ONE("01/02/2002")),
    events("or 'date_format' to", {"date_format": "day %j of %Y"}, ONE("day 7 of 2002")),
    events(
        "Set 'columns.time' to one",
        {"columns": {"time": "fecha"}},
        ONE(2002).replace("date", "fecha"),
    ),
    events(
        "Set 'columns' to say",
        {"columns": {"x": "lat", "y": "lon"}},
        "date,lat,lon\n2002,10.5,40.5\n",
    ),
    events(
        "outside -90.*Set 'columns'",
        {"columns": {"x": "lat", "y": "lon"}},
        "date,lat,lon\n2002,100.5,4.5\n",
        study={"region": [100, 4, 101, 5]},
    ),
    events("in metres, set 'crs'", {"crs": "EPSG:32632"}, "date,x,y\n2002,620000,4480000\n"),
    events("Set 'crs' to such as", {"crs": "EPSG:4326"}, ONE(2002), crs="world"),
    events(
        "Set 'encoding'",
        {"encoding": "cp1252"},
        "date,lon,lat,at\n2002,10.5,40.5,Jos\xe9\n".encode("cp1252"),
        keep={"at": "José"},
    ),
    events(
        "implausible. Set 'covers'",
        {"covers": {"start": 2001, "end": 2002}},
        dated("2001", "2002-12-31"),
        [73, 73, NAN],
    ),
    events(
        "undercounted. Set 'covers'",
        {"covers": {"start": 2001, "end": "2003-03"}},
        dated("2001", "2003-03-31"),
        [73, 73, NAN],
    ),
    # Shapes
    areas(
        "Set 'crs' beside",
        {"areas": {"path": "a.shp", "crs": "EPSG:4326"}},
        shapes(SQUARE, id=["A"], crs=None),
        "a.shp",
    ),
    areas(
        "set 'crs' to the right",
        {"areas": {"path": "a.gpkg", "crs": "EPSG:32632"}},
        shapes(UTM, id=["A"]),
    ),
    areas(
        "Set 'encoding'",
        {"areas": {"path": "a.shp", "encoding": "cp1252"}},
        lambda path: (
            shapes(SQUARE, id=["é"], options={"encoding": "cp1252"})(path),
            path.with_suffix(".cpg").write_text("UTF-8"),
        ),
        "a.shp",
    ),
    areas("set 'may_overlap: true'", {"may_overlap": True}, shapes(SQUARE, SQUARE, id=["A", "B"])),
    areas(
        "set 'id'",
        {"id": "code"},
        shapes(SQUARE, shapely.box(11, 40, 12, 41), id=["A", "A"], code=[1, 2]),
    ),
    areas("set 'buffer_km'", {"buffer_km": 5}, shapes(POINT, id=["A"])),
    areas(
        "set 'layer'",
        {"layer": "b"},
        lambda path: [shapes(SQUARE, id=["A"], options={"layer": n})(path) for n in "ab"],
    ),
    of_kind(
        "distance",
        "set 'dated: false'",
        {"dated": False},
        0,
        {"a.gpkg": shapes(SQUARE, year=[2020])},
    ),
    of_kind(
        "distance",
        "Set 'undated'",
        {"undated": "always"},
        0,
        {"a.gpkg": shapes(SQUARE, date=["old"])},
    ),
    of_kind(
        "distance",
        "no dates, set 'dated: false'",
        {"dated": False},
        0,
        {"a.gpkg": shapes(SQUARE, date=["old"])},
    ),
    of_kind(
        "length",
        "set 'dated: false'",
        {"dated": False},
        111.04,
        {"a.gpkg": shapes(LINE, year=[2020])},
    ),
    # Rasters
    raster("no CRS. Set 'crs'", {"crs": "EPSG:4326"}, 1, {"v.tif": tif(crs=None)}),
    raster("CRS says. Set 'crs'", {"crs": "EPSG:32632"}, 1, {"v.tif": tif(**IN_METRES)}),
    raster(
        "mapping 'lat'.*Set 'crs'",
        {"crs": "EPSG:4326"},
        1,
        {
            "v.nc": xr.Dataset(
                {"v": (("lat", "lon"), ONES, {"grid_mapping": "lat"})},
                AXES | {"lat": ("lat", AXES["lat"], {"grid_mapping_name": "own"})},
            ).to_netcdf
        },
    ),
    raster(
        "Set 'nodata: -9999'",
        {"nodata": -9999},
        1,
        {"v.tif": tif(np.where(np.eye(4), -9999, ONES))},
    ),
    raster(
        "Set 'nodata_is_zero' to true",
        {"nodata_is_zero": True},
        1,
        {"v.tif": SPARSE},
        statistic="sum",
    ),
    raster(
        "or to false",
        {"nodata_is_zero": False},
        NAN,
        {"v.tif": tif(np.vstack([ONES[:2], np.eye(4)[:2] * [1, 0, 0, 0]]), nodata=0)},
        statistic="area",
        classes=1,
    ),
    raster(
        "Set 'nodata_is_zero'",
        {"nodata_is_zero": True},
        0.25,
        {"v.tif": SPARSE},
        statistic="share",
        classes=1,
    ),
    raster(
        "Set 'nodata_is_zero'",
        {"nodata_is_zero": True},
        0,
        {"ppp_2020_constrained.tif": tif(np.vstack([ONES[:2], 0 * ONES[:2]]), nodata=0)},
        statistic="sum",
    ),
    raster(
        "Set 'classes'.*such as 1, 2",
        {"classes": [1]},
        1,
        {"v.tif": tif(1 + np.eye(4))},
        statistic="share",
        classes=3,
    ),
    raster(
        "Set 'select",
        {"select": {"level": 850}},
        2,
        {"v.nc": cube([500, 850], [1, 2], dim="level")},
    ),
    raster(
        "set 'variable'",
        {"variable": "b"},
        1,
        {"v.nc": xr.Dataset(dict.fromkeys("ab", (("lat", "lon"), ONES)), AXES).to_netcdf},
    ),
    raster(
        "Set 'dates",
        {"dates": {"start": 2002, "step": "year"}},
        [NAN, 1, 1],
        {"v.tif": tif([ONES, ONES])},
    ),
    raster(
        "more than one date. Set",
        {"date_format": "r_%Y"},
        [1, 1, NAN],
        {f"r_{y}_v{y + 5}.tif": tif() for y in (2001, 2002)},
    ),
    raster(
        "or set 'date_format'",
        {"date_format": "r%y"},
        [1, 1, NAN],
        {f"r0{y}.tif": tif() for y in (1, 2)},
    ),
    raster(
        "to dekad or pentad",
        {"date_format": "dekad"},
        3,
        {f"chirps.2001.01.{n}.tif": tif() for n in (1, 2, 3)},
        study=JANUARY,
        over_time="sum",
    ),
    raster(
        "Set 'over_time'",
        {"over_time": "sum"},
        [24, 24],
        {"v.nc": cube(HOURS, np.ones(49))},
        study=DAYS,
    ),
    raster(
        "Set 'accumulation'",
        {"accumulation": "past_hour"},
        [24, 0],
        {"v.nc": cube(HOURS, 1.0 * (np.arange(49) <= 24), GRIB_stepType="accum")},
        study=DAYS,
        over_time="sum",
    ),
    *(
        raster(
            "Set 'stamps'",
            {"stamps": side},
            value,
            {"v.nc": cube([0, 31], [1, 2], {"units": "days since 2001-01-01", "bounds": "gone"})},
            study=JANUARY,
        )
        for side, value in (("start", 1), ("end", 2))
    ),
    raster("Set 'fill'", {"fill": "hold"}, 31, MONTHLY, study=DAYS),
    raster("Set 'amount: flow'", {"amount": "flow"}, 1, MONTHLY, study=DAYS),
    raster(
        "Set 'amount: stock'",
        {"amount": "stock"},
        124,
        MONTHLY,
        study=DAYS,
        statistic="sum",
        fill="hold",
    ),
    raster(
        "Set 'within_day' to mean, min",
        {"daily": HOT | {"within_day": "mean"}},
        5,
        {"v.nc": cube(HOURS, np.full(49, 15))},
        study=DAYS,
        daily=HOT,
    ),
    raster(
        "Set 'within_day' to mean.$",
        {"daily": HOT | {"within_day": "mean"}},
        5,
        {"v.nc": cube(HOURS, np.full(49, 288.15), units="K")},
        study=DAYS,
        daily=HOT | {"within_day": "sum"},
    ),
    raster(
        "Set 'from_kelvin: true'",
        {"daily": HOT | {"from_kelvin": True}},
        5,
        {"v.nc": cube(HOURS[::24], np.full(3, 288.15))},
        study=DAYS,
        daily=HOT,
    ),
    raster(
        "Set 'from_kelvin: false'",
        {"daily": HOT | {"from_kelvin": False}},
        5,
        {"v.nc": cube(HOURS[::24], np.full(3, 15), units="K")},
        study=DAYS,
        daily=HOT,
    ),
    raster(
        "set 'nodata' to it",
        {"weights": {"path": "w.tif", "holds": "counts", "nodata": -1}},
        1,
        {"v.tif": tif(), "w.tif": tif(1 - 2 * np.eye(4))},
        path="v.tif",
        weights={"path": "w.tif", "holds": "counts"},
    ),
    of_kind(
        "event_raster",
        "Set 'year_offset'",
        {"year_offset": 2000},
        1,
        {"v.tif": tif(3 * ONES)},
        {"time": {"start": 2003, "end": 2003, "step": "year"}},
        value="share",
    ),
    of_kind(
        "event_raster",
        "set 'holds: day_of_year'",
        {"holds": "day_of_year"},
        1,
        {"b_2001-01.tif": tif(3 * ONES)},
        JANUARY,
        value="share",
    ),
    of_kind(
        "event_raster",
        "set 'date_format'",
        {"date_format": "b%y%m"},
        1,
        {"b0101.tif": tif(3 * ONES)},
        JANUARY,
        value="share",
        holds="day_of_year",
    ),
    of_kind(
        "event_raster",
        "Set 'nodata_is_zero'",
        {"nodata_is_zero": True},
        [0, 1, NAN],
        {
            "GFC-2002.tif": tif(
                np.uint8(np.where(np.eye(4)[::-1] * [1, 0, 1, 0], 2, 255)), nodata=255
            )
        },
        value="share",
    ),
    # Ready panels, and derived variables
    ready(
        "set 'date_format'",
        {"date_format": "%Y (est)"},
        "cell,time,v\nA,2001 (est),1\nA,2002 (est),2\n",
    ),
    ready("set 'time'", {"time": ["time", "month"]}, "cell,time,month,v\nA,2001,1,1\nA,2001,2,2\n"),
    ready(
        "set 'uneven_periods'",
        {"uneven_periods": True},
        "cell,time,v\nA,1,1\nA,2,2\nA,9,3\n",
        [1, 2, 3],
    ),
    ready(
        "Set 'panel.time'",
        {"cell": "site", "time": "t"},
        xr.Dataset({"v": (("site", "t"), [[1, 2]])}).to_netcdf,
        name="p.nc",
    ),
    *(
        Case(
            f"'totals: {how}'",
            {"totals": how},
            value,
            {"p.csv": text},
            {key: {"path": "p.csv"}},
            (key,),
        )
        for key, text, values in (
            ("table", "name,v\nAll,7\nB,1\nC,2\nD,4\n", (1, 7)),
            ("panel", "cell,time,v\nAll,1,7\nB,1,1\nC,1,2\nD,1,4\n", (1, 7)),
        )
        for how, value in zip(("drop", "keep"), values, strict=True)
    ),
    derived("set 'nonpositive: missing'", {"nonpositive": "missing"}, [0, 1], [NAN, 0], kind="log"),
    *(
        Case(
            f"'{key}: {value}'",
            {key: value},
            expected,
            {"e.csv": "year,lon,lat,n\n" + rows},
            FOUR_CELLS
            | {
                "variables": {
                    "n": {"kind": "events", "path": "e.csv", "value": {"sum": "n"}},
                    "v": {"kind": "running_total", "of": "n"},
                },
                "region": [10, 40, 11, 41],
            },
        )
        for key, value, rows, expected in (
            ("since", "study", "1999,10.5,40.5,\n2002,10.5,40.5,1\n", [0, 1, 1]),
            ("gaps", "zero", "1999,10.5,40.5,2\n2001,10.5,40.5,\n2002,10.5,40.5,1\n", [NAN, 3, 3]),
        )
    ),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.message)
def test_the_advice_works(tmp_path, case):
    for name, content in case.files.items():
        if callable(content):
            content(tmp_path / name)
        else:
            (tmp_path / name).write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
    with pytest.raises(CausalgridError, match=case.message):
        prepare(tmp_path, **case.config)
    section = config = deepcopy(case.config)
    for key in case.at:
        section = section[key]
    section |= case.keys
    np.testing.assert_allclose(prepare(tmp_path, **config)[0]["v"][0], case.expected, 0.01)
