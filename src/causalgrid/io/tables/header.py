"""Find the header of a table, below any title, by the names that the reader is looking for."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

Rows = Sequence[Sequence[str]]


@lru_cache(2**14)  # the first rows of a file are searched each time that it is opened
def plain(name: str) -> str:
    """A column's name without case, padding, separators, or a unit in brackets.

    >>> plain(" Event Date "), plain("LAT (deg)")
    ('eventdate', 'lat')
    """
    return re.sub(r"\s*[(\[].*[)\]]\s*$|[\s_.-]", "", name.casefold())


def best_header(rows: Rows, wanted: Collection[str]) -> tuple[tuple[int, int], int]:
    """How well the best row serves as the header, and its position."""
    names = {plain(name) for name in wanted}

    def merit(row: Sequence[str]) -> tuple[int, int]:
        filled = sum(bool(cell.strip()) for cell in row)
        return len(names.intersection(map(plain, row))) if filled > 1 else 0, filled

    hits = [merit(row) for row in rows] or [(0, 0)]
    most = max(hits)
    # With no known name to go by, the first row that is nearly as full as any.
    near = [hit[0] == most[0] and hit[1] >= most[1] - 1 and hit[1] > most[1] / 2 for hit in hits]
    return most, near.index(True) if any(near) else 0


def is_tags(row: Sequence[str]) -> bool:
    """Whether this is the row of #tags that the Humanitarian Data Exchange puts under a header."""
    cells = [cell.strip() for cell in row if cell.strip()]
    return bool(cells) and all(re.match("#[a-z]", cell) for cell in cells)
