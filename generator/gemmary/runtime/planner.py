"""Takes one operation's calls from their arguments to a plan."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from gemmary.bundle.records import Kernel, Signature, product_of
from gemmary.errors import DeviceError, OperandError, Status
from gemmary.runtime.arguments import Arguments, read_arguments
from gemmary.runtime.device import Card, Device, KernelSource, OpenDevice
from gemmary.runtime.frameworks import NumPy, framework_of
from gemmary.runtime.packed import unwrapped
from gemmary.runtime.plan import Plan
from gemmary.runtime.recipe import Recipe, Survey
from gemmary.runtime.transfer import form_on_device
from gemmary.runtime.views import HOST, Form

REMEMBERED_FORMS = 1024


class Planner:
    def __init__(self, signature: Signature, source: KernelSource, open_device: OpenDevice) -> None:
        self.signature, self._source, self._open_device = signature, source, open_device
        self._recipe = lru_cache(REMEMBERED_FORMS)(self._compose)
        self._kernels_on = lru_cache(self._find_kernels)

    def device_name(self) -> str:
        return self._open_device(HOST).name

    def kernels(self) -> tuple[Kernel, ...]:
        """For this machine's device; with no GPU, those that were built or listed."""
        try:
            return self._kernels_on(self._open_device(HOST).card)
        except DeviceError:
            return self._source.kernels(self.signature.name, None)

    def plan(self, given: Mapping[str, Any], loads: bool = True) -> Plan:
        arguments = read_arguments(self.signature, given)
        device = self._open_device(arguments.ordinal)
        forms = {name: view.form for name, view in arguments.views.items() if name != "workspace"}
        if arguments.ordinal == HOST and not device.reads_host_memory:
            _check_copyable(arguments)
            forms = {name: form_on_device(form) for name, form in forms.items()}
        recipe = self._recipe(device, tuple(forms.items()), tuple(arguments.options.items()))
        plan = Plan(self.signature, device, recipe, arguments, given.get("stream"))
        for step in recipe.steps if loads else ():
            step.load(device, self._source)
        return plan

    def recipe(self, forms: Mapping[str, Form], options: Mapping[str, Any]) -> Recipe:
        """For arrays that do not exist yet."""
        return self._recipe(self._open_device(HOST), tuple(forms.items()), tuple(options.items()))

    def runnable_kernels(self, card: Card | None = None) -> tuple[Kernel, ...]:
        card = card or self._open_device(HOST).card
        if not (kernels := self._kernels_on(card)):
            remedy = "gemmary does not support it"
            if card.targets:
                remedy = f"Build with --arch {card.targets[0]}"
            message = f"{self.signature.name} has no kernel that {card.name} can run. {remedy}."
            raise OperandError(Status.ARCH_MISMATCH, message)
        return kernels

    def _compose(
        self,
        device: Device,
        forms: tuple[tuple[str, Form], ...],
        options: tuple[tuple[str, Any], ...],
    ) -> Recipe:
        kernels = self.runnable_kernels(device.card)
        survey = Survey(self.signature, kernels, dict(forms), dict(options), device.card)
        recipe = survey.best(self._source.tuning)
        device.admit(recipe.multiply_adds)
        return recipe

    def _find_kernels(self, card: Card) -> tuple[Kernel, ...]:
        kernels = self._source.kernels(self.signature.name, card.targets)
        return tuple(k for k in kernels if product_of(k).contract.shared_bytes <= card.shared_bytes)


def _check_copyable(arguments: Arguments) -> None:
    for name, array in arguments.arrays.items():
        if not isinstance(framework_of(unwrapped(array)), NumPy):
            message = (
                f"{name} is on the CPU. Move it to the GPU, or pass NumPy arrays to be copied."
            )
            raise OperandError(Status.NOT_SUPPORTED, message)
