"""A permutation test whose draws are costly, so that it makes no more of them than it needs.

Each draw is a rough value, known for all draws at no cost, plus a part that needs a refit.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from causalgrid.arrays import Floats, Ints
from causalgrid.inference.result import TestResult, excess_over, permutation_test

FIRST_DRAWS = 20
# Besag and Clifford (1991): stop once this many draws lie on each side of the estimate...
ON_EACH_SIDE = 10
# ...but only this early, so that a p-value near 5% always rests on all the draws.
LATEST_STOP = 150
# No refit is taken to move a draw by more than this many times the most that any has.
MARGIN = 3


def sequential_test(
    estimate: float,
    own: float,
    rough: Floats,
    carried: Floats,
    first: Floats,
    refit: Callable[[Ints], Floats],
) -> TestResult:
    """`own` is the estimate's costly part; `first` and `refit` give those of draws.

    `carried` is as in `permutation_test`.
    """
    if not len(rough):
        return permutation_test(estimate, rough, carried)
    # Draws that are not refitted borrow the parts of the first ones, which keeps their spread.
    parts, is_known = np.resize(first, len(rough)), np.arange(len(rough)) < len(first)
    while True:
        stop = _stop(excess_over(estimate, rough + parts))
        margin = MARGIN * max(abs(own), np.abs(parts).max())
        doubtful = np.flatnonzero(~is_known & (np.abs(excess_over(estimate, rough)) < margin))
        if not (doubtful < stop).any():
            break
        # Some beyond the likely stop, since each further round waits for all the cells.
        doubtful = doubtful[doubtful < 1.5 * stop]
        parts[doubtful], is_known[doubtful] = refit(doubtful), True

    test = permutation_test(estimate, rough + parts, carried)
    note = f"The learner was refitted in {is_known[:stop].sum():,} draws"
    if stop == len(rough):
        note += f" of {stop:,}; the others were too far from the estimate for that to matter."
        return replace(test, note=test.note or ("" if is_known.all() else note))
    early = permutation_test(estimate, (rough + parts)[:stop], carried[:stop])
    # The interval must hold 0, as the test that stopped early does not reject it.
    limits = {tail: (min(low, 0), max(high, 0)) for tail, (low, high) in test.limits.items()}
    note = f"The test stopped after {stop} of {len(rough):,} draws, far from significant."
    return TestResult(early.greater, early.less, limits, test.null, test.note or note, stop)


def _stop(excess: Floats) -> int:
    both = np.minimum(np.cumsum(excess <= 0), np.cumsum(excess >= 0))[:LATEST_STOP]
    return int(np.argmax(both >= ON_EACH_SIDE)) + 1 if both[-1] >= ON_EACH_SIDE else len(excess)
