"""With a few treated cells, controls take their place in turn (Abadie et al., 2010).

Residuals cannot show the noise of so few cells, so it is read from cells like them.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from causalgrid.arrays import Floats, Ints, inverse
from causalgrid.errors import CausalgridError
from causalgrid.estimators.did.contrast import Fitted
from causalgrid.estimators.did.inference import Inference, correlation_of, event_table
from causalgrid.estimators.did.sample import Sample
from causalgrid.inference.blocks import order_by
from causalgrid.inference.result import ALPHA, TAILS, TIE, TestResult, Z
from causalgrid.results import format_p

MOST_TREATED = 4
FEWEST_CONTROLS = 19  # with fewer, no p-value reaches 0.05
MOST_PLACEBOS = 99
MOST_CONTROLS = 200  # in each placebo's fit
# A cell's own noise is shrunk to that of all cells, which counts as this many periods.
PRIOR_PERIODS = 2


def needs_placebos(sample: Sample) -> bool:
    treated = sample.adopts.sum()
    return bool(treated <= MOST_TREATED and len(sample.onset) - treated >= FEWEST_CONTROLS)


def from_placebos(fitted: Fitted, fit: Callable[[Sample], Fitted], with_events: bool) -> Inference:
    def estimates(one: Fitted) -> tuple[float, dict[int, float]]:
        events = one.events() if with_events else ()
        return one.headline.effect, {age: contrast.effect for age, contrast in events}

    sample, (effect, events) = fitted.sample, estimates(fitted)
    noise, shares = _noise(sample), fitted.headline.shares.sum(axis=0)
    treated = _in_order(sample, np.flatnonzero(sample.adopts))
    rows, scales = [], []
    for pretended, cells in _placebos(sample, treated):
        with suppress(CausalgridError):  # as where the stand-ins have gaps; the rest are counted
            headline, by_age = estimates(fit(pretended))
            rows.append([headline, *(by_age.get(age, np.nan) for age in events)])
            scales.append(np.sqrt(shares**2 @ noise / (shares[treated] ** 2 @ noise[cells])))
    raw = np.reshape(rows, (len(rows), 1 + len(events)))
    draws = raw * np.array(scales)[:, None]
    half = np.array([_reach(column, ALPHA) for column in np.abs(draws).T])

    # The largest of the standardised estimates is ranked likewise. The real one is among those
    # that set the scale, or it alone would be measured against others' sizes.
    is_tested, found = np.isfinite(half[1:]), np.array([*events.values()])
    is_before, others = np.array([*events]) < 0, np.nan_to_num(draws[:, 1:])
    band, p_value = np.full(len(events), np.nan), None
    if is_tested.any():
        squares = np.sum(others**2, axis=0)
        apart = np.abs(others) / np.sqrt((squares - others**2) / (len(rows) - 1)).clip(1e-150)
        spread = np.sqrt(squares / len(rows)).clip(1e-150)
        band = np.maximum(_reach(apart[:, is_tested].max(axis=1), ALPHA) * spread, half[1:])
        if (before := is_tested & is_before).any():
            p_value = _rank(apart[:, before].max(axis=1), np.max(np.abs(found / spread)[before]))

    test = TestResult(
        note=f"No test: it needs {FEWEST_CONTROLS} placebos; {len(rows)} were fitted."
    )
    if np.isfinite(half[0]):
        sizes = np.abs(draws[:, 0])
        tail, reaches = _rank(sizes, abs(effect)) / 2, [_reach(sizes, 2 * one) for one in TAILS]
        limits = {t: (effect - r, effect + r) for t, r in zip(TAILS, reaches, strict=True)}
        greater, less = (tail, 1 - tail) if effect > 0 else (1 - tail, tail)
        test = TestResult(greater, less, limits, draws[:, 0], draws=len(rows))
    sentence = (
        f"With {len(treated)} treated {'cell' if len(treated) == 1 else 'cells'}, the test ranks "
        f"the estimate among {len(rows)} placebos, each scaled by its cells' earlier noise."
    )
    if test.ci():
        sentence += f" Unscaled, the p-value is {format_p(_rank(np.abs(raw[:, 0]), abs(effect)))}."
    return Inference(
        test,
        float(raw[:, 0].std()) if test.ci() else None,
        "placebo",
        sentence,
        event_table(events, half[1:], band),
        p_value,
        correlation_of(np.nan_to_num(draws).T) * np.outer(half, half) / Z**2,
        placebos=draws[:, 0],
        is_noisier=min(scales, default=0) > 1,
    )


def _rank(sizes: Floats, size: float) -> float:
    return float((1 + np.sum(sizes >= size * (1 - TIE))) / (1 + len(sizes)))


def _reach(sizes: Floats, level: float) -> float:
    """Beyond this, an estimate's rank is significant."""
    sizes = np.sort(sizes[np.isfinite(sizes)])
    allowed = int(level * (len(sizes) + 1) + TIE)
    return float(sizes[-allowed]) if allowed else np.nan


def _noise(sample: Sample) -> Floats:
    """(cell,): the variance of its changes before any is treated, about the mean change."""
    changes = np.diff(sample.design.outcome[: sample.onset.min()], axis=0)
    known = np.isfinite(changes)
    counts = known.sum(axis=1, keepdims=True)
    means = np.nansum(changes, axis=1, keepdims=True) * inverse(counts, counts > 0)
    squares = np.nansum((changes - means) ** 2, axis=0)
    pooled = squares.sum() / max(known.sum(), 1) or 1
    return (squares + PRIOR_PERIODS * pooled) / (known.sum(axis=0) + PRIOR_PERIODS)


def _in_order(sample: Sample, cells: Ints) -> Ints:
    """One that owes nothing to the cells' ids or rows, nor to treated outcomes."""
    untreated = np.nan_to_num(sample.design.outcome[:, cells]) * (sample.ages[:, cells] < 0)
    places = sample.design.coordinates
    marks = [sample.onset[cells], *untreated, *(() if places is None else places[cells].T)]
    return cells[order_by(np.column_stack(marks))]


def _placebos(sample: Sample, treated: Ints) -> Iterator[tuple[Sample, Ints]]:
    """The controls alone, some with the treated cells' onsets and weights; and which those are."""
    rng = np.random.default_rng(sample.analysis.seed)
    controls = rng.permutation(_in_order(sample, np.flatnonzero(~sample.adopts)))
    for chosen in _stand_ins(sample.design.coordinates, treated, controls, rng):
        others = controls[~np.isin(controls, chosen)][:MOST_CONTROLS]
        part = sample.in_cells(np.concatenate([chosen, others]))
        like = np.concatenate([treated, others])
        design = replace(part.design, weights=sample.weights[like])
        onset, is_dated = sample.onset[like], sample.is_dated[like]
        yield replace(part, design=design, onset=onset, is_dated=is_dated), chosen


def _stand_ins(
    places: Floats | None, treated: Ints, controls: Ints, rng: np.random.Generator
) -> Iterator[Ints]:
    """On a map they lie as the treated do, since neighbours' noise does not average out."""
    for anchor in controls[:MOST_PLACEBOS]:
        chosen = [anchor]
        for cell in treated[1:]:
            free = controls[~np.isin(controls, chosen)]
            if places is None:
                chosen.append(rng.choice(free))
                continue
            wanted = np.linalg.norm(places[treated[: len(chosen)]] - places[cell], axis=1)
            apart = np.linalg.norm(places[free, None] - places[chosen], axis=2)
            chosen.append(free[np.abs(apart - wanted).sum(axis=1).argmin()])
        yield np.array(chosen)
