"""Causal studies on maps: from dated points and rasters to an average causal effect."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from causalgrid.errors import CausalgridError

if TYPE_CHECKING:
    from causalgrid.checks.cheap import check_fit as check_fit
    from causalgrid.cross_section.adjusting.ate import compare_ate as compare_ate
    from causalgrid.cross_section.adjusting.ate import estimate_ate as estimate_ate
    from causalgrid.cross_section.adjusting.cate import estimate_cate as estimate_cate
    from causalgrid.cross_section.front_door import estimate_front_door as estimate_front_door
    from causalgrid.cross_section.iv import estimate_iv as estimate_iv
    from causalgrid.graph.bayes.fitting import fit_bayes as fit_bayes
    from causalgrid.graph.dag import Dag as Dag
    from causalgrid.graph.scm import Scm as Scm
    from causalgrid.prepare.panel import build_panel as build_panel
    from causalgrid.results import AveFit as AveFit
    from causalgrid.results import Estimate as Estimate
    from causalgrid.temporal.ave import estimate_ave as estimate_ave
    from causalgrid.temporal.learners.comparison import compare_learners as compare_learners

# Loaded on first use, because every job of the workflow pays for its imports.
_HOMES = {
    "AveFit": "results",
    "Dag": "graph.dag",
    "Estimate": "results",
    "Scm": "graph.scm",
    "build_panel": "prepare.panel",
    "check_fit": "checks.cheap",
    "compare_ate": "cross_section.adjusting.ate",
    "compare_learners": "temporal.learners.comparison",
    "estimate_ate": "cross_section.adjusting.ate",
    "estimate_ave": "temporal.ave",
    "estimate_cate": "cross_section.adjusting.cate",
    "estimate_front_door": "cross_section.front_door",
    "estimate_iv": "cross_section.iv",
    "fit_bayes": "graph.bayes.fitting",
}
__all__ = ["CausalgridError"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'causalgrid' has no attribute {name!r}")
    return getattr(import_module(f"causalgrid.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
