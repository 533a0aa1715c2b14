"""What the files of figures and tables are called, in the folder of an analysis or of a study."""

import re

ANALYSES, FIGURES, TABLES = "analyses", "figures", "tables"
SIDE_BY_SIDE = "analyses"
SIDE_BY_SIDE_WIDE = f"{TABLES}/{SIDE_BY_SIDE}_wide.csv"


def figure_files(name: str) -> dict[str, str]:
    return {kind: f"{FIGURES}/{name}.{kind}" for kind in ("pdf", "png")}


def table_files(name: str) -> dict[str, str]:
    return {kind: f"{TABLES}/{name}.{kind}" for kind in ("csv", "tex")}


def map_name(variable: str, number: int) -> str:
    """Numbered, since two names may differ only in what a file's name cannot hold."""
    return f"map-{number + 1}-" + re.sub(r"[^\w-]+", "_", variable)[:40]
