"""A backward pass computes each of an epilogue's terms as the kernel did."""

import pytest

import gemmary

torch = pytest.importorskip("torch")

FACTORS = {
    "narrow_integers": "small * small - unsigned + (-unsigned)",
    "narrow_floats": "half * half / 1000",
    "conditions": "(row > 2) - (column > 3) - (-(row == 1)) + (not k > 3)",
    "condition_of_numbers": "where(k > 3 and count < 3, 2, row) + where(row > 1 or m < 0, 1, 0)",
    "powers": "(column + 1)**-1 + 2**(-row) + count**-2",
    "division_by_zero": "column // row + column % row + k // (count - 2) + row % (count - 2)",
    "real_quotient": "scale // 0.25 + scale % 0.25",
    "literals": "0.3 / (row + 1) + max(0.1, row / 7)",
    "sizes": "1 / sqrt(k) + log(m * count)",
    "large": "(row + 40000)**5 / 1e23",
}


@pytest.mark.parametrize("is_compiled", [False, True])
def test_the_gradient_of_a_factor_is_that_factor(is_compiled, device):
    with torch.device("cuda" if device == "cuda" else "cpu"):
        a = torch.eye(6, dtype=torch.float64)
        b = torch.ones(6, 8, dtype=torch.float64, requires_grad=True)
        inputs = {
            "small": torch.full((8,), 100, dtype=torch.int8),
            "unsigned": torch.full((6, 1), 200, dtype=torch.uint8),
            "half": torch.full((8,), 300.25, dtype=torch.float16),
            "scale": torch.linspace(-1, 1, 8, dtype=torch.float64),
            "count": 2,
        }
    # In the second term, the derivative of a real quotient is needed too.
    epilogue = {"outputs": {name: f"acc * ({text}) + acc // 7" for name, text in FACTORS.items()}}

    def call(b):
        return gemmary.matmul(a, b, epilogue=epilogue, device=device, **inputs)

    if is_compiled:
        torch.compiler.reset()
        call = torch.compile(call, backend="aot_eager", fullgraph=True, dynamic=True)
    for name in FACTORS:
        factor = call(b)[name]
        (gradient,) = torch.autograd.grad(factor.sum(), b)
        torch.testing.assert_close(gradient, factor, rtol=1e-13, atol=0, msg=name)
