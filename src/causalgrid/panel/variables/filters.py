"""A variable's `keep`: which rows of a table count."""

from difflib import get_close_matches

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from causalgrid.arrays import Bools
from causalgrid.config.variables import Filtered, Range
from causalgrid.errors import CausalgridError
from causalgrid.io.spelling import loosely
from causalgrid.io.tables.columns import Table
from causalgrid.panel.ledger import Ledger


class Keep:
    """The filters of one variable, across all its files."""

    def __init__(self, spec: Filtered) -> None:
        self.filters = spec.keep
        self.decimal = getattr(spec, "decimal", None)
        self.seen: dict[str, dict[str, str]] = {column: {} for column in spec.keep}

    def sift(self, table: Table, kept: Bools, ledger: Ledger) -> None:
        for column, wanted in self.filters.items():
            name = table.require(column)
            if isinstance(wanted, Range):
                values = table.numbers(name, self.decimal)
                if np.isnan(values).all() and not (blank := table.blank(name)).all():
                    raise CausalgridError(
                        f"{table.quote(name, ~blank)} is not a number, so keep.{column} cannot "
                        "have 'min' or 'max'. List the values to keep."
                    )
                passes = wanted.holds(values)
            else:
                text = table.text(name)
                distinct = pc.unique(text)
                keys = _keys(distinct.to_pylist())
                self.seen[column] |= dict(zip(keys, distinct.to_pylist(), strict=True))
                labels = table.value_labels(name)
                names = [labels.get(value, value) for value in distinct.to_pylist()]
                self.seen[column] |= dict(zip(_keys(names), names, strict=True))
                matches = np.isin(keys, _keys(wanted)) | np.isin(_keys(names), _keys(wanted))
                passes = matches[pc.index_in(text, distinct).to_numpy()]
            ledger.sift(kept, f"left out by keep.{column}", ~passes)

    def check_spelling(self, ledger: Ledger) -> None:
        """A value that no row has is a slip if the files hold a near one that is not kept."""
        for column, wanted in self.filters.items():
            if isinstance(wanted, Range):
                continue
            seen, keys = self.seen[column], _keys(wanted)
            for value, key in zip(wanted, keys, strict=True):
                if key in seen:
                    continue
                near = get_close_matches(key, seen.keys() - set(keys), n=1, cutoff=0.8)
                if near and not key[-1:].isdigit():
                    raise CausalgridError(
                        f"keep.{column}: no row has {value!r}. Did you mean {seen[near[0]]!r}?"
                    )
                ledger.notes.append(f"No row has the {column} {value!r}.")


def _keys(values: list[str]) -> list[str]:
    """Values get one key if they are equal as numbers, or but for case, spacing and a full stop."""
    numbers = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").to_numpy(float)
    return [
        repr(float(number)) if abs(number) < 2**53 else loosely(value)
        for value, number in zip(values, numbers, strict=True)
    ]
