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
