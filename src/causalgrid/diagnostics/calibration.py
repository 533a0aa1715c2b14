"""What each rung would find on this very design: false alarms, power, and the least effect seen.

The treatment stays as it is. The outcome keeps its cells' levels, its gaps, and all that its cells
share; what is left is shifted in time by new random phases, the same in every cell, which keeps its
dependence over space and time but breaks its tie to the treatment.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from causalgrid.arrays import Floats, inverse
from causalgrid.diagnostics.residualised import without_effect
from causalgrid.estimators.ave.common_factors import find_shared
from causalgrid.estimators.design import Design
from causalgrid.estimators.series import Series
from causalgrid.inference.blocks import compact_blocks
from causalgrid.inference.resampling import Resampling
from causalgrid.inference.result import TestResult
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.progress import progress
from causalgrid.parallel.tally import Tally
from causalgrid.parallel.threads import one_blas_thread
from causalgrid.results import AveFit

POWER = 0.8
POINTS = 41
# With more false alarms than this, what a test finds means nothing.
BROKEN = 0.2
PERMUTATIONS = 199
HALVINGS = 5
# By default, as many panels as hold this many values in all, within these limits.
VALUES = 40_000_000
FEWEST_PANELS, MOST_PANELS = 20, 200
# Panels are tested this many at a time, as a rung may then share its work among them.
BATCH, VALUES_PER_BATCH = 25, 2**23

# From outcomes to their tests, or None for one that cannot be fitted.
Tests = Callable[[list[Floats], Resampling], Sequence[TestResult | None]]


@dataclass(frozen=True)
class Calibration:
    panels: int
    cells: int
    effects: Floats  # that were planted
    power: dict[str, Floats]  # by rung: the share of panels in which each effect is found
    false_alarms: dict[str, float]
    least_effect: dict[str, float | None]  # found with POWER, whichever its sign


def calibrate(
    design: Design,
    fit: AveFit,
    rungs: Mapping[str, Tests],
    panels: int | None,
    resampling: Resampling,
    reported: Mapping[str, float] | None = None,
) -> Calibration:
    """The effect of `fit` is taken out first. `rungs` give each one's tests, and `reported`
    are the widths of their intervals in the study."""
    if panels is None:
        panels = int(np.clip(VALUES // design.outcome.size, FEWEST_PANELS, MOST_PANELS))
    intervals = {rung: np.tile([-np.inf, np.inf], (panels, 1)) for rung in rungs}
    size = int(np.clip(VALUES_PER_BATCH // design.outcome.size, 1, BATCH))
    advance = progress("calibrating", len(firsts := range(0, panels, size)))
    outcomes = _outcomes(without_effect(design, fit), np.random.default_rng([resampling.seed, 1]))
    for first in firsts:
        batch = [*islice(outcomes, min(size, panels - first))]
        draws = replace(resampling, permutations=PERMUTATIONS, seed=resampling.seed + first)
        for rung, tests in rungs.items():
            for panel, test in enumerate(tests(batch, draws), first):
                # A panel with no test raises no alarm, and finds nothing.
                intervals[rung][panel] = (test and test.ci()) or (-np.inf, np.inf)
        advance()

    # These panels have one effect in all cells. Where effects differ, the real interval is wider.
    for rung, limits in intervals.items():
        usual = np.median(limits[:, 1] - limits[:, 0])
        if 0 < usual < (width := (reported or {}).get(rung, 0)) < np.inf:
            limits *= width / usual

    # Planting an effect moves every rung's interval by just that much, so none is fitted again.
    least = {rung: _least_effect(*limits.T) for rung, limits in intervals.items()}
    effects = np.linspace(-1.5, 1.5, POINTS) * (least[fit.method] or 1)
    power = {
        rung: ((limits[:, :1] + effects > 0) | (limits[:, 1:] + effects < 0)).mean(axis=0)
        for rung, limits in intervals.items()
    }
    false_alarms = {
        rung: float(np.mean((v[:, 0] > 0) | (v[:, 1] < 0))) for rung, v in intervals.items()
    }
    least |= {rung: None for rung, share in false_alarms.items() if share > BROKEN}
    return Calibration(panels, len(design.cells), effects, power, false_alarms, least)


def _least_effect(low: Floats, high: Floats) -> float | None:
    least = max(np.quantile(limit, POWER, method="higher") for limit in (-low, high))
    return float(least) if 0 < least < np.inf else None


def _outcomes(design: Design, rng: np.random.Generator) -> Iterator[Floats]:
    """Outcomes like the study's, on which the treatment has no effect."""

    def split(series: Series) -> Tally:
        net = shared.remove(series)
        # New phases spread the noise over all periods, of which the fit then takes its share again.
        size = np.sqrt((len(series.outcome) - 1) / np.maximum(net.freedom, 1))
        weight = inverse(net.x.squares, net.x.squares > 0)
        parts = {
            "kept": series.outcome - net.y.values,
            "noise": size * net.y.values,
            "dose": net.x.values,
        }
        return Tally({name: values.T for name, values in parts.items()} | {"weight": weight})

    with one_blas_thread():
        # A faint factor is mostly noise. Were it kept, its chance tie to the dose would be too.
        shared = find_shared(design, clear_only=True)
        parts = over_cells(split, "calibrating", series=design.series).cells
    periods = len(design.steps)
    spectrum = _untied(
        np.fft.rfft(parts["noise"]), np.fft.rfft(parts["dose"]), parts["weight"], design.coordinates
    )
    kept, noise = (
        np.ascontiguousarray(v.T) for v in (parts["kept"], np.fft.irfft(spectrum, periods))
    )
    apart = np.subtract.outer(np.arange(periods), np.arange(periods))
    while True:
        phases = np.exp(2j * np.pi * rng.random(spectrum.shape[1]))
        if periods % 2 == 0:
            phases[-1] = np.sign(phases[-1].real)
        # All cells get the same phases, so one matrix stands for a transform of each.
        with one_blas_thread():
            outcome = np.fft.irfft(phases, periods)[apart] @ noise
        yield np.add(outcome, kept, out=outcome)


def _untied(
    noise: np.ndarray, dose: np.ndarray, weight: Floats, places: Floats | None
) -> np.ndarray:
    """The (cell, frequency) noise, with its ties to the dose cut back to the size of chance.

    Feedback and delayed effects tie the two at some lag, which new phases would move to lag 0.
    """
    counted = weight > 0
    if not counted.any():  # as when all treated cells start together
        return noise
    block = np.arange(counted.sum())
    if places is not None:
        marks = np.column_stack([weight, np.linalg.norm(noise, axis=1)])
        block = compact_blocks(places[counted], HALVINGS, marks[counted])
    products = dose[counted].conj() * noise[counted] * weight[counted, None]
    tie = products.sum(axis=0)
    by_block = np.zeros((block.max() + 1, len(tie)), complex)
    np.add.at(by_block, block, products - tie / len(products))
    chance = np.linalg.norm(by_block, axis=0)
    is_real = np.abs(tie) > 2 * chance
    power = np.einsum("c,cf->f", weight, np.abs(dose) ** 2)
    return noise - dose * tie * (1 - chance * inverse(np.abs(tie), is_real)) * inverse(
        power, is_real
    )
