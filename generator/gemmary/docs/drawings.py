"""The geometry of the reference's drawings. Templates turn it into SVG."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from gemmary.bundle.records import Kernel
from gemmary.catalog.mainloops import MAINLOOPS
from gemmary.docs.components import Component

_LONGEST_SIDE, _MAX_LINES = 240, 64
_ROW, _NODE_WIDTH, _GAP = 34, 200, 40


class Grid(NamedTuple):
    """A rectangle, cut into equal cells."""

    caption: str
    width: float
    height: float
    rows: int
    columns: int


class Node(NamedTuple):
    x: float
    y: float
    label: str
    page: str


class Graph(NamedTuple):
    width: int
    height: int
    nodes: list[Node]
    edges: list[tuple[Node, Node]]
    node_width: int = _NODE_WIDTH


def tiles(kernel: Kernel) -> list[Grid]:
    """The diagrams of how a kernel divides its work: cluster, block, warp and stages."""

    def grid(caption: str, whole: Sequence[int], cell: Sequence[int]) -> Grid:
        scale = _LONGEST_SIDE / max(whole[:2])
        rows, columns = (min(_MAX_LINES, max(1, whole[i] // cell[i])) for i in (0, 1))
        return Grid(caption, whole[1] * scale, whole[0] * scale, rows, columns)

    tile, warp_tile, instruction = map(tuple, (kernel.tile, kernel.warp_tile, kernel.instruction))
    worker = "warpgroup" if MAINLOOPS[kernel.mainloop].uses_wgmma else "warp"
    sharing = (kernel.tile // kernel.warp_tile).product()
    workers = f"{worker}s" if sharing > 1 else worker
    grids = [
        grid(f"A block's {kernel.tile} tile, among {sharing} {workers}", tile, warp_tile),
        grid(
            f"A {worker}'s {kernel.warp_tile}, in instructions of {kernel.instruction}",
            warp_tile,
            instruction,
        ),
    ]
    if kernel.cluster.product() > 1:
        cluster = tuple(kernel.tile.mn * kernel.cluster)
        grids.insert(0, grid(f"A cluster of {kernel.cluster} blocks", cluster, tile))
    stages = f"{kernel.stages} stages, each with {kernel.tile.k} of K from A (above) and B"
    return [*grids, Grid(stages, _LONGEST_SIDE, 60, 2, kernel.stages)]


def parts_graph(parts: Mapping[str, str]) -> Graph:
    called = dict.fromkeys(header for role, header in parts.items() if role != "kernel")
    return _fan([], parts["kernel"], [*called, "epilogue/finish"])


def include_graph(component: Component) -> Graph:
    return _fan(component.included_by, component.name, component.includes)


def _fan(before: Sequence[str], centre: str, after: Sequence[str]) -> Graph:
    columns = [names for names in (before, [centre], after) if names]
    height = _ROW * max(map(len, columns))
    placed = [
        [
            Node(
                x * (_NODE_WIDTH + _GAP),
                height / 2 + (y + 0.5 - len(names) / 2) * _ROW,
                name,
                f"components/{name}",
            )
            for y, name in enumerate(names)
        ]
        for x, names in enumerate(columns)
    ]
    edges = [(a, b) for left, right in pairwise(placed) for a in left for b in right]
    width = len(columns) * (_NODE_WIDTH + _GAP) - _GAP
    return Graph(width, height, [node for column in placed for node in column], edges)
