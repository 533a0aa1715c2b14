"""Phrases that the checks' sentences share."""

from causalgrid.diagnostics.residualised import Slope
from causalgrid.results import format_number


class NotRun(Exception):
    """A check cannot be made on this design. The message says why."""


def with_interval(slope: Slope) -> str:
    if ci := slope.test.ci():
        return f"{format_number(slope.effect)} ({' to '.join(map(format_number, ci))})"
    return format_number(slope.effect)


def periods(count: int) -> str:
    return "period" if count == 1 else f"{count} periods"
