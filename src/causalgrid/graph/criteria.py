"""The graphical criteria: for adjustment, for instruments, and for the front door.

Sets of nodes are bits, as in `separation`. `given` nodes are adjusted for in any case.
"""

from collections.abc import Iterator
from typing import Literal

from causalgrid.graph.separation import Arrows, Separators, members

Effect = Literal["total", "direct"]


def back_door(arrows: Arrows, x: int, y: int, effect: Effect = "total") -> tuple[Arrows, int]:
    """The graph in which a valid set separates the two, and the nodes that none may hold."""
    if effect == "direct":
        return arrows.without(x, y), x | arrows.descendants(y)
    paths = arrows.on_causal_paths(x, y)
    return arrows.without(x, paths), x | y | arrows.descendants(paths, ~x)


def adjustments(
    arrows: Arrows, x: int, y: int, observed: int, effect: Effect = "total", given: int = 0
) -> Separators:
    rest, forbidden = back_door(arrows, x, y, effect)
    return Separators(rest, y, x, observed & ~forbidden, given)


def is_instrument(arrows: Arrows, z: int, x: int, y: int, given: int) -> bool:
    if (z | given) & (arrows.descendants(x) | y):
        return False
    moves = arrows.connected(z, given) & x
    return bool(moves) and not back_door(arrows, x, y)[0].connected(z, given) & y


def instruments(
    arrows: Arrows, x: int, y: int, observed: int, given: int = 0
) -> Iterator[tuple[int, int]]:
    """Each instrument, and what else must be adjusted for with it."""
    rest, allowed = back_door(arrows, x, y)[0], observed & ~arrows.descendants(x) & ~y & ~given
    for z in (1 << node for node in members(allowed)):
        # If any set will do, so will the one nearest the outcome: it blocks the least else.
        needed = next(Separators(rest, y, z, allowed, given).minimal(), None)
        if needed is not None and is_instrument(arrows, z, x, y, needed | given):
            yield z, needed


def largest_front_door(arrows: Arrows, x: int, y: int, among: int, given: int = 0) -> int | None:
    """The largest set that meets Pearl's criterion, which holds all the others."""
    among &= ~(x | y | given | arrows.without(x).connected(x, given))
    while unsound := among & arrows.without(among).connected(y, x | given):
        among &= ~unsound
    return None if arrows.descendants(x, ~among) & y else among


def front_doors(arrows: Arrows, x: int, y: int, observed: int, given: int = 0) -> Iterator[int]:
    """The minimal sets. A set may come more than once."""
    stack, tried = [observed & arrows.ancestors(y)], set()
    while stack:
        whole = found = largest_front_door(arrows, x, y, stack.pop(), given)
        if whole is None or found is None or whole in tried:
            continue
        tried.add(whole)
        for node in members(whole):
            if found >> node & 1:
                smaller = largest_front_door(arrows, x, y, found & ~(1 << node), given)
                found = found if smaller is None else smaller
        yield found
        # Any other minimal set lacks one of this one's nodes.
        stack += [whole & ~(1 << node) for node in members(found)]
