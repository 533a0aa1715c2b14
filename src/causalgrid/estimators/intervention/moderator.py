"""The effect for each value of a moderator, which is read in the intervention's first period."""

import numpy as np
import pandas as pd

from causalgrid.arrays import Bools, Ints
from causalgrid.errors import CausalgridError
from causalgrid.estimators.intervention.contrast import Contrast, effective_size, numbers_of
from causalgrid.estimators.intervention.sample import Sample
from causalgrid.estimators.intervention.support import FEWEST_EXPECTED
from causalgrid.inference.result import TestResult

MOST_NUMBERS, MOST_GROUPS = 10, 200


def by_moderator(
    sample: Sample, contrast: Contrast, cells: Bools, is_testable: bool
) -> tuple[pd.DataFrame, float | None]:
    """Effects for one cell and period; and Bonferroni's p-value for each group against the rest."""
    runs, name = contrast.runs, str(sample.analysis.by)
    last = np.flatnonzero(runs.used)
    values = np.broadcast_to(sample.values(name), sample.outcome.shape)
    codes, names = _groups(
        values[np.ix_(cells, last - runs.periods + 1)], name, sample.labels(name)
    )
    slots = ((codes + 1) * len(runs.used) + last).ravel()
    sums, sizes = (
        np.bincount(slots, amounts, (len(names) + 1) * len(runs.used)).reshape(-1, len(runs.used))[
            1:
        ]
        for amounts in (sample.outcome[np.ix_(cells, last + runs.lag)].ravel(), None)
    )
    rows, p_values = [], []
    for group, own, size in zip(names, sums, sizes, strict=True):
        change, other_size = contrast.change(own, size), sizes.sum(axis=0) - size
        effective, others = (_effective(contrast, one) for one in (size, other_size))
        # A group that is there in every period is as well supported as the headline.
        least = min(FEWEST_EXPECTED, _effective(contrast, np.ones(len(size))) * 0.9)
        has_test = is_testable and effective >= least
        test = contrast.test(change) if has_test else TestResult()
        count = size[last].mean()
        about = {"cells": count, "total": change.value * count, "effective_periods": effective}
        rows.append({"group": group} | numbers_of(change.value, test) | about)
        if has_test and others >= least:
            rest = contrast.change(sums.sum(axis=0) - own, other_size)
            p_values.append(contrast.test(change - rest).p_value())
    known = [p_value for p_value in p_values if p_value is not None]
    tests = len(known) if len(names) > 2 else 1
    return pd.DataFrame(rows), min(1.0, tests * min(known)) if known else None


def _effective(contrast: Contrast, sizes: np.ndarray) -> float:
    return min(effective_size(weights * sizes) for weights in contrast.weights)


def _groups(values: np.ndarray, name: str, labels: list[str]) -> tuple[Ints, list[str]]:
    """Codes, with -1 where the moderator is missing, and their names."""
    codes, levels = pd.factorize(values.ravel(), sort=True)
    is_number = not labels and values.dtype.kind in "iuf"
    if is_number and len(levels) > MOST_NUMBERS:
        cuts = np.unique(np.nanquantile(values, [1 / 3, 2 / 3], method="lower"))
        third = np.searchsorted(
            cuts[cuts < levels[-1]] if cuts[0] < levels[-1] else levels[-2:-1], levels
        )
        parts = [levels[third == part] for part in range(third.max() + 1)]
        names = [f"{part[0]:.4g} to {part[-1]:.4g}" for part in parts]
        codes = np.append(third, -1)[codes]
    else:
        names = [labels[int(v)] if labels else f"{v:.15g}" if is_number else str(v) for v in levels]
    if not 2 <= len(names) <= MOST_GROUPS:
        raise CausalgridError(
            f"by: {name!r} makes {len(names):,} groups. Give a variable that makes 2 to "
            f"{MOST_GROUPS}."
        )
    return codes.reshape(values.shape), names
