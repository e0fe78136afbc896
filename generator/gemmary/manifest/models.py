"""What a manifest may say."""

from functools import cache
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from gemmary.errors import suggest
from gemmary.hardware.architectures import ARCHITECTURES
from gemmary.hardware.elements import ARRAY_ELEMENTS, OPERAND_ELEMENTS
from gemmary.hardware.keywords import MATHS
from gemmary.hardware.layouts import LAYOUTS
from gemmary.hardware.spellings import recognise, squeeze
from gemmary.manifest.limits import MOST_NAMES
from gemmary.manifest.values import (
    ClusterShape,
    Count,
    Identifier,
    Listed,
    OneOf,
    OrElse,
    Text,
    TileShape,
    broken_rule,
)

FORMAT = 1
BUILT_IN_EPILOGUES = {
    "linear_combination": "alpha * acc + beta * c",
    "linear_combination_relu": "relu(alpha * acc + beta * c)",
    "linear_combination_clamp": "clamp(alpha * acc + beta * c, d_min, d_max)",
    "convert": "acc",
}
_SHAPES = OneOf(["scalar", "per_row", "per_column", "matrix"])
_ANCHOR_HOLDERS = ("x-", ".")

OperandElement = Annotated[str, OneOf(OPERAND_ELEMENTS)]
ArrayElement = Annotated[str, OneOf(ARRAY_ELEMENTS.values())]
Transform = Annotated[str, OneOf(["none", "conjugate"])]
LayoutName = Annotated[str, OneOf(LAYOUTS)]


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _as_people_type_it(cls, value: Any) -> Any:
        """Normalises the keys, which may be in any case, and drops fields that have no value."""
        if not isinstance(value := cls._spelt_out(value), dict):
            return value
        known, fields = _field_names(cls), {}
        for key, each in value.items():
            name = known.get(squeeze(str(key)))
            if name in fields:
                raise broken_rule(
                    f"`{key}` is a duplicate key of `{name}`", "Remove one of the two"
                )
            if each is not None or name is None:
                fields[name or key] = each
        return fields

    @classmethod
    def _spelt_out(cls, value: Any) -> Any:
        """Expands the model's short form, if it has one, to a mapping of fields."""
        return value

    @model_serializer(mode="wrap")
    def _as_written(self, dump: SerializerFunctionWrapHandler) -> Any:
        """Dumps only the fields that were given, so that a dump is a manifest."""
        return {name: value for name, value in dump(self).items() if name in self.model_fields_set}


@cache
def _field_names(model: type[Model]) -> dict[str, str]:
    return {squeeze(name): name for name in model.model_fields}


class KernelEntry(Model):
    """How to compute an operation. Lists give every combination; omitted fields are chosen."""

    arch: Listed[Annotated[str, OneOf(ARCHITECTURES)]] = ()
    """The oldest architecture that it is for. Default: the target."""
    op_class: Listed[Annotated[str, OneOf(["tensorop", "simt", "wmma"])]] = ()
    """Which units multiply."""
    mainloop: Listed[Annotated[str, OneOf(["pipelined", "multistage", "warp_specialized"])]] = ()
    """How tiles reach shared memory: through registers, by cp.async, or by TMA for wgmma."""
    tile: Listed[TileShape] = ()
    """The M, N and K that a block takes at a time."""
    warp_tile: Listed[TileShape] = ()
    """A warp's share of the tile, or with warp_specialized a warpgroup's."""
    instruction: Listed[TileShape] = ()
    """The shape of one instruction."""
    cluster: Listed[ClusterShape] = ()
    """How many blocks, along M and N, share their loads."""
    stages: Listed[Count] = ()
    """How many tiles shared memory holds."""
    alignment: Listed[Count] = ()
    """Elements in one load of A or B. Operands that are aligned less are repacked."""
    partitions_k: Listed[Count] = ()
    """Slices of the tile's K among a block's warps, summed inside the block."""
    swizzle: Listed[Annotated[str, OneOf(["grouped", "identity", "horizontal"])]] = ()
    """The order of tiles: in groups, for L2; down M first; or along N first."""
    split_k: Listed[Annotated[str, OneOf(["none", "serial", "parallel", "cluster", "stream"])]] = ()
    """How slices of K, in different blocks, are summed."""
    store: Listed[Annotated[str, OneOf(["staged", "direct"])]] = ()
    """Whether D goes through shared memory, or straight from registers."""


class InputDeclaration(Model):
    """An input of an epilogue. It may be written as its shape alone."""

    shape: Annotated[str, _SHAPES]
    """What it has one value for."""
    element: ArrayElement | None = None
    """Default: D's for an array beside unquantised floats, and otherwise the arithmetic's."""

    @classmethod
    def _spelt_out(cls, value: Any) -> Any:
        return {"shape": value} if isinstance(value, str) else value


class OutputDeclaration(Model):
    """A result of an epilogue, besides D. It may be written as its value alone."""

    value: Text
    """An expression, or a reduction of one."""
    element: ArrayElement | None = None
    """Default: D's for a matrix, and the arithmetic's for a reduction."""

    @classmethod
    def _spelt_out(cls, value: Any) -> Any:
        return {"value": value} if isinstance(value, str | int | float) else value


class EpilogueDeclaration(Model):
    """An epilogue: how D and any other outputs come from `acc`, the complete sum over K."""

    inputs: dict[Identifier, Annotated[InputDeclaration, OrElse(_SHAPES.schema)]] = {}
    """The call's keywords, besides alpha, beta and c."""
    let: dict[Identifier, Text] = {}
    """Named expressions. Each may use those before it."""
    d: Text
    """The expression for D."""
    outputs: dict[Identifier, Annotated[OutputDeclaration, OrElse({"type": "string"})]] = {}
    """Further results, by name."""

    @field_validator(*MOST_NAMES, mode="before")
    @classmethod
    def _is_short(cls, value: Any, info: Any) -> Any:
        if isinstance(value, dict) and len(value) > (most := MOST_NAMES[info.field_name]):
            raise broken_rule(f"it has {len(value)} names, and {most} is the most", "Use fewer")
        return value


@cache
def _built_in(name: str) -> EpilogueDeclaration:
    return EpilogueDeclaration(d=BUILT_IN_EPILOGUES[name])


def _declared(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if (name := recognise(value, BUILT_IN_EPILOGUES)) is None:
        remedy = f"{suggest(value, BUILT_IN_EPILOGUES)}, or put an expression under `d`"
        raise broken_rule(f"`{value}` is not a built-in epilogue", remedy)
    return _built_in(name)


class OperationEntry(Model):
    """An operation: its elements, layouts and epilogue. Lists give every combination."""

    summary: Text = ""
    """Text, for the reference."""
    kind: Annotated[str, OneOf(["gemm", "gemm_complex", "gemm_splitk_parallel"])] = "gemm"
    """A complex element implies gemm_complex. The last makes `split_k: parallel` the default."""
    element: Listed[OperandElement]
    """A's type. Complex types count both parts."""
    element_b: Listed[OperandElement] = ()
    """Default: A's. Signed mixes with unsigned, e4m3 with e5m2, and bytes with 16-bit floats."""
    accumulator: Listed[Annotated[str, OneOf(["f32", "f16", "f64", "s32", "c64", "c128"])]] = ()
    """Default: f32, or what the element needs."""
    output: Listed[ArrayElement] = ()
    """D's type. Default: A's; bf16 for fp8; s32 for integers; c64 for c32; real if `d` is."""
    layout_a: Listed[LayoutName] = ()
    """Default: row."""
    layout_b: Listed[LayoutName] = ()
    """Default: both row and col."""
    layout_d: Listed[LayoutName] = ()
    """Default: row."""
    transform_a: Transform = "none"
    """Applied to A's value."""
    transform_b: Transform = "none"
    """Applied to B's value."""
    math: Listed[Annotated[str, OneOf(MATHS)]] = ()
    """How elements are multiplied. Default: native, or xor_popc for b1."""
    epilogue: Annotated[
        EpilogueDeclaration, BeforeValidator(_declared), OrElse(OneOf(BUILT_IN_EPILOGUES).schema)
    ] = Field(default="linear_combination", validate_default=True)
    """A built-in one, or a declaration."""
    kernels: Listed[KernelEntry] = ()
    """Default: the presets for the element and the target."""


class Manifest(Model):
    """Operations by name. `gemmary.load` takes one as it takes a file."""

    model_config = ConfigDict(json_schema_extra={"patternProperties": {r"^(x-|\.)": {}}})

    format: Count = 1
    """A missing format means 1, for ever."""
    operations: dict[Identifier, OperationEntry]
    """By the names that programs call them by."""

    @classmethod
    def _spelt_out(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {
            key: each for key, each in value.items() if not str(key).startswith(_ANCHOR_HOLDERS)
        }

    @field_validator("format")
    @classmethod
    def _is_known(cls, value: int) -> int:
        if value > FORMAT:
            raise broken_rule(f"this gemmary reads formats up to {FORMAT}", "Upgrade gemmary")
        return value

    @field_validator("operations")
    @classmethod
    def _has_some(cls, value: dict[str, OperationEntry]) -> dict[str, OperationEntry]:
        if not value:
            raise broken_rule("there are no operations", "Add one, such as `gemm: {element: f16}`")
        return value
