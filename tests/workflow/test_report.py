"""The page in a browser with no network, and the files beside it."""

import hashlib
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import causalgrid, read_summary, write_config
from matplotlib.figure import Figure

from causalgrid import CausalgridError, estimate_ave
from causalgrid.config.load import load_study
from causalgrid.io.provenance import portable_config
from causalgrid.report import explorer
from causalgrid.report.csv_and_latex import as_csv, as_latex
from causalgrid.report.maps import DIVERGING, SEQUENTIAL, canvas_of_places, colour_limits
from causalgrid.report.style import house_style, new_figure
from causalgrid.simulate.faults import simulate_fault

TITLE = "</title></script><script>window.hacked = 1</script> R&D_100% 산림"
TREATMENT, OUTCOME, PLACEBO = "불_<script>&100%", "$연기$_" + "long" * 20, "=1+1"


@pytest.fixture(scope="module")
def panel():
    panel = simulate_fault("spillovers", 0).isel(x=slice(24), y=slice(20))
    panel["outcome"][3, 0, 0] = np.nan
    panel["outcome"].attrs["units"] = "<b>µg</b>"
    return panel.assign_attrs(crs="EPSG:6933").rename(treatment=TREATMENT)


@pytest.fixture(scope="module")
def run(tmp_path_factory, panel):
    folder = tmp_path_factory.mktemp("report")
    panel.rename(outcome=f"a{OUTCOME}").to_netcdf(folder / "panel.nc")
    labels = {"labels": f"{PLACEBO}\n[<i>산</i>]"}
    xr.Dataset({"side": (("y", "x"), np.indices((20, 24))[1] // 12, labels)}).to_netcdf(
        folder / "panel.nc", "a"
    )
    main = {"treatment": TREATMENT, "outcome": f"a{OUTCOME}", "covariates": "rain", "by": "side"}
    analyses = {"본_1": main | {"placebos": "placebo", "calibration": 20}}
    config = write_config(folder, title=TITLE, panel={"path": "panel.nc"}, analyses=analyses)
    return folder / "results", causalgrid("run", config)


@pytest.fixture
def opened(open_page, run):
    return lambda width: open_page(run[0] / "report.html", width)


@pytest.mark.parametrize("width", [320, 390, 720, 1366])
def test_nothing_overflows(opened, width):
    page = opened(width)
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    page.click("#map")
    beyond = "[...document.querySelectorAll('main *')]"
    beyond += ".filter(one => one.getBoundingClientRect().right > innerWidth)"
    assert page.evaluate(f"{beyond}.map(one => one.outerHTML.slice(0, 80))") == []
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_the_map_shows_the_chosen_variable_period_and_cell(opened, panel):
    page, pictures = opened(1366), set()
    box = page.locator("#map").bounding_box()
    assert page.locator("#fit").is_hidden()
    for layer, name, period in [(0, TREATMENT, 0), (1, "outcome", 0), (1, "outcome", 11)]:
        page.select_option("#layer", index=layer)
        page.fill("#period", str(period))
        # The third column, and the fifth row from the south.
        page.click("#map", position={"x": box["width"] * 2.5 / 24, "y": box["height"] * 15.5 / 20})
        shown = page.inner_text("#cell-name")
        assert shown.startswith(f"cell {4 * 24 + 2} (")
        assert float(shown.split()[-1]) == pytest.approx(float(panel[name][period, 4, 2]), rel=0.01)
        assert page.inner_text("#period-name") == str(2000 + period)
        mark = float(page.get_attribute("#charts .now", "x1"))
        assert mark == pytest.approx(58 + 252 * period / 18)
        pictures.add(page.evaluate("document.getElementById('map').toDataURL()"))
    assert len(pictures) == 3
    assert np.ptp(panel[TREATMENT][:, 4, 2].to_numpy()) == 0
    assert "the treatment does not vary" in page.inner_text("#charts")
    effects = estimate_ave(panel, TREATMENT, "outcome", ["rain"]).cells.query("used")["effect"]
    north, east = (metres / 10_000 for metres in effects.index[-1])
    place = {"x": box["width"] * east / 24, "y": box["height"] * (1 - north / 20)}
    page.click("#map", position=place)
    assert page.locator("#charts circle").count() == 3 * 19
    slope = re.search(r"Slope: (\S+)", page.inner_text("#charts"))[1]
    assert float(slope) == pytest.approx(effects.iloc[-1], rel=0.01)
    page.fill("#period", "3")
    page.click("#map", position={"x": box["width"] * 0.5 / 24, "y": box["height"] * 19.5 / 20})
    assert page.inner_text("#cell-name").endswith("missing")


def test_the_users_text_stays_text_in_the_page(opened):
    page = opened(1366)
    assert page.title() == page.inner_text("h1") == TITLE
    assert page.evaluate("window.hacked") is None
    assert TREATMENT in page.inner_text(".lead")
    assert "<b>µg</b>" in page.inner_text(".lead")
    assert page.inner_text("#layer option") == TREATMENT
    assert "[<i>산</i>]" in page.text_content("main")
    assert TREATMENT in page.inner_text(".side-by-side")


def test_the_opening_and_the_terminal_carry_a_spillover(opened, run):
    check = read_summary(run[0], "본_1")["checks"]["spillovers"]
    assert check["status"] == "fail"
    assert check["message"] in opened(1366).inner_text(".answer")
    assert f"fail (spillovers): {check['message']}" in run[1]


def test_figures_are_legible_on_a_phone(opened):
    page = opened(390)
    page.evaluate("document.querySelectorAll('details').forEach(one => one.open = true)")
    # A wide figure is shown as two halves. Letters are 9 points, at 130 dots to the inch.
    sizes = page.evaluate("""[...document.images].map(image => {
        const half = image.parentElement.querySelector('.half');
        if (half && Math.abs(half.clientHeight - image.clientHeight) > 1) return 0;
        return 9 / 72 * 130 * image.clientHeight / image.naturalHeight;
    })""")
    assert min(sizes) >= 8.9
    assert page.locator(".half:visible").count() >= 4
    assert page.locator(".answer img").bounding_box()["y"] < 800


def test_each_figure_and_table_downloads_as_its_file(opened, run):
    page = opened(1366)
    without = """[...document.querySelectorAll('figure, table')].filter(one =>
        !(one.matches('table') ? one.nextElementSibling : one)
            .querySelector('a[download][href]'))"""
    assert page.evaluate(f"{without}.length") == 0
    for file in ("figures/ladder.png", "figures/ladder.pdf", "tables/ladder.csv"):
        with page.expect_download() as saved:
            page.click(f"a[download='본_1-{Path(file).name}']")
        assert saved.value.path().read_bytes() == (run[0] / "analyses/본_1" / file).read_bytes()
    folders = page.locator("footer code").all_inner_texts()
    assert len(folders) == 4
    assert all(any((run[0] / folder).iterdir()) for folder in folders)


def test_every_figure_and_table_is_there_in_both_forms(run):
    folders = [run[0], run[0] / "analyses/본_1"]
    files = [path for folder in folders for path in folder.glob("[ft]*s/*.*")]
    files.remove(run[0] / "tables/analyses_wide.csv")
    for first, second in (("png", "pdf"), ("csv", "tex")):
        stems = [{p.with_suffix("") for p in files if p.suffix == f".{k}"} for k in (first, second)]
        assert stems[0] == stems[1]
    page = (run[0] / "report.html").read_text(encoding="utf-8")
    assert page.count("<img") == sum(path.suffix == ".png" for path in files) > 15
    assert f"'{PLACEBO}" in (folders[1] / "tables/groups.csv").read_text(encoding="utf-8")


def test_provenance_has_checksums_and_nothing_of_this_machine(run):
    provenance = json.loads((run[0] / "provenance.json").read_bytes())
    digest = hashlib.sha256((run[0].parent / "panel.nc").read_bytes()).hexdigest()
    assert [(row["file"], row["sha256"]) for row in provenance["inputs"]] == [("panel.nc", digest)]
    page = (run[0] / "report.html").read_text(encoding="utf-8")
    assert digest in page
    assert f"numpy {np.__version__}" in page
    assert str(run[0].parent) not in page


def test_a_password_or_token_in_a_url_stays_out_of_the_report(tmp_path):
    study = load_study(write_config(tmp_path, panel={"path": write_config(tmp_path, "a.yaml")}))
    source = study.panel.model_copy(
        update={
            "url": "https://ann:secret@example.org/a.csv?key=secret",
            "sha256": "0" * 64,
            "path": None,
        }
    )
    config = portable_config(study.model_copy(update={"panel": source}), tmp_path)
    assert config["panel"] == {"url": "https://example.org/a.csv", "sha256": "0" * 64}


def test_tables_escape_what_a_spreadsheet_or_latex_would_run():
    table = pd.DataFrame({"name": ["=cmd()", "[a]_b & 5% \\input{x} 산", "-1.5"]})
    assert as_csv(table).split("\n")[1:4] == ["'=cmd()", "[a]_b & 5% \\input{x} 산", "-1.5"]
    assert r"{[}a]\_b \& 5\% \textbackslash{}input\{x\} 산 \\" in as_latex(table).split("\n")


@pytest.mark.parametrize("count", [30, 3000])
def test_one_extreme_cell_does_not_set_the_colours(count):
    values = np.append(np.linspace(-1, 2, count), [1e6, np.nan])
    low, high = colour_limits(values, DIVERGING)
    assert -low == high <= 2
    assert colour_limits(values, SEQUENTIAL)[1] <= 2


def test_a_large_map_is_merged_and_stays_small():
    x, y = np.indices((600, 600)).reshape(2, -1) * 1.0
    values = np.random.default_rng(0).random((len(x), 19))
    panel = xr.Dataset({"v": (("cell", "time"), values)})
    data = explorer.explorer(panel, ["v"], canvas_of_places(x, y, ""), {})
    assert 12_000 < data["count"] <= 20_000
    assert data["merged"] == pytest.approx(len(x) / data["count"], abs=0.1)
    assert len(json.dumps(data)) < 3e6


def test_the_small_font_draws_as_the_whole_one_does_and_leaves_other_letters_to_it():
    def drawn(text, **font):
        with house_style():
            (figure := new_figure(0.5)).text(0, 0.3, text, **font)
        return figure._repr_png_()

    for text in ("AVATAR Tøwn 0.25 km²", "Δ Київ"):
        for weight in ("normal", "bold"):
            assert drawn(text, weight=weight) == drawn(text, weight=weight, family="DejaVu Sans")
    assert drawn("AVATAR") != drawn("AVATAR", weight="bold")


def test_a_fit_draws_the_reports_figures(panel):
    fit = estimate_ave(panel, TREATMENT, "outcome")
    whole = fit.plot()
    assert isinstance(whole, Figure)
    assert whole._repr_png_().startswith(b"\x89PNG")
    assert list(fit.plot("curve").axes[0].lines[0].get_ydata()) == list(fit.curve["ave"])
    assert "total" in [
        label.get_text() for label in fit.plot("spillovers").axes[0].get_yticklabels()
    ]
    with pytest.raises(CausalgridError, match="Did you mean 'leads'"):
        fit.plot("lead")
    assert estimate_ave(panel, TREATMENT, "outcome", guard=False).plot().axes
