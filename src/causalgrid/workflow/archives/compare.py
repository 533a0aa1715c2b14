"""What differs between two results folders of one study, beyond rounding."""

import json
import math
from collections.abc import Callable, Container, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from causalgrid.parallel.streaming import streamed
from causalgrid.results import format_number
from causalgrid.workflow import paths

# Processors and libraries may differ in the last digits.
RELATIVE, ABSOLUTE = 1e-6, 1e-12
COMPARED = "estimates", "comparisons", "checks", "calibration", "groups", "event_study", "learners"
# Sentences repeat the numbers, rounded.
WORDING = {"note", "notes", "message", "scope", "description"}


def differences(
    archived: Path,
    rerun: Path,
    analyses: list[str],
    revised: list[str],
    used: list[str] | None = None,
) -> Iterator[str]:
    """Those that a later method explains go to `revised`, as a line for each analysis.

    A rerun may lack the columns of a ready panel that are not `used`, which 0.1.0 kept.
    """

    def counts(name: object, in_the_rerun: Container[object]) -> bool:
        return used is None or name in used or name in in_the_rerun

    def both(name: str) -> list[Any]:
        return [json.loads((folder / name).read_bytes()) for folder in (archived, rerun)]

    for analysis in analyses:
        old, new = both(paths.SUMMARY.format(name=analysis))
        if old["about"].get("methods", 1) < new["about"]["methods"]:
            yield from _across_methods(analysis, old, new, revised)
            continue
        for key in (*COMPARED, *sorted(old.keys() & {"lags", "rings"})):
            yield from _of_values(f"{analysis}: {key}", old[key], new[key])
    yield from _of_panels(archived / paths.PANEL, rerun / paths.PANEL, counts)
    old, new = both(paths.LEDGER)
    yield from _of_values("ledger", {name: old[name] for name in old if counts(name, new)}, new)


def _across_methods(name: str, old: Any, new: Any, revised: list[str]) -> Iterator[str]:
    """Methods 2 changed `guarded`, its comparisons, the tests of `iv`, and errors over space."""
    was, now = (summary["estimates"][old["headline"]] for summary in (old, new))
    if "guarded" in old["estimates"]:
        kept = {rung: numbers for rung, numbers in old["estimates"].items() if rung != "guarded"}
        yield from _of_values(f"{name}: estimates", kept, new["estimates"])
    elif old["headline"] == "iv":
        yield from _of_values(f"{name}: effect", was["effect"], now["effect"])
    elif "Errors assume independent rows" in was["note"]:
        for key in COMPARED:
            yield from _of_values(f"{name}: {key}", old[key], new[key])
        return
    if any(_of_values("", was, now)):
        revised.append(f"{name}: {old['headline']} was {_shown(was)}, and is {_shown(now)}")


def _shown(estimate: Any) -> str:
    def number(value: float | None) -> str:
        return "none" if value is None else format_number(value)

    interval = " to ".join(map(number, estimate["ci"])) if estimate["ci"] else "no test"
    return f"{number(estimate['effect'])} ({interval})"


def _of_values(where: str, old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in (key for key in old if key not in WORDING):
            yield from _of_values(f"{where}.{key}", old[key], new.get(key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for number, pair in enumerate(zip(old, new, strict=True)):
            yield from _of_values(f"{where}[{number}]", *pair)
    elif old != new and not (
        isinstance(old, float)
        and isinstance(new, float)
        and math.isclose(old, new, rel_tol=RELATIVE, abs_tol=ABSOLUTE)
    ):
        yield f"{where} was {old}, and is {new}"


def _of_panels(archived: Path, rerun: Path, counts: Callable[..., bool]) -> Iterator[str]:
    old, new = (
        streamed(xr.open_dataset(path, decode_timedelta=False)) for path in (archived, rerun)
    )
    for name, was in old.variables.items():
        if not counts(name, new.variables):
            continue
        if (now := new.variables.get(name)) is None or now.shape != was.shape:
            yield f"panel: {name} has another shape"
            continue
        if was.dtype.kind == "f":
            is_same = np.isclose(was.data, now.data, RELATIVE, ABSOLUTE, equal_nan=True)
        else:
            is_same = np.asarray(was.data == now.data)
        if count := is_same.size - int(is_same.sum()):
            yield f"panel: {count:,} of the {is_same.size:,} values of {name} differ"
