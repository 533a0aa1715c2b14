"""Whether the data bear out the independencies that a study's graph implies."""

from dataclasses import replace

import xarray as xr

from causalgrid.analyses.summary import table_rows
from causalgrid.config.question import Question
from causalgrid.estimators.design import as_list
from causalgrid.graph.dag import Dag
from causalgrid.parallel.streaming import thinned
from causalgrid.results import Check

# The graph's claims are tested on at most this many rows.
MOST_ROWS_TESTED = 2**18
# A weaker partial correlation is no more than a rough model leaves.
LEAST_CORRELATION = 0.03


def graph_checks(panel: xr.Dataset, analysis: Question, dag: Dag, warning: str) -> dict[str, Check]:
    checks = {"covariates": Check("warn", warning)} if warning else {}
    cells = thinned(panel.sizes["cell"], panel.sizes.get("time", 1), MOST_ROWS_TESTED)
    data = panel.isel(cell=cells).compute()
    if len(analysis.lags) == 1 and (lag := analysis.lags[0]):
        treatment = analysis.variables()[0]
        data[treatment] = data[treatment].shift(time=lag)
    clusters = [name for name in as_list(getattr(analysis, "cluster", None)) if name in data]
    tests = dag.test_independencies(data, cluster=next(iter(clusters), None))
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
