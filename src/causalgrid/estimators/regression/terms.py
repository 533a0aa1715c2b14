"""The columns of a regression: products of variables, their lags, and dummies for categories."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from causalgrid.arrays import Array, Floats
from causalgrid.config.terms import parse_product
from causalgrid.errors import CausalgridError
from causalgrid.estimators.encoding import check_not_dates
from causalgrid.estimators.regression.data import Data
from causalgrid.estimators.regression.model import Model
from causalgrid.panel.periods import UNEVEN

MOST_COLUMNS = 1000

Source = tuple[str, int]  # a variable, and how many periods earlier it is taken


class Column(NamedTuple):
    label: str
    term: str
    lag: int
    factors: tuple[tuple[Source, float | None], ...]  # each with its category, if it is a dummy

    def values(self, sources: dict[Source, Floats]) -> Floats:
        parts = (sources[at] if one is None else sources[at] == one for at, one in self.factors)
        found = next(parts)
        for part in parts:
            found = found * part
        return found


@dataclass(frozen=True)
class Terms:
    """The columns stand in the order: treatments, covariates, instruments, outcome."""

    columns: list[Column]
    treatments: list[int]
    covariates: list[int]
    instruments: list[int]
    sources: dict[Source, Array]  # (period, cell), in the periods that the lags leave
    bases: dict[str, str]  # the category that each variable's dummies are measured from

    @property
    def outcome(self) -> int:
        return len(self.columns) - 1

    def labels(self, places: list[int]) -> list[str]:
        return [self.columns[at].label for at in places]


def terms_of(data: Data, model: Model) -> tuple[Terms, Data]:
    """And the data in the periods that have every lag and lead."""
    first, stop = _periods_left(data, model.lag)
    if model.outcome in data.labels or model.outcome not in data.values:
        raise CausalgridError(f"{model.outcome!r} holds text or categories. Make it numbers.")

    def shifted(values: Array, lag: int) -> Array:
        return values if len(values) == 1 else values[first - lag : stop - lag]

    whole, periods, steps = data, data.periods, data.steps
    if stop - first < data.shape[0]:
        assert periods is not None
        assert steps is not None
        cut = {name: shifted(values, 0) for name, values in data.values.items()}
        data = replace(data, values=cut, periods=periods[first:stop], steps=steps[first:stop])
    categories = _Categories(data, model)
    # Lags come before leads, so that the first column is one that the effect adds up.
    lags = sorted(model.lag, key=lambda lag: lag < 0)
    roles = [(model.treatment, lags), (model.covariates, [0]), (model.instruments, lags)]
    columns: list[Column] = []
    places = []
    for terms, of_role in roles:
        made = [one for term in terms for one in categories.columns(term, of_role)]
        places.append([*range(len(columns), len(columns) + len(made))])
        columns += made
    if len(lags) > 1 and len(places[0]) == len(lags):
        columns[: len(lags)] = [one._replace(label=_when(one.lag)) for one in columns[: len(lags)]]
    if not places[0] or columns[0].term != model.treatment[0]:
        raise CausalgridError(
            f"{model.treatment[0]!r} holds text, and only one category. Make it numbers."
        )
    columns.append(Column(model.outcome, model.outcome, 0, (((model.outcome, 0), None),)))
    needed = {source for column in columns for source, _ in column.factors}
    sources = {(name, lag): shifted(whole.values[name], lag) for name, lag in sorted(needed)}
    return Terms(columns, places[0], places[1], places[2], sources, categories.bases), data


class _Categories:
    def __init__(self, data: Data, model: Model) -> None:
        self.data, self.model, self.count = data, model, 0
        self.bases: dict[str, str] = {}

    def columns(self, term: str, lags: list[int]) -> Iterator[Column]:
        names = parse_product(term, self.data.values)
        if cell := [name for name in names if name not in self.data.values]:
            raise CausalgridError(f"{cell[0]!r} names the cells. Give it in 'fixed_effects'.")
        # Beside the variable itself a product needs no base; without it, each category has a slope.
        terms = [*self.model.treatment, *self.model.covariates, *self.model.instruments]
        given = [sorted(parse_product(one, self.data.values)) for one in terms]
        choices = []
        for at, name in enumerate(names):
            rest = sorted(names[:at] + names[at + 1 :])
            choices.append(self._levels(name, has_base=not rest or rest in given))
        for chosen, lag in product(product(*choices), lags):
            if (count := self.count + 1) > MOST_COLUMNS:
                raise CausalgridError(
                    f"With {term!r} there are over {MOST_COLUMNS:,} terms. Give a variable with "
                    "many categories in 'fixed_effects', or make it numbers."
                )
            self.count = count
            label = ":".join(text for text, _ in chosen)
            factors = tuple(
                ((name, lag), one) for name, (_, one) in zip(names, chosen, strict=True)
            )
            yield Column(label if lags == [0] else f"{label}, {_when(lag)}", term, lag, factors)

    def _levels(self, name: str, has_base: bool) -> list[tuple[str, float | None]]:
        labels = self.data.labels.get(name)
        if labels is None and name not in self.model.categories:
            return [(name, None)]
        values, has_outcome = (
            self.data.values[name],
            ~np.isnan(self.data.values[self.model.outcome]),
        )
        for axis in np.flatnonzero(np.array(values.shape) == 1).tolist():
            has_outcome = has_outcome.any(axis=axis, keepdims=True)
        found = np.asarray(np.unique(np.where(has_outcome, values, np.nan)), float)
        found = found[~np.isnan(found)]
        if labels is not None and name not in self.model.categories:
            check_not_dates(name, labels)
        if labels is not None and len(found) > max(np.prod(self.data.shape) / 3, 2):
            raise CausalgridError(
                f"{name!r} is text with {len(found):,} values. Make it numbers, or merge its "
                "categories."
            )
        texts = [f"{v:.15g}" if labels is None else str(labels[int(v)]) for v in found]
        if has_base and texts:
            self.bases[name] = texts[0]
        levels = [(f"{name}={text}", float(v)) for text, v in zip(texts, found, strict=True)]
        return [*levels[has_base:]]


def _when(lag: int) -> str:
    return f"lag {lag}" if lag >= 0 else f"lead {-lag}"


def _periods_left(data: Data, lags: list[int]) -> tuple[int, int]:
    periods = data.shape[0]
    if lags == [0]:
        return 0, periods
    if data.steps is None or data.periods is None:
        raise CausalgridError("'lag' needs periods. Give a panel, as from as_panel.")
    first, stop = max(lags), periods + min(0, *lags)
    if stop - first < 2:
        raise CausalgridError(f"The lags {lags} leave under two of the {periods} periods.")
    if (gaps := np.diff(data.steps)).max() > UNEVEN * gaps.min():
        raise CausalgridError(
            f"The periods jump from {data.periods[gaps.argmax()]} to "
            f"{data.periods[gaps.argmax() + 1]}, and a lag would jump with them. Add the periods "
            "between, with missing values."
        )
    return first, stop
