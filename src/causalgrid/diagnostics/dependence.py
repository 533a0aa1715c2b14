"""How alike the noise is from one period to the next, and from one cell to its neighbours."""

import numpy as np

from causalgrid.arrays import Floats, Ints, dot, inverse
from causalgrid.diagnostics.residualised import ResidualisedPanel
from causalgrid.diagnostics.wording import NotRun
from causalgrid.estimators.ave.common_factors import Shared
from causalgrid.estimators.neighbours import Ring
from causalgrid.results import Check

MOST_LAGS = 6
# With this much more variance than it allows for, a test at 5% raises a false alarm at 8%.
INFLATED = 1.25
FEWEST_INDEPENDENT = 25


def serial_check(panel: ResidualisedPanel) -> dict[str, Check]:
    design, periods = panel.design, len(panel.design.steps)
    # Without the trend and the factors, which would take up the memory that is to be measured.
    effects, nothing = panel.shared.period_effects, np.empty((periods, 0))
    net = Shared(effects, nothing).remove(design.series)
    # Further lags of the treatment would take up its own.
    first, series = (one._replace(treatments=(one.treatment,)) for one in (effects, design.series))
    alone = Shared(first, nothing).remove(series) if design.terms else net
    x = _unit(alone.x.values * panel.used)
    noise = _unit((net.y.values - panel.effect * net.x.values) * panel.used)
    lags = np.arange(1, max(2, min(MOST_LAGS, periods // 3) + 1))
    of_x, of_noise = _memory(x, lags), _memory(noise, lags)
    inflation = 1 + 2 * np.sum(of_x * of_noise * (1 - lags / periods))
    rows = [
        {"periods_apart": int(lag), "treatment": a, "noise": b}
        for lag, a, b in zip(lags, of_x, of_noise, strict=True)
    ]
    seen = f"{of_x[0]:.2f} for the treatment and {of_noise[0]:.2f} for the noise"
    if inflation > INFLATED:
        message = (
            f"One period is like the next (correlation {seen}), so the LSCM test understates "
            f"its variance at least {inflation:.1f} times; the guarded test allows for that."
        )
        return {"serial_dependence": Check("warn", message, rows)}
    message = f"The correlation from one period to the next, {seen}, misleads no rung."
    return {"serial_dependence": Check("pass", message, rows)}


def spatial_check(panel: ResidualisedPanel, rings: list[Ring], cells: Ints) -> dict[str, Check]:
    if not (used := panel.shares > 0).any():
        raise NotRun("all treated cells follow the same few paths; the test allows for dependence")
    x, noise = _unit(panel.net.x.values * used), _unit(panel.off_dose(panel.noise) * used)
    rows = []
    for ring in rings:
        pairs = ring.members[:, cells]
        if count := used @ pairs @ used:
            a, b = (np.sum(values.T * (pairs @ values.T)) / count for values in (x, noise))
            rows.append({"neighbours": ring.name, "treatment": a, "noise": b})
    # The variance of a mean over the cells, against that of as many independent ones.
    whole = _unit(panel.noise * used)
    alike = max(1, np.sum((x @ whole.T) ** 2) / max(float(dot(x, x) @ dot(whole, whole)), 1))
    worth = used.sum() / alike
    seen = f"the {used.sum():,} cells checked are worth about {worth:,.0f} independent ones"
    if alike > INFLATED and worth < FEWEST_INDEPENDENT:
        message = f"Cells are so alike that {seen}. The guarded interval is wide for that reason."
        return {"spatial_dependence": Check("warn", message, rows)}
    message = f"Given how alike they are, {seen}; the guarded test allows for that."
    return {"spatial_dependence": Check("pass", message, rows)}


def _unit(values: Floats) -> Floats:
    norms = np.sqrt(dot(values, values))
    return values * inverse(norms, norms > 0)


def _memory(series: Floats, lags: Ints) -> Floats:
    """The cells' mean autocorrelation, less the -1/periods that taking out their means leaves."""
    periods, total = len(series), np.sum(series**2) or 1
    raw = np.array([np.sum(series[lag:] * series[:-lag]) for lag in lags]) / total
    return (raw * (periods - 1) / (periods - lags) + 1 / periods).clip(-1, 1)
