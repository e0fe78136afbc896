"""Drawn graphs of products and pointwise operations, against eager torch."""

import random

import pytest

torch = pytest.importorskip("torch")
F = torch.nn.functional

pytestmark = pytest.mark.slow

UNARY = [
    *(F.relu, F.gelu, F.silu, F.mish, F.elu, F.hardtanh, F.softsign, F.logsigmoid, F.hardswish),
    *(torch.tanh, torch.sigmoid, torch.sin, torch.abs, torch.neg, torch.erf, torch.clone),
    lambda x: x * 0.5 - 1,
    lambda x: (x.square() + 1).rsqrt(),
    lambda x: (x.abs() + 1).log() ** 3,
    lambda x: x.sign() * x.clamp(max=0.5).exp(),
    lambda x: x.clone().add_(1).relu_(),
    lambda x: F.layer_norm(x, x.shape[-1:]),
    lambda x: x.softmax(-1),
    lambda x: x - x.mean(-1, keepdim=True),
    lambda x: x.flip(-1),
    lambda x: x.flatten(0, -2).cos().view(x.shape),
    lambda x: x.transpose(0, -2).tanh().transpose(0, -2),
    lambda x: x / x.shape[-2],
]
BINARY = [
    *(torch.add, torch.sub, torch.mul, torch.maximum),
    lambda x, y: x / (y.square() + 1),
    lambda x, y: torch.where((x > 0.1) & ~(y > 0.7), x, y),
    lambda x, y: torch.addcmul(x, x, y, value=0.5),
    lambda x, y: x * (y > 0.3),
]
ENDINGS = [
    *[lambda x: x] * 4,
    lambda x: x.sum(-1),
    lambda x: x.mean(),
    lambda x: x.flatten(0, -2).sum(0),
    lambda x: x.mean(-2),
    lambda x: x.mT,
    lambda x: x[..., 1:],
    lambda x: x > 0.2,
]


def drawn_graph(seed):
    """A function, and the shapes of its arguments for some number of tokens."""
    draw = random.Random(seed)
    # On a CPU, Inductor turns one row by a matrix of up to 16 by 16 into sums.
    batch, width = draw.choice([(), (1,), (3,)]), draw.choice([17, 18, 24])
    shapes, steps = [lambda tokens: (*batch, tokens, width)], []

    def argument(shape):
        shapes.append(shape if callable(shape) else lambda _: shape)
        index = len(shapes) - 1
        return lambda _, given: given[index]

    def earlier():
        back = min(draw.choice([1, 1, 1, 2, 3, 5]), len(steps) + 1)
        return lambda values, _: values[-back]

    def beside():
        shape = draw.choice(
            [
                *[None] * 4,
                *((), (width,), (*batch, 1, width)),
                lambda tokens: (*batch, tokens, width),
                lambda tokens: (*batch, tokens, 1),
                lambda tokens: (tokens, width),
            ]
        )
        return earlier() if shape is None else argument(shape)

    def product():
        weight, bias = (width, width), (width,)
        function, *others = draw.choice(
            [
                (F.linear, weight),
                (F.linear, weight, bias),
                (torch.matmul, (*batch, *weight)),
                (lambda x, w, v: (x @ w).relu() - x @ v, *[(*batch, *weight)] * 2),
                (lambda x, w, v, b: F.linear(x, w, b).tanh() * (x @ v.T), weight, weight, bias),
                (
                    lambda x, w, b: torch.mul(*F.linear(x, w, b).chunk(2, -1)),
                    (2 * width, width),
                    (2 * width,),
                ),
                (lambda x, w: (z := x @ w)[..., ::2].sin() + z[..., 1::2], (width, 2 * width)),
            ]
        )
        return function, earlier(), *map(argument, others)

    steps.append(product())
    for kind in draw.choices("puubb", k=draw.randrange(2, 9)):
        if kind == "p":
            steps.append(product())
        elif kind == "u":
            steps.append((draw.choice(UNARY), earlier()))
        else:
            steps.append((draw.choice(BINARY), *draw.sample([earlier(), beside()], 2)))
    endings = [(draw.choice(ENDINGS), earlier()) for _ in range(draw.randrange(3))]

    def function(*given):
        values = [given[0]]
        for step, *operands in steps:
            values.append(step(*[each(values, given) for each in operands]))
        # The first product is always used.
        return values[-1] + values[1], *[end(each(values, given)) for end, each in endings]

    return function, lambda tokens: [shape(tokens) for shape in shapes]


def check(seed, compiled, launched):
    function, shapes = drawn_graph(seed)
    trains, is_dynamic = seed % 2 == 0, seed % 3 == 0
    ours = compiled(function, dynamic=None if is_dynamic else False)

    def results(function, operands):
        found = function(*operands)
        total = sum(each.sin().sum() for each in found if each.requires_grad)
        return found, torch.autograd.grad(total, operands, allow_unused=True) if trains else ()

    for tokens in (5, 9, 20) if is_dynamic else (random.Random(seed).choice([1, 7, 17, 24]),):
        operands = [(torch.randn(s).double() / 3).requires_grad_(trains) for s in shapes(tokens)]
        torch.testing.assert_close(results(ours, operands), results(function, operands))
    assert launched


@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(s, marks=pytest.mark.exhaustive) for s in range(12, 200))]
)
def test_a_rewritten_graph(seed, compiled, launched, interpreted):
    check(seed, compiled, launched)


@pytest.mark.parametrize(
    "seed",
    [*range(200, 204), *(pytest.param(s, marks=pytest.mark.exhaustive) for s in range(204, 240))],
)
def test_through_inductor(seed, compiled, launched):
    check(seed, compiled, launched)
