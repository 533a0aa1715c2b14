"""`fit_bayes`: from a graph and data to a posterior."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from causalgrid.arrays import Floats
from causalgrid.errors import CausalgridError
from causalgrid.estimators.cell_regression import COLLINEAR
from causalgrid.estimators.rows import Rows, has_periods
from causalgrid.graph.bayes import check_sampler
from causalgrid.graph.bayes.model import Model
from causalgrid.graph.bayes.posterior import Posterior
from causalgrid.graph.dag import Dag
from causalgrid.inference.scores import Dependence, weakest
from causalgrid.parallel.threads import one_blas_thread

# For each chain: where a step costs next to nothing, and where it passes over the rows.
MANY_DRAWS, FEW_DRAWS, FEW_ROWS = 4000, 500, 200
MOST_PARAMETERS = 500


def fit_bayes(
    dag: Dag,
    frame: Any,
    seed: int = 0,
    *,
    priors: Mapping[str, Any] | None = None,
    draws: int | None = None,
    cluster: str | None = None,
    coordinates: Sequence[str] | None = None,
) -> Posterior:
    """Fit the whole graph as one model: linear for a continuous node, probit for one of 0 and 1.

    Hidden nodes and missing values are integrated out. This needs the extra `causalgrid[bayes]`.

    Parameters
    ----------
    dag : Dag or str
    frame : pandas.DataFrame or xarray.Dataset
        A table or a panel, with a variable for each observed node.
    seed : int
    priors : dict, optional
        In the data's units: `{"M -> D": (mean, sd)}` for a slope, `{"D": mean}` for the s.d. of a
        node's noise, and `{"U": (mean, sd)}` for the correlation that a hidden cause of two nodes
        makes.
    draws : int, optional
        For each of four chains.
    cluster : str, optional
        The column that names each row's cluster.
    coordinates : (str, str), optional
        In place of `cluster`, the columns of x and y, for rows that are dependent over space.

    Returns
    -------
    Posterior
        With `effect(treatment, outcome)`, `do`, `summary`, `draws` and `scm()`.

    References
    ----------
    Hoffman and Gelman (2014). The No-U-Turn sampler. Journal of Machine Learning Research 15.
    McElreath (2020). Statistical Rethinking, 2nd edition. CRC Press.

    Examples
    --------
    >>> from causalgrid.simulate.families import FAMILIES
    >>> posterior = fit_bayes(FAMILIES.dag, FAMILIES.sample(1000, seed=1), draws=200)
    >>> low, high = posterior.effect("M", "D").ci
    >>> bool(low < 0 < high)
    True
    """
    check_sampler()
    import jax

    from causalgrid.graph.bayes import sampling
    from causalgrid.graph.bayes.likelihood import Likelihood

    if draws is not None and not (isinstance(draws, int) and draws >= 100):
        raise CausalgridError(f"draws must be a whole number from 100, not {draws!r}.")
    dag = Dag.parse(dag) if isinstance(dag, str) else dag
    rows, values = _data(dag, frame, cluster, coordinates)
    is_binary = np.all((values == 0) | (values == 1) | np.isnan(values), axis=0)
    means, spreads = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    model = Model(dag, means, spreads, is_binary, priors or {})
    if len(model.names) > MOST_PARAMETERS:
        raise CausalgridError(f"The model has over {MOST_PARAMETERS} parameters. Use fewer nodes.")
    standard = (values - means) / spreads
    likelihood, weight = Likelihood(model, standard), 1.0
    causes = {
        model.observed.index(n): rows.dependence.resting_on(column, [column], by_period=True)
        for n, column in zip(model.observed, np.nan_to_num(standard).T, strict=True)
        if n in model.tails
    }
    faults = (
        f"{dag.observed[n]!r} varies too little. {v.fault}" for n, v in causes.items() if v.fault
    )

    def log_density(free: Any) -> Any:
        xp = jax.numpy
        return weight * likelihood(model.values(free, xp)) + model.log_prior(free, xp)

    with jax.enable_x64(True), one_blas_thread():
        place, shape = sampling.peak(log_density, len(model.names))
        if not rows.dependence.is_independent:
            weight = 1 / _design_effect(model, model.values(place), standard, rows, causes)
            shape = shape / weight**0.5
        draws = draws or (MANY_DRAWS if likelihood.rows_per_step <= FEW_ROWS else FEW_DRAWS)
        found = sampling.sample(log_density, place, shape, draws, seed)
    contrasts = np.nanquantile(values, [0.1, 0.9], axis=0).T
    missing = int(np.isnan(values).sum())
    return Posterior(
        dag,
        model,
        model.values(found.values),
        found.divergences,
        rows,
        contrasts,
        missing,
        weight,
        next(faults, ""),
    )


def _data(
    dag: Dag, frame: Any, cluster: str | None, coordinates: Sequence[str] | None
) -> tuple[Rows, Floats]:
    if not dag.observed:
        raise CausalgridError("Every node of the graph is latent.")
    is_panel = has_periods(frame, dag.observed)
    # Gaps would bias the means that a panel loses, so there a row must be whole.
    needed, optional = (dag.observed, ()) if is_panel else ((), dag.observed)
    rows = Rows(frame, needed, cluster, coordinates, optional)
    raw = rows.numbers(dag.observed)
    if rows.dependence.fault:
        raise CausalgridError(f"{rows.dependence.fault} A posterior would be too narrow.")
    values = rows.centred(raw)[0] if is_panel else raw
    for node, column, whole in zip(dag.observed, values.T, raw.T, strict=True):
        seen = column[~np.isnan(column)]
        if len(seen) < 2 or np.ptp(seen) == 0 or seen.var() <= COLLINEAR * np.nanvar(whole):
            beyond = " beyond the means of cells and periods" if is_panel else ""
            raise CausalgridError(
                f"{node!r} does not vary{beyond}. Leave it out, or mark it latent."
            )
    return rows, values


def _design_effect(
    model: Model, parameters: Floats, standard: Floats, rows: Rows, causes: dict[int, Dependence]
) -> float:
    """How many rows are worth an independent one, for the most dependent of the moments."""
    slopes = model.matrices(parameters)[0][np.ix_(model.observed, model.observed)]
    values = np.nan_to_num(standard)
    columns = [*values.T, *(values - values @ slopes.T).T[slopes.any(axis=1)]]
    worst = 1.0
    for (i, a), (j, b) in combinations(enumerate(columns), 2):
        dependence = weakest([rows.dependence, *(causes[n] for n in (i, j) if n in causes)])
        if not dependence.fault and (scores := a * b - np.mean(a * b)).any():
            worst = max(worst, dependence.test(0, scores, 1).error ** 2 / (scores @ scores))
    return worst
