"""Runs one recipe on arrays of the forms that it was made for, wherever they lie."""

from collections.abc import Iterator, Mapping
from typing import Any

from gemmary.runtime.device import Device, Launch, Region, Zero
from gemmary.runtime.framework import Framework
from gemmary.runtime.packed import Packed, check_packable
from gemmary.runtime.recipe import Recipe
from gemmary.runtime.views import IMAG, REAL, Form, Packing, View, byte_view, dense_form


class Launcher:
    """It holds no array, so it can be kept for as long as its form of call is in use."""

    def __init__(
        self, device: Device, recipe: Recipe, framework: Framework, views: Mapping[str, View]
    ) -> None:
        self.device, self.recipe, self.framework = device, recipe, framework
        self.ordinal = views["a"].ordinal
        self.written = [
            n
            for n in (*recipe.results, *(r + IMAG for r in recipe.results))
            if n in recipe.results or n in views
        ]
        self.missing = {name: form for name, form in recipe.results.items() if name not in views}
        """The results that each run must allocate."""
        if not framework.has_c32:
            for name, form in self.missing.items():
                check_packable(name, form)
        self.needs_workspace = recipe.workspace_size > 0 and "workspace" not in views
        self.scratch = byte_view(0, recipe.workspace_size).form
        self._forms = {"workspace": self.scratch, **self.missing}
        self._forms |= {name: view.form for name, view in views.items()}

    def new_result(self, form: Form, stream: int | None) -> Any:
        element, shape, _, _, packing, *_ = form
        if element == "c32" and not self.framework.has_c32:
            packing = Packing(element, "col" if form.is_column_major else "row", shape)
            form = dense_form("f16", packing.storage_shape, form.is_column_major)
        array = self.framework.empty(form, self.ordinal, stream)
        return Packed(array, packing.shape, element, packing.layout) if packing else array

    def run(self, addresses: dict[str, int], scalars: Mapping[str, bytes], stream: int) -> None:
        """Each run takes its own workspace, in stream order, so runs may overlap."""
        if not self.needs_workspace:
            self.queue(self.bind(addresses, scalars), addresses, stream)
        elif self.framework.lends_scratch(self.ordinal, stream):
            scratch = self.framework.empty(self.scratch, self.ordinal, None)
            addresses = {**addresses, "workspace": self.framework.address(scratch)}
            self.queue(self.bind(addresses, scalars), addresses, stream)
        else:
            with self.device.scratch(self.recipe.workspace_size, stream) as address:
                addresses = {**addresses, "workspace": address}
                self.queue(self.bind(addresses, scalars), addresses, stream)

    def bind(self, addresses: dict[str, int], scalars: Mapping[str, bytes]) -> list[Launch | Zero]:
        for name, offset in self.recipe.stand_ins.items():
            own = {name: addresses["workspace"] + offset, name + REAL: addresses[name]}
            addresses = addresses | own
        return [step.bind(addresses, scalars) for step in self.recipe.steps]

    def queue(self, launches: list[Launch | Zero], addresses: dict[str, int], stream: int) -> None:
        self.device.run(launches, stream, self._regions, addresses)

    def _regions(self, addresses: Mapping[str, int]) -> Iterator[Region]:
        for name, address in addresses.items():
            low, high = View(address, self._forms[name]).bounds()
            yield Region(low, high, name == "workspace" or name in self.written)
