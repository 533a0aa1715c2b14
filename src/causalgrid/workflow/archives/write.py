"""`causalgrid archive`: a study's config, checksums, versions and results in one zip file."""

import json
import os
from hashlib import sha256
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from causalgrid.atomic import atomic
from causalgrid.config.base import Source
from causalgrid.config.load import load_study
from causalgrid.errors import CausalgridError
from causalgrid.io import provenance
from causalgrid.workflow import paths
from causalgrid.workflow.archives import contents
from causalgrid.workflow.folder import access, first_release
from causalgrid.workflow.folder.ownership import Folder
from causalgrid.workflow.inputs import all_files
from causalgrid.workflow.plan import Plan


def write_archive(plan: Plan, path: Path, with_inputs: bool) -> None:
    if os.path.lexists(path):
        raise CausalgridError(f"{path} is already there. Give a new name.")
    names, folder = _finished_results(plan), plan.config.absolute().parent
    recorded = json.loads((plan.results / paths.PROVENANCE).read_bytes())
    digests = {file: provenance.checksum(file) for file in all_files(plan.study.all_sources())}
    inputs = [(provenance.portable_path(str(f), folder), d["sha256"]) for f, d in digests.items()]
    inputs_of_run = [(row["file"], row["sha256"]) for row in recorded["inputs"]]
    config = provenance.portable_config(plan.study, folder)
    if config != recorded["config"] or sorted(inputs) != sorted(inputs_of_run):
        raise CausalgridError(
            f"{plan.config}, or a file that it names, has changed since the results in "
            f"{plan.results} were made. Run the study again, and then archive it."
        )
    places = _Places(folder)
    # As the user wrote it, without what a graph added.
    relocated = provenance.config_of(load_study(plan.config), places.of)
    texts = {
        contents.CONFIG: provenance.as_yaml(relocated),
        contents.REQUIREMENTS: _requirements(recorded["versions"]),
    }
    config_file = texts[contents.CONFIG].encode()
    results = {f"{contents.RESULTS}/{n}": plan.results / n for n in names}
    manifest = {
        "format": contents.FORMAT,
        "versions": recorded["versions"],
        "config": {"bytes": len(config_file), "sha256": sha256(config_file).hexdigest()},
        "inputs": {n: digests[file] | places.urls.get(n, {}) for n, file in places.files.items()},
        "results": {name: provenance.checksum(file) for name, file in results.items()},
    }
    texts[contents.MANIFEST] = json.dumps(manifest, indent=2, ensure_ascii=False)
    with (
        atomic(path) as draft,
        ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive,
    ):
        for name, text in texts.items():
            archive.writestr(name, text.encode())
        for name, file in (results | (places.files if with_inputs else {})).items():
            archive.write(file, name)


class _Places:
    """Where each input lies in the archive. Nothing of the path outside the study is kept."""

    def __init__(self, folder: Path) -> None:
        self.roots = {_normal(folder): Path(contents.INPUTS, "study")}
        self.files: dict[str, Path] = {}
        self.urls: dict[str, dict[str, str]] = {}

    def of(self, source: Source) -> dict[str, Any]:
        parts, own = all_files([source]), next(iter(self.roots))
        # Names and folders below the common one may hold dates, and a VRT finds its sources there.
        root = Path(
            os.path.commonpath([_normal(file).parent for file in (*parts, *source.files())])
        )
        root = own if root.is_relative_to(own) else root
        place = self.roots.setdefault(root, Path(contents.INPUTS, f"other-{len(self.roots)}"))

        def name(file: Path) -> str:
            return (place / _normal(file).relative_to(root)).as_posix()

        self.files |= {name(part): part for part in parts}
        if source.url:
            self.urls[name(source.files()[0])] = {"url": provenance.public_url(source.url)}
        return {"path": [*map(name, source.files())]}


def _normal(path: Path) -> Path:
    """Without `..`, but with its links, whose names may be what dates a file."""
    return Path(os.path.normpath(path))


def _finished_results(plan: Plan) -> list[str]:
    if (plan.results / paths.STATE).is_dir():  # or no run has been there, and nothing is written
        access.lock(plan.results)
    if not all((plan.results / name).is_file() for name in (paths.REPORT, paths.PROVENANCE)):
        raise _unfinished(plan)
    first_release.recognise(folder := Folder(plan.results))
    if not folder.is_finished():
        raise _unfinished(plan)
    return folder.published()


def _unfinished(plan: Plan) -> CausalgridError:
    return CausalgridError(
        f"{plan.results} holds no finished run, or some of its results are missing or have been "
        "replaced. Run the study, or give its --out."
    )


def _requirements(versions: dict[str, str]) -> str:
    others = (
        f"{name}=={v}\n" for name, v in versions.items() if name not in ("python", "causalgrid")
    )
    return (
        f"# Python {versions['python']}, and causalgrid {versions['causalgrid']}\n{''.join(others)}"
    )
