import numpy as np
import pytest

from gemmary import ManifestError
from gemmary.epilogue.parser import parse
from gemmary.epilogue.printers import to_mathml
from support import TINY, catalog_of, exact_product, operation_of, whole_numbers


def refusal(declaration, element="f16"):
    with pytest.raises(ManifestError) as caught:
        catalog_of(f"operations:\n  op:\n    element: {element}\n    epilogue: {declaration}\n")
    (mistake,) = caught.value.mistakes
    assert mistake.line == 4
    return str(mistake)


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ("{d: relu(ac)}", "`ac` (character 6) is not a known value. Try acc"),
        ("{d: gelu_tan(acc)}", "Try gelu_tanh"),
        ("{d: 'relu(acc, 1)'}", "has 2 arguments. Give relu 1"),
        ("{d: acc.real}", "not part of the epilogue language"),
        ("{d: \"__import__('os')\"}", "not a known function"),
        ("{d: 'acc; }'}", "not an expression"),
        ("{d: acc * 1e999}", "too large"),
        ("{d: " + "-" * 100 + "acc}", "nests more than"),
        ("{inputs: {out: scalar}, d: acc * out}", "`out` is reserved"),
        ("{inputs: {bias: per_row}, d: acc}", "no expression uses"),
        ("{inputs: {relu: scalar}, d: relu(acc)}", "is a value here"),
        ("{let: {y: z, z: acc}, d: y}", "`z` (character 1) is not a known value"),
        ("linear_combo", "Try linear_combination"),
    ],
)
def test_a_bad_declaration_is_explained(declaration, message):
    assert message in refusal(declaration)


def test_names_that_mean_something_in_cxx_or_python_are_the_users(device):
    declaration = (
        "{inputs: {float: per_row, tile: {shape: matrix, element: f32}, self: scalar},"
        " let: {params: float * acc / 2, d_max: -tile}, d: 'clamp(params - d_max, -4, self)'}"
    )
    operation = operation_of(f"{TINY[:-1]}, epilogue: {declaration}}}", device)
    a, b, rows = whole_numbers(24, 16), whole_numbers(40, 16).T, whole_numbers(24)
    tile = whole_numbers(24, 40, dtype=np.float32)
    expected = np.clip(rows[:, None] * exact_product(a, b) / 2 + tile, -4, 5)
    np.testing.assert_array_equal(operation(a, b, float=rows, tile=tile, self=5), expected)


@pytest.mark.parametrize("function", ["relu", "gelu_tanh"])
def test_activations_agree_with_torch_at_the_extremes(function, device):
    torch = pytest.importorskip("torch")
    x = np.array([np.nan, np.inf, -np.inf, 0, 1e30, -1e30, *np.linspace(-12, 12, 250)], np.float32)
    declaration = f"{{inputs: {{x: per_column}}, d: {function}(x)}}"
    operation = operation_of(f"{TINY[:-1]}, output: f32, epilogue: {declaration}}}", device)
    d = operation(whole_numbers(1, 8), whole_numbers(len(x), 8).T, x=x)[0]
    exact = torch.from_numpy(x).double()
    gelu = torch.nn.functional.gelu(exact, approximate="tanh")
    np.testing.assert_allclose(d, exact.relu() if function == "relu" else gelu, 2**-21, 2**-22)


def test_typesetting_keeps_only_the_parentheses_that_matter():
    def parentheses(text):
        return to_mathml(parse(text, "xyz")).count("<mo>(")

    assert [parentheses(text) for text in ("(x * y) + z", "x * (y + z)", "x - (y - z)")] == [
        0,
        1,
        1,
    ]
