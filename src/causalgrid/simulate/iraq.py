"""The real data of the Iraq example: fetched, checked, and converted from R's format."""

import warnings
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd
import rdata
import shapely
from pyproj import CRS

from causalgrid.atomic import atomic
from causalgrid.config.downloads import download
from causalgrid.geodesy import LONLAT, project

SOURCE = (
    "https://raw.githubusercontent.com/mmukaigawara/geocausal/"
    "32303fe38d2837577b1bbae563ea197e8a94ec90/data"
)
CHECKSUMS = {
    "airstrikes": "5e8814175db7de89342d32be0681041c5dd434b43f66f20f32e6c66706030d1d",
    "insurgencies": "a3a04adec545cecd507857e99d1789ed5bd7f9d43fb5806c96cad92a597459b1",
    "iraq_window": "d0d9f61e895007a31fa4c7c36a7d757f22bd5a0a443bd3f31e33ef0df687ee58",
}
WINDOW_CRS = "EPSG:6646"  # in kilometres
CREDIT = """\
Coalition airstrikes and insurgent attacks in Iraq, from the R package geocausal 0.4.2 by
Mukaigawara, Papadogeorgou, Lyall and Imai (MIT licence): https://github.com/mmukaigawara/geocausal
"""


def write_iraq_data(folder: Path, source: str = SOURCE) -> None:
    objects = {name: _fetch(source, name) for name in CHECKSUMS}
    with atomic(folder) as draft:
        draft.mkdir()
        for name in ("airstrikes", "insurgencies"):
            events = objects[name].assign(date=pd.to_datetime(objects[name]["date"], unit="D"))
            events.to_csv(draft / f"{name}.csv", index=False)
        (ring,) = objects["iraq_window"]["bdry"]
        lon, lat = project(1000 * ring["x"], 1000 * ring["y"], CRS(WINDOW_CRS), LONLAT)
        border = shapely.polygons(shapely.linearrings(lon, lat))
        window = gpd.GeoDataFrame({"name": ["Iraq"]}, geometry=[border])
        (draft / "iraq_window.geojson").write_text(window.to_json(drop_id=True))
        (draft / "README.txt").write_text(CREDIT)


def _fetch(source: str, name: str) -> Any:
    path = download(f"{source.rstrip('/')}/{name}.rda", CHECKSUMS[name], f"{name}.rda")
    with warnings.catch_warnings():
        # Dates and windows then come as plain numbers and lists, which is what is needed.
        warnings.filterwarnings("ignore", "Missing constructor for R class")
        return rdata.read_rda(path)[name]
