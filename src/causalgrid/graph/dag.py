"""A causal graph, and the questions that it can answer before any fit."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import combinations, islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import networkx as nx

from causalgrid.errors import CausalgridError, located, suggestion
from causalgrid.graph import criteria, dagitty
from causalgrid.graph.answers import Independence, Instrument, Listing, capped_listing
from causalgrid.graph.identification import Identification, Identifier
from causalgrid.graph.separation import Arrows, Separators, members

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

Nodes = str | Iterable[str] | None

MOST_LISTED = 200
MOST_NODES = 2000


class Dag:
    """A directed acyclic graph of what is assumed to cause what. Make one with `parse` or `read`.

    In every method, `treatment` and `outcome` are a node or a list of nodes, and default to those
    marked [exposure] and [outcome]. `given` nodes are adjusted for in any case. A list stops at
    `limit`, warns, and has `is_capped`.

    Attributes
    ----------
    nodes, order, observed : tuple of str
        As written; with causes first; and those of `order` that are not latent.
    edges, confounded : tuple of (str, str)
        The arrows, and the pairs with a hidden common cause.

    References
    ----------
    Pearl (2009). Causality, 2nd edition. Cambridge University Press.
    Textor et al. (2016). Robust causal inference using directed acyclic graphs: the R package
    dagitty. International Journal of Epidemiology 45(6).

    Examples
    --------
    >>> dag = Dag.parse("dag { U [latent]; B1 -> M -> D; B2 -> D; U -> M; U -> D }")
    >>> dag.adjustment_sets("M", "D"), dag.instruments("M", "D")
    ([], ['B1'])
    """

    def __init__(self, text: dagitty.Text) -> None:
        if len(text.nodes) > MOST_NODES:
            raise CausalgridError(f"A graph has at most {MOST_NODES:,} nodes: {len(text.nodes):,}.")
        self.nodes, self.positions = tuple(text.nodes), dict(text.positions)
        self.edges = tuple(dict.fromkeys(text.edges))
        self.confounded = tuple({frozenset(pair): pair for pair in text.confounded}.values())
        self._roles = {role: [n for n in self.nodes if n in of] for role, of in text.roles.items()}
        self.latent, self.adjusted = (frozenset(self._roles[r]) for r in ("latent", "adjusted"))
        self.exposures, self.outcomes = (tuple(self._roles[r]) for r in ("exposure", "outcome"))

        # Each <-> becomes a hidden node of its own, named by its pair.
        graph = nx.DiGraph(self.edges)
        graph.add_nodes_from(self.nodes)
        graph.add_edges_from((pair, node) for pair in self.confounded for node in pair)
        if not nx.is_directed_acyclic_graph(graph):
            cycle = [tail for tail, _ in nx.find_cycle(graph)]
            raise CausalgridError(
                f"The graph has a cycle: {' -> '.join([*cycle, cycle[0]])}. Remove an arrow, or "
                "give a variable one node for each time."
            )
        rank = {node: place for place, node in enumerate([*self.confounded, *self.nodes])}
        self._order: list[Any] = list(nx.lexicographical_topological_sort(graph, rank.get))
        self._bit = {node: 1 << place for place, node in enumerate(self._order)}
        self.arrows = Arrows(
            tuple(sum(map(self._bit.__getitem__, graph.pred[n])) for n in self._order)
        )
        self.order = tuple(node for node in self._order if isinstance(node, str))  # causes first
        self.observed = tuple(node for node in self.order if node not in self.latent)

    @classmethod
    def parse(cls, text: str) -> Dag:
        """From dagitty's text, such as "dag { U [latent]; U -> {X Y}; X -> Y }"."""
        return cls(dagitty.parse(text))

    @classmethod
    def read(cls, path: Path | str) -> Dag:
        """From a UTF-8 file of dagitty's text."""
        with located(Path(path).name):
            try:
                return cls.parse(Path(path).read_text(encoding="utf-8"))
            except (OSError, UnicodeDecodeError) as error:
                raise CausalgridError(f"this cannot be read as UTF-8 text ({error}).") from None

    def to_dagitty(self) -> str:
        """As text that `parse` and dagitty's editor read."""
        return str(self._text(self.nodes))

    __str__ = __repr__ = to_dagitty

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dag) and self._content() == other._content()

    def __hash__(self) -> int:
        return hash(self._content())

    def plot(self) -> Figure:
        """Draw the graph, at the nodes' positions if the text gave them."""
        from causalgrid.report.notebook import plot_dag

        return plot_dag(self)

    def parents(self, node: str) -> tuple[str, ...]:
        return self.names(self.arrows.parents[self.bits(node).bit_length() - 1])

    def without(self, nodes: Iterable[str]) -> Dag:
        return Dag(self._text([node for node in self.nodes if node not in set(nodes)]))

    def marked(self, treatment: str, outcome: str, adjusted: Iterable[str]) -> Dag:
        text = self._text(self.nodes)
        roles = {"exposure": [treatment], "outcome": [outcome], "adjusted": list(adjusted)}
        return Dag(replace(text, roles=text.roles | roles))

    def d_separated(self, first: Nodes, second: Nodes, given: Nodes = ()) -> bool:
        """Whether `given` blocks every path between the nodes `first` and `second`."""
        a, b, z = self._distinct(first, second, given)
        return not self.arrows.connected(a, z) & b

    def open_path(
        self, treatment: Nodes = None, outcome: Nodes = None, given: Nodes = ()
    ) -> str | None:
        """A path between the two that is not causal, and that `given` leaves open."""
        x, y = self._question(treatment, outcome)
        path = criteria.back_door(self.arrows, x, y)[0].open_path(x, y, self.bits(given))
        return None if path is None else self.spelled(path)

    def spelled(self, path: list[int]) -> str:
        text = self._order[path[0]]
        for a, b in pairwise(path):
            if isinstance(self._order[b], str):
                forward = "->" if self.arrows.parents[b] >> a & 1 else "<-"
                text += f" {forward if isinstance(self._order[a], str) else '<->'} {self._order[b]}"
        return text

    def independencies(self, limit: int = MOST_LISTED) -> Listing[Independence]:
        """One for each pair of observed nodes that some set of observed nodes separates."""

        def found() -> Iterator[Independence]:
            seen = self.bits(self.observed)
            for a, b in combinations(self.observed, 2):
                sets = Separators(self.arrows, self.bits(b), self.bits(a), seen).minimal()
                yield from (Independence(a, b, self.names(given)) for given in islice(sets, 1))

        return capped_listing(found(), limit)

    def test_independencies(self, data: Any, **dependence: Any) -> pd.DataFrame:
        """Test the implied `independencies`, linearly.

        Parameters
        ----------
        data : pandas.DataFrame or xarray.Dataset
        **dependence
            `cluster` or `coordinates`, as for `estimate_iv`.

        Returns
        -------
        pandas.DataFrame
            Each one's partial correlation, its p-value, and Holm's correction of that.
        """
        from causalgrid.estimators.independence import partial_correlations

        claims = {str(one): (one.first, one.second, one.given) for one in self.independencies()}
        return partial_correlations(data, claims, **dependence)

    def adjustment_sets(
        self,
        treatment: Nodes = None,
        outcome: Nodes = None,
        effect: criteria.Effect = "total",
        given: Nodes = (),
        limit: int = MOST_LISTED,
    ) -> Listing[set[str]]:
        """The minimal sets of observed nodes that remove all confounding, beside `given`.

        Parameters
        ----------
        effect : {"total", "direct"}

        Returns
        -------
        list of set of str
            Smallest first: [] if there is none, and [set()] if none is needed.

        References
        ----------
        van der Zander, Liśkiewicz and Textor (2014). Constructing separators and adjustment sets
        in ancestral graphs. UAI.
        """
        sets = self._adjustments(treatment, outcome, effect, given)
        return self._sets(sets.minimal() if sets else iter(()), limit)

    def optimal_adjustment_set(
        self, treatment: Nodes = None, outcome: Nodes = None, given: Nodes = ()
    ) -> set[str] | None:
        """The valid set with the least variance, among those of ancestors of the two; or None.

        References
        ----------
        Henckel, Perković and Maathuis (2022). Graphical criteria for efficient total effect
        estimation via adjustment in causal linear models. JRSS B 84(2).
        """
        sets = self._adjustments(treatment, outcome, "total", given)
        nearest = sets.nearest() if sets else None
        return None if nearest is None else set(self.names(nearest))

    def front_door_sets(
        self,
        treatment: Nodes = None,
        outcome: Nodes = None,
        given: Nodes = (),
        limit: int = MOST_LISTED,
    ) -> Listing[set[str]]:
        """The minimal sets of mediators that meet Pearl's front-door criterion."""
        x, y = self._question(treatment, outcome)
        found = criteria.front_doors(self.arrows, x, y, self.bits(self.observed), self.bits(given))
        return self._sets(found, limit)

    def instruments(
        self, treatment: Nodes = None, outcome: Nodes = None, given: Nodes = ()
    ) -> list[Instrument]:
        """The observed nodes that move the treatment, and reach the outcome only through it.

        Returns
        -------
        list of str
            Each name has the attribute `given`: what must be adjusted for to use it.
        """
        x, y = self._question(treatment, outcome)
        found, seen = [], self.bits(self.observed)
        for node, needed in criteria.instruments(self.arrows, x, y, seen, self.bits(given)):
            found.append(Instrument(*self.names(node)))
            found[-1].given = frozenset(self.names(needed))
        return found

    def identify(self, treatment: Nodes = None, outcome: Nodes = None) -> Identification:
        """Express the outcome's distribution under an intervention in observed terms.

        Returns
        -------
        Identification
            Whether it is `identified`; and the `estimand`, or else the `hedge` that prevents one.

        References
        ----------
        Shpitser and Pearl (2006). Identification of joint interventional distributions in
        recursive semi-Markovian causal models. AAAI.
        """
        x, y = self._question(treatment, outcome)
        if hidden := self.latent & set(self.names(x | y)):
            raise CausalgridError(f"{min(hidden)!r} is latent, so no data can show its effects.")
        return Identifier(self.arrows, self.bits(self.observed), self._order).identify(x, y)

    def bits(self, nodes: Nodes) -> int:
        names = {nodes} if isinstance(nodes, str) else set(nodes or ())
        if unknown := names - set(self._bit):
            name = min(unknown, key=str)
            raise CausalgridError(f"The graph has no node {name!r}. {suggestion(name, self.nodes)}")
        return sum(self._bit[name] for name in names)

    def names(self, bits: int) -> tuple[str, ...]:
        return tuple(name for n in members(bits) if isinstance(name := self._order[n], str))

    def _adjustments(
        self, treatment: Nodes, outcome: Nodes, effect: criteria.Effect, given: Nodes
    ) -> Separators | None:
        if effect not in ("total", "direct"):
            raise CausalgridError(f"effect is 'total' or 'direct', not {effect!r}.")
        (x, y), z = self._question(treatment, outcome), self.bits(given)
        if z & criteria.back_door(self.arrows, x, y, effect)[1]:
            return None
        return criteria.adjustments(self.arrows, x, y, self.bits(self.observed), effect, z)

    def _question(self, treatment: Nodes, outcome: Nodes) -> list[int]:
        ends = self._distinct(treatment or self.exposures, outcome or self.outcomes)
        if not all(ends):
            raise CausalgridError(
                "Name a treatment and an outcome, or mark [exposure] and [outcome]."
            )
        return ends

    def _distinct(self, *groups: Nodes) -> list[int]:
        sets = [self.bits(group) for group in groups]
        if twice := next((a & b for a, b in combinations(sets, 2) if a & b), 0):
            raise CausalgridError(f"{self.names(twice)[0]!r} is named twice. Give it one role.")
        return sets

    def _sets(self, found: Iterator[int], limit: int) -> Listing[set[str]]:
        listed: Listing[Any] = capped_listing(found, limit)
        listed[:] = sorted(
            (set(self.names(bits)) for bits in listed), key=lambda s: (len(s), sorted(s))
        )
        return listed

    def _text(self, nodes: Iterable[str]) -> dagitty.Text:
        kept = dict.fromkeys(nodes)
        edges = (
            [e for e in some if set(e) <= kept.keys()] for some in (self.edges, self.confounded)
        )
        positions = {node: place for node, place in self.positions.items() if node in kept}
        return dagitty.Text(kept, next(edges), next(edges), self._roles, positions)

    def _content(self) -> tuple[frozenset[Any], ...]:
        marks = self.latent, self.exposures, self.outcomes, self.adjusted, self.positions.items()
        return tuple(
            map(frozenset, (self.nodes, self.edges, map(frozenset, self.confounded), *marks))
        )
