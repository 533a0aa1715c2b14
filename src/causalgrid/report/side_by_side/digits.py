"""A coefficient and what stands under it, as text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import floor, inf, isfinite, isinf, isnan, log10
from typing import Literal

from causalgrid.results import MOST_DIGITS, format_p

Below = Literal["standard_error", "interval", "p_value"]

# Outside these, a number is written with a power of ten.
SMALLEST, LARGEST = 1e-5, 1e9
FEWEST_DIGITS = 2
# Ends whose distances from the estimate differ by more than this share do not follow from an error.
LOPSIDED = 1e-3


@dataclass(frozen=True)
class Line:
    """Of a cell."""

    text: str
    stars: int = 0
    # Numbers are typeset. All else may be a user's text, and stays as it is.
    kind: Literal["text", "number", "standard_error", "interval", "p_value"] = "text"

    def __str__(self) -> str:
        return self.text + "*" * self.stars


NO_TEST, NO_ESTIMATE = Line("(no test)"), Line("no estimate")


def term_lines(
    term: Mapping[str, float], digits: int, levels: Sequence[float], below: Below
) -> list[Line]:
    effect, error, p_value = term["effect"], term["standard_error"], term["p_value"]
    low, high = term["low"], term["high"]
    if not isfinite(effect):
        return [NO_ESTIMATE]
    has_interval = not isnan(low) and not isnan(high)
    if isnan(p_value) and not has_interval:
        return [Line(written(effect, _decimals(effect, digits)), kind="number"), NO_TEST]

    spread = error if isfinite(error) else min(abs(effect - low), abs(high - effect))
    decimals = shared_decimals(effect, spread if isfinite(spread) else 0, digits)
    stars = sum(p_value < level for level in levels)
    lines = [Line(written(effect, decimals), stars, "number")]
    follows = has_interval and abs(low + high - 2 * effect) <= LOPSIDED * (high - low) < inf
    if below == "standard_error" and isfinite(error):
        lines.append(Line(f"({written(error, decimals)})", kind="standard_error"))
        if follows or not has_interval:
            return lines
    if below != "p_value" and has_interval:
        ends = f"[{written(low, decimals)}, {written(high, decimals)}]"
        return [*lines, Line(ends, kind="interval")]
    if isnan(p_value):
        return [*lines, NO_TEST]
    shown = format_p(p_value)
    return [*lines, Line(f"p < {shown[1:]}" if "<" in shown else f"p = {shown}", kind="p_value")]


def shared_decimals(effect: float, spread: float, digits: int) -> int:
    """Enough for `digits` of the spread, and of the effect if that is the larger.

    >>> shared_decimals(12.3456, 0.0123, 3), shared_decimals(0.01, 2.5, 3)
    (4, 2)
    """
    larger = max(abs(effect), spread)
    for_spread = _decimals(spread or larger, digits)
    return max(_decimals(larger, digits), min(for_spread, _decimals(larger, MOST_DIGITS)))


def written(value: float, decimals: int) -> str:
    """With more decimals where a number would otherwise read as zero.

    >>> written(-0.00004, 3), written(1234.56, 0), written(2.5e-9, 11)
    ('-0.000040', '1,235', '2.50e-9')
    """
    if isinf(value) or value == 0:
        return f"{value:g}" if value else "0"
    if decimals < _decimals(value, 1):
        decimals = max(decimals, _decimals(value, FEWEST_DIGITS))
    if SMALLEST <= abs(value) < LARGEST:
        return f"{value:,.{max(decimals, 0)}f}"
    mantissa, exponent = f"{value:.{max(decimals - _decimals(value, 1), 0)}e}".split("e")
    return f"{mantissa}e{int(exponent)}"


def statistic(value: float, digits: int) -> Line:
    if isnan(value):
        return Line("none")
    return Line(written(value, _decimals(value, digits) if value % 1 else 0), kind="number")


def _decimals(value: float, digits: int) -> int:
    """Those that show so many significant digits; negative for a large number."""
    return digits - 1 - (floor(log10(abs(value))) if value and isfinite(value) else 0)
