"""The reference's pages, as Markdown that any theme can show."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import jinja2

from gemmary.bundle.reader import Bundle
from gemmary.bundle.records import TACTIC_FIELDS, VARIANT_FIELDS, Kernel
from gemmary.catalog.catalog import Catalog
from gemmary.epilogue.functions import FUNCTIONS
from gemmary.epilogue.printers import to_mathml
from gemmary.epilogue.tree import Call, Epilogue, Name
from gemmary.runtime.selection import operand_elements

_SHAPES = {
    "a": "(..., m, k)",
    "b": "(..., k, n)",
    "halved b": "(..., k, 2n)",
    "scalar": "a number",
    "per_row": "(..., m)",
    "per_column": "(..., n)",
    "matrix": "(..., m, n)",
}


def reference_pages(
    catalog: Catalog, targets: Sequence[str], bundle: Bundle | None = None
) -> Iterator[tuple[str, str]]:
    """Each page's path and text."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["as_text"] = _as_text
    kernels = {name: catalog.kernels(name, targets) for name in catalog.signatures}
    index = environment.get_template("index.md.j2")
    yield "index.md", index.render(signatures=catalog.signatures, kernels=kernels, targets=targets)
    for name, signature in catalog.signatures.items():
        fields = (*VARIANT_FIELDS, *TACTIC_FIELDS)
        values = {f: _distinct(getattr(kernel, f) for kernel in kernels[name]) for f in fields}
        page = environment.get_template("operation.md.j2").render(
            signature=signature,
            formulas=_formulas(catalog.epilogues[name]),
            operands=_operands(catalog.epilogues[name], kernels[name]),
            kernels=kernels[name],
            common={field: each[0] for field, each in values.items() if len(each) == 1},
            varying=[field for field, each in values.items() if len(each) > 1],
            manifest=catalog.homes[name].path.name,
            bundle=bundle,
        )
        # In a folder of its own, an operation may even be called `index`.
        yield f"operations/{name}/index.md", page


def _as_text(text: str) -> str:
    """Numeric references leave nothing for Markdown, HTML or another plugin to act on."""
    words = " ".join(text.split())
    return "".join(c if c.isalnum() or c in " ,." else f"&#{ord(c)};" for c in words)


def _distinct(values: Iterator[object]) -> list[str]:
    return list(dict.fromkeys(map(str, values)))


def _formulas(epilogue: Epilogue) -> list[str]:
    product = "<mi>acc</mi><mo>=</mo>" + "".join(
        to_mathml(
            Call(FUNCTIONS["conj"], (factor,))
            if factor.name.lower() in epilogue.conjugates
            else factor
        )
        for factor in (Name("A"), Name("B"))
    )
    lines = [*epilogue.let.items(), ("D", epilogue.d)]
    formulas = [product, *(f"{to_mathml(Name(n))}<mo>=</mo>{to_mathml(tree)}" for n, tree in lines)]
    for name, output in epilogue.outputs.items():
        over = {"per_row": "column", "per_column": "row"}.get(output.shape, "all")
        rule = f"<munder><mi>{output.rule}</mi><mtext>{over}</mtext></munder>" * bool(output.rule)
        formulas.append(
            f"{to_mathml(Name(name))}<mo>=</mo>{rule}{to_mathml(output.value, 3 * bool(rule))}"
        )
    return formulas


def _operands(epilogue: Epilogue, kernels: Sequence[Kernel]) -> list[tuple[str, str, list[str]]]:
    shapes = {"a": "a", "b": "b" if epilogue.halves == 1 else "halved b", **epilogue.inputs}
    sides = {name: _SHAPES[shape] for name, shape in shapes.items()}
    outputs = {"out": "matrix"} | {name: each.shape for name, each in epilogue.outputs.items()}
    sides |= {
        name: "(...)" if shape == "scalar" else _SHAPES[shape] for name, shape in outputs.items()
    }
    return [
        (name, shape, _distinct(operand_elements(kernel)[name] for kernel in kernels))
        for name, shape in sides.items()
    ]
