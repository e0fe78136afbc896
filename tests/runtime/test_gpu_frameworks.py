"""Streams, graphs and threads, which only a GPU has."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gemmary
from support import TINY, exact_product, library_of, operation_of, source_of, whole_numbers

pytestmark = pytest.mark.gpu
A, B = whole_numbers(136, 264), whole_numbers(72, 264).T
PRODUCT = exact_product(A, B)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def operands(torch):
    return torch.from_numpy(A).cuda(), torch.from_numpy(B).cuda()


def test_torch_in_torch_out(operands):
    d = gemmary.matmul(*operands)
    assert (d.device, d.dtype) == (operands[0].device, operands[0].dtype)
    np.testing.assert_array_equal(d.cpu(), PRODUCT)


def test_numpy_is_copied_in_and_out():
    np.testing.assert_array_equal(gemmary.matmul(A, B), PRODUCT)
    frame = np.zeros((136, 144), np.float16)
    gemmary.matmul(A[::-1], B, out=frame[:, ::2])
    np.testing.assert_array_equal(frame[:, ::2], PRODUCT[::-1])
    assert not frame[:, 1::2].any()


@pytest.mark.parametrize("named", [False, True])
def test_work_is_ordered_on_a_torch_stream(torch, operands, named):
    operation, (a, b) = operation_of(TINY, "cuda"), operands
    late = torch.zeros_like(a)
    operation(late, b)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        late.copy_(a)
        d = None if named else operation(late, b)
    d = operation(late, b, stream=stream) if named else d
    stream.synchronize()
    np.testing.assert_array_equal(d.cpu(), PRODUCT)


@pytest.mark.parametrize("named", [False, True])
def test_a_cupy_stream_captures_the_call(named):
    cupy = pytest.importorskip("cupy")
    operation = operation_of(TINY, "cuda")
    a, b = cupy.zeros(A.shape, A.dtype), cupy.asarray(B)
    stream = cupy.cuda.Stream(non_blocking=True)
    cupy.cuda.Device().synchronize()
    d = operation(a, b, stream=stream if named else None)
    assert isinstance(d, cupy.ndarray)
    cupy.cuda.Device().synchronize()
    with stream:
        stream.begin_capture()
        operation(a, b, out=d)
        graph = stream.end_capture()
        a.set(A)
        graph.launch()
        np.testing.assert_array_equal(d.get(), PRODUCT)


def test_even_a_first_call_can_be_captured(torch, operands):
    # No other test has loaded this kernel.
    operation = library_of(source_of(TINY.replace("stages: 3", "stages: 5")), "cuda")["op"]
    a, b = operands
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        d = operation(a, b)
    a.neg_()
    graph.replay()
    np.testing.assert_array_equal(d.cpu(), -PRODUCT)


def test_a_chain_of_calls_waits_for_each_result(torch):
    operation = operation_of(TINY, "cuda")
    shift = torch.eye(1024, device="cuda").half().roll(1, 0).T
    x = start = torch.from_numpy(whole_numbers(1024, 1024)).cuda()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        for _ in range(100):
            x = operation(x, shift)
    graph.replay()
    assert torch.equal(x, start.roll(100, 1))


def test_a_first_call_from_a_new_thread(operands):
    with ThreadPoolExecutor(1) as pool:
        on_host = pool.submit(gemmary.matmul, A, B).result()
    with ThreadPoolExecutor(1) as pool:
        on_gpu = pool.submit(gemmary.matmul, *operands).result()
    np.testing.assert_array_equal(on_host, PRODUCT)
    np.testing.assert_array_equal(on_gpu.cpu(), PRODUCT)


def test_arrays_in_the_wrong_place_are_refused(operands):
    a, b = operands
    with pytest.raises(gemmary.OperandError, match="a is on GPU 0, but b is on the host"):
        gemmary.matmul(a, B)
    with pytest.raises(gemmary.OperandError, match="a is on the CPU"):
        gemmary.matmul(a.cpu(), b.cpu())
    with pytest.raises(gemmary.OperandError, match="emulator takes arrays on the host"):
        gemmary.matmul(a, b, device="emulator")
