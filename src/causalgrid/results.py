"""The frozen records that estimators return."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from html import escape
from math import expm1, inf, isnan, nan
from typing import TYPE_CHECKING, Any, Literal

from causalgrid.errors import CausalgridError

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from geopandas import GeoDataFrame
    from matplotlib.figure import Figure

    from causalgrid.arrays import Floats
    from causalgrid.estimators.ave.strategy import Assumption, Strategy
    from causalgrid.estimators.design import Design
    from causalgrid.estimators.hazard import Rates
    from causalgrid.estimators.matching.record import Matching
    from causalgrid.panel.geometry import CellShapes

HEADLINE = "guarded"
MOST_DIGITS = 6
TERM_COLUMNS = "effect", "standard_error", "low", "high", "p_value"


def format_number(value: float, digits: int = 3) -> str:
    """To some significant digits, with a sign, and in full where that is readable.

    >>> format_number(0.073), format_number(-12345.6)
    ('+0.0730', '-12,346')
    """
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:+,.0f}"
    return f"{value:+#.{digits}g}".removesuffix(".")


def format_estimate(effect: float, ci: tuple[float, float] | None) -> tuple[str, str]:
    """An effect and its interval. A narrow one gets more digits, or its ends would read the same.

    >>> format_estimate(0.2, (0.1998, 0.2002))
    ('+0.2000', '+0.1998 to +0.2002')
    """
    if isnan(effect):
        return "none", "none"
    width, digits = ci[1] - ci[0] if ci else nan, 3
    while 0 < width < abs(effect) * 10 ** (1 - digits) and digits < MOST_DIGITS:
        digits += 1
    ends = " to ".join(format_number(end, digits) for end in ci or ())
    return format_number(effect, digits), "none" if isnan(width) else ends


def format_p(p_value: float | None) -> str:
    if p_value is None:
        return "no test"
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def as_percent(log_points: float) -> float:
    return 100 * expm1(min(log_points, 700))


def format_percent(log_points: float) -> str:
    return "no limit" if log_points == inf else f"{format_number(as_percent(log_points))}%"


def percentage(effect: float, ci: tuple[float, float] | None, is_rate: bool = False) -> str:
    if isnan(effect):
        return ""
    ends = f" ({format_percent(ci[0])} to {format_percent(ci[1])})" if ci else ""
    change = f"{format_percent(effect)}{ends}"
    what = "the rate of loss in what stands" if is_rate else "the outcome"
    return f"The effect is in log points: one more unit changes {what} by {change}."


@dataclass(frozen=True)
class AreaEffect:
    """An effect on a rate of loss, in hectares over the whole study. Below 0, they were saved."""

    hectares: float
    ci: tuple[float, float] | None
    lost: float  # what the same cells did lose

    def __str__(self) -> str:
        sign, verb = (-1, "saved") if self.hectares < 0 else (1, "cost")
        low, high = sorted(sign * end for end in self.ci or (0, 0))
        ends = f" ({_amount(low)} to {_amount(high)})" if self.ci else ""
        return (
            f"Against each cell's lowest dose, the treatment {verb} "
            f"{_amount(sign * self.hectares)} hectares{ends}, in cells that lost "
            f"{_amount(self.lost)}."
        )


def _amount(value: float) -> str:
    return format_number(value).removeprefix("+")


def aligned(rows: Iterable[list[str]]) -> list[str]:
    """A table as lines: the first column to the left, and the others to the right."""
    rows = list(rows)
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]).rstrip()
        for name, *cells in rows
    ]


@dataclass(frozen=True, kw_only=True)
class Specification:
    """What a table of regressions says around a column's coefficients."""

    outcome: str
    observations: int
    errors: str  # such as "clustered" or "Conley, 500 km"
    fixed_effects: tuple[str, ...] = ()
    clusters: dict[str, int] = field(default_factory=dict)  # how many, by grouping
    family: str = "gaussian"
    weights: str | None = None
    statistics: dict[str, float] = field(default_factory=dict)  # such as "First-stage F"
    controls: tuple[str, ...] | None = ()  # adjusted for, with no term; None if a graph decides
    estimand: str = ""  # such as "the effect on the treated", where the method does not tell it
    is_rate: bool = False  # the effect is on the rate of loss in what stands


def one_term(
    name: str,
    effect: float,
    ci: tuple[float, float] | None,
    p_value: float | None,
    standard_error: float | None = None,
) -> pd.DataFrame:
    """The `terms` of an estimate that has only its headline."""
    import pandas as pd  # here, because the command line has no need of it

    numbers = [effect, standard_error, *(ci or (None, None)), p_value]
    return pd.DataFrame([numbers], pd.Index([name], name="term"), [*TERM_COLUMNS], dtype=float)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Estimate:
    """An average effect, per unit of treatment, with its 95% interval and two-sided p-value.

    Where `ci` or `p_value` is None, `note` says why. `null` shows what the estimate would be with
    no effect: the test's draws, or evenly spaced quantiles of its reference distribution.
    """

    method: str
    description: str = ""  # what the method compares, and what it assumes
    scope: str = "the process behind the rows"  # what the interval is about
    effect: float
    ci: tuple[float, float] | None
    p_value: float | None
    cells_used: int
    note: str = ""
    null: Floats | None = None
    draws: int = 0  # the permutations that its test made
    terms: pd.DataFrame | None = None  # by term: effect, standard_error, low, high, p_value
    specification: Specification | None = None
    area: AreaEffect | None = None  # for a rate of loss
    matching: Matching | None = None  # with `match`: its `cells`, `pairs` and `balance`

    @property
    def percent(self) -> float | None:
        """For Poisson, the percentage by which one more unit changes the outcome."""
        is_poisson = self.specification and self.specification.family == "poisson"
        return as_percent(self.effect) if is_poisson else None

    def as_text(self) -> dict[str, str]:
        """The numbers as every table shows them."""
        effect, interval = format_estimate(self.effect, self.ci)
        return {
            "effect": effect,
            "95% interval": interval,
            "p-value": format_p(self.p_value),
            "cells": f"{self.cells_used:,}",
        }

    def __repr__(self) -> str:
        shown = self.as_text() | {"about": self.scope}
        lines = [f"  {name:<14}{text}" for name, text in shown.items()]
        return "\n".join([f"Average effect ({self.method})", *lines, self.note]).rstrip()

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><th>{name}</th><td>{escape(text)}</td></tr>"
            for name, text in self.as_text().items()
        )
        caption = escape(f"Average effect ({self.method}). {self.note}")
        return f"<table><caption>{caption}</caption>{rows}</table>"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AveFit(Estimate):
    """An average of per-cell fits.

    `curve` has the columns `dose` and `ave`, the mean outcome were every cell used given that dose,
    its 95% bands (`low`, `high`, `simultaneous_low`, `simultaneous_high`), the `cells` that have
    doses on both sides of it, and whether that leaves it `extrapolated`. `cells` has a row for
    each cell of the panel: its own `effect`, its `weight` in the average, whether it was `used`,
    and if not, `reason`.
    """

    design: Design  # the data that it was fitted to
    linear: Design  # the same; but for Poisson, with the working outcome and its weights
    rates: Rates | None = None  # for an outcome that is lost only once
    curve: pd.DataFrame
    cells: pd.DataFrame
    periods_used: int
    learner: str = "linear"
    is_curved: bool = False  # or else the learner could fit only a line
    contrast: tuple[float, float] | None = None  # the doses between which `effect` is the slope
    extrapolation: str = ""  # says so, if most cells never had one of those doses
    strategy: Strategy
    assumption: Assumption  # what the untreated outcome is taken to follow
    strategy_reason: str = ""
    scores: Floats | None = None  # (cell,): each one's share in the guarded error, controls too
    panel: xr.Dataset | None = None  # for the checks
    equal_weights: Estimate | None = None  # the plain mean of the guarded cells' effects
    shared: tuple[str, ...] = ()  # the regressors that the guard added to every fit
    screens: dict[str, float] = field(default_factory=dict)  # p-values that chose the strategy
    lags: pd.DataFrame | None = None  # for a list: each one's effect, and the running total
    rings: pd.DataFrame | None = None  # with `spillover_km`: the effect by distance
    event_study: pd.DataFrame | None = None  # for "adoption"
    groups: pd.DataFrame | None = None  # with `by`
    groups_p_value: float | None = None  # of the test that all groups have the same effect
    shapes: CellShapes | None = None  # or points, if the panel has only coordinates

    def to_geodataframe(self) -> GeoDataFrame:
        """`cells`, on the map.

        Returns
        -------
        geopandas.GeoDataFrame
            With each cell's shape, if the panel came from `build_panel` on a grid or from
            `as_panel` on a GeoDataFrame; otherwise with a point at its `x` and `y`.

        Examples
        --------
        >>> import causalgrid as cg
        >>> from causalgrid.simulate.worlds import simulate_world
        >>> panel = simulate_world("trend", seed=1, effect=0.5)
        >>> list(cg.estimate_ave(panel, "treatment", "outcome").to_geodataframe())
        ['effect', 'used', 'weight', 'reason', 'geometry']
        """
        if self.method == "across_cells":
            raise CausalgridError("This fit has an effect for each period, and none for a cell.")
        if self.shapes is None:
            raise CausalgridError(
                "The panel's cells have no place on the map. Give it the coordinates x and y, "
                "as in as_panel(frame, x='lon', y='lat')."
            )
        return self.shapes.joined_to(self.cells)

    def plot(self, name: str | None = None) -> Figure:
        """One of the report's figures, such as "curve" or "leads"; by default, the main three."""
        from causalgrid.report.notebook import plot_fit

        return plot_fit(self, name)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RowsEstimate(Estimate):
    """From the rows of a table or of a panel. For a table, `cells_used` counts rows too."""

    standard_error: float | None
    rows_used: int
    rows_dropped: int  # for their missing values

    def as_text(self) -> dict[str, str]:
        text = super().as_text()
        del text["cells"]
        return text | {"rows": f"{self.rows_used:,}"}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BayesEstimate(RowsEstimate):
    """`effect` and `standard_error` are the posterior's mean and s.d."""

    posterior: Floats
    is_identified: bool  # by the data, and not by the prior alone


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class AteEstimate(RowsEstimate):
    """With its diagnostics. `note` repeats those of the `checks` that do not pass."""

    short_note: str  # without those
    variables: tuple[str, str]  # the treatment and the outcome
    checks: dict[str, Check]
    balance: pd.DataFrame  # each covariate's standardised difference, `before` and `after`
    effective_rows: tuple[float, float] | None  # of the untreated and of the treated
    robustness: float  # the share that a hidden confounder must explain to cancel the estimate

    def plot(self, name: str = "balance") -> Figure:
        """The "balance" of the covariates, or the "overlap" of the arms."""
        from causalgrid.report.notebook import plot_estimates

        return plot_estimates({self.method: self}, name)


@dataclass(frozen=True)
class Check:
    status: Literal["pass", "warn", "fail"]
    message: str
    rows: list[dict[str, Any]] = field(default_factory=list, repr=False)  # its table and figure
    cells: list[str] = field(default_factory=list, repr=False)  # the ids that the message names
