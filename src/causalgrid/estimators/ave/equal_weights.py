"""The plain mean of the cells' own effects, which stands beside the weighted one."""

import numpy as np

from causalgrid.estimators.ave.cells import Fits
from causalgrid.estimators.ave.uncertainty import like_the_headline
from causalgrid.inference.result import ALPHA, TestResult
from causalgrid.results import Estimate, format_number

# A smaller difference, in half widths of the headline's interval, changes no conclusion.
MATERIAL = 0.5


def equal_weights(fits: Fits) -> Estimate:
    """Its `note` says so if it differs from the headline."""
    used = fits.shares > 0
    shares, own = used / used.sum(), np.where(used, fits.cells["effect"], 0)
    effect, test, note = float(shares @ own), TestResult(), ""
    if fits.margins and fits.scores is not None:
        # The controls' part in the error is the same under both weightings.
        moved = shares * (own - effect) - fits.shares * (own - fits.effect)
        margins = like_the_headline(fits, fits.scores + moved, shares)
        of_gap = like_the_headline(fits, moved, np.maximum(shares, fits.shares))
        assert margins
        assert of_gap
        test, gap = margins.test(effect), effect - fits.effect
        if abs(gap) > MATERIAL * fits.margins.half_width:
            why = "which is within chance: cells whose treatment varies little have noisy effects"
            if (of_gap.test(gap).p_value() or 0) <= ALPHA:
                why = "so the effect differs between the cells that weigh much and little"
            note = f"With equal weights the mean of the cells is {format_number(effect)}, {why}."
    return Estimate(
        method="equal_weights",
        description="the guarded rung's cells, each counted once",
        scope="the process behind the cells that count",
        effect=effect,
        ci=test.ci(),
        p_value=test.p_value(),
        cells_used=int(used.sum()),
        note=note,
    )
