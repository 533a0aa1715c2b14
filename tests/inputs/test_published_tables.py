"""Tables as statistics offices, Earth Engine and people publish them."""

import json

import numpy as np
import pandas as pd
import pytest
import shapely
from helpers import prepare, variable, write_shapes
from hypothesis import given
from hypothesis import strategies as st

import causalgrid as cg
from causalgrid import CausalgridError

NAN = np.nan
COLUMNS = {"id": "code", "time": "year", "value": "v"}
KEYS = {"cell": "code", "time": "year"}


@pytest.fixture
def table(tmp_path):
    boxes = [shapely.box(west, 0, west + 1, 1) for west in range(2)]
    write_shapes(tmp_path / "areas.gpkg", boxes, code=["A", "B b"])

    def join(text, step="year", end=2003, **spec):
        (tmp_path / "t.csv").write_text(text)
        spec = {"kind": "table", "path": "t.csv", "columns": COLUMNS} | spec
        time = {"start": 2001, "end": end, "step": step}
        grid = {"areas": "areas.gpkg", "id": "code"}
        return variable(tmp_path, spec, region=None, grid=grid, time=time)

    return join


def ready(folder, text, study=None, **keys):
    (folder / "p.csv").write_text(text)
    return prepare(folder, panel={"path": "p.csv"} | KEYS | keys, **study or {})


@given(st.sampled_from(['"1,2"', '"12,5"', "1.5", '"1.234,5"', "see 3"]), st.integers(1000, 9999))
def test_no_other_column_decides_a_number(tmp_path, footnote, thousandths):
    text = f"code,year,v,note\nA,2001,{thousandths / 1000:.3f},{footnote}\nA,2002,5.000,\n"
    assert ready(tmp_path, text)[0]["v"].values.tolist() in ([[thousandths / 1000, 5]], [5])


@pytest.mark.parametrize(
    ("mark", "values", "expected"),
    [
        (";", ["12.340", "0.125"], [12.34, 0.125]),
        (";", ["1.012.340", "12.340"], [1012340, 12340]),
        (";", ["12,5", "12.340"], [12.5, 12340]),
        ("\t", ["12.340", "980.000"], [12.34, 980]),
        (",", ["12.340", "980"], [12.34, 980]),
        (";", ["12.340", "980"], None),
        (";", ["12.340", "1.980"], None),
        ("\t", ["12.340", "980"], None),
    ],
)
def test_a_column_shows_its_decimal_mark_or_is_asked_about(table, mark, values, expected):
    text = "code|year|v\nA|2001|{}\nA|2002|{}\n".format(*values).replace("|", mark)
    if expected:
        assert table(text)[0][0, :2].tolist() == expected
    else:
        with pytest.raises(CausalgridError, match=r"'12\.340'.*'decimal'"):
            table(text)


def test_each_mark_is_counted_by_name(table):
    rows = "A;2001;-\nA;2002;...\nA;2003;X\nB b;2001;:\nB b;2002;-99.9\nB b;2003;1,5\n"
    values, ledger = table("code;year;v\n" + rows, zero="-", missing=["x", "-99.9"])
    np.testing.assert_array_equal(values, [[0, NAN, NAN], [NAN, NAN, 1.5]])
    assert ledger["dropped"] == {f"no value ({m!r})": 1 for m in ("...", "X", ":", "-99.9")}
    assert ledger["notes"] == ["Marks '-' that were read as 0: 1."]


def test_marks_in_frames_and_events(tmp_path):
    frame = pd.DataFrame({"code": "A", "year": [2001, 2002], "v": [-999.0, 2], "w": ["-", "3"]})
    panel = cg.as_panel(frame, **KEYS, missing=-999, zero="-")
    np.testing.assert_array_equal([panel["v"][0], panel["w"][0]], [[NAN, 2], [0, 3]])
    (tmp_path / "e.csv").write_text("year,lon,lat,n\n2001,10.5,40.5,-\n2002,10.5,40.5,True\n")
    spec = {"kind": "events", "path": "e.csv", "value": {"sum": "n"}}
    assert variable(tmp_path, spec | {"zero": "-"})[0][0].tolist() == [0, 1, 0]
    values, ledger = variable(tmp_path, spec | {"missing": "-"})
    assert np.isnan(values[0, 0])
    assert "n ('-')" in next(iter(ledger["dropped"]))


def test_an_open_question_stops_only_a_study_that_needs_the_column(tmp_path):
    text = "code,year,v,w\nA,2001,1,-\nA,2002,2,4\n"
    panel, ledger = ready(tmp_path, text, {"variables": {"new": {"kind": "log", "of": "v"}}})
    assert "w" not in panel
    assert "'zero' or 'missing'" in ledger["w"]["notes"][0]
    for study in ({"variables": {"new": {"kind": "log1p", "of": "w"}}}, {}):
        with pytest.raises(CausalgridError, match="row 2: w '-' may mean 0"):
            ready(tmp_path, text, study)


@pytest.mark.parametrize("header", ["{}", "X{}", "{0} [YR{0}]"])
def test_a_column_for_each_year(table, header):
    years = ",".join(header.format(year) for year in range(2000, 2004))
    rows = "A,gdp,0,1,..,3,\nA,pop,9,9,9,9,\nB b,gdp,4,5,6,7,\n"
    text = f"Data Source,Invented,\n\ncode,series,{years},\n{rows}"
    values, _ = table(text, wide=True, columns={"id": "code"}, keep={"series": "gdp"})
    np.testing.assert_array_equal(values, [[1, NAN, 3], [5, 6, 7]])


@pytest.mark.parametrize(
    "dates",
    [
        ("2001H1", "2001H2"),
        ("2001-S1", "2001-S2"),
        ("2001-01", "2001-07"),
        ("2001-01-01", "2001-07-01"),
        ("2001-06-30", "2001-12-31"),
    ],
)
def test_a_row_for_each_half_year(table, dates):
    text = "code,year,v\nA,{},1\nA,{},2\n".format(*dates)
    assert table(text, "6 months", 2001)[0][0].tolist() == [1, 2]


def test_dates_in_several_columns_or_as_earth_engine_prints_them(table, tmp_path):
    text = "code,year,quarter,v\n" + "".join(f"A,2001,{n},{n}\n" for n in (4, 3, 2, 1))
    columns = COLUMNS | {"time": ["year", "quarter"]}
    assert table(text, "quarter", 2001, columns=columns)[0][0].tolist() == [1, 2, 3, 4]
    panel, _ = ready(tmp_path, text.replace("quarter", "mes"), time=["year", "mes"])
    assert panel["time"].dt.month.values.tolist() == panel["v"][0].values.tolist() == [1, 2, 3, 4]
    assert table('code,year,v\nA,"2,001",1\nA,"2,003",3\n')[0][0, ::2].tolist() == [1, 3]


def test_earth_engines_shapes(tmp_path):
    point = json.dumps({"geodesic": False, "type": "Point", "coordinates": [11.5, 40.5]})
    frame = pd.DataFrame({"system:index": ["0_1"], "year": [2002], ".geo": [point]})
    frame.to_csv(tmp_path / "e.csv", index=False)
    assert variable(tmp_path, {"kind": "events", "path": "e.csv"})[0][1].tolist() == [0, 1, 0]
    assert variable(tmp_path, {"kind": "distance", "path": "e.csv"})[0][1, 2] < 0.5
    assert ".geo" not in "".join(ready(tmp_path, frame.assign(code="A").to_csv())[1])


@pytest.mark.parametrize("dtype", [object, "boolean", str])
def test_true_and_false_with_gaps(tmp_path, dtype):
    flags = pd.Series([True, None, False], dtype=dtype)
    frame = pd.DataFrame({"code": "A", "year": [2001, 2002, 2003], "v": flags})
    for panel in (cg.as_panel(frame, **KEYS), ready(tmp_path, frame.to_csv())[0]):
        np.testing.assert_array_equal(panel["v"], [[1, NAN, 0]])


@pytest.mark.parametrize("name", ["B\u00a0b", "B  b", "B b\u200b", "\ufeffB b"])
def test_names_that_look_the_same_are_one(table, tmp_path, name):
    text = f"code,year,v,side\n{name},2001,1,{name}\nB b,2002,2,B b\n"
    assert table(text)[0][1, :2].tolist() == [1, 2]
    panel, _ = ready(tmp_path, text)
    assert (panel["cell"].values.tolist(), panel["side"].attrs["labels"]) == (["B b"], "B b")


def test_names_that_differ_in_case_are_named_unless_they_must_be_two(tmp_path):
    for rows in ("East,2001,x\nEAST,2002,x\n", "A,2001,East\nA,2002,EAST\n"):
        with pytest.raises(CausalgridError, match=r"(?=.*'East')(?=.*'EAST')"):
            ready(tmp_path, "code,year,side\n" + rows)
    assert ready(tmp_path, "code,year,v\naB,2001,1\nAb,2001,2\n")[0].sizes["cell"] == 2


def test_a_cell_with_no_coordinates_is_counted_out(tmp_path):
    rows = "A,2001,1,2,5\nA,2002,,,6\nB,2001,,,7\nB,2002,,,8\nC,2001,3,4,9\n"
    panel, ledger = ready(tmp_path, "code,year,lon,lat,v\n" + rows, x="lon", y="lat")
    assert panel["x"].to_series().to_dict() == {"A": 1, "C": 3}
    assert ledger["v"]["dropped"] == {"its cell has no coordinates": 2}


def test_a_date_as_a_covariate_is_a_number_of_days_or_is_refused():
    rng = np.random.default_rng(0)
    day, treated = rng.integers(0, 90, 600), rng.random(600) < 0.5
    frame = pd.DataFrame({"d": 1 * treated, "y": treated + day / 30 + rng.normal(size=600)})
    frame = frame.assign(day=day, date=pd.Timestamp("2015") + pd.to_timedelta(day, "D"))
    right = cg.estimate_ate(frame, "d", "y", ["day"]).effect
    assert cg.estimate_ate(frame, "d", "y", ["date"]).effect == pytest.approx(right)
    with pytest.raises(CausalgridError, match="'date' holds 90 dates"):
        cg.estimate_ate(frame.astype({"date": str}), "d", "y", ["date"])
    with pytest.raises(CausalgridError, match="'date' holds 90 dates"):
        cg.estimate_regression(frame, "d", "y", covariates=["date"])


def test_long_codes_label_their_groups_in_full():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"cell": np.repeat(range(20), 6), "time": np.tile(range(6), 20)})
    frame = frame.assign(d=rng.random(120), out=rng.random(120), town=3550308 + frame["cell"] % 2)
    fit = cg.estimate_ave(cg.as_panel(frame), "d", "out", by="town", permutations=0)
    assert fit.groups["group"].tolist() == ["3550308", "3550309"]


@pytest.mark.parametrize(
    ("mark", "sets"),
    [
        ('observed="no"', []),
        ("observed=False", []),
        ("observed=yes", [{"U"}]),
        ("latent=no", [{"U"}]),
    ],
)
def test_dowhys_hidden_nodes(mark, sets):
    dag = cg.Dag.parse(f"digraph {{ U [{mark}]; U -> X; U -> Y; X -> Y }}")
    assert dag.adjustment_sets("X", "Y") == sets
