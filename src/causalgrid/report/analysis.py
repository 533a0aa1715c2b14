"""The figures, tables and cells of one analysis, written into its folder."""

from pathlib import Path

import xarray as xr

from causalgrid.analyses.summary import Summary
from causalgrid.panel.grid.cells import Grid
from causalgrid.report.csv_and_latex import save_table
from causalgrid.report.figures import FIGURES, names_in
from causalgrid.report.geopackage import write_cells
from causalgrid.report.maps import make_canvas
from causalgrid.report.style import house_style, save_figure
from causalgrid.report.tables import analysis_tables
from causalgrid.report.view import View


def write_analysis(
    summary: Summary,
    fit: xr.Dataset,
    panel: xr.Dataset,
    grid: Grid | None,
    folder: Path,
    cells: Path | None,
) -> None:
    """`cells` is the path of the GeoPackage, for an analysis that has one."""
    view = View(summary, fit, make_canvas(panel, grid))
    with house_style():
        for title in names_in(view):
            save_figure(FIGURES[title].figure(view), folder, title)
    for title, table in analysis_tables(summary, fit).items():
        save_table(table, folder, title)
    if cells:
        write_cells(cells, fit, panel, grid)
