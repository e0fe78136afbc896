"""What a repeated call remembers, and what it must not."""

import gc
import threading
import weakref

import numpy as np
import pytest

import gemmary
from gemmary import OperandError
from gemmary.runtime.dispatcher import Dispatcher
from support import TINY, exact_product, operation_of, whole_numbers

torch = pytest.importorskip("torch")
A, B = whole_numbers(24, 16), whole_numbers(40, 16).T
PRODUCT = exact_product(A, B)
SUMMED = TINY[:-1] + ", epilogue: {d: alpha * acc, outputs: {total: row_sum(acc)}}}"


def tensors(device, *arrays):
    return [torch.tensor(each, device="cuda" if device == "cuda" else "cpu") for each in arrays]


def test_numbers_buffers_and_packed_operands_do_not_change_the_key(device, monkeypatch):
    operation = operation_of(SUMMED, device)
    for alpha in (2, 3, np.float32(0.5), True, -1.0):
        a, b, total = tensors(device, A, B, np.zeros(24, np.float32))
        packed = gemmary.Packed(a, A.shape, "f16", "row")
        d, outputs = operation(packed, b, alpha=alpha, outputs={"total": total})
        np.testing.assert_array_equal(d.cpu(), alpha * PRODUCT)
        np.testing.assert_array_equal(total.cpu(), PRODUCT.sum(1))
        assert outputs["total"] is total
        monkeypatch.setattr(Dispatcher, "compile", lambda *_: pytest.fail("it took the slow path"))


def test_a_repeated_call_still_refuses_what_it_should():
    operation, square = operation_of(TINY, "emulator"), whole_numbers(16, 16)
    operation(square, square.T, alpha=2, split_k_slices=1, out=square.copy())
    for changes, message in [
        ({"alpha": 1e39}, "cannot hold"),
        ({"split_k_slices": 1.0}, "whole number"),
        ({"out": square}, "out overlaps"),
    ]:
        given = {"alpha": 2, "split_k_slices": 1, "out": square.copy()} | changes
        with pytest.raises(OperandError, match=message):
            operation(square, square.T, **given)


def test_zero_keeps_its_sign(device):
    operation = operation_of(TINY[:-1] + ", epilogue: {inputs: {s: scalar}, d: acc / s}}", device)
    a, out = tensors(device, np.ones((8, 8), "f2"), np.ones((8, 8), "f2"))
    for s in (0.0, -0.0, 0.0):
        assert (operation(a, a.T, s=s, out=out) == np.copysign(np.inf, s)).all()


@pytest.mark.parametrize("planned", [False, True])
@pytest.mark.parametrize("name", ["out", "total"])
def test_autograd_learns_of_whatever_is_written(name, planned, device):
    a, b, out, total = tensors(device, A, B, np.ones((24, 40), "f2"), np.ones(24, "f4"))
    operation, given = operation_of(SUMMED, device), {"out": out, "outputs": {"total": total}}
    run = operation.plan(a, b, **given).run if planned else lambda: operation(a, b, **given)
    run()
    written = {"out": out, "total": total}[name]
    loss = (torch.ones_like(written, requires_grad=True) * written).sum()
    run()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        np.testing.assert_array_equal(operation(a, b, out=out.clone())[0].cpu(), PRODUCT)


def test_a_plan_follows_a_parameter_to_other_memory_or_refuses(device):
    (x,) = tensors(device, B)
    layer = torch.nn.Linear(16, 24).to(x).requires_grad_(False)
    plan = operation_of(TINY, device).plan(layer.weight, x)
    layer.float().half().weight.copy_(torch.tensor(A))
    np.testing.assert_array_equal(plan.run().cpu(), PRODUCT)
    layer.float()
    with pytest.raises(OperandError, match=r"a is .*f32.* was planned for"):
        plan.run()


def test_a_plan_made_without_gradients_runs_with_them():
    a, b = tensors("emulator", A, B)
    with torch.no_grad():
        plan = operation_of(TINY, "emulator").plan(torch.nn.Parameter(a), b)
    np.testing.assert_array_equal(plan.run(), PRODUCT)


def test_a_misspelt_output_is_refused_under_autograd_as_without():
    operation, (a, b) = operation_of(SUMMED, "emulator"), tensors("emulator", A, B)
    for needs_grad in (False, True):
        with pytest.raises(OperandError, match=r"op has no output totl\. Try total"):
            operation(a.requires_grad_(needs_grad), b, outputs={"totl": torch.empty(24)})


def test_an_operand_is_freed_without_the_collector():
    a, b = np.ones((8, 8), np.complex64), np.ones((8, 8), np.complex64)
    reference = weakref.ref(a)
    gc.disable()
    try:
        assert (gemmary.matmul(a, b, device="emulator") == 8).all()
        del a
        assert reference() is None
    finally:
        gc.enable()


def test_another_threads_compiling_is_not_taken_for_ours():
    operation, results = operation_of(TINY, "emulator"), []

    def backend(graph, inputs):
        thread = threading.Thread(target=lambda: results.append(operation(A, B)))
        thread.start()
        thread.join()
        return graph

    torch.compile(lambda x: x + 1, backend=backend)(torch.ones(1))
    np.testing.assert_array_equal(*results, PRODUCT)


def test_a_call_is_exported():
    class Model(torch.nn.Module):
        def forward(self, a, b):
            return operation(a, b, alpha=2)

    operation, operands = operation_of(TINY, "emulator"), tuple(tensors("emulator", A, B))
    exported = torch.export.export(Model(), operands, strict=False)
    np.testing.assert_array_equal(exported.module()(*operands), 2 * PRODUCT)
