"""The variables of one question as arrays, by their roles."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from causalgrid.arrays import Array, Bools
from causalgrid.estimators.cell_regression import observed_rows


class Series(NamedTuple):
    """Each is (period, cell), for a whole panel or for a tile of its cells."""

    treatments: tuple[Array, ...]
    outcome: Array
    covariates: tuple[Array, ...] = ()

    @property
    def treatment(self) -> Array:
        """The one whose effect is reported."""
        return self.treatments[0]

    @property
    def controls(self) -> tuple[Array, ...]:
        """The regressors beside that one."""
        return *self.treatments[1:], *self.covariates

    @property
    def arrays(self) -> list[Array]:
        return [*self.treatments, self.outcome, *self.covariates]

    def refilled(self, arrays: Iterable[Array]) -> "Series":
        """From arrays in the order of `arrays`. Any further ones are covariates."""
        given = iter(arrays)
        return Series(tuple(next(given) for _ in self.treatments), next(given), tuple(given))

    def map(self, function: Callable[[Array], Array]) -> "Series":
        return self.refilled(map(function, self.arrays))

    def adding(self, covariates: Iterable[Array]) -> "Series":
        return self._replace(covariates=(*self.covariates, *covariates))

    def observed(self) -> Bools | None:
        """Where every variable has a value, or None if that is everywhere."""
        return observed_rows(*self.arrays)

    def complete(self) -> Bools:
        rows = self.observed()
        return np.ones(self.outcome.shape, bool) if rows is None else rows


def missing_with(values: Array, *others: Array) -> Array:
    """The values, but missing wherever one of the others is."""
    return np.where(np.isnan(sum(others)), np.nan, values)
