"""What stands to be lost, beside an outcome that can happen only once in a place."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xarray as xr

from causalgrid.arrays import Array
from causalgrid.errors import CausalgridError, listing
from causalgrid.parallel.streaming import thinned

MOST_COMPARED = 2**18  # values
ROUNDING = 1e-6  # of what stands, as a file may hold single precision


class AtRisk(NamedTuple):
    """Both are (period, cell)."""

    lost: Array
    standing: Array  # at the period's start
    units: str

    def map(self, function: Callable[[Array], Array]) -> "AtRisk":
        return AtRisk(function(self.lost), function(self.standing), self.units)


def is_lost_once(panel: xr.Dataset, name: str) -> bool:
    """Whether it is an event raster's loss, or was made from one."""
    return name in panel.variables and bool({"at_risk", "of_loss"} & {*panel.variables[name].attrs})


def at_risk_of(
    panel: xr.Dataset,
    outcome: str,
    series: Callable[[str], Array],
    stated: str | None,
    exposure: str | None,
) -> AtRisk | None:
    """That which is `stated`, or else an event raster's own. `series` gives a variable's array."""
    own = panel.variables[outcome].attrs
    if stated in (None, standing := own.get("at_risk")) and standing == f"{outcome}_at_risk":
        if exposure not in (None, standing):
            return None
        lost = own.get("lost", outcome)
        if absent := [name for name in (lost, standing) if name not in panel.variables]:
            raise CausalgridError(
                f"{outcome!r} is lost only once, and its rate needs {listing(absent)}. Keep that "
                "in the panel, or set 'family: gaussian' for the effect in levels."
            )
        found = AtRisk(series(lost), series(standing), str(panel[standing].attrs.get("units", "")))
        return found if stated or _is_unchanged(series(outcome), found, lost == outcome) else None
    if stated:
        return AtRisk(series(outcome), series(stated), str(panel[stated].attrs.get("units", "")))
    return None


def _is_unchanged(outcome: Array, risk: AtRisk, is_an_amount: bool) -> bool:
    """Attributes outlive arithmetic, so the outcome may since have become its log, say."""
    periods, cells = outcome.shape
    some = thinned(cells, periods, MOST_COMPARED)
    values, lost, standing = (np.asarray(v[:, some], float) for v in (outcome, *risk[:2]))
    if is_an_amount:
        candidates = [(values[:-1], standing[:-1] - standing[1:], standing[:-1])]
    else:
        share = lost / np.where(standing > 0, standing, np.nan)
        candidates = [(values, lost, standing), (values, share, np.ones(share.shape))]
    gaps = [
        (own - expected)[own != 0] / whole[own != 0].clip(1e-300)
        for own, expected, whole in candidates
    ]
    # Where periods are skipped, more goes between two than the first one lost.
    return any(
        not (gap > ROUNDING).any() and 2 * np.sum(gap < -ROUNDING) <= np.sum(~np.isnan(gap))
        for gap in gaps
    )
