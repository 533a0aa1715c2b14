"""The manual's commands and examples, run as they stand."""

import gzip
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
import yaml
from helpers import (
    CHECKOUT,
    SHARED,
    causalgrid,
    needs_shared,
    small_study,
    write_raster,
    write_shapes,
)
from manual import blocks, run_commands

from causalgrid.simulate.examples import create_study
from causalgrid.simulate.families import FAMILIES

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def with_a_study(folder):
    create_study(folder / "my-study", "simulated")
    return folder


def with_a_small_study(folder):
    """For a page that shows no numbers of the default one."""
    (folder / "my-study").mkdir()
    small_study(folder / "my-study")
    return folder


def with_files(folder):
    return with_a_study(folder) / "my-study/data"


def with_families(folder):
    FAMILIES.sample(1000, seed=1).to_csv(folder / "families.csv", index=False)
    return folder


def with_castle(folder):
    shutil.copy(SHARED / "studies/castle.csv", folder)
    return folder


def with_real_files(folder):
    """UCDP's events and Ruhm's table are real. The forest and the districts are made up."""
    for name in ("colombia/border.geojson", "colombia/ucdp_ged.csv", "tables/fatalities.csv"):
        shutil.copy(SHARED / name, folder)
    rng = np.random.default_rng(0)
    (folder / "hansen").mkdir()
    for north, name in ((20, "20N"), (10, "10N"), (0, "00N")):
        loss = rng.integers(1, 24, (500, 750)) * (rng.random((500, 750)) < 0.3)
        for layer, values in (
            ("lossyear", loss),
            ("treecover2000", rng.integers(0, 101, loss.shape)),
        ):
            path = folder / f"hansen/Hansen_GFC-2023-v1.11_{layer}_{name}_080W.tif"
            write_raster(path, values.astype("uint8"), -80, north, 0.02)
    boxes = [shapely.box(x, y, x + 1, y + 1) for x in range(-78, -71) for y in range(1, 9)]
    codes = [f"{n:05}" for n in range(len(boxes))]
    write_shapes(folder / "districts.gpkg", boxes, code=codes)
    for name, column, years in (
        ("income", "gdp", range(2001, 2019)),
        ("census", "people", [2000, 2010, 2020]),
    ):
        index = pd.MultiIndex.from_product([codes, years], names=["code", "year"])
        pd.DataFrame({column: rng.uniform(1, 2, len(index))}, index).to_csv(folder / f"{name}.csv")
    write_climate(folder, codes, rng)
    return folder


def write_climate(folder, codes, rng):
    """In the producers' forms, on pixels that are the districts. A millimetre adds 20 tonnes."""
    for name in ("chirps", "era5"):
        (folder / name).mkdir()
    write_raster(folder / "col_ppp_2010.tif", rng.uniform(0, 90, (80, 70)), -78, 9, 0.1)
    rain = rng.gamma(4, 30, (8, 12, 8, 7)).astype("float32")
    for year, month in np.ndindex(8, 12):
        plain = write_raster(folder / "chirps/plain.tif", rain[year, month], -78, 9, 1)
        name = f"chirps-v2.0.{2011 + year}.{month + 1:02}.tif.gz"
        plain.with_name(name).write_bytes(gzip.compress(plain.read_bytes()))
    hours = pd.date_range("2011", "2019-01-02", freq="3h")
    axes = {"valid_time": hours, "latitude": 8.5 - np.arange(8), "longitude": np.arange(7) - 77.5}
    kelvin = rng.normal(298, 4, (len(hours), 8, 7)).astype("float32")
    xr.Dataset({"t2m": (list(axes), kelvin, {"units": "K"})}, axes).to_netcdf(folder / "era5/t.nc")
    tonnes = 20 * rain.sum(axis=1)[:, ::-1].T.reshape(len(codes), 8) + rng.normal(0, 5, (56, 8))
    table = pd.DataFrame(tonnes, pd.Index(codes, name="Código"), range(2011, 2019))
    table = table.map(lambda amount: f"{amount:,.0f}".replace(",", "."))
    table.iloc[0, 0] = "X"
    table.to_csv(folder / "harvest.csv", sep=";", encoding="latin-1")


def with_made_up_parks(folder):
    """On a real clip of Global Forest Change."""
    shutil.copytree(SHARED / "files/hansen", folder / "hansen")
    rng = np.random.default_rng(0)
    corners = rng.permutation(np.argwhere(np.ones((5, 6))))[:8] * 0.009 + [-71.736, 18.633]
    parks = shapely.box(*corners.T, *(corners.T + 0.007))
    write_shapes(folder / "parks.gpkg", parks, founded=rng.integers(2009, 2017, len(parks)))
    write_shapes(folder / "roads.gpkg", [shapely.LineString([(-71.74, 18.64), (-71.69, 18.67)])])
    return folder


def check_part_of_a_config(text, folder):
    """Within the default study, which gets a variable for rain."""
    config = yaml.safe_load((folder / "my-study/config.yaml").read_text())
    config["variables"]["rain"] = {"kind": "events", "path": "data/events.csv"}
    (folder / "my-study/part.yaml").write_text(yaml.safe_dump(config | yaml.safe_load(text)))
    assert "can be fitted" in causalgrid("check", folder / "my-study/part.yaml")


SET_UP = {
    "tutorial": with_files,
    "running": with_a_small_study,
    "recipes": with_real_files,
    "forest": with_made_up_parks,
    "regression": with_castle,
    "families": with_families,
}
MARKS = {
    "recipes": [needs_shared, pytest.mark.long],
    "regression": [needs_shared],
    "forest": [needs_shared],
}


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem, marks=MARKS.get(page.stem, []))
        for page in PAGES
        if blocks(page) and page.stem != "README"  # test_default_study runs that
    ],
)
def test_a_pages_examples_run_and_print_what_it_says(page, tmp_path, monkeypatch):
    monkeypatch.chdir(folder := SET_UP.get(page.stem, with_a_study)(tmp_path))
    printed = ""
    for kind, text in blocks(page):
        if kind == "sh":
            printed = run_commands(text, folder)
        elif kind == "output":
            assert [line for line in text.splitlines() if line not in printed] == [], printed
        elif kind == "python":
            exec(text, {})
        elif kind == "snakemake":
            (folder / "Snakefile").write_text(text)
        elif named := re.match(r"# (\w+\.yaml)", text):
            with (folder / named[1]).open("a") as file:
                file.write(text)
        else:
            assert kind == "yaml"
            check_part_of_a_config(text, folder)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
