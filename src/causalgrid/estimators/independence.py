"""Tests that two variables are unrelated, given others."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from causalgrid.errors import CausalgridError
from causalgrid.estimators.least_squares import partialled
from causalgrid.estimators.rows import Rows, has_periods
from causalgrid.inference.multiple_testing import corrected
from causalgrid.inference.scores import weakest

Claim = tuple[str, str, Sequence[str]]


def partial_correlations(data: Any, claims: Mapping[str, Claim], **dependence: Any) -> pd.DataFrame:
    """They see only what is linear. A claim that cannot be tested has a `note`."""
    found: dict[str, tuple[float, float | None, str]] = {}
    variables = [
        name for first, second, given in claims.values() for name in (first, second, *given)
    ]
    for claim, (first, second, given) in claims.items():
        rows = Rows(data, [first, second, *given], **dependence)
        try:
            if has_periods(data, variables) and not rows.is_panel:
                raise CausalgridError("None of these changes over time.")
            net = partialled(rows, rows.numbers([first, second]), given, [first, second])
        except CausalgridError as error:
            found[claim] = np.nan, None, str(error)
            continue
        products = np.prod(net.values / np.linalg.norm(net.values, axis=0), axis=1)
        scores = products - products.sum() * np.sum(net.values**2 / np.sum(net.values**2, 0), 1) / 2
        of_both = weakest(net.resting_on(rows, column, column) for column in net.values.T)
        test = of_both.test(products.sum(), scores, net.fitted + 1)
        found[claim] = products.sum(), test.p_value(), test.note
    holm = corrected({claim: p_value for claim, (_, p_value, _) in found.items()})
    table = [
        (c, r, p, holm[c][1] if c in holm else None, note) for c, (r, p, note) in found.items()
    ]
    columns = ["independence", "correlation", "p_value", "holm", "note"]
    return pd.DataFrame(table, columns=columns).astype(dict.fromkeys(columns[1:4], float))
