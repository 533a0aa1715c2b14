"""Which files a run wrote. Only those are ever replaced, moved or deleted.

The name and SHA-256 of each file go into `records/` before the file takes its place, and stay
there. So a file from a backup is still ours, and one that was edited or replaced is not.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from uuid import uuid4

from causalgrid.atomic import write_text
from causalgrid.errors import CausalgridError, listing
from causalgrid.io.provenance import checksum
from causalgrid.workflow import paths
from causalgrid.workflow.fingerprints import text_digest

# A log grows while its job runs, and so has no checksum. Each of its lines says whose it is.
LOG_STAMP = "[causalgrid %Y-%m-%d %H:%M:%S] "
STAMPED = re.compile(r"^\[causalgrid [\d: -]{19}\] ", re.MULTILINE)
# A smaller file is read as quickly as a stored digest of it.
FEWEST_BYTES_CACHED = 50_000
FINISHED = "(a finished run)"  # in place of a file's name, for the digest of all the results


class Folder:
    """A results folder. Its files are known by their names: POSIX paths, relative to `root`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.written: dict[str, set[str]] = defaultdict(set)
        self.records = sorted((root / paths.RECORDS).glob("[0-9a-f]" * 32 + ".sha256"))
        self._own_record = self._new_record()
        for record in self.records:
            text = record.read_text(encoding="utf-8", errors="replace")
            for digest, name in re.findall(r"^(\w{64})  ([^/\n].*)\n", text, re.MULTILINE):
                if "../" not in name:
                    self.written[name].add(digest)

    def name_of(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def digest(self, file: str | Path) -> str | None:
        """The SHA-256 of a result or an input, or None. It is read again only after a change."""
        if not (path := self.root / file).is_file():
            return None
        if (stat := path.stat()).st_size < FEWEST_BYTES_CACHED:
            return str(checksum(path)["sha256"])
        # The change time shows an edit that kept the size and the date.
        state = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino} "
        cached = self.root / paths.DIGESTS / text_digest(str(path))
        if cached.exists() and (found := re.fullmatch(rf"{state}(\w{{64}})", cached.read_text())):
            return found[1]
        digest = str(checksum(path)["sha256"])
        if (self.root / paths.STATE).is_dir():  # and so the folder has been accepted
            cached.parent.mkdir(exist_ok=True)
            cached.write_text(state + digest)
        return digest

    def is_ours(self, name: str) -> bool:
        if (path := self.root / name).is_symlink() or not path.is_file():
            return False
        if name.startswith(f"{paths.LOGS}/"):
            lines = path.read_text(encoding="utf-8", errors="replace").split("\n")
            if all(map(STAMPED.match, filter(None, lines))):
                return True
        return name in self.written and self.digest(name) in self.written[name]

    def ours(self, *places: str) -> list[str]:
        """Our files that have these names, or are in these folders."""
        starts = tuple(f"{place}/" for place in places)
        return sorted(n for n in self.written if f"{n}/".startswith(starts) and self.is_ours(n))

    def check_free(self, names: Iterable[str]) -> None:
        """That writing these files would harm nobody else's."""
        files = set(names)
        folders = {str(parent) for name in files for parent in PurePosixPath(name).parents}
        taken = [n for n in files if os.path.lexists(self.root / n) and not self.is_ours(n)]
        taken += [
            n for n in folders if os.path.lexists(self.root / n) and not (self.root / n).is_dir()
        ]
        if taken:
            raise CausalgridError(
                f"{self.root}: a run did not write these, or they have been changed since, and it "
                f"would replace them: {listing(sorted(taken))}. Move or delete them, and the "
                "results are made again; or give another --out."
            )

    def record(self, digests: dict[str, str]) -> None:
        """Each writer has a file of its own, so jobs need no lock, and a backup replaces none."""
        if new := [(n, d) for n, d in digests.items() if d not in self.written.get(n, ())]:
            self._own_record.parent.mkdir(exist_ok=True)
            with self._own_record.open("a", encoding="utf-8") as file:
                file.write(_lines(new))
                file.flush()
                os.fsync(file)
            for name, digest in new:
                self.written[name].add(digest)

    def merge_records(self) -> None:
        """Into one file, when no other job is running."""
        pairs = ((name, digest) for name, digests in self.written.items() for digest in digests)
        write_text(self._new_record(), _lines(pairs))
        for record in (*self.records, self._own_record):
            record.unlink(missing_ok=True)

    def published(self) -> list[str]:
        """The results that a reader is given."""
        fits = {paths.FIT.format(name=name) for name in self.analyses()}
        return [name for name in self.ours(*paths.PUBLISHED) if name not in fits]

    def analyses(self) -> set[str]:
        return {name.split("/")[1] for name in self.ours(paths.ANALYSES)}

    def digest_of_results(self) -> str:
        return text_digest(_lines((name, str(self.digest(name))) for name in self.published()))

    def is_finished(self) -> bool:
        """Whether the results are all those of one run, as it left them."""
        return self.digest_of_results() in self.written.get(FINISHED, ())

    def delete(self, *places: str) -> None:
        for name in self.ours(*places):
            (self.root / name).unlink(missing_ok=True)  # another job may be quicker

    def _new_record(self) -> Path:
        return self.root / paths.RECORDS / f"{uuid4().hex}.sha256"


def _lines(pairs: Iterable[tuple[str, str]]) -> str:
    return "".join(f"{digest}  {name}\n" for name, digest in sorted(pairs))
