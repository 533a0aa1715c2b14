"""How the effect differs between rows, and whether held-out rows bear that out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from causalgrid.arrays import Bools, Floats
from causalgrid.errors import CausalgridError, suggestion
from causalgrid.estimators.adjustment.ate import by_method, chosen_method
from causalgrid.estimators.adjustment.meta_learners import META_LEARNERS
from causalgrid.estimators.adjustment.methods import Scored, has_many_places
from causalgrid.estimators.adjustment.nuisances import Nuisances, nuisances_of
from causalgrid.estimators.adjustment.overlap import without_a_like
from causalgrid.estimators.design import Names, as_list
from causalgrid.estimators.learners.on_rows import Predictor
from causalgrid.estimators.rows import frame_of
from causalgrid.inference.result import ALPHA
from causalgrid.parallel.threads import one_blas_thread
from causalgrid.results import AteEstimate, Check, format_p, one_term

if TYPE_CHECKING:
    from matplotlib.figure import Figure

QUANTILES, STEPS = 5, 20
MOST_GROUPS, FEWEST_IN_AN_ARM = 200, 5


def estimate_cate(
    frame: Any,
    treatment: str,
    outcome: str,
    covariates: Names,
    method: str = "dr",
    learner: Any = "lightgbm",
    seed: int = 0,
    *,
    by: str | None = None,
    target: str = "all",
    folds: Any = 5,
    cluster: str | None = None,
    coordinates: Sequence[str] | None = None,
) -> "CateFit":
    """Estimate each row's expected effect, given its covariates.

    Parameters
    ----------
    frame, treatment, outcome, covariates, learner, seed, target, folds, cluster, coordinates
        As for `estimate_ate`. The treatment must be 0 or 1.
    method : {"s", "t", "x", "dr"}
        The meta-learner [1]_ [2]_.
    by : str, optional
        A variable whose groups each get their effect. By default, the fifths of the predictions.

    Returns
    -------
    CateFit
        It can `predict`, and has the `average` effect, `groups`, `uplift` and `heterogeneity`.

    References
    ----------
    .. [1] Künzel, Sekhon, Bickel and Yu (2019). Metalearners for estimating heterogeneous treatment
       effects using machine learning. Proceedings of the National Academy of Sciences 116(10).
    .. [2] Kennedy (2023). Towards optimal doubly robust estimation of heterogeneous causal effects.
       Electronic Journal of Statistics 17(2).

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> u, z, e, f = np.random.default_rng(0).normal(size=(4, 5000))
    >>> frame = pd.DataFrame({"u": u, "x": z > 0, "y": (2 + u) * (z > 0) + e})
    >>> fit = estimate_cate(frame, "x", "y", "u", learner="linear")
    >>> fit.predict(pd.DataFrame({"u": [-1, 1]})).round().tolist()
    [1.0, 3.0]
    """
    if method not in META_LEARNERS:
        raise CausalgridError(f"There is no method {method!r}. {suggestion(method, META_LEARNERS)}")
    options = learner, seed, folds, cluster, coordinates, as_list(by)
    with one_blas_thread():
        data = nuisances_of(frame, treatment, outcome, covariates, *options)
        return by_meta_learner(data, method, by, target)


def by_meta_learner(data: Nuisances, method: str, by: str | None, target: str) -> "CateFit":
    if not (data.is_binary and data.covariates):
        raise CausalgridError("Effects by row need a treatment of 0 and 1, and some covariates.")
    chosen_method(data, "aipw", target)  # or refuse
    model = META_LEARNERS[method](data, np.ones(len(data.y), bool))
    return CateFit(method, data, model, by, target)


@dataclass(frozen=True, eq=False, repr=False)
class CateFit:
    """All but `predict` rests on held-out folds, which are fitted when first needed."""

    method: str
    data: Nuisances
    model: Predictor
    by: str | None = None
    target: str = "all"

    def predict(self, frame: Any) -> Floats:
        """For each row; NaN where a covariate is missing, or is a category that was not seen."""
        inputs = self.data.encoding.of(frame_of(frame, self.data.covariates))
        effects, known = np.full(len(inputs), np.nan), ~np.isnan(inputs).any(axis=1)
        if known.any():
            effects[known] = self.model(inputs[known])
        return self._possible(effects)

    @cached_property
    def average(self) -> AteEstimate:
        """By AIPW, with its diagnostics. If overlap fails, untested, and of rows that have it."""
        found = self._aipw[0]
        if found.checks["overlap"].status != "fail":
            return found
        inside, effect = self.has_overlap, np.nan
        if min(np.sum(inside & arm) for arm in self.data.arms) >= FEWEST_IN_AN_ARM:
            effect = float(self._possible(self._gains[inside].sum() / self._mass[inside].sum()))
        count = np.count_nonzero(inside * self._mass)
        why = f"The estimate is for the {count:,} rows that have their like in the other arm."
        why = (
            f"No test, as overlap fails. {'Too few rows have any.' if np.isnan(effect) else why} "
            "Restrict the sample to where both arms occur"
            f"{'.' if self.target == 'treated' else ', or set target to treated.'}"
        )
        return replace(
            found,
            effect=effect,
            ci=None,
            p_value=None,
            standard_error=None,
            terms=one_term(self.data.treatment_name, effect, None, None),
            note=f"{why} {found.note}",
            short_note=f"{why} {found.short_note}".strip(),
        )

    @cached_property
    def has_overlap(self) -> Bools:
        """Whether each used row has its like in the other arm."""
        return ~without_a_like(self.data, self.data.held_out_propensity, self.target == "treated")

    effect = property(lambda self: self.average.effect)
    ci = property(lambda self: self.average.ci)
    p_value = property(lambda self: self.average.p_value)

    @cached_property
    def held_out(self) -> Floats:
        """Each used row's effect, as other folds predict it; NaN off the target or the overlap."""
        return np.where(self.has_overlap & (self._mass > 0), self._held_out, np.nan)

    @cached_property
    def _held_out(self) -> Floats:
        data, effects = self.data, np.empty(len(self.data.y))
        self._aipw  # noqa: B018 (it refuses folds that cannot be fitted)
        with one_blas_thread():
            for inside in (data.folds == fold for fold in range(data.folds.max() + 1)):
                effects[inside] = META_LEARNERS[self.method](data, ~inside)(data.inputs[inside])
        return self._possible(effects)

    @cached_property
    def heterogeneity_p_value(self) -> float | None:
        """Of the test that rows predicted to gain more do gain more."""
        # Each fold's rows also train the others' predictions, which doubles the variance.
        if self.average.p_value is None:
            return None
        ranks, x = self._ranks - np.average(self._ranks, weights=self._mass), self.data.x
        scores = ranks * (self._gains - self._gains.mean() * self._mass)
        errors = 2**0.5 * (scores - scores.mean() * self._mass)
        dependence = self.data.rows.dependence.resting_on(ranks * self._weights, [x, ranks])
        return dependence.test(scores.sum(), errors, 0).p_value("greater")

    @cached_property
    def uplift(self) -> pd.DataFrame:
        """Were a `share` of the rows treated, best first: their mean effect (`uplift`), and the
        gain for each row of the whole (`qini`), beside that of a `random` choice."""
        order = np.argsort(-self._ranks, kind="stable")
        totals, masses = (np.cumsum(one[order]) / len(order) for one in (self._gains, self._mass))
        ends = np.searchsorted(masses, np.arange(1, STEPS + 1) / STEPS - 1e-9)
        ends[-1] = len(order) - 1
        share, qini = masses[ends], totals[ends]
        columns = {"uplift": qini / share, "qini": qini, "random": share * qini[-1]}
        return pd.DataFrame({"share": share, **columns})

    @cached_property
    def groups(self) -> pd.DataFrame:
        """The mean effect in each group of `by`, or else in each fifth of the predictions."""
        if self.by:
            codes, names = pd.factorize(self.data.rows.frame[self.by], sort=True)
            if len(names) > MOST_GROUPS:
                raise CausalgridError(f"{self.by!r} has over {MOST_GROUPS} values. Group it first.")
        else:
            codes = np.minimum(self._ranks * QUANTILES, QUANTILES - 1).astype(int)
            names = pd.Index(["lowest fifth", "2nd", "3rd", "4th", "highest fifth"])
        rows = [(str(name), *self._mean(codes == code)) for code, name in enumerate(names)]
        columns = ["group", "effect", "low", "high", "p_value", "rows_used"]
        return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(columns[1:5], float))

    @property
    def heterogeneity(self) -> Check:
        p_value, table = self.heterogeneity_p_value, self.uplift.to_dict("records")
        if self.average.checks["overlap"].status == "fail":
            return Check("warn", "With no overlap, there is no test of whether effects differ.")
        if p_value is None:
            return Check(
                "warn", "Too few clusters or places to test whether effects differ.", table
            )
        seen = f"in held-out rows (p-value {format_p(p_value)})"
        if p_value <= ALPHA:
            return Check("pass", f"Effects differ: the predictions rank them {seen}.", table)
        message = f"The predictions do not clearly rank the effects {seen}, so they may be noise."
        return Check("warn", message, table)

    def plot(self, name: str = "uplift") -> "Figure":
        """ "uplift", "groups", or "predicted", which is a map if the rows have places."""
        from causalgrid.report.notebook import plot_cate

        return plot_cate(self, name)

    def __repr__(self) -> str:
        groups = self.groups.set_index("group").round(3)
        return f"{self.average}\n{self.heterogeneity.message}\n{groups}"

    @cached_property
    def _aipw(self) -> tuple[AteEstimate, Scored]:
        with one_blas_thread():
            return by_method(self.data, "aipw", self.target)

    @cached_property
    def _gains(self) -> Floats:
        """Noisy, but each row's has its effect as its mean."""
        scored = self._aipw[1]
        assert scored.scores is not None
        return scored.effect * self._mass + len(scored.scores) * scored.scores

    @cached_property
    def _mass(self) -> Floats:
        """Each row's weight in the target, with a mean of 1."""
        x = self.data.x
        return x / x.mean() if self.target == "treated" else np.ones(len(x))

    def _possible(self, effects: Any) -> Any:
        """No effect is larger than the outcome's whole range."""
        return np.clip(effects, -np.ptp(self.data.y), np.ptp(self.data.y))

    @cached_property
    def _weights(self) -> Floats:
        """Of each row's outcome in its gain."""
        weights = self._aipw[1].weights
        assert weights is not None
        return np.where(self.data.treated, weights, -weights)

    @cached_property
    def _ranks(self) -> Floats:
        """From 0 to 1 within each fold, since each fold's model has its own level."""
        rounded = (self._held_out / (np.abs(self._held_out).max() or 1)).round(9)
        ranks = np.empty(len(rounded))
        for inside in (self.data.folds == fold for fold in np.unique(self.data.folds)):
            codes = np.unique(rounded[inside], return_inverse=True)[1]
            masses = np.bincount(codes, self._mass[inside])
            ranks[inside] = (np.cumsum(masses) - masses / 2)[codes] / (masses.sum() or 1)
        return ranks

    def _mean(self, members: np.ndarray) -> tuple[Any, ...]:
        if is_untested := self.average.checks["overlap"].status == "fail":
            members = members & self.has_overlap
        count = int(members.sum())
        if min(np.sum(members & arm) for arm in self.data.arms) < FEWEST_IN_AN_ARM:
            return None, None, None, None, count
        gains, mass = self._gains[members], self._mass[members]
        effect = float(gains.sum() / mass.sum())
        if is_untested:
            return float(self._possible(effect)), None, None, None, count
        errors = (gains - effect * mass) / mass.sum()
        dependence, x = self.data.rows.dependence.among(members), self.data.x[members]
        dependence = dependence.resting_on(x - x.mean(), [x])
        if not (dependence.fault or has_many_places(dependence)):
            dependence = dependence.resting_on(self._weights[members], [x])
        test = dependence.test(effect, errors, 1)
        return effect, *(test.ci() or (None, None)), test.p_value(), count
