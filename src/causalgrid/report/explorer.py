"""The data behind the page's interactive map, small enough to travel inside it."""

import zlib
from base64 import b64encode
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps

from causalgrid.analyses.summary import Summary
from causalgrid.arrays import Array, Floats, Ints
from causalgrid.panel.periods import period_labels
from causalgrid.parallel.overview import means_over
from causalgrid.report.facts import labelled
from causalgrid.report.maps import DIVERGING, SEQUENTIAL, Canvas, colour_limits, scale_bar_km
from causalgrid.report.style import MISSING
from causalgrid.results import HEADLINE

MOST_CELLS = 20_000
MOST_VALUES = 3_000_000  # at under 2.7 bytes each in the page
PIXELS_ALONG = 900
COLOURS = 64


@dataclass(frozen=True)
class _Merging:
    label: Ints  # (cell,): the merged cell that it is part of
    members: Any  # sparse (merged cell, cell), or None if none are merged

    def of(self, values: Array) -> Floats:
        """(period, merged cell), from (period, cell)."""
        return (
            np.asarray(values, float) if self.members is None else means_over(self.members, values)
        )


def explorer(
    panel: xr.Dataset,
    names: list[str],
    canvas: Canvas | None,
    analyses: dict[str, tuple[Summary, xr.Dataset]],
) -> dict[str, Any]:
    """Of the variables in `names`, and of each analysis's effects."""
    cells, is_placed = panel.sizes["cell"], canvas is not None
    canvas = canvas or _in_rows(cells)
    rows = sum(panel[name].size // cells for name in names) + 2 * len(analyses)
    merging = _merged(canvas, max(1, min(MOST_CELLS, MOST_VALUES // rows)))
    layers, fits = [], []
    for name in names:
        values = merging.of(panel[name].transpose(..., "cell").data.reshape(-1, cells))
        label = labelled(name, panel[name].attrs.get("units", ""))
        layers.append(_layer(label, values, SEQUENTIAL))
    for name, (summary, fit) in analyses.items():
        both = [fit[f"{r}_effect"].where(fit[f"{r}_used"]).to_numpy() for r in (HEADLINE, "lscm")]
        roles = {
            role: names.index(getattr(summary.analysis, role)) for role in ("treatment", "outcome")
        }
        fits.append(
            {
                "name": name,
                "lag": min(summary.analysis.lags),
                "layer": len(layers),
                **roles,
            }
        )
        for rung, effects in zip((HEADLINE, "lscm"), merging.of(np.array(both)), strict=True):
            layers.append(_layer(f"{name}: effect in the cell ({rung})", effects[None], DIVERGING))

    canvas = canvas.filled_in()
    assert canvas.picture is not None
    picture, km_across = canvas.picture[::-1], canvas.km_across
    every = -(-max(picture.shape) // PIXELS_ALONG)
    picture = np.append(merging.label, -1)[picture[::every, ::every]] + 1
    sizes = np.bincount(merging.label)
    ids = [f"{size:,} merged cells" for size in sizes]
    return {
        "cells": ids if len(sizes) < cells else [f"cell {id}" for id in panel["cell"].to_numpy()],
        "merged": round(cells / len(sizes), 1) if len(sizes) < cells else 0,
        "is_placed": is_placed,
        "periods": period_labels(panel["time"].to_numpy()),
        "width": picture.shape[1],
        "height": picture.shape[0],
        "stretch": canvas.stretch,
        "km_across": km_across,
        "scale_bar": km_across and scale_bar_km(km_across),
        "picture": _packed(picture.astype("<u2")),
        "layers": layers,
        "fits": fits,
        "missing": MISSING,
        "colours": {
            name: colormaps[name](np.linspace(0, 1, COLOURS), bytes=True)[:, :3].tolist()
            for name in (SEQUENTIAL, DIVERGING)
        },
    }


def _in_rows(cells: int) -> Canvas:
    side = int(np.ceil(cells**0.5))
    picture = np.append(np.arange(cells), [-1] * (-cells % side)).astype(int).reshape(-1, side)
    row, column = np.divmod(np.arange(cells), side)
    return Canvas(1.0 * column, -1.0 * row, None, picture[::-1])


def _merged(canvas: Canvas, most: int) -> _Merging:
    """Into squares, as small as leaves no more than `most`."""
    cells = len(canvas.x)
    if cells <= most:
        return _Merging(np.arange(cells), None)
    from scipy.sparse import csr_array  # here, because few studies need it

    x, y = canvas.x - canvas.x.min(), canvas.y - canvas.y.min()
    side = max(x.max(), y.max(), 1e-9) / (8 * most**0.5)
    while True:
        squares = (x // side).astype(int) * int(y.max() // side + 1) + (y // side).astype(int)
        is_taken = np.bincount(squares) > 0
        if is_taken.sum() <= most:
            label = (np.cumsum(is_taken) - 1)[squares]
            return _Merging(label, csr_array((np.ones(cells), (label, np.arange(cells)))))
        side *= max(1.05, (is_taken.sum() / most) ** 0.5)


def _layer(label: str, values: Floats, colours: str) -> dict[str, Any]:
    """In half precision, from 0 or the least value. A power of 2 scales it, so counts are exact."""
    values = np.where(np.isfinite(values), values, np.nan)
    low, high = (np.nan_to_num(end.reduce(values, axis=None)) for end in (np.fmin, np.fmax))
    offset = low if low > high - low else 0.0
    scale = 2.0 ** (np.frexp(max(high - offset, offset - low))[1] - 15)
    return {
        "label": label,
        "rows": len(values),
        "offset": float(offset),
        "scale": float(scale),
        "limits": [float(limit) for limit in colour_limits(values, colours)],
        "colours": colours,
        "values": _packed(((values - offset) / scale).astype("<f2")),
    }


def _packed(values: np.ndarray) -> str:
    return b64encode(zlib.compress(values.tobytes(), 3)).decode()
