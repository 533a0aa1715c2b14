"""An outcome that can happen only once in a place, as the loss of forest, taken as a rate.

What is lost is no longer at risk, so a steady rate gives a falling area, and faster where the rate
is higher (Garcia and Heilmayr, 2024). Each loss is therefore divided by the share of the first area
that still stands. Its mean is then the rate times a constant, which a cell's level absorbs. The
standing area as an exposure would not do: it follows earlier losses, which biases that level.

A cell that runs out would drop out just because of its outcome. Small cells therefore take the
share that stands from a pool of neighbours with the same treatment.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from causalgrid.arrays import Array, Bools, Floats, Ints, inverse, ramp, sums_by
from causalgrid.errors import CausalgridError
from causalgrid.estimators.at_risk import AtRisk
from causalgrid.estimators.design import Design
from causalgrid.estimators.groupings import combined
from causalgrid.estimators.series import Series
from causalgrid.inference.blocks import z_order
from causalgrid.parallel.chunks import mapped, over_cells
from causalgrid.parallel.overview import means_over, overview
from causalgrid.parallel.tally import Tally
from causalgrid.results import AreaEffect

# Pools grow until those that run out hold the first share of the loss. Past the second, no test.
NEGLIGIBLE, TOO_MUCH = 0.01, 0.05
# Doses are the same if they fall in one of this many parts of their range, or at one end of it.
DOSE_CLASSES = 8
# A pool may mix fast and slow land. Its interval allows for rates whose variance is this share of
# their squared mean, as the share of the loss in single cells that run out goes through these.
UNEVENNESS, SMALL_CELLS = 0.5, (NEGLIGIBLE, 0.9)
RATE_METHOD = (
    "As land is lost only once (Garcia and Heilmayr, 2024), each period's loss was divided by the "
    "share of the first area that still stood, so the effect is on the rate of loss."
)
HECTARES = {"km2": 100.0, "ha": 1.0, "m2": 1e-4}


@dataclass(frozen=True)
class Rates:
    design: Design  # for Poisson: its outcome is what would be lost if the area did not shrink
    pooled: AtRisk  # in each cell, its pool's mean
    sizes: Floats  # (cell,): the area that stands at first
    varies: Bools  # (cell,): whether its treatment does
    pools: int  # 0 if each cell stands alone
    run_out: float  # the share of the loss in pools that do
    unevenness: float  # that the interval must allow for

    @classmethod
    def of(cls, design: Design) -> "Rates":
        assert design.at_risk
        lost, standing, units = design.at_risk
        seen = map(overview, design.treatments.values())
        ends = [(float(np.nanmin(one.low)), float(np.nanmax(one.high))) for one in seen]
        parts = {"series": design.series._replace(outcome=lost), "standing": standing}
        tally = over_cells(partial(_describe, ends), "finding what is at risk", **parts)
        if tally.sums["impossible"]:
            raise CausalgridError(
                f"{design.outcome_name!r} is below 0, or above what is at risk, in "
                f"{tally.sums['impossible']:,} rows. 'at_risk' is what stands at the start of "
                "each period, in the same units."
            )
        pool, run_out, alone = _pools(design, tally.cells)
        # An empty cell loses nothing, though its own variable may call that missing.
        lost = mapped(
            lambda lost, standing: np.where(standing == 0, 0, lost), lost=lost, standing=standing
        )
        pooled = AtRisk(lost, standing, units)
        if pool is not None:
            pooled = pooled.map(partial(_pool_means, pool, design.cell_weights))
        outcome = mapped(_undepleted, lost=lost, standing=pooled.standing)
        rates = replace(design, outcome=outcome, family="poisson", at_risk=None, is_rate=True)
        count = 0 if pool is None else len(np.unique(pool[design.cell_weights > 0]))
        unevenness = UNEVENNESS * float(ramp(alone, *SMALL_CELLS))
        sizes, varies = tally.cells["size"], tally.cells["varies"]
        return cls(rates, pooled, sizes, varies, count, run_out, unevenness)

    def if_uneven(self, unevenness: float) -> Design:
        """Fast land goes first, so what stands is ever slower (Vaupel et al., 1979). This undoes
        that, for gamma rates whose variance is this share of their squared mean."""
        work = partial(_undepleted, power=unevenness)
        outcome = mapped(work, lost=self.design.outcome, standing=self.pooled.standing)
        return replace(self.design, outcome=outcome)

    @property
    def fault(self) -> str:
        """Why there is no test."""
        if self.run_out <= TOO_MUCH:
            return ""
        return (
            f"No test: {self.run_out:.0%} of the loss is in cells that run out, with too few like "
            "them to pool. Use larger cells."
        )

    @property
    def sentence(self) -> str:
        if not self.pools:
            return ""
        return (
            f"As cells run out, they were put in {self.pools:,} pools, and the interval allows for "
            "rates that differ within a pool. Larger cells need neither."
        )

    def area_effect(
        self, slopes: Floats, ci: tuple[float, float] | None, cells: Bools
    ) -> AreaEffect | None:
        """In these cells, against each dose at its lowest. `slopes` are as the design's terms."""
        if (per_unit := HECTARES.get(self.pooled.units)) is None:
            return None
        # The interval is of treating all cells, and so tells little of the rings' own effects.
        shifts = [0.0, *(np.subtract(ci, slopes[0]) if ci and not self.design.rings else ())]
        tally = over_cells(
            partial(_extra_loss, np.append(slopes[0] - slopes[1:].sum(), slopes[1:]), shifts),
            "adding up the area",
            series=self.design.series._replace(outcome=self.pooled.lost),
            standing=self.pooled.standing,
            sizes=self.sizes
            * (cells & self.varies | bool(self.design.rings))
            * (self.design.cell_weights > 0),
        )
        change, *ends = (float(one) for one in per_unit * tally.sums["extra"])
        return AreaEffect(
            change, (ends[0], ends[1]) if ends else None, float(per_unit * tally.sums["lost"])
        )


def _first(standing: Floats) -> Floats:
    """Each cell's first value above 0, or 0."""
    return np.nan_to_num(standing[(standing > 0).argmax(axis=0), np.arange(standing.shape[1])])


def _describe(ends: list[tuple[float, float]], series: Series, standing: Floats) -> Tally:
    lost, classes = series.outcome, [1.0 * np.isnan(standing)]
    for dose, (low, high) in zip(series.treatments, ends, strict=True):
        part = np.ceil((dose - low) / ((high - low) or 1) * DOSE_CLASSES) + (dose == high)
        classes.append(np.nan_to_num(part, nan=-1))
    # Whole numbers add up exactly, so equal paths get equal keys.
    keys = np.random.default_rng(0).integers(2**32, size=(len(classes), len(standing)))
    cells = {
        "path": np.tensordot(keys.astype(float), classes, 2),
        "size": _first(standing),
        "lost": np.nansum(lost, axis=0),
        "lasts": ~(standing == 0).any(axis=0),
        "varies": np.fmax.reduce(series.treatment) > np.fmin.reduce(series.treatment),
    }
    return Tally(cells, {"impossible": np.count_nonzero((lost < 0) | (lost > standing * 1.0001))})


def _pools(design: Design, cells: dict[str, np.ndarray]) -> tuple[Ints | None, float, float]:
    """The smallest that will do, if any are needed; and the share of the loss in pools, and in
    single cells, that run out."""
    weights = design.cell_weights
    sizes, lost = cells["size"] * (weights > 0), cells["lost"] * weights
    arms = [lost * arm for arm in (cells["varies"], ~cells["varies"]) if lost @ arm > 0]

    def run_out(pool: Ints) -> float:
        is_gone = (sums_by(pool, 1.0 * (cells["lasts"] & (sizes > 0))) == 0)[pool]
        return max((float(arm @ is_gone / arm.sum()) for arm in arms), default=0.0)

    if (alone := run_out(np.arange(len(sizes)))) <= NEGLIGIBLE:
        return None, alone, alone
    factors = (f for term in design.groupings.fixed_effects.values() for f in term if len(f) == 1)
    paths = np.unique(cells["path"], return_inverse=True)[1][None]
    kind = combined([paths, (sizes > 0)[None].astype(int), *factors])[0]
    places = sizes if design.coordinates is None else z_order(design.coordinates)
    order = np.lexsort((places, kind))
    kind, totals = kind[order], sums_by(kind, sizes)
    middles = np.cumsum(sizes[order]) - sizes[order] / 2 - (np.cumsum(totals) - totals)[kind]

    def of_size(area: float) -> Ints:
        piece = np.minimum(middles // area, np.maximum(totals[kind] // area - 1, 0))
        pool = np.empty(len(order), int)
        pool[order] = np.cumsum(np.append(0, (np.diff(kind) != 0) | (np.diff(piece) != 0)))
        return pool

    enough = max(NEGLIGIBLE, 1.25 * run_out(of_size(totals.max())))
    area = float(np.average(sizes, weights=lost * ~cells["lasts"]))
    while (share := run_out(pool := of_size(area := 2 * area))) > enough:
        pass
    return pool, share, alone


def _pool_means(pool: Ints, weights: Floats, values: Array) -> Array:
    from scipy import sparse  # here, because it takes longer to load than many fits take

    cells = np.arange(len(pool))
    means = means_over(sparse.csr_array((weights, (pool, cells))), values)
    return mapped(
        lambda values, pool: means[:, pool[0].astype(int)],
        values=values,
        pool=np.broadcast_to(pool, values.shape),
    )


def _undepleted(lost: Floats, standing: Floats, power: float = 1.0) -> Floats:
    return lost * (_first(standing) / np.where(standing > 0, standing, np.nan)) ** power


def _extra_loss(
    effects: Floats, shifts: list[float], series: Series, standing: Floats, sizes: Floats
) -> Tally:
    rate = np.nan_to_num(series.outcome * inverse(standing, standing > 0))
    first, *others = series.treatments
    doses = np.array([first, *(one + first for one in others)])
    doses = np.nan_to_num(doses - np.fmin.reduce(doses, axis=1, keepdims=True))
    logs, left = np.tensordot(effects, doses, 1), np.prod(1 - rate, axis=0)
    extra = []
    for shift in shifts:
        # An open end of the interval must not meet a dose of 0.
        factor = np.exp(np.clip(-logs - np.clip(shift, -1e9, 1e9) * doses[0], -50, 50))
        extra.append(sizes @ (np.prod(1 - np.minimum(rate * factor, 1), axis=0) - left))
    return Tally(sums={"extra": np.array(extra), "lost": sizes @ (1 - left)})
