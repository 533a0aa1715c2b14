"""The look that all figures share, and how they are saved."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from causalgrid.atomic import atomic
from causalgrid.report.fonts import font_families
from causalgrid.report.layout import figure_files

# From Okabe and Ito's palette, which readers with colour blindness can tell apart.
BLUE, VERMILION, GREY = "#0072B2", "#D55E00", "#8c8c8c"
MISSING = "#b8b8b8"
WIDTH = 9.0
DOTS_PER_INCH = 130


@contextmanager
def house_style() -> Iterator[None]:
    settings: Any = {
        "font.family": font_families(),
        "font.size": 9,
        "axes.titlesize": 10,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "text.parse_math": False,  # a name with dollar signs is text
        "pdf.fonttype": 42,
    }
    with mpl.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


class Picture(Figure):
    """A figure that shows itself in a notebook, and keeps the house style wherever it is saved."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with house_style():
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        self.savefig(file := BytesIO(), format="png")
        return file.getvalue()


def new_figure(height: float, width: float = WIDTH) -> Picture:
    return Picture((width, height), DOTS_PER_INCH, layout="constrained")


def save_figure(figure: Figure, folder: Path, name: str) -> Path:
    """As PNG and as PDF. The first's path is returned."""
    # Laid out here, once: saving would do it for each format, and draw it twice to do so.
    if engine := figure.get_layout_engine():
        FigureCanvasAgg(figure)
        engine.execute(figure)
    figure.set_layout_engine(None)
    for kind, file in figure_files(name).items():
        with atomic(folder / file) as draft:
            # With no date in it, the same figure is the same file.
            figure.savefig(draft, metadata={"CreationDate": None} if kind == "pdf" else {})
    return folder / figure_files(name)["png"]
