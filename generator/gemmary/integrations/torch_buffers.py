"""Gives a traced call's results to the buffers that it was passed, by copies.

A graph holds only pure functions, so the op itself writes new tensors. torch.compile reads this as
Python.
"""

from collections.abc import Mapping
from typing import Any

import torch

from gemmary.errors import OperandError, Status, invalid
from gemmary.integrations.derived import find_any_dispatcher
from gemmary.runtime.packed import arrays_of
from gemmary.runtime.quantized import Quantized


def fill(name: str, buffer: Any, result: Any) -> Any:
    if isinstance(result, Quantized) and getattr(buffer, "_blocking", ()) != result._blocking:
        raise invalid(f"{name} must be a Quantized with the result's element, shape and block.")
    sources = arrays_of(result)
    pairs = list(zip(arrays_of(buffer), sources, strict=False))
    if isinstance(buffer, tuple):
        pairs = [(buffer[0], sources[0].real), (buffer[1], sources[0].imag)]
    for to, source in pairs:
        if to.shape != source.shape or to.dtype != source.dtype:
            message = f"{name} must have shape {source.shape} and hold {source.dtype}."
            raise OperandError(Status.INVALID_PROBLEM, message)
    for to, source in pairs:
        to.copy_(source)
    return buffer


def scatters_rows(key: str, given: Mapping[str, Any], out: Any) -> bool:
    """Whether the call writes only the rows of a tensor `out` that its `scatter` names."""
    if not (torch.is_tensor(out) and _is_grouped(key) and given.get("scatter") is not None):
        return False
    b = given["b"]
    return len((b[0] if isinstance(b, tuple) else b).shape) == 3


def scattered_over(out: Any, rows: Any, scatter: Any) -> Any:
    """Those rows in their places, and the rest of `out`. `fill` refuses one that differs."""
    if out.shape[1:] != rows.shape[1:]:
        return rows
    # An index that names no row goes to a spare one.
    places = torch.where((scatter >= 0) & (scatter < len(out)), scatter, len(out)).long()
    return torch.cat([out, out.new_empty(1, out.shape[1])]).index_copy(0, places, rows)[:-1]


def triangle_over(buffer: Any, result: Any, key: str, name: str) -> Any:
    """The same for a result of which only a triangle may have been written."""
    if not (side := _side_written(key, name)):
        return result
    old = torch.complex(*buffer) if isinstance(buffer, tuple) else buffer
    if (old.shape, old.dtype) != (result.shape, result.dtype):
        return result
    lower = result.new_ones(result.shape[-2:], dtype=torch.bool).tril()
    return torch.where(lower if side == "lower" else lower.T, result, old)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _is_grouped(key: str) -> bool:
    return find_any_dispatcher(key).tables[0].signature.is_grouped


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _side_written(key: str, name: str) -> str | None:
    signature = find_any_dispatcher(key).tables[0].signature
    return signature.triangle if name in signature.halved else None
