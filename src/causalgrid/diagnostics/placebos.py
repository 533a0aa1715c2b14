"""Outcomes that the treatment cannot affect, fitted as the real one is."""

from collections.abc import Callable, Sequence

from causalgrid.diagnostics.wording import those_apart, with_interval
from causalgrid.errors import located
from causalgrid.estimators.ave.cells import Slope
from causalgrid.inference.multiple_testing import corrected
from causalgrid.inference.result import ALPHA
from causalgrid.results import Check


def placebo_check(names: Sequence[str], fit: Callable[[str], Slope]) -> dict[str, Check]:
    slopes = {}
    for name in names:
        with located(f"placebos: {name}"):
            slopes[name] = fit(name)
    rows = [{"placebo": name, **slope.row()} for name, slope in slopes.items()]
    holm = corrected({name: slope.test.p_value() for name, slope in slopes.items()})
    if found := [name for name, (_, p_value, _) in holm.items() if p_value <= ALPHA]:
        effects = " and ".join(f"{name} by {with_interval(slopes[name])}" for name in found)
        message = (
            f"The treatment seems to change the placebo {effects}, so something that the fit "
            "does not remove moves both."
        )
        return {"placebos": Check("fail", message, rows)}
    if untested := [name for name in names if name not in holm]:
        message = f"Too few cells or periods hold the placebo {untested[0]} for a test."
        return {"placebos": Check("warn", message, rows)}
    message = f"No placebo changes significantly with the treatment: {', '.join(names)}."
    message += those_apart(slopes.values(), "but not after Holm's correction for their number")
    return {"placebos": Check("pass", message, rows)}
