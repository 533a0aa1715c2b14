"""The products of variables net of fixed effects, from which every slope follows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from causalgrid.arrays import Bools, Floats
from causalgrid.estimators.cell_regression import COLLINEAR, pooled_inverse


@dataclass(frozen=True)
class NetProducts:
    effects: Floats  # (variable, profile, period): those that cells share
    products: Floats  # (variable, variable): weighted, and net of all effects
    squares: Floats  # (variable,): the same, before the shared effects

    def inverse(self, regressors: Iterable[int]) -> Floats:
        """Of the products of these variables; 0 for the others, and for those that are absorbed."""
        counts = np.zeros(len(self.squares), bool)
        counts[[*regressors]] = True
        return pooled_inverse(self.products, counts & self.is_left)

    @property
    def is_left(self) -> Bools:
        return np.diag(self.products) > COLLINEAR * self.squares

    def residual(self, variable: int, regressors: Iterable[int]) -> Floats:
        """The mix of the variables that is what these regressors leave of that one."""
        slopes = self.inverse(regressors) @ self.products[variable]
        return np.eye(len(slopes))[variable] - slopes

    def independent(self, candidates: Iterable[int]) -> list[int]:
        """Those that neither the effects nor the candidates before them explain."""
        left, kept = self.products.copy(), []
        for at in candidates:
            if left[at, at] > COLLINEAR * self.squares[at]:
                left -= np.outer(left[at], left[at] / left[at, at])
                kept.append(at)
        return kept


def net_products(products: Floats, totals: Floats, effects: Floats) -> dict[str, Any]:
    """The fields of `NetProducts`, from the products and the totals that gave these effects."""
    net = products - totals.reshape(len(totals), -1) @ effects.reshape(len(effects), -1).T
    return {"effects": effects, "products": (net + net.T) / 2, "squares": np.diag(products)}
