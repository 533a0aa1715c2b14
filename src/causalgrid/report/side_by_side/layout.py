"""The rows, blocks and notes of a table, whatever it is then written in."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from causalgrid.errors import joined
from causalgrid.report.side_by_side.columns import Column
from causalgrid.report.side_by_side.digits import (
    NO_TEST,
    Below,
    Line,
    statistic,
    term_lines,
)
from causalgrid.results import Specification

# Longer text is wrapped, where the format can do that.
WIDEST_LABEL, WIDEST_TEXT = 30, 18
GAP = 2
TIMES = " \N{MULTIPLICATION SIGN} "
BRACKETS = {
    "standard_error": "Standard errors in parentheses.",
    "interval": "95% intervals in square brackets.",
}
Cell = list[Line]


@dataclass(frozen=True)
class Row:
    label: str
    cells: list[Cell]


@dataclass(frozen=True)
class Block:
    """As many columns as fit side by side."""

    head: list[Row]
    sections: list[list[Row]]
    notes: list[str]

    @property
    def rows(self) -> list[Row]:
        return [row for rows in (self.head, *self.sections) for row in rows]

    def widths(self, wraps: bool) -> list[int]:
        """In characters, of the labels and then of each column."""

        def width(line: Line, widest: int) -> int:
            return min(len(str(line)), widest) if wraps and line.kind == "text" else len(str(line))

        columns = zip(*(row.cells for row in self.rows), strict=True)
        return [
            max(width(Line(row.label), WIDEST_LABEL) for row in self.rows),
            *(max(width(line, WIDEST_TEXT) for cell in one for line in cell) for one in columns),
        ]


@dataclass(frozen=True)
class Layout:
    terms: Sequence[str] | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    digits: int = 3
    levels: Sequence[float] = (0.1, 0.05, 0.01)  # of one star, two stars and so on
    below: Below = "standard_error"
    most_columns: int | None = None  # in a block; by default, as many as fit

    def blocks(self, columns: Sequence[Column], width: int, wraps: bool) -> Iterator[Block]:
        def fit(some: Sequence[Column]) -> bool:
            if self.most_columns:
                return len(some) <= self.most_columns
            return sum(self._block(some).widths(wraps)) + GAP * len(some) <= width

        start = 0
        for end in range(1, len(columns) + 1):
            if end == len(columns) or not fit(columns[start : end + 1]):
                yield self._block(columns[start:end])
                start = end

    def _block(self, columns: Sequence[Column]) -> Block:
        each = [column.specification for column in columns]

        def stated(label: str, cell: Callable[[Specification], str | Line | None]) -> Row:
            return _row(label, (cell(one) if one else None for one in each))

        head = [
            _row("", (column.heading for column in columns)),
            _row("", (column.name for column in columns)),
            stated("Outcome", lambda one: self._label(one.outcome)),
        ]
        known = [one for one in each if one]
        names = _union(column.terms for column in columns)
        chosen = names if self.terms is None else [name for name in self.terms if name in names]
        terms = [
            Row(self._label(name, ":"), [self._cell(column, name) for column in columns])
            for name in chosen
        ]

        design = []
        if any(has_controls := [self._has_controls(column) for column in columns]):
            design.append(_row("Other controls", map(_yes_or_no, has_controls)))
        for name in _union(one.fixed_effects for one in known):
            has = (name in one.fixed_effects if one else None for one in each)
            design.append(_row(f"Fixed effects: {self._grouping(name)}", map(_yes_or_no, has)))

        methods = [column.method.replace("_", " ") for column in columns]
        # One that all share is told in the notes, where it widens no column.
        facts = [_row("Method", methods)] if len(set(methods)) > 1 else []
        notes = [*([] if facts else [f"Method: {methods[0]}."]), *self._notes(columns, terms)]
        if any(one.family != "gaussian" for one in known):
            facts.append(stated("Family", lambda one: one.family.capitalize()))
        facts.append(stated("Weights", lambda one: one.weights and self._label(one.weights)))
        facts.append(stated("Observations", lambda one: self._number(one.observations)))
        for name in _union(one.clusters for one in known):
            counts = (one.clusters.get(name) if one else None for one in each)
            facts.append(_row(f"Clusters: {self._grouping(name)}", map(self._number, counts)))
        for name in _union(one.statistics for one in known):
            values = (one.statistics.get(name) if one else None for one in each)
            facts.append(_row(self._label(name), map(self._number, values)))
        failures = (", ".join(c.failed_checks or ()).replace("_", " ") for c in columns)
        facts.append(_row("Failed checks", failures))

        head, *sections = (
            [row for row in rows if any(row.cells)] for rows in (head, terms, design, facts)
        )
        return Block(head, [rows for rows in sections if rows], notes)

    def _cell(self, column: Column, name: str) -> Cell:
        term = column.terms.get(name)
        return term_lines(term, self.digits, self.levels, self.below) if term else []

    def _number(self, value: float | None) -> Line | None:
        return None if value is None else statistic(value, self.digits)

    def _has_controls(self, column: Column) -> bool | None:
        """Beyond the terms that are shown."""
        if self.terms is not None and column.terms.keys() - set(self.terms):
            return True
        controls = column.specification and column.specification.controls
        return None if controls is None else bool(controls)

    def _label(self, name: str, product: str | None = None) -> str:
        """That of the whole name, or else those of the parts of a product."""
        parts = name.split(product) if product else [name]
        if name not in self.labels and self.labels.keys() & parts:
            return TIMES.join(self.labels.get(part, part) for part in parts)
        return self.labels.get(name, name)

    def _grouping(self, name: str) -> str:
        if name in self.labels or "[" in name:
            return self._label(name)
        return TIMES.join(map(self._label, name.split("^")))

    def _notes(self, columns: Sequence[Column], terms: list[Row]) -> list[str]:
        lines = [line for row in terms for cell in row.cells for line in cell]
        notes = [note for kind, note in BRACKETS.items() if any(n.kind == kind for n in lines)]
        stated = {c.heading: c.specification for c in columns if c.specification}
        for subject, by_column in {
            "Errors": {heading: one.errors for heading, one in stated.items()},
            "Estimand": {heading: one.estimand for heading, one in stated.items()},
        }.items():
            if said := _by_columns(by_column, len(columns)):
                notes.append(f"{subject}: {said}.")
        if any(one.family == "poisson" for one in stated.values()):
            notes.append("Poisson coefficients are in log points.")
        if NO_TEST in lines:
            notes.append("No test: the fit gives that term no valid interval or p-value.")
        if self.levels:
            stars = (f"{'*' * n} p < {level:g}" for n, level in enumerate(self.levels, 1))
            notes.append(f"{', '.join(stars)}.")
        return notes


def _by_columns(texts: dict[str, str], columns: int) -> str:
    """
    >>> _by_columns({"(1)": "robust", "(2)": "clustered", "(3)": "robust"}, 3)
    'in (1) and (3), robust; in (2), clustered'
    """
    groups = {text: [h for h in texts if texts[h] == text] for text in texts.values() if text}
    return "; ".join(
        text if len(headings) == columns else f"in {joined(headings)}, {text}"
        for text, headings in groups.items()
    )


def _row(label: str, cells: Iterable[str | Line | None]) -> Row:
    return Row(label, [[Line(c) if isinstance(c, str) else c] if c else [] for c in cells])


def _yes_or_no(answer: bool | None) -> str | None:
    return None if answer is None else "Yes" if answer else "No"


def _union(lists: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(name for names in lists for name in names))
