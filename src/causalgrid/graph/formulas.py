"""Formulas in the probabilities of observed variables, kept simple as they are built."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

# Past this many terms, a formula is no longer for reading.
MOST_TERMS_SHOWN = 2000


class Formula:
    parts: tuple["Formula", ...] = ()

    @cached_property
    def free(self) -> frozenset[str]:
        return frozenset().union(*(part.free for part in self.parts))

    @cached_property
    def terms(self) -> int:
        return sum(part.terms for part in self.parts) or 1

    def evaluate(self, data: "xr.DataArray | pd.DataFrame") -> "xr.DataArray":
        """From the joint probabilities, with a dimension for each variable; or from discrete data.

        It is NaN where it rests on a condition that never occurs.
        """
        import xarray as xr  # here, because graphs alone do not need it

        if not isinstance(data, xr.DataArray):
            counts = data[sorted(self.mentioned)].value_counts(normalize=True)
            data = counts.to_xarray().fillna(0).sortby(sorted(self.mentioned))
        return self._value(data / data.sum())

    @cached_property
    def mentioned(self) -> frozenset[str]:
        return self.free.union(*(part.mentioned for part in self.parts))

    def __str__(self) -> str:
        if self.terms > MOST_TERMS_SHOWN:
            return f"(a formula of {self.terms:,} terms)"
        return self._text(dict.fromkeys(self.free, 0))

    __repr__ = __str__

    def _value(self, joint: Any) -> Any:
        raise NotImplementedError

    def _text(self, primes: dict[str, int]) -> str:
        raise NotImplementedError


@dataclass(frozen=True, repr=False)
class Probability(Formula):
    of: tuple[str, ...]
    given: tuple[str, ...] = ()

    @cached_property
    def free(self) -> frozenset[str]:
        return frozenset(self.of + self.given)

    def _value(self, joint: Any) -> Any:
        both = joint.sum([dim for dim in joint.dims if dim not in self.free])
        return both / both.sum(self.of).where(lambda total: total > 0)

    def _text(self, primes: dict[str, int]) -> str:
        of, given = _names(self.of, primes), _names(self.given, primes)
        return f"P({of} | {given})" if given else f"P({of})"


@dataclass(frozen=True, repr=False, eq=False)
class Product(Formula):
    above: tuple[Formula, ...]
    below: tuple[Formula, ...] = ()

    @property
    def parts(self) -> tuple[Formula, ...]:  # type: ignore[override]
        return self.above + self.below

    def _value(self, joint: Any) -> Any:
        values = [part._value(joint) for part in self.above]
        value = prod(values, start=joint.sum()) / prod(part._value(joint) for part in self.below)
        for factor in values:  # what cannot happen adds nothing, whatever would follow it
            value = value.where(factor != 0, 0)
        return value

    def _text(self, primes: dict[str, int]) -> str:
        def side(parts: tuple[Formula, ...]) -> str:
            texts = [
                (part._text(primes), isinstance(part, Sum) and len(parts) > 1) for part in parts
            ]
            return " ".join(f"[{text}]" if is_sum else text for text, is_sum in texts) or "1"

        return f"[{side(self.above)}] / [{side(self.below)}]" if self.below else side(self.above)


@dataclass(frozen=True, repr=False, eq=False)
class Sum(Formula):
    over: tuple[str, ...]
    term: Formula

    @property
    def parts(self) -> tuple[Formula, ...]:  # type: ignore[override]
        return (self.term,)

    @cached_property
    def free(self) -> frozenset[str]:
        return self.term.free - set(self.over)

    def _value(self, joint: Any) -> Any:
        return self.term._value(joint).sum(self.over, skipna=False)

    def _text(self, primes: dict[str, int]) -> str:
        # A name that is in use outside this sum gets a prime within it.
        primes = primes | {name: primes.get(name, -1) + 1 for name in self.over}
        return f"Σ_{{{_names(self.over, primes)}}} {self.term._text(primes)}"


def product(above: Iterable[Formula], below: Iterable[Formula] = ()) -> Formula:
    powers: Counter[Formula] = Counter()
    for factors, sign in ((above, 1), (below, -1)):
        for factor in factors:
            for power, parts in zip((sign, -sign), _sides(factor), strict=True):
                for part in parts:
                    powers[part] += power
    upper, lower = tuple(powers.elements()), tuple((-powers).elements())
    return upper[0] if len(upper) == 1 and not lower else Product(upper, lower)


def summed(over: Iterable[str], term: Formula) -> Formula:
    left, (above, below) = list(over), map(list, _sides(term))
    while name := next((n for n in left if _sums_to_one(n, above + below, above)), None):
        left.remove(name)
        above = [factor for factor in above if name not in factor.free]

    def split(factors: list[Formula], inside: bool) -> list[Formula]:
        return [factor for factor in factors if factor.free.isdisjoint(left) != inside]

    inner = [Sum(tuple(left), product(split(above, True), split(below, True)))] if left else []
    return product([*split(above, False), *inner], split(below, False))


def _sums_to_one(name: str, factors: list[Formula], above: list[Formula]) -> bool:
    with_it = [factor for factor in factors if name in factor.free]
    only = with_it[0] if len(with_it) == 1 and with_it[0] in above else None
    return isinstance(only, Probability) and only.of == (name,)


def _sides(formula: Formula) -> tuple[tuple[Formula, ...], tuple[Formula, ...]]:
    return (formula.above, formula.below) if isinstance(formula, Product) else ((formula,), ())


def _names(names: Iterable[str], primes: dict[str, int]) -> str:
    return ", ".join(name + "'" * primes.get(name, 0) for name in names)
