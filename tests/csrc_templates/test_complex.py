import itertools

import numpy as np
import pytest

import gemmary
from gemmary import ManifestError, Status
from support import fetch, kernel_error, operation_of, place, source_of, whole_numbers

FAMILIES = {
    "c64-simt": ("c64", "native", "tile: 32x32x8"),
    "c64-3m": ("c64", "3m", "tile: 32x32x8, mainloop: pipelined"),
    "c64-tf32": ("c64", "tf32", "tile: 32x32x16"),
    "c64-split-mma": ("c64", "split", "mainloop: multistage, tile: 32x32x16"),
    "c64-split-wgmma": ("c64", "split", "mainloop: warp_specialized, tile: 64x16x64"),
    "c128-simt": ("c128", "native", "op_class: simt, tile: 32x32x8"),
    "c128-mma": ("c128", "native", "instruction: 8x8x4, mainloop: pipelined, tile: 32x32x8"),
    "c128-3m": ("c128", "3m", "op_class: tensorop, tile: 32x32x16"),
    "c32-mma": ("c32", "native", "mainloop: multistage, tile: 32x32x32"),
    "c32-wgmma": ("c32", "native", "mainloop: warp_specialized, tile: 64x32x32, stages: 3"),
}
SMALL = "layout_b: row, kernels: [{tile: 16x16x8, op_class: simt}]"
PLAIN = f"{{element: c64, {SMALL}}}"
# Every family meets every value of each of these.
VARIATIONS = [
    ("layout_a: row, layout_b: row, transform_a: conjugate", "split_k: serial, store: staged"),
    ("layout_a: col, layout_b: col, transform_b: conjugate", "split_k: parallel, store: direct"),
    (
        "layout_b: col, layout_d: col, transform_a: conjugate, transform_b: conjugate",
        "split_k: stream",
    ),
    ("layout_b: row, layout_d: col, transform_b: conjugate", "split_k: cluster"),
]


def whole(*shape, seed=0):
    real, imag = (whole_numbers(*shape, dtype=np.float32, seed=seed + i) for i in (0, 100))
    return real + 1j * imag


def error_of(operation, device, **keywords):
    source = source_of(operation)
    (kernel,) = source.kernels("op", None)
    return kernel_error(source, kernel, device, **keywords)


@pytest.mark.parametrize(("fields", "options"), VARIATIONS, ids=range(len(VARIATIONS)))
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_with_each_transform_layout_and_split(family, fields, options, device):
    element, math, entry = FAMILIES[family]
    operation = f"{{element: {element}, math: {math}, {fields}, kernels: [{{{entry}, {options}}}]}}"
    for slices in (1, 3):
        assert error_of(operation, device, split_k_slices=slices) <= 1


@pytest.mark.parametrize("family", ["c64-simt", "c64-tf32", "c128-3m", "c32-mma"])
@pytest.mark.parametrize("layout", ["row", "col"])
def test_fragments_are_loaded_without_bank_conflicts(family, layout):
    element, math, entry = FAMILIES[family]
    fields = f"element: {element}, math: {math}, layout_a: {layout}, layout_b: {layout}"
    operation = f"{{{fields}, kernels: [{{{entry}, store: direct}}]}}"
    assert error_of(operation, "emulator", settings={"check_banks": 1}) <= 1


@pytest.mark.parametrize("family", ["c64-simt", "c128-3m", "c32-wgmma", "c64-split-wgmma"])
@pytest.mark.parametrize(
    "epilogue",
    [
        "{inputs: {w: per_column, x: matrix, g: {shape: per_row, element: f32}}, "
        "d: 'conj(acc) * w / (x + 9) - 2j * g', outputs: {power: row_sum(abs(acc) * abs(acc)), "
        "total: sum(acc), peak: column_max(real(acc)), part: imag(acc), whole: 1 - acc}}",
        "{inputs: {floor: per_column}, d: 'max(abs(acc), floor) + imag(where(acc != 0, acc, 1))'}",
    ],
    ids=["complex", "real"],
)
def test_epilogues(family, epilogue, device):
    element, math, entry = FAMILIES[family]
    fields = f"element: {element}, math: {math}, layout_b: row, epilogue: {epilogue}"
    operation = f"{{{fields}, kernels: [{{{entry}, split_k: parallel}}]}}"
    for slices in (1, 2):
        assert error_of(operation, device, split_k_slices=slices) <= 1


def test_the_halves_of_b_may_be_complex(device):
    epilogue = "{d: acc_left * conj(acc_right)}"
    entry = "{tile: 32x32x8, split_k: parallel}"
    operation = f"{{element: c128, layout_b: row, epilogue: {epilogue}, kernels: [{entry}]}}"
    assert error_of(operation, device, split_k_slices=2) <= 1


def test_d_is_real_where_its_expression_is(device):
    operation = operation_of(f"{{element: c64, epilogue: {{d: abs(acc)}}, {SMALL}}}", device)
    d = operation(np.full((1, 1), 3 + 4j, np.complex64), np.full((1, 1), 1j, np.complex64))
    assert d.dtype == np.float32 and d == 5


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ("element: c64, epilogue: {d: relu(acc)}", "`relu` takes real numbers"),
        ("element: c64, epilogue: {d: acc > 0}", "`>` takes real numbers"),
        ("element: c64, output: f32", "`d` is complex, and f32 is not"),
        ("element: c64, epilogue: {d: acc, outputs: {top: max(acc)}}", "so it has no max"),
        ("element: f32, epilogue: {d: 1j * acc}", "`1j` is complex"),
        ("element: f32, output: c64", "needs complex operands"),
        ("element: f32, kind: gemm_complex", "f32 is real"),
        ("element: c32, math: 3m", "Try math: native"),
        ("element: f64, math: tf32", "Try math: native"),
    ],
)
def test_mismatched_types_are_refused(fields, complaint):
    with pytest.raises(ManifestError, match=complaint):
        source_of(f"{{{fields}}}")


def test_planar_pairs_stand_for_any_operand(device):
    a, b, c = whole(2, 1, 3, 9, 5), whole(4, 1, 7, 5).swapaxes(-1, -2), whole(9, 7, seed=1)

    def planes(array):
        return place(array.real.copy("K"), device), place(array.imag, device)

    operation, expected = operation_of(PLAIN, device), 1j * (a @ b) + c
    np.testing.assert_array_equal(
        fetch(operation(planes(a), planes(b), c=planes(c), alpha=1j)), expected
    )
    out = planes(np.zeros_like(expected))
    plan = operation.plan(planes(a), place(b, device), out=out, alpha=1j, c=place(c, device))
    assert plan.run() is out and "planar" in plan.explain()
    plan.update(a=planes(-a))
    plan.run()
    np.testing.assert_array_equal(fetch(out[0]) + 1j * fetch(out[1]), 2 * c - expected)


def test_numpy_planes_are_carried_both_ways(device):
    a, out = whole(6, 6), (np.zeros((6, 6), np.float32), np.zeros((6, 6), np.float32).T)
    operation_of(PLAIN, device)((a.real, a.imag), a, out=out)
    np.testing.assert_array_equal(out[0] + 1j * out[1], a @ a)


def test_planes_that_do_not_match_are_refused():
    operation, a = operation_of(PLAIN, "emulator"), whole(4, 4)
    assert operation.can_implement((a.real, a.imag[:2]), a) is Status.INVALID_PROBLEM
    assert operation.can_implement((a.real, a), a) is Status.INVALID_DATA_TYPE
    out = np.zeros((4, 4), np.float32)
    assert operation.can_implement(a, a, out=(out, out)) is Status.INVALID_PROBLEM


@pytest.mark.parametrize("layout", ["row", "col"])
def test_c32_is_packed_outside_torch(layout, device):
    entry = "{mainloop: multistage, tile: 32x32x32}"
    fields = f"element: c32, output: c32, layout_b: row, layout_d: {layout}"
    operation, a, b = (
        operation_of(f"{{{fields}, kernels: [{entry}]}}", device),
        whole(2, 9, 5),
        whole(5, 1),
    )
    d = operation(gemmary.pack(a, "c32", layout), (np.float16(b.real), np.float16(b.imag)))
    assert (d.element, d.layout, d.array.dtype) == ("c32", layout, np.float16)
    np.testing.assert_array_equal(d.unpack(), a @ b)


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("dtype", ["complex32", "complex64", "complex128"])
def test_matmul_takes_torchs_lazy_conjugates(dtype, device):
    torch = pytest.importorskip("torch")
    where = "cuda" if device == "cuda" else "cpu"
    a, b = (
        torch.from_numpy(x).to(where, getattr(torch, dtype)) for x in (whole(8, 12).T, whole(8, 16))
    )
    for left, right in itertools.product((a, a.conj()), (b, b.conj())):
        d = gemmary.matmul(left, right, device=device)
        assert torch.equal(d, left.to(d.dtype) @ right.to(d.dtype))
    plan = gemmary.load(device=device)["gemm_complex"].plan(a.conj(), b.conj())
    assert plan.workspace_size == 0


def test_a_transform_applies_to_the_logical_value(device):
    torch = pytest.importorskip("torch")
    where = "cuda" if device == "cuda" else "cpu"
    i = torch.full((5, 5), 1j, device=where)
    assert (operation_of(PLAIN, device)(i, i.conj()) == 5).all()
    conjugating = operation_of(f"{{element: c64, transform_b: conjugate, {SMALL}}}", device)
    assert (conjugating(i, i) == 5).all() and (conjugating(i, i.conj()) == -5).all()


def test_any_other_operand_may_be_a_lazy_view(device):
    torch = pytest.importorskip("torch")
    where = "cuda" if device == "cuda" else "cpu"
    a, c, out = (torch.from_numpy(whole(6, 6, seed=seed)).to(where) for seed in range(3))
    alpha = torch.tensor(1 + 2j, device=where).conj()
    operation_of(PLAIN, device)(torch._neg_view(a), a, c=c.conj(), alpha=alpha, out=out.conj())
    assert torch.equal(out.conj(), c.conj() - alpha * (a @ a))
    real = operation_of(f"{{element: f32, {SMALL}}}", device)
    assert torch.equal(real(a.conj().imag, a.real), -a.imag @ a.real)
