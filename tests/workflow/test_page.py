"""A page with every kind of analysis, as a reader uses it."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import causalgrid, read_summary, write_config

from causalgrid.analyses.summary import Summary
from causalgrid.report import attachments
from causalgrid.report.page import ReportFiles, write_report

SIDE, YEARS = 10, 10
BAGHDAD = 5 * SIDE + 5  # the cell at 33.3 N, 44.4 E
ADJUSTING = {"treatment": "aid", "covariates": "dose", "learner": "linear"}
ANALYSES = {
    "ave": {"treatment": "park", "outcome": "spike", "by": "side", "calibration": 0},
    "regression": {"treatment": "dose", "fixed_effects": ["cell", "time"]},
    "did": {"treatment": "park"},
    "border": {"treatment": "distance"},
    "intervention": {"treatment": "strikes", "scale": [0.9, 1.1], "history": 1},
    "ate": ADJUSTING,
    "cate": ADJUSTING | {"by": "side"},
    "iv": {"treatment": "dose", "instruments": "rain"},
    "matched": {"kind": "did", "treatment": "park", "outcome": "loss", "at_risk": "stands"}
    | {"match": "slope"},
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("page")
    cell, year = np.divmod(np.arange(SIDE**2 * YEARS), YEARS)
    row, column = np.divmod(cell, SIDE)
    rain, noise, more = rng.normal(size=(3, len(cell)))
    start = rng.choice([4, 6, 99, 99], SIDE**2)
    start[BAGHDAD] = 4
    park, aid, dose = 1 * (year >= start[cell]), 1 * (rng.random(len(cell)) < 0.4), rain + more
    distance = column - 4.5 + rng.uniform(-0.4, 0.4, SIDE**2)[cell]
    harm = 0.5 * dose + park + aid + 2 * (distance > 0) + noise
    rate = 0.02 * np.exp(0.1 * noise - 0.5 * park).reshape(-1, YEARS)
    stands = 100 * np.cumprod(1 - rate, axis=1) / (1 - rate)
    frame = pd.DataFrame({"district": cell, "year": 2000 + year})
    frame = frame.assign(lon=43.4 + 0.2 * column, lat=32.3 + 0.2 * row, rain=rain, dose=dose)
    frame = frame.assign(park=park, aid=aid, distance=distance, harm=harm, stands=stands.ravel())
    frame = frame.assign(loss=(stands * rate).ravel(), slope=rng.normal(size=SIDE**2)[cell])
    frame = frame.assign(strikes=rng.poisson(0.2, len(cell)), side=np.where(column > 4, "E", "W"))
    frame["spike"] = np.where((cell == BAGHDAD) & (park > 0), 369, np.round(10 + harm))
    frame.to_csv(folder / "panel.csv", index=False)
    panel = {"path": "panel.csv", "cell": "district", "time": "year", "x": "lon", "y": "lat"}
    analyses = {name: {"kind": name, "outcome": "harm"} | keys for name, keys in ANALYSES.items()}
    printed = causalgrid("run", write_config(folder, panel=panel, analyses=analyses))
    return folder / "results", printed


@pytest.fixture
def page(open_page, run):
    return open_page(run[0] / "report.html")


def rewritten(results, folder, names, without=()):
    """A page of the analysis `ave` under each of these names."""
    source = results / "analyses/ave"
    found = Summary.load(source / "summary.json"), xr.load_dataset(source / "fit.nc")
    copies = {name: shutil.copytree(source, folder / "analyses" / name) for name in names}
    drawn = {name: sorted(copy.glob("*/*.*")) for name, copy in copies.items()}
    panel = xr.load_dataset(results / "panel.nc")[["park", "spike"]].drop_vars(without)
    config = json.loads((results / "provenance.json").read_bytes())["config"]
    files = ReportFiles(folder / "report.html", folder / "provenance.json", drawn)
    write_report("Again", config, dict.fromkeys(names, found), panel, None, {}, [], files)
    return files.page


def chosen(page):
    return int(re.match(r"cell (\d+)", page.inner_text("#cell-name"))[1])


def test_each_kind_opens_with_a_sentence_and_a_figure(page, run):
    leads = dict(zip(ANALYSES, page.locator(".lead").all_inner_texts(), strict=True))
    for name, text in leads.items():
        summary = read_summary(run[0], name)
        effect = summary["estimates"][summary["headline"]]["effect"]
        size, is_percent = re.search(r"by an estimated (\S*\d)(%?)", text).groups()
        expected = 100 * np.expm1(effect) if name == "matched" else effect
        assert (float(size), bool(is_percent)) == (
            pytest.approx(expected, rel=0.01),
            name == "matched",
        )
        assert text.strip() in run[1]
    assert "changes the rate of loss in a district by" in leads["matched"]
    assert leads["border"].startswith("Crossing the border")
    assert leads["intervention"].startswith("For 1 year,")
    assert page.locator(".answer img").count() == len(ANALYSES)
    box = page.locator(".answer img").first.bounding_box()
    assert box["y"] + box["height"] < 800
    assert "the paper" not in page.text_content("main")


def test_each_kind_has_its_own_figures_and_nothing_is_empty(page):
    names = page.evaluate("[...document.querySelectorAll('[data-png]')].map(a => a.download)")
    own = "ave-groups ave-event_study did-event_study border-jump border-border_weights"
    own += " intervention-durations ate-overlap cate-groups iv-ladder matched-matches"
    assert {f"{name}.png" for name in own.split()} <= {*names}
    assert len(names) == len({*names})
    empty = """[...document.querySelectorAll('main :is(h2, h3, h4, summary, p, ul, table)')]
        .filter(one =>
        !one.textContent.trim() || one.matches('h3, h4, summary, section > h2') && (
            !one.nextElementSibling || one.nextElementSibling.tagName == one.tagName))"""
    assert page.evaluate(f"{empty}.map(one => one.outerHTML)") == []
    lost = "[...document.querySelectorAll('a[href^=\"#\"]')].map(a => a.hash.slice(1))"
    assert page.evaluate(f"{lost}.filter(id => !document.getElementById(id))") == []


def test_a_failure_leads_what_passed_is_folded_and_a_link_opens_its_fold(page, run):
    box = page.locator(".answer").nth([*ANALYSES].index("intervention"))
    assert "A check fails" in box.inner_text()
    assert box.locator(".status").first.text_content() == "fail"
    assert page.locator("[id='5-effective_periods']").is_hidden()
    box.get_by_role("link", name="More").first.click()
    assert 0 < page.locator("[id='5-effective_periods']").bounding_box()["y"] < 200
    assert page.locator("nav").bounding_box()["y"] == 0
    assert read_summary(run[0], "ave")["checks"]["testable"]["status"] == "pass"
    assert page.locator("[id='1-testable']").is_hidden()


def test_a_term_is_defined_where_it_first_appears(page):
    term = page.locator("dfn", has_text="p-value").first
    assert term.evaluate("one => one.closest('.lead') == document.querySelector('.lead')")
    term.focus()
    assert "if there were no effect" in term.evaluate("e => getComputedStyle(e, '::after').content")
    terms = page.locator("#terms dt").all_text_contents()
    assert "bandwidth" in terms
    assert "posterior" not in terms


def test_a_warning_names_its_cell_and_leads_to_it(page, run):
    name = f"cell {BAGHDAD} (Baghdad; 33.30°N, 44.40°E)"
    assert name in run[1]
    page.select_option("#fit", label="did")
    page.fill("#search", "mosul")
    assert page.inner_text("#found") == "Nothing here has that name."
    page.fill("#search", "KARBALĀ")
    page.press("#search", "Enter")
    assert chosen(page) == 2 * SIDE + 3  # 32.62 N, 44.02 E
    assert page.locator("#layer option", has_text="effect in").count() == 0
    page.locator(".answer .check", has_text=name).get_by_text("Show the cell").click()
    assert page.inner_text("#cell-name").startswith(name)
    assert page.input_value("#fit") == "0"
    assert page.locator("#layer option", has_text="effect in").count() == 2
    assert 0 < page.locator("#map").bounding_box()["y"] < 400
    page.select_option("#layer", label="spike")
    page.fill("#period", "9")
    assert page.inner_text("#cell-name").endswith(": 369")
    assert re.search(r"\d+ or more \(up to 369\)", page.inner_text("#legend"))


def test_the_keyboard_moves_four_ways_and_zooms_and_the_pointer_names_cells(page):
    page.focus("#map")
    top, visited = page.evaluate("scrollY"), []
    for key in ("Up", "Right", "Down", "Down", "Left", *["Left"] * 6):
        page.keyboard.press(f"Arrow{key}")
        visited.append(chosen(page) - BAGHDAD)
    assert visited == [10, 11, 1, -9, -10, -11, -12, -13, -14, -15, -15]
    assert page.evaluate("scrollY") == top

    def under_the_corner():
        box = page.locator("#map").bounding_box()
        page.hover("#map", position={"x": 0.97 * box["width"], "y": 0.97 * box["height"]})
        return int(re.match(r"cell (\d+) \(.*°E\): ", page.inner_text("#hover"))[1])

    assert (under_the_corner(), page.inner_text("#scale")) == (9, "20 km")
    page.keyboard.press("+")
    page.keyboard.press("+")
    assert (under_the_corner(), page.inner_text("#scale")) == (32, "10 km")
    page.click("#zoom-all")
    assert under_the_corner() == 9


def test_print_keeps_every_table_figure_legend_and_badge(page):
    folded = page.locator("main details:not([open])").count()
    page.evaluate(
        "addEventListener('beforeprint', () =>"
        " window.folded = document.querySelectorAll('main details:not([open])').length)"
    )
    assert page.pdf(page_ranges="1").startswith(b"%PDF")
    assert page.evaluate("window.folded") == 0
    assert page.locator("main details:not([open])").count() == folded > 30
    page.emulate_media(media="print")
    parts = "[...document.querySelectorAll('table, thead, img, .status, .ramp, canvas, dd')]"
    assert page.evaluate(f"{parts}.filter(one => !one.checkVisibility()).length") == 0
    colours = f"new Set({parts}.map(one => getComputedStyle(one).printColorAdjust))"
    assert page.evaluate(f"[...{colours}]") == ["exact"]
    assert page.locator("nav").is_hidden()


def test_cells_without_coordinates_are_a_labelled_list(open_page, run, tmp_path):
    with xr.open_dataset(run[0] / "panel.nc") as panel:
        axes = [name for name in ("x", "y", "lon", "lat") if name in panel.coords]
    page = open_page(rewritten(run[0], tmp_path, ["a"], axes))
    assert page.locator("canvas").count() == 0
    assert page.locator("#list [role=option]").count() == SIDE**2
    page.fill("#period", "9")
    assert page.inner_text("[aria-selected=true]").split() == ["cell", str(BAGHDAD), "369"]
    page.press("#list", "ArrowDown")
    assert chosen(page) == BAGHDAD + 1


def test_figures_that_do_not_fit_in_the_page_are_read_from_beside_it(
    open_page, run, tmp_path, monkeypatch
):
    assert "small enough to mail" not in (run[0] / "report.html").read_text(encoding="utf-8")
    monkeypatch.setattr(attachments, "MOST_BYTES", 250_000)
    page = open_page(path := rewritten(run[0], tmp_path, ["a #1", "산"]))
    assert path.stat().st_size <= 250_000
    assert "small enough to mail" in page.inner_text("footer")
    assert page.locator(".answer img[src^='data:']").count() == 2
    assert page.locator("img[src^='analyses/']").count() > 5
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


@pytest.mark.long
def test_fifty_analyses_stay_under_15_mb_with_the_main_figures_inside(open_page, run, tmp_path):
    path = rewritten(run[0], tmp_path, [f"a{number}" for number in range(50)])
    assert path.stat().st_size < 15e6
    outside = "[...document.querySelectorAll('img[src^=analyses]')]"
    in_view = f"{outside}.filter(image => image.closest('details').matches('.part'))"
    assert open_page(path).evaluate(f"{in_view}.length") == 0
