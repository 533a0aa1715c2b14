"""`report.html`: one page that holds all its figures, and so opens offline."""

from base64 import b64encode
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xarray as xr
from jinja2 import Environment, PackageLoader, StrictUndefined

from causalgrid import layout
from causalgrid.corrections import corrected
from causalgrid.grid import Grid
from causalgrid.inference import ALPHA
from causalgrid.overview import overview_of, overviews_of
from causalgrid.report.facts import panel_sentence, variable_facts
from causalgrid.report.figures import variable_figure
from causalgrid.report.maps import make_canvas
from causalgrid.report.style import house_style, rendered
from causalgrid.results import HEADLINE, RUNGS, format_number, format_p
from causalgrid.summary import Summary

# A ready panel may have hundreds of columns. Those of the analyses are always mapped.
MOST_OTHER_MAPS = 9


def render_page(
    title: str,
    summaries: dict[str, Summary],
    panel: xr.Dataset,
    entries: dict[str, Any],
    grid: Grid | None,
) -> str:
    figures = {name: _figures(name) for name in summaries}
    used = [variable for summary in summaries.values() for variable in summary.about["units"]]
    others = [str(name) for name in panel.data_vars if name not in used][:MOST_OTHER_MAPS]
    maps, overviews = {}, overviews_of(panel)
    if canvas := make_canvas(panel, grid):
        with house_style():
            for name in dict.fromkeys([*used, *others]):
                figure = variable_figure(
                    panel[name], overviews.get(name) or overview_of(panel[name]), canvas
                )
                maps[name] = _inline(rendered(figure, "png"))
    templates = Environment(
        loader=PackageLoader("causalgrid.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"count": "{:,}".format, "number": format_number, "p": format_p}
    return templates.get_template("page.html").render(
        title=title,
        summaries=summaries,
        figures=figures,
        corrections=corrected({name: s.headline.p_value for name, s in summaries.items()}),
        sentence=panel_sentence(panel),
        facts=variable_facts(panel, overviews),
        maps=maps,
        entries=entries,
        version=version("causalgrid"),
        RUNGS=RUNGS,
        HEADLINE=HEADLINE,
        ALPHA=ALPHA,
    )


def _figures(name: str) -> dict[str, str]:
    paths = (Path(pattern.format(name=name)) for pattern in layout.FIGURES + layout.OPTIONAL)
    return {
        path.stem: _inline(path.read_bytes())
        for path in paths
        if path.suffix == ".png" and path.exists()
    }


def _inline(png: bytes) -> str:
    return "data:image/png;base64," + b64encode(png).decode()
