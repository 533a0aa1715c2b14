"""An analysis's first sentence, in the units of its study: for the page and for the terminal."""

import math
import re
from dataclasses import dataclass
from typing import Any

from causalgrid.analyses.summary import AboutCells, Summary
from causalgrid.errors import joined
from causalgrid.results import format_estimate, format_p, format_percent

# The columns of a ready panel whose names are nouns, as `id` and `fips` are not.
AREAS = "canton city commune country county department district municipality plot province region"
AREAS += " state town tract village"
PERIODS = "day week month quarter year"


class Stressed(str):
    """Words that the page shows in bold."""


@dataclass(frozen=True)
class Setting:
    """What a study's cells and periods are."""

    cell: str  # such as "a 20 km square"; blank for the rows of a table
    period: str  # such as "week" or "10-day period"; blank if there are none
    variables: dict[str, Any]  # as in the config

    @classmethod
    def of(cls, config: dict[str, Any]) -> "Setting":
        variables = config.get("variables", {})
        if grid := config.get("grid"):
            return cls(_cell(grid), _period(config.get("time", {}).get("step", "")), variables)
        if (panel := config.get("panel")) is None:
            return cls("", "", variables)
        cell, time = ("".join(panel.get(key, "")).lower() for key in ("cell", "time"))
        cell = cell if cell in AREAS.split() else "cell"
        return cls(f"a {cell}", time if time in PERIODS.split() else "period", variables)

    def periods(self, count: int) -> str:
        return f"{count:,} {self.period or 'period'}{'' if count == 1 else 's'}"


def lead(summary: Summary, setting: Setting) -> list[str]:
    """The parts of the sentence, to be joined as they are."""
    headline, about = summary.headline, summary.about
    if math.isnan(headline.effect):
        return [f"There is no estimate of the {summary.question}."]
    rate = "the rate of " if summary.is_rate else ""
    where = f" in {setting.cell}" if setting.cell else ""
    where = f" over {about.summed_over}" if about.summed_over else where
    where = where.replace("in a period", f"in {_a(setting.period or 'period')}")
    size, interval = _size(summary)
    test = f" (95% interval {interval}; p-value {format_p(headline.p_value)})" if interval else ""
    return [
        *_change(summary, setting),
        f" changes {rate}",
        Stressed(summary.analysis.outcome),
        f"{where} by an estimated ",
        Stressed(size),
        f"{_when(summary, setting)}{test}.",
    ]


def _change(summary: Summary, setting: Setting) -> list[str]:
    """What is done to the treatment."""
    analysis, about = summary.analysis, summary.about
    if about.change:
        return [re.sub(r"^(For [\d,]+) period", rf"\1 {setting.period or 'period'}", about.change)]
    name = about.first_term or analysis.treatments[0]
    spec, units = setting.variables.get(name, {}), about.units.get(name, "")
    if spec.get("kind") == "events" and spec.get("value") == "any" and setting.period:
        some = "any" if name.endswith("s") else "at least one"
        parts = [f"{_a(setting.period).capitalize()} with {some} ", Stressed(name)]
    elif about.is_binary:
        parts = ["Going from 0 to 1 in ", Stressed(name)]
    elif spec.get("kind") == "polygons":
        parts = ["Going from none of a cell to all of it in ", Stressed(name)]
    elif units == "events":
        parts = ["One more event of ", Stressed(name)]
    else:
        parts = ["One more unit of ", Stressed(name), "" if units in ("", "1") else f" ({units})"]
    terms = []
    if km := getattr(analysis, "spillover_km", None):
        terms.append(f"in a cell and all within {km:g} km")
    if len(lags := sorted(analysis.lags)) > 1:
        terms.append(f"in each of {setting.periods(len(lags))} (lags {joined(map(str, lags))})")
    if isinstance(about, AboutCells) and about.is_curved and about.contrast:
        terms.append("on average between the doses {:.3g} and {:.3g}".format(*about.contrast))
    if any(":" in term and name in term.split(":") for term in analysis.terms()):
        terms.append("where what it is multiplied with is 0")
    return [*parts, f", {', '.join(terms)}," if terms else ""]


def _size(summary: Summary) -> tuple[str, str]:
    """The effect with its units, and its interval if it has one."""
    effect, ci = summary.headline.effect, summary.headline.ci
    if summary.is_in_logs(summary.headline_method):
        size, ends = format_percent(effect), [*map(format_percent, ci or ())]
    else:
        units = summary.about.units[summary.analysis.outcome]
        size, interval = format_estimate(effect, ci)
        size, ends = size + ("" if units in ("", "1") else f" {units}"), interval.split(" to ")
    if not ci:
        return size, ""
    match [*map(math.isfinite, ci)]:
        case [True, True]:
            return size, " to ".join(ends)
        case [True, False]:
            return size, f"{ends[0]} or more"
        case [False, True]:
            return size, f"{ends[1]} or less"
    return size, "without bounds"


def _when(summary: Summary, setting: Setting) -> str:
    lags = summary.analysis.lags
    is_in_levels = not summary.is_in_logs(summary.headline_method)
    is_counted = summary.about.units[summary.analysis.outcome] in ("events", "km2")
    has_period = setting.period and not summary.about.summed_over
    per = f" {_a(setting.period)}" if has_period and is_in_levels and is_counted else ""
    return f"{per}, {setting.periods(lags[0])} later" if len(lags) == 1 and lags[0] else per


def _cell(grid: dict[str, Any]) -> str:
    if km := grid.get("buffer_km"):
        return f"the land within {km:g} km of a place"
    if (km := grid.get("cell_size_km")) and grid.get("shape") == "hexagon":
        return f"a hexagon of {km**2:,g} km2"
    if km:
        return _a(f"{km:g} km square")
    if degrees := grid.get("cell_size_degrees"):
        return _a(f"{degrees:g} degree square")
    return f"a {name}" if (name := grid["id"].lower()) in AREAS.split() else "an area"


def _period(step: str) -> str:
    """
    >>> _period("week"), _period("1 month"), _period("10 days")
    ('week', 'month', '10-day period')
    """
    count, unit = re.sub(r"\D", "", step), re.sub(r"[\d\s]|s\s*$", "", step.lower())
    return unit if count in ("", "1") else f"{count}-{unit} period"


def _a(words: str) -> str:
    return f"{'an' if re.match(r'8|1[18](?![0-9])', words) else 'a'} {words}"
