"""Reads a bundle of format 1, by writing the contracts and schedules that it lacks.

That format described each program's parameters, and left the launches to the runtime. What it
said through names, such as `fold_total` or `@parts:total`, is read here and nowhere else.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache

from gemmary.bundle import index
from gemmary.bundle.contract import Program
from gemmary.bundle.index import Entry
from gemmary.bundle.records import TACTIC_FIELDS, VARIANT_FIELDS, Kernel, Signature, Tactic, Variant
from gemmary.bundle.schedule import Schedule
from gemmary.catalog.launches import contracts
from gemmary.catalog.launches.copies import Decompose, InPlace, Repack
from gemmary.catalog.launches.parameters import Field, Prototype
from gemmary.catalog.launches.product import Product
from gemmary.catalog.launches.reductions import Reduction, partials_of
from gemmary.catalog.launches.schedules import write_schedule
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.layouts import LAYOUTS

_PARTS = "@parts:"
_PREPARATIONS = {"repack": Repack, "decompose": Decompose}
_TRAITS = {
    "warp_specialized": contracts.warpgroup_traits,
    "multistage": contracts.warp_traits,
    "pipelined": contracts.register_staged_traits,
}


class Decoder(index.Decoder):
    """Makes today's records from an index of format 1."""

    def __init__(self, contents: Entry, read_member: Callable[[str], bytes]) -> None:
        self._contracts = {name: each["contract"] for name, each in contents["programs"].items()}
        self._prototype = cache(self._read_prototype)

    def signature(self, entry: Entry) -> Signature:
        fields = dict(entry)
        fields["columns_per_output"] = fields.pop("halves")
        # A `row` of the user's own only stops an operation from folding, which is safe.
        uses_row = re.search(r"\brow\b", entry["formula"])
        joins_rows = {"per_column", "scalar"} & {*entry["outputs"].values()}
        fields |= {"stores_d": True, "takes_halves": entry["halves"] == 2}
        return Signature(**fields, stacks_rows=not (uses_row or joins_rows))

    def kernel(self, entry: Entry) -> Kernel:
        fields, product = entry["fields"], self._product(entry)
        return contracts.write_kernel(fields["operation"], product, _TRAITS[fields["mainloop"]])

    def schedule(self, entry: Entry) -> Schedule:
        return write_schedule(self._product(entry))

    def _product(self, entry: Entry) -> Product:
        values, helpers = index.kernel_fields(entry), entry["helpers"]
        variant = Variant(*(values[name] for name in VARIANT_FIELDS))
        contract, prototype = self._contracts[entry["program"]], self._prototype(entry["program"])
        reductions = tuple(self._reductions(contract, helpers))
        elements = {"a": variant.element, "b": variant.element_b, "out": variant.output}
        for field in prototype.fields:
            if field.name in (f"{field.operand}_input", f"{field.operand}_output"):
                elements[field.operand] = field.element
        elements |= {each.output: each.folds[-1].field("joined").element for each in reductions}
        reduce, (height, width) = helpers.get("reduce"), contract["piece"]
        return Product(
            variant,
            Tactic(**{name: values[name] for name in TACTIC_FIELDS if name in values}),
            prototype,
            transposed=not LAYOUTS[variant.layout_d].along_rows and contract["halves"] == 1,
            elements=elements,
            sums=contract["halves"],
            ranges=contract["halves"],
            piece_width=width,
            slots=(f"ceil_div(m, {height})", f"ceil_div(n, {width})"),
            sum_registers=contract["sum_registers"],
            epilogue_instructions=contract["effort"],
            preparations=(self._preparation(helpers, "a"), self._preparation(helpers, "b")),
            reduce=reduce and self._prototype(reduce),
            strip_width=self._contracts[reduce]["piece"][1] if reduce else 0,
            reductions=reductions,
            plane_copies={
                int(purpose.removeprefix("copy_planes_")) // 8: self._prototype(name)
                for purpose, name in helpers.items()
                if purpose.startswith("copy_planes_")
            },
        )

    def _preparation(self, helpers: Mapping[str, str], operand: str) -> InPlace:
        if (name := helpers.get(f"repack_{operand}")) is None:
            return InPlace()
        return _PREPARATIONS[self._contracts[name]["role"]](self._prototype(name))

    def _reductions(self, contract: Entry, helpers: Mapping[str, str]) -> Iterator[Reduction]:
        for field in contract["fields"]:
            if field["reduces_to"]:
                output = field["operand"].removeprefix(_PARTS)
                purposes = (f"prefold_{output}", f"fold_{output}")
                folds = tuple(self._prototype(helpers[p]) for p in purposes if p in helpers)
                size = ELEMENTS[field["element"]].size
                yield Reduction(output, field["reduces_to"], size, folds, has_lone_warps=False)

    def _read_prototype(self, name: str) -> Prototype:
        contract = self._contracts[name]
        program = Program(
            name,
            contract["parameter_bytes"],
            contract["threads"],
            contract["shared_bytes"],
            dependent_launch=contract["starts_early"],
            persistent=contract["grid"] == "persistent",
        )
        return Prototype(program, tuple(map(_field, contract["fields"])))


def _field(entry: Entry) -> Field:
    field = Field(**{name: entry[name] for name in Field._fields})._replace(box=tuple(entry["box"]))
    if entry["reduces_to"]:
        return field._replace(operand=partials_of(field.operand.removeprefix(_PARTS)))
    return field
