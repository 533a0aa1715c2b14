"""What a pass over the cells yields."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from causalgrid.atomic import atomic


@dataclass(frozen=True)
class Tally:
    """`cells` are joined across chunks, and `sums` are added."""

    cells: dict[str, Any] = field(default_factory=dict)
    sums: dict[str, Any] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        arrays = {f"{part} {n}": v for part, named in vars(self).items() for n, v in named.items()}
        with atomic(path) as draft:
            np.savez(draft, **arrays)

    @classmethod
    def load(cls, path: Path) -> "Tally":
        tally = cls()
        with np.load(path) as file:
            for key, values in file.items():
                part, name = key.split(" ", 1)
                getattr(tally, part)[name] = values[()]
        return tally


def merged(tallies: Iterable[Tally]) -> Tally:
    cells: dict[str, list[Any]] = {}
    sums: dict[str, Any] = {}
    for tally in tallies:
        for name, values in tally.cells.items():
            cells.setdefault(name, []).append(values)
        for name, value in tally.sums.items():
            sums[name] = sums.get(name, 0) + value
    return Tally({name: np.concatenate(parts) for name, parts in cells.items()}, sums)
