"""Weather measures of each pixel and day: degree days, days in a range, and powers."""

import re

import numpy as np

from causalgrid.arrays import Array, Floats
from causalgrid.config.rasters import Daily
from causalgrid.errors import CausalgridError
from causalgrid.panel.ledger import Ledger

ZERO_CELSIUS = 273.15
KELVIN = re.compile(r"(°|deg(rees?)?)?[ _]?k(elvins?)?", re.IGNORECASE)
EARTHLY_KELVIN = 160, 360
# No climate is this many degrees from a base that is meant for it.
FAR_FROM_BASE = 100
# A value that is this close to the end of a range, as single precision leaves it, is on it.
ROUNDING = 2e-7


class DailyMeasure:
    """Takes the measure, and keeps the range of what it saw, to tell if the units were mistaken."""

    def __init__(self, spec: Daily, units: str) -> None:
        self.spec, self.own_units = spec, units
        says_kelvin = bool(KELVIN.fullmatch(units.strip()))
        self.from_kelvin = says_kelvin if spec.from_kelvin is None else spec.from_kelvin
        self.zero = ZERO_CELSIUS if self.from_kelvin else 0.0
        self._ranges: list[tuple[float, float]] = []
        if self.from_kelvin and spec.within_day == "sum":
            raise CausalgridError("temperatures are not summed. Set 'within_day' to mean.")

    @property
    def units(self) -> str:
        units = "degC" if self.from_kelvin else self.own_units
        if self.spec.measure == "power":
            return units and f"({units})^{self.spec.exponent}"
        return {"degree_days": "degree days", "days": "days"}.get(self.spec.measure, units)

    def __call__(self, steps: Floats) -> Floats:
        """From (day, step, row, column) to (day, row, column). A NaN in any step stays NaN."""
        if self.spec.within_day == "sine":
            low, high = steps.min(axis=1), steps.max(axis=1)
            self._see(low, high)
            return self._along_sine(low.astype(float), high.astype(float))
        if steps.shape[1] == 1:
            day = steps[:, 0]
        elif self.spec.within_day in ("min", "max"):
            day = getattr(steps, self.spec.within_day)(axis=1)
        else:
            day = getattr(steps, str(self.spec.within_day))(axis=1, dtype=float)
        self._see(day, day)
        return self._of_day(day)

    def _see(self, low: Floats, high: Floats) -> None:
        self._ranges.append((np.fmin.reduce(low, axis=None), np.fmax.reduce(high, axis=None)))

    def _of_day(self, day: Floats) -> Floats:
        spec = self.spec
        if spec.measure == "days":
            inside = np.ones(day.shape, bool)
            if spec.lower is not None:
                inside &= self._passes(day, spec.lower, or_equals=spec.min is not None)
            if spec.upper is not None:
                inside &= ~self._passes(day, spec.upper, or_equals=spec.max is None)
            return np.where(np.isnan(day), day, inside)
        if spec.measure != "degree_days":
            return np.subtract(day, self.zero, dtype=float) ** (spec.exponent or 1)
        if spec.above is None:
            excess = np.subtract(self.zero + (spec.below or 0), day, dtype=float)
            return np.maximum(excess, 0, out=excess)
        excess = np.subtract(day, self.zero + spec.above, dtype=float)
        return excess.clip(0, None if spec.cap is None else spec.cap - spec.above, out=excess)

    def _passes(self, day: Floats, end: float, or_equals: bool) -> Array:
        end += self.zero
        return day >= end - ROUNDING * abs(end) if or_equals else day > end + ROUNDING * abs(end)

    def _along_sine(self, low: Floats, high: Floats) -> Floats:
        """The measure's mean over a day that runs along a sine curve between its extremes."""
        spec, middle, swing = self.spec, (low + high) / 2 - self.zero, (high - low) / 2

        def above(level: float) -> Floats:
            # The curve is above the level for `angle` / pi of the day.
            with np.errstate(divide="ignore", invalid="ignore"):
                cosine = np.nan_to_num((level - middle) / swing).clip(-1, 1)
            angle = np.arccos(cosine)
            if spec.measure == "days":
                return angle / np.pi
            return ((middle - level) * angle + swing * np.sqrt(1 - cosine**2)) / np.pi

        if spec.measure == "days":
            share = 1.0 if spec.lower is None else above(spec.lower)
            share = share if spec.upper is None else share - above(spec.upper)
            return np.where(swing > 0, share, self._of_day(low))
        if spec.above is None:
            base = spec.below or 0
            return np.where(low - self.zero >= base, 0, above(base) - (middle - base))
        return above(spec.above) if spec.cap is None else above(spec.above) - above(spec.cap)

    def account(self, values: Array, ledger: Ledger) -> None:
        """Note the range of the days, and refuse a measure that cannot have been meant for it."""
        seen = np.array(self._ranges, float)
        if np.isnan(seen).all():
            return
        low, high = np.nanmin(seen) - self.zero, np.nanmax(seen) - self.zero
        units = "Celsius, converted from kelvin" if self.from_kelvin else self.own_units
        span = f"run from {low:.4g} to {high:.4g}" + (f" ({units})" if units else "")
        ledger.notes.append(f"The daily values {span}.")
        spec, fault = self.spec, self._fault(values, low, high)
        in_kelvin = EARTHLY_KELVIN[0] < low + self.zero and high + self.zero < EARTHLY_KELVIN[1]
        is_open = in_kelvin and not self.from_kelvin and spec.from_kelvin is None
        if self.from_kelvin and low + self.zero < EARTHLY_KELVIN[0]:
            fault, advice = "these are no temperatures", "Set 'from_kelvin: false', or 'nodata'."
        elif is_open and (fault or spec.measure == "power"):
            fault = "they look like kelvin"
            advice = "Set 'from_kelvin: true' to work in Celsius, or false to leave them."
        else:
            advice = "Give the thresholds in these units and within this range."
        if fault:
            raise CausalgridError(f"the daily values {span}: {fault}. {advice}")

    def _fault(self, values: Array, low: float, high: float) -> str:
        spec = self.spec
        if spec.measure not in ("degree_days", "days") or np.isnan(values).all():
            return ""
        if not (values > 0).any():
            return "no day counts in any cell"
        lower = -np.inf if spec.lower is None else spec.lower
        upper = np.inf if spec.upper is None else spec.upper
        if spec.measure == "days":
            return "every day is in the range" if lower < low and high < upper else ""
        base = upper if spec.above is None else lower
        is_far = max(low - base, base - high) > FAR_FROM_BASE
        return f"the base, {base:g}, is far from all of them" if is_far else ""
