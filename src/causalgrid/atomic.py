"""Write a file whole or not at all."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory

from causalgrid.errors import CausalgridError, machine_faults

DRAFT = ".writing-causalgrid-"
BYTES_TRIED = 2**22
Watcher = Callable[[Path, Path], None]
_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` once the block ends well."""
    with machine_faults(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent, prefix=DRAFT) as folder:
            try:
                yield (draft := Path(folder, path.name))
            except CausalgridError:
                raise
            except Exception:
                # HDF5 and GDAL do not say that the disk is full, but a plain write does.
                Path(folder, DRAFT).write_bytes(os.urandom(BYTES_TRIED))
                raise
            # Or a power cut could leave the new name on a file with nothing in it.
            for file in filter(Path.is_file, Path(folder).rglob("*")):
                with file.open("rb+") as written:
                    os.fsync(written)
            if watcher := _watcher.get():
                watcher(draft, path)
            draft.replace(path)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Show it each finished draft, and the path that the draft is about to take."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")
