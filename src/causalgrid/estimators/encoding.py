"""A table's columns as numbers: categories become 0/1 columns, in new rows as in the first."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from causalgrid.arrays import Floats
from causalgrid.errors import CausalgridError

MOST_LEVELS = 1000
# Dates that are text may be meant as a few waves. More than this many are a trend.
MOST_DATES = 50
DATE = r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.](?:\d\d?|[A-Za-z]{3})[-/.]\d{2,4}"


def holds_numbers(column: pd.Series) -> bool:
    if column.dtype == object and pd.api.types.infer_dtype(column) == "boolean":  # with gaps
        return True
    return pd.api.types.is_numeric_dtype(column.infer_objects())


def check_not_dates(name: object, levels: pd.Index) -> None:
    """For a term that would get a 0/1 column for each of its values."""
    if len(levels) > MOST_DATES and levels.astype(str).str.match(DATE).mean() > 0.5:
        raise CausalgridError(
            f"{name!r} holds {len(levels):,} dates, each of which would be a category. Give a "
            "number, such as the days since the first, or a coarser category, such as the year."
        )


def _as_days(column: pd.Series) -> pd.Series:
    """Dates and durations as numbers of days, and any other column as it is."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if column.dtype == object and pd.api.types.infer_dtype(column) in ("date", "datetime"):
        column = pd.to_datetime(column, utc=True)
    if column.dtype.kind == "M":
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    return column / pd.Timedelta(days=1) if column.dtype.kind == "m" else column


def numbers_in(column: pd.Series) -> Floats:
    if not holds_numbers(column):
        raise CausalgridError(f"{column.name!r} holds text or categories. Make it numbers.")
    values = column.to_numpy(float, na_value=np.nan)
    if np.isinf(values).any():
        raise CausalgridError(f"{column.name!r} has infinite values. Make them missing.")
    return values


class Encoding:
    """`inputs` is (row, column), and starts with a constant. `names` are those of the others."""

    def __init__(
        self, frame: pd.DataFrame, names: Sequence[str], is_standard: bool = False
    ) -> None:
        self.levels = {name: _levels(_as_days(frame[name])) for name in names}
        self.names = [
            label
            for name, levels in self.levels.items()
            for label in ([name] if levels is None else [f"{name}: {one}" for one in levels[1:]])
        ]
        self.centres, self.sizes = np.zeros(len(self.names)), np.ones(len(self.names))
        self.inputs = self.of(frame)
        if is_standard:
            for number, column in enumerate(self.inputs.T[1:]):
                # From a member first, so that a constant comes out as exactly 0.
                self.centres[number] = column[0] + (column - column[0]).mean()
                column -= self.centres[number]
                self.sizes[number] = np.sqrt(column @ column / len(column)) or 1
                column /= self.sizes[number]

    def of(self, frame: pd.DataFrame) -> Floats:
        """NaN for what is missing, and for a category that was not seen."""
        columns = []
        for name, levels in self.levels.items():
            if levels is None:
                columns.append(numbers_in(_as_days(frame[name])))
            else:
                codes = levels.get_indexer(frame[name].astype(object))
                columns += [np.where(codes < 0, np.nan, codes == n) for n in range(1, len(levels))]
        inputs = np.empty((1 + len(columns), len(frame)))
        inputs[0] = 1
        for row, column, centre, size in zip(
            inputs[1:], columns, self.centres, self.sizes, strict=True
        ):
            row[:] = column if (centre, size) == (0, 1) else (column - centre) / size
        return inputs.T


def _levels(column: pd.Series) -> pd.Index | None:
    if holds_numbers(column):
        return None
    levels = pd.Index(pd.factorize(column, sort=True)[1].astype(object), object)
    check_not_dates(column.name, levels)
    if len(levels) > min(MOST_LEVELS, max(len(column) / 3, 2)):
        raise CausalgridError(
            f"{column.name!r} is text with {len(levels):,} values. Make it numbers, or merge its "
            "categories."
        )
    return levels
