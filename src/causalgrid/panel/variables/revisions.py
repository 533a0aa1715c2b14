"""Events that their producer has revised: of several versions, the newest counts."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from causalgrid.arrays import Bools, Floats
from causalgrid.io.producers import Acled, Ucdp
from causalgrid.io.tables.columns import Table
from causalgrid.io.tables.dates import distinct_values

OUTDATED = "replaced by a newer version"


def version_columns(table: Table, among_others: bool) -> list[str]:
    """Those of the ids and of their versions, where an event may be given twice."""
    if ids := table.find(Acled.ID):
        revised = table.find(Acled.REVISED)
        return [ids, *filter(None, [revised])] if revised or among_others else []
    if among_others and table.find(Ucdp.PLACE) and (ids := table.find(Ucdp.ID)):
        return [ids, *filter(None, [table.find(Ucdp.STATUS)])]
    return []


def outdated(files: Sequence[tuple[str, Table, list[str]]]) -> tuple[list[Bools], str]:
    """For each file's name, loaded table and `version_columns`, the rows that give way; a note."""
    texts = [table.text(columns[0]) for _, table, columns in files]
    text = pa.chunked_array([part for one in texts for part in one.chunks], pa.string())
    if _all_differ(text):
        return [np.zeros(len(one), bool) for one in texts], ""
    names, ids = distinct_values(text)
    lengths, stale = [len(text) for text in texts], np.zeros(len(ids), bool)
    repeated = (np.bincount(ids) > 1) & pc.not_equal(names, "").to_numpy(False)
    if not len(rows := np.flatnonzero(repeated[ids])):
        return np.split(stale, np.cumsum(lengths)[:-1]), ""
    releases = [_release(*file) for file in files]
    order = sorted(range(len(files)), key=releases.__getitem__)  # at a tie, the later path
    file = np.repeat(np.arange(len(files)), lengths)[rows]
    revised = np.concatenate([_revised(table, columns) for _, table, columns in files])[rows]
    rank = pd.factorize(revised, sort=True)[0] * len(files) + np.argsort(order)[file]
    stale[rows] = rank < pd.Series(rank).groupby(ids[rows]).transform("max").to_numpy()
    newest = dict.fromkeys(files[at][0] for at in np.unique(file[~stale[rows]]))
    note = f"Events that were given more than once count as in {', '.join(newest)}."
    return np.split(stale, np.cumsum(lengths)[:-1]), note if stale.any() else ""


def _all_differ(ids: pa.ChunkedArray) -> bool:
    """False if in doubt. Short ids are sorted as numbers, which is quicker than hashing them."""
    if not len(ids) or pc.max(pc.binary_length(ids)).as_py() > 16:
        return False
    padded = pc.ascii_rpad(ids, 16).combine_chunks()
    first, last = np.frombuffer(padded.buffers()[2], np.uint64, 2 * len(ids)).reshape(-1, 2).T
    keys = np.sort(first + last * np.uint64(0x9E3779B97F4A7C15))
    return bool((keys[1:] != keys[:-1]).all())


def _revised(table: Table, columns: list[str]) -> Floats:
    """When each row was last changed, in any one unit; 0 where that is not known."""
    if not (column := table.find(Acled.REVISED)) or column not in columns:
        return np.zeros(len(table.columns[columns[0]]))
    text = table.text(column).to_pandas()
    if (seconds := pd.to_numeric(text, errors="coerce")).isna().all():
        times = pd.to_datetime(text, errors="coerce", utc=True, format="ISO8601")
        seconds = (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
    return seconds.fillna(0).to_numpy(float)


def _release(name: str, table: Table, columns: list[str]) -> tuple[int, ...]:
    """A key by which UCDP's later releases sort last, and final ones after all candidates."""
    for is_cumulative, pattern in enumerate((Ucdp.MONTHLY, Ucdp.CUMULATIVE)):
        if found := pattern.search(name):
            return 0, int(found[1]), int(found[2]), is_cumulative
    status = table.find(Ucdp.STATUS)
    states = table.text(status).unique().to_pylist() if status and status in columns else []
    if "candidate" in name.lower() or {state.lower() for state in states} - {"clear", ""}:
        return (0,)
    found = Ucdp.FINAL.search(name)
    return (1, int(found[1]), int(found[2])) if found else (1,)
