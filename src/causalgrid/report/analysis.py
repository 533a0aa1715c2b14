"""The figures, tables and cells of one analysis, written into its folder."""

import warnings
from itertools import product
from pathlib import Path

import xarray as xr

from causalgrid import layout
from causalgrid.atomic import atomic, write_text
from causalgrid.grid import Grid
from causalgrid.report import figures, inference_figures, tables
from causalgrid.report.maps import make_canvas
from causalgrid.report.style import house_style, rendered
from causalgrid.summary import Summary


def write_analysis(
    name: str, summary: Summary, fit: xr.Dataset, panel: xr.Dataset, grid: Grid | None
) -> None:
    canvas = make_canvas(panel, grid)
    with house_style():
        drawn = {
            "ladder": inference_figures.ladder_figure(summary, fit),
            "overlay": figures.overlay_figure(summary, panel, canvas),
            "effects": figures.effects_figure(summary, fit, canvas),
            "curve": inference_figures.curve_figure(summary, fit, panel),
        }
        texts = {
            "ladder.csv": tables.ladder_csv(summary),
            "ladder.tex": tables.ladder_latex(summary),
            "curve.csv": tables.curve_csv(fit),
        }
        if summary.calibration:
            drawn["power"] = inference_figures.power_figure(summary, fit)
        if summary.event_study:
            drawn["event_study"] = inference_figures.event_study_figure(summary)
            texts["event_study.csv"] = tables.rows_csv(summary.event_study)
        if summary.learners:
            texts["learners.csv"] = tables.rows_csv(summary.learners)
        if summary.groups:
            drawn["groups"] = inference_figures.groups_figure(summary)
            rows = [{"rung": r, **row} for r, by in summary.groups.items() for row in by["rows"]]
            texts["groups.csv"] = tables.rows_csv(rows)
        for (title, figure), kind in product(drawn.items(), ("png", "pdf")):
            with atomic(Path(layout.FIGURE.format(name=name, figure=title, kind=kind))) as draft:
                draft.write_bytes(rendered(figure, kind))
    for table, text in texts.items():
        write_text(Path(layout.TABLE.format(name=name, table=table)), text)
    with atomic(Path(layout.CELLS.format(name=name))) as draft, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")  # a ready panel may have none
        tables.write_cells(draft, fit, panel, grid)
