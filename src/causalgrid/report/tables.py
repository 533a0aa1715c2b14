"""Tables as CSV and LaTeX, and the cells as a GeoPackage."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyogrio.raw
import shapely
import xarray as xr

from causalgrid.corrections import corrected
from causalgrid.grid import Grid
from causalgrid.results import HEADLINE
from causalgrid.summary import Summary


def rows_csv(rows: list[dict[str, Any]], columns: list[str] | None = None) -> str:
    """A spreadsheet would run text that starts like a formula, so that gets a leading quote."""
    frame = pd.DataFrame(rows, columns=columns)
    for name in frame.select_dtypes("str"):
        is_number = pd.to_numeric(frame[name], errors="coerce").notna()
        frame[name] = frame[name].mask(
            frame[name].str.match(r"[-=+@\t\r]") & ~is_number, "'" + frame[name]
        )
    return frame.to_csv(index=False, lineterminator="\n")


def ladder_csv(summary: Summary) -> str:
    rows = []
    for rung, estimate in (summary.estimates | summary.comparisons).items():
        low, high = estimate.ci or (None, None)
        row = {"rung": rung, "effect": estimate.effect, "ci_low": low, "ci_high": high}
        rows.append(row | {"p_value": estimate.p_value, "cells_used": estimate.cells_used})
    return rows_csv(rows)


def curve_csv(fit: xr.Dataset) -> str:
    frame = fit[[name for name in fit if fit[name].dims == (f"{HEADLINE}_point",)]].to_dataframe()
    return rows_csv(
        frame.rename(columns=lambda n: n.removeprefix(f"{HEADLINE}_")).to_dict("records")
    )


def corrections_csv(summaries: dict[str, Summary]) -> str:
    columns = ["analysis", "p_value", "holm", "benjamini_hochberg"]
    rows = corrected({name: summary.headline.p_value for name, summary in summaries.items()})
    return rows_csv(
        [dict(zip(columns, [n, *row], strict=True)) for n, row in rows.items()], columns
    )


def ladder_latex(summary: Summary) -> str:
    marks = str.maketrans({"_": r"\_", "<": "$<$", "+": "$+$", "-": "$-$"})
    rows = [
        " & ".join([text.translate(marks) for text in (rung, *estimate.as_text().values())])
        + r" \\"
        for rung, estimate in (summary.estimates | summary.comparisons).items()
    ]
    header = r"Rung & Effect & 95\% interval & $p$ & Cells \\"
    lines = [
        r"\begin{tabular}{lrrrr}",
        r"\hline",
        header,
        r"\hline",
        *rows,
        r"\hline",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def write_cells(path: Path, fit: xr.Dataset, panel: xr.Dataset, grid: Grid | None) -> None:
    """The headline's `effect`, `used` and `reason` for each cell, and the paper's beside them."""
    columns = {"cell": panel["cell"].to_numpy()}
    for rung, prefix in ((HEADLINE, ""), ("lscm", "lscm_")):
        columns |= {prefix + key: fit[f"{rung}_{key}"].to_numpy() for key in ("effect", "used")}
        columns[f"{prefix}reason"] = np.array(fit.attrs["reasons"], object)[fit[f"{rung}_reason"]]
    shapes, kind, crs = None, None, panel.attrs.get("crs")
    if grid is not None:
        shapes, kind = grid.shapes_in(grid.crs), "MultiPolygon"
    elif {"x", "y"} <= set(panel.coords):
        shapes, kind = shapely.points(panel["x"], panel["y"]), "Point"
    pyogrio.raw.write(
        str(path),
        None if shapes is None else shapely.to_wkb(shapes),
        [
            values.astype(object) if values.dtype.kind in "UT" else values
            for values in columns.values()
        ],
        list(columns),
        layer="cells",
        driver="GPKG",
        geometry_type=kind,
        crs=crs,
        promote_to_multi=grid is not None,
    )
