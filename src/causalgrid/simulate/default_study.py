"""The default study's files: an invented island where conflict has no effect on forest loss.

Both are common where land is easy to reach. That is hidden, and the roads show only part of it.
"""

from itertools import pairwise
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely
from affine import Affine

from causalgrid.arrays import Floats
from causalgrid.atomic import atomic
from causalgrid.geodesy import Shapes
from causalgrid.simulate.fields import gaussian_fields

WEST, NORTH, DEGREES = -125.0, 8.0, 5.0  # open ocean, so that no one takes it for a real place
PATCHES, PIXELS_PER_PATCH = 100, 16  # along each side
YEARS = range(2001, 2019)
EVENTS_PER_YEAR = 260
NOTICE = """\
These data are simulated by causalgrid. The island does not exist.
The true effect of conflict on forest loss is zero.
"""


def write_default_data(folder: Path, seed: int = 0) -> None:
    rng = np.random.default_rng(seed)
    border = _island(rng)
    roads = _roads(rng, border)
    centres = (np.arange(PATCHES) + 0.5) * DEGREES / PATCHES
    patches = shapely.points(*np.meshgrid(WEST + centres, NORTH - centres))
    near_road = np.exp(-shapely.distance(patches, shapely.multilinestrings(roads)) / 0.25)
    access = 1.2 * near_road + 0.7 * gaussian_fields(rng, patches.shape, reach=4)
    cover, loss_year = _forest(rng, access)
    with atomic(folder) as draft:
        draft.mkdir()
        _events(rng, access, patches, border).to_csv(draft / "events.csv", index=False)
        _write_raster(draft / "lossyear.tif", loss_year)
        _write_raster(draft / "treecover2000.tif", cover)
        road_names = [f"Simulated road {n + 1}" for n in range(len(roads))]
        layers = {"border": (["Simulated island"], [border]), "roads": (road_names, roads)}
        for layer, (names, shapes) in layers.items():
            features = gpd.GeoDataFrame({"name": names}, geometry=shapes)
            (draft / f"{layer}.geojson").write_text(features.to_json(drop_id=True))
        (draft / "README.txt").write_text(NOTICE)


def _island(rng: np.random.Generator) -> Shapes:
    angles, waves = np.linspace(0, 2 * np.pi, 400, endpoint=False), np.arange(2, 30)[:, None]
    coast = np.sum(
        np.cos(waves * angles + rng.uniform(0, 2 * np.pi, waves.shape)) / waves**1.4, axis=0
    )
    radius = 0.48 * DEGREES * np.exp(0.3 * (coast - coast.max()))
    x, y = (
        WEST + DEGREES / 2 + radius * np.cos(angles),
        NORTH - DEGREES / 2 + radius * np.sin(angles),
    )
    return shapely.polygons(np.column_stack([x, y]).round(4))


def _roads(rng: np.random.Generator, border: Shapes) -> list[Shapes]:
    """Winding lines that join the capital to ports, and some of the ports to each other."""
    capital = shapely.get_coordinates(border.centroid)[0]
    ports = capital + 0.9 * (shapely.get_coordinates(border)[20::80] - capital)
    along = np.linspace(0, 1, 25)[:, None]
    roads = []
    for start, end in [*((capital, port) for port in ports), *pairwise(ports[:3])]:
        bends = np.sin(np.pi * along * [1, 2, 3]) @ rng.normal(0, 0.06, (3, 2))
        roads.append(shapely.linestrings((start + along * (end - start) + bends).round(4)))
    return roads


def _forest(rng: np.random.Generator, access: Floats) -> tuple[np.ndarray, np.ndarray]:
    """Tree cover in percent, and the year of loss counted from 2000. Conflict plays no part."""

    def pixels(patches: np.ndarray) -> np.ndarray:
        return patches.repeat(PIXELS_PER_PATCH, axis=0).repeat(PIXELS_PER_PATCH, axis=1)

    cover = pixels(65 + 20 * gaussian_fields(rng, access.shape, reach=3))
    cover = np.clip(5 * np.round(cover / 5 + rng.normal(0, 1, cover.shape)), 0, 100)
    weather = gaussian_fields(rng, (len(YEARS), *access.shape), reach=1.5)
    standing = np.cumprod(1 - 0.002 * np.exp(0.8 * access + 0.4 * weather), axis=0)
    luck, loss_year = rng.random(cover.shape), np.zeros(cover.shape, np.uint8)
    for year, share in reversed(list(zip(YEARS, standing, strict=True))):
        loss_year[luck > pixels(share)] = year - 2000
    return cover.astype(np.uint8), loss_year


def _events(
    rng: np.random.Generator, access: Floats, patches: Shapes, border: Shapes
) -> pd.DataFrame:
    rate = np.exp(1.2 * access) * shapely.dwithin(border, patches, 0.05)
    count = EVENTS_PER_YEAR * len(YEARS)
    places = shapely.get_coordinates(
        rng.choice(patches.ravel(), count, p=rate.ravel() / rate.sum())
    )
    places += rng.uniform(-0.5, 0.5, places.shape) * DEGREES / PATCHES
    days = pd.date_range(str(YEARS[0]), f"{YEARS[-1]}-12-31")
    events = {
        "date": np.sort(rng.choice(days, count)),
        "longitude": places[:, 0].round(5),
        "latitude": places[:, 1].round(5),
        "type": rng.choice(["Battle", "Raid", "Protest"], count, p=[0.5, 0.35, 0.15]),
        "deaths": rng.geometric(0.3, count) - 1,
        "source": "simulated",
    }
    return pd.DataFrame(events)


def _write_raster(path: Path, values: np.ndarray) -> None:
    size = len(values)
    transform = Affine(DEGREES / size, 0, WEST, 0, -DEGREES / size, NORTH)
    with rasterio.open(
        path, "w", "GTiff", size, size, 1, "EPSG:4326", transform, "uint8", compress="lzw"
    ) as file:
        file.write(values, 1)
        file.update_tags(TIFFTAG_IMAGEDESCRIPTION="Simulated by causalgrid")
