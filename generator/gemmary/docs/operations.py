"""What an operation's page says."""

from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from markupsafe import Markup

from gemmary.bundle.records import (
    OPTIONAL_FIELDS,
    TACTIC_FIELDS,
    VARIANT_FIELDS,
    Kernel,
    Signature,
    contract_of,
)
from gemmary.catalog.catalog import Catalog
from gemmary.docs.formulas import formulas_of, gradients_of
from gemmary.errors import Status
from gemmary.hardware.architectures import DEFAULT_TARGET
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.layouts import LAYOUTS
from gemmary.hardware.scales import Scale, block_argument, block_text
from gemmary.library import python_signature
from gemmary.manifest.document import MANIFESTS_FOLDER, Document

_AXES = {"scalar": "", "per_row": "m", "per_column": "n", "matrix": "m, n"}
_LEADING_COLUMNS = ("element", "math", "layout_a", "layout_b")


class Operand(NamedTuple):
    name: str
    shape: str
    elements: list[str]
    layouts: list[str]


def describe_operation(
    catalog: Catalog, name: str, kernels: Sequence[Kernel], targets: Sequence[str]
) -> dict[str, Any]:
    signature, home = catalog.signatures[name], catalog.homes[name]
    optional = [field for field in OPTIONAL_FIELDS if getattr(kernels[0], field)]
    fields = (*VARIANT_FIELDS, *optional, *TACTIC_FIELDS)
    values = {field: _distinct(getattr(k, field) for k in kernels) for field in fields}
    return {
        "signature": signature,
        "python": f"{name}{python_signature(signature)}",
        "formulas": map(Markup, formulas_of(catalog.epilogues[name])),
        "gradients": gradients_of(catalog.epilogues[name], kernels),
        "operands": _operands(signature, kernels, values),
        "example": example(home, signature, kernels[0], targets[0]),
        "file": (catalog.documents.index(home), home.path.name),
        "source": home.source_of(name),
        "statuses": _statuses(signature, values, targets),
        "kernels": kernels,
        "common": {field: each[0] for field, each in values.items() if len(each) == 1},
        "columns": _telling_first(kernels, [f for f, each in values.items() if len(each) > 1]),
    }


def _telling_first(kernels: Sequence[Kernel], fields: Sequence[str]) -> list[str]:
    """The kernel table's columns after the tile, each chosen to tell the most rows apart."""
    columns = ["tile", *(field for field in _LEADING_COLUMNS if field in fields)]

    def distinct_rows(field: str) -> int:
        return len(set(map(attrgetter(*columns, field), kernels)))

    while others := [field for field in fields if field not in columns]:
        # Among equals, a kernel's own fields say more than its operation's, which are listed first.
        columns.append(max(reversed(others), key=distinct_rows))
    return columns[1:]


def example(home: Document, signature: Signature, kernel: Kernel, target: str) -> str:
    """A runnable call of the operation's first variant, on the emulator."""
    elements = contract_of(kernel).elements

    def ones(name: str, axes: str, layout: str = "row") -> str:
        element, shape = ELEMENTS[elements[name]], f"({axes})" if "," in axes else axes
        if element.name == "c32":
            return f"(np.ones({shape}, np.float16), np.zeros({shape}, np.float16))"
        module = element.dtype.type.__module__.replace("numpy", "np")
        array = f"np.ones({shape}, {module}.{element.array_name})"
        if element.per_byte > 1 or LAYOUTS[layout].interleave > 1:
            return f'gemmary.pack({array}, "{element.name}", "{layout}")'
        is_transposed = layout == "col" and axes.count(",") < 2
        return f'{array[:-1]}, order="F")' if is_transposed else array

    def factor(name: str, axes: str, layout: str, scale: Scale | None) -> str:
        return _quantised(axes, elements[name], scale) if scale else ones(name, axes, layout)

    sides_of_b = "k, n" if signature.columns_per_output == 1 else "k, 2 * n"
    sides_of_b = f"2, {sides_of_b}" if kernel.cuts == "rows" else sides_of_b
    lines = [
        f"m, n, k = 32, {32 if kernel.triangle else 24}, 64",
        f"a = {factor('a', 'm, k', kernel.layout_a, kernel.scale_a)}",
        f"b = {factor('b', sides_of_b, kernel.layout_b, kernel.scale_b)}",
    ]
    keywords = "\n    offsets=np.array([10, 32])," if kernel.cuts else ""
    for name, shape in signature.inputs.items():
        layout = kernel.layout_d if shape == "matrix" else "row"
        keywords += f"\n    {name}={2 if shape == 'scalar' else ones(name, _AXES[shape], layout)},"
    results = ", ".join(["d"] * signature.stores_d + ["outputs"] * bool(signature.outputs))
    check = f"list(outputs) == {[*signature.outputs]}"
    if signature.stores_d:
        check = f"d.shape == {'(2, m, n)' if kernel.cuts == 'k' else '(m, n)'}"
    lines.append(
        f"{results} = operation(" + (f"\n    a,\n    b,{keywords}\n)" if keywords else "a, b)")
    )
    file = "" if home.path.parent == MANIFESTS_FOLDER else f"{home.path.name!r}, "
    device = "emulator" if target == DEFAULT_TARGET else f"emulator:{target}"
    opening = [
        "import numpy as np\nimport gemmary\n\n# Leave out the device to run on a GPU.",
        f'operation = gemmary.load({file}device="{device}")["{signature.name}"]\n',
    ]
    if any("ml_dtypes." in line for line in lines):
        opening.insert(0, "import ml_dtypes")
    return "\n".join([*opening, *lines, f"assert {check}\n"])


def _quantised(axes: str, element: str, scale: Scale) -> str:
    """The code that makes such an operand."""
    kind, block = ELEMENTS[scale.element], block_argument(scale.block)
    module = kind.dtype.type.__module__.replace("numpy", "np")
    keywords = f"block={block}, zero_point={scale.zero_point}"
    if ELEMENTS[element].lowest == 0 and not scale.zero_point:
        # `quantize` gives all unsigned codes zero points.
        counts = f"[-(-side // (each or side)) for side, each in zip(({axes}), {block})]"
        arrays = f"np.ones(({axes}), np.uint8),\n    np.ones({counts}, {module}.{kind.array_name})"
        return f'gemmary.Quantized(\n    {arrays},\n    "{element}",\n    {block},\n)'
    values = f"np.ones(({axes}), {module}.{kind.array_name})"
    return f'gemmary.quantize(\n    {values}, "{element}", {keywords}, device="emulator"\n)'


def _distinct(values: Iterable[object]) -> list[str]:
    return list(dict.fromkeys(map(str, values)))


def _operands(
    signature: Signature, kernels: Sequence[Kernel], values: Mapping[str, list[str]]
) -> list[Operand]:
    axes = {"a": "m, k", "b": "k, n" if signature.columns_per_output == 1 else "k, 2n"}
    kinds = {**signature.inputs, **signature.results}
    axes |= {name: _AXES[kind] for name, kind in kinds.items()}
    layouts = {name: values["layout_d"] for name, kind in kinds.items() if kind == "matrix"}
    layouts |= {"a": values["layout_a"], "b": values["layout_b"]}
    for name, (block, has_zero_points) in signature.blocks.items():
        zero_points = ", with zero points" if has_zero_points else ""
        layouts[name] = [f"Quantized {block_text(block)}{zero_points}"]
    elements = [contract_of(kernel).elements for kernel in kernels]

    def shape(name: str) -> str:
        if not axes[name] and name not in signature.outputs:
            return "a number"
        leading = [_leading_axes(cuts, name, axes[name]) for cuts in values.get("cuts", [""])]
        return " or ".join(
            _distinct(f"({each}{axes[name]})".replace(", )", ")") for each in leading)
        )

    operands = [
        Operand(
            name, shape(name), _distinct(each[name] for each in elements), layouts.get(name, [])
        )
        for name in axes
    ]
    lengths = " or ".join("(k)" if each == "k" else "(m)" for each in values.get("cuts", ()))
    return operands + [
        Operand(name, "(groups)" if name == "offsets" else lengths, ["s32", "s64"], [])
        for name in signature.indices
    ]


def _leading_axes(cuts: str, name: str, axes: str) -> str:
    if not cuts:
        return "..., "
    # The groups share whatever runs along the side that they cut.
    is_shared = name in ("a", "b") if cuts == "k" else axes.startswith("m")
    return "" if is_shared else "groups, "


def _statuses(
    signature: Signature, values: Mapping[str, list[str]], targets: Sequence[str]
) -> dict[str, str]:
    """What causes each `Status` for this operation."""
    layouts = [name for field in ("layout_a", "layout_b", "layout_d") for name in values[field]]
    is_interleaved = any(LAYOUTS[name].interleave > 1 for name in layouts)
    slices = {"none": "above 1", "cluster": "above 8"}
    too_many = [slices.get(mode) for mode in values["split_k"]]
    causes = {
        Status.SUCCESS: "The call would run.",
        Status.INVALID_PROBLEM: "The shapes disagree, "
        + ("B has an odd number of columns, " if signature.columns_per_output == 2 else "")
        + ("D is not square, " if signature.triangle else "")
        + "an input is missing or unknown, or a result is read-only or overlaps an operand.",
        Status.INVALID_DATA_TYPE: "An operand's element"
        + (", its block or its scales' element" if signature.blocks else "")
        + " is not one of those above.",
        Status.INVALID_LAYOUT: "A result overlaps itself, or an operand "
        + ("is not packed in a layout above." if is_interleaved else "is interleaved."),
        Status.MISALIGNED_OPERAND: "An array's address is not a multiple of its element's size,"
        " or a workspace's is not a multiple of 16.",
        Status.NOT_SUPPORTED: "A keyword asks for a kernel or a value that this operation lacks"
        + (f", `split_k_slices` is {max(filter(None, too_many))}" if all(too_many) else "")
        + ", or the array is of a kind that cannot be read.",
        Status.WORKSPACE_TOO_SMALL: "`workspace` is smaller than `plan.workspace_size`.",
        Status.ARCH_MISMATCH: f"The GPU cannot run a bundle built for {', '.join(targets)}.",
    }
    return {status.name: cause for status, cause in causes.items()}
