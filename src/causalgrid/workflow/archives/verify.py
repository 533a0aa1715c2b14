"""`causalgrid verify`: unpack an archive, find its inputs, run it again, and compare."""

import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import ZipFile

from causalgrid.atomic import DRAFT, atomic
from causalgrid.errors import CausalgridError, listing, located
from causalgrid.io import provenance
from causalgrid.io.truncation import decoding
from causalgrid.workflow import paths
from causalgrid.workflow.archives import contents
from causalgrid.workflow.archives.compare import differences
from causalgrid.workflow.launch import launch
from causalgrid.workflow.plan import make_plan

MOST_SHOWN = 10
REVISED = (
    "The guarded rung, and errors that allow for clusters or space, have changed since it was made "
    "(see CHANGELOG.md). To reproduce these, and their checks, install the archive's own version:"
)
Manifest = dict[str, Any]


def verify(archive: Path, inputs: Path | None, out: Path | None, cores: int | None) -> None:
    folder = (out or archive.with_name(f"{archive.stem}-verified")).absolute()
    with located(archive):
        manifest = _unpacked(archive, folder)
        _link_inputs(manifest["inputs"], inputs or archive.parent, folder)
    plan = make_plan(folder / contents.CONFIG, folder / contents.RERUN)
    launch(plan, cores, [])
    rerun = json.loads((plan.results / paths.PROVENANCE).read_bytes())
    revised: list[str] = []
    results = folder / contents.RESULTS, plan.results
    found = [*differences(*results, [*plan.study.analyses], revised, plan.used_columns)]
    # A VRT with absolute paths reads its sources wherever those lead.
    read, archived = (
        {f["sha256"] for f in v} for v in (rerun["inputs"], manifest["inputs"].values())
    )
    if read != archived:
        found.append("the rerun read other inputs than the archive lists")
    versions = [
        f"{name} {was} is now {rerun['versions'].get(name)}"
        for name, was in manifest["versions"].items()
        if rerun["versions"].get(name) != was
    ]
    changed = f"\nVersions differ: {listing(versions, len(versions))}." if versions else ""
    if found:
        more = [f"and {len(found) - MOST_SHOWN} more"] if len(found) > MOST_SHOWN else []
        lines = "\n".join([*found[:MOST_SHOWN], *more])
        raise CausalgridError(f"{archive} is not verified. The rerun differs:\n{lines}{changed}")
    if not revised:
        print(f"\nVerified: the rerun gives the panel and the numbers of {archive}.{changed}")
        return
    print(
        f"\nVerified: the rerun gives the panel of {archive}, and all its numbers whose method is "
        f"unchanged.\n{REVISED}",
        *revised,
        sep="\n  ",
        end=f"{changed}\n",
    )


def _unpacked(archive: Path, folder: Path) -> Manifest:
    with decoding(), ZipFile(archive) as file:
        if contents.MANIFEST not in file.namelist():
            raise CausalgridError("it has no manifest. Give a file from `causalgrid archive`.")
        text = file.read(contents.MANIFEST)
        if (manifest := json.loads(text))["format"] > contents.FORMAT:
            raise CausalgridError("it is from a later version of causalgrid. Upgrade to that.")
        earlier = folder / contents.MANIFEST
        holds_files = any(not path.name.startswith(DRAFT) for path in folder.glob("*"))
        if holds_files and not (earlier.exists() and earlier.read_bytes() == text):
            raise CausalgridError(f"{folder} holds other files. Give a new folder as --out.")
        listed = {contents.CONFIG: manifest["config"], **manifest["results"], **manifest["inputs"]}
        for part in (contents.RESULTS, contents.INPUTS):
            if stray := [name for name in manifest[part] if not _is_within(name, part)]:
                raise CausalgridError(f"its manifest names {stray[0]}, which is not in {part}/.")
        if not earlier.exists():
            with atomic(earlier) as draft:
                draft.write_bytes(text)
        held = set(file.namelist())
        for name, facts in listed.items():
            # What an earlier try unpacked is left as it is, so that its rerun can carry on.
            if (name in manifest["inputs"] and name not in held) or _matches(folder / name, facts):
                continue
            _check_free(folder / name)
            with atomic(folder / name) as draft:
                if name in held:
                    with file.open(name) as packed, draft.open("wb") as unpacked:
                        shutil.copyfileobj(packed, unpacked)
                if not _matches(draft, facts):
                    raise CausalgridError(
                        f"{name} is not as its manifest says: it has been changed."
                    )
    return manifest


def _check_free(path: Path) -> None:
    if os.path.lexists(path):
        raise CausalgridError(
            f"{path} is not the archive's own. Move or delete it, or give a new folder as --out."
        )


def _is_within(name: str, folder: str) -> bool:
    return name.startswith(f"{folder}/") and ".." not in PurePosixPath(name).parts


def _matches(path: Path, facts: dict[str, Any]) -> bool:
    is_as_long = path.is_file() and path.stat().st_size == facts["bytes"]
    return is_as_long and provenance.checksum(path)["sha256"] == facts["sha256"]


def _link_inputs(inputs: Manifest, among: Path, folder: Path) -> None:
    """Those that the archive does not hold are found by their names and checksums."""
    wanted = {name: facts for name, facts in inputs.items() if not _matches(folder / name, facts)}
    by_name = defaultdict(list)
    for path in _files_in(among, folder) if wanted else ():
        by_name[path.name].append(path)
    absent, taken = [], set()
    for name, facts in wanted.items():
        link = folder / name
        candidates = sorted(by_name[link.name], key=lambda path: path in taken)
        found = next((path for path in candidates if _matches(path, facts)), None)
        if not found and "url" in facts:
            from causalgrid.config.downloads import download

            found = download(facts["url"], facts["sha256"], link.name)
        if not found:
            absent.append(link.name + (" (there, but with other contents)" if candidates else ""))
            continue
        taken.add(found)
        link.parent.mkdir(parents=True, exist_ok=True)
        if link.is_symlink():  # of an earlier try, to a file that has since moved or changed
            link.unlink()
        _check_free(link)
        link.symlink_to(found.absolute())
    if absent:
        raise CausalgridError(
            f"it does not hold its inputs, and these are not under {among}: {listing(absent, 5)}. "
            "Give the folder that has them as --inputs."
        )


def _files_in(folder: Path, but: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder.absolute()):
        folders[:] = sorted(n for n in folders if not n.startswith(".") and Path(parent, n) != but)
        yield from (Path(parent, name) for name in sorted(names))
