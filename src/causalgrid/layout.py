"""The files of a results folder, relative to it."""

import shutil
from collections.abc import Collection
from pathlib import Path

PANEL = "panel.nc"
LEDGER = "ledger.json"
REPORT = "report.html"
CORRECTIONS = "corrections.csv"
ANALYSES = "analyses"
RETIRED = "retired"
WORK = "work"

GRID = f"{WORK}/grid.arrow"
VARIABLE = f"{WORK}/variables/{{name}}.nc"
READY_PANEL = f"{WORK}/ready.nc"
READY_LEDGER = f"{WORK}/ready.json"
SCRATCH = f"{WORK}/scratch"
PIECES = f"{WORK}/pieces/{{name}}"
PART_COUNT = f"{WORK}/parts/{{name}}/count"
PART = f"{WORK}/parts/{{name}}/{{round}}-{{part}}-of-{{parts}}"
LOCK, SNAKEMAKE_LOCKS = ".snakemake/in-use", ".snakemake/locks"
# It lies among Snakemake's own records. If those are lost, so is it, and everything runs again.
RECORDS_KEPT = ".snakemake/records-kept"

SUMMARY = f"{ANALYSES}/{{name}}/summary.json"
FIT = f"{ANALYSES}/{{name}}/fit.nc"
CELLS = f"{ANALYSES}/{{name}}/cells.gpkg"
FIGURE = f"{ANALYSES}/{{name}}/figures/{{figure}}.{{kind}}"
TABLE = f"{ANALYSES}/{{name}}/tables/{{table}}"


def _figures(*names: str) -> list[str]:
    return [FIGURE.format(name="{name}", figure=n, kind=k) for n in names for k in ("png", "pdf")]


def _tables(*names: str) -> list[str]:
    return [TABLE.format(name="{name}", table=name) for name in names]


FIGURES = _figures("ladder", "overlay", "effects", "curve")
TABLES = _tables("ladder.csv", "ladder.tex", "curve.csv")
# Made only where the analysis has them, which the data decide, so no rule can promise them.
OPTIONAL = _figures("power", "event_study", "groups") + _tables(
    "event_study.csv", "groups.csv", "learners.csv"
)


def remove_drawings(name: str) -> None:
    """So that nothing drawn from an analysis outlives its numbers."""
    _remove_report()
    for pattern in (CELLS, *FIGURES, *OPTIONAL, *TABLES):
        Path(pattern.format(name=name)).unlink(missing_ok=True)


def remove_analyses() -> None:
    """So that the folder never mixes results of different panels."""
    _remove_report()
    for name in _analyses_present():
        remove_drawings(name)
        for pattern in (SUMMARY, FIT):
            Path(pattern.format(name=name)).unlink(missing_ok=True)


def retire_all_but(names: Collection[str]) -> None:
    """Set aside the results of analyses that have left the config."""
    for pieces in Path().glob(PIECES.format(name="*")):
        if pieces.name not in names:
            shutil.rmtree(pieces)
    for name in set(_analyses_present()) - set(names):
        _remove_report()
        shutil.rmtree(Path(RETIRED, name), ignore_errors=True)
        Path(RETIRED).mkdir(exist_ok=True)
        Path(ANALYSES, name).rename(Path(RETIRED, name))


def _remove_report() -> None:
    for name in (REPORT, CORRECTIONS):
        Path(name).unlink(missing_ok=True)


def _analyses_present() -> list[str]:
    return [path.parent.name for path in Path().glob(FIT.format(name="*"))]
