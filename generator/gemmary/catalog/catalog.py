"""The operations of some manifests, and their kernels for any target."""

from collections.abc import Iterable, Mapping, Sequence

from gemmary.bundle.records import GROUPED, INDICES, Kernel, Signature, Variant
from gemmary.bundle.schedule import Schedule
from gemmary.catalog.blueprints import Blueprint, draw
from gemmary.catalog.design import Design
from gemmary.catalog.epilogues import read_epilogue
from gemmary.catalog.expansion import Expansion, too_many_combinations
from gemmary.catalog.launches.contracts import write_kernel
from gemmary.catalog.launches.product import Product
from gemmary.catalog.launches.schedules import write_schedule
from gemmary.catalog.mainloops import MAINLOOPS
from gemmary.catalog.parsing import operation_in
from gemmary.catalog.residues import with_residues
from gemmary.epilogue.names import HALVES
from gemmary.epilogue.tree import Epilogue
from gemmary.errors import ManifestError
from gemmary.hardware.architectures import ARCHITECTURES
from gemmary.hardware.elements import ELEMENTS
from gemmary.manifest.document import Document
from gemmary.manifest.limits import MOST_REMEDIES


class Catalog:
    """Checks manifests, and expands each operation for a target when it is first asked for."""

    def __init__(self, documents: Sequence[Document], targets: Iterable[str] = ()) -> None:
        """Raises a ManifestError with every mistake, those that show on `targets` included."""
        self.documents = documents
        self.homes: dict[str, Document] = {}
        self.signatures: dict[str, Signature] = {}
        self.epilogues: dict[str, Epilogue] = {}
        self.blueprints: dict[str, Blueprint] = {}
        """The blueprint of each program of the kernels that have been asked for, by name."""
        self.helpers: dict[str, list[str]] = {}
        """The roles of the other programs that each of those kernels may launch."""
        self._products: dict[str, Product] = {}
        self._owners: dict[str, str] = {}
        self._folded_names: dict[str, str] = {}
        self._expansions: dict[tuple[str, str], Expansion] = {}
        self._kernels: dict[tuple[str, str], dict[str, Kernel]] = {}
        self._unlisted: dict[tuple[str, str], Kernel] = {}

        mistakes = [mistake for document in documents for mistake in document.mistakes]
        if excess := too_many_combinations(documents):
            raise ManifestError(*mistakes, excess)
        for document in documents:
            for name in document.operations:
                try:
                    self._add(document, name)
                    for target in targets:
                        self.expansion(name, target, MOST_REMEDIES - len(mistakes))
                except ManifestError as error:
                    mistakes += error.mistakes
        if mistakes:
            raise ManifestError(*sorted(mistakes, key=lambda each: (each.file, each.line or 0)))

    def expansion(
        self, operation: str, target: str, max_searches: int = MOST_REMEDIES
    ) -> Expansion:
        if (operation, target) not in self._expansions:
            self._expansions[operation, target] = Expansion(
                self.homes[operation],
                operation,
                self.epilogues[operation],
                ARCHITECTURES[target],
                max_searches,
            )
        return self._expansions[operation, target]

    def schedule(self, kernel: Kernel) -> Schedule:
        """The launches of a kernel that has been asked for."""
        return write_schedule(self._products[kernel.name])

    def origin(self, program: str) -> str:
        """The file, line and name of the operation that a program is for."""
        place = ("operations", operation := self._owners[program])
        file, line, *_ = self.homes[operation].mistake(place, "", "")
        return f"{file}{f':{line}' if line else ''}: operation {operation}"

    def kernels(self, operation: str, targets: Iterable[str]) -> tuple[Kernel, ...]:
        """Those that the operation's `kernels`, or else the presets, list."""
        listed = (self._listed(operation, target) for target in targets)
        return tuple({name: kernel for each in listed for name, kernel in each.items()}.values())

    def kernel_named(self, operation: str, name: str, target: str) -> Kernel | None:
        """Any kernel of the operation that is legal for the target. It does not become listed."""
        if operation_in(name) != operation:
            return None
        key = name, target
        if known := self._listed(operation, target).get(name) or self._unlisted.get(key):
            return known
        if found := self.expansion(operation, target).design_named(name):
            return self._unlisted.setdefault(key, self._draw(name, operation, *found))
        return None

    def _listed(self, operation: str, target: str) -> dict[str, Kernel]:
        if (operation, target) not in self._kernels:
            designs = self._designs(operation, target)
            self._kernels[operation, target] = {
                name: self._draw(name, operation, *each) for name, each in designs.items()
            }
        return self._kernels[operation, target]

    def _designs(self, operation: str, target: str) -> Mapping[str, tuple[Variant, Design]]:
        return self.expansion(operation, target).designs

    def _draw(self, name: str, operation: str, variant: Variant, design: Design) -> Kernel:
        product, blueprints = draw(name, operation, variant, design, self.epilogues[operation])
        if design.moduli:
            product = with_residues(product, design, blueprints)
        self._products[name] = product
        self._keep(name, operation, blueprints)
        return write_kernel(operation, product, MAINLOOPS[design.tactic.mainloop].traits)

    def _keep(self, kernel: str, operation: str, blueprints: Sequence[Blueprint]) -> None:
        self.helpers[kernel] = list(dict.fromkeys(each.role for each in blueprints[1:]))
        for each in blueprints:
            self.blueprints[each.prototype.program.name] = each
            self._owners.setdefault(each.prototype.program.name, operation)

    def _add(self, document: Document, name: str) -> None:
        # Names become file names, and some file systems ignore case.
        if twin := self._folded_names.get(name.lower()):
            rule = f"{self.homes[twin].path} already has an operation named {twin}"
            raise ManifestError(document.mistake(("operations", name), rule, "Rename one of them"))
        self.homes[name], self._folded_names[name.lower()] = document, name
        entry = document.operations[name]
        epilogue = self.epilogues[name] = read_epilogue(document, name)
        is_complex = all(ELEMENTS[element].part for element in entry.element)
        is_grouped = entry.kind == GROUPED
        scales = {"a": entry.scale_a, "b": entry.scale_b, "out": entry.scale_d}
        blocks = {
            operand: (each.block, each.zero_point) for operand, each in scales.items() if each
        }
        self.signatures[name] = Signature(
            name,
            entry.summary,
            "gemm_complex" if is_complex and entry.kind == "gemm" else entry.kind,
            entry.element,
            epilogue.formula,
            epilogue.columns_per_output,
            epilogue.inputs,
            {name: output.shape for name, output in epilogue.outputs.items()},
            epilogue.is_symmetric and not (blocks or is_grouped or entry.triangle),
            epilogue.stacks_rows and not (is_grouped or entry.triangle),
            epilogue.conjugates,
            stores_d=epilogue.d is not None,
            takes_halves=epilogue.sum_names == HALVES,
            blocks=blocks,
            indices=INDICES if is_grouped else (),
            triangle=entry.triangle,
        )
