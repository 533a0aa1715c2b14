"""Causal studies on maps: from dated points and rasters to an average causal effect."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from causalgrid.errors import CausalgridError

if TYPE_CHECKING:
    from causalgrid.diagnostics.suite import check_fit as check_fit
    from causalgrid.estimators.adjustment.ate import compare_ate as compare_ate
    from causalgrid.estimators.adjustment.ate import estimate_ate as estimate_ate
    from causalgrid.estimators.adjustment.cate import estimate_cate as estimate_cate
    from causalgrid.estimators.ave.estimate import estimate_ave as estimate_ave
    from causalgrid.estimators.ave.nonlinear.cross_validation import (
        compare_learners as compare_learners,
    )
    from causalgrid.estimators.border.estimate import estimate_border as estimate_border
    from causalgrid.estimators.did.estimate import estimate_did as estimate_did
    from causalgrid.estimators.front_door import estimate_front_door as estimate_front_door
    from causalgrid.estimators.intervention.estimate import (
        estimate_intervention as estimate_intervention,
    )
    from causalgrid.estimators.iv import estimate_iv as estimate_iv
    from causalgrid.estimators.regression.estimate import estimate_regression as estimate_regression
    from causalgrid.graph.bayes.fitting import fit_bayes as fit_bayes
    from causalgrid.graph.dag import Dag as Dag
    from causalgrid.graph.scm import Scm as Scm
    from causalgrid.panel.build import build_panel as build_panel
    from causalgrid.panel.ready.from_frame import as_panel as as_panel
    from causalgrid.report.side_by_side.table import table as table
    from causalgrid.results import AveFit as AveFit
    from causalgrid.results import Estimate as Estimate

# Loaded on first use, because every job of the workflow pays for its imports.
_HOMES = {
    "AveFit": "results",
    "Dag": "graph.dag",
    "Estimate": "results",
    "Scm": "graph.scm",
    "as_panel": "panel.ready.from_frame",
    "build_panel": "panel.build",
    "check_fit": "diagnostics.suite",
    "compare_ate": "estimators.adjustment.ate",
    "compare_learners": "estimators.ave.nonlinear.cross_validation",
    "estimate_ate": "estimators.adjustment.ate",
    "estimate_ave": "estimators.ave.estimate",
    "estimate_border": "estimators.border.estimate",
    "estimate_cate": "estimators.adjustment.cate",
    "estimate_did": "estimators.did.estimate",
    "estimate_front_door": "estimators.front_door",
    "estimate_intervention": "estimators.intervention.estimate",
    "estimate_iv": "estimators.iv",
    "estimate_regression": "estimators.regression.estimate",
    "fit_bayes": "graph.bayes.fitting",
    "table": "report.side_by_side.table",
}
__all__ = ["CausalgridError"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'causalgrid' has no attribute {name!r}")
    return getattr(import_module(f"causalgrid.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
