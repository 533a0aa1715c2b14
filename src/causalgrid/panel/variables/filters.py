"""A variable's `keep`: which rows of a table count."""

from difflib import get_close_matches

import numpy as np
import pyarrow.compute as pc

from causalgrid.arrays import Bools
from causalgrid.config.filters import (
    Condition,
    Filter,
    alternatives,
    between,
    each_filter,
    listed,
    names_in,
    required,
)
from causalgrid.config.variables import Filtered
from causalgrid.errors import CausalgridError
from causalgrid.io.spelling import matching_keys
from causalgrid.io.tables.columns import Table
from causalgrid.panel.ledger import Ledger


class Keep:
    """The filters of one variable, across all its files."""

    def __init__(self, spec: Filtered) -> None:
        self.filters = spec.keep
        self.seen: dict[str, dict[str, str]] = {column: {} for column in names_in(spec.keep)}

    def sift(self, table: Table, kept: Bools, ledger: Ledger) -> None:
        for column, wanted in required(self.filters).items():
            ledger.sift(kept, f"left out by keep.{column}", ~self._passes(table, column, wanted))
        if groups := alternatives(self.filters):
            passes = [np.all([self._passes(table, *one) for one in g.items()], 0) for g in groups]
            ledger.sift(kept, "left out by keep.any_of", ~np.any(passes, axis=0))

    def _passes(self, table: Table, column: str, wanted: Filter) -> Bools:
        if not isinstance(wanted, Condition):
            return self._matches(table, column, wanted)
        if not wanted.ends:
            return ~self._matches(table, column, wanted.excluded)
        values = table.amounts(name := table.require(column), np.ones(1, bool))
        if np.isnan(values).all() and not (blank := table.blank(name)).all():
            raise CausalgridError(
                f"{table.quote(name, ~blank)} is not a number, so keep.{column} cannot "
                "have 'min' or 'max'. List the values to keep."
            )
        passes = between(values, wanted.min, wanted.max)
        return (
            passes & ~self._matches(table, column, wanted.excluded) if wanted.excluded else passes
        )

    def _matches(self, table: Table, column: str, values: list[str]) -> Bools:
        text = table.text(name := table.require(column))
        distinct = pc.unique(text)
        keys = matching_keys(distinct.to_pylist())
        self.seen[column] |= dict(zip(keys, distinct.to_pylist(), strict=True))
        labels = table.value_labels(name)
        names = [labels.get(value, value) for value in distinct.to_pylist()]
        self.seen[column] |= dict(zip(matching_keys(names), names, strict=True))
        matches = np.isin(keys, matching_keys(values)) | np.isin(
            matching_keys(names), matching_keys(values)
        )
        return matches[pc.index_in(text, distinct).to_numpy()]

    def check_spelling(self, ledger: Ledger) -> None:
        """A value that no row has is a slip if the files hold a near one that is not kept."""
        for column, wanted in each_filter(self.filters):
            seen, keys = self.seen[column], matching_keys(listed(wanted))
            for value, key in zip(listed(wanted), keys, strict=True):
                if key in seen:
                    continue
                near = get_close_matches(key, seen.keys() - set(keys), n=1, cutoff=0.8)
                if near and not key[-1:].isdigit():
                    raise CausalgridError(
                        f"keep.{column}: no row has {value!r}. Did you mean {seen[near[0]]!r}?"
                    )
                ledger.notes.append(f"No row has the {column} {value!r}.")
