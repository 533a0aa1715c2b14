"""The data behind the page's interactive map, small enough to travel inside it."""

import json
import zlib
from base64 import b64encode
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib import colormaps

from causalgrid.analyses.summary import Summary
from causalgrid.arrays import Array, Floats, Ints
from causalgrid.panel.periods import period_labels
from causalgrid.panel.places import cell_names, place_names
from causalgrid.parallel.overview import means_over
from causalgrid.report.facts import labelled
from causalgrid.report.maps import DIVERGING, SEQUENTIAL, Canvas, colour_limits
from causalgrid.report.style import MISSING
from causalgrid.results import HEADLINE

MOST_CELLS, MOST_LISTED, MOST_TOWNS = 20_000, 3_500, 5_000
MOST_VALUES = 3_000_000  # at under 2.7 bytes each in the page
MANY_ANALYSES = 10  # past which it gets half as many, to leave room for their figures
RUNGS = HEADLINE, "lscm"
PIXELS_ALONG = 900
COLOURS = 64


@dataclass(frozen=True)
class _Merging:
    label: Ints  # (cell,): the merged cell that it is part of, or -1 if it is left out
    members: Any  # sparse (merged cell, cell), or None if none are merged

    @property
    def is_mean(self) -> bool:
        return self.members is not None

    def of(self, values: Array) -> Floats:
        """(period, merged cell), from (period, cell)."""
        if self.is_mean:
            return means_over(self.members, values)
        return np.asarray(values[:, np.flatnonzero(self.label >= 0)], float)


def explorer(
    panel: xr.Dataset,
    names: list[str],
    canvas: Canvas | None,
    analyses: dict[str, tuple[Summary, xr.Dataset]],
) -> dict[str, Any]:
    """Of the variables in `names`, and of each analysis's effects.

    `named` has the place in it of each cell that a check names, by id.
    """
    cells, ids = panel.sizes["cell"], panel.get_index("cell")
    wanted = [c for one, _ in analyses.values() for k in one.checks.values() for c in k.cells]
    named = {c: at for c, at in zip(wanted, _positions(ids, wanted), strict=True) if at >= 0}
    by_cell = [name for name, (one, _) in analyses.items() if one.analysis.fits_each_cell]
    rows = sum(panel[name].size // cells for name in names) + len(RUNGS) * len(by_cell)
    most = max(1, MOST_VALUES // (rows * (2 if len(analyses) > MANY_ANALYSES else 1)))
    if canvas:
        merging = _merged(canvas, min(MOST_CELLS, most))
    else:
        merging = _listed(cells, min(MOST_LISTED, most), [*named.values()])
    layers, fits, highest = [], [], 0
    outcome = next((one.analysis.outcome for one, _ in analyses.values()), names[0])
    for name in names:
        values = merging.of(panel[name].transpose(..., "cell").data.reshape(-1, cells))
        layer = _layer(labelled(name, panel[name].attrs.get("units", "")), values, SEQUENTIAL)
        if (labels := panel[name].attrs.get("labels")) and not merging.is_mean:
            layer["labels"] = labels.split("\n")
        layers.append(layer)
        highest = int(np.nansum(values, axis=0).argmax()) if name == outcome else highest
    for name, (summary, fit) in analyses.items():
        roles = summary.analysis.treatments[0], summary.analysis.outcome
        rungs = RUNGS if name in by_cell else ()
        fits.append(
            {
                "name": name,
                "lag": min(summary.analysis.lags),
                "variables": [names.index(role) for role in roles if role in names],
                "effects": [len(layers) + at for at in range(len(rungs))],
                "in_logs": [*map(summary.is_in_logs, rungs)],
            }
        )
        for rung in rungs:
            effects = fit[f"{rung}_effect"].where(fit[f"{rung}_used"]).to_numpy()
            label = (
                f"effect in the cell ({rung}{', log points' if summary.is_in_logs(rung) else ''})"
            )
            layers.append(_layer(label, merging.of(effects[None]), DIVERGING))

    sizes = np.bincount(merging.label[merging.label >= 0])
    places = merging.of(np.array([canvas.x, canvas.y])).T if canvas else None
    titles = _titles(panel, merging, places, canvas and canvas.crs)
    return {
        "cells": _packed(json.dumps(titles).encode()),
        "count": len(sizes),
        "named": {cell: int(merging.label[at]) for cell, at in named.items()},
        "first": int(merging.label[next(iter(named.values()))]) if named else highest,
        "merged": round(cells / len(sizes), 1) if merging.is_mean else 0,
        "left_out": int(cells - sizes.sum()),
        "is_placed": canvas is not None,
        "periods": period_labels(panel["time"].to_numpy()),
        **(_map(canvas.filled_in(), merging) if canvas else {}),
        "layers": layers,
        "fits": fits,
        "missing": MISSING,
        "colours": {
            name: colormaps[name](np.linspace(0, 1, COLOURS), bytes=True)[:, :3].tolist()
            for name in (SEQUENTIAL, DIVERGING)
        },
    }


def _positions(ids: pd.Index, wanted: list[str]) -> Ints:
    """-1 for a text that is no id."""
    if ids.dtype.kind in "iuf":
        return ids.get_indexer(pd.Index(pd.to_numeric(wanted, errors="coerce")))
    return ids.astype(str).get_indexer(pd.Index(wanted))


def _titles(panel: xr.Dataset, merging: _Merging, places: Floats | None, crs: Any) -> list[str]:
    if merging.is_mean and places is not None:
        pairs = zip(np.bincount(merging.label), place_names(places, crs), strict=True)
        return [f"{size:,} merged cells" + (where and f" ({where})") for size, where in pairs]
    names = cell_names(panel["cell"].to_numpy()[merging.label >= 0], places, crs, panel)
    return [name if name[:1].isalpha() else f"cell {name}" for name in names]


def _map(canvas: Canvas, merging: _Merging) -> dict[str, Any]:
    """Places are shares of the map, from its upper left corner."""
    assert canvas.picture is not None
    every = -(-max(canvas.picture.shape) // PIXELS_ALONG)
    picture = np.append(merging.label, -1)[canvas.picture[::-1][::every, ::every]] + 1
    left, right, bottom, top = canvas.frame
    shares = np.array([(canvas.x - left) / (right - left), (top - canvas.y) / (top - bottom)])

    def from_the_top(places: Floats) -> list[list[float]]:
        return np.abs(places - [0, 1]).round(5).tolist()

    lines, towns = [], []
    if marks := canvas.landmarks_in_cells:
        for line in marks.lines:
            breaks = np.flatnonzero(np.isnan(line.points[:, 0]))
            parts = (part[np.isfinite(part[:, 0])] for part in np.split(line.points, breaks))
            lines += [{"label": line.label, "points": from_the_top(p)} for p in parts if len(p) > 1]
        pairs = zip(marks.names, from_the_top(marks.places[:MOST_TOWNS]), strict=False)
        towns = [[name, *place] for name, place in pairs]
    return {
        "width": picture.shape[1],
        "height": picture.shape[0],
        "stretch": canvas.stretch * (right - left) / (top - bottom) * len(picture) / len(picture.T),
        "km_across": canvas.km_across,
        "picture": _packed(picture.astype("<u2").tobytes()),
        "centres": _packed(merging.of(shares).T.astype("<f4").tobytes()),
        "lines": lines,
        "towns": towns,
    }


def _listed(cells: int, most: int, named: list[int]) -> _Merging:
    """With no places, a mean of several cells would stand for nothing: the first are kept."""
    is_kept = np.arange(cells) < most
    is_kept[named] = True
    return _Merging(np.where(is_kept, np.cumsum(is_kept) - 1, -1), None)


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
        "extremes": [float(low), float(high)],
        "has_gaps": bool(np.isnan(values).any()),
        "is_effect": colours == DIVERGING,
        "labels": [],
        "colours": colours,
        "values": _packed(((values - offset) / scale).astype("<f2").tobytes()),
    }


def _packed(content: bytes) -> str:
    return b64encode(zlib.compress(content, 3)).decode()
