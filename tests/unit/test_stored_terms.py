"""An estimate's terms and specification come back from summary.json as they went in."""

import numpy as np
import pandas as pd

from causalgrid.analyses.summary import About, Summary
from causalgrid.config.analyses import parse_analysis
from causalgrid.results import RowsEstimate, Specification


def test_terms_and_specification_survive_storage(tmp_path):
    terms = pd.DataFrame(
        {
            "effect": [0.1 + 0.2, -2e-9, np.nan],
            "standard_error": np.nan,
            "low": [-np.inf, -3e-9, np.nan],
            "high": [np.inf, 0.0, np.nan],
            "p_value": [0.4, 0.05, np.nan],
            "is_treatment": [True, False, False],
        },
        index=pd.Index(["x", "Infinity", "2001"], name="term"),
    )
    specification = Specification(
        outcome="y",
        observations=np.int64(90),
        errors="clustered",
        fixed_effects=("cell", "zone^time"),
        clusters={"zone": np.int64(9)},
        statistics={"First-stage F": np.inf, "R2": np.float64(0.25)},
    )
    numbers = {"effect": 0.3, "ci": None, "p_value": 0.4, "standard_error": None}
    counts = {"cells_used": 9, "rows_used": 90, "rows_dropped": 0}
    fit = RowsEstimate(method="iv", **numbers, **counts, terms=terms, specification=specification)
    analysis = parse_analysis(
        {"kind": "iv", "treatment": "x", "outcome": "y", "instruments": ["z"]}
    )
    about = About(units={}, is_binary=False)
    Summary(
        analysis=analysis, estimates={"iv": fit}, headline_method="iv", checks={}, about=about
    ).save(tmp_path / "summary.json")

    stored = Summary.load(tmp_path / "summary.json").headline
    pd.testing.assert_frame_equal(stored.terms, terms, check_exact=True)
    assert stored.specification == specification
