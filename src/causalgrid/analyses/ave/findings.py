"""What is stored of an analysis: its summary, and the arrays that its figures need."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from causalgrid.analyses.summary import Summary, table_rows
from causalgrid.diagnostics.calibration import Calibration
from causalgrid.diagnostics.suite import Checked
from causalgrid.io.provenance import versions
from causalgrid.panel.periods import period_labels
from causalgrid.parallel.overview import Overview
from causalgrid.results import AveFit, Estimate


@dataclass(frozen=True)
class Findings:
    rungs: list[Estimate]  # the headline last
    seen: list[Overview]  # of the design's series
    checked: Checked
    comparisons: list[Estimate] = field(default_factory=list)
    calibration: Calibration | None = None
    learners: pd.DataFrame | None = None

    @property
    def fits(self) -> list[AveFit]:
        """The rungs that fit each cell."""
        return [r for r in self.rungs if isinstance(r, AveFit) and r.method != "across_cells"]

    def summary(self, analysis: dict[str, Any]) -> Summary:
        headline, calibration = self.fits[-1], self.calibration
        design, reasons = headline.design, headline.cells["reason"].value_counts(sort=False)
        means = [one.grand_mean if np.nanmin(one.low) >= 0 else None for one in self.seen[:2]]
        about: dict[str, Any] = {
            "units": design.units,
            "is_binary": self.seen[0].is_binary,
            "means": dict(zip(design.names, means, strict=False)),  # unless it has both signs
            "cells": len(headline.cells),
            "cells_left_out": {why: count for why, count in reasons.items() if why and count},
            "cells_checked": self.checked.cells,
            "checks_not_run": self.checked.not_run,
            "periods_used": headline.periods_used,
            "strategy": headline.strategy,
            "shared_regressors": headline.shared,
            "learner": headline.learner,
            "is_curved": headline.is_curved,
            "contrast": headline.contrast,
            "versions": versions(),
        }
        kept = "panels", "cells", "false_alarms", "least_effect"
        return Summary(
            analysis=analysis,
            estimates={estimate.method: estimate for estimate in self.rungs},
            comparisons={estimate.method: estimate for estimate in self.comparisons},
            checks=self.checked.checks,
            about=about,
            groups={
                fit.method: {"p_value": fit.groups_p_value, "rows": table_rows(fit.groups)}
                for fit in self.fits
                if fit.groups is not None
            },
            learners=table_rows(self.learners),
            event_study=table_rows(headline.event_study),
            calibration={key: getattr(calibration, key) for key in kept if calibration},
        )

    def arrays(self) -> xr.Dataset:
        headline = self.fits[-1]
        arrays: dict[str, Any] = {
            f"{estimate.method}_null": (f"{estimate.method}_draw", estimate.null)
            for estimate in self.rungs
            if estimate.null is not None
        }
        for fit in self.fits:
            cells = fit.cells.assign(reason=fit.cells["reason"].cat.codes)
            for dim, frame in (("cell", cells), (f"{fit.method}_point", fit.curve)):
                arrays |= {f"{fit.method}_{name}": (dim, frame[name].to_numpy()) for name in frame}
        for role, seen in zip(("treatment", "outcome"), self.seen, strict=False):
            arrays[f"{role}_by_cell"] = "cell", seen.mean
            arrays[f"{role}_by_period"] = "period", seen.period_mean
        if calibration := self.calibration:
            arrays["planted"] = "planted", calibration.effects
            arrays |= {f"{rung}_power": ("planted", p) for rung, p in calibration.power.items()}
        arrays["period"] = "period", period_labels(headline.design.periods.to_numpy())
        return xr.Dataset(arrays, attrs={"reasons": [*headline.cells["reason"].cat.categories]})
