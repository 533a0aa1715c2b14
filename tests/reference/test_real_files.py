"""Files as their producers distribute them, against values computed with other tools."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
import xarray as xr
from helpers import SHARED, needs_shared, prepare, variable
from pyproj import Geod

from causalgrid import CausalgridError

pytestmark = needs_shared
FILES = SHARED / "files"


def clip_study(pattern, start, end, step="year", cell_size_km=1):
    with rasterio.open(next(FILES.glob(pattern))) as file:
        region = list(file.bounds)
    time = {"start": start, "end": end, "step": step}
    return {"region": region, "grid": {"cell_size_km": cell_size_km}, "time": time}


def test_colombias_conflict_events_need_no_column_mapping(tmp_path):
    events = {"kind": "events", "path": SHARED / "colombia/ucdp_ged.csv"}
    panel, ledger = prepare(
        tmp_path,
        region=SHARED / "colombia/border.geojson",
        grid={"cell_size_km": 10, "crs": "EPSG:32618"},
        time={"start": 2001, "end": 2018, "step": "year"},
        variables={
            "events": events,
            "deaths": events | {"keep": {"where_prec": {"max": 2}}, "value": {"sum": "best"}},
        },
    )
    assert (ledger["events"]["read"], ledger["events"]["used"]) == (4632, 1176)
    assert ledger["events"]["dropped"]["outside the region"] == 1212 - 1176
    assert panel["deaths"].sum() == 6267
    assert ((panel["events"] > 0).sum(), (panel["events"].sum("time") > 0).sum()) == (897, 538)


@pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")
@pytest.mark.parametrize("cell_size_km", [0.05, 1, 10])
def test_hansens_forest_loss(tmp_path, cell_size_km):
    mask = {"path": FILES / "hansen/*treecover*", "min": 25}
    loss = {"kind": "event_raster", "path": FILES / "hansen/*lossyear*", "mask": mask}
    forest = {
        "kind": "raster",
        "path": mask["path"],
        "statistic": "area",
        "classes": [*range(25, 101)],
    }
    study = clip_study("hansen/*", 2000, 2024, cell_size_km=cell_size_km)
    panel, ledger = prepare(tmp_path, **study, variables={"loss": loss, "forest": forest})
    by_year = panel["loss"].sum("cell").to_numpy()
    assert float(panel["area_km2"].sum()) == pytest.approx(30.9703, abs=1e-4)
    assert float(panel["forest"].sum()) == pytest.approx(26.7351, abs=1e-4)
    np.testing.assert_allclose(
        [by_year.sum(), by_year[1], by_year[23]], [2.21171, 0.03504, 0.13796], atol=1e-5
    )
    assert panel["loss"][:, [0, 24]].isnull().all()
    assert ledger["loss"]["read"] == 192 * 221


def test_worldpop_keeps_its_total_and_its_absent_years(tmp_path):
    spec = {"kind": "raster", "path": FILES / "worldpop/*.tif", "statistic": "sum"}
    study = clip_study("worldpop/*", 2007, 2010, cell_size_km=0.7)
    totals = variable(tmp_path, spec, **study)[0].sum(axis=0)
    assert totals[3] == pytest.approx(25_926.95, abs=0.01)
    assert np.isnan(totals[1:3]).all()
    filled = variable(tmp_path, spec | {"fill": "linear"}, **study)[0].sum(axis=0)
    np.testing.assert_allclose(filled, np.linspace(totals[0], totals[3], 4))


def test_land_cover_shares(tmp_path):
    spec = {
        "kind": "raster",
        "path": FILES / "landcover/*.tif",
        "statistic": "share",
        "classes": [20, 30],
    }
    study = clip_study("landcover/*", 2015, 2019, cell_size_km=5)
    panel, _ = prepare(tmp_path, **study, variables={"v": spec})
    expected = [
        np.isin(rasterio.open(p).read(), [20, 30]).mean() for p in sorted(FILES.glob("landcover/*"))
    ]
    np.testing.assert_allclose(panel["v"].weighted(panel["area_km2"]).mean("cell"), expected, 1e-3)


def test_modis_burn_dates_are_dated_by_their_day_of_the_year(tmp_path):
    files = sorted(FILES.glob("burn_date/*"))
    spec = {
        "kind": "raster",
        "path": FILES / "burn_date/*.tif",
        "statistic": "max",
        "min_coverage": 0,
    }
    time = {"start": 2010, "end": 2010, "step": "month"}
    values, _ = variable(
        tmp_path, spec, region=[-72.2, 18.4, -71, 18.9], grid={"cell_size_km": 5}, time=time
    )
    expected = [rasterio.open(path).read(masked=True).max() for path in files]
    assert max(expected) > 0
    assert np.nanmax(values, axis=0).tolist() == expected


def test_firms_needs_no_column_mapping(tmp_path):
    fires = pd.read_csv(FILES / "firms_modis.csv")
    days = fires["acq_date"].value_counts().sort_index()
    time = {"start": days.index[0], "end": days.index[-1], "step": "day"}
    spec = {"kind": "events", "path": FILES / "firms_modis.csv"}
    values, _ = variable(tmp_path, spec, region=[50, 0, 110, 45], time=time)
    assert values.sum(axis=0).tolist() == days.tolist()


@pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")
def test_packed_era_interim_asks_for_its_level_and_is_unpacked_once(tmp_path):
    spec = {
        "kind": "raster",
        "path": FILES / "eraint_uvz.nc",
        "variable": "z",
        "select": {"month": 7},
    }
    with pytest.raises(CausalgridError, match=r"'level'.*200, 500, 850"):
        variable(tmp_path, spec)
    spec["select"]["level"] = 500
    values, _ = variable(tmp_path, spec, region=[8.8, 44.8, 9.2, 45.2])
    with xr.open_dataset(FILES / "eraint_uvz.nc") as dataset:
        np.testing.assert_allclose(
            values, dataset["z"].sel(month=7, level=500, latitude=45, longitude=9)
        )


def test_the_worlds_countries_as_areas(tmp_path):
    countries = gpd.read_file(FILES / "countries.gpkg")
    shared = next(column for column in countries if (countries[column] == "-99").sum() == 5)
    spec = {
        "kind": "raster",
        "path": FILES / "eraint_uvz.nc",
        "variable": "u",
        "select": {"month": 1, "level": 200},
    }
    study = {"time": {"start": 2001, "end": 2001, "step": "year"}, "variables": {"v": spec}}
    with pytest.raises(CausalgridError, match=f"share the {shared} -99"):
        prepare(tmp_path, grid={"areas": FILES / "countries.gpkg", "id": shared}, **study)
    panel, _ = prepare(tmp_path, grid={"areas": FILES / "countries.gpkg", "id": "name"}, **study)
    assert panel["v"].notnull().all()
    for name in ("Fiji", "Russia", "Chile"):
        shape = countries.set_index("name").geometry[name].segmentize(0.01)
        expected = abs(Geod(ellps="WGS84").geometry_area_perimeter(shape)[0]) / 1e6
        assert float(panel["area_km2"].sel(cell=name)) == pytest.approx(expected, rel=1e-5)


def test_modis_burn_dates(tmp_path):
    (march,) = FILES.glob("burn_date/*A2010060*")
    with rasterio.open(march) as file:
        days, pixel_km2 = file.read(1), np.prod(file.res) / 1e6
        gpd.GeoSeries([shapely.box(*file.bounds)], crs=file.crs).to_file(tmp_path / "clip.gpkg")
    spec = {"kind": "event_raster", "path": FILES / "burn_date/*.tif", "holds": "day_of_year"}
    time = {"start": 2010, "end": "2010-03-31", "step": "day"}
    study = {"region": "clip.gpkg", "grid": {"cell_size_km": 5}, "time": time}
    km2, _ = variable(tmp_path, spec | {"min_coverage": 0}, **study)
    # The product's sphere draws areas 0.3% larger here than they are on the ellipsoid.
    expected = np.bincount(days.ravel())[1:91] * pixel_km2
    np.testing.assert_allclose(km2.sum(axis=0), expected, 5e-3, 1e-6)


def test_copernicus_land_cover_transitions(tmp_path):
    maps = []
    for path in sorted(FILES.glob("landcover/*.tif")):
        with rasterio.open(path) as file:
            maps.append(file.read(1))
            whole_km2 = Geod(ellps="WGS84").geometry_area_perimeter(shapely.box(*file.bounds))[0]
    was = np.isin(maps, classes := np.array(maps[0])[maps[0] != maps[-1]][:1].tolist())
    expected = (was[:-1] & ~was[1:]).mean(axis=(1, 2)) * whole_km2 / 1e6
    spec = {"kind": "transition", "path": FILES / "landcover/*.tif", "from": classes}
    km2, _ = variable(tmp_path, spec, **clip_study("landcover/*", 2016, 2019, cell_size_km=5))
    assert expected.any()
    np.testing.assert_allclose(km2.sum(axis=0), expected, 2e-3, 1e-9)
