"""All that a figure of an analysis may draw on, in a run and in a notebook alike."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from causalgrid.analyses.summary import Summary
from causalgrid.report.facts import labelled
from causalgrid.report.maps import Canvas


@dataclass(frozen=True)
class View:
    summary: Summary
    fit: xr.Dataset
    canvas: Canvas | None

    def label(self, role: str) -> str:
        """Of the "treatment" or the "outcome"."""
        name = getattr(self.summary.analysis, role)
        return labelled(name, self.summary.about.units[name])

    @property
    def effect_label(self) -> str:
        return f"effect on {self.outcome_label(self.summary.headline_method)}"

    def outcome_label(self, method: str) -> str:
        """In the units of this method's effect."""
        summary = self.summary
        rate = "the rate of " if summary.is_rate and summary.is_in_logs(method) else ""
        return rate + labelled(summary.analysis.outcome, summary.units_of(method))

    @property
    def is_by_cell(self) -> bool:
        return self.summary.analysis.fits_each_cell

    def of_headline(self, name: str) -> np.ndarray:
        return self.fit[f"{self.summary.headline.method}_{name}"].to_numpy()

    def rows(self, check: str) -> pd.DataFrame:
        found = self.summary.checks.get(check)
        return pd.DataFrame(found.rows if found else [])
