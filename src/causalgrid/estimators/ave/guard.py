"""The guarded estimator, which chooses its strategy from the panel."""

from dataclasses import replace

from causalgrid.estimators.ave import adoption, feedback
from causalgrid.estimators.ave.cells import Fits
from causalgrid.estimators.ave.common_factors import find_shared
from causalgrid.estimators.ave.static import fit_static, guarded_cells
from causalgrid.estimators.design import Design
from causalgrid.inference.resampling import Resampling


def fit_guarded(design: Design, resampling: Resampling, with_event_study: bool = True) -> Fits:
    # The guard's own test allows for memory, so it needs no blocks of periods.
    resampling = replace(resampling, period_block=1)
    orders = resampling.period_orders(len(design.steps))
    if (eligible := adoption.switches_on(design)) is not None:
        return adoption.fit_adoption(design, eligible, orders, with_event_study)

    shared = find_shared(design)
    cells = guarded_cells(design, shared)
    # Few draws could never show feedback, and the estimate must not depend on their number.
    screening = replace(resampling, permutations=feedback.DRAWS).period_orders
    p_value = feedback.feedback_p_value(design, shared, cells, screening)
    if p_value is None:
        return fit_static(design, shared, cells, orders)
    if (
        p_value < feedback.FEEDBACK
        and len(feedback.rows_with_a_past(design)) >= feedback.FEWEST_PERIODS
    ):
        fits = feedback.fit_with_feedback(design, resampling)
    else:
        fits = fit_static(design, shared, cells, orders)
    return replace(fits, screens={"feedback": p_value})
