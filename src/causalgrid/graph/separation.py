"""d-separation and separators. A set of nodes is a whole number with a bit for each.

networkx answers one such question well, but a listing asks thousands, and it has no function that
lists all minimal separators or all the nodes that one is connected to. On a graph of 100 nodes with
three parents each, the implied independencies take 0.5 s here and 6 s with its
`find_minimal_d_separator`. The tests hold both to the same answers.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property


def members(nodes: int) -> Iterator[int]:
    while nodes:
        lowest = nodes & -nodes
        yield lowest.bit_length() - 1
        nodes ^= lowest


def around(nodes: int, links: Sequence[int]) -> int:
    found = 0
    for node in members(nodes):
        found |= links[node]
    return found


def spread(nodes: int, links: Sequence[int], within: int = -1) -> int:
    """The nodes, and all that links lead to from them without leaving `within`."""
    new = nodes
    while new := around(new, links) & within & ~nodes:
        nodes |= new
    return nodes


@dataclass(frozen=True)
class Arrows:
    parents: tuple[int, ...]  # of each node

    @cached_property
    def children(self) -> list[int]:
        children = [0] * len(self.parents)
        for child, parents in enumerate(self.parents):
            for parent in members(parents):
                children[parent] |= 1 << child
        return children

    def ancestors(self, nodes: int, within: int = -1) -> int:
        return spread(nodes, self.parents, within)

    def descendants(self, nodes: int, within: int = -1) -> int:
        return spread(nodes, self.children, within)

    def without(self, tails: int, heads: int = -1) -> "Arrows":
        """With no arrow from one of the first to one of the second."""
        return Arrows(
            tuple(p & ~tails if heads >> n & 1 else p for n, p in enumerate(self.parents))
        )

    def on_causal_paths(self, causes: int, effects: int) -> int:
        """The nodes after the first on the directed paths from `causes` to `effects`."""
        return self.descendants(causes) & self.ancestors(effects, ~causes) & ~causes

    def connected(self, start: int, given: int) -> int:
        """The nodes that an open path joins to `start`, by Shachter's Bayes ball."""
        up, down, seen_up, seen_down = start, 0, start, 0
        while up or down:
            rising = around(up & ~given | down & given, self.parents) & ~seen_up
            falling = around((up | down) & ~given, self.children) & ~seen_down
            up, down, seen_up, seen_down = rising, falling, seen_up | rising, seen_down | falling
        return (seen_up | seen_down) & ~given

    def open_path(self, start: int, end: int, given: int) -> list[int] | None:
        """A shortest one."""
        opens = self.ancestors(given)
        queue = deque(([node], True) for node in members(start))
        seen = set()
        while queue:
            path, from_a_child = queue.popleft()
            if end >> (node := path[-1]) & 1:
                return path
            passes = not given >> node & 1
            rises = passes if from_a_child else opens >> node & 1
            steps = [(n, True) for n in members(self.parents[node]) if rises]
            steps += [(n, False) for n in members(self.children[node]) if passes]
            for step in steps:
                if step not in seen and step[0] not in path:
                    seen.add(step)
                    queue.append(([*path, step[0]], step[1]))
        return None


class Separators:
    """The sets of `allowed` nodes that, with `given`, separate `near` from `far`.

    Among the ancestors of all three, with parents joined, that is separation in the plain sense.
    """

    def __init__(self, arrows: Arrows, near: int, far: int, allowed: int, given: int = 0) -> None:
        among = arrows.ancestors(near | far | given)
        self.links = [0] * len(arrows.parents)
        for child in members(among):
            family = arrows.parents[child] | 1 << child
            for node in members(family & ~given):
                self.links[node] |= family & ~given
        self.near, self.far, self.allowed = near, far, allowed & among & ~(near | far | given)

    def nearest(self, side: int | None = None) -> int | None:
        """The allowed nodes that are met first on the way from `near`, or None if `far` is met."""
        side = spread(side or self.near, self.links, ~self.allowed)
        return None if side & self.far else around(side, self.links) & ~side

    def minimal(self) -> Iterator[int]:
        """Each once, starting with that nearest to `near` (Kloks and Kratsch's walk)."""
        queue, seen = deque([self.near]), set()
        while queue:
            if (wall := self.nearest(queue.popleft())) is None:
                continue
            found = wall & around(spread(self.far, self.links, ~wall), self.links)
            if found not in seen:
                seen.add(found)
                yield found
                side = spread(self.near, self.links, ~found)
                queue.extend(side | 1 << node for node in members(found))
