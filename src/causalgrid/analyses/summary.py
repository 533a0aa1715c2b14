"""`summary.json`: an analysis's numbers, as they are stored and as the terminal shows them."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypedDict

from causalgrid.analyses.size import Scale, Size
from causalgrid.atomic import write_json
from causalgrid.config.analyses import Question, parse_analysis
from causalgrid.errors import joined
from causalgrid.results import (
    TERM_COLUMNS,
    AreaEffect,
    Check,
    Estimate,
    RowsEstimate,
    Specification,
    aligned,
    format_estimate,
    format_number,
    format_p,
)

FORMAT = 1
# It goes up when the same config and data give other numbers. 0.1.0 stored none, and had 1.
METHODS = 2
MOST_TERMS = 20  # in the terminal, in a figure, and beside other analyses
OF_OTHER_ESTIMATES = "shared_course", "two_way", "serial_dependence"  # checks
_FIELDS = "p_value", "cells_used", "draws", "note", "scope", "description"
_OF_ROWS = "standard_error", "rows_used", "rows_dropped"
# JSON has no such numbers. Among terms, null cannot stand for both no limit and an open one.
_INFINITIES = {"Infinity": math.inf, "-Infinity": -math.inf}

Table = list[dict[str, Any]]


@dataclass(frozen=True, kw_only=True)
class About:
    """What the numbers are of."""

    units: dict[str, str]  # by variable
    is_binary: bool  # the treatment
    is_panel: bool = True
    first_term: str = ""  # where it is not the treatment's name, as for a category
    change: str = ""  # what is done to the treatment, where that is not to add a unit
    summed_over: str = ""  # where the effect is on a total
    scale: Scale | None = None  # of the outcome and the treatment
    checks_not_run: dict[str, str] = field(default_factory=dict)  # with the reason
    versions: dict[str, str] = field(default_factory=dict)
    methods: int = METHODS


@dataclass(frozen=True, kw_only=True)
class AboutCells(About):
    """For an analysis that fits each cell: which cells and periods counted, and how."""

    means: dict[str, float | None]  # of the treatment and the outcome, unless one has both signs
    cells: int
    cells_left_out: dict[str, int]  # by reason
    cells_checked: int
    periods_used: int
    strategy: str
    shared_regressors: tuple[str, ...]
    learner: str
    is_curved: bool
    contrast: tuple[float, float] | None
    strategy_reason: str = ""
    assumption: str = ""
    has_coordinates: bool = True


class CalibrationSummary(TypedDict):
    panels: int
    cells: int
    false_alarms: dict[str, float]  # by rung
    least_effect: dict[str, float | None]


class Groups(TypedDict):
    p_value: float | None  # of the test that all have the same effect
    rows: Table


class GraphSummary(TypedDict):
    text: str
    reasoning: list[str]


@dataclass(frozen=True, kw_only=True)
class Summary:
    analysis: Question  # as in the config, with what a graph added
    estimates: dict[str, Estimate]  # by method
    headline_method: str
    checks: dict[str, Check]
    about: About
    comparisons: dict[str, Estimate] = field(default_factory=dict)
    calibration: CalibrationSummary | None = None
    groups: dict[str, Groups] = field(default_factory=dict)  # by method
    event_study: Table = field(default_factory=list)
    lags: Table = field(default_factory=list)  # each delay's effect, and the running total
    rings: Table = field(default_factory=list)  # the effect by distance
    learners: Table = field(default_factory=list)  # the cross-validated comparison
    tables: dict[str, Table] = field(default_factory=dict)  # any others of its kind, by name
    graph: GraphSummary | None = None
    remarks: list[str] = field(default_factory=list)  # what a reader must know beside the headline

    @property
    def headline(self) -> Estimate:
        return self.estimates[self.headline_method]

    @property
    def is_rate(self) -> bool:
        """Whether the headline is about the rate of loss in what stands."""
        return bool(self.headline.specification and self.headline.specification.is_rate)

    def is_in_logs(self, method: str) -> bool:
        if self.is_rate:  # the lower rungs of a ladder stay in the outcome's own units
            return not self.analysis.fits_each_cell or method not in [*self.estimates][:-1]
        return getattr(self.analysis, "family", "") == "poisson"

    def units_of(self, method: str) -> str:
        own = self.about.units[self.analysis.outcome]
        return "log points" if self.is_in_logs(method) else "" if own == "1" else own

    @property
    def has_mixed_units(self) -> bool:
        return len({*map(self.is_in_logs, self.estimates)}) > 1

    @property
    def size(self) -> Size:
        is_in_logs = self.is_in_logs(self.headline_method)
        return Size(self.headline, self.about.scale, is_in_logs, self.analysis.outcome)

    @property
    def verdict(self) -> str:
        """Whether the headline is significant, a precise zero or unclear; and how large."""
        return self.size.verdict()

    @property
    def about_cells(self) -> AboutCells:
        assert isinstance(self.about, AboutCells)
        return self.about

    @property
    def question(self) -> str:
        analysis, (*earlier, lag) = self.analysis, sorted(self.analysis.lags)
        later = f", {lag} {'periods' if lag > 1 else 'period'} later" if lag else ""
        if earlier:
            later = f", summed over the lags {joined(map(str, [*earlier, lag]))}"
        everywhere = " in all cells" if getattr(analysis, "spillover_km", None) else ""
        outcome = f"the rate of {analysis.outcome}" if self.is_rate else analysis.outcome
        return f"effect of {analysis.treatments[0]}{everywhere} on {outcome}{later}"

    @property
    def concerns(self) -> dict[str, Check]:
        """The checks that fail, and then those that warn."""
        checks = sorted(self.checks.items(), key=lambda pair: pair[1].status)
        return {name: check for name, check in checks if check.status != "pass"}

    @property
    def asides(self) -> dict[str, Check]:
        """The warnings that another estimate misleads, which are no caveats on the headline."""
        warnings = ((n, check) for n, check in self.concerns.items() if check.status == "warn")
        return {name: check for name, check in warnings if name in OF_OTHER_ESTIMATES}

    @property
    def caveats(self) -> dict[str, Check]:
        """The concerns about the headline itself."""
        return {name: check for name, check in self.concerns.items() if name not in self.asides}

    @property
    def group_rows(self) -> Table:
        groups = self.groups.get(self.headline_method)
        return groups["rows"] if groups else []

    @property
    def term_rows(self) -> Table:
        """Those of the headline, with NaN where a term has no number."""
        terms = self.headline.terms
        return [] if terms is None else terms.reset_index(names="term").to_dict("records")

    def save(self, path: Path) -> None:
        content: dict[str, Any] = {"format": FORMAT, "headline": self.headline_method, **vars(self)}
        del content["headline_method"]
        content["analysis"] = self.analysis.model_dump(mode="json")
        content["about"] = asdict(self.about)
        content["checks"] = {name: asdict(check) for name, check in self.checks.items()}
        content["check_tables"] = {name: c.pop("rows") for name, c in content["checks"].items()}
        for key in ("estimates", "comparisons"):
            content[key] = {name: _stored(e) for name, e in content[key].items()}
        write_json(path, content | {key: content[key] or {} for key in ("calibration", "graph")})

    @classmethod
    def load(cls, path: Path) -> "Summary":
        content = json.loads(path.read_bytes())
        del content["format"]
        content["headline_method"] = content.pop("headline")
        content["analysis"] = analysis = parse_analysis(content["analysis"])
        if scale := content["about"].get("scale"):
            content["about"]["scale"] = Scale(**scale)
        content["about"] = (AboutCells if analysis.fits_each_cell else About)(
            **{"methods": 1} | content["about"]
        )
        tables = content.pop("check_tables")
        content["checks"] = {n: Check(**c, rows=tables[n]) for n, c in content["checks"].items()}
        for key in ("estimates", "comparisons"):
            content[key] = {name: _restored(name, stored) for name, stored in content[key].items()}
        content |= {key: content[key] or None for key in ("calibration", "graph")}
        return cls(**content)

    def lines(self) -> list[str]:
        """The estimates, their terms, and anything that the reader must know beside them."""
        is_mixed = self.has_mixed_units
        rows = [["rung", *self.headline.as_text(), *(["units"] if is_mixed else []), ""]]
        for method, estimate in self.estimates.items():
            mark = "<- headline" if method == self.headline_method else ""
            units = [self.units_of(method)] if is_mixed else []
            rows.append([method, *estimate.as_text().values(), *units, mark])
        caveats, asides = (
            [f"{check.status} ({name}): {check.message}" for name, check in checks.items()]
            for checks in (self.caveats, self.asides)
        )
        return [
            *aligned(rows),
            *_term_lines(self.term_rows),
            self.verdict,
            *caveats,
            *self.remarks,
            *(["About other estimates than the headline:", *asides] if asides else []),
        ]


def _term_lines(terms: Table) -> list[str]:
    if len(terms) < 2:
        return []
    rows = [["term", "effect", "standard error", "95% interval", "p-value"]]
    for term in terms[:MOST_TERMS]:
        effect, error, low, high, p_value = (term[key] for key in TERM_COLUMNS)
        shown, interval = format_estimate(effect, (low, high))
        error = "none" if math.isnan(error) else format_number(error).removeprefix("+")
        p_value = format_p(None if math.isnan(p_value) else p_value)
        rows.append([" ".join(str(term["term"]).split()), shown, error, interval, p_value])
    rest = len(terms) - MOST_TERMS
    return ["", *aligned(rows), f"... and {rest:,} more, in the report" if rest > 0 else ""]


def _stored(estimate: Estimate) -> dict[str, Any]:
    """JSON has no NaN or infinity: no estimate, and an interval's open end, are null."""
    effect, *ci = (n if math.isfinite(n) else None for n in (estimate.effect, *(estimate.ci or ())))
    keys = (*_FIELDS, *_OF_ROWS) if isinstance(estimate, RowsEstimate) else _FIELDS
    stored = {"effect": effect, "ci": ci or None} | {key: getattr(estimate, key) for key in keys}
    if estimate.terms is not None:
        rows = table_rows(estimate.terms.reset_index(names="term"))
        stored["terms"] = [_stored_numbers(row) for row in rows]
    if specification := estimate.specification:
        stored["specification"] = asdict(specification) | {
            "observations": int(specification.observations),
            "clusters": {name: int(count) for name, count in specification.clusters.items()},
            "statistics": _stored_numbers(specification.statistics),
        }
    if area := estimate.area:
        stored["area"] = asdict(area)
    return stored


def _restored(method: str, stored: dict[str, Any]) -> Estimate:
    def known(number: float | None, otherwise: float) -> float:
        return otherwise if number is None else number

    ci = stored["ci"] and (known(stored["ci"][0], -math.inf), known(stored["ci"][1], math.inf))
    record = RowsEstimate if "rows_used" in stored else Estimate
    fields: dict[str, Any] = stored | {"effect": known(stored["effect"], math.nan), "ci": ci}
    if "terms" in stored:
        import pandas as pd  # here, so that a slip in a config is told before it loads

        rows = [_restored_numbers(row) | {"term": row["term"]} for row in stored["terms"]]
        fields["terms"] = pd.DataFrame(rows).set_index("term")
    if stated := stored.get("specification"):
        stated = {key: tuple(v) if isinstance(v, list) else v for key, v in stated.items()}
        stated["statistics"] = _restored_numbers(stated["statistics"])
        fields["specification"] = Specification(**stated)
    if area := stored.get("area"):
        fields["area"] = AreaEffect(**area | {"ci": area["ci"] and tuple(area["ci"])})
    return record(method=method, **fields)


def _stored_numbers(row: dict[str, Any]) -> dict[str, Any]:
    names = {number: name for name, number in _INFINITIES.items()}
    return {key: None if value != value else names.get(value, value) for key, value in row.items()}


def _restored_numbers(row: dict[str, Any]) -> dict[str, Any]:
    numbers = _INFINITIES | {None: math.nan}
    return {key: numbers.get(value, value) for key, value in row.items()}


def table_rows(frame: Any) -> Table:
    """A DataFrame, or None, as JSON can hold it."""
    if frame is None:
        return []
    return frame.astype(object).where(frame.notna(), None).to_dict("records")
