"""A table from any file, whose columns are found by name and read as text, numbers or dates."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from causalgrid.arrays import DAY, Bools, Floats, Ints
from causalgrid.errors import CausalgridError, OpenQuestion, listing, located, suggestion
from causalgrid.io.spelling import as_seen
from causalgrid.io.tables.dates import Spans, distinct_values, parse_dates
from causalgrid.io.tables.header import plain
from causalgrid.io.tables.numbers import DASHES, MISSING, parse_degrees, parse_numbers
from causalgrid.io.truncation import ENCODING, decoding
from causalgrid.io.vectors import Features

QUARTER_NAMES = ("quarter", "qtr", "trimestre", "quartal")


@dataclass(frozen=True)
class Notation:
    """What the config says of the numbers in a table. Marks are in lower case."""

    decimal: str | None = None
    missing: Sequence[str] = ()
    zero: Sequence[str] = ()


@dataclass
class Table:
    """Only the names are read on opening, so columns can be checked before any long work."""

    names: list[str]
    fetch: Callable[[list[int]], tuple[pa.Table, bool]]
    first_row: int | None = 1  # the number that a user sees beside the first row of data
    delimiter: str = ","
    notation: Notation = Notation()
    features: Callable[[], Features] | None = None
    value_labels: Callable[[str], dict[str, str]] = lambda name: {}  # for a column's codes
    columns: dict[str, pa.ChunkedArray] = field(default_factory=dict)
    head: Callable[[], pd.DataFrame] | None = None  # its first rows, where those come cheaply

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
        self.check_header()
        raise CausalgridError(f"there is no column {name!r}. {suggestion(name, known)}")

    def check_header(self) -> None:
        """For when a column that is needed may be among those whose names cannot be read."""
        if garbled := [name for name in self.names if "\ufffd" in name]:
            raise CausalgridError(f"the name {garbled[0]!r} is not UTF-8. {ENCODING}")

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

    def labels(self, name: str) -> pa.Array:
        """As `text`, with one spelling for names that look the same."""
        names = self.categories(name)
        return pa.array(names.categories.to_numpy(object), pa.string()).take(names.codes)

    def categories(self, name: str) -> pd.Categorical:
        """The `labels`, sorted and each held once."""
        distinct, rows = distinct_values(self._strings(name))
        names = pc.utf8_trim_whitespace(distinct).to_pandas()
        if names.str.contains("[^ -~]|  ").any():
            names = names.map(as_seen)
        codes, labels = pd.factorize(names, sort=True)
        return pd.Categorical.from_codes(codes.astype(np.int32)[rows], labels, validate=False)

    def distinct_rows(self, names: Sequence[str]) -> tuple["Table", Ints]:
        """A table with each combination of these columns once, and each row's place in it."""
        rows = _codes(self.columns[names[0]])
        for name in names[1:]:
            codes = _codes(self.columns[name])
            rows = pd.factorize(rows * (np.int64(codes.max(initial=0)) + 1) + codes)[0]
        some = np.zeros(rows.max(initial=-1) + 1, int)
        some[rows] = np.arange(len(rows))
        return replace(self, columns={name: self.columns[name].take(some) for name in names}), rows

    def blank(self, name: str) -> Bools:
        """Empty, or with a mark in place of a value."""
        if _is_numeric(self.columns[name].type):
            return pc.is_null(self.columns[name], nan_is_null=True).to_numpy()
        return self._holds(name, [*MISSING, *DASHES, *self.notation.missing, *self.notation.zero])

    def marks(self, name: str, rows: Bools) -> dict[str, int]:
        """How many of these rows hold each text."""
        if not rows.any():
            return {}
        counts = pc.value_counts(self.text(name).filter(rows)).to_pylist()
        return {entry["values"]: entry["counts"] for entry in counts}

    def is_zero_mark(self, name: str) -> Bools:
        zero = self.notation.zero
        return self._holds(name, zero) if zero else np.zeros(len(self.columns[name]), bool)

    def filled_rows(self) -> Bools:
        """The rows that hold anything in the columns that were read."""
        filled = np.zeros(max(map(len, self.columns.values())), bool)
        for name, column in self.columns.items():
            if _is_numeric(column.type):
                filled |= ~self.blank(name)
            else:
                filled |= pc.not_equal(self.text(name), "").to_numpy()
            if filled.all():
                break
        return filled

    def numbers(self, name: str, in_degrees: bool = False) -> Floats:
        """NaN where there is no finite number, or one that marks a missing value."""
        column, notation = self.columns[name], self.notation
        if _is_numeric(column.type):
            values = np.array(pc.cast(column, pa.float64(), safe=False).to_numpy())
        elif in_degrees:
            values = parse_degrees(self._strings(name))
        else:
            text = self._strings(name)
            if notation.missing:  # or -99.9 would pass for the column's way to write decimals
                text = pc.if_else(self._holds(name, notation.missing), None, text)
            with located(f"column {name.strip()!r}"):
                values = parse_numbers(text, notation.decimal, self.delimiter)
        values[np.isinf(values)] = np.nan
        if notation.missing:
            values[_among(values, notation.missing)] = np.nan
        return values

    def amounts(self, name: str, rows: Bools) -> Floats:
        """As `numbers`, with true, false and the marks for 0. A dash in `rows` is asked about."""
        values, notation = self.numbers(name), self.notation
        if notation.zero:
            values[self.is_zero_mark(name) | _among(values, notation.zero)] = 0
        if _is_numeric(self.columns[name].type) or not np.isnan(values).any():
            return values
        words = pc.index_in(pc.utf8_lower(self.text(name)), pa.array(["false", "true"]))
        values = np.where(np.isnan(values), words.to_numpy(), values)
        dashes = [dash for dash in DASHES if dash not in (*notation.missing, *notation.zero)]
        numbers = np.count_nonzero(~np.isnan(values))
        if (unsaid := rows & self._holds(name, dashes)).any() and (
            numbers > np.count_nonzero(~self.blank(name)) / 2
        ):
            mark = self.text(name)[int(unsaid.argmax())].as_py()
            raise OpenQuestion(
                f"{self.quote(name, unsaid)} may mean 0, or no value. Set 'zero' or 'missing' to "
                f"{mark!r}, in quotes."
            )
        return values

    def measures(self, name: str, rows: Bools) -> Floats:
        """As `amounts`, but text in these rows that is no known mark is an error."""
        values = self.amounts(name, rows)
        if np.isnan(values).any() and (stray := rows & np.isnan(values) & ~self.blank(name)).any():
            if self.notation.missing:
                stray &= ~_among(self._as_written(name), self.notation.missing)
            if stray.any():
                raise CausalgridError(
                    f"{self.quote(name, stray)} is not a number. Correct it; or, if it is a mark, "
                    "set 'missing' or 'zero' to it."
                )
        return values

    def dates_in(self, names: Sequence[str], date_format: str | None) -> Spans:
        """From one column, or from the year, the month or quarter, and any day."""
        if len(names) == 1:
            return self.dates(names[0], date_format)
        distinct, rows = self.distinct_rows(names)
        # A month or day of 0 stands for unknown.
        parts = [pc.replace_substring_regex(distinct.text(n), r"^0+$|\.0$|,", "") for n in names]
        if plain(names[1]) in QUARTER_NAMES:
            parts[1] = pc.replace_substring_regex(parts[1], r"^\D*0?([1-4])\D*$", r"Q\1")
        return parse_dates(pc.binary_join_element_wise(*parts, pa.scalar("-")))[rows]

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

    def _holds(self, name: str, marks: Sequence[str]) -> Bools:
        return pc.is_in(pc.utf8_lower(self.text(name)), pa.array(marks, pa.string())).to_numpy()

    def _as_written(self, name: str) -> Floats:
        """The numbers, with those that mark a missing value."""
        return replace(self, notation=Notation(self.notation.decimal or ".")).numbers(name)

    def _strings(self, name: str) -> pa.ChunkedArray:
        column = self.columns[name]
        if pa.types.is_floating(column.type):
            # Whole numbers stored as floats, such as ids and years, read as they were typed.
            column = pc.if_else(pc.is_nan(column), None, column)
            if pc.all(pc.equal(pc.floor(column), column)).as_py():
                column = pc.cast(column, pa.int64(), safe=False)
        return pc.cast(column, pa.string())


def _codes(column: pa.ChunkedArray) -> Ints:
    if pa.types.is_dictionary(column.type) or pa.types.is_null(column.type):
        column = pc.cast(column, pa.string())
    return pc.dictionary_encode(column, "encode").combine_chunks().indices.to_numpy()


def _is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)


def _among(values: Floats, marks: Sequence[str]) -> Bools:
    """A mark such as -999 may be stored as -999.0, or in single precision."""
    numbers = pd.to_numeric(list(marks), errors="coerce")
    return np.isin(values, np.append(numbers, np.float32(numbers)))
