import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gemmary
from gemmary.building import OnDemand
from gemmary.emulator.tensor_maps import encode_tensor_map, replace_address
from support import TINY, exact_product, library_of, operation_of, source_of, whole_numbers

A, B = whole_numbers(72, 64), whole_numbers(80, 64).T


def test_too_much_work_is_refused_with_a_remedy():
    huge = np.empty((8192, 8192), np.float16)
    with pytest.raises(gemmary.OperandError, match=r'device="emulator:sm_90a,limit=1e\+12"'):
        gemmary.matmul(huge, huge, device="emulator")
    assert gemmary.load(device="emulator:sm_90a,limit=1e+12")["gemm"].can_implement(huge, huge)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cpu", "no device 'cpu'"),
        ("emulator:sm_91", "no sm_91"),
        ("emulator:sed=1", "Try seed"),
        ("emulator:seed=-1", "whole number"),
        ("emulator:limit=lots", "whole number"),
    ],
)
def test_bad_device_names(name, message):
    with pytest.raises(gemmary.DeviceError, match=message):
        gemmary.load(device=name)


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"extents": (0, 4, 1, 1)}, "extent"),
        ({"byte_strides": (24, 16, 16)}, "stride"),
        ({"box": (64, 257, 1, 1)}, "side of its box"),
        ({"box": (12, 8, 1, 1)}, "row of its box"),
    ],
)
def test_tensor_maps_follow_the_drivers_rules(change, rule):
    layout = {"extents": (64, 4, 1, 1), "byte_strides": (128, 16, 16), "box": (64, 8, 1, 1)}
    assert len(encode_tensor_map((2, *layout.values(), False))) == 128
    with pytest.raises(gemmary.DeviceError, match=rule):
        encode_tensor_map((2, *(layout | change).values(), False))


def test_a_tensor_map_takes_only_an_aligned_address():
    memory = ctypes.create_string_buffer(128)
    replace_address(ctypes.addressof(memory), 32)
    with pytest.raises(gemmary.DeviceError, match="multiple of 16"):
        replace_address(ctypes.addressof(memory), 8)
    assert memory.raw[0] == 32


def test_threads_may_share_it():
    operation = operation_of(TINY, "emulator")
    with ThreadPoolExecutor(4) as pool:
        for alpha, d in enumerate(pool.map(lambda n: operation(A, B, alpha=n), range(8))):
            np.testing.assert_array_equal(d, alpha * exact_product(A, B))


def test_the_fibers_for_other_processors():
    class Portable(OnDemand):
        @property
        def headers(self):
            headers = dict(super().headers)
            machine = "emulator/machine.cpp"
            headers[machine] = "#define GEMMARY_PORTABLE_FIBERS\n" + headers[machine]
            return headers

    operation = library_of(Portable(source_of(TINY).catalog), "emulator")["op"]
    np.testing.assert_array_equal(operation(A, B), exact_product(A, B))


def test_a_compiled_kernel_comes_from_the_cache(monkeypatch):
    operation_of(TINY, "emulator")(A, B)
    monkeypatch.setattr("gemmary.toolchain.unit.Unit.run", lambda *_: pytest.fail("compiled"))
    np.testing.assert_array_equal(operation_of(TINY, "emulator")(A, B), exact_product(A, B))
