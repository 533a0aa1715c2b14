"""Finished pieces of an analysis, kept on disk for a run that resumes, or for another job.

An analysis makes the same passes in the same order each time. So it resumes by starting again, and
finds each finished piece under the number of its pass.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")
DIGITS_IN_NAME = 16  # of a folder of pieces
FOLDER_NAME = "[0-9a-f]" * DIGITS_IN_NAME


class Pending(Exception):
    """This job has done its part of a pass, and cannot go on without the other jobs' parts."""


@dataclass(frozen=True)
class Shelf:
    folder: Path
    part: int = 0
    parts: int = 1
    passes: Iterator[int] = field(default_factory=count)

    def next_pass(self) -> Path:
        return self.folder / str(next(self.passes))

    def is_mine(self, piece: int) -> bool:
        return piece % self.parts == self.part


shelf: ContextVar[Shelf | None] = ContextVar("shelf", default=None)


@contextmanager
def keeping(folder: Path, part: int = 0, parts: int = 1) -> Iterator[None]:
    """The name of `folder` stands for all that the pieces depend on, so its siblings are stale."""
    discard(folder.parent, but=folder)
    with _using(Shelf(folder.absolute(), part, parts)):
        yield


def discard(home: Path, but: Path | None = None) -> None:
    """Delete the pieces in the folders within `home`, and no other file."""
    for folder in (found for found in home.glob(FOLDER_NAME) if found != but):
        for path in (*sorted(folder.rglob("*"), reverse=True), folder):
            with suppress(OSError):  # it holds other files, or another job was quicker
                if re.fullmatch(r"\d+\.npz", path.name) and not path.is_symlink():
                    path.unlink()
                elif path == folder or path.name.isdecimal():
                    path.rmdir()


def each(tasks: Mapping[str, Callable[[], Result]]) -> dict[str, Result]:
    """Run independent tasks. One that must wait for other jobs does not hold up the rest."""
    outer, results = shelf.get(), {}
    folder = outer.next_pass() if outer else Path()
    for number, (name, task) in enumerate(tasks.items()):
        with _using(outer and Shelf(folder / str(number), outer.part, outer.parts)):
            try:
                results[name] = task()
            except Pending:
                continue
    if len(results) < len(tasks):
        raise Pending
    return results


@contextmanager
def _using(new: Shelf | None) -> Iterator[None]:
    token = shelf.set(new)
    try:
        yield
    finally:
        shelf.reset(token)
