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
        ("{d: 'where(acc, 1, 0)'}", "is a number, not a condition"),
        ("{d: 0 < acc < 1}", "one comparison at a time"),
        ("{d: acc / row_sum(acc)}", "is a reduction"),
        ("{d: acc, outputs: {top: row_mx(acc)}}", "Try row_max"),
        ("{d: acc + acc_left}", "the halves alone"),
        ("{d: acc_even + acc_left}", "`acc_left` and `acc_even` divide B's columns"),
        ("{d: acc > 0 and acc}", "`acc` (character 13) is a number, not a condition"),
        ("{d: not acc}", "is a number, not a condition"),
        ("{let: {z: acc}}", "neither `d` nor `outputs`"),
        ("{outputs: {i: {value: row_argmax(acc), element: f32}}}", "an index, which is s32"),
        ("{outputs: {i: argmax(acc)}}", "Try row_argmax"),
        ("{d: acc, outputs: {out: acc}}", "`out` is taken"),
        ("linear_combo", "Try linear_combination"),
    ],
)
def test_a_bad_declaration_is_explained(declaration, message):
    assert message in refusal(declaration)


@pytest.mark.parametrize("d", ["acc * 0.5", "acc / 2", "gelu(acc)", "acc * pi", "2 ** acc"])
def test_an_s32_output_takes_only_integers(d):
    assert "Set output: f32" in refusal(f"{{d: {d}}}", "s8")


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


def test_new_words_that_a_manifest_already_used_keep_its_meaning(device):
    declaration = (
        "{inputs: {k: scalar, sin: per_row, acc_even: per_column}, let: {pi: 3, n: k + pi},"
        " d: acc * n + sin + acc_even, outputs: {m: row_sum(acc), row_argmax: acc + m}}"
    )
    operation = operation_of(f"{TINY[:-1]}, epilogue: {declaration}}}", device)
    a, b = whole_numbers(24, 16), whole_numbers(40, 16).T
    rows, columns, product = whole_numbers(24), whole_numbers(40), exact_product(a, b)
    d, outputs = operation(a, b, k=2, sin=rows, acc_even=columns)
    np.testing.assert_array_equal(d, 5 * product + rows[:, None] + columns)
    np.testing.assert_array_equal(outputs["m"], product.sum(1))
    np.testing.assert_array_equal(outputs["row_argmax"], product + 24)


def test_typesetting_keeps_only_the_parentheses_that_matter():
    def parentheses(text):
        return to_mathml(parse(text, "xyz")).count("<mo>(")

    assert [parentheses(text) for text in ("(x * y) + z", "x * (y + z)", "x - (y - z)")] == [
        0,
        1,
        1,
    ]
