"""Packed files and downloads, and inputs that would take far more memory than their size."""

import gzip
import http.server
import threading
import zipfile
from hashlib import sha256

import geopandas as gpd
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from helpers import prepare, variable, write_shapes

import causalgrid as cg
from causalgrid import CausalgridError
from causalgrid.io import containers

SQUARES = [shapely.box(west, 40, west + 1, 41) for west in (10, 11)]
DISTRICTS = gpd.GeoDataFrame({"Name": ["A", "B"]}, geometry=SQUARES, crs=4326)
EVENTS = b"year,lon,lat\n2001,10.5,40.5\n2003,11.5,40.5\n"
COUNTS = [[1, 0, 0], [0, 0, 1]]


def packed(path, *parts):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for part in parts:
            for file in sorted(part.rglob("*")) or [part]:
                archive.write(file, file.relative_to(part.parent))


def layered(path, inner, *others):
    driver = "OpenFileGDB" if inner.endswith(".gdb") else "GPKG"
    for layer, count in (("country", 1), ("districts", 2)):
        pyogrio.write_dataframe(DISTRICTS[:count], path.with_name(inner), layer, driver)
    packed(path, path.with_name(inner), *(path.with_name(name) for name in others))


def kmz(path):
    DISTRICTS.to_file(path.with_name("doc.kml"), driver="KML")
    packed(path, path.with_name("doc.kml"))


def multisurfaces(path):
    # A MultiSurface is a MultiPolygon with another number for its type.
    shapes = [b"\x01\x0c" + shapely.multipolygons([one]).wkb[2:] for one in SQUARES]
    fields = [np.array(["A", "B"], object)], ["Name"]
    pyogrio.raw.write(
        path, np.array(shapes, object), *fields, geometry_type="Unknown", crs="EPSG:4326"
    )


WRITERS = {
    "gpkg.zip": lambda path: layered(path, "a.gpkg"),
    "two.zip": lambda path: layered(path, "a.gpkg", "e.csv"),
    "gdb.zip": lambda path: layered(path, "a.gdb"),
    "a.kmz": kmz,
    "curved.gpkg": multisurfaces,
    "a.geojson.gz": lambda path: path.write_bytes(gzip.compress(DISTRICTS.to_json().encode())),
    "a.parquet": lambda path: DISTRICTS.to_parquet(path, geometry_encoding="geoarrow"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_districts_in_any_container(tmp_path, name):
    (tmp_path / "e.csv").write_bytes(EVENTS)
    WRITERS[name](tmp_path / name)
    grid = {"areas": name, "id": "Name", "layer": "districts" if "zip" in name else None}
    values, _ = variable(tmp_path, {"kind": "events", "path": "e.csv"}, region=None, grid=grid)
    assert values.tolist() == COUNTS


def test_times_with_mixed_offsets_keep_their_dates(tmp_path):
    stamps = ["2001-12-31T21:00:00-05:00", "2003-01-01T01:00:00+09:00"]
    write_shapes(tmp_path / "e.geojson", shapely.centroid(SQUARES), date=stamps)
    assert variable(tmp_path, {"kind": "events", "path": "e.geojson"})[0][:2].tolist() == COUNTS


@pytest.fixture
def download(tmp_path, monkeypatch):
    """Events from a server on loopback, which first answers with some statuses."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: None)
    state = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(state["statuses"].pop(0) if state["statuses"] else 200)
            self.end_headers()
            self.wfile.write(state["body"])

    server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def read(body, statuses):
        state.update(body=body, statuses=statuses)
        url = f"http://127.0.0.1:{server.server_port}/get.php?id=7"
        spec = {"kind": "events", "url": url, "sha256": sha256(body).hexdigest()}
        return variable(tmp_path, spec)[0][:2].tolist()

    yield read
    server.shutdown()
    server.server_close()


def test_an_address_with_no_ending(tmp_path, download):
    (tmp_path / "e.csv").write_bytes(EVENTS)
    packed(tmp_path / "e.zip", tmp_path / "e.csv")
    pd.read_csv(tmp_path / "e.csv").to_excel(tmp_path / "e.xlsx")
    write_shapes(tmp_path / "e.geojson", shapely.centroid(SQUARES), year=[2001, 2003])
    bodies = [path.read_bytes() for path in tmp_path.glob("e.*")]
    for body in (*bodies, *map(gzip.compress, [EVENTS, (tmp_path / "e.geojson").read_bytes()])):
        assert download(body, []) == COUNTS
        assert download(body, [404]) == COUNTS  # from the cache


def test_a_passing_fault_is_tried_again_and_a_lasting_one_is_named(download):
    with pytest.raises(CausalgridError, match="404 Not Found"):
        download(EVENTS, [404])
    with pytest.raises(CausalgridError, match="503 Service Unavailable"):
        download(EVENTS, [503] * 3)
    assert download(EVENTS, [503, 429]) == COUNTS


@pytest.mark.parametrize("name", ["e.zip", "e.csv.gz"])
def test_a_file_that_swells_past_the_limit_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(containers, "MOST_UNPACKED", 10**6)
    (tmp_path / "e.csv").write_bytes(text := EVENTS + b"2002,10.5,40.5\n" * 100_000)
    packed(tmp_path / "e.zip", tmp_path / "e.csv")
    (tmp_path / "e.csv.gz").write_bytes(gzip.compress(text, 1))
    with pytest.raises(CausalgridError, match=r"limit is 1 MB.*unpack it"):
        variable(tmp_path, {"kind": "events", "path": name})
    assert variable(tmp_path, {"kind": "events", "path": "e.csv"})[0].sum() == 100_002


def test_aliases_that_repeat_a_long_text_are_refused(tmp_path):
    lines = [f"a0: &a0 {'x' * 20_000}"]
    lines += [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]" for n in range(5)]
    (tmp_path / "c.yaml").write_text("title: {" + ", ".join(lines) + "}")
    with pytest.raises(CausalgridError, match="5,000,000 characters"):
        cg.build_panel(tmp_path / "c.yaml")


def test_sites_that_are_seldom_seen_are_not_made_dense(tmp_path):
    days = np.datetime64("2010-01-01") + (np.arange(30_000) % 3650).astype("m8[D]")
    pd.DataFrame({"cell": range(30_000), "time": days, "v": 1}).to_csv(tmp_path / "p.csv")
    with pytest.raises(CausalgridError, match=r"fill 0\.0% of 30,000 cells.*as 'table'"):
        prepare(tmp_path, panel="p.csv")
    assert prepare(tmp_path, table="p.csv")[0]["v"].sum() == 30_000
