"""Whether an adjustment could work on these data: overlap, balance, weights and sensitivity."""

from typing import Any

import numpy as np
import pandas as pd

from causalgrid.arrays import Bools, Floats
from causalgrid.estimators.adjustment.nuisances import Nuisances
from causalgrid.estimators.learners import linear
from causalgrid.inference.result import WEAK_CONFOUNDER, robustness_value
from causalgrid.results import Check

# A row has hardly any like it in the other arm if its odds are this many times the usual, or less.
LONG_ODDS = 20
MOST_WITHOUT_A_LIKE, LEAST_EFFECTIVE = 0.1, 0.1
LEAST_DOSE_LEFT = 0.05
UNBALANCED, BEYOND_CHANCE = 0.1, 3.5
HEAVIEST, HEAVIEST_OF_FEW = 0.05, 10  # a share of an arm's weight; a multiple of the mean
MOST_DROPPED = 0.1
BINS = np.linspace(0, 1, 41)


def diagnose(
    data: Nuisances,
    method: str,
    effect: float,
    is_significant: bool,
    weights: Floats | None,
    on_treated: bool,
) -> dict[str, Any]:
    """The fields of an `AteEstimate` beyond its numbers."""
    whole = linear.products(data.inputs, np.ones(len(data.x), bool))
    if weights is None:
        sizes, (overlap, balance) = None, _of_a_dose(data, whole)
        checks = {"overlap": overlap, "balance": _balance_check(balance, len(data.x))}
    else:
        shares = [weights * arm / (weights @ arm) for arm in data.arms]
        sizes = 1 / float(shares[0] @ shares[0]), 1 / float(shares[1] @ shares[1])
        balance = _balance(data, shares, whole)
        checks = {
            "overlap": _overlap(data, method, on_treated),
            "balance": _balance_check(balance, 1 / sum(1 / size for size in sizes)),
            "weights": _weights(data, shares, sizes),
        }
    strength = robustness_value(effect, _spread_ratio(data, whole))
    checks["confounding"] = Check(
        "warn" if is_significant and strength < WEAK_CONFOUNDER else "pass",
        "The estimate assumes no hidden confounder; to cancel it, one would have to explain about "
        f"{strength:.1%} of what the covariates leave of both treatment and outcome.",
    )
    if (dropped := data.rows.dropped) > MOST_DROPPED * (total := len(data.rows) + dropped):
        message = f"{dropped:,} of {total:,} rows lack a value, and do not count."
        checks["missing"] = Check("warn", message)
    return {"checks": checks, "balance": balance, "effective_rows": sizes, "robustness": strength}


def without_a_like(data: Nuisances, propensity: Floats, on_treated: bool) -> Bools:
    """The rows that have hardly any like them in the other arm, where that matters."""
    usual = data.x.mean() / (1 - data.x.mean())
    low, high = (odds / (1 + odds) for odds in (usual / LONG_ODDS, usual * LONG_ODDS))
    return propensity > max(high, 0.95) if on_treated else (propensity < low) | (propensity > high)


def _overlap(data: Nuisances, method: str, on_treated: bool) -> Check:
    raw, used = data.raw_propensity, data.propensity
    if method == "aipw":
        raw, used = data.held_out_propensity, data.bounded(data.held_out_propensity)
    propensity = raw.clip(0, 1)
    lacking = np.mean(without_a_like(data, propensity, False))
    counts = [np.histogram(propensity[arm], len(BINS) - 1, (0, 1))[0].tolist() for arm in data.arms]
    rows = [
        {"chance_from": round(start, 3), "untreated": a, "treated": b}
        for start, a, b in zip(BINS[:-1].tolist(), *counts, strict=True)
    ]
    odds = used / (1 - used)
    weights = [odds[data.arms[0]] + (not on_treated), 1 + (not on_treated) / odds[data.arms[1]]]
    effective = min(w.sum() ** 2 / (w @ w) / len(w) for w in weights)
    clipped = np.count_nonzero(used != raw)
    seen = f"{lacking:.0%} of the rows have hardly any like them in the other arm"
    moved = f" ({clipped:,} propensities near 0 or 1 were moved inwards)" if clipped else ""
    if lacking > MOST_WITHOUT_A_LIKE or effective < LEAST_EFFECTIVE:
        message = (
            f"Overlap is poor: {seen}, and weighting leaves an arm {effective:.0%} of its size"
            f"{moved}, so the estimate leans on a few rows or on the model's form."
        )
        # The treated may still have their likes among a great many who are unlike them.
        is_grave = (
            not on_treated
            or np.mean(without_a_like(data, propensity, True)[data.treated]) > MOST_WITHOUT_A_LIKE
        )
        return Check("fail" if is_grave else "warn", message, rows)
    if np.any((used != raw) & ((raw < 0.5) == data.treated)):  # and so a weight was cut
        return Check("warn", f"Overlap is poor in places: {seen}{moved}.", rows)
    return Check("pass", f"The arms are alike enough: {seen}{moved}.", rows)


def _spreads(data: Nuisances, whole: Floats) -> Floats:
    variances = np.diag(whole)[1:] / len(data.x) - (whole[0, 1:] / len(data.x)) ** 2
    return np.sqrt(np.where(variances > 0, variances, np.inf))


def _balance(data: Nuisances, shares: list[Floats], whole: Floats) -> pd.DataFrame:
    """The arms' difference in each covariate's mean, in standard deviations within the arms."""
    rate = data.x.mean()
    treated = linear.products(data.inputs, data.treated)
    arms = [part / part[0, 0] for part in (whole - treated, treated)]
    within = np.mean([np.diag(arm) - arm[0] ** 2 for arm in arms], axis=0)[1:]
    spreads = np.where(within > 1e-12 * rate, np.sqrt(within.clip(0)), _spreads(data, whole))
    before, after = arms[1][0] - arms[0][0], (shares[1] - shares[0]) @ data.inputs
    columns = {"before": before[1:] / spreads, "after": after[1:] / spreads}
    return pd.DataFrame({"covariate": data.encoding.names, **columns})


def _of_a_dose(data: Nuisances, whole: Floats) -> tuple[Check, pd.DataFrame]:
    """Balance is then each covariate's correlation with the dose, and with what is left of it."""
    both = (dose - dose.mean() for dose in (data.x, data.dose_left))
    before, after = (
        d @ data.inputs[:, 1:] / (len(d) * d.std() * _spreads(data, whole)) for d in both
    )
    balance = pd.DataFrame({"covariate": data.encoding.names, "before": before, "after": after})
    left = min(1, data.dose_left.var() / data.x.var())
    seen = f"covariates leave {left:.0%} of the treatment's variance"
    if left < LEAST_DOSE_LEFT:
        return Check("fail", f"Overlap is poor: the {seen}, so small errors weigh much."), balance
    return Check("pass", f"The {seen}."), balance


def _balance_check(balance: pd.DataFrame, rows: float) -> Check:
    if balance.empty:
        return Check("pass", "There are no covariates to balance.")
    worst, table = balance.loc[balance["after"].abs().idxmax()], balance.to_dict("records")
    seen = (
        f"{worst['covariate']} is the least balanced, at {worst['after']:+.2f} standard deviations"
    )
    if abs(worst["after"]) <= UNBALANCED:
        return Check("pass", f"After adjustment, {seen}, which is small.", table)
    is_chance = abs(worst["after"]) <= BEYOND_CHANCE / rows**0.5
    why = ", as they may by chance in so few rows" if is_chance else ""
    return Check("warn", f"The arms still differ after adjustment{why}: {seen}.", table)


def _weights(data: Nuisances, shares: list[Floats], sizes: tuple[float, float]) -> Check:
    counts = [int(arm.sum()) for arm in data.arms]
    rows = [
        {
            "arm": name,
            "rows": count,
            "effective_rows": size,
            "heaviest_row": float(np.abs(share).max()),
        }
        for name, count, size, share in zip(
            ("untreated", "treated"), counts, sizes, shares, strict=True
        )
    ]
    worth = (
        f"{counts[1]:,} treated and {counts[0]:,} untreated rows are worth {sizes[1]:,.0f} and "
        f"{sizes[0]:,.0f}"
    )
    for share, count in zip(shares, counts, strict=True):
        if (heaviest := np.abs(share).max()) > max(HEAVIEST, HEAVIEST_OF_FEW / count):
            return Check(
                "warn", f"One row has {heaviest:.0%} of its arm's weight, and {worth}.", rows
            )
    return Check("pass", f"As weighted, {worth}.", rows)


def _spread_ratio(data: Nuisances, whole: Floats) -> float:
    """Of what a linear fit leaves of the outcome, to what it leaves of the treatment."""
    both = np.array([data.x - data.x.mean(), data.y - data.y.mean()])
    cross = both @ data.inputs
    (xx, xy), (_, yy) = both @ both.T - cross @ linear.inverse_of(whole) @ cross.T
    return float(np.sqrt(max(yy - xy**2 / xx, 0) / xx)) if xx > 0 else np.inf
