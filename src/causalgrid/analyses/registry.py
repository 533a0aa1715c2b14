"""An analysis of any kind: from the panel to its summary, and the arrays for its figures."""

from dataclasses import replace
from typing import Any

import xarray as xr

from causalgrid.analyses.summary import Summary, table_rows
from causalgrid.config.analyses import AnyAnalysis, Ave
from causalgrid.errors import CausalgridError
from causalgrid.estimators.rows import Rows, has_periods
from causalgrid.parallel.streaming import thinned
from causalgrid.results import Check

# The graph's claims are tested on at most this many rows.
MOST_ROWS_TESTED = 2**18
# A weaker partial correlation is no more than a rough model leaves.
LEAST_CORRELATION = 0.03

Graph = dict[str, Any]  # as from `with_the_graph`


def analyse(
    panel: xr.Dataset, analysis: AnyAnalysis, graph: Graph | None
) -> tuple[Summary, xr.Dataset]:
    if isinstance(analysis, Ave):
        from causalgrid.analyses.ave.ladder import climb

        findings = climb(panel, analysis)
        summary, arrays = findings.summary(analysis.model_dump(mode="json")), findings.arrays()
    else:
        from causalgrid.analyses.on_rows import fit_rows

        if graph and graph["removed"] and not has_periods(panel, analysis.variables()):
            raise CausalgridError("None of its variables changes over time, so nothing is removed.")
        summary, arrays = fit_rows(panel, analysis, _model(graph) if graph else None)
    if graph:
        checks = summary.checks | _graph_checks(panel, analysis, graph)
        account = {key: graph[key] for key in ("text", "reasoning")}
        summary = replace(summary, checks=checks, graph=account)
    return summary, arrays


def screen(panel: xr.Dataset, analysis: AnyAnalysis) -> str:
    """How much of the panel an analysis can use, or the reason why it cannot be fitted."""
    if isinstance(analysis, Ave):
        from causalgrid.analyses.ave.ladder import design_of

        return f"{len(design_of(panel, analysis)[0].steps)} periods"
    rows = Rows(panel, analysis.variables(), analysis.cluster)
    rows.numbers(analysis.variables()[:2])
    return f"{len(rows):,} rows"


def _model(graph: Graph) -> Any:
    """The graph of what the design leaves."""
    from causalgrid.graph.dag import Dag

    return Dag.parse(graph["text"]).without(graph["removed"])


def _graph_checks(panel: xr.Dataset, analysis: AnyAnalysis, graph: Graph) -> dict[str, Check]:
    checks = {"covariates": Check("warn", graph["warning"])} if graph["warning"] else {}
    cells = thinned(panel.sizes["cell"], panel.sizes.get("time", 1), MOST_ROWS_TESTED)
    data = panel.isel(cell=cells).compute()
    if lag := getattr(analysis, "lag", 0):
        data[analysis.treatment] = data[analysis.treatment].shift(time=lag)
    tests = _model(graph).test_independencies(data, cluster=getattr(analysis, "cluster", None))
    tested = tests.dropna(subset="holm")
    broken = tested[(tested["holm"] <= 0.05) & (tested["correlation"].abs() > LEAST_CORRELATION)]
    if tested.empty:
        check = Check("pass", "The graph implies no independence that these data can test.")
    elif broken.empty:
        count = f"{len(tested)} independenc{'y' if len(tested) == 1 else 'ies'}"
        check = Check("pass", f"The data do not contradict the {count} that the graph implies.")
    else:
        worst = broken.loc[broken["correlation"].abs().idxmax()]
        check = Check(
            "warn",
            f"The data contradict the graph, which implies {worst['independence']}: their "
            f"correlation is {worst['correlation']:+.2f}, so an arrow or a cause is missing.",
        )
    return checks | {"independencies": replace(check, rows=table_rows(tests))}
