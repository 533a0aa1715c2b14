"""Whatever is typed into a config or a table gives a value or a message, and the right value."""

import calendar
import datetime

import numpy as np
import pyarrow as pa
import pytest
import yaml
from helpers import CHECKOUT
from hypothesis import example, given, settings
from hypothesis import strategies as st

from causalgrid import CausalgridError
from causalgrid.config.frame import Time
from causalgrid.config.load import load_study
from causalgrid.io.provenance import as_yaml, portable_config
from causalgrid.io.tables.dates import parse_dates
from causalgrid.io.tables.numbers import parse_numbers
from causalgrid.panel.periods import periods_of
from causalgrid.workflow.plan import make_plan
from causalgrid.workflow.settings import Settings

TEXT = (CHECKOUT / "config/config.yaml").read_text() + "dag: {text: conflict -> forest_loss}\n"
AWKWARD = [
    *("", " ", "0", "-1", "1e999", "1e-300", "nan", "9" * 5000, "1_0", "0x10", "²", "٣", "\0"),
    *("2001-02-30", "2999-12-31", "0 days", "9999 years", "~", "~draft.csv", "/", ".", "**", "["),
    *(
        "a" * 300,
        "data",
        "data/*",
        "true",
        "{a}",
        "%Y",
        "a\nb",
        "\ud800",
        "x",
        "conflict",
        "A -> A",
    ),
]
VALUES = st.recursive(
    st.none() | st.sampled_from(AWKWARD) | st.text(max_size=6) | st.integers() | st.floats(),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from(["path", "kind", "name", "min", "km", 1]), inner)
    ),
    max_leaves=4,
)
DATES = st.dates(datetime.date(1950, 1, 1), datetime.date(2049, 12, 31))


def places(node, path=()):
    for key in node if isinstance(node, dict) else range(len(node) * isinstance(node, list)):
        yield (*path, key)
        if isinstance(node[key], dict | list):
            yield from places(node[key], (*path, key))


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    (folder / "data").mkdir()
    for name in [
        "border.geojson",
        "roads.geojson",
        "events.csv",
        "lossyear.tif",
        "treecover2000.tif",
    ]:
        (folder / "data" / name).touch()
    return folder / "config.yaml"


def plan_or_message(config, content):
    config.write_bytes(content.encode(errors="surrogatepass"))
    try:
        plan = make_plan(config)
        plan.study.variants(), periods_of(plan.study.time), Settings(plan).everything()
    except CausalgridError as error:
        message = str(error)
    else:
        return as_yaml(portable_config(plan.study, config.parent)).encode()
    assert len(message.splitlines()) <= 5
    return message


@settings(max_examples=500)
@given(st.sampled_from([*places(yaml.safe_load(TEXT))]), VALUES)
def test_any_value_under_any_key(config, place, value):
    content = inner = yaml.safe_load(TEXT)
    for key in place[:-1]:
        inner = inner[key]
    inner[place[-1]] = value
    assert plan_or_message(config, yaml.safe_dump(content))


MARKS = [
    *"{}[]:,-?&*!|>'\"%@`#\t\n",
    "<<: ",
    "!!int ",
    "!!binary ",
    "!!timestamp ",
    "!!set ",
    "&a ",
]


@settings(max_examples=300)
@given(st.integers(0, len(TEXT)), st.integers(0, 30), st.lists(st.sampled_from(MARKS), max_size=3))
def test_any_slip_of_the_keys(config, start, lost, typed):
    assert plan_or_message(config, TEXT[:start] + "".join(typed) + TEXT[start + lost :])


@pytest.mark.parametrize(
    "text",
    [
        "title: " + "[" * 5000,
        "title: &a [*a]",
        "title: !!int many",
        "title: !!timestamp 2001-02-30",
        "title: !!bool perhaps",
        "variables: {a: &a0 [x, x]"
        + "".join(f", a{n}: &a{n + 1} [*a{n}, *a{n}, *a{n}]" for n in range(40))
        + "}",
    ],
    ids=["deep", "circular", "number", "date", "truth", "ever larger"],
)
def test_yaml_that_cannot_be_a_config_is_refused_at_once(config, text):
    config.write_text(text)
    with pytest.raises(CausalgridError, match=r"config\.yaml") as error:
        load_study(config)
    assert len(str(error.value)) < 2000


@given(DATES, st.integers(1, 2000), st.integers(1, 40))
def test_periods_of_days_are_those_of_the_calendar(start, days, step):
    end = start + datetime.timedelta(days + step)
    edges = periods_of(Time(start=str(start), end=str(end), step=f"{step} days")).edges
    expected = [start + datetime.timedelta(n) for n in range(0, days + step + 2, step)]
    assert edges.tolist() == expected


SPELLINGS = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y%m%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%y",
    "%d-%b-%y",
    "%d%b%Y",
]
SPELLINGS += ["%d %B %Y", "%B %d, %Y", "%a, %d %b %Y"]
CLOCKS = ["", " 0:00", "T23:59:59Z", " 11:30 PM", "T01:02:03-05:00"]


@settings(max_examples=200)
@example([datetime.date(2000, 10, 1)], "%d%b%Y", "")
@given(st.lists(DATES, min_size=1, max_size=5), st.sampled_from(SPELLINGS), st.sampled_from(CLOCKS))
def test_dates_are_read_as_written_or_a_format_is_asked_for(dates, spelling, clock):
    column = pa.chunked_array([[date.strftime(spelling) + clock for date in dates]])
    try:
        spans = parse_dates(column)
    except CausalgridError:
        assert spelling in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y")
        spans = parse_dates(column, spelling)
    assert spans.start.tolist() == dates


@given(DATES, st.sampled_from(["%Y-%m", "%b %Y", "%m/%Y", "%Y%m"]))
def test_a_month_stands_for_all_its_days(date, spelling):
    spans = parse_dates(pa.chunked_array([[date.strftime(spelling)]]))
    assert spans.start.tolist() == [date.replace(day=1)]
    assert (spans.stop - spans.start).astype(int) == calendar.monthrange(date.year, date.month)[1]


PIECES = [
    *"0123456789-/.:, TZ+qm%\0٣²e",
    "2007",
    "13",
    "31",
    "Feb",
    "1e400",
    "%Y",
    "%d",
    "%H",
    "%z",
]
JUMBLES = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@settings(max_examples=300)
@given(st.lists(JUMBLES | st.none(), max_size=3), st.sampled_from([None, "excel"]) | JUMBLES)
def test_any_text_gives_dates_or_a_message(texts, date_format):
    try:
        spans = parse_dates(pa.chunked_array([texts], pa.string()), date_format)
    except CausalgridError:
        return
    assert len(spans.start) == len(texts)
    assert (spans.start < spans.stop)[spans.known].all()


@settings(max_examples=200)
@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1), st.sampled_from([",.", ".,", " ,", "'."])
)
def test_numbers_are_read_as_written(hundredths, marks):
    texts = [f"{n / 100:,.2f}".translate(str.maketrans(",.", marks)) for n in hundredths]
    numbers = parse_numbers(pa.chunked_array([texts]), None)
    np.testing.assert_array_equal(numbers, np.divide(hundredths, 100))


@settings(max_examples=300)
@given(st.lists(JUMBLES | st.none(), max_size=3), st.sampled_from([None, ".", ","]))
def test_any_text_gives_numbers_or_a_message(texts, decimal):
    try:
        numbers = parse_numbers(pa.chunked_array([texts], pa.string()), decimal)
    except CausalgridError:
        return
    assert len(numbers) == len(texts)
