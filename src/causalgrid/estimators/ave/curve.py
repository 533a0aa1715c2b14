"""The average of the cells' fits at each dose: its bands, its support, and tests of it."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import ndtri

from causalgrid.arrays import Floats, Ints
from causalgrid.estimators.ave.cells import Fits
from causalgrid.estimators.design import Design
from causalgrid.inference.result import ALPHA, Z
from causalgrid.inference.spatial import spatial_margins
from causalgrid.parallel.overview import overview

POINTS = 21
# Scheffé: a band this many errors wide holds a whole line, which has two parameters.
WHOLE_LINE = np.sqrt(-2 * np.log(ALPHA))
# Bonferroni: a band this many errors wide holds a curve at all its points.
WHOLE_CURVE = float(ndtri(1 - ALPHA / 2 / POINTS))
# At a dose that under this share of the cells span, the curve is mostly extrapolated.
SUPPORTED = 0.5

Statistic = Callable[[pd.DataFrame], float]


def dose_range(fits: Fits) -> tuple[float, float]:
    used = fits.shares > 0
    return fits.cells["lowest_dose"][used].min(), fits.cells["highest_dose"][used].max()


def average_line(
    design: Design, fits: Fits, guard: bool, doses: Floats
) -> tuple[Floats, Floats, float]:
    """Its value and error at each dose, and how many errors wide a band for all of it is."""
    used = fits.shares > 0
    shares, cells = fits.shares[used], {name: values[used] for name, values in fits.cells.items()}
    centre = shares @ cells["mean_dose"]
    levels = cells["mean_outcome"] + cells["effect"] * (centre - cells["mean_dose"])
    ave = shares @ levels + fits.effect * (doses - centre)
    from_slope = fits.test.error * (doses - centre)
    # The LSCM test is about these cells, whose level is known; only the slope is in doubt.
    if not (guard and np.isfinite(fits.test.error)):
        return ave, np.abs(from_slope), Z
    errors = np.zeros(len(used))
    errors[used] = shares * (levels - shares @ levels)
    places = None if design.coordinates is None else design.coordinates[used]
    level = spatial_margins(errors[used], shares, places).half_width / Z
    slopes = shares * (cells["effect"] - fits.effect)
    together = errors[used] @ slopes / (np.linalg.norm(errors) * np.linalg.norm(slopes) or 1)
    variance = level**2 + 2 * together * level * from_slope + from_slope**2
    return ave, np.sqrt(np.maximum(variance, 0)), WHOLE_LINE


def curve_frame(
    fits: Fits, doses: Floats, ave: Floats, error: Floats, whole: float
) -> pd.DataFrame:
    bands = (ave + k * error for k in (-Z, Z, -whole, whole))
    cells = support(fits, doses)
    is_thin = cells < SUPPORTED * np.count_nonzero(fits.shares)
    columns = zip(_COLUMNS, [doses, ave, *bands, cells, is_thin], strict=True)
    return pd.DataFrame(dict(columns), copy=False)


_BANDS = "low", "high", "simultaneous_low", "simultaneous_high"
_COLUMNS = "dose", "ave", *_BANDS, "cells", "extrapolated"


def multiplied(frame: pd.DataFrame, fits: Fits, design: Design) -> pd.DataFrame:
    """From a line in logs, the curve that gives the cells used their mean at their own doses."""
    used, columns = fits.shares > 0, ["ave", *_BANDS]
    seen, cells = overview(design.outcome).mean[used], fits.cells
    # Each cell's doses are taken to lie at its two ends, which for a 0/1 treatment is so.
    low, high, mean = (cells[f"{name}_dose"][used] for name in ("lowest", "highest", "mean"))
    at_high = (mean - low) / (high - low)
    factor = 1 - at_high + at_high * np.exp(fits.effect * (high - low))
    first = np.mean(seen / factor * np.exp(fits.effect * (frame["dose"][0] - low)))
    return frame.assign(**first * np.exp((frame[columns] - frame["ave"][0]).clip(upper=50)))


def support(fits: Fits, doses: Floats) -> Ints:
    """How many of the cells used have doses from below to above each of these."""
    used = fits.shares > 0
    lows, highs = (np.sort(fits.cells[end][used]) for end in ("lowest_dose", "highest_dose"))
    return np.searchsorted(lows, doses, "right") - np.searchsorted(highs, doses)


def thin_ends(fits: Fits, contrast: tuple[float, float]) -> str:
    """A sentence, if the effect is taken at a dose that most cells never had."""
    used, counts = np.count_nonzero(fits.shares), support(fits, np.array(contrast))
    if counts.min() >= SUPPORTED * used:
        return ""
    return (
        f"The doses of only {counts.min():,} of the {used:,} cells used span "
        f"{contrast[counts.argmin()]:.3g}, an end of the contrast; the rest are extrapolated to it."
    )


def statistics(statistic: Statistic, doses: Floats, curves: Floats) -> Floats:
    """Of each of the (draw, dose) curves."""
    frames = (pd.DataFrame({"dose": doses, "ave": curve}) for curve in curves)
    return np.array([statistic(frame) for frame in frames], float)
