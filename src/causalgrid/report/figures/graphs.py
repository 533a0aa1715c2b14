"""A causal graph: where its text puts the nodes, or else in layers from left to right."""

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from causalgrid.arrays import Floats
from causalgrid.report.facts import shortened
from causalgrid.report.style import BLUE, GREY, VERMILION
from causalgrid.report.view import View

if TYPE_CHECKING:
    from causalgrid.graph.dag import Dag

SWEEPS = 4
# An arrow bends if it would pass this near to another node, as a share of the figure.
CLEARANCE = 0.07


def dag(view: View, figure: Figure) -> None:
    from causalgrid.graph.dag import Dag  # here, because networkx takes a while to load

    assert view.summary.graph
    draw_dag(Dag.parse(view.summary.graph["text"]), figure.subplots())


def draw_dag(graph: "Dag", axes: Axes) -> None:
    given = {node: (x, -y) for node, (x, y) in graph.positions.items()}  # dagitty's y runs down
    places = given if len(given) == len(graph.nodes) else _in_layers(graph)
    points = np.array([places[node] for node in graph.nodes], float)
    span = np.ptp(points, axis=0)
    points = np.where(span, (points - points.min(axis=0)) / np.where(span, span, 1), 0.5)
    at, boxes = dict(zip(graph.nodes, points, strict=True)), {}
    size = float(np.clip(40 / len(points) ** 0.5, 4, 10))
    for node, (x, y) in at.items():
        colour = VERMILION if node in graph.exposures else BLUE if node in graph.outcomes else "0.3"
        box = {"boxstyle": "round,pad=0.4", "ec": colour, "lw": 1.6 if colour != "0.3" else 0.8}
        box |= {"fc": "0.85" if node in graph.adjusted else "white"}
        box |= {"ls": "--" if node in graph.latent else "-"}
        label = axes.text(x, y, shortened(node, 24), ha="center", va="center", size=size, bbox=box)
        boxes[node] = label.get_bbox_patch()
    for style, edges in (("-|>", graph.edges), ("<|-|>", graph.confounded)):
        for tail, head in edges:
            is_hidden = style != "-|>" or tail in graph.latent
            bend = 0.35 if style != "-|>" else 0.3 * _is_blocked(at[tail], at[head], points)
            arrow: dict[str, Any] = {"arrowstyle": style, "connectionstyle": f"arc3,rad={-bend}"}
            arrow |= {
                "patchA": boxes[tail],
                "patchB": boxes[head],
                "ls": "--" if is_hidden else "-",
            }
            arrow |= {"color": GREY if is_hidden else "0.15"}
            axes.annotate("", tuple(at[head]), tuple(at[tail]), arrowprops=arrow, zorder=4)
    axes.set(xlim=(-0.12, 1.12), ylim=(-0.15, 1.25))
    axes.set_axis_off()


def _in_layers(graph: "Dag") -> dict[str, tuple[float, float]]:
    layer: dict[str, int] = {}
    for node in graph.order:
        layer[node] = max((layer[parent] + 1 for parent in graph.parents(node)), default=0)
    for node in (node for node in graph.order if not graph.parents(node)):
        layer[node] = min(
            (layer[head] - 1 for tail, head in graph.edges if tail == node), default=0
        )
    linked = {n: [b if a == n else a for a, b in graph.edges if n in (a, b)] or [n] for n in layer}
    height = dict.fromkeys(layer, 0.0)
    # Each node goes as near to the middle of its neighbours as its layer allows.
    for level in sorted(set(layer.values())) * SWEEPS:
        nodes = [node for node in layer if layer[node] == level]
        nodes.sort(key=lambda n: (n in graph.latent, np.mean([height[m] for m in linked[n]])))
        height |= {node: place - (len(nodes) - 1) / 2 for place, node in enumerate(nodes)}
    return {node: (layer[node], height[node]) for node in layer}


def _is_blocked(start: Floats, end: Floats, points: Floats) -> bool:
    along = (points - start) @ (end - start) / (np.sum((end - start) ** 2) or 1)
    apart = np.linalg.norm(points - start - np.outer(along, end - start), axis=1)
    return bool(np.any((along > 0.05) & (along < 0.95) & (apart < CLEARANCE)))
