"""Names that are typed in more than one way."""

from collections.abc import Iterable
from unicodedata import normalize

import pandas as pd

from causalgrid.errors import OpenQuestion

# Spaces of no width, soft hyphens, and marks of the direction of writing.
UNSEEN = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u202a\u202c\u2060\ufeff"))


def as_seen(name: object) -> str:
    """Without the differences that a reader cannot see."""
    return " ".join(normalize("NFKC", str(name).translate(UNSEEN)).split())


def loosely(name: object) -> str:
    """Also without case, or a full stop at the end."""
    return as_seen(name).casefold().rstrip(".")


def matching_keys(values: list[str]) -> list[str]:
    """Values get one key if they are equal as numbers, or but for case, spacing and a full stop."""
    numbers = pd.to_numeric(pd.Series(values, dtype=object), errors="coerce").to_numpy(float)
    return [
        repr(float(number)) if abs(number) < 2**53 else loosely(value)
        for value, number in zip(values, numbers, strict=True)
    ]


def refuse_lookalikes(categories: Iterable[object], column: str) -> None:
    """`North` and `north` are probably one category, but `Aa` and `AA` may be two."""
    first: dict[str, object] = {}
    for category in categories:
        if (other := first.setdefault(loosely(category), category)) != category:
            raise OpenQuestion(
                f"{column!r} has both {other!r} and {category!r}. Spell them alike if they are "
                "one category, or else further apart."
            )
