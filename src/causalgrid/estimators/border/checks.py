"""Whether a jump survives other choices, and is absent where it should be."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from causalgrid.arrays import Floats, sums_by
from causalgrid.errors import CausalgridError, joined, listing
from causalgrid.estimators.border.bandwidth import MOST_INFLATION, inflation
from causalgrid.estimators.border.cross_section import CrossSection
from causalgrid.estimators.border.errors import Errors
from causalgrid.estimators.border.local_fit import (
    Bandwidths,
    Jump,
    LocalFit,
    polynomials,
    triangular,
)
from causalgrid.estimators.border.straddling import straddling
from causalgrid.inference.result import ALPHA, TestResult
from causalgrid.results import Check, format_number

FACTORS = 0.5, 0.75, 1, 1.5, 2  # of the bandwidths
SHIFTS = -2, -1, 1, 2  # of the placebo borders, in bandwidths
HOLE = 0.15  # of the bandwidth: on a grid, about the first row of cells
SHOWN, BINS = 2, 10  # bandwidths in the figure, and bins in each

Row = dict[str, Any]


def border_checks(rows: CrossSection, jump: Jump, headline: TestResult) -> dict[str, Check]:
    errors = Errors(jump)
    checks = {
        "support": _support(rows, jump),
        "straddling": straddling(jump.rows),
        "bandwidths": _bandwidths(rows, errors, headline),
        "donut": _donut(errors),
        "placebo_borders": _placebo_borders(rows, jump.bandwidths),
        "covariate_balance": _balance(jump),
    }
    return {name: check for name, check in checks.items() if check}


def picture(rows: CrossSection, jump: Jump) -> tuple[pd.DataFrame, Floats]:
    """The mean outcome by distance; and (side, end, 2), the ends of the two fitted lines.

    Both are net of the covariates and the fixed effects.
    """
    main = jump.bandwidths.main
    rows = rows.among(np.abs(rows.distance) < SHOWN * main)
    terms, outcome = polynomials(rows.distance / main, 2), rows.outcome
    fit = LocalFit(rows, terms, np.ones(len(outcome)))
    net = fit.residuals(outcome) / fit.root + (fit.levers @ outcome) @ terms
    net += np.average(outcome - net, weights=rows.weights)
    bins = np.unique(np.floor(rows.distance / main * BINS), return_inverse=True)[1]
    totals = sums_by(bins, rows.weights)
    means = {"distance": rows.distance, "mean": net}
    means = {name: sums_by(bins, rows.weights * values) / totals for name, values in means.items()}
    step, left, right = slopes = jump.lines @ jump.rows.outcome
    level = np.average(
        net - slopes @ terms[:3], weights=rows.weights * triangular(rows.distance, main)
    )
    low, high = max(rows.distance.min() / main, -1), min(rows.distance.max() / main, 1)
    ends = [
        [(low * main, level + low * left), (0, level)],
        [(0, level + step), (high * main, level + step + high * right)],
    ]
    return pd.DataFrame(means | {"count": np.bincount(bins)}), np.array(ends)


def _support(rows: CrossSection, jump: Jump) -> Check:
    table: Any = picture(rows, jump)[0].to_dict("records")
    if inflation(jump.rows.distance, jump.bandwidths.main) > MOST_INFLATION:
        message = (
            "On one side the distances are few, or far from the border, so the fit is extrapolated "
            "to it. Use smaller cells, or a wider 'bandwidth'."
        )
        return Check("warn", message, table)
    return Check("pass", f"On both sides, enough {rows.unit} lie close to the border.", table)


def _row(jump: Jump, test: TestResult) -> Row:
    low, high = test.ci() or (None, None)
    numbers = {"effect": jump.effect, "low": low, "high": high, "p_value": test.p_value()}
    return numbers | {"rows_used": sum(jump.sides)}


def _refit(rows: CrossSection, bandwidths: Bandwidths) -> Iterator[Jump]:
    """Nothing, where the rows near the border are too few for it."""
    if inflation(rows.distance, bandwidths.main) <= 2 * MOST_INFLATION:
        with suppress(CausalgridError):
            yield Jump.of(rows, bandwidths)


def _difference(errors: Errors, other: Jump) -> float | None:
    """The p-value of the difference from a fit to some of the same rows."""
    weights = errors.jump.corrected.copy()
    weights[np.searchsorted(errors.rows.position, other.rows.position)] -= other.corrected
    return errors.test(weights).p_value()


def _significant(p_values: dict[str, float | None]) -> list[str]:
    """After Bonferroni's correction."""
    tested = {name: p for name, p in p_values.items() if p is not None}
    return [name for name, p in tested.items() if p * len(tested) <= ALPHA]


def _bandwidths(rows: CrossSection, errors: Errors, headline: TestResult) -> Check | None:
    table, differences = [], {}
    for factor in FACTORS:
        bandwidths = errors.jump.bandwidths.times(factor)
        for jump in [errors.jump] if factor == 1 else _refit(rows, bandwidths):
            test = headline if factor == 1 else Errors(jump).test()
            table.append({"bandwidth": bandwidths.main, "times": float(factor)} | _row(jump, test))
            # A wider one may be biased where the headline is not.
            if factor < 1:
                differences[f"{bandwidths.main:.3g}"] = _difference(errors, jump)
    if len(table) < 2 or not (ci := headline.ci()):
        return None
    low, high = (format_number(pick(row["effect"] for row in table)) for pick in (min, max))
    span = (
        f"With bandwidths from {table[0]['bandwidth']:.3g} to {table[-1]['bandwidth']:.3g}, the "
        f"jump is from {low} to {high}."
    )
    if differing := _significant(differences):
        advice = f"At {joined(differing)} it differs by more than chance: set a lower 'bandwidth'."
        return Check("warn", f"{span} {advice}", table)
    if not ci[0] <= errors.jump.effect <= ci[1]:
        advice = "The lines are so biased that the jump is outside its interval: read the interval."
        return Check("warn", f"{span} {advice}", table)
    if not differences:
        span += " A narrower one would hold too few different distances."
    return Check("pass", span, table)


def _donut(errors: Errors) -> Check | None:
    rows, bandwidths = errors.rows, errors.jump.bandwidths
    hole = HOLE * bandwidths.main
    if (is_far := np.abs(rows.distance) >= hole).all():
        return None
    with suppress(CausalgridError):
        jump = Jump.of(rows.among(is_far), bandwidths)
        if (p_value := _difference(errors, jump)) is None:
            return None
        table = [{"donut": hole} | _row(jump, Errors(jump).test())]
        found = (
            f"Without the {np.sum(~is_far):,} {rows.unit} within {hole:.3g} of the border, the "
            f"jump is {format_number(jump.effect)}"
        )
        if p_value > ALPHA:
            return Check("pass", f"{found}, which differs by no more than chance.", table)
        advice = "They may straddle it, or the effect may spill over it. If so, set 'donut'."
        return Check("warn", f"{found}, which differs by more than chance. {advice}", table)
    return None


def _placebo_borders(rows: CrossSection, bandwidths: Bandwidths) -> Check | None:
    table = []
    for shift in SHIFTS:
        side, at = rows.among((rows.distance >= 0) == (shift > 0)), shift * bandwidths.main
        for jump in _refit(replace(side, distance=side.distance - at), bandwidths):
            table.append({"distance": at} | _row(jump, Errors(jump).test()))
    table = [row for row in table if row["p_value"] is not None]
    if not table:
        return None
    if found := _significant({f"{row['distance']:.3g}": row["p_value"] for row in table}):
        message = (
            f"The outcome also jumps at a distance of {joined(found)}, where there is no border. "
            "Such jumps could explain the one at the border."
        )
        return Check("warn", message, table)
    return Check("pass", f"No jump shows at false borders ({len(table)} tried).", table)


def _balance(jump: Jump) -> Check | None:
    rows, table, p_values = jump.rows, [], {}
    unadjusted = replace(rows, covariates={})
    for name, values in (rows.covariates | rows.placebos).items():
        known = replace(unadjusted, outcome=values).among(~np.isnan(values))
        row: Row = dict.fromkeys(["effect", "low", "high", "p_value", "standard_deviation"])
        with suppress(CausalgridError):
            other = Jump.of(known, jump.bandwidths)
            if spread := float(known.outcome.std()):
                row = _row(other, Errors(other).test()) | {"standard_deviation": spread}
                # One that the distance explains wholly has only rounding for a jump and for noise.
                if (
                    abs(other.corrected @ other.rows.outcome) < 1e-3 * spread
                    and row["low"] is not None
                ):
                    row["p_value"] = 1.0
        table.append({"covariate": name} | row)
        p_values[name] = row["p_value"]
    if all(p_value is None for p_value in p_values.values()):
        return None
    if found := _significant(p_values):
        message = (
            f"At the border there is also a jump in {joined(found)}. The sides differ in more than "
            "the treatment, and adjusting does not mend that."
        )
        return Check("fail", message, table)
    tested = [name for name, p_value in p_values.items() if p_value is not None]
    return Check("pass", f"No jump shows at the border in {listing(tested)}.", table)
