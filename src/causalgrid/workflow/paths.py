"""The files of a results folder, relative to it, and the jobs that write them."""

from collections.abc import Iterable, Iterator, Mapping

from causalgrid.config.study import Study
from causalgrid.report.layout import (
    FIGURES,
    SIDE_BY_SIDE,
    SIDE_BY_SIDE_WIDE,
    TABLES,
    figure_files,
    table_files,
)

PANEL = "panel.nc"
LEDGER = "ledger.json"
REPORT = "report.html"
PROVENANCE = "provenance.json"
ANALYSES, RETIRED, WORK, LOGS = "analyses", "retired", "work", "logs"
RECORDS = "records"  # in plain sight, so that a copy without dot files has them too

ANALYSIS = f"{ANALYSES}/{{name}}"
SUMMARY = f"{ANALYSIS}/summary.json"
FIT = f"{ANALYSIS}/fit.nc"
CELLS = f"{ANALYSIS}/cells.gpkg"

GRID = f"{WORK}/grid.arrow"
VARIABLE = f"{WORK}/variables/{{name}}.nc"
READY_PANEL = f"{WORK}/ready.nc"
READY_LEDGER = f"{WORK}/ready.json"
SCRATCH = f"{WORK}/scratch"
PIECES = f"{WORK}/pieces"
PART_COUNT = f"{WORK}/parts/{{name}}/count"
PART = f"{WORK}/parts/{{name}}/{{round}}-{{part}}-of-{{parts}}"
ESTIMATES = f"{WORK}/estimates/{{name}}.json"  # the summary, before the variants' checks
CHECKSUMS = f"{WORK}/checksums.json"
# The output is a list of the panels: Snakemake would delete a folder with all that it holds.
VARIANT_FOLDER = f"{WORK}/variants/{{variant}}"
VARIANT = f"{VARIANT_FOLDER}/panels.json"

# Losing any of these costs a rerun at most.
HIDDEN = ".snakemake"
STATE = f"{HIDDEN}/causalgrid"
LOCK, SNAKEMAKE_LOCKS = f"{HIDDEN}/in-use", f"{HIDDEN}/locks"
RECEIPTS, DIGESTS = f"{STATE}/receipts", f"{STATE}/digests"
STARTED = f"{STATE}/started"  # newer than any result: see Run.trigger
PLANNED = f"{STATE}/planned"  # a digest of the study, as it was when the run began


def _drawings(figures: Iterable[str], tables: Iterable[str]) -> list[str]:
    forms = *map(figure_files, figures), *map(table_files, tables)
    return [file for files in forms for file in files.values()]


# Those that a rule can promise. The data decide which other figures and tables there are.
STUDY_TABLES = _drawings([], ["corrections", "variables", "ledger"])
OF_ALL_ANALYSES = [*_drawings([], [SIDE_BY_SIDE]), SIDE_BY_SIDE_WIDE]
DRAWN_FOR_ALL = [f"{ANALYSIS}/{file}" for file in _drawings(["ladder"], ["ladder", "checks"])]
DRAWN_FOR_CELLS = [
    f"{ANALYSIS}/{file}" for file in _drawings(["curve", "effects", "overlay"], ["curve"])
]

# Files, and folders that stand for all in them.
OF_THE_REPORT = REPORT, PROVENANCE, FIGURES, TABLES
DRAWN = CELLS, f"{ANALYSIS}/{FIGURES}", f"{ANALYSIS}/{TABLES}"
PUBLISHED = PANEL, LEDGER, ANALYSES, *OF_THE_REPORT
NO_INPUTS_IN = (
    PANEL,
    LEDGER,
    REPORT,
    PROVENANCE,
    ANALYSES,
    RETIRED,
    WORK,
    *STUDY_TABLES,
    *OF_ALL_ANALYSES,
)

Wildcards = Mapping[str, str]


def job_name(rule: str, wildcards: Wildcards) -> str:
    """
    >>> job_name("estimate", {"name": "main"})
    'estimate/main'
    """
    if rule == "part":
        return "part/{name}/{round}-{part}-of-{parts}".format_map(wildcards)
    return "/".join([rule, *wildcards.values()])


def log_of(rule: str, wildcards: Wildcards) -> str:
    return f"{LOGS}/{job_name(rule, wildcards)}.log"


def tables_of(study: Study) -> list[str]:
    return [*STUDY_TABLES, *OF_ALL_ANALYSES] if study.analyses else STUDY_TABLES


def jobs_of(study: Study) -> Iterator[tuple[str, Wildcards, list[str]]]:
    """Each job's rule, wildcards and outputs, but for the parts, whose number is known later."""
    if study.ready:
        yield "ready_panel", {}, [READY_PANEL, READY_LEDGER]
    else:
        yield "grid", {}, [GRID]
    yield from (("variable", {"name": name}, [VARIABLE]) for name in study.file_variables())
    yield from (("variant", {"variant": name}, [VARIANT]) for name in study.variants())
    yield "checksums", {}, [CHECKSUMS]
    yield "panel", {}, [PANEL, LEDGER]
    for name, analysis in study.analyses.items():
        if analysis.trees:
            yield "split", {"name": name}, [PART_COUNT]
        yield "estimate", {"name": name}, [FIT, ESTIMATES]
        yield "robustness", {"name": name}, [SUMMARY]
        of_cells = [CELLS] if analysis.maps_cells else []
        of_cells += DRAWN_FOR_CELLS if analysis.fits_each_cell else []
        yield "draw", {"name": name}, [*DRAWN_FOR_ALL, *of_cells]
    yield "report", {}, [REPORT, PROVENANCE, *tables_of(study)]
