"""Estimates side by side: what a reader sees, and what a program reads back."""

import re
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser
from io import StringIO

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import as_panel
from hypothesis import example, given
from hypothesis import strategies as st

import causalgrid as cg
from causalgrid.analyses.summary import About, Summary
from causalgrid.config.analyses import parse_analysis
from causalgrid.report.analysis import write_analysis
from causalgrid.report.side_by_side.study import write_study_table
from causalgrid.results import TERM_COLUMNS, Check, Estimate, Specification

NAN, INF = np.nan, np.inf
AWKWARD = "=1+1 <b>&_ 5% $x$ #\\input{a}~^ -- [1]*\nnext"


def fit_of(terms, outcome="growth", **stated):
    frame = pd.DataFrame.from_dict(terms, orient="index", columns=TERM_COLUMNS)
    effect, _, low, high, p_value = frame.iloc[0]
    stated = {"observations": 4924, "errors": "clustered"} | stated
    return Estimate(
        method="least_squares",
        effect=effect,
        ci=(low, high),
        p_value=p_value,
        cells_used=1,
        terms=frame,
        specification=Specification(outcome=outcome, **stated),
    )


FIRST = fit_of(
    {"temp": [-0.325, 0.285, -0.895, 0.245, 0.26]}, fixed_effects=("cell",), clusters={"cell": 125}
)
SECOND = fit_of(
    {
        "temp": [0.261, 0.1, 0.061, 0.461, 0.011],
        "temp:poor": [-1.655, 0.485, -2.625, -0.685, 0.001],
        "rain": [0.0000412, NAN, NAN, NAN, NAN],
    },
    fixed_effects=("cell", "region^time"),
    clusters={"cell": 125, "region^time": 258},
    errors="Conley, 500 km",
    statistics={"First-stage F": 12.345},
)


def rows_of(table):
    return [re.split(r" {2,}", line.strip()) for line in str(table).splitlines()]


def summary_of(fit, **checks):
    return Summary(
        analysis=parse_analysis({"kind": "ate", "treatment": "temp", "outcome": "growth"}),
        estimates={fit.method: fit},
        headline_method=fit.method,
        checks=checks,
        about=About(units={"temp": "", "growth": ""}, is_binary=False),
    )


def test_it_reads_as_a_journals_table():
    table = cg.table([FIRST, SECOND], labels={"temp": "Temperature", "cell": "country"})
    rows = [row for row in rows_of(table) if set(row[0]) != {"-"}]
    assert rows[:14] == [
        ["(1)", "(2)"],
        ["Outcome", "growth", "growth"],
        ["Temperature", "-0.325", "0.261**"],
        ["(0.285)", "(0.100)"],
        ["Temperature \N{MULTIPLICATION SIGN} poor", "-1.655***"],
        ["(0.485)"],
        ["rain", "0.0000412"],
        ["(no test)"],
        ["Fixed effects: country", "Yes", "Yes"],
        ["Fixed effects: region \N{MULTIPLICATION SIGN} time", "No", "Yes"],
        ["Observations", "4,924", "4,924"],
        ["Clusters: country", "125", "125"],
        ["Clusters: region \N{MULTIPLICATION SIGN} time", "258"],
        ["First-stage F", "12.3"],
    ]
    assert "in (1), clustered; in (2), Conley, 500 km." in " ".join(str(table).split())


def test_stars_follow_the_p_value_and_never_the_ratio_to_the_error():
    few_clusters = fit_of({"x": [1, 0.1, -0.3, 2.3, 0.1], "untested": [1, 0.1, NAN, NAN, NAN]})
    assert rows_of(cg.table(few_clusters))[4:8] == [
        ["x", "1.000"],
        ["(0.100)"],
        ["untested", "1.00"],
        ["(no test)"],
    ]
    assert "*" not in str(cg.table(SECOND, stars=False))
    assert ["temp", "0.261*"] in rows_of(cg.table(SECOND, stars=[0.01, 0.05]))


@pytest.mark.parametrize(
    ("numbers", "below", "expected"),
    [
        ([2, NAN, 1.5, 3.5, 0.2], "standard_error", [["[1.50, 3.50]"]]),
        ([2, 0.5, -INF, INF, 0.2], "standard_error", [["(0.50)"], ["[-inf, inf]"]]),
        ([2, 0.5, -1, 9, 0.2], "standard_error", [["(0.50)"], ["[-1.00, 9.00]"]]),
        ([2, 0.5, 1, 3, 0.2], "interval", [["[1.00, 3.00]"]]),
        ([2, 0.5, 1, 3, 0.2], "p_value", [["p = 0.200"]]),
        ([2, NAN, NAN, NAN, 0.2], "standard_error", [["p = 0.200"]]),
    ],
)
def test_an_interval_shows_where_no_error_gives_it(numbers, below, expected):
    rows = rows_of(cg.table(fit_of({"x": numbers}), below=below, digits=2))
    assert rows[5 : 5 + len(expected)] == expected
    assert set(rows[5 + len(expected)][0]) == {"-"}


SIZES = st.floats(-30, 30).map(lambda power: 10**power)


@given(SIZES, SIZES, st.sampled_from([-1, 1]), st.integers(2, 6))
@example(0.0004, 0.5, 1, 3)
@example(9.9996e-6, 1e-7, -1, 3)
def test_no_number_is_rounded_to_zero_or_far_from_itself(size, error, sign, digits):
    effect = sign * size
    fit = fit_of({"x": [effect, error, effect - 2 * error, effect + 2 * error, 0.5]})
    (_, shown), (shown_error,) = rows_of(cg.table(fit, digits=digits))[4:6]
    shown, shown_error = (float(re.sub("[(),]", "", text)) for text in (shown, shown_error))
    assert shown == pytest.approx(effect, rel=0.051, abs=0)
    assert shown_error == pytest.approx(error, rel=0.051, abs=0)
    assert abs(shown - effect) <= 5.1 * 10**-digits * max(size, error)


def test_terms_that_are_left_out_count_as_controls():
    rows = rows_of(cg.table([FIRST, SECOND], terms=["temp:poor", "temp"]))
    assert [row[0] for row in rows[4:8:2]] == ["temp:poor", "temp"]
    assert ["Other controls", "No", "Yes"] in rows


def test_csv_gives_back_every_bit(tmp_path):
    third = fit_of({"temp": [0.1 + 0.2, 1e-300 / 3, -INF, 2 / 3, NAN]})
    table = cg.table({"a": FIRST, "b": SECOND, "c": third})
    assert table.to_csv(tmp_path / "new/t.csv") is None
    read = pd.read_csv(
        tmp_path / "new/t.csv", index_col=[1, 2], dtype=dict.fromkeys(TERM_COLUMNS, str)
    )
    wide = pd.read_csv(StringIO(table.to_csv(wide=True)), index_col=[0, 1], dtype=str)
    for name, fit in (("b", SECOND), ("c", third)):
        np.testing.assert_array_equal(read.loc[name][[*TERM_COLUMNS]].astype(float), fit.terms)
        assert [*map(float, wide.loc["temp", name])][:4] == [*fit.terms.iloc[0]][:4]
    facts = ["observations", "fixed_effects", "clusters", "second_clusters"]
    assert [*read.loc[("b", "rain"), facts]] == [4924, "cell + region^time", 125, 258]


@pytest.fixture
def awkward():
    stated = {"fixed_effects": (AWKWARD,), "errors": AWKWARD, "statistics": {AWKWARD: 1e12}}
    terms = {AWKWARD: [2e-9, 1e-9, -INF, 4e-9, 0.001], "[a]": [1, NAN, NAN, NAN, NAN]}
    return cg.table({AWKWARD: fit_of(terms, AWKWARD, **stated), "*": SECOND})


def test_the_users_text_stays_text(awkward):
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(awkward._repr_html_())
    assert "b" not in tags
    assert texts.count(AWKWARD) == 4
    for wide in (False, True):
        cells = pd.read_csv(StringIO(awkward.to_csv(wide=wide)), header=None, dtype=str).stack()
        assert f"'{AWKWARD}" in set(cells)
        assert not cells.str.startswith("=").any()
    assert r"\input" not in awkward.to_latex()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX, with booktabs")
def test_latex_compiles_and_fifty_columns_fit_the_page(awkward, tmp_path):
    awkward.to_latex(tmp_path / "a.tex")
    cg.table([FIRST, SECOND] * 25).to_latex(tmp_path / "b.tex")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\textwidth=6.5in\parindent=0pt"
        r"\begin{document}\input{a}\par\input{b}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=batchmode", "paper"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=60)
    assert "Overfull" not in (tmp_path / "paper.log").read_text()


def test_fifty_columns_come_in_blocks_with_only_their_own_rows(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    fits = [fit_of({f"x{n}": [1, 0.5, 0, 2, 0.05]}) for n in range(1, 51)]
    text = str(cg.table(fits))
    assert max(map(len, text.splitlines())) <= 80
    for block in text.split("\n\n"):
        assert re.findall(r"\((\d+)\)", block) == re.findall(r"^x(\d+)", block, re.M)
    assert re.findall(r"\((\d+)\)", text) == [str(n) for n in range(1, 51)]
    assert cg.table(fits, most_columns=25).to_latex().count(r"\toprule") == 2


@pytest.mark.parametrize(
    ("fits", "options", "message"),
    [
        ([], {}, "at least one"),
        ([FIRST, 0.3], {}, "column 2 is a float"),
        (FIRST, {"terms": "tmp"}, "Did you mean 'temp'"),
        (FIRST, {"terms": []}, "terms is empty"),
        (FIRST, {"digits": 0}, "digits is"),
        (FIRST, {"stars": [5, 1]}, "stars is"),
        (FIRST, {"below": "intervals"}, "Did you mean 'interval'"),
        (FIRST, {"labels": ["Temperature"]}, "labels is a dict"),
        (FIRST, {"most_columns": 0}, "most_columns is"),
    ],
)
def test_a_slip_is_explained(fits, options, message):
    with pytest.raises(cg.CausalgridError, match=message):
        cg.table(fits, **options)


def test_a_studys_table_names_failed_checks_and_keeps_every_term_in_csv(tmp_path):
    many = fit_of({f"x{n}": [1, 0.5, 0, 2, 0.05] for n in range(30)})
    checks = {"leads": Check("fail", ""), "lags": Check("warn", "")}
    write_study_table({"many": summary_of(many), "one": summary_of(FIRST, **checks)}, tmp_path)
    latex = (tmp_path / "tables/analyses.tex").read_text()
    assert re.findall(r"^(x\d+|temp) ", latex, re.M)[:3] == ["x0", "temp", "x1"]
    assert "x29" not in latex
    assert r"Other controls & Yes & No \\" in latex
    assert r"Failed checks &  & leads \\" in latex
    assert len(pd.read_csv(tmp_path / "tables/analyses.csv")) == 31


def test_a_headline_that_sums_its_lags_has_a_row_of_its_own(tmp_path):
    lags = fit_of({"lag 0": [1, 0.5, 0, 2, 0.05], "lag 1": [2, 0.5, 1, 3, 0.01]})
    summed = replace(lags, effect=3.0, ci=(1.5, 4.5), p_value=0.002)
    assert rows_of(cg.table(summed))[4:6] == [["total", "3.00***"], ["[1.50, 4.50]"]]
    write_study_table({"main": summary_of(summed)}, tmp_path)
    read = pd.read_csv(tmp_path / "tables/analyses.csv", index_col="term")["effect"]
    assert read.to_dict() == {"temp (total)": 3, "temp (lag 0)": 1, "temp (lag 1)": 2}


def test_several_terms_get_lines_a_table_and_a_figure(tmp_path):
    summary = summary_of(SECOND, testable=Check("pass", ""))
    summary.save(tmp_path / "summary.json")
    assert Summary.load(tmp_path / "summary.json").lines() == summary.lines()
    assert rows_of("\n".join(summary.lines()))[5:7] == [
        ["temp:poor", "-1.66", "0.485", "-2.62 to -0.685", "0.001"],
        ["rain", "+4.12e-05", "none", "none", "no test"],
    ]
    assert len(summary_of(FIRST).lines()) == 3  # with the verdict
    write_analysis(summary, xr.Dataset(), xr.Dataset(), None, tmp_path, None)
    assert [*pd.read_csv(tmp_path / "tables/terms.csv")["term"]] == ["temp", "temp:poor", "rain"]
    assert (tmp_path / "figures/terms.pdf").exists()


@pytest.fixture(scope="module")
def panel():
    """60 cells in 20 zones, over 12 periods. Two outcomes are missing."""
    x, rain, mediator, noise = np.random.default_rng(0).normal(size=(4, 60, 12))
    y = x + mediator + noise
    y[[0, 1], 5] = NAN
    zone = np.arange(60) // 3
    series = {"x": x, "y": y, "rain": rain, "mediator": x + mediator, "treated": 1.0 * (x > 0)}
    return as_panel(**series, zone=zone, people=1.0 + zone)


def test_the_average_effect_says_what_it_rests_on(panel):
    options = {"weights": "people", "cluster": "zone", "fixed_effects": ["zone^time"]}
    fit = cg.estimate_ave(panel, "x", "y", ["rain"], lag=1, strategy="static", **options)
    stated = fit.specification
    assert (stated.observations, stated.clusters) == (60 * 11 - 2, {"zone": 20})
    assert stated.fixed_effects[:3] == ("cell", "time", "zone^time")
    assert (stated.outcome, stated.weights, stated.controls) == ("y", "people", ("rain",))
    numbers = [fit.effect, NAN, *fit.ci, fit.p_value]
    np.testing.assert_array_equal(fit.terms.loc["x (lag 1)"], numbers)

    # The first period has no past, nor have the two after the gaps.
    feedback = cg.estimate_ave(panel, "x", "y", strategy="feedback").specification
    assert (feedback.observations, feedback.clusters) == (60 * 11 - 4, {"cell": 60})

    steady = panel.assign(x=panel["x"].where(panel["zone"] < 15, 0))
    lscm = cg.estimate_ave(steady, "x", "y", guard=False, alternative="less").specification
    assert (lscm.observations, lscm.fixed_effects, lscm.clusters) == (45 * 12 - 2, ("cell",), {})
    assert lscm.errors == "by permuting periods, one-sided"


def test_a_lasting_treatment_counts_its_controls_but_no_period_without_any(panel):
    onset = np.repeat([4, 6, 10], 20)[:, None]
    lasting = panel.assign(x=(("cell", "time"), 1.0 * (np.arange(12) >= onset)))
    fit = cg.estimate_ave(lasting, "x", "y", strategy="adoption")
    assert (fit.cells_used, fit.specification.observations) == (40, 60 * 10 - 2)


def test_methods_on_rows_say_what_they_rest_on(panel):
    frame = panel.to_dataframe()
    ate = cg.estimate_ate(frame, "treated", "y", "rain", target="treated", cluster="zone")
    assert ate.specification == Specification(
        outcome="y",
        observations=718,
        errors="clustered",
        clusters={"zone": 20},
        controls=("rain",),
        estimand="the effect on the treated",
    )
    assert [*ate.terms.loc["treated"]] == [ate.effect, ate.standard_error, *ate.ci, ate.p_value]
    plain = cg.estimate_ate(frame, "treated", "y", "rain", "difference").specification
    assert (plain.controls, plain.errors, plain.clusters) == ((), "robust", {})

    door = cg.estimate_front_door(panel, "x", "y", "mediator")
    assert door.specification.fixed_effects == ("cell", "time")
    assert door.specification.errors == "the widest of clustered and Driscoll-Kraay"
    cate = cg.estimate_cate(panel, "treated", "y", "rain", learner="linear")
    bare = replace(door, terms=None, specification=None)
    read = cg.table([door, cate, bare]).to_frame()
    assert [*read["effect"]] == [door.effect, cate.effect, door.effect]
    assert [*read["fixed_effects"][:2]] == ["cell + time", ""]
