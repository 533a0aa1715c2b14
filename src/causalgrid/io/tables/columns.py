"""A table from any file, whose columns are found by name and read as text, numbers or dates."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from causalgrid.arrays import DAY, Bools, Floats
from causalgrid.errors import CausalgridError, listing, located, suggestion
from causalgrid.io.tables.dates import Spans, parse_dates
from causalgrid.io.tables.header import plain
from causalgrid.io.tables.numbers import MISSING, parse_numbers
from causalgrid.io.truncation import decoding
from causalgrid.io.vectors import Features


@dataclass
class Table:
    """Only the names are read on opening, so columns can be checked before any long work."""

    names: list[str]
    fetch: Callable[[list[int]], tuple[pa.Table, bool]]
    first_row: int | None = 1  # the number that a user sees beside the first row of data
    evident_decimal: str | None = None
    features: Callable[[], Features] | None = None
    value_labels: Callable[[str], dict[str, str]] = lambda name: {}  # for a column's codes
    columns: dict[str, pa.ChunkedArray] = field(default_factory=dict)

    def find(self, *choices: str) -> str | None:
        """The column with the first of these names, give or take case and spacing."""
        for choice in choices:
            exact = [name for name in self.names if name.strip() == choice.strip()]
            found = exact or [name for name in self.names if name and plain(name) == plain(choice)]
            if len(found) > 1:
                raise CausalgridError(
                    f"more than one column is called {choice!r}: {listing(found)}. Rename one."
                )
            if found:
                return found[0]
        return None

    def require(self, name: str) -> str:
        if found := self.find(name):
            return found
        known = [name for name in self.names if name]
        raise CausalgridError(f"there is no column {name!r}. {suggestion(name, known)}")

    def load(self, names: Collection[str]) -> int:
        """Read these columns, and return the number of rows."""
        names = list(dict.fromkeys(names))
        with decoding():
            table, in_order = self.fetch([self.names.index(name) for name in names])
        self.columns = dict(zip(names, table.columns, strict=True))
        self.first_row = self.first_row if in_order else None
        return table.num_rows

    def text(self, name: str) -> pa.ChunkedArray:
        """Trimmed, and "" where blank."""
        return pc.utf8_trim_whitespace(self._strings(name)).fill_null("")

    def blank(self, name: str) -> Bools:
        if _is_numeric(self.columns[name].type):
            return pc.is_null(self.columns[name], nan_is_null=True).to_numpy()
        return pc.is_in(pc.utf8_lower(self.text(name)), pa.array(MISSING)).to_numpy()

    def filled_rows(self) -> Bools:
        """The rows that hold anything in the columns that were read."""
        filled = [
            ~self.blank(name) if _is_numeric(column.type) else pc.not_equal(self.text(name), "")
            for name, column in self.columns.items()
        ]
        return np.logical_or.reduce(filled)

    def numbers(self, name: str, decimal: str | None = None) -> Floats:
        """NaN where there is no finite number."""
        column = self.columns[name]
        if _is_numeric(column.type):
            values = np.array(pc.cast(column, pa.float64(), safe=False).to_numpy())
        else:
            with located(f"column {name.strip()!r}"):
                values = parse_numbers(self._strings(name), decimal, self.evident_decimal)
        values[np.isinf(values)] = np.nan
        return values

    def measures(self, name: str, decimal: str | None, rows: Bools) -> Floats:
        """Numbers, true and false, or blanks: any other text in these rows is an error."""
        values = self.numbers(name, decimal)
        if np.isnan(values).any() and (np.isnan(values) & ~self.blank(name)).any():
            words = pc.index_in(pc.utf8_lower(self.text(name)), pa.array(["false", "true"]))
            values = np.where(np.isnan(values), words.to_numpy(), values)
            if (stray := rows & np.isnan(values) & ~self.blank(name)).any():
                raise CausalgridError(
                    f"{self.quote(name, stray)} is not a number. Correct it, or leave it blank."
                )
        return values

    def dates(self, name: str, date_format: str | None = None) -> Spans:
        column = self.columns[name]
        if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
            local = pc.local_timestamp(column) if getattr(column.type, "tz", None) else column
            start = local.to_numpy().astype("datetime64[D]")
            return Spans(start, start + DAY)
        with located(f"column {name.strip()!r}"):
            return parse_dates(self._strings(name), date_format)

    def quote(self, name: str, faulty: Bools) -> str:
        """The first faulty value, and where it stands."""
        at = int(faulty.argmax())
        return f"{self.row(at)}{name.strip()} {self.text(name)[at].as_py()!r}"

    def row(self, at: int) -> str:
        """The start of a message about this row."""
        return "" if self.first_row is None else f"row {self.first_row + at}: "

    def _strings(self, name: str) -> pa.ChunkedArray:
        column = self.columns[name]
        if pa.types.is_floating(column.type):
            # Whole numbers stored as floats, such as ids and years, read as they were typed.
            column = pc.if_else(pc.is_nan(column), None, column)
            if pc.all(pc.equal(pc.floor(column), column)).as_py():
                column = pc.cast(column, pa.int64(), safe=False)
        return pc.cast(column, pa.string())


def _is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)
