"""What a manifest may say."""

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
from gemmary.hardware.elements import ARRAY_ELEMENTS, ELEMENTS
from gemmary.hardware.layouts import LAYOUTS
from gemmary.hardware.spellings import recognise
from gemmary.manifest.values import (
    ClusterShape,
    Count,
    Identifier,
    Listed,
    Text,
    TileShape,
    broken_rule,
    one_of,
)

FORMAT = 1
MATHS = ("native", "tf32", "split", "3m", "fast_accum", "xor_popc", "and_popc")
BUILT_IN_EPILOGUES = {
    "linear_combination": "alpha * acc + beta * c",
    "linear_combination_relu": "relu(alpha * acc + beta * c)",
    "linear_combination_clamp": "clamp(alpha * acc + beta * c, d_min, d_max)",
    "convert": "acc",
}

OperandElement = Annotated[str, one_of(name for name in ELEMENTS if name != "s32")]
ArrayElement = Annotated[str, one_of(ARRAY_ELEMENTS.values())]
Transform = Annotated[str, one_of(["none", "conjugate"])]
LayoutName = Annotated[str, one_of(LAYOUTS)]


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_serializer(mode="wrap")
    def _as_written(self, dump: SerializerFunctionWrapHandler) -> Any:
        """A field that was left out stays out, so that a dump is a manifest."""
        return {name: value for name, value in dump(self).items() if name in self.model_fields_set}


class KernelEntry(Model):
    """How to compute an operation. Lists multiply, and whatever is left out is chosen to fit."""

    arch: Listed[Annotated[str, one_of(ARCHITECTURES)]] = ()
    op_class: Listed[Annotated[str, one_of(["tensorop", "simt", "wmma"])]] = ()
    mainloop: Listed[Annotated[str, one_of(["pipelined", "multistage", "warp_specialized"])]] = ()
    tile: Listed[TileShape] = ()
    warp_tile: Listed[TileShape] = ()
    instruction: Listed[TileShape] = ()
    cluster: Listed[ClusterShape] = ()
    stages: Listed[Count] = ()
    alignment: Listed[Count] = ()
    partitions_k: Listed[Count] = ()
    swizzle: Listed[Annotated[str, one_of(["identity", "horizontal", "grouped"])]] = ()
    split_k: Listed[
        Annotated[str, one_of(["none", "serial", "parallel", "cluster", "stream"])]
    ] = ()
    store: Listed[Annotated[str, one_of(["staged", "direct"])]] = ()


class InputDeclaration(Model):
    shape: Annotated[str, one_of(["scalar", "per_row", "per_column", "matrix"])]
    element: ArrayElement | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_shape_alone(cls, value: Any) -> Any:
        return {"shape": value} if isinstance(value, str) else value


class OutputDeclaration(Model):
    value: Text
    element: ArrayElement | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_value_alone(cls, value: Any) -> Any:
        return {"value": value} if isinstance(value, str | int | float) else value


class EpilogueDeclaration(Model):
    inputs: dict[Identifier, InputDeclaration] = {}
    let: dict[Identifier, Text] = {}
    d: Text
    outputs: dict[Identifier, OutputDeclaration] = {}


def _declared(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if (name := recognise(value, BUILT_IN_EPILOGUES)) is None:
        remedy = f"{suggest(value, BUILT_IN_EPILOGUES)}, or put an expression under `d`"
        raise broken_rule(f"`{value}` is not a built-in epilogue", remedy)
    return {"d": BUILT_IN_EPILOGUES[name]}


class OperationEntry(Model):
    """What is computed. Lists multiply."""

    summary: Text = ""
    kind: Annotated[str, one_of(["gemm", "gemm_complex", "gemm_splitk_parallel"])] = "gemm"
    element: Listed[OperandElement]
    element_b: Listed[OperandElement] = ()
    accumulator: Listed[Annotated[str, one_of(["f32", "f16", "f64", "s32", "c64", "c128"])]] = ()
    output: Listed[ArrayElement] = ()
    layout_a: Listed[LayoutName] = ()
    layout_b: Listed[LayoutName] = ()
    layout_d: Listed[LayoutName] = ()
    transform_a: Transform = "none"
    transform_b: Transform = "none"
    math: Listed[Annotated[str, one_of(MATHS)]] = ()
    epilogue: Annotated[EpilogueDeclaration, BeforeValidator(_declared)] = Field(
        default="linear_combination",
        validate_default=True,
    )
    kernels: Listed[KernelEntry] = ()


class Manifest(Model):
    """Operations by name. `gemmary.load` takes one as it takes a file."""

    format: Count = 1
    operations: dict[Identifier, OperationEntry]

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
