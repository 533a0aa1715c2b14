"""Phrases and judgements that the checks' sentences share."""

from collections.abc import Iterable
from typing import Literal

from causalgrid.estimators.ave.cells import Slope
from causalgrid.inference.result import ALPHA
from causalgrid.results import format_number

# Each check of further terms makes two tests: of the nearest, and of all.
LEVEL = 0.0125
# Beside the effect itself, a smaller share may be what the terms left out leave behind; and a
# larger one changes the answer.
MATERIAL, LARGE = 0.1, 0.25
SMALL_OR_CHANCE = "but by little, or not once their number is allowed for"


class NotRun(Exception):
    """A check cannot be made on this design. The message says why."""


def with_interval(slope: Slope) -> str:
    if ci := slope.test.ci():
        return f"{format_number(slope.effect)} ({' to '.join(map(format_number, ci))})"
    return format_number(slope.effect)


def periods(count: int) -> str:
    return "period" if count == 1 else f"{count} periods"


def further_effect(
    nearest: Slope, every: Slope, own: Slope, level: float = LEVEL
) -> Literal["pass", "warn", "fail"]:
    """Whether other periods' or other cells' treatment acts too: by two tests, and by its size.

    `level` is that of the nearest.
    """
    found = [abs(one.effect) for one, at in ((nearest, level), (every, LEVEL)) if one.is_below(at)]
    if max(found, default=0) > LARGE * abs(own.effect):
        return "fail"
    # No check passes beside an interval that excludes 0, unless the effect is small.
    seen = [abs(one.effect) for one in (nearest, every) if one.is_below(ALPHA)]
    return "warn" if max(seen, default=0) > MATERIAL * abs(own.effect) else "pass"


def those_apart(slopes: Iterable[Slope], why: str) -> str:
    """For a check that passes, a sentence on any of its 95% intervals that exclude 0."""
    apart = [one.is_below(ALPHA) for one in slopes]
    if not any(apart):
        return ""
    verb = "excludes" if sum(apart) == 1 else "exclude"
    return f" Of its {len(apart)} intervals, {sum(apart)} {verb} 0, {why}."
