"""What the codes of the well-known event data sets say about each event."""

from collections.abc import Collection

import numpy as np

from causalgrid.arrays import Bools
from causalgrid.io.tables.columns import Table
from causalgrid.panel.ledger import Ledger

# How far from its coordinates an event may have been, in km. UCDP states the 25; the larger ones
# are rough radii of a district, a province, a vague area, a country and the open sea.
PLACE_KM = {
    "where_prec": {2: 25, 3: 50, 4: 150, 5: 150, 6: 500, 7: 500},  # UCDP GED
    "geo_precision": {2: 25, 3: 150},  # ACLED
}
# An event is too imprecise if that distance is more than this many cell widths.
WIDTHS_ALLOWED = 2.5
# ACLED gives one date, and says whether it stands for a week or a month. UCDP gives a range.
DATE_DAYS = {2: 7, 3: 28}
FIRMS_TYPES = {1: "a volcano", 2: "a static source, such as a flare", 3: "offshore"}
DATE_CODES = ("date_prec", "time_precision")


def code_columns(table: Table, overridden: Collection[str]) -> dict[str, str]:
    """The table's columns of known codes, by their usual names, unless `keep` decides on them."""
    usual = [*PLACE_KM, "time_precision"]
    if table.find("acq_date") and table.find("frp", "scan"):
        usual.append("type")
    found = {name: table.find(name) for name in usual}
    return {name: column for name, column in found.items() if column and column not in overridden}


def id_column(table: Table) -> str | None:
    """Where a data set names each event, so that overlapping exports can be told."""
    return table.find("event_id_cnty") or (table.find("where_prec") and table.find("id"))


def sift_by_codes(
    table: Table, columns: dict[str, str], width_km: float, days: float, kept: Bools, ledger: Ledger
) -> None:
    for name, column in columns.items():
        codes = table.numbers(column)
        if name in PLACE_KM:
            limit = WIDTHS_ALLOWED * width_km
            vague = [code for code, reach in PLACE_KM[name].items() if reach > limit]
            ledger.sift(kept, f"place too imprecise for the cells ({name})", np.isin(codes, vague))
        elif name == "time_precision":
            vague = [code for code, length in DATE_DAYS.items() if length > days]
            ledger.sift(kept, f"date too imprecise for the step ({name})", np.isin(codes, vague))
        else:
            for code, meaning in FIRMS_TYPES.items():
                ledger.sift(kept, f"not a vegetation fire: {meaning}", codes == code)
