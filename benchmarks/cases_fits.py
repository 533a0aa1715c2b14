"""Fits over time in each cell, and their tests with 999 draws."""

from functools import partial

import dask.array as da
import numpy as np
import xarray as xr
from lightgbm import LGBMRegressor
from scipy.stats import permutation_test
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer
from timing import Case, Contest, Scaled, save_config, within

from causalgrid import estimate_ave
from causalgrid.inference import patterns
from causalgrid.simulate.worlds import CURVES, simulate_curve, simulate_world

DOSES = np.linspace(-1.5, 1.5, 21)
# Each loop has one thread, which is faster on so few rows than two, and as few trees as we have.
BOOSTED = {"learning_rate": 0.4, "num_leaves": 4, "min_child_samples": 3, "min_data_in_bin": 1}
LOOPS = {
    "spline": lambda: make_pipeline(SplineTransformer(3, extrapolation="linear"), Ridge(0.1)),
    "random_forest": partial(RandomForestRegressor, 10),
    "lightgbm": partial(LGBMRegressor, n_estimators=10, n_jobs=1, verbose=-1, **BOOSTED),
}


def save(folder, panel, **options):
    panel.assign_attrs(crs="EPSG:6933").to_netcdf(folder / "panel.nc")
    main = {"treatment": "treatment", "outcome": "outcome", **options}
    save_config(folder, panel="panel.nc", analyses={"main": main})


def load(folder):
    return xr.load_dataset(folder / "panel.nc")


def series(panel):
    """(period, cell)"""
    return (panel[n].values.reshape(panel.sizes["time"], -1) for n in ("treatment", "outcome"))


def write_plain(folder, size, rng):
    save(folder, simulate_world("plain", rng.integers(2**31), 0.2, *size))


def effect(panel, **options):
    patterns._patterns.cache_clear()  # as in a first call on this map
    return estimate_ave(panel, "treatment", "outcome", **options).effect


def by_scipy(panel):
    """The fastest that we could make it: weights are made once, and BLAS adds up whole rows."""
    x, y = series(panel)
    x = x - x.mean(axis=0)
    used = (squares := (x * x).sum(axis=0)) > 0
    weights, y = (x[:, used] / squares[used] / used.sum()).ravel(), np.ascontiguousarray(y[:, used])

    def statistic(order, axis):
        return y[order].reshape(*order.shape[:-1], -1) @ weights

    how = {"permutation_type": "pairings", "vectorized": True, "batch": max(1, 2**20 // y.size)}
    return permutation_test((np.arange(len(y)),), statistic, n_resamples=999, **how).statistic


def write_curved(learner, folder, size, rng):
    panel = simulate_curve(rng.integers(2**31), side=size[0], periods=size[1])
    save(folder, panel, learner=learner)


def curve_error(learner, panel, **options):
    options |= {"learner": learner, "guard": False, "contrast": (DOSES[0], DOSES[-1])}
    curve = estimate_ave(panel, "treatment", "outcome", **options).curve
    return np.std(curve["ave"] - CURVES["bowl"](DOSES))


def loop_error(learner, passes, panel):
    x, y = series(panel)
    fits = (
        LOOPS[learner]().fit(dose[:, None], outcome) for dose, outcome in zip(x.T, y.T, strict=True)
    )
    curve = np.mean([fit.predict(DOSES[:, None]) for fit in fits], axis=0)
    return Scaled(np.std(curve - CURVES["bowl"](DOSES)), passes)


def curved(learner):
    def contest(draws):
        peer = "a loop" + " x 1,000" * bool(draws)
        ours = partial(curve_error, learner, permutations=draws)
        loop = {peer: partial(loop_error, learner, 1 + draws)}
        return Contest(ours, loop, lambda ours, theirs: ours < max(theirs, 0.1), repeats=2)

    sizes = {(20, 19): "400 cells x 19", (40, 100): "1,600 cells x 100"}
    contests = {f"`{learner}`: fits": contest(0), f"`{learner}`: with the test": contest(999)}
    return Case(sizes, partial(write_curved, learner), load, contests)


def write_streamed(folder, cells, rng):
    shape = 240, (side := round(cells**0.5)), side
    rng, trend = da.random.default_rng(rng.integers(2**31)), np.linspace(-1, 1, 240)[:, None, None]
    dose, noise = (trend + rng.standard_normal(shape, chunks=(4, -1, -1)) for _ in range(2))
    dims, metres = ("time", "y", "x"), 1000.0 * np.arange(side)
    values = {"treatment": (dims, dose), "outcome": (dims, 0.2 * dose + noise)}
    save(folder, xr.Dataset(values, {"time": np.arange(240), "y": metres, "x": metres}))


def read_once(panel):
    return panel.chunk(time=4).sum().compute()


CASES = {
    "linear": Case(
        {(107, 19): "11,449 cells x 19", (317, 100): "100,489 cells x 100"},
        write_plain,
        load,
        {
            "`lscm`": Contest(partial(effect, guard=False), {"SciPy": by_scipy}, within(1e-9)),
            "`guarded`": Contest(effect, {"SciPy, for `lscm` alone": by_scipy}),
        },
    ),
    **{learner: curved(learner) for learner in LOOPS},
    "streamed": Case(
        {cells: f"{cells:,} cells x 240" for cells in (200_000, 2_000_000)},
        write_streamed,
        lambda folder: xr.open_dataset(folder / "panel.nc"),
        {"`guarded`, from a file": Contest(effect, {"reading it once": read_once}, repeats=1)},
    ),
}
