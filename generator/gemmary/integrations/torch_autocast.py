"""An operation's arguments under autocast. torch.compile reads this as Python."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import torch

from gemmary.bundle.records import contract_of
from gemmary.integrations.derived import find_any_dispatcher
from gemmary.integrations.torch_dtypes import dtype_of
from gemmary.runtime.arrays.adapter import element_of

_CAST_ELEMENTS = {"f32", "bf16", "f16"}

Dtypes = tuple[tuple[str, Any], ...]


def autocast_dtype(tensor: Any) -> Any:
    """What autocast makes of the operands of a product where that tensor is, or None."""
    place = "cuda" if tensor.is_cuda else "cpu"
    return torch.get_autocast_dtype(place) if torch.is_autocast_enabled(place) else None


def linear_under_autocast(x: Any, weight: Any, bias: Any) -> tuple[Any, Any, Any]:
    """A linear layer's operands, as torch's would cast them."""
    if (dtype := autocast_dtype(x)) is None or x.dtype == torch.float64 or x.dtype.is_complex:
        return x, weight, bias
    return x.to(dtype), weight.to(dtype), None if bias is None else bias.to(dtype)


def under_autocast(key: str, given: Mapping[str, Any]) -> Mapping[str, Any]:
    """The arguments as they are if the operation takes them so, or else in autocast's type."""
    if not torch.is_tensor(given["a"]) or (dtype := autocast_dtype(given["a"])) is None:
        return given
    firsts = {name: x[0] if isinstance(x, tuple) and x else x for name, x in given.items()}
    dtypes = tuple((name, each.dtype) for name, each in firsts.items() if torch.is_tensor(each))
    return {**given, **{name: _cast(given[name], to) for name, to in _casts(key, dtypes, dtype)}}


def _cast(operand: Any, dtype: Any) -> Any:
    if isinstance(operand, tuple):
        return tuple(each.to(dtype) for each in operand)
    return operand.to(dtype)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _casts(key: str, dtypes: Dtypes, autocast: Any) -> Dtypes:
    # torch.compile would look through the cache.
    return _find_casts(key, dtypes, autocast)


@lru_cache(1024)
def _find_casts(key: str, dtypes: Dtypes, autocast: Any) -> Dtypes:
    elements, possible = {name: element_of(name, dtype) for name, dtype in dtypes}, []
    for table in find_any_dispatcher(key).tables:
        read = elements.keys() & {"a", "b", *table.signature.inputs}
        for kernel in table.kernels():
            taken = contract_of(kernel).elements
            if not (casts := {name: taken[name] for name in read if taken[name] != elements[name]}):
                return ()
            if taken["a"] == element_of("a", autocast):
                possible.append(casts)
    for casts in possible:
        if {*casts.values(), *map(elements.get, casts)} <= _CAST_ELEMENTS:
            return tuple((name, dtype_of(element)) for name, element in casts.items())
    return ()
