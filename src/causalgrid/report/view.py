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
        if getattr(self.summary.analysis, "family", "") == "poisson":
            return f"effect on {labelled(self.summary.analysis.outcome, 'log points')}"
        return f"effect on {self.label('outcome')}"

    @property
    def is_by_cell(self) -> bool:
        return self.summary.analysis.fits_each_cell

    def of_headline(self, name: str) -> np.ndarray:
        return self.fit[f"{self.summary.headline.method}_{name}"].to_numpy()

    def rows(self, check: str) -> pd.DataFrame:
        found = self.summary.checks.get(check)
        return pd.DataFrame(found.rows if found else [])
