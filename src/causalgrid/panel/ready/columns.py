"""The columns of a ready table: which place a row, and which hold numbers or names."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from causalgrid.arrays import Bools, Floats
from causalgrid.config.study import RESERVED
from causalgrid.config.variables import PlainTable, ReadyPanel
from causalgrid.errors import CausalgridError, OpenQuestion, listing, located
from causalgrid.io.crs import choose_crs
from causalgrid.io.spelling import loosely, refuse_lookalikes
from causalgrid.io.tables.columns import Table
from causalgrid.io.tables.formats import GEOJSON_COLUMN, open_table
from causalgrid.io.tables.header import plain
from causalgrid.io.tables.wide import period_columns
from causalgrid.io.truncation import decoding

OWN_CELL = "cell_"  # a plain table's column `cell`, as that name is for the rows


@dataclass(frozen=True)
class Columns:
    spec: PlainTable
    table: Table
    keys: dict[str, str]  # those of `cell`, `x` and `y`
    dates: list[str]  # those of the period
    variables: dict[str, str]  # the others, by their names in the panel

    @property
    def taken(self) -> set[str]:
        """The names that no variable may have. A plain table may have its own `x` and `time`."""
        return {*RESERVED} - {"area_km2"} if self.dates else {"cell", "spatial_ref", *self.keys}

    @property
    def in_degrees(self) -> bool:
        if self.spec.crs:
            return choose_crs(self.spec.crs).is_geographic
        return plain(self.spec.x or "").startswith(("lon", "lng"))

    def for_study(self, used: Collection[str]) -> "Columns":
        """Without the unused columns that, by their first rows alone, cannot group the cells."""
        if not self.table.head or self.variables.keys() <= {*used}:
            return self
        with decoding():
            head = self.table.head()
        if head.empty:
            return self
        ids = pd.factorize(head.iloc[:, self.table.names.index(self.keys["cell"])])[0]

        def may_group(column: str) -> bool:
            text = head.iloc[:, self.table.names.index(column)].dropna().astype(str).str.strip()
            text = text[text != ""]
            numbers = pd.to_numeric(text, "coerce")
            if numbers.isna().all():
                return not (text.map(loosely).groupby(ids[text.index]).nunique() > 1).any()
            has_fractions = (
                numbers.notna().all() and self.spec.decimal != "," and (numbers % 1).any()
            )
            return not (has_fractions or (numbers.groupby(ids[text.index]).nunique() > 1).any())

        kept = {n: c for n, c in self.variables.items() if n in used or may_group(c)}
        return replace(self, variables=kept)

    def load(self, all_needed: bool) -> Bools:
        """Read every column, and return the rows that are not blank."""
        if all_needed:
            self.table.check_header()
        self.table.load([*self.keys.values(), *self.dates, *self.variables.values()])
        if not (rows := self.table.filled_rows()).any():
            raise CausalgridError("there are no rows in it.")
        return rows

    def coordinates(self, axis: str, rows: Bools) -> Floats:
        column = self.keys[axis]
        if not self.in_degrees:
            return self.table.measures(column, rows)
        values = self.table.numbers(column, in_degrees=True)
        if (stray := rows & np.isnan(values) & ~self.table.blank(column)).any():
            raise CausalgridError(
                f"{self.table.quote(column, stray)} is not a number. Give decimal degrees."
            )
        return values

    def is_text(self, column: str) -> bool:
        """A column of categories, and not one of numbers with a slip."""
        text = self.table.text(column).to_pandas()[~self.table.blank(column)]
        return bool(pd.to_numeric(text, "coerce").isna().mean() > 0.5)


def open_columns(spec: PlainTable) -> Columns:
    given, dates, section = {"x": spec.x, "y": spec.y}, [], "table"
    if isinstance(spec, ReadyPanel):
        given["cell"], dates, section = spec.cell or "cell", spec.time or ["time"], "panel"
    table = open_table(spec.only_input(), spec, [*filter(None, given.values()), *dates])
    keys: dict[str, str] = {}
    for key, name in given.items():
        with located(f"for '{section}.{key}'"):
            keys |= {key: table.require(name)} if name else {}
    if not all(map(table.find, dates)) and len(wide := period_columns(table)) > 1:
        raise CausalgridError(
            f"it has a column for each year or date ({listing(wide, 3)}). Make it long, with a "
            "row for each cell and period, as by pandas's melt."
        )
    with located("for 'panel.time'"):
        dates = [*map(table.require, dates)]
    placing = {*keys.values(), *dates, GEOJSON_COLUMN}
    others = [name for name in table.names if name.strip() and name not in placing]
    # NetCDF takes no name with a slash, or that starts with a sign.
    names = [re.sub(r"^\W|[/\x00-\x1f]", "_", name.strip()) for name in others]
    if not dates:
        names = [OWN_CELL if name == "cell" else name for name in names]
    if twice := {name for name in names if names.count(name) > 1}:
        raise CausalgridError(f"more than one column is called {listing(twice)}. Rename them.")
    return Columns(spec, table, keys, dates, dict(zip(names, others, strict=True)))


def table_names(
    spec: PlainTable, wanted: Collection[str], or_text: Collection[str], groupings: Collection[str]
) -> list[str]:
    """Its variables. Those that are `wanted` are seen to hold numbers, `or_text` for some."""
    columns = open_columns(spec)
    table, variables = columns.table, columns.variables
    if {*wanted} - {*variables} and any(not name.isascii() for name in wanted):
        table.check_header()
    used = {name: column for name, column in variables.items() if name in wanted}
    if taken := used.keys() & columns.taken:
        raise CausalgridError(f"no variable may be called {listing(taken)}. Rename that column.")
    grouped = [column for name, column in variables.items() if name in groupings]
    needed = [*used.values(), *grouped]
    rows = np.ones(table.load(needed) if needed else 0, bool)
    for name, column in used.items():
        if (columns.dates and name not in or_text) or not columns.is_text(column):
            table.measures(column, rows)
    for column in grouped:
        try:
            table.measures(column, rows)
        except OpenQuestion:
            raise
        except CausalgridError:
            refuse_lookalikes(table.labels(column).unique().to_pylist(), column)
    return [*variables, *columns.keys.keys() - {"cell"}]
