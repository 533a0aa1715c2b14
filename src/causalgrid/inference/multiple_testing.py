"""P-values corrected for the number of analyses in a study.

SciPy has Benjamini and Hochberg's, but not Holm's. Loading `scipy.stats` for those two lines would
add 0.6 s to a run with nothing to do, which prints this table. The tests hold them to SciPy's.
"""

from collections.abc import Mapping
from itertools import accumulate


def corrected(p_values: Mapping[str, float | None]) -> dict[str, tuple[float, float, float]]:
    """For each analysis that has a test: its p-value, Holm's, and Benjamini and Hochberg's.

    >>> corrected({"a": 0.25, "b": 0.125, "c": None})
    {'a': (0.25, 0.25, 0.25), 'b': (0.125, 0.25, 0.25)}
    """
    tested = {name: p for name, p in p_values.items() if p is not None}
    rising = sorted(tested.values())
    count = len(rising)
    holm = [*accumulate((min(1.0, (count - rank) * p) for rank, p in enumerate(rising)), max)]
    stepped = [p * count / rank for rank, p in enumerate(rising, 1)]
    discovery = [*accumulate(reversed(stepped), min)][::-1]
    return {
        name: (p, holm[rising.index(p)], discovery[rising.index(p)]) for name, p in tested.items()
    }
