"""Leaving out the observations that a fixed effect fits exactly, as fixest does.

They say nothing of the slopes, but would count as data in the errors (Correia, 2015). They are the
singletons; and for Poisson, the groups whose outcome is always 0.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from causalgrid.arrays import Bools, Floats, Ints, sums_by
from causalgrid.errors import CausalgridError, joined, listing
from causalgrid.estimators.regression.absorbing import Effect
from causalgrid.estimators.regression.sample import Block, Reason, Sample, Work
from causalgrid.parallel.tally import Tally

MOST_NAMED = 5
WORDS = {
    Reason.MISSING: "with missing values",
    Reason.NO_WEIGHT: "with a weight or an exposure of 0",
    Reason.SINGLETON: "alone in a fixed effect",
    Reason.ALL_ZERO: "in a fixed effect whose outcome is always 0",
    Reason.SEPARATED: "whose 0 the regressors predict exactly",
}


@dataclass(frozen=True)
class Census:
    """Of the observations that are used, and of those that are not."""

    counts: Floats  # (profile, period)
    outcomes: Floats  # (profile, period): weighted sums
    exposures: Floats  # (profile, period): weighted sums
    cells: Bools  # (cell,): whether any of its observations is used
    dropped: dict[Reason, int]
    named: dict[Reason, list[str]]  # the groups that were left out

    @property
    def rows(self) -> int:
        return round(self.counts.sum())

    def account(self) -> dict[str, int]:
        return {reason.name.lower(): count for reason, count in self.dropped.items()}

    def sentence(self) -> str:
        parts = []
        for reason, count in self.dropped.items():
            names = (
                f" ({listing(self.named[reason], MOST_NAMED)})" if self.named.get(reason) else ""
            )
            parts.append(f"{count:,} {'row' if count == 1 else 'rows'} {WORDS[reason]}{names}")
        return f"Left out: {joined(parts)}." if parts else ""


def settled(sample: Sample, beside: Work | None = None) -> tuple[Census, Tally]:
    """Leave them out until none is left. The last pass's tally has that of `beside` too."""
    while True:
        tally = sample.over(partial(_count, sample, beside), "counting observations")
        counts, *sums = sample.gathered(tally, "counts")
        outcomes, exposures = sums or (counts, counts)
        if not _mark(sample, counts.copy(), outcomes.copy()):
            break
        sample.changed()
    cells, reasons = np.zeros(sample.data.shape[1], bool), np.zeros(sample.data.shape[1], int)
    cells[tally.cells["cell"]], reasons[tally.cells["cell"]] = (
        tally.cells["is_used"],
        tally.cells["reason"],
    )
    dropped = tally.sums["dropped"] - sample.data.padding * (
        np.arange(len(Reason)) == Reason.MISSING
    )
    lost = {reason: int(dropped[reason]) for reason in WORDS if dropped[reason] > 0}
    named = {reason: [*sample.named.get(reason, ())] for reason in lost}
    if (own := sample.absorbing.of_cells) is not None:
        for reason in lost:
            named[reason][:0] = _names(
                sample, own, [(0, c) for c in np.flatnonzero(reasons == reason).tolist()]
            )
    census = Census(counts, outcomes, exposures, cells, lost, named)
    if census.rows < 3:
        raise CausalgridError(f"Only {census.rows} rows can be used. {census.sentence()}")
    return census, tally


def _count(sample: Sample, beside: Work | None, block: Block) -> Tally:
    counts = [block.used]
    if sample.is_poisson:
        counts += [block.weighted_outcome, block.weighted_exposure]
    tally = sample.by_profile(block, "counts", counts)
    tally.cells.update(cell=block.cells, is_used=block.counts > 0, reason=block.cell_reasons)
    tally.sums["dropped"] = block.dropped
    more = beside(block) if beside else Tally()
    return Tally(tally.cells | more.cells, tally.sums | more.sums)


def _mark(sample: Sample, counts: Floats, outcomes: Floats) -> bool:
    """Mark the shared effects' levels that are fitted exactly. Whether there were any."""
    absorbing, before = sample.absorbing, counts.sum()
    terms = [
        (e, c) for e, c in zip(absorbing.shared, absorbing.levels.codes, strict=True) if e.name
    ]
    left = None
    while left != (left := counts.sum()):
        for effect, codes in terms:
            rows, total = (sums_by(codes.ravel(), v.ravel()) for v in (counts, outcomes))
            tests = {
                Reason.ALL_ZERO: (rows > 0) & (total == 0),
                Reason.SINGLETON: (rows == 1) & (total > 0),
            }
            for reason, is_lost in tests.items():
                if is_lost.any():
                    lost = is_lost[codes] & (counts > 0)
                    sample.reasons[lost], counts[lost], outcomes[lost] = reason, 0, 0
                    sample.named.setdefault(reason, []).extend(_levels(sample, effect, codes, lost))
    return bool(counts.sum() < before)


def _levels(sample: Sample, effect: Effect, codes: Ints, lost: Bools) -> list[str]:
    profiles, periods = np.nonzero(lost)
    first = np.unique(codes[lost], return_index=True)[1]
    cells = sample.absorbing.levels.members[profiles[first]]
    return _names(sample, effect, [*zip(periods[first], cells, strict=True)])


def _names(sample: Sample, effect: Effect, observations: list[tuple[int, int]]) -> list[str]:
    """Only the first few are ever shown, and the others only counted."""
    term = "^".join(effect.grouping.factors).strip() or effect.name
    factors, label = effect.grouping.factors, sample.data.label
    shown = [
        " ".join([term, *(label(n, *at) for n in factors)]) for at in observations[:MOST_NAMED]
    ]
    return shown + [term] * (len(observations) - len(shown))
