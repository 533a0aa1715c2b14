"""The files of a results folder, relative to it."""

import re
import shutil
from collections.abc import Collection
from pathlib import Path

PANEL = "panel.nc"
LEDGER = "ledger.json"
REPORT = "report.html"
PROVENANCE = "provenance.json"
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
# When it changes, everything runs again. A copy lies with the records of the workflow that runs.
CLAIM, CLAIMS_KEPT = ".snakemake/claim", ".snakemake/causalgrid"
PLANNED = ".snakemake/planned"  # a digest of the study, as it was when the run began

ESTIMATES = f"{WORK}/estimates/{{name}}.json"  # the summary, before the variants' checks
CHECKSUMS = f"{WORK}/checksums.json"
VARIANT = f"{WORK}/variants/{{variant}}"
WHY_NOT = "why-not.txt"  # in a variant's folder, in place of its panels

SUMMARY = f"{ANALYSES}/{{name}}/summary.json"
FIT = f"{ANALYSES}/{{name}}/fit.nc"
CELLS = f"{ANALYSES}/{{name}}/cells.gpkg"
# In the folder of an analysis, or of the study.
FIGURE, TABLE = "figures/{figure}.{kind}", "tables/{table}.{kind}"


def _figures(*names: str) -> list[str]:
    return [FIGURE.format(figure=name, kind=kind) for name in names for kind in ("png", "pdf")]


def _tables(*names: str) -> list[str]:
    return [TABLE.format(table=name, kind=kind) for name in names for kind in ("csv", "tex")]


ALWAYS_DRAWN = "ladder", "curve", "effects", "overlay"
FIGURES = [f"{ANALYSES}/{{name}}/{path}" for path in _figures(*ALWAYS_DRAWN)]
TABLES = [f"{ANALYSES}/{{name}}/{path}" for path in _tables("ladder", "curve", "checks")]
# Those that an analysis of any kind has.
COMMON = [
    f"{ANALYSES}/{{name}}/{path}" for path in _figures("ladder") + _tables("ladder", "checks")
]
STUDY_TABLES = _tables("corrections", "variables", "ledger")
MAPS = _figures("map-[0-9]*")
# No input may be among these, or in them.
OWNED = PANEL, LEDGER, REPORT, PROVENANCE, ANALYSES, RETIRED, WORK, *STUDY_TABLES
FOLDERS = ".", "figures", "tables", f"{ANALYSES}/**", f"{WORK}/**"
# The data decide which of the others an analysis has, so no rule can promise them.
DRAWINGS = (
    *ALWAYS_DRAWN,
    *("checks", "fixed_effects", "power", "calibration", "learners", "event_study", "groups"),
    *("shared_course", "leads", "spillovers", "cells_used", "influence", "sensitivity"),
    *("dependence", "serial_dependence", "spatial_dependence", "placebos", "grid", "location"),
    *("dag", "independencies", "posterior", "chains"),
    *("overlap", "balance", "weights", "uplift", "heterogeneity", "predicted"),
)


def map_name(variable: str, number: int) -> str:
    """Numbered, since two names may differ only in what a file's name cannot hold."""
    return f"map-{number + 1}-" + re.sub(r"[^\w-]+", "_", variable)[:40]


def of_an_analysis(name: str) -> list[str]:
    """All the results that it may have."""
    return [SUMMARY.format(name=name), *_drawn(name)]


def _drawn(name: str) -> list[str]:
    drawings = (*_figures(*DRAWINGS), *_tables(*DRAWINGS))
    return [CELLS.format(name=name), *(f"{ANALYSES}/{name}/{path}" for path in drawings)]


def remove_report() -> None:
    maps = (path for pattern in MAPS for path in Path().glob(pattern))
    for path in (*map(Path, (REPORT, PROVENANCE, *STUDY_TABLES)), *maps):
        path.unlink(missing_ok=True)


def remove_drawings(name: str) -> None:
    """So that nothing drawn from an analysis outlives its numbers."""
    remove_report()
    for path in _drawn(name):
        Path(path).unlink(missing_ok=True)


def remove_analysis(name: str) -> None:
    remove_drawings(name)
    for pattern in (SUMMARY, ESTIMATES, FIT):
        Path(pattern.format(name=name)).unlink(missing_ok=True)


def remove_analyses() -> None:
    """So that the folder never mixes results of different panels."""
    remove_report()
    for name in _analyses_present():
        remove_analysis(name)


def retire_all_but(names: Collection[str]) -> None:
    """Set aside the results of analyses that have left the config."""
    for pieces in Path().glob(PIECES.format(name="*")):
        if pieces.name not in names:
            shutil.rmtree(pieces)
    for name in set(_analyses_present()) - set(names):
        remove_report()
        shutil.rmtree(Path(RETIRED, name), ignore_errors=True)
        Path(RETIRED).mkdir(exist_ok=True)
        Path(ANALYSES, name).rename(Path(RETIRED, name))


def _analyses_present() -> list[str]:
    return [path.parent.name for path in Path().glob(FIT.format(name="*"))]
