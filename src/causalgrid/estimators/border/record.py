"""What a border design returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from causalgrid.estimators.border.checks import border_checks, picture
from causalgrid.estimators.border.cross_section import CrossSection
from causalgrid.estimators.border.local_fit import Jump
from causalgrid.inference.result import TestResult
from causalgrid.parallel.threads import one_blas_thread
from causalgrid.results import Check, RowsEstimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BorderEstimate(RowsEstimate):
    """`effect` is the jump between two local lines, as rdrobust reports it.

    The interval, `p_value` and `standard_error` are the robust ones, of `bias_corrected`.
    `rows_used` counts the rows or cells within `bandwidth`.
    """

    bias_corrected: float
    bandwidth: float
    bias_bandwidth: float
    sides: tuple[int, int]  # the untreated and the treated rows within the bandwidth
    dropped: dict[str, int]  # by reason
    data: CrossSection
    jump: Jump
    test: TestResult

    @cached_property
    def checks(self) -> dict[str, Check]:
        """They are made when first asked for. Each has its table in `rows`."""
        with one_blas_thread():
            return border_checks(self.data, self.jump, self.test)

    @property
    def weights(self) -> pd.Series:
        """Of each cell or row: `effect` is the sum of the outcomes times these."""
        weights = np.zeros(len(self.data.ids))
        weights[self.jump.rows.position] = self.jump.lines[0]
        return pd.Series(weights, self.data.ids, name="weight")

    def arrays(self) -> xr.Dataset:
        """What the figures need beside the checks."""
        lines = ("side", "end", "axis"), picture(self.data, self.jump)[1]
        return xr.Dataset({"border_lines": lines, "border_weight": ("cell", self.weights.values)})

    def plot(self, name: str = "jump") -> "Figure":
        """The "jump", or the check "bandwidths", "placebo_borders" or "covariate_balance"."""
        from causalgrid.report.notebook import plot_border

        return plot_border(self, name)
