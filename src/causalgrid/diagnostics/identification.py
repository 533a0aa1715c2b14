"""What the guard itself found."""

from causalgrid.estimators.ave.feedback import FEWEST_PERIODS
from causalgrid.estimators.ave.strategy import Assumption
from causalgrid.inference.result import ALPHA
from causalgrid.results import AveFit, Check, format_p

# Below these p-values, the guard gives the other case over half of the weight.
FEEDBACK, UNPARALLEL = 0.007, 0.0027
PRE_TESTS = 3  # of a trend, and of a dip with and without one


def identification_checks(guarded: AveFit, lag: int) -> dict[str, Check]:
    if guarded.p_value is None or guarded.ci is None:
        return {"testable": Check("fail", guarded.note)}
    testable = f"{guarded.cells_used:,} cells and {guarded.periods_used} periods allow a test."
    checks = {"testable": Check("pass", testable)}
    if "feedback" in guarded.screens:
        checks["feedback"] = _feedback(guarded, lag)
    if "parallel" in guarded.screens:
        checks["parallel_trends"] = _parallel_trends(guarded)
    elif guarded.assumption is Assumption.PARALLEL_TRENDS and not guarded.shared:
        message = (
            "The treatment moves so much like a common trend that the estimate assumes that all "
            "cells share the outcome's trend alike. To allow each its own, at a cost in precision, "
            'set fixed_effects: ["cell[time]"].'
        )
        checks["parallel_trends"] = Check("warn", message)
    return checks


def _feedback(guarded: AveFit, lag: int) -> Check:
    p_value = guarded.screens["feedback"]
    p_text = f"p-value {format_p(p_value)}"
    if p_value >= FEEDBACK and not guarded.strategy.corrects_feedback:
        if p_value <= ALPHA:
            return Check(
                "warn",
                f"The treatment may follow earlier outcomes ({p_text}), but too faintly for the "
                "headline to correct for it in full. Compare 'strategy: feedback'.",
            )
        return Check(
            "pass",
            f"The treatment does not clearly follow earlier outcomes ({p_text}). Whether it "
            "answers the outcome within a period cannot be tested.",
        )
    found = f"The treatment follows earlier outcomes{' or acts sooner' if lag else ''} ({p_text})"
    if not guarded.strategy.corrects_feedback:
        return Check(
            "fail",
            f"{found}. That biases every rung; a correction needs the strategy feedback, and "
            f"{FEWEST_PERIODS + 1} periods.",
        )
    return Check(
        "warn",
        f"{found}, which biases the other rungs; the guarded one corrects for it. If it also "
        "answers the outcome within a period, no rung can tell that from an effect.",
    )


def _parallel_trends(guarded: AveFit) -> Check:
    p_value = min(guarded.screens["parallel"], guarded.screens["dip"])
    p_text = f"p-value {format_p(p_value)}"
    if guarded.assumption is Assumption.PAST_OUTCOMES:
        return Check(
            "warn",
            f"Cells had unusual outcomes just before their treatment ({p_text}). The estimate "
            "assumes that they were chosen for those, and would have recovered as other such cells "
            "did. If they foresaw the treatment instead, date it earlier.",
        )
    found = f"Cells were on a trend of their own before their treatment ({p_text})"
    if guarded.assumption is Assumption.OWN_TRENDS:
        return Check("warn", f"{found}. The estimate assumes that each would have kept to it.")
    if p_value < UNPARALLEL:
        return Check("fail", f"{found}, and the periods before it are too few to allow for that.")
    corrected = min(1, PRE_TESTS * p_value)
    told = f"(p-value {format_p(corrected)}, corrected for testing both a trend and a dip)"
    if corrected <= ALPHA:
        return Check(
            "warn",
            f"Before their treatment, cells may have parted from untreated ones {told}, but too "
            "faintly for the headline to allow for it in full. Compare like with like, by 'match'.",
        )
    return Check("pass", f"Before their treatment, cells did not part from untreated ones {told}.")
