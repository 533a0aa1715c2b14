"""How the effect differs between rows, and whether held-out rows bear that out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from causalgrid.arrays import Floats
from causalgrid.errors import CausalgridError, suggestion
from causalgrid.estimators.adjustment.ate import by_method
from causalgrid.estimators.adjustment.meta_learners import META_LEARNERS
from causalgrid.estimators.adjustment.methods import Scored, has_many_places
from causalgrid.estimators.adjustment.nuisances import Nuisances, nuisances_of
from causalgrid.estimators.design import Names, as_list
from causalgrid.estimators.learners.on_rows import Predictor
from causalgrid.estimators.rows import frame_of
from causalgrid.inference.result import ALPHA
from causalgrid.parallel.threads import one_blas_thread
from causalgrid.results import AteEstimate, Check, format_p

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
    folds: Any = 5,
    cluster: str | None = None,
    coordinates: Sequence[str] | None = None,
) -> "CateFit":
    """Estimate each row's expected effect, given its covariates.

    Parameters
    ----------
    frame, treatment, outcome, covariates, learner, seed, folds, cluster, coordinates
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
        return by_meta_learner(data, method, by)


def by_meta_learner(data: Nuisances, method: str, by: str | None) -> "CateFit":
    if not (data.is_binary and data.covariates):
        raise CausalgridError("Effects by row need a treatment of 0 and 1, and some covariates.")
    return CateFit(method, data, META_LEARNERS[method](data, np.ones(len(data.y), bool)), by)


@dataclass(frozen=True, eq=False, repr=False)
class CateFit:
    """All but `predict` rests on held-out folds, which are fitted when first needed."""

    method: str
    data: Nuisances
    model: Predictor
    by: str | None = None

    def predict(self, frame: Any) -> Floats:
        """For each row; NaN where a covariate is missing, or is a category that was not seen."""
        inputs = self.data.encoding.of(frame_of(frame, self.data.covariates))
        effects, known = np.full(len(inputs), np.nan), ~np.isnan(inputs).any(axis=1)
        if known.any():
            effects[known] = self.model(inputs[known])
        return effects

    @property
    def average(self) -> AteEstimate:
        """By AIPW, with its diagnostics."""
        return self._aipw[0]

    effect = property(lambda self: self.average.effect)
    ci = property(lambda self: self.average.ci)
    p_value = property(lambda self: self.average.p_value)

    @cached_property
    def held_out(self) -> Floats:
        """Each used row's effect, as the other folds predict it."""
        data, effects = self.data, np.empty(len(self.data.y))
        self.average  # noqa: B018 (it refuses folds that cannot be fitted)
        with one_blas_thread():
            for inside in (data.folds == fold for fold in range(data.folds.max() + 1)):
                effects[inside] = META_LEARNERS[self.method](data, ~inside)(data.inputs[inside])
        return effects

    @cached_property
    def heterogeneity_p_value(self) -> float | None:
        """Of the test that rows predicted to gain more do gain more."""
        # Each fold's rows also train the others' predictions, which doubles the variance.
        scores = (self._ranks - self._ranks.mean()) * (self._gains - self._gains.mean())
        errors = 2**0.5 * (scores - scores.mean())
        if self.average.p_value is None:
            return None
        ranks, x = self._ranks - self._ranks.mean(), self.data.x
        dependence = self.data.rows.dependence.resting_on(ranks * self._weights, [x, ranks])
        return dependence.test(scores.sum(), errors, 0).p_value("greater")

    @cached_property
    def uplift(self) -> pd.DataFrame:
        """Were a `share` of the rows treated, best first: their mean effect (`uplift`), and the
        gain for each row of the whole (`qini`), beside that of a `random` choice."""
        totals = np.cumsum(self._gains[np.argsort(-self._ranks, kind="stable")])
        counts = np.ceil(np.arange(1, STEPS + 1) / STEPS * len(totals)).astype(int)
        share, qini = counts / len(totals), totals[counts - 1] / len(totals)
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
            codes = (self._ranks * QUANTILES).astype(int)
            names = pd.Index(["lowest fifth", "2nd", "3rd", "4th", "highest fifth"])
        rows = [(str(name), *self._mean(codes == code)) for code, name in enumerate(names)]
        columns = ["group", "effect", "low", "high", "p_value", "rows_used"]
        return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(columns[1:5], float))

    @property
    def heterogeneity(self) -> Check:
        p_value, table = self.heterogeneity_p_value, self.uplift.to_dict("records")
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
            return by_method(self.data, "aipw", "all")

    @cached_property
    def _gains(self) -> Floats:
        """Noisy, but each row's has its effect as its mean."""
        scored = self._aipw[1]
        assert scored.scores is not None
        return scored.effect + len(scored.scores) * scored.scores

    @cached_property
    def _weights(self) -> Floats:
        """Of each row's outcome in its gain."""
        weights = self._aipw[1].weights
        assert weights is not None
        return np.where(self.data.treated, weights, -weights)

    @cached_property
    def _ranks(self) -> Floats:
        """From 0 to 1 within each fold, since each fold's model has its own level."""
        rounded = self.held_out / (np.abs(self.held_out).max() or 1)
        by_fold = pd.Series(rounded.round(9)).groupby(self.data.folds)
        return ((by_fold.rank() - 0.5) / by_fold.transform("size")).to_numpy()

    def _mean(self, members: np.ndarray) -> tuple[Any, ...]:
        count = int(members.sum())
        if min(np.sum(members & arm) for arm in self.data.arms) < FEWEST_IN_AN_ARM:
            return None, None, None, None, count
        effect = float(self._gains[members].mean())
        errors = (self._gains[members] - effect) / count
        dependence, x = self.data.rows.dependence.among(members), self.data.x[members]
        dependence = dependence.resting_on(x - x.mean(), [x])
        if not (dependence.fault or has_many_places(dependence)):
            dependence = dependence.resting_on(self._weights[members], [x])
        test = dependence.test(effect, errors, 1)
        return effect, *(test.ci() or (None, None)), test.p_value(), count
