"""`gemmary.einsum`, against NumPy's."""

import random

import numpy as np
import pytest

import gemmary
from gemmary import OperandError
from support import whole_numbers

SIZES = dict(zip("abcdZ", (2, 3, 4, 5, 3), strict=True))


def drawn_case(draw):
    """Subscripts, and operands that lie in any order, with gaps and with axes that broadcast."""
    terms, operands, has_ellipsis = [], [], draw.random() < 0.4
    for _ in range(2):
        labels = draw.sample([*SIZES], draw.randint(0, 4))
        shape = [SIZES[x] if draw.random() < 0.9 else 1 for x in labels]
        if has_ellipsis:
            labels.insert(at := draw.randint(0, len(labels)), "...")
            shape[at:at] = [draw.choice([n, n, 1]) for n in (2, 3)[draw.randint(0, 2) :]]
        order = draw.sample(range(len(shape)), len(shape))
        steps = [draw.choice([1, 1, 1, 2, -1]) for _ in shape]
        stored = whole_numbers(*(shape[i] * abs(steps[i]) for i in order), dtype=float)
        view = stored.transpose(np.argsort(order))[(*(slice(None, None, x) for x in steps), ...)]
        terms.append("".join(labels))
        operands.append(view)
    letters = sorted({*"".join(terms)} - {"."})
    result = draw.sample(letters, draw.randint(0, len(letters)))
    result.insert(draw.randint(0, len(result)), "..." * has_ellipsis)
    return ",".join(terms) + draw.choice(["", *[" -> " + "".join(result)] * 3]), *operands


@pytest.mark.parametrize("seed", range(4))
def test_drawn_contractions(seed, device):
    draw = random.Random(seed)
    for _ in range(60):
        case = drawn_case(draw)
        found = gemmary.einsum(*case, device=device)
        np.testing.assert_array_equal(found, np.einsum(*case), case[0], strict=True)


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [("ik,kj", ((3, 0), (0, 4))), ("bik,kj", ((0, 3, 2), (2, 4))), ("ik,kj->j", ((0, 1), (5, 2)))],
)
def test_empty_axes(subscripts, shapes, device):
    operands = [whole_numbers(*each, dtype=float) for each in shapes]
    found = gemmary.einsum(subscripts, *operands, device=device)
    np.testing.assert_array_equal(found, np.einsum(subscripts, *operands), strict=True)


@pytest.mark.parametrize(
    ("subscripts", "copied"),
    [
        ("abcd,cd->ab", []),
        ("abcd,bZ->aZcd", []),
        ("abcd,Zbd->dZca", []),
        ("abcd,Zab", []),
        ("abcd,dcZ", ["b"]),
        ("dcZ,abcd", ["a"]),
        ("abcd,Zbd", ["a"]),
        ("ab,cd->a", ["a", "b"]),
        ("ab,a->a", []),
    ],
)
def test_it_copies_only_what_no_strides_express(subscripts, copied, launched):
    terms = subscripts.partition("->")[0].split(",")
    operands = [whole_numbers(*map(SIZES.get, each), dtype=float) for each in terms]
    gemmary.einsum(subscripts, *operands, device="emulator")
    ((_, given, _),) = launched
    pairs = zip("ab", operands, strict=True)
    assert [name for name, x in pairs if not np.shares_memory(given[name], x)] == copied


@pytest.mark.parametrize(
    ("subscripts", "shapes", "message"),
    [
        ("ii,ij->j", [(2, 2), (2, 3)], "repeats i, which takes a diagonal or a trace"),
        ("ii", [(2, 2)], "only products of two operands, and 'ii' has 1"),
        ("ij,jk,kl", [(2, 2)] * 3, "has 3. Contract them two at a time"),
        ("ij,jk", [(2, 2)], "name 2 operands, but the call has 1"),
        ("ij,jk", [(2, 3), (4, 5)], "j is 3 long in one operand and 4 in the other"),
        ("...j,...j", [(2, 3), (4, 3)], "Axis -1 of the ellipses is 2 long"),
        ("ij,jk", [(2, 3, 1), (3, 5)], "'ij' names 2 axes, but its operand has 3"),
        ("...j,jk->k", [(2, 3), (3, 5)], "the result 'k' needs one"),
        ("ij,jk->il", [(2, 3), (3, 5)], "has l, which neither operand has"),
        ("ij,jk->ii", [(2, 3), (3, 5)], "has i twice"),
        ("i..,jk", [(2, 3), (3, 5)], "has '.'. Use letters"),
        ("i1,1k", [(2, 3), (3, 5)], "has '1'"),
        ([0, 1], [(2, 3), (3, 5)], "The subscripts are a list"),
    ],
)
def test_what_it_refuses_is_named(subscripts, shapes, message):
    with pytest.raises(OperandError, match=message):
        gemmary.einsum(subscripts, *map(np.ones, shapes), device="emulator")


def test_an_operand_must_be_an_array():
    with pytest.raises(OperandError, match="Operand 2 is a list"):
        gemmary.einsum("i,i", np.ones(2), [1, 2], device="emulator")


def test_it_takes_matmuls_types(device):
    x = np.full((2, 300), 255, np.float16)
    assert (gemmary.einsum("ik,jk", x, x, output="f32", device=device) == 300 * 255**2).all()


def test_torch_differentiates_and_compiles_it(torch, device):
    def ours(a, b):
        return gemmary.einsum("b...kl,jlk->j...b", a, b, device=device)

    compiled = torch.compile(ours, backend="aot_eager", fullgraph=True, dynamic=True)
    for function, rows in (ours, 6), (compiled, 6), (compiled, 7):
        shapes = (rows, 2, 3, 4), (5, 4, 3)
        operands = [torch.randn(each, dtype=torch.float64, requires_grad=True) for each in shapes]
        results = function(*operands), torch.einsum("b...kl,jlk->j...b", *operands)
        torch.testing.assert_close(*results)
        torch.testing.assert_close(*(torch.autograd.grad(d.sin().sum(), operands) for d in results))


def test_jax_traces_it():
    jax = pytest.importorskip("jax")
    a, b = (whole_numbers(*each, dtype=np.float32) for each in ((2, 3, 4), (4, 5, 2)))
    traced = jax.jit(lambda a, b: gemmary.einsum("bik,kjb->ij", a, b, device="emulator"))
    with jax.default_device(jax.devices("cpu")[0]):
        np.testing.assert_array_equal(traced(a, b), np.einsum("bik,kjb->ij", a, b))
