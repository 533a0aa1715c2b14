"""The guard's usual fit: each cell's slope, net of what the cells share."""

from functools import partial

import numpy as np

from causalgrid.arrays import Floats, Ints, dot, inverse
from causalgrid.estimators.ave.cells import Cells, Fits, Status, cell_fits, shares_of, varying
from causalgrid.estimators.ave.common_factors import SPARE_PERIODS, Netted, Shared
from causalgrid.estimators.cell_regression import COLLINEAR
from causalgrid.estimators.design import Design
from causalgrid.estimators.series import Series
from causalgrid.inference.intersection_union import Scores, intersection_union_test
from causalgrid.parallel.chunks import over_cells
from causalgrid.parallel.tally import Tally

# A cell is trimmed if its treatment's sum of squares is under this share of the median cell's.
TRIM_SHARE = 0.25


def guarded_cells(design: Design, shared: Shared) -> Cells:
    """As `cell_fits`, and `lead`: how closely each cell's next treatments follow its residuals."""
    cells = over_cells(partial(_fit_tile, shared), "fitting cells", series=design.series).cells
    used = cells["status"] == Status.USED
    if used.any():
        threshold = TRIM_SHARE * np.median(cells["variation"][used])
        cells["status"][used & (cells["variation"] < threshold)] = Status.TRIMMED
    return cells


def fit_static(design: Design, shared: Shared, cells: Cells, orders: Ints) -> Fits:
    shares = shares_of(design, cells, guard=True)
    effect = float(shares @ cells["effect"])
    scores, parts = partial(_scores, shared, effect), {"series": design.series, "shares": shares}
    test, evidence = intersection_union_test(
        effect, scores, parts, shares, varying(cells), design.places, orders, shared.leverage
    )
    return Fits(
        effect,
        test,
        cells,
        shares,
        len(design.steps),
        shared=shared.names,
        columns=shared.columns,
        evidence=evidence,
        leverage=shared.leverage,
    )


def _fit_tile(shared: Shared, series: Series) -> Tally:
    net = shared.remove(series)
    cells = cell_fits(series.treatment, net.rows, net.x, net.y)
    short = net.freedom < 1 + SPARE_PERIODS + min(0, shared.room)
    cells["status"][short & net.x.varies] = Status.TOO_SHORT

    cells["lead"] = dot(*lead_pair(net))
    return Tally(cells)


def lead_pair(net: Netted) -> tuple[Floats, Floats]:
    """The next two periods' treatment, and what the cell's own slope leaves, in standard units."""
    x = net.x.values * net.x.inverse_norm
    along = dot(x, net.y.values)
    noise = net.y.squares - along**2
    left = (net.y.values - along * x) * np.sqrt(inverse(noise, noise > COLLINEAR * net.y.squares))
    later = np.zeros(x.shape)
    later[:-1] = x[1:]
    later[:-2] += x[2:] / 2
    return later, left


def _scores(shared: Shared, effect: float, series: Series, shares: Floats) -> Scores:
    net = shared.remove(series)
    weights = net.x.values * (shares * inverse(net.x.squares, shares > 0))
    residuals = net.y.values - effect * net.x.values
    return Scores(weights, residuals * net.full_size(shares > 0), dot(weights, residuals))
