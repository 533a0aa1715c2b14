"""The jump at a border, as weights on the rows' outcomes. No outcome enters them."""

from dataclasses import dataclass

import numpy as np

from causalgrid.arrays import Floats, Ints, dot, inverse, sums_by
from causalgrid.errors import CausalgridError
from causalgrid.estimators.border.cross_section import CrossSection
from causalgrid.estimators.groupings import compacted
from causalgrid.inference.leverage import whitening

# A column with less than this share of its squares left is collinear with the others.
COLLINEAR = 1e-10
MOST_DUMMIES = 1000


@dataclass(frozen=True)
class Bandwidths:
    main: float  # of the two lines
    bias: float  # of the two parabolas, whose curvature gives the lines' bias

    @property
    def widest(self) -> float:
        return max(self.main, self.bias)

    def times(self, factor: float) -> "Bandwidths":
        return Bandwidths(factor * self.main, factor * self.bias)


def triangular(distance: Floats, bandwidth: float) -> Floats:
    return np.maximum(1 - np.abs(distance) / bandwidth, 0)


def polynomials(scaled: Floats, degree: int) -> Floats:
    """(term, row): the jump, and then each power on the untreated and on the treated side."""
    sides = np.minimum(scaled, 0), np.maximum(scaled, 0)
    return np.array([scaled >= 0, *(side**n for n in range(1, degree + 1) for side in sides)])


def check_both_sides(rows: CrossSection, bandwidth: float) -> None:
    near, is_treated = np.abs(rows.distance) < bandwidth, rows.distance >= 0
    if is_treated[near].all() or not is_treated[near].any():
        raise CausalgridError("One side has no rows near the border. Use a wider 'bandwidth'.")
    for name, codes in rows.fixed_effects.items():
        if not np.isin(codes[near & is_treated], codes[near & ~is_treated]).any():
            raise CausalgridError(
                f"No group of {name!r} lies on both sides of the border, so its fixed effects "
                "absorb the jump. Use the border's segments in its place."
            )


class LocalFit:
    """Weighted least squares on some polynomials, given the covariates and the fixed effects.

    The fixed effect with most levels is absorbed. Covariates that add nothing are left out.
    """

    def __init__(self, rows: CrossSection, terms: Floats, kernel: Floats) -> None:
        self.weights = rows.weights * kernel
        self.root = np.sqrt(self.weights)
        effects = sorted(map(compacted, rows.fixed_effects.values()), key=np.max)
        self.group: Ints | None = effects.pop() if effects else None
        if sum(codes.max() for codes in effects) > MOST_DUMMIES:
            raise CausalgridError(
                f"Beside the finest, the fixed effects have over {MOST_DUMMIES:,} levels. Cross "
                "them, as in a^b."
            )
        dummies = [codes == level for codes in effects for level in range(codes.max())]
        self.terms = self._within(terms)
        products = self.terms @ self.terms.T
        turn = whitening(products)
        if turn.shape[1] < len(terms) or (np.diag(products) <= self._rounding(terms)).any():
            raise CausalgridError(
                "Too few different distances lie near the border to fit a curve on each side. "
                "Use a wider 'bandwidth', or coarser 'fixed_effects'."
            )
        self.basis = turn.T @ self.terms  # (column, row), orthonormal
        self.levers = turn @ self.basis  # (term, row): each coefficient's weights
        if others := [*rows.covariates.values(), *dummies]:
            self._adjust_for(np.array(others, float))
        self.levers *= self.root

    def residuals(self, outcome: Floats) -> Floats:
        """Times the roots of the weights."""
        (within,) = self._within(outcome[None])
        return within - (self.basis @ within) @ self.basis

    def _adjust_for(self, columns: Floats) -> None:
        columns -= columns.mean(axis=1, keepdims=True)
        within = self._within(columns)
        rest = within - within @ self.basis.T @ self.basis
        adds = dot(rest.T, rest.T) > self._rounding(columns)
        if adds.any():
            turn = whitening(rest[adds] @ rest[adds].T).T
            basis = turn @ rest[adds]
            self.levers -= self.levers @ (turn @ within[adds]).T @ basis
            self.basis = np.vstack([self.basis, basis])

    def _rounding(self, columns: Floats) -> Floats:
        return COLLINEAR * (columns**2 @ self.weights)

    def _within(self, columns: Floats) -> Floats:
        if self.group is None:
            return (columns - (columns @ self.weights / self.weights.sum())[:, None]) * self.root
        totals = sums_by(self.group, self.weights)
        sums = np.array([sums_by(self.group, self.weights * column) for column in columns])
        return (columns - (sums * inverse(totals, totals > 0))[:, self.group]) * self.root


@dataclass(frozen=True)
class Jump:
    """The local linear estimate, and its bias correction (Calonico et al., 2014)."""

    rows: CrossSection  # those within the wider bandwidth
    bandwidths: Bandwidths
    lines: Floats  # (3, row): the weights that give the jump, and the slope on each side
    corrected: Floats  # (row,): those that give the jump without its bias

    @classmethod
    def of(cls, rows: CrossSection, bandwidths: Bandwidths) -> "Jump":
        rows = rows.among(np.abs(rows.distance) < bandwidths.widest)
        check_both_sides(rows, bandwidths.main)
        terms = polynomials(rows.distance / bandwidths.main, 2)
        lines = LocalFit(rows, terms[:3], triangular(rows.distance, bandwidths.main)).levers
        curvatures = LocalFit(rows, terms, triangular(rows.distance, bandwidths.bias)).levers[3:]
        return cls(rows, bandwidths, lines, lines[0] - (terms[3:] @ lines[0]) @ curvatures)

    @property
    def effect(self) -> float:
        return float(self.lines[0] @ self.rows.outcome)

    @property
    def sides(self) -> tuple[int, int]:
        """How many untreated rows are within the main bandwidth, and how many treated."""
        near = self.rows.distance[np.abs(self.rows.distance) < self.bandwidths.main]
        return int(np.sum(near < 0)), int(np.sum(near >= 0))
