"""Multiplies one operation out into kernels, for one target."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from gemmary.bundle.backward import element_without_gradient
from gemmary.bundle.records import GROUPED, TACTIC_FIELDS, VARIANT_FIELDS, Variant, as_multiplied
from gemmary.catalog.choices import Choices, Request
from gemmary.catalog.design import Design
from gemmary.catalog.groupings import grouping_of
from gemmary.catalog.names import kernel_name, variant_name
from gemmary.catalog.parsing import entry_spelt_by
from gemmary.catalog.presets import preset_entries
from gemmary.catalog.rejection import Rejection
from gemmary.catalog.resolver import find_remedy, resolve
from gemmary.catalog.types import argument_elements
from gemmary.catalog.variants import as_computed, check_variant, variants_of
from gemmary.epilogue.tree import Epilogue
from gemmary.errors import ManifestError, Mistake
from gemmary.hardware.architectures import Architecture
from gemmary.hardware.elements import ELEMENTS
from gemmary.manifest.document import Document, Place
from gemmary.manifest.limits import MOST_COMBINATIONS
from gemmary.manifest.models import KernelEntry

_MAX_PRESETS = 16

_Written = tuple[int | None, str, object]
"""A value in the manifest: its kernel entry's place, or None for the operation; and its field."""


@dataclass(frozen=True, eq=False)
class Skip:
    """A combination that cannot exist."""

    operation: str
    variant: Variant
    choices: Choices
    rejection: Rejection
    entry: int | None
    """Its place among the user's kernel entries."""

    def __str__(self) -> str:
        choices = ", ".join(f"{field}: {value}" for field, value in self.choices.given().items())
        return f"{variant_name(self.operation, self.variant)} {{{choices}}}: {self.rejection.rule}"


class Expansion:
    """One operation's designs, by kernel name, and the combinations that were skipped."""

    def __init__(
        self,
        document: Document,
        operation: str,
        epilogue: Epilogue,
        target: Architecture,
        max_searches: int,
    ) -> None:
        """A search for a remedy is slow, so only the first `max_searches` mistakes get one."""
        self._document, self._operation, self._target = document, operation, target
        self._epilogue = epilogue
        self._entry = document.operations[operation]
        self.designs: dict[str, tuple[Variant, Design]] = {}
        self.skips: list[Skip] = []
        self._variants: list[Variant] = []
        self._fruitful: set[_Written] = set()
        if self._entry.kind == "gemm_complex":
            self._require_complex_elements()
        if self._entry.cuts and self._entry.kind != GROUPED:
            place, rule = ("operations", operation, "cuts"), "only groups cut a product"
            raise ManifestError(document.mistake(place, rule, f"Add kind: {GROUPED}"))
        for variant in variants_of(self._entry, epilogue):
            try:
                check_variant(variant, epilogue, target)
            except Rejection as rejection:
                rejection.__traceback__ = None
                self.skips.append(Skip(operation, variant, Choices(), rejection, None))
            else:
                self._variants.append(variant)
                self._expand(variant)
        if barren := self._barren_values():
            barren.sort(key=lambda skip: self._mistake(skip, False).line or 0)
            raise ManifestError(*(self._mistake(s, i < max_searches) for i, s in enumerate(barren)))
        # The stock manifests serve every target, with whichever operations it can run.
        if not self.designs and not document.is_stock:
            outcome = f"no kernel is left for {target.name}"
            raise ManifestError(self._mistake(self.skips[0], max_searches > 0, outcome))
        if self._entry.gradients:
            self._require_gradients()

    def design_named(self, name: str) -> tuple[Variant, Design] | None:
        """The design with exactly that name, if it is legal here, whether or not it is listed."""
        for variant in self._variants:
            prefix = f"{variant_name(self._operation, variant)}_"
            if name.startswith(prefix) and (entry := entry_spelt_by(name.removeprefix(prefix))):
                (choices,) = _combinations(entry)
                try:
                    design = resolve(self._request(variant, choices), self._target)
                except Rejection as rejection:
                    # Its traceback would tie a caller's arrays into a cycle.
                    rejection.__traceback__ = None
                    continue
                if kernel_name(self._operation, variant, design.tactic) == name:
                    return variant, design
        return None

    def _require_complex_elements(self) -> None:
        if real := [name for name in self._entry.element if not ELEMENTS[name].part]:
            place = ("operations", self._operation, "element")
            rule = f"gemm_complex takes complex elements, and {real[0]} is real"
            raise ManifestError(self._document.mistake(place, rule, "Try c32, c64 or c128"))

    def _require_gradients(self) -> None:
        causes = [
            element_without_gradient(argument_elements(v, self._epilogue)) for v in self._variants
        ]
        if all(causes):
            place = ("operations", self._operation, "gradients")
            rule = f"a product that takes or gives {causes[0]} has no gradients"
            raise ManifestError(self._document.mistake(place, rule, "Remove this field"))

    def _expand(self, variant: Variant) -> None:
        entries = self._entry.kernels or preset_entries(variant, self._epilogue, self._target.name)
        for position, entry in enumerate(entries):
            written = position if self._entry.kernels else None
            for choices in _combinations(entry):
                try:
                    design = resolve(self._request(variant, choices), self._target)
                except Rejection as rejection:
                    # Its traceback would keep every design that was tried alive.
                    rejection.__traceback__ = None
                    self.skips.append(Skip(self._operation, variant, choices, rejection, written))
                    continue
                name = kernel_name(self._operation, variant, design.tactic)
                self.designs.setdefault(name, (variant, design))
                self._fruitful.update((None, *item) for item in vars(variant).items())
                self._fruitful.update((position, *item) for item in choices.given().items())

    def _request(self, variant: Variant, choices: Choices) -> Request:
        """What the resolver is asked: the entry, with what the operation implies for it."""
        # Presets split if they can, which costs nothing until the cost model asks for slices.
        is_split = self._entry.kind == "gemm_splitk_parallel" or not self._entry.kernels
        if is_split and not choices.split_k:
            choices = replace(choices, split_k=grouping_of(variant).splits[0])
        computed = as_computed(as_multiplied(variant, choices.op_class), self._epilogue)
        return Request(computed, self._epilogue, choices)

    def _barren_values(self) -> list[Skip]:
        """One skip for each cause that leaves a written value with no kernel."""
        written: list[_Written] = [
            (None, field, value)
            for field in (*VARIANT_FIELDS, "cuts")
            for value in getattr(self._entry, field)
        ]
        for index, entry in enumerate(self._entry.kernels):
            written += [(index, f, value) for f in TACTIC_FIELDS for value in getattr(entry, f)]
        if not (barren := [each for each in written if each not in self._fruitful]):
            return []
        skips_of: dict[_Written, list[Skip]] = defaultdict(list)
        for skip in self.skips:
            for item in vars(skip.variant).items():
                skips_of[None, *item].append(skip)
            for item in skip.choices.given().items():
                if skip.entry is not None:
                    skips_of[skip.entry, *item].append(skip)
        reported: dict[Skip, None] = {}
        for position, field, value in dict.fromkeys(barren):
            # An entry gets no skips of its own when every variant was turned down before it.
            skips = skips_of[position, field, value]
            if skips and not any(skip.rejection.too_new or skip in reported for skip in skips):
                reported[next((s for s in skips if s.rejection.field == field), skips[0])] = None
        return list(reported)

    def _mistake(self, skip: Skip, searches: bool, outcome: str = "") -> Mistake:
        rejection, field = skip.rejection, skip.rejection.field
        place: Place = ("operations", self._operation)
        value = vars(skip.variant).get(field) or skip.choices.given().get(field)
        if field in TACTIC_FIELDS and skip.entry is not None:
            place += ("kernels", skip.entry)
            if field == "warp_tile" and value is None and skip.choices.tile:
                field, value = "tile", skip.choices.tile
        elif field in TACTIC_FIELDS:
            field, value = "element", skip.variant.element
        outcome = outcome or f"{value or 'this'} yields no {skip.variant.element} kernel"
        remedy = rejection.remedy or "Change it, or remove it"
        if searches and not rejection.remedy:
            remedy = find_remedy(self._request(skip.variant, skip.choices), field, self._target)
        return self._document.mistake((*place, field), f"{outcome}: {rejection.rule}", remedy)


def too_many_combinations(documents: Iterable[Document]) -> Mistake | None:
    """The mistake, if the manifests' lists multiply too far. It counts without expanding any."""

    def size(entry: object, fields: Iterable[str]) -> int:
        return math.prod(len(getattr(entry, field)) or 1 for field in fields)

    total = 0
    for document in documents:
        for name, entry in document.operations.items():
            kernels = sum(size(each, TACTIC_FIELDS) for each in entry.kernels) or _MAX_PRESETS
            cuts = len(entry.cuts) or (2 if entry.kind == GROUPED else 1)
            total += size(entry, VARIANT_FIELDS) * (1 if entry.layout_b else 2) * cuts * kernels
            if total > MOST_COMBINATIONS:
                rule = f"the lists multiply to {total} kernels by here, over {MOST_COMBINATIONS}"
                return document.mistake(("operations", name), rule, "Shorten them")
    return None


def _combinations(entry: KernelEntry) -> Iterator[Choices]:
    lists = {field: values for field in TACTIC_FIELDS if (values := getattr(entry, field))}
    for values in itertools.product(*lists.values()):
        yield Choices(**dict(zip(lists, values, strict=True)))
