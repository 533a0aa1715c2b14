"""Arrays with named parts: dicts and tuples, named or plain, that nest."""

from collections.abc import Callable, Iterable
from typing import Any

from causalgrid.arrays import Array


def map_parts(function: Callable[[Array], Any], parts: Any) -> Any:
    """The same structure, with the function's result in place of each array. None stays None.

    >>> map_parts(abs, {"pair": (-1, 2), "weights": None})
    {'pair': (1, 2), 'weights': None}
    """
    if isinstance(parts, dict):
        return {name: map_parts(function, part) for name, part in parts.items()}
    if isinstance(parts, tuple):
        return getattr(parts, "_make", tuple)(map_parts(function, part) for part in parts)
    return None if parts is None else function(parts)


def flattened(parts: Any) -> tuple[list[Array], Any]:
    """The arrays, and their structure without them, which is light enough to send to a worker."""
    arrays: list[Array] = []
    map_parts(arrays.append, parts)
    return arrays, map_parts(lambda _: ..., parts)


def restored(structure: Any, arrays: Iterable[Array]) -> Any:
    given = iter(arrays)
    return map_parts(lambda _: next(given), structure)
