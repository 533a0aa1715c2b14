"""The ID algorithm, in the form of Tian and Pearl. It finds a formula whenever do-calculus can."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from causalgrid.graph.formulas import Formula, Probability, product, summed
from causalgrid.graph.separation import Arrows, around, members, spread


@dataclass(frozen=True)
class Hedge:
    """Two nested sets of nodes, each joined by hidden causes, of which only the larger holds a
    treatment. All the larger's nodes lead to the smaller, and those to the outcome."""

    larger: frozenset[str]
    smaller: frozenset[str]

    def __str__(self) -> str:
        larger, smaller = (", ".join(sorted(nodes)) for nodes in (self.larger, self.smaller))
        return f"hidden causes join {{{larger}}}, which forms a hedge with {{{smaller}}}"


@dataclass(frozen=True, repr=False)
class Identification:
    query: str
    estimand: Formula | None
    hedge: Hedge | None

    @property
    def identified(self) -> bool:
        return self.hedge is None

    def __bool__(self) -> bool:
        return self.identified

    def __repr__(self) -> str:
        if self.hedge:
            return f"{self.query} is not identified: {self.hedge}."
        return f"{self.query} = {self.estimand}"


class Identifier:
    """Nodes are numbered in causal order, and sets of them are bits."""

    def __init__(self, arrows: Arrows, observed: int, names: Sequence[str]) -> None:
        self.names, self.observed = names, observed
        hidden = [spread(1 << n, arrows.parents, ~observed) for n in range(len(names))]
        # The graph on the observed nodes alone: arrows through hidden ones, and shared causes.
        self.parents = [around(causes, arrows.parents) & observed for causes in hidden]
        self.joined = [
            sum(1 << other for other in members(observed) if causes & hidden[other])
            for causes in hidden
        ]

    def identify(self, x: int, y: int) -> Identification:
        query = f"P({', '.join(self._named(y))} | do({', '.join(self._named(x))}))"
        relevant, affected = spread(y, self.parents), spread(y, self.parents, ~x)
        factors = []
        for district in self._districts(affected):
            whole = spread(district, self.joined, relevant)
            found = self._within(district, whole, self._of_the_data(whole, relevant))
            if isinstance(found, Hedge):
                return Identification(query, None, found)
            factors.append(found)
        formula = summed(self._named(affected & ~y), product(factors))
        # It holds at any value of a variable that is left over, and so at their mean.
        if spare := tuple(sorted(formula.free - set(self._named(x | y)))):
            formula = summed(spare, product([Probability(spare), formula]))
        return Identification(query, formula, None)

    def _within(self, part: int, whole: int, of_whole: Formula) -> Formula | Hedge:
        """The distribution of `part` with all else set, from that of a district that holds it."""
        while (needed := spread(part, self.parents, whole)) != part:
            if needed == whole:
                return Hedge(frozenset(self._named(whole)), frozenset(self._named(part)))
            of_needed = summed(self._named(whole & ~needed), of_whole)
            whole = spread(part, self.joined, needed)
            # The distribution of the first so many. Each node's factor is a ratio of two of these.
            nodes = list(members(needed))
            first = [summed(self._named(needed >> n << n), of_needed) for n in nodes[1:]]
            first = [product([]), *first, of_needed]
            places = [place for place, node in enumerate(nodes) if whole >> node & 1]
            of_whole = product([first[n + 1] for n in places], [first[n] for n in places])
        return summed(self._named(whole & ~part), of_whole)

    def _of_the_data(self, district: int, relevant: int) -> Formula:
        factors = []
        for node in members(district):
            # All that a node depends on among those before it.
            near = spread(1 << node, self.joined, relevant & ((1 << node) - 1))
            given = (near | around(near, self.parents)) & ~(1 << node)
            factors.append(Probability((self.names[node],), self._named(given)))
        return product(factors)

    def _districts(self, nodes: int) -> Iterator[int]:
        while nodes:
            yield (district := spread(nodes & -nodes, self.joined, nodes))
            nodes &= ~district

    def _named(self, nodes: int) -> tuple[str, ...]:
        return tuple(self.names[node] for node in members(nodes))
