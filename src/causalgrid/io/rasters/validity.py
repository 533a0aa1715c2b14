"""Which stored values are data: those within a stated range, but for the marks of no data."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from causalgrid.arrays import Bools, Floats
from causalgrid.config.base import Source

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


@dataclass(frozen=True)
class Validity:
    markers: Collection[float] = ()
    limits: Floats | None = None
    wanted: Collection[float] = ()  # codes that the study asks for, even outside the limits

    def __call__(self, values: np.ndarray) -> Bools:
        # No measurement is as large as 1e30: such values are fill that lost its tag.
        tests = [np.abs(values) < 1e30] if values.dtype.kind == "f" else []
        with np.errstate(over="ignore"):
            tests += [values != _plain(marker) for marker in self.markers]
            if self.limits is not None:
                low, high = map(_plain, self.limits)
                tests.append((values >= low) & (values <= high))
                for code in (code for code in self.wanted if not low <= code <= high):
                    tests[-1] |= values == _plain(code)
        for test in tests[1:]:
            tests[0] &= test
        return tests[0] if tests else np.ones(values.shape, bool)


def _plain(number: float) -> float:
    """As Python's own, so that pixels are compared in their type and not widened."""
    return int(number) if float(number).is_integer() and abs(number) < 2**63 else float(number)


def named_classes(source: Source) -> list[float]:
    lists = (getattr(source, key, None) for key in ("classes", "source", "to"))
    return [code for codes in lists if isinstance(codes, list) for code in codes]


def stated_ends(about: Mapping[str, Any]) -> list[Any]:
    """The least and greatest valid value in their own type, or None. GDAL gives them as text."""

    def numbers(key: str) -> list[Any]:
        if not isinstance(given := about.get(key, ()), str):
            return list(np.ravel(given))
        return [float(n) if re.search("[.eE]", n) else int(n) for n in re.findall(NUMBER, given)]

    if len(ends := numbers("valid_range")) == 2:
        return ends
    return [next(iter(numbers(key)), None) for key in ("valid_min", "valid_max")]


def stored_limits(ends: list[Any], stored: np.dtype, scale: float, offset: float) -> Floats | None:
    """By the conventions, a range is in stored units. Fractions beside whole numbers are not."""
    if ends == [None, None]:
        return None
    limits = np.array(ends, float)
    limits = np.where(np.isnan(limits), [-np.inf, np.inf], limits)
    if stored.kind in "iu" and (scale, offset) != (1, 0) and not are_whole(ends):
        return np.sort((limits - offset) / scale) + np.array([-0.5, 0.5])
    return np.sort(limits)


def are_whole(ends: list[Any]) -> bool:
    return all(isinstance(end, int | np.integer | None) for end in ends)
