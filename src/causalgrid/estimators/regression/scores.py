"""The pass that adds up each observation's share in an estimate's error, by groups."""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from causalgrid.arrays import Floats, inverse
from causalgrid.errors import CausalgridError
from causalgrid.estimators.regression.equations import Fit
from causalgrid.estimators.regression.partitions import GroupSums, Partition
from causalgrid.estimators.regression.sample import Block
from causalgrid.inference.leverage import Leverage
from causalgrid.inference.panel_scores import score_sums
from causalgrid.parallel.tally import Tally

MOST_SUMS = 2**29
# What other regressors, and what fixed effects, hide of a group's noise falls with the number of
# groups. It is computed while it takes at most this many sums.
MOST_FOR_REGRESSORS, MOST_FOR_EFFECTS = 2**22, 2**17


@dataclass(frozen=True)
class Moments:
    """Estimates whose error is the weighted sum of a lever times a residual.

    Both are mixes of the columns, net of the fixed effects.
    """

    levers: Floats  # (moment, column)
    residuals: Floats  # (moment, column), or one for all
    regressors: Floats  # (regressor, column): orthonormal, and spanning the levers
    focal: int  # the first few are the ones in question, and get the most care


@dataclass(frozen=True)
class Needs:
    ways: dict[str, Partition]  # the groups whose sums are kept
    intersection: Partition | None = None  # of which only the scores' products are
    noise: int = 0  # the first few moments need what the periods show of dependence over space


class Grouped(NamedTuple):
    """Over the groups that have any observation."""

    members: GroupSums
    scores: Floats  # (moment, group)
    sizes: Floats  # (moment, group): the weighted squares of the levers
    leverages: list[Leverage]


@dataclass(frozen=True)
class Scores:
    ways: dict[str, Grouped]
    intersection: Floats | None  # (moment, moment)
    noise: list[Tally] = field(default_factory=list)  # as `score_sums`, with each row's `cell`


def collect(fit: Fit, moments: Moments, needs: Needs) -> Scores:
    count, absorbing = len(moments.levers), fit.sample.absorbing
    most = max(way.most_groups for way in needs.ways.values())
    if most * (1 + 3 * count) > MOST_SUMS:
        raise CausalgridError(
            f"Errors for {count} terms in up to {most:,} clusters or rows are too many. "
            "Use fewer terms, or a coarser 'cluster'."
        )
    products = moments.focal * len(moments.regressors)
    focal = (
        moments.focal
        if len(moments.regressors) > 1 and most * products <= MOST_FOR_REGRESSORS
        else 0
    )
    effects = [one.partition for one in (absorbing.of_cells, *absorbing.shared) if one]
    pools = {
        (name, at): way.crossed(effect)
        for name, way in needs.ways.items()
        for at, effect in enumerate(effects)
        if _may_hide(effect, way, count)
    }
    mixes = np.vstack(
        [moments.levers, moments.residuals, moments.regressors[: None if focal else 0]]
    )
    tally = fit.sample.over(
        partial(_sums, fit, moments, mixes, needs, focal, pools), "computing errors"
    )

    def totals(key: object, partition: Partition) -> GroupSums:
        period, cell, sums = (tally.cells[f"{key} {part}"] for part in GroupSums._fields)
        return partition.totals(GroupSums(period, cell, sums.T))

    ways = {}
    for name, way in needs.ways.items():
        crossed = [(effects[at], totals((n, at), p)) for (n, at), p in pools.items() if n == name]
        ways[name] = _grouped(way, totals(name, way), crossed, count, focal)
    both = tally.sums.get("intersection")
    if needs.intersection and both is None:
        sums = totals("intersection", needs.intersection).sums
        both = sums @ sums.T
    return Scores(ways, both, [_part(tally, f"noise{at} ") for at in range(needs.noise)])


def _may_hide(effect: Partition, way: Partition, count: int) -> bool:
    """One that is nested in the groups hides nothing of their sums."""
    if np.maximum(effect.sizes, way.sizes).prod() * count > MOST_FOR_EFFECTS:
        return False
    if effect.is_within_cells and way.is_fixed_in_time:
        return False
    pool = way.crossed(effect)
    return pool.most_groups * count <= MOST_FOR_EFFECTS


def _sums(
    fit: Fit,
    moments: Moments,
    mixes: Floats,
    needs: Needs,
    focal: int,
    pools: dict[tuple[str, int], Partition],
    block: Block,
) -> Tally:
    linear, count, tally = fit.linearise(fit.sample, block), len(moments.levers), Tally()
    net, first = fit.net_of_effects(block, linear, mixes), count + len(moments.residuals)
    levers, residuals, regressors = net[:count], net[count:first], net[first:]
    weights = linear.cells.weights
    residuals *= weights
    if linear.surprise is not None:
        residuals += linear.surprise

    # Variances are taken to be equal before weighting, which leaves fewer degrees of freedom.
    stack = np.empty((1 + 3 * count + focal * len(regressors), *weights.shape))
    stack[0], pulls = weights, levers * weights
    scores, sizes, shares, products = _rows(stack, count)
    np.multiply(levers, residuals, out=scores)
    np.multiply(levers, pulls, out=sizes)
    np.multiply(sizes, block.weights, out=shares)
    if focal:
        np.multiply(pulls[:focal, None], regressors, out=products.reshape(focal, *regressors.shape))

    def keep(key: object, partition: Partition, values: Floats) -> None:
        for part, found in partition.partial_sums(values, block.cells)._asdict().items():
            tally.cells[f"{key} {part}"] = found.T

    for name, way in needs.ways.items():
        keep(name, way, stack)
    for key, pool in pools.items():
        keep(key, pool, np.vstack([weights[None], pulls]))
    if (both := needs.intersection) and both.is_within_cells:
        sums = both.partial_sums(scores, block.cells).sums
        tally.sums["intersection"] = sums @ sums.T
    elif both:
        keep("intersection", both, scores)

    root = np.sqrt(weights) if needs.noise else weights
    for at in range(needs.noise):
        lever, noise = levers[at] * root, residuals[at % len(residuals)] * inverse(root, root > 0)
        freedom = block.counts - len(linear.cells.units)
        part = score_sums(lever, noise, freedom, scores[at].sum(axis=0))
        part.cells["cell"] = block.cells
        tally.cells.update({f"noise{at} {key}": value for key, value in part.cells.items()})
        tally.sums.update({f"noise{at} {key}": value for key, value in part.sums.items()})
    return tally


def _part(tally: Tally, prefix: str) -> Tally:
    return Tally(
        *(
            {key.removeprefix(prefix): v for key, v in named.items() if key.startswith(prefix)}
            for named in (tally.cells, tally.sums)
        )
    )


def _grouped(
    way: Partition,
    found: GroupSums,
    crossed: list[tuple[Partition, GroupSums]],
    count: int,
    focal: int,
) -> Grouped:
    members = found.with_weight()
    scores, sizes, shares, products = _rows(members.sums, count)
    absorbed, alike = np.zeros(sizes.shape), np.zeros(sizes.shape)
    for effect, pooled in crossed:
        period, cell, sums = pooled.with_weight()
        level = effect.codes_at(period, cell)
        codes = way.codes_at(np.append(members.period, period), np.append(members.cell, cell))
        own, group = np.split(codes, [len(members.cell)])
        for at, squares in enumerate(sums[1:] ** 2):
            taken = np.bincount(group, squares / np.bincount(level, sums[0])[level])[own]
            absorbed[at] = np.maximum(absorbed[at], taken * inverse(sizes[at], sizes[at] > 0))
            alike[at] = np.maximum(alike[at], np.bincount(group, squares)[own])
    by_moment = np.split(products, focal) if focal else []
    leverages = []
    for at in range(count):
        own_part = sizes[at, None] / np.sqrt(sizes[at].sum() or 1)
        fitted = by_moment[at] if at < focal else own_part
        leverages.append(Leverage.of_sums(shares[at], sizes[at], fitted.T, absorbed[at], alike[at]))
    return Grouped(members, scores, sizes, leverages)


def _rows(stack: Floats, count: int) -> list[Floats]:
    """After the weights: each moment's scores, sizes and shares, and the levers' products."""
    return [stack[1 + at * count : 1 + (at + 1) * count] for at in range(3)] + [
        stack[1 + 3 * count :]
    ]
