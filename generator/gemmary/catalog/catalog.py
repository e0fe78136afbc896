"""The operations of some manifests, and their kernels for any target."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gemmary.bundle.records import Kernel, Signature
from gemmary.catalog.blueprints import Blueprint, draw
from gemmary.catalog.epilogues import read_epilogue
from gemmary.catalog.expansion import Expansion, Skip
from gemmary.epilogue.tree import Epilogue
from gemmary.errors import ManifestError, Mistake
from gemmary.hardware.architectures import ARCHITECTURES
from gemmary.hardware.elements import ELEMENTS
from gemmary.manifest.document import Document


@dataclass(frozen=True)
class Listing:
    """One operation's kernels for one target, and the combinations that were skipped."""

    kernels: tuple[Kernel, ...]
    skips: tuple[Skip, ...]


class Catalog:
    def __init__(self, documents: Sequence[Document], targets: Iterable[str] = ()) -> None:
        """Raises a ManifestError with every mistake, those that show on `targets` included."""
        self.documents = documents
        self.homes: dict[str, Document] = {}
        self.signatures: dict[str, Signature] = {}
        self.epilogues: dict[str, Epilogue] = {}
        self.blueprints: dict[str, Blueprint] = {}
        self._listings: dict[tuple[str, str], Listing] = {}
        mistakes: list[Mistake] = []
        for document in documents:
            for name in document.manifest.operations:
                try:
                    self._add(document, name)
                    for target in targets:
                        self.listing(name, target)
                except ManifestError as error:
                    mistakes += error.mistakes
        if mistakes:
            raise ManifestError(*mistakes)

    def listing(self, operation: str, target: str) -> Listing:
        if (operation, target) not in self._listings:
            epilogue = self.epilogues[operation]
            expansion = Expansion(self.homes[operation], operation, epilogue, ARCHITECTURES[target])
            kernels = []
            for name, (variant, design) in expansion.designs.items():
                kernel, blueprints = draw(name, operation, variant, design, epilogue)
                kernels.append(kernel)
                self.blueprints.update((each.program.name, each) for each in blueprints)
            self._listings[operation, target] = Listing(tuple(kernels), tuple(expansion.skips))
        return self._listings[operation, target]

    def kernels(self, operation: str, targets: Iterable[str]) -> tuple[Kernel, ...]:
        listings = (self.listing(operation, target) for target in targets)
        return tuple({k.name: k for listing in listings for k in listing.kernels}.values())

    def _add(self, document: Document, name: str) -> None:
        # Names become file names, and some file systems ignore case.
        if twin := next((other for other in self.homes if other.lower() == name.lower()), None):
            rule = f"{self.homes[twin].path} already has an operation named {twin}"
            raise ManifestError(document.mistake(("operations", name), rule, "Rename one of them"))
        self.homes[name] = document
        entry = document.manifest.operations[name]
        epilogue = self.epilogues[name] = read_epilogue(document, name)
        is_complex = all(ELEMENTS[element].part for element in entry.element)
        self.signatures[name] = Signature(
            name,
            entry.summary,
            "gemm_complex" if is_complex and entry.kind == "gemm" else entry.kind,
            entry.element,
            epilogue.formula,
            epilogue.halves,
            epilogue.inputs,
            {name: output.shape for name, output in epilogue.outputs.items()},
            epilogue.is_symmetric,
            epilogue.conjugates,
        )
