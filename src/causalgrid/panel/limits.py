"""The largest panel that is built or fitted, and the refusal of anything larger."""

from causalgrid.errors import CausalgridError

MOST_CELLS = 5_000_000
MOST_VALUES = 10_000_000_000
# The tests hold several period-by-period matrices, each of half a gigabyte at this many.
MOST_PERIODS = 8000
# A panel holds every cell in every period. Past both of these, a table is too sparse to be one.
MOST_SPARSE_VALUES, LEAST_FILLED = 100_000_000, 0.1


def check_size(cells: float, periods: int, remedy: str) -> None:
    if cells > MOST_CELLS or cells * periods > MOST_VALUES:
        raise CausalgridError(
            f"this would be about {cells:,.0f} cells x {periods:,} periods, or "
            f"{8 * cells * periods / 1e9:,.1f} GB for each variable. The limits are "
            f"{MOST_CELLS:,} cells and {MOST_VALUES:,} values. {remedy}"
        )


def check_filled(rows: int, cells: int, periods: int, columns: int) -> None:
    values = cells * periods * max(columns, 1)
    if values > MOST_SPARSE_VALUES and rows < LEAST_FILLED * cells * periods:
        raise CausalgridError(
            f"its {rows:,} rows fill {rows / (cells * periods):.1%} of {cells:,} cells x "
            f"{periods:,} periods, which would take {8 * values / 1e9:,.1f} GB. Under "
            f"{LEAST_FILLED:.0%}, the limit is {MOST_SPARSE_VALUES:,} values. Give it as 'table', "
            "for a regression with fixed effects; or make its periods longer."
        )


def check_periods(periods: int) -> None:
    if periods > MOST_PERIODS:
        raise CausalgridError(
            f"A fit over time is for at most {MOST_PERIODS:,} periods, and there are {periods:,}. "
            "Use a longer step, or a shorter span."
        )
