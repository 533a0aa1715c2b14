"""Any small panel gives a summary that can be stored, or a message: never a crash or a NaN."""

import numpy as np
from helpers import as_panel
from hypothesis import given, settings
from hypothesis import strategies as st

from causalgrid import CausalgridError
from causalgrid.analyses.ave.ladder import climb
from causalgrid.analyses.summary import Summary
from causalgrid.config.analyses import Ave


@settings(max_examples=150)
@given(
    seed=st.integers(0, 10**6),
    cells=st.sampled_from([1, 2, 9, 40, 200]),
    periods=st.sampled_from([2, 3, 4, 6, 9, 20]),
    dose=st.sampled_from(["normal", "rare", "lasting", "at once", "answering"]),
    noise=st.sampled_from([0, 1, 1e9]),
    gaps=st.sampled_from([0, 0, 0.1, 0.6]),
    options=st.fixed_dictionaries(
        {},
        optional={
            "covariates": st.sampled_from([["rain"], ["price"], ["size", "rain"]]),
            "lag": st.just(1),
            "weights": st.just("size"),
            "by": st.just("size"),
            "period_block": st.just(3),
            "cell_block": st.just(4),
            "constant_over": st.just("space"),
            "alternative": st.just("less"),
        },
    ),
    lazy=st.booleans(),
)
def test_a_result_or_a_reason(tmp_path, seed, cells, periods, dose, noise, gaps, options, lazy):
    rng = np.random.default_rng(seed)
    push, shock, rain = rng.normal(size=(3, cells, periods))
    doses = {
        "normal": push,
        "rare": 1.0 * (push > 1.5),
        "lasting": 1.0 * (np.arange(periods) >= rng.integers(1, 2 * periods, (cells, 1))),
        "at once": 1.0 * (np.arange(periods) >= rng.choice([periods // 2, periods], (cells, 1))),
        "answering": push + 2 * np.roll(shock, 1, axis=1),
    }
    series = np.array([doses[dose], 2 * doses[dose] + noise * shock, rain])
    series[rng.random(series.shape) < gaps] = np.nan
    panel = as_panel(
        dose=series[0], response=series[1], rain=series[2], size=rng.integers(0, 3, cells)
    )
    panel["price"] = "time", rng.normal(size=periods)
    analysis = Ave(treatment="dose", outcome="response", permutations=39, calibration=2, **options)
    try:
        ladder = climb(panel.chunk() if lazy and cells == 40 else panel, analysis)
    except CausalgridError:
        return
    ladder.summary(analysis).save(tmp_path / "summary.json")
    stored = Summary.load(tmp_path / "summary.json")
    lscm, guarded = (stored.estimates[name].effect for name in ("lscm", "guarded"))
    assert stored.headline.effect == ladder.rungs[-1].effect
    assert ladder.arrays().sizes["cell"] == cells
    if noise == 0 and not analysis.lag:
        np.testing.assert_allclose([lscm, guarded], 2, 1e-5)
    for estimate in stored.estimates.values():
        assert estimate.p_value is None or 0 <= estimate.p_value <= 1
        assert estimate.ci is None or estimate.ci[0] <= estimate.ci[1]
