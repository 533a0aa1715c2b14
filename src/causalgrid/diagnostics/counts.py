"""Whether the outcome calls for an effect that multiplies."""

import numpy as np

from causalgrid.parallel.overview import Overview
from causalgrid.results import AveFit, Check

# It does if the largest tenth of the cells used hold this share of an outcome from 0.
HELD, FEWEST_CELLS = 0.5, 20


def counts_check(outcome: str, seen: Overview, fit: AveFit) -> dict[str, Check]:
    used = fit.cells["used"].to_numpy()
    if np.nanmin(seen.low) < 0 or seen.is_binary or used.sum() < FEWEST_CELLS:
        return {}
    means = np.sort(np.nan_to_num(seen.mean[used]))
    if (share := means[-(len(means) // 10) :].sum() / (means.sum() or 1)) < HELD:
        return {}
    message = (
        f"A tenth of the cells used hold {share:.0%} of {outcome}, so they decide an effect in "
        "levels, and a common trend that multiplies it can pass for one. For a percentage, "
        "set 'family: poisson'."
    )
    return {"family": Check("warn", message)}
