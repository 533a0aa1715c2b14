"""Whether the learner suits the data, and whether the data reach the doses that it compares."""

import pandas as pd

from causalgrid.results import AveFit, Check

# A learner that predicts better than the one used, but by less than this share, is no better.
NOTABLY = 0.02


def learner_checks(lscm: AveFit, guarded: AveFit, table: pd.DataFrame | None) -> dict[str, Check]:
    checks = {}
    if guarded.extrapolation:
        checks["support"] = Check("warn", f"{guarded.extrapolation} Narrow 'contrast'.")
    elif guarded.contrast:
        checks["support"] = Check("pass", "Most cells have doses at both ends of the contrast.")
    if guarded.learner != lscm.learner:
        message = f"The treatment stays on, so the guarded rung is linear, not {lscm.learner}."
        checks["learner"] = Check("warn", message)
    elif table is not None:
        checks["learner"] = _best_learner(guarded.learner, table.set_index("learner"))
    return checks


def _best_learner(used: str, table: pd.DataFrame) -> Check:
    advised = table["advised"].idxmax()
    gain = 1 - table.at[advised, "error"] / table.at[used, "error"]
    if gain > NOTABLY:
        return Check("warn", f"In held-out periods, {advised} errs {gain:.0%} less than {used}.")
    return Check("pass", f"No other learner predicts held-out periods notably better than {used}.")
