"""Open a table in whichever format its file has."""

import io
import json
from collections.abc import Callable, Collection
from functools import cache, partial
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import shapely

from causalgrid.config.base import InMemory, Input, Source
from causalgrid.errors import CausalgridError
from causalgrid.geodesy import LONLAT
from causalgrid.io import containers, vectors
from causalgrid.io.crs import choose_crs
from causalgrid.io.tables.columns import Notation, Table
from causalgrid.io.tables.delimited import HEAD_ROWS, Opener, find_layout, read_columns
from causalgrid.io.tables.header import best_header, is_tags
from causalgrid.io.truncation import decoding

TABLE_SUFFIXES = (
    ".csv",
    ".tsv",
    ".txt",
    ".tab",
    ".dat",
    ".xlsx",
    ".parquet",
    ".geoparquet",
    ".dta",
)
GEOJSON_COLUMN = ".geo"  # of Earth Engine's exports


def open_table(path: Input, source: Source, wanted: Collection[str]) -> Table:
    """`wanted` are names that the header may hold, which tell it from a title above it."""
    table = _open(path, source, wanted)
    marks = ([m.strip().lower() for m in getattr(source, key, ())] for key in ("missing", "zero"))
    table.notation = Notation(source.decimal, *marks)
    return table


def geojson_features(table: Table, source: Source) -> Callable[[], vectors.Features] | None:
    """The shapes of a table that holds them as text."""
    if GEOJSON_COLUMN not in table.names:
        return None

    @cache
    def features() -> vectors.Features:
        with decoding():
            text = table.fetch([table.names.index(GEOJSON_COLUMN)])[0][0].to_numpy()
        shapes = vectors.clean_shapes(shapely.from_geojson(text, on_invalid="ignore"))
        return vectors.Features(pa.table({}), shapes, choose_crs(source.crs, LONLAT))

    return features


def _open(path: Input, source: Source, wanted: Collection[str]) -> Table:
    if isinstance(path, InMemory):
        from causalgrid.io.tables.frames import open_frame  # here, because it loads geopandas

        return open_frame(path.value, source.crs)
    suffix, member = containers.inner_suffix(path), None
    with decoding():
        if suffix in containers.ZIPS:
            member, layer = _zipped_member(path, source.layer)
            suffix = PurePosixPath(member).suffix.lower()
            source = source.model_copy(update={"layer": layer})
        containers.check_unpacked_size(path, member)
        opener = partial(containers.open_stream, path, member)
        if suffix in vectors.SUFFIXES:
            return _vector(containers.gdal_path(path, member), source)
        if suffix in (".parquet", ".geoparquet"):
            return _parquet(opener, source)
        if suffix == ".dta":
            return _stata(opener)
        if suffix in (".xlsx", ".xlsm"):
            return _spreadsheet(opener, source.layer, wanted)
        if suffix in (".xls", ".ods", ".rda", ".rds", ".sav"):
            raise CausalgridError(f"{suffix} files are not read. Save it as CSV or xlsx.")
        if suffix in (".tif", ".tiff", ".vrt", ".nc", ".nc4", ".zarr"):
            raise CausalgridError(
                "this is a raster, where a table or a vector file is needed. Rasters are for the "
                "kinds raster and event_raster; a region may also be [west, south, east, north]."
            )
        return _delimited(opener, source.encoding, wanted)


def _vector(path: str, source: Source) -> Table:
    features = cache(partial(vectors.read_features, path, source))
    names = vectors.read_features(path, source, most=1).attributes.column_names
    return Table(names, lambda at: (vectors.attributes_at(features(), at), True), features=features)


def _zipped_member(path: Path, chosen: str | None) -> tuple[str, str | None]:
    """The file that `layer` names, or the one that has such a layer or sheet; and that layer."""
    data = containers.members(path, TABLE_SUFFIXES + vectors.SUFFIXES)
    if chosen in data:
        return str(chosen), None
    # Archives often carry a Readme.txt beside the data.
    likely = [name for name in data if not name.lower().endswith(".txt")] or data
    holding = [
        name
        for name in (likely if chosen else ())
        if name.lower().endswith((".xlsx", ".xlsm"))
        or (
            name.lower().endswith(vectors.SUFFIXES)
            and (len(likely) == 1 or chosen in vectors.layers_in(containers.gdal_path(path, name)))
        )
    ]
    if len(holding) == 1:
        return holding[0], chosen
    return vectors.choose_part("table", data if chosen else likely, chosen), None


def _delimited(raw: Opener, encoding: str | None, wanted: Collection[str]) -> Table:
    def opener() -> pa.NativeFile:
        return pa.transcoding_input_stream(raw(), encoding or "utf-8", "utf-8")

    layout = find_layout(opener, wanted)
    fetch = partial(read_columns, opener, layout)
    # The last of the sample may be cut short.
    head = partial(pd.DataFrame, [r for r in layout.sample[:-1] if len(r) == len(layout.names)])
    return Table(layout.names, fetch, layout.rows_before_data + 1, layout.delimiter, head=head)


def _parquet(opener: Opener, source: Source) -> Table:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(opener())
    names = file.schema_arrow.names
    table = Table(names, lambda at: (file.read([names[index] for index in at]), True))
    if file.metadata.num_rows:
        table.head = lambda: next(file.iter_batches(HEAD_ROWS)).to_pandas(ignore_metadata=True)
    if about := (file.schema_arrow.metadata or {}).get(b"geo"):
        column = json.loads(about)["primary_column"]
        crs = choose_crs(source.crs, json.loads(about)["columns"][column].get("crs", "EPSG:4326"))

        @cache
        def features() -> vectors.Features:
            import geopandas  # here, because it takes long to load

            with decoding():  # as WKB, or in any of GeoArrow's layouts
                shapes = np.array(geopandas.read_parquet(opener(), columns=[column]).geometry)
            return vectors.Features(pa.table({}), vectors.clean_shapes(shapes), crs)

        table.features = features
    return table


def _stata(opener: Opener) -> Table:
    def read(**options: Any) -> pd.DataFrame:
        with opener() as stream:
            return pd.read_stata(io.BytesIO(stream.read()), **options)

    # Labelled numbers are read as their codes, which is what Stata computes with.
    frame = read(convert_categoricals=False)
    for name in frame.select_dtypes("datetime"):
        # Years and months come as their first days, and must not pass for those.
        stored, dates = (
            read(columns=[name], convert_dates=False)[name].dropna(),
            frame[name].dropna().dt,
        )
        if (stored == dates.year).all():
            frame[name] = dates.strftime("%Y")
        elif (stored == 12 * (dates.year - 1960) + dates.month - 1).all():
            frame[name] = dates.strftime("%Y-%m")

    def value_labels(name: str) -> dict[str, str]:
        if frame[name].dtype.kind not in "iuf":
            return {}
        pairs = pd.DataFrame({"code": frame[name], "label": read(columns=[name])[name]}).dropna()
        return {f"{code:.15g}": str(label) for code, label in pairs.drop_duplicates().to_numpy()}

    table = pa.Table.from_pandas(frame, preserve_index=False)
    return Table(table.column_names, lambda at: (table.select(at), True), value_labels=value_labels)


def _spreadsheet(opener: Opener, sheet: str | None, wanted: Collection[str]) -> Table:
    with opener() as stream:
        book = pd.ExcelFile(io.BytesIO(stream.read()), engine="openpyxl")
    read = partial(pd.read_excel, book, header=None, dtype=str, na_filter=False)
    heads = {
        str(name): read(name, nrows=HEAD_ROWS).to_numpy().tolist() for name in book.sheet_names
    }
    known = {name: best_header(rows, wanted)[0][0] for name, rows in heads.items() if rows}
    likely = [name for name, count in known.items() if count == max(known.values())]
    sheet = vectors.choose_part("sheet", list(known) if sheet else likely, sheet)
    rows = heads[sheet]
    at = best_header(rows, wanted)[1]
    start = at + 1 + len(list(takewhile(is_tags, rows[at + 1 :])))

    def fetch(positions: list[int]) -> tuple[pa.Table, bool]:
        frame = read(sheet).iloc[start:, positions]
        return pa.table({str(name): pa.array(frame[name], pa.string()) for name in frame}), True

    return Table(rows[at], fetch, start + 1)
