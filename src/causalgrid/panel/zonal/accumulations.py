"""Running totals and daily rates, as ERA5 has them, turned into the total of each step."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causalgrid.config.variables import Raster
from causalgrid.errors import CausalgridError
from causalgrid.io.rasters.tiles import Pixels, Tile, Window
from causalgrid.io.stamps import Slices
from causalgrid.panel.zonal.days import MINUTE, read_layers
from causalgrid.panel.zonal.stack import Mosaic, Stack

Terms = list[tuple[tuple[Tile, int], float]]  # stored bands, and the factor of each in a sum


def as_totals(spec: Raster, stack: Stack) -> Stack:
    if spec.accumulation in (None, "as_stored"):
        return stack
    if (slices := stack.slices) is None:
        raise CausalgridError("it has no dates to accumulate over. Remove 'accumulation'.")
    if spec.accumulation == "past_hour":
        return replace(stack, is_total=True)
    if spec.accumulation == "per_day":
        sums = [[(one, days)] for one, days in zip(stack.mosaics, slices.length, strict=True)]
    else:
        slices, sums = _differences(spec, stack.mosaics, slices)
    return replace(stack, mosaics=_summed(sums, spec.nodata), slices=slices, is_total=True)


def _differences(
    spec: Raster, mosaics: list[Mosaic], stamped: Slices
) -> tuple[Slices, list[list[tuple[Mosaic, float]]]]:
    """Each value less the one before it in its day. That of 00:00 closes the day before."""
    stop = stamped.stop
    midnight = np.floor(stop - MINUTE)
    follows = np.append(False, midnight[1:] == midnight[:-1])
    start = np.where(follows, np.roll(stop, 1), midnight)
    # After a gap, as at a file's start, a step is longer. Only a plain sum can use such a step.
    is_regular = stop - start < (stop - start).min() + MINUTE
    used = np.flatnonzero(is_regular | (spec.combined_by == "sum" and not spec.daily))
    sums = [
        [(mosaics[at], 1.0), (mosaics[at - 1], -1.0)] if follows[at] else [(mosaics[at], 1.0)]
        for at in used
    ]
    return Slices(start, stop, stop - start)[used], sums


def _summed(sums: list[list[tuple[Mosaic, float]]], nodata: list[float]) -> list[Mosaic]:
    """One tile for each lattice, with a band for each sum of which it has every term."""
    bands: dict[object, list[Terms]] = defaultdict(list)
    tiles: dict[object, Tile] = {}
    mosaics: list[Mosaic] = []
    for parts in sums:
        by_lattice: dict[object, Terms] = defaultdict(list)
        for mosaic, factor in parts:
            for layer in mosaic:
                by_lattice[layer[0].lattice].append((layer, factor))
        mosaics.append([])
        for lattice, terms in by_lattice.items():
            if len(terms) != len(parts):
                continue
            if lattice not in tiles:
                tiles[lattice] = _summing(terms[0][0][0], bands[lattice], nodata)
            mosaics[-1].append((tiles[lattice], len(bands[lattice])))
            bands[lattice].append(terms)
    return mosaics


def _summing(model: Tile, sums: list[Terms], nodata: list[float]) -> Tile:
    def read(bands: Sequence[int], window: Window) -> Pixels:
        layers = list(dict.fromkeys(layer for band in bands for layer, _ in sums[band]))
        values = read_layers(layers, window, {tile: nodata for tile, _ in layers})
        stored = dict(zip(layers, values, strict=True))
        result = np.zeros((len(bands), *values.shape[1:]))
        for total, band in zip(result, bands, strict=True):
            for layer, factor in sums[band]:
                total += factor * stored[layer]
        return result, ~np.isnan(result)

    return replace(model, read=read)
