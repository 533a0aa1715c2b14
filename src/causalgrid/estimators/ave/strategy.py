"""The ways in which the guard can fit a panel, and what other code may ask of each."""

from enum import StrEnum


class Strategy(StrEnum):
    STATIC = "static"
    FEEDBACK = "feedback"
    ADOPTION = "adoption"

    __repr__ = str.__repr__

    @property
    def imputes(self) -> bool:
        """Whether untreated cells are controls, from which treated outcomes are predicted."""
        return self is Strategy.ADOPTION

    @property
    def corrects_feedback(self) -> bool:
        """Whether the fit conditions on the period before."""
        return self is Strategy.FEEDBACK


class Assumption(StrEnum):
    """What the untreated outcome is taken to follow."""

    COMMON_FACTORS = "common_factors"  # on which each cell has its own coefficients
    PARALLEL_TRENDS = "parallel_trends"
    OWN_TRENDS = "own_trends"
    PAST_OUTCOMES = "past_outcomes"

    __repr__ = str.__repr__
