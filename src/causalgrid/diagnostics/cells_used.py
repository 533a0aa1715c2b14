"""Who identifies the effect: the cells that count, against the rest."""

import numpy as np

from causalgrid.arrays import Bools, Floats
from causalgrid.results import Check

# In standard deviations over all cells.
UNLIKE = 0.5
BEYOND_CHANCE = 3.5


def cells_used_check(means: dict[str, Floats], used: Bools) -> dict[str, Check]:
    """`means` holds each cell's mean treatment, and then those of the other variables."""
    rows, gaps = [], {}
    for name, values in means.items():
        known = ~np.isnan(values)
        inside, outside = values[known & used], values[known & ~used]
        if not len(inside):
            continue
        # By rank too, or a few cities would make every other difference look small.
        ranks = np.searchsorted(np.sort(values[known]), inside, "left") / known.sum()
        ranks = (ranks + np.searchsorted(np.sort(values[known]), inside, "right") / known.sum()) / 2
        spread = values[known].std()
        by_size = (inside.mean() - values[known].mean()) / spread if spread else 0.0
        gap = max(by_size, (ranks.mean() - 0.5) * 12**0.5, key=abs)
        gap = gap if len(outside) else 0.0
        rest = float(outside.mean()) if len(outside) else None
        rows.append({"variable": name, "used": inside.mean(), "rest": rest, "difference_sd": gap})
        # The treatment is bound to differ: cells are left out for never having it.
        if len(rows) > 1 and abs(gap) > max(UNLIKE, BEYOND_CHANCE / len(inside) ** 0.5):
            gaps[name] = rows[-1]
    counted = f"{used.sum():,} of {len(used):,} cells count"
    if not gaps:
        alike = "." if used.all() else ", and they are much like the map as a whole."
        return {"cells_used": Check("pass", counted + alike, rows)}
    name, row = max(gaps.items(), key=lambda pair: abs(pair[1]["difference_sd"]))
    message = (
        f"Only {counted}, and their mean {name} is {row['used']:.3g} against {row['rest']:.3g} in "
        "the rest, so the effect may not hold elsewhere."
    )
    return {"cells_used": Check("warn", message, rows)}
