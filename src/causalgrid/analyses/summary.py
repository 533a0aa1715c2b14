"""`summary.json`: an analysis's numbers, as they are stored and as the terminal shows them."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from causalgrid.atomic import write_json
from causalgrid.results import HEADLINE, Check, Estimate, RowsEstimate, aligned, format_p

FORMAT = 1
_FIELDS = "p_value", "cells_used", "draws", "note"
_OF_ROWS = "standard_error", "rows_used", "rows_dropped"


@dataclass(frozen=True)
class Summary:
    estimates: dict[str, Estimate]
    checks: dict[str, Check]
    analysis: dict[str, Any]  # as in the config, with what a graph added
    about: dict[str, Any]  # units, and which cells and periods counted
    comparisons: dict[str, Estimate] = field(default_factory=dict)
    calibration: dict[str, Any] = field(default_factory=dict)
    groups: dict[str, Any] = field(default_factory=dict)  # by rung
    event_study: list[dict[str, Any]] = field(default_factory=list)
    learners: list[dict[str, Any]] = field(default_factory=list)  # the cross-validated comparison
    graph: dict[str, Any] = field(default_factory=dict)  # its `text`, and the `reasoning` from it

    @property
    def headline(self) -> Estimate:
        return [*self.estimates.values()][-1]

    @property
    def question(self) -> str:
        lag = self.analysis.get("lag", 0)
        later = f", {lag} period{'s' * (lag > 1)} later" if lag else ""
        return f"effect of {self.analysis['treatment']} on {self.analysis['outcome']}{later}"

    @property
    def concerns(self) -> dict[str, Check]:
        """The checks that fail, and then those that warn."""
        checks = sorted(self.checks.items(), key=lambda pair: pair[1].status)
        return {name: check for name, check in checks if check.status != "pass"}

    @property
    def group_rows(self) -> list[dict[str, Any]]:
        return self.groups.get(self.headline.method, {}).get("rows", [])

    @property
    def is_sampled(self) -> bool:
        """Whether the calibration is of a sample of the cells."""
        return bool(self.calibration["cells"] < self.about["cells"])

    def save(self, path: Path) -> None:
        content = {"format": FORMAT, "headline": self.headline.method, **vars(self)}
        content["checks"] = {name: asdict(check) for name, check in self.checks.items()}
        content["check_tables"] = {name: c.pop("rows") for name, c in content["checks"].items()}
        for key in ("estimates", "comparisons"):
            content[key] = {name: _stored(e) for name, e in getattr(self, key).items()}
        write_json(path, content)

    @classmethod
    def load(cls, path: Path) -> "Summary":
        content = json.loads(path.read_bytes())
        del content["format"], content["headline"]
        tables = content.pop("check_tables")
        content["checks"] = {n: Check(**c, rows=tables[n]) for n, c in content["checks"].items()}
        for key in ("estimates", "comparisons"):
            content[key] = {name: _restored(name, stored) for name, stored in content[key].items()}
        return cls(**content)

    def lines(self) -> list[str]:
        """The ladder, and anything that the reader must know beside it."""
        rows = [["rung", *self.headline.as_text(), ""]] + [
            [rung, *estimate.as_text().values(), "<- headline" * (estimate is self.headline)]
            for rung, estimate in self.estimates.items()
        ]
        notes = [self.headline.note] * isinstance(self.headline, RowsEstimate)
        notes += [f"{c.status} ({name}): {c.message}" for name, c in self.concerns.items()]
        if self.analysis.get("alternative", "two-sided") != "two-sided":
            notes.append(
                f"The tests are one-sided: is the effect {self.analysis['alternative']} than 0?"
            )
        if self.about.get("is_curved"):
            low, high = self.about["contrast"]
            notes.append(
                f"The curve of {self.about['learner']} has this mean slope from {low:.3g} to "
                f"{high:.3g}. Its test made {self.headline.draws:,} draws."
            )
        if "heterogeneity" in self.checks.keys() - self.concerns.keys():
            notes.append(self.checks["heterogeneity"].message)
        if HEADLINE in self.groups:
            p_value = format_p(self.groups[HEADLINE]["p_value"])
            notes.append(f"Do effects differ by {self.analysis['by']}? p-value: {p_value}")
        if least := self.calibration and self.calibration["least_effect"][HEADLINE]:
            notes.append(
                f"An effect of {least:.3g} in every cell would be found four times in five"
                + f", even in {self.calibration['cells']:,} of the cells" * self.is_sampled
                + "."
            )
        return [*aligned(rows), *notes]


def _stored(estimate: Estimate) -> dict[str, Any]:
    """JSON has no NaN or infinity: no estimate, and an interval's open end, are null."""
    effect, *ci = (n if math.isfinite(n) else None for n in (estimate.effect, *(estimate.ci or ())))
    keys = *_FIELDS, "scope", *_OF_ROWS * isinstance(estimate, RowsEstimate)
    rest = {key: getattr(estimate, key) for key in keys}
    return {"effect": effect, "ci": ci or None, **rest}


def _restored(method: str, stored: dict[str, Any]) -> Estimate:
    def known(number: float | None, otherwise: float) -> float:
        return otherwise if number is None else number

    ci = stored["ci"] and (known(stored["ci"][0], -math.inf), known(stored["ci"][1], math.inf))
    rest = {key: stored[key] for key in (*_FIELDS, *_OF_ROWS) if key in stored}
    kind = RowsEstimate if "rows_used" in stored else Estimate
    return kind(method=method, effect=known(stored["effect"], math.nan), ci=ci, **rest)


def table_rows(frame: Any) -> list[dict[str, Any]]:
    """A DataFrame, or None, as JSON can hold it."""
    if frame is None:
        return []
    return frame.astype(object).where(frame.notna(), None).to_dict("records")
