"""CSV and its kin: commas, semicolons, tabs, bars or spaces."""

import csv
import io
import operator
import re
from collections import deque
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

import pyarrow as pa
import pyarrow.csv

from causalgrid.errors import CausalgridError
from causalgrid.io.tables.header import best_header, is_tags
from causalgrid.io.truncation import ENCODING

HEAD_BYTES = 2**17
HEAD_ROWS = 200
WORD = re.compile(r"[^\W\d]{2}")

Opener = Callable[[], pa.NativeFile]


@dataclass(frozen=True)
class Layout:
    names: list[str]
    delimiter: str
    rows_before_data: int
    sample: list[list[str]]


def find_layout(opener: Opener, wanted: Collection[str]) -> Layout:
    with opener() as stream:
        head = stream.read(HEAD_BYTES).decode("utf-8-sig", errors="replace")
    if "\0" in head:
        raise CausalgridError(f"this is not UTF-8 text. {ENCODING}")
    if not head.strip():
        raise CausalgridError("the file is empty. Check how it was saved or downloaded.")
    lines = io.StringIO(head, newline=None).read().split("\n")[:HEAD_ROWS]
    split = {mark: [_fields(line, mark) for line in lines] for mark in ";\t|, "}
    # Spaces part words as well as columns, so they win only by showing more known names.
    merits = {mark: best_header(rows, wanted)[0] for mark, rows in split.items()}
    delimiter = max(split, key=lambda mark: (merits[mark][0], mark != " ", merits[mark][1]))
    rows = split[delimiter]
    at = best_header(rows, wanted)[1]
    names = rows[at]
    start = at + 1 + len(list(takewhile(is_tags, rows[at + 1 :])))
    sample = [row for row in rows[start:] if row and row != names]
    if sample and all(len(row) == len(names) + 1 for row in sample):
        # R writes row names under a header that is one short; others end each row with a mark.
        names = ["", *names] if any(row[-1] for row in sample) else [*names, ""]
    return Layout(names, delimiter, start, sample)


def read_columns(opener: Opener, layout: Layout, positions: list[int]) -> tuple[pa.Table, bool]:
    """The columns as text, and whether their rows stand in the order of the file's lines."""
    if not layout.sample:
        raise CausalgridError("there are no rows under the header.")
    width, keys = len(layout.names), [str(position) for position in positions]
    ragged: list[str] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        ragged.append(row.text)
        return "skip"

    try:
        with opener() as stream:
            table = pyarrow.csv.read_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    column_names=[str(position) for position in range(width)],
                    skip_rows=layout.rows_before_data,
                    block_size=2**22,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=layout.delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=set_aside,
                ),
                pyarrow.csv.ConvertOptions(
                    include_columns=keys, column_types=dict.fromkeys(keys, pa.string())
                ),
            )
    except pa.ArrowInvalid as error:
        is_garbled = "UTF8" in str(error) or "\ufffd" in str(error)
        remedy = f"It is not UTF-8. {ENCODING}" if is_garbled else "Look for a stray quote."
        raise CausalgridError(f"this cannot be read as a table ({error}). {remedy}") from None
    if ragged:
        _check_last_row(opener, layout, ragged)
        rows = [_fitted(text, layout) for text in sorted(ragged)]
        extra = pa.table({str(at): [row[at] for row in rows] for at in positions})
        table = pa.concat_tables([table, extra])
    return table, not ragged


def _check_last_row(opener: Opener, layout: Layout, ragged: list[str]) -> None:
    """A file that was cut short ends in the midst of a row, where all others are whole."""
    rows = {text: _fields(text, layout.delimiter) for text in ragged if text.strip()}
    short = [(text, row) for text, row in rows.items() if len(row) < len(layout.names)]
    if len(short) != 1:
        return
    (text, row), whole = short[0], [r for r in layout.sample if len(r) == len(layout.names)]
    has_words = [any(map(WORD.search, column)) for column in zip(*whole, strict=True)]
    words = [bool(WORD.search(field)) for field in row]
    # A footnote has words where the data have none, or is nothing but words.
    if words == [True] or any(map(operator.gt, words, has_words)):
        return
    with opener() as stream:
        ends = b"".join(deque(iter(partial(stream.read, 2**22), b""), maxlen=2))
    if ends.endswith(text.encode()):
        raise CausalgridError(
            f"the file seems cut short: it ends within the row {text[:80]!r}. Download or copy it "
            "again; or, if that row is whole, end it with a line break."
        )


def _fields(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _fitted(line: str, layout: Layout) -> list[str]:
    """A row with too few or too many fields, at the header's width if that loses nothing."""
    width = len(layout.names)
    if line.count('"') % 2:
        raise CausalgridError(f"a quote is never closed in the row {line[:80]!r}. Close it.")
    fields = _fields(line, layout.delimiter)
    if any(field.strip() for field in fields[width:]):
        raise CausalgridError(
            f"the row {line[:80]!r} has {len(fields)} fields under a header of {width}. "
            f"Put values that hold {layout.delimiter!r} in double quotes."
        )
    return (fields + [""] * width)[:width]
