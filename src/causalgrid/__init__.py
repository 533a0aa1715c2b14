"""Causal studies on maps: from dated points and rasters to an average causal effect."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from causalgrid.errors import CausalgridError

if TYPE_CHECKING:
    from causalgrid.checks.cheap import check_fit
    from causalgrid.prepare.panel import build_panel
    from causalgrid.results import AveFit, Estimate
    from causalgrid.temporal.ave import estimate_ave
    from causalgrid.temporal.learners.comparison import compare_learners

__all__ = [
    "AveFit",
    "CausalgridError",
    "Estimate",
    "build_panel",
    "check_fit",
    "compare_learners",
    "estimate_ave",
]

# Loaded on first use, because every job of the workflow pays for its imports.
_HOMES = {
    "AveFit": "results",
    "Estimate": "results",
    "build_panel": "prepare.panel",
    "check_fit": "checks.cheap",
    "compare_learners": "temporal.learners.comparison",
    "estimate_ave": "temporal.ave",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'causalgrid' has no attribute {name!r}")
    return getattr(import_module(f"causalgrid.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
