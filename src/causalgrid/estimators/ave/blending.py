"""A weighted mean of fits, so that the answer moves smoothly from one strategy to the next."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from causalgrid.arrays import inverse
from causalgrid.estimators.ave.cells import Fits, Status, Sum
from causalgrid.estimators.ave.uncertainty import tested
from causalgrid.inference.margins import Margins


class Part(NamedTuple):
    weight: float
    fits: Fits
    reason: str = ""


def blended(parts: list[Part]) -> Fits:
    """It is described as its heaviest part is. A part with no test gives way to those with one."""
    parts = [part for part in parts if part.weight > 0]
    parts = [part for part in parts if part.fits.margins] or parts
    total, main = sum(part.weight for part in parts), max(parts, key=lambda part: part.weight)
    sentences = [main.fits.reason, main.reason]
    if len(parts) == 1:
        return replace(main.fits, reason=" ".join(filter(None, sentences)))
    pairs = [(part.weight / total, part.fits) for part in parts]
    if (rest := 1 - main.weight / total) > 0.005:
        others = {fits.strategy for _, fits in pairs} - {main.fits.strategy}
        other = f"the strategy {min(others)}" if others else "the fit for the other case"
        sentences.append(f"As that is not clear-cut, {other} has {rest:.0%} of the weight.")

    shares = np.sum([weight * fits.shares for weight, fits in pairs], axis=0)
    effects = [weight * fits.shares * np.nan_to_num(fits.cells["effect"]) for weight, fits in pairs]
    own = np.sum(effects, axis=0) * inverse(shares, shares > 0)
    cells = main.fits.cells | {
        "effect": np.where(shares > 0, own, main.fits.cells["effect"]),
        "status": np.where(shares > 0, Status.USED, main.fits.cells["status"]),
    }
    mean = replace(
        main.fits,
        effect=float(sum(weight * fits.effect for weight, fits in pairs)),
        cells=cells,
        shares=shares,
        has_cell_effects=all(fits.has_cell_effects for _, fits in pairs),
        observations=np.max([fits.observations for _, fits in pairs], axis=0),
        scores=np.sum([w * fits.scores for w, fits in pairs if fits.scores is not None], axis=0),
        reason=" ".join(filter(None, sentences)),
        sums={
            terms: _mean([(w, fits.sums[terms]) for w, fits in pairs]) for terms in main.fits.sums
        },
    )
    margins = [(weight, fits.margins) for weight, fits in pairs if fits.margins]
    return tested(mean, Margins.mean(margins)) if margins else mean


def _mean(parts: list[tuple[float, Sum]]) -> Sum:
    margins = [(weight, one.margins) for weight, one in parts if one.margins]
    effect = sum(weight * one.effect for weight, one in parts)
    return Sum(effect, Margins.mean(margins) if len(margins) == len(parts) else None)
