"""Arrays that gemmary knows only by DLPack or `__cuda_array_interface__`."""

import gc
import os
import subprocess
import sys
import weakref

import numpy as np
import pytest

import gemmary
from gemmary import OperandError, Status
from support import TINY, exact_product, fetch, operation_of, place, wait_until, whole_numbers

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


class Temporary:
    """Exports a new array each time, of which only the capsule knows."""

    def __init__(self, array):
        self._array, self.__dlpack_device__ = array, array.__dlpack_device__

    def __dlpack__(self, **keywords):
        return self._array.copy().__dlpack__(**keywords)


def test_an_exported_temporary_lasts_for_the_call(device):
    operation = operation_of(TINY, device)
    a, b = (place(np.full((64, 64), value, np.float16), device) for value in (1, 2))
    assert (np.from_dlpack if device != "cuda" else sys.modules["cupy"].from_dlpack)(
        operation(Temporary(a), Temporary(b))
    ).min() == 128
    plan = operation.plan(a, Temporary(b))
    b += 1
    assert (plan.run() == 192).all()


@pytest.mark.gpu
def test_an_operand_may_be_freed_straight_after_the_call():
    torch, cupy = pytest.importorskip("torch"), pytest.importorskip("cupy")
    operation, a = operation_of(TINY, "cuda"), torch.ones(64, 256, dtype=torch.half, device="cuda")
    operation(a, DLPack(cupy.full((64, 256), 2, np.float16).T))
    b = cupy.ones((64, 256), np.float16)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(400_000_000)
        d = operation(a, DLPack(b.T))
    memory = weakref.ref(b)
    del b
    others = [cupy.full((64, 256), 2, np.float16) for _ in range(4)]
    torch.cuda.synchronize()
    assert (d == 256).all() and len(others) == 4
    wait_until(lambda: memory() is None)


IN_ANOTHER_CONTEXT = f"""
import sys, gemmary, numpy as np
from types import SimpleNamespace
from cuda.bindings import driver
from support import operation_of

def done(result):
    assert not result[0], result
    return int(result[-1])

def array(address, shape, strides):
    fields = dict(version=3, typestr="<f2", data=(address, False), shape=shape, strides=strides)
    return SimpleNamespace(__cuda_array_interface__=dict(fields, stream=stream))

operation = operation_of({TINY!r}, "cuda")
operation(np.ones((64, 256), "f2"), np.ones((64, 256), "f2").T)
parameters = [None] if "ctxCreateParams" in driver.cuCtxCreate.__doc__ else []
context = done(driver.cuCtxCreate(*parameters, 0, 0))
stream = 1 if sys.argv[1] == "default" else done(driver.cuStreamCreate(1))
a, d, ballast = (done(driver.cuMemAlloc(size)) for size in (2**15, 2**13, 2**30))
done(driver.cuMemsetD8(a, 0, 2**15))
done(driver.cuCtxSynchronize())
for _ in range(500):
    done(driver.cuMemsetD8Async(ballast, 0, 2**30, stream))
done(driver.cuMemsetD16Async(a, 0x3C00, 2**14, stream))
try:
    operands = array(a, (64, 256), (512, 2)), array(a, (256, 64), (2, 512))
    operation(*operands, out=array(d, (64, 64), (128, 2)))
    done(driver.cuStreamSynchronize(stream))
    done(driver.cuMemcpyDtoH(result := np.empty(2**12, "f2"), d, 2**13))
    print(result.min())
except gemmary.GemmaryError:
    print("refused")
assert done(driver.cuCtxGetCurrent()) == context
"""


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("stream", "outcomes"), [("default", ["256.0"]), ("own", ["256.0", "refused"])]
)
def test_arrays_of_another_context_give_the_product_or_a_refusal(stream, outcomes):
    command = [sys.executable, "-c", IN_ANOTHER_CONTEXT, stream]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(command, env=variables, text=True, capture_output=True)
    assert not done.returncode and done.stdout.strip() in outcomes, done.stdout + done.stderr
