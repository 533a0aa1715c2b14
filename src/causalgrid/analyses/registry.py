"""The kinds of analysis, by name.

A kind is an estimator, a model in `config.analyses`, and the module here that has the kind's name
and defines `KIND`. Modules are loaded on first use, so a study pays only for the kinds that it has.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any

import xarray as xr

from causalgrid.analyses import sample
from causalgrid.analyses.size import scale_of
from causalgrid.analyses.summary import Summary
from causalgrid.config.question import Question
from causalgrid.errors import CausalgridError
from causalgrid.estimators.rows import has_periods
from causalgrid.parallel.threads import one_blas_thread

if TYPE_CHECKING:
    from causalgrid.graph.dag import Dag

Findings = tuple[Summary, xr.Dataset]  # with the arrays that its figures need


@dataclass(frozen=True, kw_only=True)
class Kind:
    """Its functions take the kind's own config model as the analysis."""

    analyse: Callable[[xr.Dataset, Any, "Dag | None"], Findings]
    screen: Callable[[xr.Dataset, Any], str]
    methods: Callable[[Summary, Any], list[str]]  # sentences for a paper
    reach: Callable[[Summary, Any], list[str]]  # sentences on what the headline speaks for
    check_installed: Callable[[], None] = lambda: None
    # Only for a kind that fits each cell.
    fit_part: Callable[[xr.Dataset, Any], object] = lambda panel, analysis: None
    check_variants: Callable[[Summary, Any, Any], Summary] = lambda summary, *_: summary


def kind_of(analysis: Question) -> Kind:
    """With what `match` and `keep` add to it, but for the sample itself."""
    kind: Kind = import_module(f"causalgrid.analyses.{analysis.kind}").KIND
    if getattr(analysis, "match", None):
        kind = _after_matching(kind)
    return _telling(kind, sample.told_in) if analysis.keep else kind


def _telling(kind: Kind, more: Callable[[Summary], list[str]]) -> Kind:
    return replace(
        kind,
        methods=lambda summary, one: [*kind.methods(summary, one), *more(summary)],
        reach=lambda summary, one: [*kind.reach(summary, one), *more(summary)],
    )


def _after_matching(kind: Kind) -> Kind:
    # Here, so that a study with no match does not load them.
    from causalgrid.analyses import matching
    from causalgrid.estimators.matching.match import with_matching

    def analyse(panel: xr.Dataset, analysis: Any, dag: "Dag | None") -> Findings:
        pairs, weighted = with_matching(panel, analysis)
        found = kind.analyse(pairs.panel, weighted, dag)
        return matching.recorded(*found, analysis, pairs.matching)

    def screen(panel: xr.Dataset, analysis: Any) -> str:
        pairs, weighted = with_matching(panel, analysis)
        return f"{kind.screen(pairs.panel, weighted)}. {pairs.matching}"

    def fit_part(panel: xr.Dataset, analysis: Any) -> object:
        pairs, weighted = with_matching(panel, analysis)
        return kind.fit_part(pairs.panel, weighted)

    told = _telling(kind, matching.told_in)
    return replace(told, analyse=analyse, screen=screen, fit_part=fit_part)


def analyse(panel: xr.Dataset, analysis: Question, graph: dict[str, Any] | None) -> Findings:
    """`graph` is the account that `with_the_graph` gives of the analysis."""
    kept = sample.sample_of(panel, analysis) if analysis.keep else None
    summary, arrays = _analyse(used := kept.panel if kept else panel, analysis, graph)
    summary = _with_scale(summary, used, arrays)
    if not kept:
        return summary, arrays
    remarks = [sample.sentence(panel, kept, analysis), *summary.remarks]
    return replace(summary, remarks=remarks), sample.on_all_cells(arrays, kept)


def _with_scale(summary: Summary, panel: xr.Dataset, arrays: xr.Dataset) -> Summary:
    """That of the cells that count; or of the map's total, where the effect is on that."""
    analysis, about = summary.analysis, summary.about
    if about.summed_over:
        if getattr(analysis, "outcome_zone", None):
            return summary
        panel = panel[[analysis.outcome]].sum("cell", min_count=1).expand_dims("cell")
    elif (used := arrays.get(f"{summary.headline_method}_used")) is not None and used.any():
        panel = panel.isel(cell=used.to_numpy())
    scale = scale_of(panel, analysis, about.is_binary or bool(about.change))
    summary = replace(summary, about=replace(about, scale=scale))
    return replace(summary, checks=summary.checks | summary.size.check())


def _analyse(panel: xr.Dataset, analysis: Question, graph: dict[str, Any] | None) -> Findings:
    if not graph:
        with one_blas_thread():
            return kind_of(analysis).analyse(panel, analysis, None)
    # Here, because networkx takes a while to load.
    from causalgrid.analyses.graph_checks import graph_checks
    from causalgrid.graph.dag import Dag

    if graph["removed"] and not has_periods(panel, analysis.variables()):
        raise CausalgridError("None of its variables changes over time, so nothing is removed.")
    dag = Dag.parse(graph["text"]).without(graph["removed"])
    with one_blas_thread():
        summary, arrays = kind_of(analysis).analyse(panel, analysis, dag)
    checks = summary.checks | graph_checks(panel, analysis, dag, graph["warning"])
    account: Any = {key: graph[key] for key in ("text", "reasoning")}
    return replace(summary, checks=checks, graph=account), arrays


def screen(panel: xr.Dataset, analysis: Question) -> str:
    """How much of the panel an analysis can use, or the reason why it cannot be fitted."""
    if not analysis.keep:
        return kind_of(analysis).screen(panel, analysis)
    kept = sample.sample_of(panel, analysis)
    size = kind_of(analysis).screen(kept.panel, analysis)
    return f"{size}. {sample.sentence(panel, kept, analysis)}"


def check_installed(analysis: Question) -> None:
    kind_of(analysis).check_installed()


def fit_part(panel: xr.Dataset, analysis: Question) -> None:
    """Make the fits that several jobs can share."""
    panel = sample.sample_of(panel, analysis).panel if analysis.keep else panel
    kind_of(analysis).fit_part(panel, analysis)


def check_variants(summary: Summary, variants: Iterable[Any], traits: Mapping[str, Any]) -> Summary:
    """With the checks on panels that were built anew."""
    if summary.analysis.keep:
        summary, variants = sample.of_variants(summary, variants, traits)
    return kind_of(summary.analysis).check_variants(summary, variants, traits)
