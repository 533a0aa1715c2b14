"""The kind `iv`: two-stage least squares."""

import xarray as xr

from causalgrid.analyses.on_rows import rows_methods, rows_reach
from causalgrid.analyses.registry import Kind
from causalgrid.analyses.regression import findings, screen
from causalgrid.analyses.summary import Summary
from causalgrid.config.analyses import Iv
from causalgrid.errors import joined
from causalgrid.estimators.iv import two_way_if_a_panel
from causalgrid.estimators.regression.model import Model


def _model(panel: xr.Dataset, analysis: Iv) -> Model:
    keys = analysis.model_dump(
        include={"treatment", "outcome", "covariates", "instruments", "cluster"}
    )
    return Model.of(
        **keys, fixed_effects=two_way_if_a_panel(panel, [analysis.treatment, analysis.outcome])
    )


def methods(summary: Summary, analysis: Iv) -> list[str]:
    role = "instruments" if len(analysis.instruments) > 1 else "instrument"
    how = f"by two-stage least squares, with {joined(analysis.instruments)} as {role}"
    return rows_methods(summary, how)


KIND = Kind(
    analyse=lambda panel, analysis, dag: findings(panel, analysis, _model(panel, analysis)),
    screen=lambda panel, analysis: screen(panel, _model(panel, analysis)),
    methods=methods,
    reach=rows_reach,
)
