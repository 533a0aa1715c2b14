"""What is stored of an analysis: its summary, and the arrays that its figures need."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from causalgrid.analyses.ave.prose import remarks
from causalgrid.analyses.summary import AboutCells, CalibrationSummary, Summary, table_rows
from causalgrid.config.analyses import Ave
from causalgrid.diagnostics.calibration import Calibration
from causalgrid.diagnostics.suite import Checked
from causalgrid.estimators.ave.specification import about_traits
from causalgrid.io.provenance import versions
from causalgrid.panel.periods import period_labels
from causalgrid.parallel.overview import Overview
from causalgrid.results import AveFit, Estimate


@dataclass(frozen=True)
class Ladder:
    rungs: list[Estimate]  # the headline last
    seen: dict[str, Overview]  # of each of the design's variables
    checked: Checked
    comparisons: list[Estimate] = field(default_factory=list)
    calibration: Calibration | None = None
    learners: pd.DataFrame | None = None

    @property
    def fits(self) -> list[AveFit]:
        """The rungs that fit each cell."""
        return [r for r in self.rungs if isinstance(r, AveFit) and r.method != "across_cells"]

    def summary(self, analysis: Ave) -> Summary:
        headline = self.fits[-1]
        design, reasons = headline.design, headline.cells["reason"].value_counts(sort=False)
        roles = {name: self.seen[name] for name in (design.treatment_name, design.outcome_name)}
        about = AboutCells(
            units=design.units,
            is_binary=self.seen[design.treatment_name].is_binary,
            means={n: v.grand_mean if np.nanmin(v.low) >= 0 else None for n, v in roles.items()},
            cells=len(headline.cells),
            cells_left_out={why: count for why, count in reasons.items() if why and count},
            cells_checked=self.checked.cells,
            checks_not_run=self.checked.not_run,
            periods_used=headline.periods_used,
            strategy=headline.strategy,
            strategy_reason=headline.strategy_reason,
            assumption=headline.assumption,
            has_coordinates=design.coordinates is not None,
            shared_regressors=headline.shared,
            learner=headline.learner,
            is_curved=headline.is_curved,
            contrast=headline.contrast,
            versions=versions(),
        )
        calibration: Any = self.calibration and {
            key: getattr(self.calibration, key) for key in CalibrationSummary.__annotations__
        }
        summary = Summary(
            analysis=analysis,
            estimates={estimate.method: estimate for estimate in self.rungs},
            headline_method=headline.method,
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
            lags=table_rows(None if headline.lags is None else headline.lags.reset_index()),
            rings=table_rows(None if headline.rings is None else headline.rings.reset_index()),
            calibration=calibration,
        )
        pooling = headline.rates.sentence if headline.rates else ""
        more = filter(None, [pooling, about_traits(design)])
        return replace(summary, remarks=[*remarks(summary, analysis), *more])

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
        design = headline.design
        for role, name in (("treatment", design.treatment_name), ("outcome", design.outcome_name)):
            seen = self.seen[name]
            arrays[f"{role}_by_cell"] = "cell", seen.mean
            arrays[f"{role}_by_period"] = "period", seen.period_mean
        if calibration := self.calibration:
            arrays["planted"] = "planted", calibration.effects
            arrays |= {f"{rung}_power": ("planted", p) for rung, p in calibration.power.items()}
        arrays["period"] = "period", period_labels(design.periods.to_numpy())
        return xr.Dataset(arrays, attrs={"reasons": [*headline.cells["reason"].cat.categories]})
