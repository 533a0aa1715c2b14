"""What is stored of an analysis's `match`: a remark, two checks, and the cells and pairs."""

from dataclasses import replace

import numpy as np
import xarray as xr

from causalgrid.analyses.summary import Summary, table_rows
from causalgrid.arrays import Ints
from causalgrid.config.question import Question
from causalgrid.estimators.adjustment.overlap import UNBALANCED
from causalgrid.estimators.matching.record import LEFT_OUT, OPENING, ROLES, Matching, Role
from causalgrid.results import Check

GRAVE = 0.25  # standard deviations (Rubin, 2001)
MOST_LEFT_OUT = 0.1


def recorded(
    summary: Summary, arrays: xr.Dataset, analysis: Question, matching: Matching
) -> tuple[Summary, xr.Dataset]:
    """With the `analysis` as it was stated."""
    checks = {"matches": _matches(matching)}
    if len(matching.balance):
        checks["balance"] = _balance(matching)
    remarks = [str(matching), *summary.remarks]
    summary = replace(summary, analysis=analysis, checks=summary.checks | checks, remarks=remarks)
    cells = matching.cells.assign(role=matching.cells["role"].cat.codes)
    tables = {"cell": ("match", cells), "pair": ("pair", matching.pairs)}
    return summary, arrays.assign(
        {
            f"{prefix}_{name}": (dim, table[name].to_numpy())
            for dim, (prefix, table) in tables.items()
            for name in table
        }
    )


def roles_in(arrays: xr.Dataset) -> Ints:
    """Each cell's `Role`; one past the last for those that `keep` left out."""
    return arrays["match_role"].fillna(len(Role)).to_numpy().astype(int)


def told_in(summary: Summary) -> list[str]:
    return [remark for remark in summary.remarks if remark.startswith(OPENING)]


def _matches(matching: Matching) -> Check:
    counts = matching.counts
    rows = [{"role": ROLES[role], "cells": count} for role, count in counts.items() if count]
    treated = counts[Role.MATCHED] + (left_out := sum(counts[role] for role in LEFT_OUT))
    weights = matching.cells["weight"][matching.cells["role"] == ROLES[Role.CONTROL]]
    message = (
        f"{counts[Role.MATCHED]:,} of {treated:,} treated cells found a match, among controls that "
        f"are worth {weights.sum() ** 2 / np.sum(weights**2):,.0f} equally weighted ones."
    )
    if left_out:
        message += f" The effect does not speak for the {matching.left_out}."
    return Check("warn" if left_out > MOST_LEFT_OUT * treated else "pass", message, rows)


def _balance(matching: Matching) -> Check:
    table = matching.balance
    worst = table.loc[table["after"].abs().idxmax()]
    message = (
        f"After matching, {worst['covariate']} differs most, by {worst['after']:+.2f} standard "
        f"deviations ({worst['before']:+.2f} before)."
    )
    if (size := abs(worst["after"])) <= UNBALANCED:
        return Check("pass", message, table_rows(table))
    advice = f"That is over {UNBALANCED}: set 'match.caliper', or lower it."
    return Check("fail" if size > GRAVE else "warn", f"{message} {advice}", table_rows(table))
