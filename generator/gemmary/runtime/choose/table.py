"""One operation's kernels, and the variant among them that a call asks for."""

from collections.abc import Callable
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any

from gemmary.bundle.records import VARIANT_FIELDS, Kernel, contract_of
from gemmary.errors import DeviceError, OperandError, Status, suggest
from gemmary.runtime.choose.candidates import Variant
from gemmary.runtime.devices.device import HOST, DeviceProperties, KernelSource, OpenDevice
from gemmary.runtime.lower.evaluator import Evaluator

Items = tuple[tuple[str, Any], ...]
_TYPES = attrgetter("element", "element_b", "accumulator", "output", "math")


class KernelTable:
    """An operation's kernels, where they come from, and where they run."""

    def __init__(self, name: str, source: KernelSource, open_device: OpenDevice) -> None:
        self.signature, self.source, self.open_device = source.signatures[name], source, open_device
        self._kernels_on = cache(self._find_kernels)
        self.variant = lru_cache(256)(self._find_variant)
        self._evaluators: dict[str, Evaluator] = {}

    def kernels(self) -> tuple[Kernel, ...]:
        """For this machine's device; with no GPU, those that were built or listed."""
        try:
            return self._kernels_on(self.open_device(HOST).properties)
        except DeviceError:
            return self.source.kernels(self.signature.name, None)

    def runnable_kernels(self, card: DeviceProperties) -> tuple[Kernel, ...]:
        if not (kernels := self._kernels_on(card)):
            remedy = "gemmary does not support it"
            if card.targets:
                remedy = f"Build with --arch {card.targets[0]}"
            message = f"{self.signature.name} has no kernel that {card.name} can run. {remedy}."
            raise OperandError(Status.ARCH_MISMATCH, message)
        return kernels

    def evaluator(self, kernel: Kernel) -> Evaluator:
        if kernel.name not in self._evaluators:
            self._evaluators[kernel.name] = Evaluator(self.source.schedule(kernel))
        return self._evaluators[kernel.name]

    def _find_kernels(self, card: DeviceProperties) -> tuple[Kernel, ...]:
        kernels = self.source.kernels(self.signature.name, card.targets)
        return tuple(kernel for kernel in kernels if _fits(kernel, card))

    def _kernel_named(self, name: str, card: DeviceProperties) -> Kernel:
        operation, listed = self.signature.name, {k.name: k for k in self.runnable_kernels(card)}
        kernel = listed.get(name) or self.source.kernel_named(operation, name, card.targets)
        if kernel is None or not _fits(kernel, card):
            message = f"{operation} has no kernel {name} here. {suggest(name, listed)}."
            raise OperandError(Status.NOT_SUPPORTED, message)
        return kernel

    def _find_variant(self, card: DeviceProperties, elements: Items, asked: Items) -> Variant:
        """The one for operands of those elements, and those options."""
        kernels, options = list(self.runnable_kernels(card)), dict(asked)
        owner = self.signature.name
        if wanted := options.get("kernel"):
            kernels, owner = [self._kernel_named(wanted, card)], wanted

        def keep(name: str, value: str, of: Callable[..., str], status: Status) -> list[Kernel]:
            if kept := [kernel for kernel in kernels if of(kernel) == value]:
                return kept
            offered = " or ".join(dict.fromkeys(map(of, kernels)))
            raise OperandError(status, f"{name} is {value}, but {owner} takes {offered} here.")

        if (cuts := options.get("cuts")) and not (
            kernels := [k for k in kernels if k.cuts == cuts]
        ):
            axes = "two axes" if cuts == "k" else "three axes"
            message = (
                f"b has {axes}, so the groups would cut {cuts}, and {owner} has no such kernel"
            )
            raise OperandError(Status.NOT_SUPPORTED, f"{message}.")
        for name, element in elements:
            kernels = keep(name, element, _element_of(name), Status.INVALID_DATA_TYPE)
        for field in VARIANT_FIELDS:
            # Any kernel writes a row-major or a column-major D.
            if field in options and not (field == "layout_d" and options[field] in ("row", "col")):
                kernels = keep(field, options[field], attrgetter(field), Status.NOT_SUPPORTED)
        kernels = [kernel for kernel in kernels if _TYPES(kernel) == _TYPES(kernels[0])]
        return Variant(kernels, self.signature.symmetric, card, options.get("split_k_slices"), {})


def _fits(kernel: Kernel, card: DeviceProperties) -> bool:
    return contract_of(kernel).program.shared_bytes <= card.shared_bytes


def _element_of(name: str) -> Callable[[Kernel], str]:
    return lambda kernel: contract_of(kernel).elements.get(name, "no such array")
