import random

import numpy as np
import pytest

from gemmary.building import open_catalog
from gemmary.epilogue.functions import FUNCTIONS, OPERATORS
from gemmary.epilogue.names import Setting
from gemmary.epilogue.reductions import REDUCTIONS
from gemmary.hardware.elements import ELEMENTS
from gemmary.profiler.arrays import HostArrays
from gemmary.profiler.case import Case
from gemmary.profiler.reference import expected, product
from gemmary.profiler.torch_form import run_in_torch
from gemmary.profiler.workload import Row
from support import kernel_error, operation_of, source_of

KERNELS = (
    "layout_b: col, kernels: [{tile: 16x16x8, warp_tile: 16x16x8, op_class: simt, alignment: 1}]"
)
EXTREMES = [np.nan, np.inf, -np.inf, 0, 1e30, -1e30, 0.5, 1.5, 2.5, 3, -3, 1e-20]
CALLS = {
    name: "where(x > y, x, 1)" if name == "where" else f"{name}({', '.join('xy2'[: each.arity])})"
    for name, each in FUNCTIONS.items()
} | {sign: f"x {sign} y" for sign in ("//", "%", "**")}


@pytest.mark.parametrize("names", [[*CALLS][::2], [*CALLS][1::2]], ids=range(2))
@pytest.mark.parametrize("element", ["f32", "f64"])
def test_each_function_keeps_its_accuracy_and_follows_torch_at_the_extremes(element, names, device):
    torch = pytest.importorskip("torch")
    outputs = ", ".join(f"o{i}: '{CALLS[name]}'" for i, name in enumerate(names))
    epilogue = f"{{inputs: {{x: per_column, y: per_row}}, d: acc, outputs: {{{outputs}}}}}"
    declaration = f"{{element: {element}, epilogue: {epilogue}, {KERNELS}}}"
    dtype = np.dtype(f"float{element[1:]}")
    x, y = np.array([*EXTREMES, *np.linspace(-12, 12, 250)], dtype), np.array(EXTREMES, dtype)
    a, b = np.zeros((len(y), 1), dtype), np.zeros((1, len(x)), dtype)
    _, results = operation_of(declaration, device)(a, b, x=x, y=y)

    source = source_of(declaration)
    operands = {
        n: torch.from_numpy(v).double() for n, v in {"a": a, "b": b, "x": x, "y": y}.items()
    }
    (kernel,) = source.kernels("op", None)
    _, *references = run_in_torch(torch, kernel, source.catalog.epilogues["op"], operands)
    for function, actual, reference in zip(
        map((FUNCTIONS | OPERATORS).get, names), results.values(), references, strict=True
    ):
        wanted = np.broadcast_to(reference.numpy(), actual.shape)
        finite = np.isfinite(wanted)
        np.testing.assert_array_equal(actual[~finite], wanted[~finite], function.name)
        scale = np.fmax(abs(wanted), abs(x) if function.near_zero else 0)[finite]
        # The reference has been rounded too: once to f32, or by its own error in f64.
        roundings = function.ulps + (min(1, function.ulps) if element == "f32" else function.ulps)
        bound = roundings * np.finfo(dtype).epsneg * scale + np.finfo(dtype).tiny
        assert (abs(actual[finite] - wanted[finite]) <= np.nan_to_num(bound)).all(), function.name


def expression(generator, depth):
    """Arguments are kept where their functions are defined and cannot overflow."""
    if depth == 0:
        return generator.choice(
            ["acc", "acc", "x", "y", "z", "s", "row", "column", "n", "0.3", "2"]
        )
    first, second, third = (expression(generator, generator.randrange(depth)) for _ in range(3))
    name = generator.choice([*FUNCTIONS, *OPERATORS, "+", "-", "*"])
    guarded = {
        "negate": f"(-{first})",
        "/": f"({first} / (abs({second}) + 1))",
        "**": f"((abs({first}) + 0.5) ** tanh({second}))",
        "not": f"(not {first} < {second})",
        **{each: f"({first} < 1 {each} {second} > {third})" for each in ("and", "or")},
        **{each: f"({first} {each} (abs({second}) + 1))" for each in ("//", "%")},
        **{each: f"{each}(min({first}, 4))" for each in ("exp", "expm1")},
        "where": f"where({first} < {second}, {third}, acc)",
        **{each: f"{each}(abs({first}) + 0.5)" for each in ("log", "log1p", "sqrt", "rsqrt")},
    }
    if name in FUNCTIONS and name not in guarded:
        return f"{name}({', '.join([first, second, third][: FUNCTIONS[name].arity])})"
    return guarded.get(name, f"({first} {name} {second})")


def random_operation(seed):
    generator = random.Random(seed)
    reductions = generator.choices([*REDUCTIONS, *[""] * 6], k=5)
    outputs = ", ".join(
        f"o{i}: '{r}({expression(generator, 4)})'" for i, r in enumerate(reductions)
    )
    inputs = "{x: per_row, y: per_column, z: matrix, s: scalar}"
    epilogue = f"{{inputs: {inputs}, d: x + y * z - s, outputs: {{{outputs}}}}}"
    layout = generator.choice(["row", "col"])
    return f"{{element: f32, layout_d: {layout}, epilogue: {epilogue}, {KERNELS}}}"


@pytest.mark.parametrize("seed", range(16))
def test_random_expressions_agree_with_their_numpy_form(seed, device):
    source = source_of(random_operation(seed))
    assert kernel_error(source, source.kernels("op", None)[0], device, Row(19, 21, 8, batch=2)) <= 1


@pytest.mark.parametrize(
    "name",
    [
        "bias_gelu",
        "bias_residual",
        "bias_silu_gate",
        "swiglu",
        "row_sum_of_squares",
        "linear_combination_relu",
        "token_loss",
    ],
)
def test_the_peers_compute_the_same_thing(name):
    torch = pytest.importorskip("torch")
    catalog = open_catalog([])
    epilogue = catalog.epilogues[name]
    kernel = next(each for each in catalog.kernels(name, ["sm_90a"]) if each.element == "f16")
    operands = Case(Row(9, 12, 16), kernel, epilogue, HostArrays()).operands
    wide = {n: np.float64(v) if np.ndim(v) else v for n, v in operands.items()}
    tensors = {n: torch.from_numpy(v) if np.ndim(v) else v for n, v in wide.items()}
    setting = Setting(ELEMENTS["f16"], 9, 12, 16, *np.ogrid[:9, :12])
    acc = product(kernel, wide["a"], wide["b"])
    wide |= {n: wide[n][:, None] for n, shape in epilogue.inputs.items() if shape == "per_row"}
    references = expected(kernel, epilogue, acc, wide, setting).values()
    for actual, reference in zip(
        run_in_torch(torch, kernel, epilogue, tensors), references, strict=True
    ):
        assert (abs(actual.numpy() - reference.value) <= reference.error).all()
