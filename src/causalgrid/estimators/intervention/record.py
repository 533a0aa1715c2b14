"""What `estimate_intervention` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from causalgrid.config.intervention import Intervention
from causalgrid.errors import CausalgridError
from causalgrid.panel.geometry import CellShapes
from causalgrid.results import Check, RowsEstimate

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from matplotlib.figure import Figure

    from causalgrid.arrays import Floats


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class InterventionEstimate(RowsEstimate):
    """`effect` is the change in the outcome's total in a period. A row is a run of periods.

    All but `durations` and `terms` is about the first of the durations.
    """

    analysis: Intervention
    effective_periods: float  # the fewer of the two interventions'
    supported: tuple[float, float] | None  # the widest `scale` that the weights allow a test of
    arms: pd.DataFrame  # by intervention: its mean outcome, events and weights
    durations: pd.DataFrame
    weights: pd.DataFrame  # each run's share under each intervention, by its last period
    cells: pd.DataFrame  # each one's share of `effect`
    coefficients: pd.DataFrame  # of the log intensity, for each km2 if the panel has `area_km2`
    burst_shape: float  # of the gamma factor; infinite for Poisson counts
    gamma: float | None  # the hidden confounding that could bring `effect` to 0
    groups: pd.DataFrame | None  # with `by`
    groups_p_value: float | None
    checks: dict[str, Check]
    remarks: list[str]  # `note`, without the checks that fail
    places: "Floats | None"
    shapes: CellShapes | None

    def to_geodataframe(self) -> "GeoDataFrame":
        """`cells`, on the map."""
        if self.shapes is None:
            raise CausalgridError("The panel's cells have no place. Give it 'x' and 'y'.")
        return self.shapes.joined_to(self.cells)

    def plot(self, name: str = "durations") -> "Figure":
        """The "durations", the map "change", the "moderator", or a check's figure."""
        from causalgrid.report.notebook import plot_intervention

        return plot_intervention(self, name)
