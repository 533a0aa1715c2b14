"""The folders of 0.1.0, which kept no records. Its files are known by their names and starts."""

import re
import shutil
from pathlib import Path

from causalgrid.parallel.progress import log
from causalgrid.workflow import paths
from causalgrid.workflow.folder.ownership import FINISHED, Folder
from causalgrid.workflow.folder.tidying import free_place

# These describe what 0.1.0 wrote, and so never change.
_DRAWN = (
    "ladder|curve|effects|overlay|checks|fixed_effects|power|calibration|learners|event_study|"
    "groups|shared_course|leads|spillovers|cells_used|influence|sensitivity|dependence|"
    "serial_dependence|spatial_dependence|placebos|grid|location|dag|independencies|posterior|"
    "chains|overlap|balance|weights|uplift|heterogeneity|predicted"
)
_ANALYSIS = "(analyses|retired)/[^/]+"
_FIGURE = rf"(figures/map-[1-9]\d{{0,2}}-[\w-]+|{_ANALYSIS}/figures/({_DRAWN}))"
_TABLE = f"(tables/(corrections|variables|ledger)|{_ANALYSIS}/tables/({_DRAWN}))"
_PART = r"[^/]+/\d-\d+-of-\d+"
STARTS_BY_NAME = {
    r"report\.html": rb"<!doctype html>\n.*\"Content-Security-Policy\" content=\"default-src 'n",
    r"provenance\.json": rb'\{\n  "config": \{\n',
    r"ledger\.json|work/ready\.json": rb'\{(\}\n|\n  ".*"unit": )',
    r"work/checksums\.json": rb'\[\n  \{\n    "file": ',
    rf"{_ANALYSIS}/summary\.json|work/estimates/[^/]+\.json": rb'\{\n  "format": \d+,\n  "headl',
    rf"(panel|{_ANALYSIS}/fit|work/(ready|variables/[^/]+|variants/[^/]+/\d+))\.nc": rb"\x89HDF",
    r"work/grid\.arrow": rb"ARROW1",
    rf"{_ANALYSIS}/cells\.gpkg": rb"SQLite format",
    # Unlike a user's own from matplotlib, a PNG has 130 dots to the inch, and a PDF has no date.
    rf"{_FIGURE}\.png": rb"\x89PNG.*Matplotlib.*pHYs\x00\x00\x13\xfe",
    rf"{_FIGURE}\.pdf": rb"%PDF(?!.*/CreationDate).*Matplotlib",
    rf"{_TABLE}\.tex": rb"\\begin\{tabular\}\{[^\n]*\n\\hline\n",
    rf"{_TABLE}\.csv": rb"([\w .-]+(,[\w .-]+)+)?\n",
    rf"work/parts/([^/]+/count|{_PART})": rb"\d*\Z",
    r"logs/(grid|ready_panel|panel|checksums|report)\.log": rb"",
    rf"logs/((variable|variant|split|estimate|robustness|draw)/[^/]+|part/{_PART})\.log": rb"",
}
BYTES_READ = 1000
# One of these shows that 0.1.0 ran in a folder, if only for a job.
TELLING = {paths.PROVENANCE, paths.CHECKSUMS, paths.GRID, paths.READY_LEDGER}
LAST_WRITTEN = [paths.REPORT, paths.PROVENANCE]
CLAIM = ".snakemake/claim"


def recognise(folder: Folder) -> dict[str, str]:
    """Take what 0.1.0 wrote for ours, without writing anything yet. Its digests are returned."""
    root = folder.root
    # Among our own results, it can only be from a backup, whose report is unknown too.
    if folder.records and _unrecorded(folder, LAST_WRITTEN) != LAST_WRITTEN:
        return {}
    places = *paths.PUBLISHED, paths.RETIRED, paths.WORK, paths.LOGS
    files = (file for place in places for file in (root / place, *(root / place).rglob("*")))
    names = _unrecorded(folder, [*map(folder.name_of, files)])
    if not (TELLING.intersection(names) or (root / CLAIM).exists()):
        return {}
    digests = {name: str(folder.digest(name)) for name in names}
    for name, digest in digests.items():
        folder.written[name].add(digest)
    if digests.keys() >= set(LAST_WRITTEN):
        digests[FINISHED] = folder.digest_of_results()
        folder.written[FINISHED].add(digests[FINISHED])
    return digests


def adopt(root: Path, digests: dict[str, str]) -> None:
    """Record those files. Nothing shows whether they were edited, so a copy of them is kept."""
    folder = Folder(root)
    kept = [name for name in digests if name != FINISHED and not name.startswith(f"{paths.WORK}/")]
    if kept:
        copy = root / free_place(folder, "before-upgrade", kept)
        for name in kept:
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(root / name, copy / name)
        log.warning("The results here had no records, so a copy of them is kept in %s.", copy)
    folder.record(digests)


def _unrecorded(folder: Folder, names: list[str]) -> list[str]:
    return [n for n in names if _looks_like_its_own(folder.root, n) and not folder.is_ours(n)]


def _looks_like_its_own(root: Path, name: str) -> bool:
    start = next((s for names, s in STARTS_BY_NAME.items() if re.fullmatch(names, name)), None)
    if start is None or (path := root / name).is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(
            re.match(start, file.read(None if name.endswith(".pdf") else BYTES_READ), re.DOTALL)
        )
