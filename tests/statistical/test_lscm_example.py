import numpy as np
import pytest

from causalgrid import estimate_ave
from causalgrid.simulate.worlds import simulate_lscm_example


def curve_error(side, periods, guard):
    errors = []
    for seed in range(12):
        fit = estimate_ave(
            simulate_lscm_example(seed, side, periods),
            "treatment",
            "outcome",
            guard=guard,
            permutations=0,
        )
        doses = np.linspace(-1, 2, 7)
        errors.append(np.interp(doses, fit.curve["dose"], fit.curve["ave"]) - (1 + 2 * doses))
    return np.sqrt(np.mean(np.square(errors)))


@pytest.mark.long
def test_the_curve_tends_to_one_plus_two_x_as_cells_and_periods_grow():
    for guard in (False, True):
        small, medium, large = (
            curve_error(*size, guard) for size in ((12, 10), (40, 30), (150, 50))
        )
        assert small > 2 * medium > 4 * large
        assert large < 0.08


def test_pooling_misses_that_curve():
    panel = simulate_lscm_example(0, side=100, periods=20)
    slope, _ = np.polyfit(panel["treatment"].values.ravel(), panel["outcome"].values.ravel(), 1)
    assert slope > 2.5
