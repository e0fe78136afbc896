"""One entry of a library."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from gemmary.bundle.records import Kernel, Signature, product_of
from gemmary.errors import DeviceError, GemmaryError, OperandError, Status
from gemmary.runtime.arguments import read_arguments
from gemmary.runtime.device import Card, Device, KernelSource, OpenDevice
from gemmary.runtime.frameworks import NumPy, framework_of
from gemmary.runtime.packed import unwrapped
from gemmary.runtime.plan import Plan
from gemmary.runtime.recipe import Recipe, Survey
from gemmary.runtime.transfer import form_on_device
from gemmary.runtime.views import HOST, Form

_REMEMBERED_RECIPES = 1024


class Operation:
    """A named product. Calling it computes D from A `(..., m, k)` and B `(..., k, n)`.

    The keywords are the epilogue's inputs, and:

    - `out`: the array to write, instead of a new one;
    - `outputs`: the same for other outputs, by name. With any, the result is `(D, outputs)`;
    - `stream`: the CUDA stream to run on, instead of the current one;
    - `workspace`: scratch memory, instead of a new allocation on each run;
    - `kernel`, `split_k_slices`: overrule the cost model;
    - `output`, `math` or any other field that the manifest gives a list for.
    """

    def __init__(self, signature: Signature, source: KernelSource, open_device: OpenDevice) -> None:
        self._signature, self._source, self._open_device = signature, source, open_device
        self._recipe = lru_cache(_REMEMBERED_RECIPES)(self._compose)
        self._kernels_on = lru_cache(self._find_kernels)

    @property
    def name(self) -> str:
        return self._signature.name

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        """The kernels for this machine's device; with no GPU, those that were built or listed."""
        try:
            return self._kernels_on(self._open_device(HOST).card)
        except DeviceError:
            return self._source.kernels(self.name, None)

    def __call__(self, /, a: Any, b: Any, **keywords: Any) -> Any:
        return self.plan(a, b, **keywords).run()

    def plan(self, /, a: Any, b: Any, **keywords: Any) -> Plan:
        """Checks a call, chooses its kernels and loads them, but runs nothing."""
        plan, device, recipe = self._prepare({"a": a, "b": b, **keywords})
        for step in recipe.steps:
            step.load(device, self._source)
        return plan

    def can_implement(self, /, a: Any, b: Any, **keywords: Any) -> Status:
        """Whether the call would be accepted. It compiles nothing and never raises."""
        try:
            self._prepare({"a": a, "b": b, **keywords})
        except OperandError as error:
            return error.status
        except GemmaryError:
            return Status.ARCH_MISMATCH
        return Status.SUCCESS

    def __repr__(self) -> str:
        return f"<gemmary.Operation {self.name}: {self._signature.formula}>"

    def _prepare(self, given: dict[str, Any]) -> tuple[Plan, Device, Recipe]:
        stream = given.pop("stream", None)
        arguments = read_arguments(self._signature, given)
        device = self._open_device(arguments.ordinal)
        forms = {name: view.form for name, view in arguments.views.items() if name != "workspace"}
        if arguments.ordinal == HOST and not device.reads_host_memory:
            _check_copyable(arguments.arrays)
            forms = {name: form_on_device(form) for name, form in forms.items()}
        recipe = self._recipe(device, tuple(forms.items()), tuple(arguments.options.items()))
        return Plan(self._signature, device, recipe, arguments, stream), device, recipe

    def _compose(
        self,
        device: Device,
        forms: tuple[tuple[str, Form], ...],
        options: tuple[tuple[str, Any], ...],
    ) -> Recipe:
        card = device.card
        if not (kernels := self._kernels_on(card)):
            remedy = "gemmary does not support it"
            if card.targets:
                remedy = f"Build with --arch {card.targets[0]}"
            message = f"{self.name} has no kernel that {card.name} can run. {remedy}."
            raise OperandError(Status.ARCH_MISMATCH, message)
        recipe = Survey(self._signature, kernels, dict(forms), dict(options), card).best()
        device.admit(recipe.multiply_adds)
        return recipe

    def _find_kernels(self, card: Card) -> tuple[Kernel, ...]:
        kernels = self._source.kernels(self.name, card.targets)
        return tuple(k for k in kernels if product_of(k).contract.shared_bytes <= card.shared_bytes)


def _check_copyable(arrays: Mapping[str, Any]) -> None:
    for name, array in arrays.items():
        if not isinstance(framework_of(unwrapped(array)), NumPy):
            message = (
                f"{name} is on the CPU. Move it to the GPU, or pass NumPy arrays to be copied."
            )
            raise OperandError(Status.NOT_SUPPORTED, message)
