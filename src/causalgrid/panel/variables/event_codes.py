"""What the codes of the well-known event data sets say about each event."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
from pyproj import CRS

from causalgrid.arrays import Bools, Floats
from causalgrid.geodesy import LONLAT, in_space, project
from causalgrid.io.producers import Acled, Firms, Ucdp
from causalgrid.io.tables.columns import Table
from causalgrid.panel.ledger import Ledger

PLACE_KM = {producer.PLACE: dict(producer.PLACE_KM) for producer in (Ucdp, Acled)}
# An event is too imprecise if it may lie more than this many cell widths from its point.
WIDTHS_ALLOWED = 2.5
DATE_CODES = (Ucdp.DATE, Acled.DATE)


def is_firms(table: Table) -> bool:
    return bool(table.find("acq_date") and table.find("frp", "scan"))


def code_columns(table: Table, overridden: Collection[str]) -> dict[str, str]:
    """The table's columns of known codes, by their usual names, unless `keep` decides on them."""
    usual = [*PLACE_KM, Acled.DATE, *([Firms.TYPE] if is_firms(table) else [])]
    found = {name: table.find(name) for name in usual}
    return {name: column for name, column in found.items() if column and column not in overridden}


def sift_by_codes(
    table: Table, columns: dict[str, str], width_km: float, days: float, kept: Bools, ledger: Ledger
) -> None:
    for name, column in columns.items():
        codes = table.numbers(column)
        if name in PLACE_KM:
            limit = WIDTHS_ALLOWED * width_km
            vague = [code for code, reach in PLACE_KM[name].items() if reach > limit]
            ledger.sift(kept, f"place too imprecise for the cells ({name})", np.isin(codes, vague))
        elif name == Acled.DATE:
            vague = [code for code, length in Acled.DATE_DAYS if length > days]
            ledger.sift(kept, f"date too imprecise for the step ({name})", np.isin(codes, vague))
        else:
            for code, meaning in Firms.NOT_FIRES:
                ledger.sift(kept, f"not a vegetation fire: {meaning}", codes == code)


@dataclass
class StaticSources:
    """Flares and volcanoes stay put, so detections with a type tell them in those without."""

    places: list[Floats] = field(default_factory=list)

    def among(self, table: Table, column: str | None, x: Floats, y: Floats, crs: CRS) -> Bools:
        """The detections with no type that lie at one, of this file or an earlier one."""
        types = table.numbers(column) if column else np.full(len(x), np.nan)
        placed, found = ~np.isnan(x + y), np.zeros(len(x), bool)

        def points(rows: Bools) -> Floats:
            return in_space(*project(x[rows], y[rows], crs, LONLAT))

        if (static := placed & np.isin(types, [code for code, _ in Firms.NOT_FIRES])).any():
            self.places.append(points(static))
        if self.places and (untyped := placed & np.isnan(types)).any():
            from scipy.spatial import KDTree  # here, because it takes long to load

            tree = KDTree(np.concatenate(self.places))
            metres, _ = tree.query(points(untyped), distance_upper_bound=1000 * Firms.PIXEL_KM)
            found[untyped] = np.isfinite(metres)
        return found
