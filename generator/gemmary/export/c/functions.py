"""The C functions that a bundle's operations become: one for each combination of types."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from gemmary.bundle.records import Kernel, Signature, contract_of
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.layouts import LAYOUTS
from gemmary.runtime.devices.device import KernelSource

FIELDS = ("element", "element_b", "accumulator", "output", "math", "cuts")
"""Those of a kernel that set a function apart."""
SUFFIXES = ("", "_arguments", "_workspace_size")
"""What follows its name, in the names of itself, of its struct and of its helper."""


class Function(NamedTuple):
    """One variant of an operation, in any layout."""

    name: str
    signature: Signature
    kernels: Sequence[Kernel]

    @property
    def fields(self) -> dict[str, str]:
        return {name: value for name in FIELDS if (value := getattr(self.kernels[0], name))}

    @property
    def elements(self) -> Mapping[str, str]:
        """Of each of a call's arguments."""
        return contract_of(self.kernels[0]).elements

    @property
    def cuts(self) -> str | None:
        return self.kernels[0].cuts


def functions_of(
    source: KernelSource, prefix: str, taken: set[str], on_left_out: Callable[[str], None]
) -> Iterator[Function]:
    """A name that is `taken` gains underscores until it is free."""
    for operation, signature in source.signatures.items():
        variants: dict[tuple[str, ...], list[Kernel]] = {}
        for kernel in source.kernels(operation, None):
            variants.setdefault(tuple(getattr(kernel, x) for x in FIELDS), []).append(kernel)
        labels = _labels(list(variants))
        for values, kernels in variants.items():
            if plain := [kernel for kernel in kernels if not _obstacle(signature, kernel)]:
                name = "_".join((prefix, operation, *labels[values]))
                while not taken.isdisjoint(names := {name + suffix for suffix in SUFFIXES}):
                    name += "_"
                taken |= names
                yield Function(name, signature, plain)
            else:
                what = " ".join((operation, *labels[values]))
                on_left_out(f"{what} cannot be exported: {_obstacle(signature, kernels[0])}.")


def _labels(variants: Sequence[tuple[str, ...]]) -> dict[tuple[str, ...], list[str]]:
    """Each one's value of every field in which it differs from one that is alike until then."""

    def is_telling(values: tuple[str, ...], at: int) -> bool:
        return any(other[:at] == values[:at] and other[at] != values[at] for other in variants)

    return {each: [v for at, v in enumerate(each) if is_telling(each, at)] for each in variants}


def _obstacle(signature: Signature, kernel: Kernel) -> str:
    """Why C cannot describe its operands by a pointer and strides, if it cannot."""
    if signature.blocks:
        return "it has a quantised operand, whose layout is private"
    for element in contract_of(kernel).elements.values():
        if ELEMENTS[element].per_byte > 1:
            return f"its elements of {element} are packed into bytes"
    for layout in (kernel.layout_a, kernel.layout_b, kernel.layout_d):
        if LAYOUTS[layout].interleave > 1:
            return f"it has an operand that is {layout}"
    return ""
