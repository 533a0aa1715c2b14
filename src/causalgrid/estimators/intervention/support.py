"""Whether the data allow a test of an intervention, and the largest one that they do."""

from bisect import bisect_left
from functools import partial

import numpy as np

from causalgrid.arrays import Floats
from causalgrid.estimators.intervention.contrast import Contrast, Runs, effective_size
from causalgrid.estimators.intervention.ratios import Density, Scaling

# Weights can look even only because the runs that would get large ones have not occurred, so the
# size that the model leads one to expect counts too. At 30, the bias was 9 to 14% of the effect.
FEWEST_EFFECTIVE, FEWEST_EXPECTED, FEW = 20, 50, 100
# Longer runs need more, for each of their periods: at 9, the bias was 10%.
EXPECTED_PER_PERIOD = 12
# A multiple's weights fail first in the busiest periods, where it changes most. So it must leave
# this share of them, or FEW: at 50 of 500, the bias was 14%.
SHARE_IF_SCALED = 0.2
# A flexible fit takes up part of a long run's effect: at 2.7, the bias was 13 to 17%.
PERIODS_PER_TERM = 5
# Multiples are tried outwards from 1, in round numbers that a user can copy.
LARGER = np.r_[1001:1010, 1010:1200:10, 1200:2000:50, 2000:5000:250, 5000:10_001:1000] / 1000
SMALLER = np.r_[999:990:-1, 990:800:-10, 800:99:-50] / 1000


def obstacle(contrast: Contrast, is_scaled: bool) -> str:
    """Why there can be no test, if that is so."""
    runs, ratios = contrast.runs, contrast.arms.ratios
    sizes = [effective_size(weights) for weights in contrast.weights]
    if (size := min(sizes)) < FEWEST_EFFECTIVE:
        return (
            f"under '{ratios[sizes.index(size)].name}', the weights leave {size:.1f} effective "
            f"periods of {runs.used.sum():,}, and {FEWEST_EFFECTIVE} are needed"
        )
    if reason := _too_short(runs, contrast.arms.fit.leverage):
        return reason
    needed = _needed(runs, is_scaled)
    for ratio in ratios:
        if (size := runs.expected_size(ratio.log_second_moments)) < needed:
            return (
                f"'{ratio.name}' rests on events too rare to have been seen: the fitted model "
                f"leads one to expect {np.floor(size):.0f} effective periods, and "
                f"{needed} are needed"
            )
    return ""


def _needed(runs: Runs, is_scaled: bool = False) -> int:
    if_scaled = min(int(SHARE_IF_SCALED * runs.used.sum()), FEW) if is_scaled else 0
    return max(FEWEST_EXPECTED, EXPECTED_PER_PERIOD * runs.periods, if_scaled)


def _too_short(runs: Runs, leverage: Floats) -> str:
    count, needed = (
        runs.used.sum(),
        np.ceil(PERIODS_PER_TERM * runs.periods * leverage.sum() - 1e-6),
    )
    if count <= _needed(runs):
        return f"there are {count} periods to weight, and over {_needed(runs)} are needed"
    if (eventful := runs.data.periods_with_events) < FEWEST_EFFECTIVE:
        return f"only {eventful} of the periods have such events, and {FEWEST_EFFECTIVE} are needed"
    if count < needed:
        return (
            f"there are {count:,} periods to weight, and this duration needs {needed:,.0f}, given "
            "the covariates that change over time"
        )
    return ""


def _is_supported(runs: Runs, family: Scaling | Density, size: float) -> bool:
    needed = _needed(runs, isinstance(family, Scaling))
    return (
        effective_size(runs.weights(family.logs(size))[0]) >= FEWEST_EFFECTIVE
        and runs.expected_size(family.log_second_moments(size)) >= needed
    )


def supported_scales(scaling: Scaling, runs: Runs) -> tuple[float, float] | None:
    """The lowest and the highest multiple of the intensity that can be tested, if any can."""
    if _too_short(runs, scaling.fit.leverage):
        return None

    def farthest(scales: list[float]) -> float:
        count = bisect_left(scales, True, key=lambda one: not _is_supported(runs, scaling, one))
        return [1.0, *scales][count]

    low, high = farthest(SMALLER.tolist()), farthest(LARGER.tolist())
    return (low, high) if low < high else None


def advice(runs: Runs, scales: tuple[float, float] | None, densities: list[Density]) -> str:
    """The largest intervention that can be tested: of the kind that was asked for, if any is."""
    if not scales:
        remedy = "Lower 'periods', or use" if runs.periods > 1 else "Use"
        return f"None of this duration is supported. {remedy} a longer span or a shorter step."
    opening, scale = "The largest intervention that the weights support is", "'scale: [{:g}, {:g}]'"
    if not densities:
        return f"{opening} {scale.format(*scales)}."
    usual = densities[0].fit.totals.mean()
    tried = sorted({float(f"{rate:.2g}") for rate in usual * np.geomspace(1 / 8, 8, 37)})
    low = next(filter(partial(_is_supported, runs, densities[0]), tried), np.inf)
    high = next(filter(partial(_is_supported, runs, densities[1]), tried[::-1]), 0)
    if low < high:
        return f"{opening} 'rate: [{low:g}, {high:g}]'."
    other = f"{scale.format(*scales)}, in place of the density"
    return f"No rise in the rate is supported. {opening} {other}."
