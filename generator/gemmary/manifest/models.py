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

from gemmary.bundle.records import TRIANGLES
from gemmary.errors import suggest
from gemmary.hardware.architectures import ARCHITECTURES
from gemmary.hardware.elements import ARRAY_ELEMENTS, OPERAND_ELEMENTS, WEIGHT_ELEMENTS
from gemmary.hardware.keywords import MATHS
from gemmary.hardware.layouts import LAYOUTS
from gemmary.hardware.spellings import recognise, squeeze
from gemmary.manifest.limits import MOST_NAMES
from gemmary.manifest.values import (
    BLOCK_SCHEMA,
    BlockShape,
    ClusterShape,
    Count,
    Identifier,
    Listed,
    OneOf,
    OrElse,
    Switch,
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
InputElement = Annotated[str, OneOf(ARRAY_ELEMENTS.values())]
ResultElement = Annotated[str, OneOf(e for e in ARRAY_ELEMENTS.values() if e != "s64")]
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


# The reference shows each field's docstring, and what follows "Default:" as its default. Together,
# the examples make one valid manifest.
class KernelEntry(Model):
    """An entry that says how to compute an operation. Any field may be left out."""

    arch: Listed[Annotated[str, OneOf(ARCHITECTURES)]] = ()
    """The oldest architecture that the kernel is for. A card's name, such as `A100`, also works.
    Default: the architecture that is being built."""
    op_class: Listed[Annotated[str, OneOf(["tensorop", "simt", "wmma"])]] = ()
    """The units that multiply: tensor cores, the ordinary SIMT units, or tensor cores through wmma.
    Default: `tensorop` if it can multiply these elements, and otherwise `simt`."""
    mainloop: Listed[Annotated[str, OneOf(["pipelined", "multistage", "warp_specialized"])]] = ()
    """How tiles reach shared memory: through registers, by cp.async, or by TMA for wgmma.
    Default: the first of `warp_specialized`, `multistage` and `pipelined` that suits the rest."""
    tile: Listed[TileShape] = Field(default=(), examples=["128x256x64"])
    """The M, N and K that a block takes at a time.
    Default: two or four warp tiles, if `warp_tile` is given. Otherwise it is the largest that fits,
    from an M and N of 128 by 256 in `warp_specialized`, or of 128 by 128 in the other mainloops."""
    warp_tile: Listed[TileShape] = Field(default=(), examples=["64x256x64"])
    """A warp's share of the tile. In `warp_specialized`, it is a warpgroup's share.
    Default: half of the tile's M in `warp_specialized`, or a quarter of the tile in the other
    mainloops. The tile is cut in another way where that does not fit."""
    instruction: Listed[TileShape] = Field(default=(), examples=["64x256x16"])
    """The M, N and K of one multiply instruction.
    Default: the wgmma that is as wide as the warp tile, in `warp_specialized`. In the other
    mainloops it is the fastest instruction that the architecture has for these elements."""
    cluster: Listed[ClusterShape] = Field(default=(), examples=["2x1"])
    """How many blocks, along M and along N, share their loads. It needs `warp_specialized`.
    Default: `1x1`."""
    stages: Listed[Count] = Field(default=(), examples=[4])
    """How many steps of K shared memory holds at once.
    Default: 2 in `pipelined`, 3 in `multistage`, and as many as fit in `warp_specialized`."""
    alignment: Listed[Count] = Field(default=(), examples=[8])
    """How many elements one load of A or B takes. An operand that is aligned less is copied first.
    Default: as many as fill 16 bytes, or one run of an interleaved layout if that is shorter."""
    partitions_k: Listed[Count] = Field(default=(), examples=[1])
    """Into how many parts a block's warps cut the tile's K. The block adds the parts up itself.
    Default: the tile's K divided by the warp tile's, which is 1 unless you give both."""
    swizzle: Listed[Annotated[str, OneOf(["grouped", "identity", "horizontal"])]] = ()
    """The order in which blocks take tiles: in groups that share L2, down M, or along N.
    Default: `grouped`."""
    split_k: Listed[Annotated[str, OneOf(["none", "serial", "parallel", "cluster", "stream"])]] = ()
    """How the partial sums are added up when different blocks take slices of K.
    Default: `none`. It is `parallel` if the operation's `kind` is `gemm_splitk_parallel`."""
    store: Listed[Annotated[str, OneOf(["staged", "direct"])]] = ()
    """Whether D is written through shared memory, or straight from registers. It has no effect
    on an operation with no `d`.
    Default: `staged`. It is `direct` for complex elements in `warp_specialized`."""
    operands: Listed[Annotated[str, OneOf(["straight", "swapped"])]] = ()
    """Whether wgmma takes A or B as its first operand. With `swapped` it takes B, which lets the
    tile's height be fitted to any m. Default: `straight`."""


class InputDeclaration(Model):
    """An input of an epilogue. It may be written as its shape alone."""

    shape: Annotated[str, _SHAPES]
    """Whether it is one number, or has a value for each row, each column or each element of D."""
    element: InputElement | None = None
    """The type of its values. Default: D's type for an array, if A and D are floats of 16 bits or
    more. Otherwise it is the type of the epilogue's arithmetic, which is usually `f32`."""

    @classmethod
    def _spelt_out(cls, value: Any) -> Any:
        return {"shape": value} if isinstance(value, str) else value


class OutputDeclaration(Model):
    """A result of an epilogue, besides D. It may be written as its value alone."""

    value: Text = Field(examples=["row_max(z)"])
    """An expression, or a reduction of one."""
    element: ResultElement | None = None
    """The type of its values. Default: D's type for a matrix, and `s32` for an index. For any other
    reduction it is the type of the epilogue's arithmetic, which is usually `f32`."""

    @classmethod
    def _spelt_out(cls, value: Any) -> Any:
        return {"value": value} if isinstance(value, str | int | float) else value


class EpilogueDeclaration(Model):
    """An epilogue: how D and any other outputs come from `acc`, the complete sum over K."""

    inputs: dict[Identifier, Annotated[InputDeclaration, OrElse(_SHAPES.schema)]] = Field(
        default={}, examples=[{"bias": "per_column"}]
    )
    """The arrays and numbers that a call passes by keyword.
    Default: none, besides `alpha`, `beta` and `c`, which need no declaring."""
    let: dict[Identifier, Text] = Field(default={}, examples=[{"z": "acc + bias"}])
    """Named expressions, each of which may use those before it. Default: none."""
    d: Text | None = Field(default=None, examples=["relu(z)"])
    """The expression whose value is stored in D.
    Default: none, so that there is no D and a call returns only the `outputs`."""
    outputs: dict[Identifier, Annotated[OutputDeclaration, OrElse({"type": "string"})]] = Field(
        default={}, examples=[{"peak": "row_max(z)"}]
    )
    """Further results that a call returns, by name. Default: none."""

    @field_validator(*MOST_NAMES, mode="before")
    @classmethod
    def _is_short(cls, value: Any, info: Any) -> Any:
        if isinstance(value, dict) and len(value) > (most := MOST_NAMES[info.field_name]):
            raise broken_rule(f"it has {len(value)} names, and {most} is the most", "Use fewer")
        return value

    @model_validator(mode="after")
    def _has_a_result(self) -> "EpilogueDeclaration":
        if self.d is None and not self.outputs:
            raise broken_rule("it has neither `d` nor `outputs`", "Add one, as in `d: relu(acc)`")
        return self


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


class ScaleDeclaration(Model):
    """How the codes of a quantised matrix are scaled. It may be written as its block alone."""

    block: BlockShape = Field(examples=["128x1"])
    """The rows and columns of the matrix that share a scale, such as `128x1`. A side may be `all`,
    and `per_row`, `per_column` and `per_tensor` name the usual such blocks."""
    zero_point: Switch = False
    """Whether each block also has a zero point, which is taken from its codes. Default: `false`."""
    element: Listed[Annotated[str, OneOf(["f32", "bf16", "f16"])]] = ()
    """The type of the scales. Default: all three for codes of four bits, and otherwise `f32`."""

    @classmethod
    def _spelt_out(cls, value: Any) -> Any:
        return {"block": value} if isinstance(value, str | int) else value


Scaled = Annotated[ScaleDeclaration, OrElse(BLOCK_SCHEMA)] | None


class OperationEntry(Model):
    """An operation, which says what is computed: its elements, its layouts and its epilogue."""

    summary: Text = Field(default="", examples=["A linear layer and ReLU."])
    """A description in plain text, which the reference shows. Default: none."""
    kind: Annotated[
        str, OneOf(["gemm", "gemm_complex", "gemm_splitk_parallel", "gemm_grouped"])
    ] = "gemm"
    """CUTLASS's name for the kind of product. With `gemm_splitk_parallel`, kernels default to
    `split_k: parallel`. A call of a `gemm_grouped` takes `offsets`, which cut it into groups.
    Default: `gemm`, or `gemm_complex` if the element is complex."""
    cuts: Listed[Annotated[str, OneOf(["rows", "k"])]] = ()
    """What the groups of a `gemm_grouped` may cut: A's `rows`, for a B with an axis of groups, or
    `k`, for a B with none. Default: both, or `rows` if A or B has scales or is packed."""
    element: Listed[OperandElement] = Field(examples=["f16"])
    """The type of A's elements. A complex type's name counts the bits of both its parts."""
    element_b: Listed[Annotated[str, OneOf([*OPERAND_ELEMENTS, *WEIGHT_ELEMENTS])]] = ()
    """The type of B's elements. Signed integers mix with unsigned ones, `e4m3` with `e5m2`, and
    8-bit integers with 16-bit floats. With `scale_b`, so does every type of four or eight bits.
    Default: the same as `element`."""
    scale_a: Scaled = None
    """The scales of an 8-bit A, which a call then gives as a `Quantized`. Default: none."""
    scale_b: Scaled = None
    """The scales of B, which a call then gives as a `Quantized`. Default: none."""
    scale_d: Scaled = None
    """The scales with which D is rounded to `e4m3`, `e5m2` or `s8`. A call then returns it as a
    `Quantized`, which can be the next product's A. Default: none."""
    accumulator: Listed[Annotated[str, OneOf(["f32", "f16", "f64", "s32", "c64", "c128"])]] = ()
    """The type in which the products are summed. Default: `f32` for floats up to `f32`, `s32` for
    integers with no scales, and `c64` for `c32`. `f64`, `c64` and `c128` are summed in their own
    type."""
    output: Listed[ResultElement] = ()
    """The type of D's elements. Default: the same as `element`, except that fp8 gives `bf16`,
    integers give `s32`, `c32` gives `c64`, and an integer by a float gives that float. A complex
    product whose `d` is real gives a real type. An integer product with no `d` gives `f32` if any
    of its terms is real. Scaled integers give `bf16`, and `scale_d` gives `e4m3`."""
    layout_a: Listed[LayoutName] = ()
    """How A lies in memory. Default: `row`."""
    layout_b: Listed[LayoutName] = ()
    """How B lies in memory. The transpose of a row-major weight is `col`.
    Default: both `row` and `col`, or `col` if A or B has scales."""
    layout_d: Listed[LayoutName] = ()
    """How D lies in memory. Default: `row`."""
    transform_a: Transform = "none"
    """Whether a complex A is conjugated before it is multiplied. Default: `none`."""
    transform_b: Transform = "none"
    """Whether a complex B is conjugated before it is multiplied. Default: `none`."""
    triangle: Annotated[str, OneOf(TRIANGLES)] | None = None
    """The half of a square D that is computed, with the diagonal. `lower` and `upper` leave the
    rest of `out` alone, and zero in a new array. `mirrored` computes the lower half, and stores its
    conjugate transpose too, with a real diagonal. Default: none, for all of D."""
    math: Listed[Annotated[str, OneOf(MATHS)]] = ()
    """How the elements are multiplied. Some modes trade accuracy for speed.
    Default: `native`, or `xor_popc` for `b1`."""
    epilogue: Annotated[
        EpilogueDeclaration, BeforeValidator(_declared), OrElse(OneOf(BUILT_IN_EPILOGUES).schema)
    ] = Field(default="linear_combination", validate_default=True)
    """What is done to the sums before they are stored. It is the name of a built-in epilogue, or a
    declaration of your own. Default: `linear_combination`."""
    kernels: Listed[KernelEntry] = ()
    """The kernels among which a call chooses. Default: the presets for the element and the
    architecture, which are the kernels of the stock `gemm`, and can all split K."""
    gradients: Switch = False
    """Whether a bundle also holds the kernels of the backward pass, and so trains with no compiler.
    Default: `false`."""


class Manifest(Model):
    """A whole manifest of operations. `gemmary.load` takes it as it takes a file."""

    model_config = ConfigDict(json_schema_extra={"patternProperties": {r"^(x-|\.)": {}}})

    format: Count = Field(default=1, examples=[1])
    """The version of the manifest language. Default: 1, in every release."""
    operations: dict[Identifier, OperationEntry]
    """The operations, under the names by which programs call them."""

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
