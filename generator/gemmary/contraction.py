"""`einsum`: a contraction of two arrays, as one batched product of views of them."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from gemmary.api import matmul
from gemmary.errors import invalid
from gemmary.runtime.arrays.namespace import library_of, module_of, permuted, strides_of
from gemmary.runtime.operands.shapes import is_exactly
from gemmary.subscripts import Labels, read_subscripts


class _Axis(NamedTuple):
    place: int
    size: int
    stride: int


Axes = Mapping[str, _Axis]
"""An operand's, by label. One of size 1 broadcasts, so it is left out."""


def einsum(
    subscripts: str, *operands: Any, math: Any = None, output: Any = None, device: Any = "cuda"
) -> Any:
    """`numpy.einsum` of two operands, with its ellipses, implicit output and broadcasting.

    The keywords and the result's element are as for `matmul`. The result may be a transposed view.
    An operand is copied only if the axes that are summed cannot be read as one.
    """
    names = [f"Operand {number + 1}" for number in range(len(operands))]
    ranks = [x.ndim for x, name in zip(operands, names, strict=True) if library_of(x, name)]
    *of_operands, of_result = read_subscripts(subscripts, ranks)
    (a, b), (of_a, of_b) = operands, map(_axes, operands, of_operands)
    sizes = _sizes(of_a, of_b)

    depth = _depth([x for x in sizes if x not in of_result], of_a, of_b)
    rows = _side([x for x in of_result if x in of_a and x not in of_b], of_a, depth)
    columns = _side([x for x in of_result if x in of_b and x not in of_a], of_b, depth)
    batch = [x for x in of_result if x not in rows + columns]
    left = _as_matrices(a, of_a, batch, (rows, depth), sizes)
    right = _as_matrices(b, of_b, batch, (depth, columns), sizes)
    d = matmul(left, right, math=math, output=output, device=device)

    order = batch + rows + columns
    d = d.reshape([sizes.get(label, 1) for label in order])
    return permuted(d, [order.index(label) for label in of_result])


def _axes(array: Any, labels: Labels) -> Axes:
    axes = zip(labels, array.shape, strides_of(array), strict=True)
    return {
        label: _Axis(place, size, stride)
        for place, (label, size, stride) in enumerate(axes)
        if not is_exactly(1, size)
    }


def _sizes(of_a: Axes, of_b: Axes) -> dict[str, int]:
    for label in of_a:
        if label in of_b and of_a[label].size != of_b[label].size:
            axis = f"Axis -{label} of the ellipses" if label.isdigit() else label
            sizes = f"{of_a[label].size} long in one operand and {of_b[label].size} in the other"
            raise invalid(f"{axis} is {sizes}.")
    return {label: axis.size for label, axis in {**of_a, **of_b}.items()}


def _depth(labels: Labels, of_a: Axes, of_b: Axes) -> Labels:
    """The summed labels, in the order that leaves the fewest elements to be copied."""
    orders = [_outermost_first(labels, axes) for axes in (of_a, of_b)]
    copied = [
        sum([_count(axes) for axes in (of_a, of_b) if not _is_one_axis(order, axes)])
        for order in orders
    ]
    return orders[0] if copied[0] <= copied[1] else orders[1]


def _side(labels: Labels, axes: Axes, depth: Labels) -> Labels:
    """Those of an operand's own labels that become its rows or columns. The rest are batches."""
    if not (labels and _is_one_axis(depth, axes)):
        return labels
    first, *others = _outermost_first(labels, axes)
    runs = [[first]]
    for label in others:
        if _is_one_axis([runs[-1][-1], label], axes):
            runs[-1].append(label)
        else:
            runs.append([label])
    # A matrix with no contiguous side would have to be repacked.
    best = runs[-1]
    for run in runs if axes[best[-1]].stride != 1 else ():
        if _count({x: axes[x] for x in run}) > _count({x: axes[x] for x in best}):
            best = run
    return best


def _outermost_first(labels: Labels, axes: Axes) -> Labels:
    # torch.compile cannot give `sorted` a key that may be symbolic.
    ordered: Labels = []
    for label in labels:
        outer = [x for x in ordered if abs(_stride(x, axes)) >= abs(_stride(label, axes))]
        ordered.insert(len(outer), label)
    return ordered


def _is_one_axis(labels: Labels, axes: Axes) -> bool:
    """Whether one stride steps through them all, in that order."""
    return all(
        _stride(outer, axes) == (axes[inner].size * axes[inner].stride if inner in axes else 0)
        for outer, inner in pairwise(labels)
    )


def _stride(label: str, axes: Axes) -> int:
    return axes[label].stride if label in axes else 0


def _count(axes: Axes) -> int:
    return math.prod([each.size for each in axes.values()])


def _as_matrices(
    array: Any, axes: Axes, batch: Labels, sides: Sequence[Labels], sizes: Mapping[str, int]
) -> Any:
    """A view, if strides can express it. What only the other operand sums over is broadcast."""
    inner = [label for side in sides for label in side]
    places = [axes[label].place for label in batch + inner if label in axes]
    array = permuted(array, places + [x for x in range(array.ndim) if x not in places])
    leading = [axes[label].size if label in axes else 1 for label in batch]
    if not all(label in axes for label in inner):
        array = array.reshape(leading + [axes[x].size if x in axes else 1 for x in inner])
        array = module_of(array).broadcast_to(array, leading + [sizes[x] for x in inner])
    return array.reshape(leading + [math.prod([sizes[x] for x in side]) for side in sides])
