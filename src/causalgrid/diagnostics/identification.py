"""What the guard itself found."""

from causalgrid.estimators.ave.feedback import FEWEST_PERIODS
from causalgrid.results import AveFit, Check, format_p

FEEDBACK = UNPARALLEL = 0.007


def identification_checks(guarded: AveFit, lag: int) -> dict[str, Check]:
    if guarded.p_value is None or guarded.ci is None:
        return {"testable": Check("fail", guarded.note)}
    testable = f"{guarded.cells_used:,} cells and {guarded.periods_used} periods allow a test."
    checks = {"testable": Check("pass", testable)}
    if "feedback" in guarded.screens:
        checks["feedback"] = _feedback(guarded, lag)
    if "parallel" in guarded.screens:
        checks["parallel_trends"] = _parallel_trends(guarded)
    return checks


def _feedback(guarded: AveFit, lag: int) -> Check:
    p_value = guarded.screens["feedback"]
    p_text = f"p-value {format_p(p_value)}"
    if p_value >= FEEDBACK:
        return Check(
            "pass",
            f"The treatment does not clearly follow earlier outcomes ({p_text}). Whether it "
            "answers the outcome within a period cannot be tested.",
        )
    found = f"The treatment follows earlier outcomes{' or acts sooner' if lag else ''} ({p_text})"
    if not guarded.strategy.corrects_feedback:
        return Check(
            "fail",
            f"{found}. That biases every rung; a correction needs {FEWEST_PERIODS + 1} periods.",
        )
    return Check(
        "warn",
        f"{found}, which biases the other rungs; the guarded one corrects for it. If it also "
        "answers the outcome within a period, no rung can tell that from an effect.",
    )


def _parallel_trends(guarded: AveFit) -> Check:
    p_value = guarded.screens["parallel"]
    if p_value >= UNPARALLEL:
        return Check("pass", "Before their treatment, cells moved as the untreated ones did.")
    found = (
        f"Cells were on a trend of their own before their treatment (p-value {format_p(p_value)})"
    )
    if not guarded.shared:
        return Check("fail", f"{found}, and too few periods come before it to allow for that.")
    return Check("warn", f"{found}. The estimate assumes that each would have kept to its trend.")
