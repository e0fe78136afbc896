"""Multiplies one operation out into kernels, for one target."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gemmary.bundle.records import TACTIC_FIELDS, VARIANT_FIELDS, Variant
from gemmary.catalog.design import Choices, Design
from gemmary.catalog.names import kernel_name, variant_name
from gemmary.catalog.presets import preset_entries
from gemmary.catalog.rejection import Rejection
from gemmary.catalog.resolver import find_remedy, resolve
from gemmary.catalog.variants import as_computed, check_variant, variants_of
from gemmary.epilogue.tree import Epilogue
from gemmary.errors import ManifestError, Mistake
from gemmary.hardware.architectures import Architecture
from gemmary.hardware.elements import ELEMENTS
from gemmary.manifest.document import Document, Place
from gemmary.manifest.limits import MOST_COMBINATIONS
from gemmary.manifest.models import KernelEntry

_MOST_PRESETS = 16


@dataclass(frozen=True)
class Skip:
    """A combination that cannot exist."""

    operation: str
    variant: Variant
    choices: Choices
    rejection: Rejection
    entry: int | None
    """Its place among the user's kernel entries."""

    def __str__(self) -> str:
        choices = ", ".join(f"{field}: {value}" for field, value in self.choices.items())
        return f"{variant_name(self.operation, self.variant)} {{{choices}}}: {self.rejection.rule}"


class Expansion:
    def __init__(
        self, document: Document, operation: str, epilogue: Epilogue, target: Architecture
    ) -> None:
        self._document, self._operation, self._target = document, operation, target
        self._epilogue = epilogue
        self._entry = document.operations[operation]
        self.designs: dict[str, tuple[Variant, Design]] = {}
        self.skips: list[Skip] = []
        self._fruitful: set[tuple[int | None, str, object]] = set()
        if self._entry.kind == "gemm_complex":
            self._require_complex_elements()
        for variant in variants_of(self._entry, epilogue):
            try:
                check_variant(variant, epilogue, target)
            except Rejection as rejection:
                self.skips.append(Skip(operation, variant, {}, rejection, None))
            else:
                self._expand(variant)
        if mistakes := list(self._barren_values()):
            raise ManifestError(*mistakes)
        if not self.designs:
            raise ManifestError(
                self._mistake(self.skips[0], f"no kernel is left for {target.name}")
            )

    def _require_complex_elements(self) -> None:
        if real := [name for name in self._entry.element if not ELEMENTS[name].part]:
            place = ("operations", self._operation, "element")
            rule = f"gemm_complex takes complex elements, and {real[0]} is real"
            raise ManifestError(self._document.mistake(place, rule, "Try c32, c64 or c128"))

    def _expand(self, variant: Variant) -> None:
        entries = self._entry.kernels or preset_entries(variant, self._target.name)
        for position, entry in enumerate(entries):
            written = position if self._entry.kernels else None
            for choices in _combinations(entry):
                try:
                    design = resolve(*self._request(variant, choices), self._target)
                except Rejection as rejection:
                    self.skips.append(Skip(self._operation, variant, choices, rejection, written))
                    continue
                name = kernel_name(self._operation, variant, design.tactic)
                self.designs.setdefault(name, (variant, design))
                self._fruitful.update((None, *item) for item in vars(variant).items())
                self._fruitful.update((position, *item) for item in choices.items())

    def _request(self, variant: Variant, choices: Choices) -> tuple[Variant, Choices]:
        """What the resolver is asked: the entry, with what the operation implies for it."""
        implied: dict[str, object] = {"epilogue": self._epilogue}
        # Presets can all be split, which costs nothing until the cost model asks for slices.
        if self._entry.kind == "gemm_splitk_parallel" or not self._entry.kernels:
            implied["split_k"] = "parallel"
        return as_computed(variant, self._epilogue), implied | dict(choices)

    def _barren_values(self) -> Iterator[Mistake]:
        """One mistake for each cause that leaves a written value with no kernel."""
        written: list[tuple[int | None, str, object]] = [
            (None, field, value)
            for field in VARIANT_FIELDS
            for value in getattr(self._entry, field)
        ]
        for index, entry in enumerate(self._entry.kernels):
            written += [(index, f, value) for f in TACTIC_FIELDS for value in getattr(entry, f)]
        reported: list[Skip] = []
        for position, field, value in written:
            if (position, field, value) in self._fruitful:
                continue
            skips = [
                skip
                for skip in self.skips
                if (position is None and getattr(skip.variant, field) == value)
                or (
                    position is not None
                    and (skip.entry, skip.choices.get(field)) == (position, value)
                )
            ]
            # An entry gets no skips of its own when every variant was turned down before it.
            if not skips or any(skip.rejection.too_new or skip in reported for skip in skips):
                continue
            reported.append(next((s for s in skips if s.rejection.field == field), skips[0]))
            yield self._mistake(reported[-1])

    def _mistake(self, skip: Skip, outcome: str = "") -> Mistake:
        rejection, field = skip.rejection, skip.rejection.field
        place: Place = ("operations", self._operation)
        value = vars(skip.variant).get(field) or skip.choices.get(field)
        if field in TACTIC_FIELDS and skip.entry is not None:
            place += ("kernels", skip.entry)
            if field == "warp_tile" and value is None and "tile" in skip.choices:
                field, value = "tile", skip.choices["tile"]
        elif field in TACTIC_FIELDS:
            field, value = "element", skip.variant.element
        outcome = outcome or f"{value or 'this'} yields no {skip.variant.element} kernel"
        remedy = rejection.remedy or find_remedy(
            *self._request(skip.variant, skip.choices), field, self._target
        )
        return self._document.mistake((*place, field), f"{outcome}: {rejection.rule}", remedy)


def too_many_combinations(documents: Iterable[Document]) -> Mistake | None:
    """Counts them without making any."""

    def size(entry: object, fields: Iterable[str]) -> int:
        return math.prod(len(getattr(entry, field)) or 1 for field in fields)

    total = 0
    for document in documents:
        for name, entry in document.operations.items():
            kernels = sum(size(each, TACTIC_FIELDS) for each in entry.kernels) or _MOST_PRESETS
            total += size(entry, VARIANT_FIELDS) * (1 if entry.layout_b else 2) * kernels
            if total > MOST_COMBINATIONS:
                rule = f"the lists multiply to {total} kernels by here, over {MOST_COMBINATIONS}"
                return document.mistake(("operations", name), rule, "Shorten them")
    return None


def _combinations(entry: KernelEntry) -> Iterator[Choices]:
    lists = {field: values for field in TACTIC_FIELDS if (values := getattr(entry, field))}
    for values in itertools.product(*lists.values()):
        yield dict(zip(lists, values, strict=True))
