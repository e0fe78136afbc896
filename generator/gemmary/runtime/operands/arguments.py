"""The one classifier of a call's arguments, which also gives the call's cache key.

The key holds all that a call's checks and its choice of kernel depend on. Only addresses and
numbers are left out of it, so two calls with one key differ in nothing else.
"""

import numbers
import operator
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from gemmary.bundle.records import VARIANT_FIELDS, Kernel
from gemmary.errors import OperandError, Status
from gemmary.hardware.keywords import variant_value
from gemmary.runtime.arrays.adapter import Reader
from gemmary.runtime.arrays.blocking import CODES, Blocking
from gemmary.runtime.arrays.libraries import KNOWN_ADAPTERS, adapter_of
from gemmary.runtime.arrays.spec import Packing
from gemmary.runtime.packed import Packed, packing_of
from gemmary.runtime.quantized import Quantized

OPTIONS = (*VARIANT_FIELDS, "kernel", "split_k_slices")
IMAG = ".imag"
"""After an operand's name, the second array of a planar pair."""
RIGHT = "b[1]"
"""What B's second array is called once it is known to be a right half, and no imaginary part."""
OF_B = ("b", RIGHT)

ARRAY, OUTPUT, NUMBER, OPTION = "array", "output", "number", "option"
_NOT_ARRAYS = frozenset((*OPTIONS, "stream", "outputs"))

Leaf = tuple[str, str, Any, Packing | Blocking | None]
"""One array, number or option: its name, which of those it is, its value, and any packing."""

Entry = tuple[str, str, Reader | None, Any, Packing | Blocking | None]
"""A leaf in a key. An array's value has given way to its reader and the facts that it read."""


Arguments = tuple[tuple[Entry, ...], list[Any], list[Any]]
"""A call's key; each entry's address or number; and what keeps each one's memory alive."""


def leaves(name: str, value: Any) -> list[Leaf]:
    """What one argument is made of. torch.compile reads this as Python."""
    if name == "stream" or (value is None and name not in ("a", "b")):
        return []
    if name in OPTIONS:
        return [(name, OPTION, value, None)]
    if name == "outputs":
        buffers = output_buffers(value)
        return [leaf for each in buffers for leaf in _arrays(str(each), OUTPUT, buffers[each])]
    if isinstance(value, (float, int, complex, numbers.Complex)):
        return [(name, NUMBER, value, None)]
    return _arrays(name, ARRAY, value)


def _arrays(name: str, kind: str, operand: Any) -> list[Leaf]:
    if isinstance(operand, tuple) and len(operand) == 2:
        return _stored(name, kind, operand[0]) + _stored(name + IMAG, kind, operand[1])
    return _stored(name, kind, operand)


def _stored(name: str, kind: str, operand: Any) -> list[Leaf]:
    if isinstance(operand, Quantized):
        named = _named(name, operand._blocking, tuple(operand._arrays))
        arrays = operand._arrays.values()
        return [
            (leaf, kind, x, blocking) for (leaf, blocking), x in zip(named, arrays, strict=True)
        ]
    if isinstance(operand, Packed):
        return [(name, kind, operand.array, packing_of(operand))]
    return [(name, kind, operand, None)]


def _named(name: str, blocking: Blocking, arrays: tuple[str, ...]) -> list[tuple[str, Blocking]]:
    """The leaf that each of a `Quantized`'s arrays is."""
    return [(name if each == CODES else f"{name}.{each}", blocking.of(each)) for each in arrays]


# Symbolic sizes cannot be hashed, so only a call that is not traced comes here.
_named_again = lru_cache(1024)(_named)


def owner_of(leaf: str) -> str:
    """The operand that a leaf such as `a.imag` or `b.scales` belongs to."""
    return leaf.partition(".")[0]


def output_buffers(outputs: Any) -> Mapping[str, Any]:
    if not isinstance(outputs, (dict, Mapping)):
        message = f"outputs is a {type(outputs).__name__}. Pass a dict of arrays, by name."
        raise OperandError(Status.INVALID_PROBLEM, message)
    return outputs


def read_arguments(given: Mapping[str, Any], traced: Reader | None = None) -> Arguments:
    """Reads every leaf, with each array's adapter or else with `traced`.

    This is much of what a repeated call costs, so each line counts.
    """
    key: list[Entry] = []
    values, owners = [], []
    for argument, value in given.items():
        adapter = KNOWN_ADAPTERS.get(type(value))
        if adapter and not traced and argument not in _NOT_ARRAYS:
            # What `leaves` would say of a plain array, without asking.
            address, facts, owner = adapter.read(argument, value)
            key.append((argument, ARRAY, adapter, facts, None))
            values.append(address)
            owners.append(owner)
            continue
        if type(value) is Quantized and not traced and argument not in _NOT_ARRAYS:
            arrays = value._arrays
            adapter = KNOWN_ADAPTERS.get(type(arrays[CODES])) or adapter_of(argument, arrays[CODES])
            for name, blocking in _named_again(argument, value._blocking, tuple(arrays)):
                address, facts, owner = adapter.read(name, arrays[blocking.array])
                key.append((name, ARRAY, adapter, facts, blocking))
                values.append(address)
                owners.append(owner)
            continue
        for name, kind, leaf, packing in leaves(argument, value):
            reader = owner = None
            if kind == NUMBER:
                facts = bool(leaf == 0)
            elif kind == OPTION:
                facts = leaf = read_option(name, leaf)
            else:
                reader = traced or adapter_of(name, leaf)
                leaf, facts, owner = reader.read(name, leaf)
            key.append((name, kind, reader, facts, packing))
            values.append(leaf)
            owners.append(owner)
    return tuple(key), values, owners


def read_option(name: str, value: Any) -> str | int:
    """An option's value, in gemmary's own spelling."""
    if name in VARIANT_FIELDS:
        return variant_value(name, value)
    if name == "kernel":
        return value.name if isinstance(value, Kernel) else str(value)
    if not isinstance(value, (int, numbers.Integral)) or operator.index(value) < 1:
        message = f"split_k_slices is {value!r}. Pass a positive whole number."
        raise OperandError(Status.INVALID_PROBLEM, message)
    return int(value)
