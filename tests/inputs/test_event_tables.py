"""Event files as people save them give the same panel, or a message that names the cause."""

import gzip
import zipfile
from hashlib import sha256

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from helpers import variable, write_shapes

from causalgrid import CausalgridError
from causalgrid.config.variables import Events
from causalgrid.geodesy import EARTH, LONLAT
from causalgrid.io.tables.formats import open_table
from causalgrid.panel.variables.location_error import Moving

EVENTS = pd.DataFrame(
    {
        "date": pd.to_datetime(
            ["2001-02-23", "2001-12-31", "2002-01-01", "2003-07-04", "2003-03-01"]
        ),
        "longitude": [10.25, 10.75, 11.5, 10.125, 11.875],
        "latitude": [40.5, 40.25, 40.75, 41.5, 41.125],
        "place": ["San José", "a, b", 'the "old" town', "x;y", "NA"],
        "deaths": [1, 1200, 3, 0, 5],
    }
)
DEATHS = [[1201, 0, 0], [0, 3, 0], [0, 0, 0], [0, 0, 5]]
COUNTS = [[2, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 1]]
CLEAN = EVENTS.to_csv(index=False)
HEADER, _, ROWS = CLEAN.partition("\n")


def events(folder, text=None, study=None, path="events.csv", **spec):
    if text is not None:
        (folder / path).write_bytes(text if isinstance(text, bytes) else text.encode())
    return variable(folder, {"kind": "events", "path": path, **spec}, **(study or {}))


def renamed(x, y):
    return CLEAN.replace("longitude", x).replace("latitude", y)


SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": EVENTS.to_csv(index=False, sep=";", decimal=","),
    "spaces between thousands": CLEAN.replace("1200", "1\u202f200"),
    "tabs": EVENTS.to_csv(index=False, sep="\t"),
    "bars": EVENTS.to_csv(index=False, sep="|"),
    "BOM and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "Windows text in another column": CLEAN.encode("cp1252"),
    "a title": "Events, by date and place\n\nExported 2024-01-01\n" + CLEAN,
    "a title in a spreadsheet's rows": "Events,,,,\n,,,,\n" + CLEAN,
    "Excel's hint": "sep=;\n" + EVENTS.to_csv(index=False, sep=";"),
    "empty rows": HEADER + "\n\n" + ROWS.replace("\n", "\n,,,,\n\n"),
    "a mark ends each row": HEADER + "\n" + ROWS.replace("\n", ",\n"),
    "a line break in a value": CLEAN.replace("a, b", "a\nb"),
    "tags": f"{HEADER}\n#date,#geo+lon,#geo+lat,,#affected+killed\n{ROWS}",
    "capitals": renamed("Longitude", "Latitude"),
    "padding": renamed("LONG", " LAT "),
    "lon": renamed("lon", "lat"),
    "lng": renamed("lng", "Lat"),
    "R's write.table": EVENTS.rename(index=lambda n: str(n + 1))
    .astype({"date": str})
    .to_csv(sep=" ", quoting=2, index_label=False),
    "wide digits": CLEAN.replace("10.25", "\uff11\uff10.25"),
    "pandas' index": EVENTS.to_csv(),
}


@pytest.mark.parametrize("form", SAVED)
def test_text_as_people_save_it(tmp_path, form):
    values, ledger = events(tmp_path, SAVED[form], value={"sum": "deaths"})
    assert values.tolist() == DEATHS
    assert (ledger["read"], ledger["used"]) == (5, 5)


def as_points():
    points = shapely.points(EVENTS[["longitude", "latitude"]])
    return gpd.GeoDataFrame(
        EVENTS[["date", "deaths"]].astype({"date": str}), geometry=points, crs=4326
    )


def zipped(path, *files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("Readme.txt", "About these data")
        for file in files:
            archive.write(file, f"data/{file.name}")


def zipped_csv(path):
    path.with_suffix(".csv").write_text(CLEAN)
    zipped(path, path.with_suffix(".csv"))


def zipped_shapefile(path):
    as_points().to_file(path.with_name("points.shp"))
    zipped(path, *path.parent.glob("points.*"))


def workbook(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["notes"]}).to_excel(book, sheet_name="Read me")
        EVENTS.to_excel(book, sheet_name="Data", startrow=2, index=False)


WRITERS = {
    "e.xlsx": workbook,
    "e.parquet": lambda path: EVENTS.astype({"latitude": "float32"}).to_parquet(path),
    "zoned.parquet": lambda path: EVENTS.assign(
        date=EVENTS["date"].dt.tz_localize("Asia/Seoul")
    ).to_parquet(path),
    "geo.parquet": lambda path: as_points().to_crs(3857).to_parquet(path),
    "e.dta": lambda path: EVENTS.to_stata(path, convert_dates={"date": "td"}, version=118),
    "e.csv.gz": lambda path: path.write_bytes(gzip.compress(CLEAN.encode())),
    "csv.zip": zipped_csv,
    "shp.zip": zipped_shapefile,
    "e.gpkg": lambda path: as_points().to_crs(32632).to_file(path),
    "e.shp": lambda path: as_points().to_file(path),
    "e.geojson": lambda path: as_points().to_file(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert events(tmp_path, path=name, value={"sum": "deaths"})[0].tolist() == DEATHS


def test_statas_labels_can_be_kept_and_its_years_are_not_days(tmp_path):
    labelled = EVENTS.assign(kind=pd.Categorical(["raid", "raid", "riot", "raid", "riot"]))
    labelled.to_stata(tmp_path / "e.dta", convert_dates={"date": "ty"}, version=118)
    assert events(tmp_path, path="e.dta", keep={"kind": "riot"})[1]["used"] == 2
    assert events(tmp_path, path="e.dta", keep={"kind": 0})[1]["used"] == 3
    with pytest.raises(CausalgridError, match="too coarse for the step"):
        events(tmp_path, study=DAILY, path="e.dta")


def dated(spelling):
    return EVENTS.assign(date=EVENTS["date"].dt.strftime(spelling)).to_csv(index=False)


DAILY = {"time": {"start": "2001-02-23", "end": "2003-07-04", "step": "day"}}


@pytest.mark.parametrize(
    "spelling",
    [
        *("%d %B %Y", "%d-%b-%y", "%d/%m/%Y", "%-m/%-d/%Y 0:00", "%Y%m%d", "%d.%m.%Y", "%Y/%m/%d"),
        *("%B %-d, %Y", "%d%b%Y", "%A, %d %B %Y", "%Y-%m-%d 00:00:00.000", "%m/%d/%y"),
        *("%Y-%m-%dT23:30:00-05:00", "%Y-%m-%dT00:30:00+09:00", "%Y-%m-%dT12:00Z"),
    ],
)
def test_every_spelling_of_dates(tmp_path, spelling):
    by_day = events(tmp_path, dated(spelling), DAILY)[0].sum(axis=0)
    assert np.flatnonzero(by_day).tolist() == sorted((EVENTS["date"] - EVENTS["date"][0]).dt.days)


def test_a_year_alone_serves_a_yearly_step_but_is_never_january(tmp_path):
    assert events(tmp_path, dated("%Y"))[0].tolist() == COUNTS
    monthly = {"time": {"start": 2001, "end": 2003, "step": "month"}}
    with pytest.raises(CausalgridError, match="too coarse for the step"):
        events(tmp_path, dated("%Y"), monthly)
    values, ledger = events(tmp_path, CLEAN.replace("2002-01-01", "2002"), monthly)
    assert (values[1].sum(), ledger["dropped"]) == (0, {"date range spans more than one period": 1})


def test_year_month_and_day_in_columns_of_their_own(tmp_path):
    days = EVENTS["date"].dt
    parts = EVENTS.drop(columns="date").assign(year=days.year, month=days.month, day=days.day)
    np.testing.assert_array_equal(
        events(tmp_path, parts.to_csv(), DAILY)[0], events(tmp_path, CLEAN, DAILY)[0]
    )


def test_where_day_and_month_cannot_be_told_apart_the_format_is_asked_for(tmp_path):
    text = "date,lon,lat\n01/02/2001,10.5,40.5\n03/04/2001,10.5,40.5\n"
    monthly = {"time": {"start": 2001, "end": "2001-04", "step": "month"}}
    with pytest.raises(CausalgridError, match=r"events\.csv: .*'01/02/2001'.*date_format"):
        events(tmp_path, text, monthly)
    assert events(tmp_path, text, monthly, date_format="%d/%m/%Y")[0][0].tolist() == [0, 1, 0, 1]


def test_excels_day_numbers_are_read_once_they_are_named(tmp_path):
    text = EVENTS.assign(date=[36945, 37256, 37257, 37806, 37681]).to_csv()
    with pytest.raises(CausalgridError, match="excel"):
        events(tmp_path, text)
    assert events(tmp_path, text, date_format="excel")[0].tolist() == COUNTS


@pytest.mark.parametrize(
    ("text", "spec", "message"),
    [
        (renamed("lat", "lon"), {}, "swapped"),
        (
            CLEAN.replace(",40.", ",104."),
            {},
            r"row 2: latitude 104\.5 is outside -90\.\.90.*swapped",
        ),
        ("date,x,y\n2001,600000,4500000\n", {}, "in metres, set 'crs'"),
        (CLEAN.replace("2001-02-23", "23/02/2001").replace("2001-12-31", "12/31/2001"), {}, "day"),
        (renamed("east", "north"), {}, "no column for longitude.*columns.x"),
        (
            CLEAN.replace("place", "Longitude").replace("longitude", "LONGITUDE"),
            {},
            "more than one",
        ),
        (CLEAN.replace('"a, b"', "a, b"), {}, "6 fields under a header of 5"),
        (CLEAN.replace("San José", '"San José'), {}, "quote"),
        (CLEAN.encode("utf-16"), {}, "UTF-8"),
        (CLEAN.encode("cp1252"), {"keep": {"place": "San José"}}, "UTF-8"),
        (HEADER, {}, "no rows"),
        ("", {}, "empty"),
        (CLEAN, {"keep": {"place": ["San Jose"]}}, "Did you mean 'San José'"),
        (CLEAN, {"keep": {"place": {"min": 1}}}, "is not a number"),
        (CLEAN, {"keep": {"deaths": {"min": 10**6}}}, "too little is left: 0 of 5"),
        (CLEAN, {"columns": {"time": "place"}}, "row 2: place 'San José' is not a date"),
        (CLEAN, {"value": {"sum": "place"}}, "not a number"),
        (CLEAN.replace(",10.", ",20.").replace(",11.", ",21."), {}, "outside the region"),
        ('date,x,y,n\n2001,10,41,"1,200"\n', {"value": {"sum": "n"}}, "decimals or thousands"),
    ],
)
def test_a_fault_is_named(tmp_path, text, spec, message):
    with pytest.raises(CausalgridError, match=f"variables.v: .*{message}"):
        events(tmp_path, text, **spec)


def test_unusable_rows_are_dropped_and_counted_by_reason(tmp_path):
    extra = [
        "2001-01-01,,40.5,,1",
        "2001-01-01,n/a,40.5,,1",
        "soon,10.5,40.5,,1",
        "2001-02-30,10.5,40.5,,1",
    ]
    extra += ["2001-01-01,13,40.5,,1", "2000-12-31,10.5,40.5,,1", "2004-01-01,10.5,40.5,,1"]
    values, ledger = events(tmp_path, CLEAN + "\n".join([*extra, "Source: us"]))
    assert values.tolist() == COUNTS
    assert ledger["dropped"] == {
        "no usable coordinates": 3,
        "no usable date": 2,
        "outside the time span": 2,
        "outside the region": 1,
    }


def test_a_blank_in_the_summed_column_makes_its_cell_missing(tmp_path):
    values, ledger = events(tmp_path, CLEAN.replace("1200", ""), value={"sum": "deaths"})
    np.testing.assert_array_equal(values, [[np.nan, 0, 0], *DEATHS[1:]])
    assert list(ledger["dropped"].values()) == [1]


@pytest.mark.parametrize("negative", ["-3", "\u22123", "(3)", "3-", " -3.0 "])
def test_negative_numbers_as_they_are_printed(tmp_path, negative):
    text = CLEAN.replace(",3\n", f",{negative}\n")
    assert events(tmp_path, text, value={"sum": "deaths"})[0][1, 1] == -3


def test_filters_and_any(tmp_path):
    assert events(tmp_path, CLEAN, value="any")[0].tolist() == np.sign(COUNTS).tolist()
    assert events(tmp_path, CLEAN, keep={"deaths": {"min": 1, "max": 3}})[0].sum() == 2
    assert events(tmp_path, CLEAN, keep={"deaths": [0, 5.0], "Place": " na."})[0].sum() == 1


def test_coordinates_in_metres_with_their_crs(tmp_path):
    points = as_points().to_crs(32632).geometry
    text = EVENTS.assign(longitude=points.x, latitude=points.y).to_csv()
    assert events(tmp_path, text, crs="EPSG:32632")[0].tolist() == COUNTS


def busy(first, last):
    days = pd.date_range(first, last, freq="5D")
    return pd.DataFrame({"date": days, "lon": 10.5, "lat": 40.5}).to_csv(index=False)


def test_a_span_that_the_files_do_not_cover_is_never_zeros(tmp_path):
    with pytest.raises(CausalgridError, match=r"no events at all in 2003.*'covers'"):
        events(tmp_path, busy("2001", "2002-12-31"))
    values, ledger = events(tmp_path, covers={"start": 2001, "end": "2002-06"})
    np.testing.assert_array_equal(values[:2], [[73, np.nan, np.nan], [0, np.nan, np.nan]])
    assert ledger["dropped"] == {"in a period outside 'covers'": 73}
    (tmp_path / "events_1.csv").write_text(busy("2001", "2001-12-31"))
    (tmp_path / "events_2.csv").write_text(busy("2003", "2003-12-31"))
    with pytest.raises(CausalgridError, match="no events at all in 2002,"):
        events(tmp_path, path="events_*.csv")


def test_a_file_that_ends_within_a_period_is_pointed_out(tmp_path):
    assert events(tmp_path, busy("2001", "2003-12-31"))[1]["notes"] == []
    with pytest.raises(CausalgridError, match=r"2003-07-01 to 2003-12-31.*about 3[67].*'covers'"):
        events(tmp_path, busy("2001", "2003-06-30"))
    with pytest.raises(CausalgridError, match="so 2001 would be undercounted"):
        events(tmp_path, busy("2001-06", "2003-12-31"))
    springs = [busy(str(year), f"{year}-03-31") for year in (2001, 2002, 2003)]
    (note,) = events(tmp_path, springs[0] + "".join(s.partition("\n")[2] for s in springs[1:]))[1][
        "notes"
    ]
    assert "end on 2003-03-27, within the period 2003" in note


def test_a_quiet_end_to_rare_events_is_zeros(tmp_path):
    assert events(tmp_path, busy("2001", "2001-01-06"))[0][0].tolist() == [2, 0, 0]


UCDP = """\
id,year,where_prec,date_prec,latitude,longitude,date_start,date_end,best
1,2001,1,1,40.5,10.5,2001-03-01 00:00:00.000,2001-03-01 00:00:00.000,1
2,2001,2,2,40.5,10.5,2001-03-30 00:00:00.000,2001-04-04 00:00:00.000,10
3,2001,3,1,40.5,10.5,2001-03-05 00:00:00.000,2001-03-05 00:00:00.000,100
4,2001,6,1,40.5,10.5,2001-03-05 00:00:00.000,2001-03-05 00:00:00.000,1000
5,2001,1,1,40.5,10.5,2001-04-05 00:00:00.000,2001-04-05 00:00:00.000,10000
"""
ACLED = """\
event_id_cnty,event_date,year,time_precision,latitude,longitude,geo_precision,best,timestamp
A1,01 March 2001,2001,1,40.5,10.5,1,1,1700000000
A2,07 March 2001,2001,2,40.5,10.5,2,10,1700000000
A3,15 March 2001,2001,3,40.5,10.5,1,100,1700000000
A4,16 March 2001,2001,1,40.5,10.5,3,1000,1700000000
"""


@pytest.mark.parametrize(
    ("text", "km", "step", "keep", "total"),
    [
        (UCDP, 10, "year", {}, 10011),
        (UCDP, 50, "year", {}, 10111),
        (UCDP, 10, "year", {"where_prec": {"max": 6}}, 11111),
        (UCDP, 10, "month", {}, 10001),
        (UCDP, 10, "month", {"date_prec": {"max": 2}}, 10011),
        (ACLED, 10, "month", {}, 111),
        (ACLED, 10, "week", {}, 11),
        (ACLED, 10, "day", {"geo_precision": [1, 2, 3]}, 1001),
    ],
)
def test_imprecise_events_are_left_out_unless_kept(tmp_path, text, km, step, keep, total):
    study = {"grid": {"cell_size_km": km}, "time": {"start": 2001, "end": 2001, "step": step}}
    covers = {"start": 2001, "end": 2001}
    values, ledger = events(tmp_path, text, study, keep=keep, value={"sum": "best"}, covers=covers)
    assert values.sum() == total
    assert ledger["used"] == str(total).count("1")


def test_exports_that_overlap_count_each_event_once(tmp_path):
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).write_text(ACLED)
    values, ledger = events(tmp_path, path="*.csv", covers={"start": 2001, "end": 2003})
    assert (values.sum(), ledger["dropped"]) == (4, {"replaced by a newer version": 4})


def test_firms_detections_that_are_not_fires_are_left_out(tmp_path):
    rows = (f"40.5,10.5,1,2001-01-11,0430,16.1,{kind}" for kind in (0, 0, 1, 2, 3))
    text = "\n".join(["latitude,longitude,scan,acq_date,acq_time,frp,type", *rows])
    values, ledger = events(tmp_path, text, covers={"start": 2001, "end": 2003})
    assert (values.sum(), len(ledger["dropped"])) == (2, 3)
    assert (
        events(tmp_path, keep={"type": [0, 2]}, covers={"start": 2001, "end": 2003})[0].sum() == 3
    )


def test_shapes_that_are_not_single_points_are_counted(tmp_path):
    point = shapely.Point(10.5, 40.5, 100)
    shapes = [
        point,
        shapely.MultiPoint([point]),
        point,
        shapely.LineString([(10, 40), (11, 41)]),
        None,
    ]
    write_shapes(tmp_path / "e.gpkg", shapes, year=[2001, 2002, 2003, 2001, 2001])
    values, ledger = events(tmp_path, path="e.gpkg")
    assert (values[0].tolist(), ledger["dropped"]) == ([1, 1, 1], {"no usable coordinates": 2})


def test_a_file_at_a_url_is_checked_and_read(tmp_path, serve):
    (tmp_path / "e.csv").write_bytes(CLEAN.encode())
    spec = {"kind": "events", "url": serve(tmp_path) + "/e.csv"}
    assert (
        variable(tmp_path, spec | {"sha256": sha256(CLEAN.encode()).hexdigest()})[0].tolist()
        == COUNTS
    )
    with pytest.raises(CausalgridError, match="does not have the sha256"):
        variable(tmp_path, spec | {"sha256": "a" * 64})


def test_events_move_within_the_precision_that_their_codes_state(tmp_path):
    codes = np.repeat([1, 2, 3], 2000)
    pd.DataFrame({"where_prec": codes, "lon": 11, "lat": 41}).to_csv(
        tmp_path / "e.csv", index=False
    )
    spec = Events(kind="events", path=[str(tmp_path / "e.csv")])
    table = open_table(spec.only_input(), spec, ["where_prec"])
    table.load(["where_prec"])
    start = np.full(6000, 11.0), np.full(6000, 41.0)
    for km, reaches in ((None, [0, 25, 50]), (2, [2, 25, 50])):
        moved = Moving(km, np.random.default_rng(0)).moved(table, *start, LONLAT)
        apart = EARTH.inv(*start, *moved)[2].reshape(3, -1) / 1000
        assert apart.max(axis=1) == pytest.approx(reaches, rel=0.01)
        # The mean distance from the centre of a disc is two thirds of its radius.
        assert apart.mean(axis=1) == pytest.approx(np.multiply(reaches, 2 / 3), rel=0.03)


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        (ACLED, "z.csv", "a.csv"),
        (UCDP, "GEDEvent_v24_01_24_12.csv", "GEDEvent_v24_1.csv"),
        (UCDP, "GEDEvent_v24_0_9.csv", "GEDEvent_v24_0_10.csv"),
        (UCDP, "ged231.csv", "GEDEvent_v24_1.csv"),
        (UCDP, "ucdp_candidate.csv", "final.csv"),
    ],
)
def test_the_newest_version_of_an_event_counts_and_only_then_is_kept(tmp_path, text, old, new):
    header, row = text.splitlines()[:2]
    (tmp_path / old).write_text(f"{header},kind\n{row},riot\n".replace("17000", "16000"))
    revised = row.replace("40.5", "41.5")
    (tmp_path / new).write_text(f"{header},kind\n{revised},raid\n")
    values, ledger = events(tmp_path, path="*.csv", covers={"start": 2001, "end": 2003})
    assert values[:, 0].tolist() == [0, 0, 1, 0]
    assert ledger["notes"] == [f"Events that were given more than once count as in {new}."]
    with pytest.raises(CausalgridError, match="too little is left"):
        events(tmp_path, path="*.csv", keep={"kind": "riot"})


def test_a_flare_is_dropped_from_files_with_no_type_too(tmp_path):
    header = "latitude,longitude,acq_date,frp"
    archive = f"{header},type\n40.5,10.5,2001-05-01,9,2\n41.5,10.5,2001-05-01,9,0\n"
    (tmp_path / "b.csv").write_text(archive)
    (tmp_path / "a.csv").write_text(f"{header}\n40.504,10.5,2003-05-01,9\n40.6,10.5,2002-05-01,9\n")
    assert events(tmp_path, path="*.csv")[0][::2].tolist() == [[0, 1, 0], [1, 0, 0]]


def test_codes_that_only_some_files_have_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text(UCDP)
    (tmp_path / "b.csv").write_text(UCDP.replace("where_prec", "other"))
    with pytest.raises(CausalgridError, match=r"a\.csv has the column 'where_prec'.*b\.csv"):
        events(tmp_path, path="*.csv")
