"""`report.html`: one page that holds all its figures, and so opens offline."""

from base64 import b64encode
from dataclasses import dataclass
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
from jinja2 import Environment, PackageLoader, StrictUndefined

from causalgrid.analyses.registry import kind_of
from causalgrid.analyses.summary import MOST_TERMS, Summary
from causalgrid.atomic import write_json, write_text
from causalgrid.inference.result import ALPHA
from causalgrid.io.provenance import as_yaml, versions
from causalgrid.panel.grid.cells import Grid
from causalgrid.parallel.overview import Overview, overviews_of
from causalgrid.report.csv_and_latex import save_table
from causalgrid.report.explorer import explorer
from causalgrid.report.facts import labelled, panel_sentence, panel_span, variable_facts
from causalgrid.report.figures.cells import variable_figure
from causalgrid.report.layout import map_name
from causalgrid.report.maps import Canvas, make_canvas
from causalgrid.report.methods import cited_in, methods_paragraph
from causalgrid.report.side_by_side.study import write_study_table
from causalgrid.report.style import house_style, save_figure
from causalgrid.report.tables import analysis_tables, corrections_table, ledger_table, shown
from causalgrid.results import HEADLINE, format_p

# A ready panel may have hundreds of columns. Those of the analyses are always mapped.
MOST_MAPS = 9
MOST_FILES_LISTED = 200


@dataclass(frozen=True)
class ReportFiles:
    page: Path  # the study's figures and tables go beside it
    provenance: Path
    figures: dict[str, list[Path]]  # by analysis: the PNG files that the page takes in


def write_report(
    title: str,
    config: dict[str, Any],
    analyses: dict[str, tuple[Summary, xr.Dataset]],
    panel: xr.Dataset,
    grid: Grid | None,
    entries: dict[str, Any],
    inputs: list[dict[str, Any]],
    files: ReportFiles,
) -> None:
    """The page, and the figures, tables and provenance that belong to no one analysis."""
    summaries = {name: summary for name, (summary, _) in analyses.items()}
    overviews, canvas = overviews_of(panel), make_canvas(panel, grid)
    used = [variable for summary in summaries.values() for variable in summary.about.units]
    own = [name for name in overviews if "part_of" not in panel[name].attrs]
    mapped = [name for name in dict.fromkeys([*used, *own]) if name in overviews]
    mapped = mapped[: max(MOST_MAPS, len(set(used)))]
    tables = {
        "corrections": corrections_table(summaries),
        "variables": variable_facts(panel, overviews),
        "ledger": ledger_table(entries),
    }
    for name, table in tables.items():
        save_table(table, files.page.parent, name)
    provenance = {
        "config": config,
        "inputs": inputs,
        "versions": reduce(
            or_, (summary.about.versions for summary in summaries.values()), versions()
        ),
        "seeds": {name: summary.analysis.seed for name, summary in summaries.items()},
    }
    write_json(files.provenance, provenance)
    methods = {n: methods_paragraph(s, config, panel_span(panel)) for n, s in summaries.items()}
    by_cell = {name: pair for name, pair in analyses.items() if pair[0].analysis.fits_each_cell}
    page = _template().render(
        title=title,
        summaries=summaries,
        figures={n: {png.stem: _inline(png) for png in pngs} for n, pngs in files.figures.items()},
        tables={name: analysis_tables(summary) for name, summary in summaries.items()},
        study_tables=tables,
        side_by_side=write_study_table(summaries, files.page.parent) if summaries else "",
        sentence=panel_sentence(panel),
        maps=_maps(panel, {name: overviews[name] for name in mapped}, canvas, files.page.parent),
        explorer=explorer(panel, mapped, canvas, by_cell)
        if mapped and "time" in panel.dims
        else None,
        methods=methods,
        references=cited_in([*methods.values()]),
        provenance=provenance,
        inputs=pd.DataFrame(inputs[:MOST_FILES_LISTED]),
        config=as_yaml(config),
    )
    write_text(files.page, page)


def _template() -> Any:
    templates = Environment(
        loader=PackageLoader("causalgrid.report", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"count": "{:,}".format, "p": format_p, "shown": shown}
    templates.globals |= {"kind_of": kind_of, "HEADLINE": HEADLINE, "ALPHA": ALPHA, "length": len}
    templates.globals["MOST_TERMS"] = MOST_TERMS
    return templates.get_template("page.html")


def _maps(
    panel: xr.Dataset, means: dict[str, Overview], canvas: Canvas | None, folder: Path
) -> dict[str, str]:
    images: dict[str, str] = {}
    if canvas is None:
        return images
    with house_style():
        for name, seen in means.items():
            label = labelled(name, panel[name].attrs.get("units", ""))
            label = f"mean {label}" if "time" in panel[name].dims else label
            figure = variable_figure(canvas, seen.mean, label)
            images[name] = _inline(save_figure(figure, folder, map_name(name, len(images))))
    return images


def _inline(png: Path) -> str:
    return "data:image/png;base64," + b64encode(png.read_bytes()).decode()
