"""`report.html`: one page that holds all its figures, and so opens offline."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from operator import or_
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
from jinja2 import Environment, PackageLoader, StrictUndefined

from causalgrid.analyses.registry import kind_of
from causalgrid.analyses.summary import MOST_TERMS, Summary
from causalgrid.atomic import write_json, write_text
from causalgrid.io.provenance import as_yaml, versions
from causalgrid.panel.grid.cells import Grid
from causalgrid.parallel.overview import Overview, overviews_of
from causalgrid.report.attachments import Attachments, download_name, inline
from causalgrid.report.csv_and_latex import as_csv, save_table
from causalgrid.report.explorer import explorer
from causalgrid.report.facts import labelled, panel_sentence, panel_span, variable_facts
from causalgrid.report.figures.cells import variable_figure
from causalgrid.report.layout import ANALYSES, SIDE_BY_SIDE, TABLES, map_name, table_files
from causalgrid.report.lead import Setting, Stressed, lead
from causalgrid.report.maps import Canvas, make_canvas
from causalgrid.report.methods import cited_in, methods_paragraph
from causalgrid.report.side_by_side.study import write_study_table
from causalgrid.report.style import house_style, save_figure
from causalgrid.report.tables import analysis_tables, corrections_table, ledger_table, shown
from causalgrid.results import HEADLINE, format_p

# A ready panel may have hundreds of columns. Those of the analyses are always mapped.
MOST_MAPS = 9
MOST_FILES_LISTED = 200
FIRST_FIGURES = "jump", "durations", "event_study", "ladder"
FEW_TERMS = 6
LONGEST_NUMBER = 30  # in letters: a column with a longer entry holds words


@dataclass(frozen=True)
class ReportFiles:
    page: Path  # the study's figures and tables go beside it
    provenance: Path
    drawn: dict[str, list[Path]]  # by analysis: the files of its figures and tables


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
    folder = files.page.parent
    side_by_side = write_study_table(summaries, folder) if summaries else ""
    maps = _maps(panel, {name: overviews[name] for name in mapped}, canvas, folder)
    own_files = [folder / f for name in (*tables, SIDE_BY_SIDE) for f in table_files(name).values()]
    own_files += [files.provenance, *(png.with_suffix(".pdf") for png in maps.values())]
    attachments = Attachments(folder, [*own_files, *chain(*files.drawn.values())])
    figures = {
        name: {path.stem: attachments.figure(path) for path in paths if path.suffix == ".png"}
        for name, paths in files.drawn.items()
    }
    cells = explorer(panel, mapped, canvas, analyses) if mapped and "time" in panel.dims else {}
    listed = pd.DataFrame(inputs[:MOST_FILES_LISTED])
    page = _template().render(
        title=title,
        summaries=summaries,
        setting=Setting.of(config),
        files=attachments,
        figures=figures,
        first={name: _first_figure(summaries[name], figures[name]) for name in summaries},
        tables={
            name: _with_stems(analysis_tables(summary), f"{ANALYSES}/{name}/")
            for name, summary in summaries.items()
        },
        study_tables=_with_stems(tables, ""),
        side_by_side=side_by_side,
        sentence=panel_sentence(panel),
        maps={name: attachments.figure(png) for name, png in maps.items()},
        has_towns=bool(canvas and canvas.landmarks),
        on_the_map=cells.pop("named", {}),
        explorer=cells,
        methods=methods,
        references=cited_in([*methods.values()]),
        provenance=provenance,
        inputs=listed,
        inputs_csv=inline(as_csv(listed).encode(), ".csv"),
        config=as_yaml(config),
    )
    write_text(files.page, attachments.filled_in(page))


def _first_figure(summary: Summary, figures: Collection[str]) -> str:
    """The one that stands beside the answer."""
    if summary.analysis.fits_each_cell:
        return "ladder" if "ladder" in figures else ""
    has_several = len(summary.analysis.treatments) > 1 and "terms" in figures
    if has_several and len(summary.term_rows) <= FEW_TERMS:
        return "terms"
    return next((name for name in FIRST_FIGURES if name in figures), "")


def _with_stems(tables: dict[str, pd.DataFrame], folder: str) -> dict[str, pd.DataFrame]:
    """So that a table, and any part of it, knows where its files are."""
    for name, table in tables.items():
        table.attrs["stem"] = f"{folder}{TABLES}/{name}"
    return tables


def _wordy(text: pd.DataFrame) -> list[bool]:
    return [max(map(len, column), default=0) > LONGEST_NUMBER for column in text.to_numpy().T]


def _template() -> Any:
    templates = Environment(
        loader=PackageLoader("causalgrid.report", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"count": "{:,}".format, "p": format_p, "shown": shown}
    templates.filters |= {"wordy": _wordy, "download_name": download_name}
    templates.tests["stressed"] = lambda part: isinstance(part, Stressed)
    templates.globals |= {"kind_of": kind_of, "lead": lead}
    templates.globals |= {"HEADLINE": HEADLINE, "MOST_TERMS": MOST_TERMS}
    return templates.get_template("page.html")


def _maps(
    panel: xr.Dataset, means: dict[str, Overview], canvas: Canvas | None, folder: Path
) -> dict[str, Path]:
    images: dict[str, Path] = {}
    if canvas is None:
        return images
    with house_style():
        for name, seen in means.items():
            label = labelled(name, panel[name].attrs.get("units", ""))
            label = f"mean {label}" if "time" in panel[name].dims else label
            figure = variable_figure(canvas, seen.mean, label)
            images[name] = save_figure(figure, folder, map_name(name, len(images)))
    return images
