"""The account of one variable's input: everything read is either used or dropped for a reason."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, SupportsFloat

import numpy as np

from causalgrid.arrays import Bools


@dataclass
class Ledger:
    unit: str
    read: int = 0
    dropped: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def used(self) -> int:
        return self.read - sum(self.dropped.values())

    def drop(self, reason: str, count: SupportsFloat) -> None:
        if whole := round(float(count)):
            self.dropped[reason] = self.dropped.get(reason, 0) + whole

    def sift(self, kept: Bools, reason: str, fails: Bools) -> None:
        """Clear `kept` where `fails`, counting each row under the first reason that drops it."""
        self.drop(reason, np.count_nonzero(kept & fails))
        kept &= ~fails

    def count_marks(self, missing: Mapping[str, int], zero: Mapping[str, int]) -> None:
        """Drop the rows that have no value, by what they hold instead; and note the marks for 0."""
        for mark, count in sorted(missing.items()):
            self.drop(f"no value ({mark!r})" if mark else "no value", count)
        self.notes += [f"Marks {mark!r} that were read as 0: {n:,}." for mark, n in zero.items()]

    def as_dict(self) -> dict[str, Any]:
        counts = {"read": self.read, "used": self.used, "dropped": self.dropped}
        return {"unit": self.unit, **counts, "notes": list(dict.fromkeys(self.notes))}


def describe_entry(entry: dict[str, Any]) -> str:
    """One variable's account in a line.

    >>> describe_entry(Ledger("events", 10, {"no date": 2}).as_dict())
    '8 of 10 events used; dropped: no date (2)'
    """
    line = f"{entry['used']:,} of {entry['read']:,} {entry['unit']} used"
    dropped = ", ".join(f"{reason} ({count:,})" for reason, count in entry["dropped"].items())
    return f"{line}; dropped: {dropped}" if dropped else line
