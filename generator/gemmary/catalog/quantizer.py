"""The catalog of `gemmary.quantize`: one operation that has no product, and only rounds."""

from gemmary.bundle.records import Kernel, Signature, Variant
from gemmary.bundle.schedule import Schedule
from gemmary.catalog.catalog import Catalog
from gemmary.catalog.launches.tensors import operand
from gemmary.catalog.launches.writer import Writer
from gemmary.catalog.pointwise import lone_kernel
from gemmary.catalog.rounding import draw_rounding
from gemmary.hardware.scales import Scale, companion_elements

OPERATION = "quantize"


class Quantizer(Catalog):
    """D is the codes of the input `value`. A product of nothing gives it its shape."""

    def __init__(self, source: str, element: str, scale: Scale) -> None:
        super().__init__(())
        rounding, blueprint = draw_rounding(source, element, scale)
        writer, program = Writer(), rounding.prototype.program
        rounding.write(writer, operand("value", rounding.value_size, "m", "n"))
        self._schedule = writer.schedule({})

        variant = Variant(source, source, "f32", element, "row", "row", "row", "native")
        elements = dict.fromkeys(("a", "b", "value"), source) | {"out": element}
        elements |= {f"out.{n}": each for n, each in companion_elements(element, scale).items()}
        self._kernel = lone_kernel(OPERATION, variant, program, elements, width=program.threads)
        self._keep(program.name, OPERATION, [blueprint])
        self.signatures[OPERATION] = Signature(
            OPERATION,
            summary="",
            kind="gemm",
            elements=(source,),
            formula="d = value",
            columns_per_output=1,
            inputs={"value": "matrix"},
            outputs={},
            symmetric=False,
            stacks_rows=True,
            conjugates=(),
            stores_d=True,
            takes_halves=False,
            blocks={"out": (scale.block, scale.zero_point)},
        )

    def schedule(self, kernel: Kernel) -> Schedule:
        return self._schedule

    def origin(self, program: str) -> str:
        return f"gemmary.{OPERATION}"

    def _listed(self, operation: str, target: str) -> dict[str, Kernel]:
        return {self._kernel.name: self._kernel}
