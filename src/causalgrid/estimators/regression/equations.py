"""Weighted least squares beside fixed effects: the whole linear fit, or one step of Poisson's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from causalgrid.arrays import Floats
from causalgrid.estimators.cell_regression import COLLINEAR
from causalgrid.estimators.fixed_effects.products import NetProducts, net_products
from causalgrid.estimators.fixed_effects.within import CellEffects, over_the_cells
from causalgrid.estimators.regression.sample import Block, Sample
from causalgrid.estimators.regression.singletons import Census, settled
from causalgrid.parallel.tally import Tally

# A column's variation is rounding error under this share of the squares of its levels.
ROUNDING = 1e-24
FEW_COLUMNS = 3


class Linear(NamedTuple):
    """A block's least squares problem."""

    cells: CellEffects  # with its weights
    surprise: Floats | None = None  # for Poisson: in the outcome's place, and already weighted
    likelihood: float = 0.0


Linearise = Callable[[Sample, Block], Linear]


@dataclass(frozen=True)
class Fit:
    sample: Sample
    census: Census
    net: NetProducts  # of the columns of `sample.terms`
    linearise: Linearise

    def net_of_effects(self, block: Block, linear: Linear, mixes: Floats) -> Floats:
        """(mix, period, cell): combinations of the columns, but for Poisson's outcome."""
        own = mixes if linear.surprise is None else mixes[:, :-1]
        columns = block.values[: own.shape[1]].reshape(own.shape[1], -1)
        values = own * columns if len(columns) == 1 else own @ columns
        values = values.reshape(len(mixes), *block.used.shape)
        effects = self.sample.absorbing.at(self.net.effects, block.cells)
        values -= (mixes @ effects.reshape(len(effects), -1)).reshape(-1, *effects.shape[1:])
        return linear.cells.net(values)


def fit_least_squares(sample: Sample) -> Fit:
    census, tally = settled(sample, partial(normal_equations, sample, _as_it_is))
    return Fit(sample, census, solved(sample, tally), _as_it_is)


def _as_it_is(sample: Sample, block: Block) -> Linear:
    if "linear" not in block.memo:
        block.memo["linear"] = Linear(sample.absorbing.within(block.weights))
    return block.memo["linear"]


def normal_equations(sample: Sample, linearise: Linearise, block: Block) -> Tally:
    (cells, surprise, likelihood), values = linearise(sample, block), block.values
    weighted = values
    if surprise is not None:
        weighted = np.empty(values.shape)
        np.multiply(values[:-1], cells.weights, out=weighted[:-1])
        weighted[-1] = surprise
    elif cells.weights is not block.used:
        weighted = values * cells.weights
    flat, (products, totals) = values.reshape(len(values), -1), cells.taken(weighted)
    sums = {
        "products": _products(flat, weighted.reshape(flat.shape)),
        "taken": products,
        "levels": block.centres**2 @ cells.totals,
        "likelihood": likelihood,
    }
    if sample.absorbing.is_iterative:
        net = weighted.copy()
        for unit in cells.units:
            net -= unit * cells.weights * (unit * weighted).sum(axis=1, keepdims=True)
        return Tally({"weights": cells.weights.T, "totals": net.transpose(2, 0, 1)}, sums)
    profile = sample.absorbing.levels.profile[block.cells[0]]
    sums[f"totals {profile}"] = over_the_cells(weighted) - totals
    if sample.absorbing.shared:
        sums[f"normal {profile}"] = cells.normal_matrix()
    return Tally(sums=sums)


def _products(values: Floats, weighted: Floats) -> Floats:
    """The upper triangle holds. For a few long rows, BLAS's matrix product is the slower way."""
    if len(values) > FEW_COLUMNS:
        return values @ weighted.T
    return np.vecdot(values[:, None], weighted)


def solved(sample: Sample, tally: Tally) -> NetProducts:
    absorbing, totals = sample.absorbing, sample.gathered(tally, "totals")
    if not absorbing.shared:
        effects = np.zeros(totals.shape)
    elif absorbing.is_iterative:
        cells = absorbing.within(tally.cells["weights"].T)
        effects = absorbing.levels.iterative_solver(cells)(totals)
    else:
        blocks = [tally.sums[f"normal {profile}"] for profile in range(absorbing.levels.profiles)]
        effects = absorbing.levels.solver(np.array(blocks))(totals)
    products = np.triu(tally.sums["products"])
    products += np.triu(products, 1).T
    fields = net_products(products - tally.sums["taken"], totals, effects)
    rounding = ROUNDING / COLLINEAR * tally.sums["levels"]
    return NetProducts(**fields | {"squares": np.maximum(np.diag(products), rounding)})
