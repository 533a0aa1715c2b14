"""The regression that stands beside the headline, with its weights, clusters and fixed effects."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from causalgrid.arrays import Floats, sums_by
from causalgrid.config.terms import Grouping
from causalgrid.errors import CausalgridError
from causalgrid.estimators.design import Design
from causalgrid.estimators.regression.absorbing import Absorbing, Effect
from causalgrid.estimators.regression.coefficients import Coefficients, fit_coefficients
from causalgrid.estimators.regression.data import Data, steps_of
from causalgrid.estimators.regression.errors import Clustered, Conley, DriscollKraay, Errors
from causalgrid.estimators.regression.model import Model
from causalgrid.estimators.regression.negative_weights import negative_weights
from causalgrid.estimators.regression.partitions import Partition
from causalgrid.estimators.regression.problem import axes_of
from causalgrid.estimators.regression.record import record_of
from causalgrid.estimators.regression.sample import Sample
from causalgrid.estimators.regression.scores import Needs, collect
from causalgrid.estimators.regression.terms import terms_of
from causalgrid.inference.hac import default_cutoff_km
from causalgrid.results import Estimate

WEIGHTS, EXPOSURE = " weights", " exposure"  # no variable's name starts with a space
CELL_EFFECTS = "cell", "cell[time]", "cell[time, time^2]"
SCOPES = {"driscoll_kraay": "these cells, in any period"}


def sample_of(design: Design, absorbing: Literal["all", "cell", "none"] = "all") -> Sample:
    """A design as a regression, with all its fixed effects, or only the cells' levels, or none."""
    values = {**design.treatments, design.outcome_name: design.outcome, **design.covariates}
    beside = {
        WEIGHTS: None if design.weights is None else design.weights[None],
        EXPOSURE: design.exposure,
    }
    slopes = design.groupings.slopes
    beside |= {f" {term}": np.nan_to_num(one.along) for term, one in slopes.items()}
    values |= {name: one for name, one in beside.items() if one is not None}
    where = steps_of(design.periods), design.coordinates, design.crs
    data = Data(
        values, {}, {" cell": "cell", " time": "time"}, design.cells, design.periods, *where
    )
    degree, (cells, periods) = design.groupings.trend_degree, axes_of(data)
    effects = [
        Effect(
            CELL_EFFECTS[degree], Grouping((" cell",), " time" if degree else "", degree), cells
        ),
        Effect("time", Grouping((" time",)), periods),
        *(
            Effect(term, Grouping((" time",), f" {term}", slopes[term].degree), periods)
            if term in slopes
            else Effect(term, Grouping(()), Partition(factors, data.shape))
            for term, factors in design.groupings.fixed_effects.items()
        ),
    ][: {"all": None, "cell": 1, "none": 0}[absorbing]]
    model = Model.of(
        treatment=[*design.treatments],
        outcome=design.outcome_name,
        covariates=[*design.covariates],
        fixed_effects=[effect.name for effect in effects],
        weights=WEIGHTS if WEIGHTS in values else None,
        family=design.family,
        exposure=EXPOSURE if EXPOSURE in values else None,
    )
    absorbed = Absorbing.of(data, effects, design.family == "poisson")
    return Sample(data, model, terms_of(data, model)[0], absorbed, [])


@dataclass(frozen=True)
class TwoWay:
    design: Design
    found: Coefficients

    @classmethod
    def of(cls, design: Design) -> "TwoWay":
        return cls(design, fit_coefficients(sample_of(design)))

    @property
    def effect(self) -> float:
        return float(self.found.estimates[0])

    def cell_scores(self) -> Floats:
        """(cell,): each one's share in the effect's error."""
        needs = Needs({"cell": axes_of(self.found.fit.sample.data)[0]})
        cells = collect(self.found.fit, self.found.moments, needs).ways["cell"]
        return sums_by(cells.members.cell, cells.scores[0], len(self.design.cells))

    def estimates(self, conley_km: float | None) -> list[Estimate]:
        """One for each kind of error. Conley's need coordinates with a CRS."""
        found, data = self.found, self.found.fit.sample.data
        cells, periods = axes_of(data)
        stated = self.design.groupings.clusters.items()
        clusters = {term: Partition(factors, data.shape) for term, factors in stated}
        kinds: dict[str, Errors] = {}
        if (lonlat := data.lonlat()) is not None:
            kinds["conley"] = Conley(cells, lonlat, conley_km or default_cutoff_km(lonlat))
        kinds["driscoll_kraay"] = DriscollKraay(cells, periods)
        kinds["clustered"] = Clustered(clusters or {"cell": cells})
        needs = kinds["clustered"].needs(len(found.estimates))
        needs = replace(needs, ways={"cell": cells, "time": periods} | needs.ways)
        scores, negative = (
            collect(found.fit, found.moments, needs),
            None if self.design.terms else negative_weights(found),
        )
        estimates = []
        for method, kind in kinds.items():
            errors = kind.uncertainty(found.fit, scores, found.estimates, len(found.regressors))
            fit = record_of(found, errors)
            estimates.append(
                Estimate(
                    method=method,
                    description=f"{fit.description.partition(';')[0]}; errors: {errors.label}",
                    scope=SCOPES.get(method, "the process, weighted by variation"),
                    effect=fit.effect,
                    ci=fit.ci,
                    p_value=fit.p_value,
                    cells_used=fit.cells_used,
                    note=" ".join(
                        filter(
                            None,
                            [
                                errors.tests[0].note,
                                errors.sentence,
                                negative.sentence() if negative else "",
                            ],
                        )
                    ),
                )
            )
        return estimates


def comparisons(design: Design, headline: Estimate, conley_km: float | None) -> list[Estimate]:
    """They give no test where the headline can give none."""
    try:
        estimates = TwoWay.of(design).estimates(conley_km)
    except CausalgridError as error:
        return [
            Estimate(
                method="clustered",
                description="two-way fixed effects",
                note=str(error),
                effect=np.nan,
                ci=None,
                p_value=None,
                cells_used=0,
            )
        ]
    if headline.p_value is not None:
        return estimates
    why = "No test, as the headline has none."
    return [
        replace(one, ci=None, p_value=None, note=f"{why} {one.note}") if one.ci else one
        for one in estimates
    ]
