"""Weighted least squares beside fixed effects: the whole linear fit, or one step of Poisson's."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from causalgrid.arrays import Floats
from causalgrid.estimators.cell_regression import COLLINEAR
from causalgrid.estimators.fixed_effects.products import NetProducts, net_products
from causalgrid.estimators.fixed_effects.within import CellEffects
from causalgrid.estimators.regression.sample import Block, Sample
from causalgrid.estimators.regression.singletons import Census, settled
from causalgrid.parallel.tally import Tally, merged

# What a cell's own effects leave of a column is rounding error, under this share of its squares.
ROUNDING = 1e-22


class Linear(NamedTuple):
    """A block's least squares problem."""

    cells: CellEffects  # with its weights
    outcome: Floats  # (period, cell): net of the cells' effects, and times the weights
    sums: dict[str, Any]  # of whatever else the family adds up


Linearise = Callable[[Sample, Block], Linear]


@dataclass(frozen=True)
class Fit:
    sample: Sample
    census: Census
    net: NetProducts  # of the columns of `sample.terms`
    linearise: Linearise

    def net_of_effects(self, block: Block, linear: Linear, mixes: Floats) -> Floats:
        """(mix, period, cell): combinations of the columns, but for the outcome's own values."""
        regressors = block.values[:-1]
        values = np.dot(mixes[:, :-1], regressors.reshape(len(regressors), -1))
        values = values.reshape(len(mixes), *block.used.shape)
        effects = self.sample.absorbing.at(self.net.effects, block.cells)
        values -= np.dot(mixes, effects.reshape(len(effects), -1)).reshape(-1, *effects.shape[1:])
        return linear.cells.net(values)


def fit_least_squares(sample: Sample) -> Fit:
    census, tally = settled(sample, partial(normal_equations, sample, _as_it_is))
    return Fit(sample, census, solved(sample, tally), _as_it_is)


def _as_it_is(sample: Sample, block: Block) -> Linear:
    if "linear" not in block.memo:
        cells = sample.absorbing.within(block.weights)
        net = cells.net(block.values[-1])
        weighted = net * block.weights
        block.memo["linear"] = Linear(cells, weighted, {"squares": np.vdot(net, weighted)})
    return block.memo["linear"]


def normal_equations(sample: Sample, linearise: Linearise, block: Block) -> Tally:
    cells, outcome, sums = linearise(sample, block)
    net, weighted = cells.net(block.values[:-1]), np.empty(block.values.shape)
    np.multiply(net, cells.weights, out=weighted[:-1])
    weighted[-1] = outcome
    if "raw" not in block.memo:
        flat = block.values.reshape(len(weighted), -1)
        block.memo["raw"] = np.einsum("kn,kn->k", flat, flat) / (block.counts.sum() or 1)
    own = {
        "products": net.reshape(len(net), -1) @ weighted.reshape(len(weighted), -1).T,
        "raw": block.memo["raw"] * cells.totals.sum(),
    }
    shared = Tally()
    if sample.absorbing.is_iterative:
        shared.cells["weights"] = cells.weights.T
    elif sample.absorbing.shared:
        shared.sums[f"normal {sample.absorbing.levels.profile[block.cells[0]]}"] = (
            cells.normal_matrix()
        )
    return merged([Tally(sums=sums | own), shared, sample.by_profile(block, "totals", weighted)])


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
    rows = tally.sums["products"]
    products = np.vstack([rows, np.append(rows[:, -1], tally.sums.get("squares", 0))])
    fields = net_products(products, totals, effects)
    squares = np.maximum(fields.pop("squares"), ROUNDING / COLLINEAR * tally.sums["raw"])
    return NetProducts(**fields, squares=squares)
