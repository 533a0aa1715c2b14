"""What a learner is asked to fit in one cell."""

from typing import NamedTuple

from causalgrid.arrays import Floats


class Problem(NamedTuple):
    """Its answer is (point, outcome): each outcome's fit, at each point."""

    inputs: Floats  # (period, input): the dose, and then the covariates
    outcomes: Floats  # (period, outcome)
    at: Floats  # (point, input)
    seed: int = 0
