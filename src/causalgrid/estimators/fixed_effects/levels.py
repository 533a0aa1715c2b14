"""The fixed effects that cells share, and the solution of their normal equations.

Cells with the same groupings share a profile, and so a path of effects over time. SciPy's parts are
loaded where they are used, because they take longer to load than many fits take.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from causalgrid.arrays import Array, Floats, Ints, inverse, sums_by
from causalgrid.errors import CausalgridError
from causalgrid.estimators.fixed_effects.within import REPEATS, CellEffects
from causalgrid.estimators.groupings import (
    MOST_ENTRIES,
    Factors,
    Groupings,
    Trend,
    combined,
    compacted_values,
)

FEW_EFFECTS = 200
RIDGE = 1e-11  # dummies repeat each other, and any solution will do
TOLERANCE, MOST_ITERATIONS = 1e-11, 20_000  # of conjugate gradients

# From (..., profile, period) totals to effects.
Solver = Callable[[Floats], Floats]


class Cells(NamedTuple):
    weights: Array
    profile: Array
    onset: Array  # the first period that stays out of the fit


def profiles_of(factors: Iterable[Ints], cells: int, most: int) -> Ints | None:
    """(cell,): equal where all the (period, cell) factors are. None past `most` profiles."""
    profile = np.zeros((1, cells), int)
    for row in (row for codes in factors if codes.shape[1] > 1 for row in codes):
        if (profile := combined([profile, row[None]])).max() >= most:
            return None
    return profile[0]


@dataclass(frozen=True)
class Levels:
    profile: Ints  # (cell,)
    members: Ints  # (profile,): one of its cells
    codes: list[Ints]  # for each term beyond the period, (profile, period)
    has_periods: bool = True
    trends: dict[int, Trend] = field(default_factory=dict)  # by the term's place in `codes`

    @classmethod
    def of(cls, groupings: Groupings, periods: int, cells: int) -> "Levels":
        """With period effects, and the further ones of the groupings."""
        terms, most = [*groupings.fixed_effects.values()], max(MOST_ENTRIES // periods**2, 1)
        slopes = {
            at: Trend(np.nan_to_num(one.along), one.degree)
            for at, term in enumerate(groupings.fixed_effects)
            if (one := groupings.slopes.get(term))
        }
        values = (compacted_values(one.along) for one in slopes.values())
        profile = profiles_of([*(c for factors in terms for c in factors), *values], cells, most)
        if profile is None:
            raise CausalgridError(
                f"'fixed_effects' parts the cells into more than {most:,} sets, which with "
                f"{periods:,} periods is the most that are fitted. Use coarser groupings."
            )
        return cls.on_profiles(profile, terms, periods, trends=slopes)

    @classmethod
    def on_profiles(
        cls,
        profile: Ints,
        terms: Sequence[Factors],
        periods: int,
        has_periods: bool = True,
        trends: dict[int, Trend] | None = None,
    ) -> "Levels":
        member = np.empty(int(profile.max()) + 1, int)
        member[profile] = np.arange(len(profile))

        def chosen(values: Array) -> Array:
            return values if values.shape[1] == 1 else values[:, member]

        def spread(values: Array) -> Array:
            return np.broadcast_to(values, (periods, len(member))).T

        codes = [spread(combined([*map(chosen, factors)])) for factors in terms]
        paths = {at: Trend(spread(chosen(t.along)), t.degree) for at, t in (trends or {}).items()}
        return cls(profile, member, codes, has_periods, paths)

    @property
    def profiles(self) -> int:
        return len(self.members)

    def cells(self, weights: Floats, onset: Array = np.inf) -> Cells:
        return Cells(weights, self.profile, np.broadcast_to(onset, weights.shape))

    def solver(self, blocks: Floats) -> Solver:
        """Exact, from each profile's (period, period) normal matrix."""
        profiles, periods, _ = blocks.shape
        # A profile's ridge follows its size, but stays above the others' rounding errors.
        sizes = np.abs(np.einsum("ptt->p", blocks)) / periods
        sizes += 1e-3 * (sizes.max() or 1)
        is_saturated = any(codes.max() + 1 == codes.size for codes in self.codes)
        if is_saturated or (self.has_periods and profiles == 1):
            solve = _each_profile_alone(blocks + RIDGE * sizes[:, None, None] * np.eye(periods))
        elif self.codes:
            solve = self._all_at_once(blocks, np.repeat(sizes, periods))
        else:
            return np.zeros_like

        def effects(totals: Floats) -> Floats:
            right = totals.reshape(-1, profiles, periods).transpose(1, 2, 0)
            found = solve(right)
            found += solve(right - blocks @ found)  # takes back what the ridge did
            return found.transpose(2, 0, 1).reshape(totals.shape)

        return effects

    def iterative_solver(self, cells: CellEffects) -> Solver:
        """By conjugate gradients, where each cell is a profile of its own."""
        from scipy.sparse.linalg import LinearOperator, cg

        weights = cells.weights.T
        dummies = self._dummies(weights.ravel())
        transposed = dummies.T

        def normal(coefficients: Floats) -> Floats:
            net = cells.net((dummies @ coefficients).reshape(weights.shape).T).T
            return transposed @ (net * weights).ravel()

        operator = LinearOperator((dummies.shape[1],) * 2, normal, dtype=float)

        def solve(totals: Floats) -> Floats:
            scale = np.sqrt(np.sum(totals**2 * inverse(weights, weights > 0)))
            how = {"rtol": 0, "atol": TOLERANCE * scale, "maxiter": MOST_ITERATIONS}
            found, failed = cg(operator, transposed @ totals.ravel(), **how)
            if failed:
                raise CausalgridError(
                    "The fixed effects cannot be told apart: too few observations link them. "
                    "Leave one of them out."
                )
            return (dummies @ found).reshape(totals.shape)

        return lambda totals: np.array([*map(solve, totals)])

    def _all_at_once(self, blocks: Floats, weights: Floats) -> Solver:
        from scipy import sparse
        from scipy.sparse.linalg import splu

        dummies, count = self._dummies(weights), len(blocks)
        if dummies.shape[1] <= min(
            FEW_EFFECTS, MOST_ENTRIES // len(weights)
        ):  # then most pairs of them meet
            dense = dummies.toarray().reshape(count, -1, dummies.shape[1])
            normal = sparse.csc_array(dummies.T @ (blocks @ dense).reshape(len(weights), -1))
        else:
            each = sparse.bsr_array((blocks, np.arange(count), np.arange(count + 1)))
            normal = dummies.T @ each @ dummies
        ridged = sparse.csc_array(normal + RIDGE * sparse.eye_array(dummies.shape[1]))
        solve = splu(ridged, "MMD_AT_PLUS_A", diag_pivot_thresh=0).solve

        def effects(right: Floats) -> Floats:
            found = solve(dummies.T @ right.reshape(len(weights), -1))
            return (dummies @ found).reshape(right.shape)

        return effects

    def _dummies(self, weights: Floats) -> Any:
        """Sparse (profile x period, effect). Each term's are orthonormal under the weights."""
        from scipy import sparse

        terms = [codes.ravel() for codes in self.codes]
        if self.has_periods:
            terms.append(np.arange(len(weights)) % (len(weights) // self.profiles))
        places, entries, count = [], [], 0
        for at, codes in enumerate(terms):
            for column in _polynomials(codes, weights, self.trends.get(at)):
                places.append(codes + count)
                entries.append(column)
                count += int(codes.max()) + 1
        starts = np.arange(len(weights) + 1) * len(places)
        parts = np.column_stack(entries).ravel(), np.column_stack(places).ravel(), starts
        return sparse.csr_array(parts, (len(weights), count))


def _each_profile_alone(blocks: Floats) -> Solver:
    from scipy.linalg.lapack import dgetrf, dgetrs

    factors = [dgetrf(block)[:2] for block in blocks]
    return lambda right: np.array([dgetrs(*f, r)[0] for f, r in zip(factors, right, strict=True)])


def _polynomials(codes: Ints, weights: Floats, trend: Trend | None) -> list[Floats]:
    """Orthonormal within each level, up to the trend's degree."""
    totals = sums_by(codes, weights)
    columns = [np.sqrt(inverse(totals, totals > 0))[codes]]
    for _ in range(trend.degree if trend else 0):
        assert trend
        column = columns[-1] * trend.along.ravel()
        before = sums_by(codes, weights * column**2)
        for lower in columns:
            column -= lower * sums_by(codes, weights * lower * column)[codes]
        squares = sums_by(codes, weights * column**2)
        columns.append(column * np.sqrt(inverse(squares, squares > REPEATS * before))[codes])
    return columns
