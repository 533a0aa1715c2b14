"""Who identifies the effect: the cells that count, against the rest."""

from typing import Any

import numpy as np

from causalgrid.arrays import Bools, Floats
from causalgrid.results import Check

# In standard deviations over all cells.
UNLIKE = 0.5
# Amounts are also unlike where they differ this many times from those of a rest of this share.
TIMES, LEAST_REST = 3, 0.1


def cells_used_check(means: dict[str, Floats], used: Bools) -> dict[str, Check]:
    """`means` holds each cell's mean treatment, and then those of the other variables."""
    rows: list[dict[str, Any]] = []
    gaps = {}  # 1 is unlike
    for number, (name, values) in enumerate(means.items()):
        known = ~np.isnan(values)
        inside, outside = values[known & used], values[known & ~used]
        if not len(inside):
            continue
        # By rank too, or a few cities would make every other difference look small.
        ranks = np.searchsorted(np.sort(values[known]), inside, "left") / known.sum()
        ranks = (ranks + np.searchsorted(np.sort(values[known]), inside, "right") / known.sum()) / 2
        spread = values[known].std()
        by_size = (inside.mean() - values[known].mean()) / spread if spread else 0.0
        gap = max(by_size, (ranks.mean() - 0.5) * 12**0.5, key=abs) if len(outside) else 0.0
        rest = float(outside.mean()) if len(outside) else None
        rows.append({"variable": name, "used": inside.mean(), "rest": rest, "difference_sd": gap})
        # The treatment is bound to differ: cells are left out for never having it.
        if number and rest is not None:
            low, high = sorted([inside.mean(), rest])
            is_amount = values[known].min() >= 0 and len(outside) >= LEAST_REST * known.sum()
            gaps[len(rows) - 1] = max(abs(gap) / UNLIKE, 1.01 * (is_amount and high > TIMES * low))
    counted = f"{used.sum():,} of {len(used):,} cells count"
    if not gaps:
        return {"cells_used": Check("pass", f"{counted}.", rows)}
    row = rows[worst := max(gaps, key=gaps.__getitem__)]
    seen = (
        f"their mean {row['variable']} is {row['used']:.3g} against {row['rest']:.3g} in the rest"
    )
    if gaps[worst] > 1:
        message = f"Only {counted}, and {seen}, so the effect may not hold elsewhere."
        return {"cells_used": Check("warn", message, rows)}
    message = (
        f"{counted}. Where they differ most, {seen}, which puts them "
        f"{abs(row['difference_sd']):.2f} standard deviations from the map as a whole."
    )
    return {"cells_used": Check("pass", message, rows)}
