"""Arrays that gemmary knows only by DLPack or `__cuda_array_interface__`."""

import gc
import sys

import numpy as np
import pytest

import gemmary
from gemmary import OperandError, Status
from support import TINY, exact_product, fetch, operation_of, place, whole_numbers

A, B = whole_numbers(40, 64), whole_numbers(24, 64).T
PRODUCT = exact_product(A, B)


class DLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class OldDLPack(DLPack):
    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda stream=None: array.__dlpack__(stream=stream)


class Interface:
    def __init__(self, array, **changes):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__ | changes


@pytest.mark.parametrize("wrap", [DLPack, OldDLPack])
def test_any_dlpack_array_is_an_operand(wrap, device):
    operation, a, b = operation_of(TINY, device), place(A[::-1], device), place(B, device)
    out = place(np.zeros((40, 24), np.float16), device)
    operation(wrap(a), wrap(b), out=wrap(out))
    np.testing.assert_array_equal(fetch(out), PRODUCT[::-1])
    d = sys.modules[type(a).__module__].from_dlpack(operation(wrap(a), b))
    gc.collect()
    np.testing.assert_array_equal(fetch(d), PRODUCT[::-1])


def test_a_capsule_lets_go_of_its_array():
    operation, a = operation_of(TINY, "emulator"), A.copy()
    wrapped = DLPack(a)
    references = sys.getrefcount(a)
    operation(wrapped, B)
    assert sys.getrefcount(a) == references


def test_what_cannot_be_used_is_refused():
    operation, out = operation_of(TINY, "emulator"), np.zeros((40, 24), np.float16)
    out.flags.writeable = False
    with pytest.raises(OperandError, match="out is read-only"):
        operation(A, B, out=DLPack(out))
    assert operation.can_implement(DLPack(A.astype(np.int64)), B) is Status.INVALID_DATA_TYPE
    elsewhere = DLPack(A)
    elsewhere.__dlpack_device__ = lambda: (8, 0)
    assert operation.can_implement(elsewhere, B) is Status.NOT_SUPPORTED


def test_operands_on_different_devices_are_refused():
    class OnGpu:
        def __init__(self, array, ordinal):
            self.__dlpack__ = lambda **_: array.__dlpack__()
            self.__dlpack_device__ = lambda: (2, ordinal)

    with pytest.raises(OperandError, match="a is on GPU 0, but b is on GPU 1"):
        operation_of(TINY, "emulator")(OnGpu(A, 0), OnGpu(B, 1))


@pytest.mark.gpu
@pytest.mark.parametrize("wrap", [DLPack, Interface, lambda array: array])
def test_a_call_waits_for_another_librarys_stream(wrap):
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    operation, a, b = operation_of(TINY, "cuda"), torch.from_numpy(A).cuda(), cupy.asarray(B)
    late, theirs, ours = cupy.zeros_like(b), torch.cuda.Stream(), torch.cuda.Stream()
    operation(a, late)
    torch.cuda.synchronize()
    with torch.cuda.stream(theirs):
        torch.cuda._sleep(200_000_000)
    with cupy.cuda.Stream.from_external(theirs), torch.cuda.stream(ours):
        late[...] = b
        d = operation(a, wrap(late))
    torch.cuda.synchronize()
    np.testing.assert_array_equal(d.cpu(), PRODUCT)


@pytest.mark.gpu
def test_the_array_interface_alone_is_enough():
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    a, b = cupy.asarray(A), cupy.asarray(B)
    with cupy.cuda.Stream():
        d = gemmary.matmul(Interface(a), Interface(b))
    np.testing.assert_array_equal(cupy.asarray(d).get(), PRODUCT)
    np.testing.assert_array_equal(torch.from_dlpack(d).cpu(), PRODUCT)
    out = cupy.zeros((40, 24), np.float16)
    with pytest.raises(OperandError, match="read-only"):
        gemmary.matmul(a, b, out=Interface(out, data=(out.data.ptr, True)))


@pytest.mark.gpu
@pytest.mark.parametrize("wrap", [DLPack, Interface])
def test_foreign_arrays_can_be_captured(wrap):
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    a, b = torch.from_numpy(A).cuda(), cupy.asarray(B)
    wrapped = wrap(b)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        d = operation_of(TINY, "cuda")(a, wrapped)
    b *= 2
    graph.replay()
    np.testing.assert_array_equal(d.cpu(), 2 * PRODUCT)


@pytest.mark.gpu
def test_a_result_may_be_freed_during_a_capture():
    torch = pytest.importorskip("torch")
    operation = operation_of(TINY, "cuda")
    a, b = torch.from_numpy(A).cuda(), torch.from_numpy(B).cuda()
    earlier = operation(Interface(a), Interface(b))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        del earlier
        gc.collect()
        d = operation(a, b)
    graph.replay()
    np.testing.assert_array_equal(d.cpu(), PRODUCT)
