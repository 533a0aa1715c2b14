"""An intervention in words."""

from causalgrid.config.intervention import Intervention


def in_periods(count: int) -> str:
    return f"{count:,} {'period' if count == 1 else 'periods'}"


def question_of(analysis: Intervention) -> str:
    """Such as "1.25 times the fitted intensity of strikes in place of 0.8 times"."""
    if not analysis.density:
        first, second = analysis.scales
        where = " in the zone" if analysis.zone else ""
        intensity = f"the fitted intensity of {analysis.treatment}{where}"
        return f"{second:g} times {intensity} in place of {first:g} times"
    first, second = analysis.rate[0], analysis.rate[-1]
    events = f"{second:g} events of {analysis.treatment} a period, spread as {analysis.density} is"
    if analysis.towards:
        shift = f"but shifted to where {analysis.towards} is low"
        return f"{events} {shift}, in place of {first:g} unshifted"
    return f"{events}, in place of {first:g}"
