"""The look that all figures share, and how they are saved."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from causalgrid.atomic import atomic
from causalgrid.report.fonts import font_families
from causalgrid.report.layout import figure_files

# From Okabe and Ito's palette, which readers with colour blindness can tell apart.
BLUE, VERMILION, GREY = "#0072B2", "#D55E00", "#8c8c8c"
MISSING = "#b8b8b8"
# In inches. A narrow figure is legible on a phone, where the page cuts a wide one into its halves.
WIDTH, NARROW = 9.0, 5.2
DOTS_PER_INCH = 130
# A colour's squared error times the root of its pixels: one step in a channel, over 200 x 200.
UNSEEN = 200


@contextmanager
def house_style() -> Iterator[None]:
    settings: Any = {
        "font.family": font_families(),
        "font.size": 9,
        "axes.titlesize": 10,
        "axes.titley": 1.0,  # or else each drawing measures every tick to place the title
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


def halves(figure: Figure) -> list[Axes]:
    """Two axes, each with all its labels on its own side of the middle."""
    return [half.subplots() for half in figure.subfigures(1, 2, squeeze=False)[0]]


def key_above(axes: Axes) -> None:
    labels = axes.get_legend_handles_labels()[1]
    columns = int(np.clip(54 // (max(map(len, labels), default=0) + 6), 1, 3))
    axes.legend(ncols=columns, loc="lower center", bbox_to_anchor=(0.5, 1), columnspacing=1)


def save_figure(figure: Figure, folder: Path, name: str) -> Path:
    """As PNG and as PDF. The first's path is returned."""
    # Laid out here, once: saving would do it for each format, and draw it twice to do so.
    canvas, files = FigureCanvasAgg(figure), figure_files(name)
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)
    canvas.draw()
    with atomic(folder / files["png"]) as draft:
        image = _with_a_palette(np.asarray(canvas.buffer_rgba()))
        image.save(draft, "PNG", dpi=(DOTS_PER_INCH, DOTS_PER_INCH))
    with atomic(folder / files["pdf"]) as draft:
        # With no date in it, the same figure is the same file.
        figure.savefig(draft, metadata={"CreationDate": None})
    return folder / files["png"]


def _with_a_palette(rgba: np.ndarray) -> Image.Image:
    """Its file is a third of the size, and is written sooner.

    Pillow's quick way would merge white with pale shading. Here, common colours stay exact.
    """
    pixels = rgba.view(np.uint32).ravel()
    starts = np.flatnonzero(np.append(True, pixels[1:] != pixels[:-1]))
    lengths = np.diff(starts, append=len(pixels))
    distinct, of_run = np.unique(pixels[starts], return_inverse=True)
    colours = distinct.view(np.uint8).reshape(-1, 4)[:, :3]
    channels = np.ascontiguousarray(colours.T, np.float32)
    weights = np.sqrt(np.bincount(of_run, lengths), dtype=np.float32)
    errors, nearest = np.full(len(colours), 1e6, np.float32), np.zeros(len(colours), np.uint8)
    chosen: list[int] = []
    # The colour that is worst served so far joins the palette.
    while len(chosen) < 256 and (worst := weights * errors).max() > UNSEEN:
        apart = ((channels - channels[:, [worst.argmax()]]) ** 2).sum(axis=0)
        nearest[apart < errors], errors = len(chosen), np.minimum(apart, errors)
        chosen.append(int(worst.argmax()))
    image = Image.fromarray(nearest[of_run].repeat(lengths).reshape(rgba.shape[:2]))
    image.putpalette(colours[chosen].tobytes())
    return image
