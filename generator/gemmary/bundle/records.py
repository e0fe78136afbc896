"""Operations and kernels, as a bundle stores them and the runtime reads them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from gemmary.bundle.contract import Contract
from gemmary.hardware.coords import GemmCoord, MatrixCoord
from gemmary.hardware.scales import Block, Scale


@dataclass(frozen=True)
class Variant:
    """One combination of an operation's listed fields."""

    element: str
    element_b: str
    accumulator: str
    output: str
    layout_a: str
    layout_b: str
    layout_d: str
    math: str
    scale_a: Scale | None = field(default=None, kw_only=True)
    scale_b: Scale | None = field(default=None, kw_only=True)
    scale_d: Scale | None = field(default=None, kw_only=True)
    cuts: str | None = field(default=None, kw_only=True)
    triangle: str | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Tactic:
    """One combination of a kernel entry's fields, with nothing left out."""

    arch: str
    op_class: str
    mainloop: str
    tile: GemmCoord
    warp_tile: GemmCoord
    instruction: GemmCoord
    cluster: MatrixCoord
    stages: int
    alignment: int
    partitions_k: int
    swizzle: str
    split_k: str
    store: str
    operands: str = field(default="straight", kw_only=True)


SCALE_FIELDS = ("scale_a", "scale_b", "scale_d")
OPTIONAL_FIELDS = (*SCALE_FIELDS, "cuts", "triangle")
"""Those that most variants lack, and that no keyword chooses."""
VARIANT_FIELDS = tuple(each.name for each in fields(Variant) if each.name not in OPTIONAL_FIELDS)
"""Those that a call can choose by keyword."""
TACTIC_FIELDS = tuple(each.name for each in fields(Tactic))

MIRRORED = "mirrored"
TRIANGLES = ("lower", "upper", MIRRORED)

GROUPED = "gemm_grouped"
INDICES = ("offsets", "gather", "scatter")
"""The keywords that an operation of that kind also takes."""


@dataclass(frozen=True)
class Kernel(Tactic, Variant):
    """One way to compute one variant of an operation."""

    name: str
    operation: str
    _contract: Contract = field(repr=False, hash=False)

    def to_dict(self) -> dict[str, Any]:
        """Its name and fields, spelt as in a manifest."""
        names = ("name", "operation", *VARIANT_FIELDS, *OPTIONAL_FIELDS, *TACTIC_FIELDS)
        values = {name: v for name in names if (v := getattr(self, name)) is not None}
        return {name: v if isinstance(v, int) else str(v) for name, v in values.items()}


def variant_of(kernel: Variant) -> Variant:
    """Without a kernel's other fields."""
    return Variant(**{each.name: getattr(kernel, each.name) for each in fields(Variant)})


def is_scaled(variant: Variant) -> bool:
    """Whether A or B has scales."""
    return bool(variant.scale_a or variant.scale_b)


def scales_along_k(variant: Variant) -> bool:
    """Whether the scales of A or of B vary along K."""
    a, b = variant.scale_a, variant.scale_b
    return bool((a and a.block[1]) or (b and b.block[0]))


def is_promoted(variant: Variant) -> bool:
    """Whether its sums leave the tensor cores in runs of K, to be scaled or to keep their bits."""
    is_fp8 = variant.element in ("e4m3", "e5m2")
    return (is_fp8 and variant.math != "fast_accum") or scales_along_k(variant)


def is_paired(variant: Variant) -> bool:
    """Whether `math: split` makes each of its values a pair of narrower floats."""
    return variant.math == "split" and variant.element in ("f32", "c64")


def as_multiplied(variant: Variant, op_class: str | None) -> Variant:
    """Pairs are for tensor cores. Without those, `math: split` is the native product."""
    return replace(variant, math="native") if is_paired(variant) and op_class == "simt" else variant


def has_residues(variant: Variant) -> bool:
    """Whether `math: split` may make its values residues, and is otherwise the native product."""
    return variant.math == "split" and not is_paired(variant)


def contract_of(kernel: Kernel) -> Contract:
    """A kernel's contract, which is no part of the record that users see."""
    return kernel._contract


@dataclass(frozen=True)
class Signature:
    """What an operation computes, whichever kernel does it."""

    name: str
    summary: str
    kind: str
    elements: Sequence[str]
    formula: str
    """Its epilogue, in the manifest's language: `name = expression`, joined by semicolons."""
    columns_per_output: int
    """How many of B's columns go into each of D's."""
    inputs: Mapping[str, str]
    """The shape of each epilogue input, by name. A `table` is any matrix, and is read by index."""
    outputs: Mapping[str, str]
    """The shape of each output besides D."""
    symmetric: bool
    """Whether the epilogue also suits the transposed problem."""
    stacks_rows: bool
    """Whether a batch of A's matrices, stacked as one, gives the same results stacked."""
    conjugates: Sequence[str]
    """Which of `a` and `b` it conjugates."""
    stores_d: bool
    takes_halves: bool
    """Whether a real B may be two arrays, its left and its right half."""
    blocks: Mapping[str, tuple[Block, bool]] = field(default_factory=dict)
    """For each of `a`, `b` and `out` that is quantised: its block, and if it has zero points."""
    indices: Sequence[str] = ()
    """The vectors of s32 or s64 that it takes. A call must give the first."""
    triangle: str | None = None

    @property
    def is_grouped(self) -> bool:
        return self.kind == GROUPED

    @property
    def results(self) -> Mapping[str, str]:
        """The shape of any D, as `out`, and of each other output."""
        return {"out": "matrix", **self.outputs} if self.stores_d else self.outputs

    @property
    def halved(self) -> list[str]:
        """The results of which it writes only a triangle."""
        matrices = [name for name, shape in self.results.items() if shape == "matrix"]
        return [] if self.triangle in (None, MIRRORED) else matrices

    def returned(self, results: Mapping[str, Any]) -> Any:
        """What a call gives its caller, from those results by name."""
        outputs = {name: results[name] for name in self.outputs}
        if not self.stores_d:
            return outputs
        return (results["out"], outputs) if outputs else results["out"]

    def by_name(self, returned: Any) -> dict[str, Any]:
        """The results in what a call gave its caller."""
        if not self.stores_d:
            return dict(returned)
        return {"out": returned[0], **returned[1]} if self.outputs else {"out": returned}

    def kind_of(self, operand: str) -> str:
        """The shape of an input or output. A, B and D are each a `matrix`."""
        return self.inputs.get(operand) or self.outputs.get(operand, "matrix")
