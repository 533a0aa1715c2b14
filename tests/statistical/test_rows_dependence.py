"""Estimators on rows, where few clusters are treated, and where the map or the ids change."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import causalgrid as cg
from causalgrid.inference.blocks import compact_blocks
from causalgrid.report.maps import make_canvas
from causalgrid.simulate.confounded import simulate_table


def schools(seed, treated, unevenness=0.0):
    """Of 24, with no effect of `aid` on `score`."""
    rng = np.random.default_rng(seed)
    school = np.repeat(np.arange(24), np.ceil(12 * rng.lognormal(0, unevenness, 24)).astype(int))
    age, own, push, other = rng.normal(size=(4, len(school)))
    aid, noise = 1.0 * (school < treated), own + rng.normal(size=24)[school]
    columns = {"school": school, "aid": aid, "age": age, "score": age + noise, "other": other}
    return pd.DataFrame(columns | {"books": 3 * aid + push})


def districts(treated):
    rng = np.random.default_rng(0)
    aid = 1.0 * np.outer(np.arange(10) > 4, np.arange(40) < treated)
    push, noise, age = rng.normal(size=(3, *aid.shape)).cumsum(axis=1)
    values = {"aid": aid, "books": 9 * aid + push, "score": noise, "age": age}
    variables = {name: (("time", "cell"), v) for name, v in values.items()}
    return xr.Dataset(variables, {"time": np.arange(10), "cell": np.arange(40)})


def estimates(data, **options):
    return [
        *cg.compare_ate(data, "aid", "score", "age", **options).estimates.values(),
        cg.estimate_iv(data, "books", "score", "aid", "age", **options),
        cg.estimate_front_door(data, "aid", "score", "books", "age", **options),
    ]


@pytest.mark.parametrize("treated", [1, 2, 22, 23])
def test_one_or_two_clusters_in_an_arm_give_an_estimate_and_no_test(treated):
    frame = schools(0, treated)
    cate = cg.estimate_cate(frame, "aid", "score", "age", "t", "linear", cluster="school")
    for found in [*estimates(frame, cluster="school"), cate.average]:
        assert np.isfinite(found.effect)
        assert (found.ci, found.p_value) == (None, None)
        assert "of the clusters" in found.note
    assert cate.heterogeneity_p_value is None
    assert cate.groups["p_value"].isna().all()
    claims = cg.Dag.parse("aid -> books <- score").test_independencies(frame, cluster="school")
    assert claims["p_value"].isna().all()


@pytest.mark.parametrize("treated", [1, 2])
def test_one_or_two_treated_cells_give_no_test(treated):
    for found in estimates(districts(treated)):
        assert (found.ci, found.p_value) == (None, None)
        assert "of the places" in found.note or "of the cells" in found.note


def test_a_posterior_gives_no_interval_from_two_treated_clusters():
    pytest.importorskip("numpyro")
    posterior = cg.fit_bayes("aid -> score", schools(0, 2), draws=100, cluster="school")
    found = posterior.effect("aid", "score")
    assert (found.ci, found.p_value) == (None, None)
    assert "'aid' varies too little" in found.note


def test_a_difference_of_equal_clusters_has_welchs_error():
    frame = schools(0, 4)
    found = cg.estimate_ate(frame, "aid", "score", method="difference", cluster="school")
    means = frame.groupby("school")["score"].mean()
    error = np.hypot(stats.sem(means[:4]), stats.sem(means[4:]))
    # Imbens and Kolesár (2016), for two arms of equal variance.
    freedom = (1 / 4 + 1 / 20) ** 2 / (1 / (4**2 * 3) + 1 / (20**2 * 19))
    assert found.standard_error == pytest.approx(error)
    assert found.ci == pytest.approx(stats.t.interval(0.95, freedom, found.effect, error))


def test_a_few_uneven_treated_clusters_keep_the_level():
    tables = (schools(seed, 5, unevenness=0.7) for seed in range(120))
    found = [[one.p_value for one in estimates(frame, cluster="school")] for frame in tables]
    p_values = pd.DataFrame(found, dtype=float)
    assert p_values.count().min() > 90
    assert ((p_values < 0.05).sum() / p_values.count()).max() <= 0.075


def numbers(data, *question, **options):
    return cg.compare_ate(data, *question, **options).table.to_numpy()


@pytest.mark.parametrize("learner", ["linear", "lightgbm"])
def test_turning_and_mirroring_the_map_and_shuffling_its_rows_change_nothing(learner):
    frame = simulate_table("spatial", 0, 400)
    turned = (frame["east"] - 1j * frame["north"]).to_numpy() * np.exp(0.7j) + 500
    moved = frame.assign(east=turned.real, north=turned.imag).sample(frac=1, random_state=0)
    before, after = (
        numbers(one, "x", "y", ["c0", "c1"], learner, coordinates=["east", "north"], folds=2)
        for one in (frame, moved)
    )
    np.testing.assert_allclose(after, before, rtol=1e-5)


@pytest.mark.parametrize("treated", [2, 10])
def test_the_names_and_order_of_clusters_and_cells_change_nothing(treated):
    frame, panel = schools(0, treated), districts(treated)
    renamed = frame.assign(school=frame["school"] * 7 % 24).sample(frac=1, random_state=0)
    reordered = panel.assign_coords(cell=panel["cell"] * 7 % 40).sortby("cell")
    for pair, options in (((frame, renamed), {"cluster": "school"}), ((panel, reordered), {})):
        before, after = (numbers(one, "aid", "score", "age", **options) for one in pair)
        np.testing.assert_allclose(after, before, rtol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_blocks_of_a_symmetric_map_follow_its_cells(seed):
    rng = np.random.default_rng(seed)
    places, marks = (
        np.argwhere(np.ones((8, 8 + seed))),
        1.0 * (rng.random((64 + 8 * seed, 3)) < 0.5),
    )
    order, turn = rng.permutation(len(places)), stats.ortho_group.rvs(2, random_state=seed)
    blocks = compact_blocks(places, 3, marks)
    assert (compact_blocks(places[order] @ turn, 3, marks[order]) == blocks[order]).all()
    assert (np.bincount(blocks) == 8 + seed).all()


def test_a_panel_with_lon_and_lat_has_a_map():
    lon, lat = np.divmod(np.arange(40), 8)
    panel = districts(5).assign_coords(lon=("cell", lon), lat=("cell", lat))
    assert make_canvas(panel, None).x.tolist() == lon.tolist()
