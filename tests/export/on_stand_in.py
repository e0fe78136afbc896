"""Tests that need a process whose driver is the stand-in. test_c.py starts one for them."""

import ctypes
import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import gemmary
from export.c_library import CLibrary, export
from export.drawn import Drawn, Unallocated, drawn_sides
from export.stand_in import Uncompiled
from gemmary import Status
from gemmary.building import open_catalog
from gemmary.bundle.records import contract_of
from gemmary.export.c.functions import functions_of
from gemmary.loading import device_opener
from gemmary.profiler.workload import Row
from gemmary.runtime.choose.candidates import Choice
from gemmary.runtime.plan import Plan
from gemmary.toolchain.unit import MAIN, Unit

DRIVER = ctypes.CDLL("libcuda.so.1")
DRIVER.take_notes.restype = ctypes.c_char_p
WORKSPACE, STREAM, BROKEN_STREAM, DEVICE_ERROR = 2**50, 77, 13, 8
SEEDS = int(os.environ.get("SEEDS", 12))


def launches():
    return DRIVER.take_notes().decode().splitlines()


class Exported:
    """The kinds of operation in ops.yaml, each with kernels for a few drawn problems."""

    def __init__(self, folder, manifests, target="sm_90a"):
        source, rng = (
            Uncompiled(open_catalog(manifests, [target]), target),
            np.random.default_rng(1),
        )
        functions = functions_of(source, "kernels", set(), print)
        self.functions = {f.name: f for f in functions if "c32" not in f.elements.values()}
        self.rows = {
            name: [drawn_row(f, rng, 1) for _ in range(4)] for name, f in self.functions.items()
        }
        export(source, [row for rows in self.rows.values() for row in rows], folder)
        self.c, self.python = CLibrary(folder), gemmary.Library(source, device_opener("cuda"))
        DRIVER.cuCtxSetCurrent(ctypes.c_void_p(0x10))
        assert self.c.create() == 0

    def from_c(self, function, drawn):
        """Its launches, and its workspace's size."""
        status, size = self.c.workspace_size(function.name, drawn.members)
        assert status == 0 and launches() == [], self.c.last_error
        assert self.c.call(function.name, drawn.members, WORKSPACE, size, STREAM) == 0
        return launches(), size

    def from_python(self, function, drawn, choice=None):
        workspace = Unallocated("u8", (2**45,), (1,), WORKSPACE)
        given = {x: drawn.keywords[x] for x in "ab"} | drawn.keywords | {"workspace": workspace}
        plan = Plan(self.python[function.signature.name]._table, given, choice)
        plan.run(STREAM)
        return launches(), plan.workspace_size


def drawn_row(function, rng, least=0):
    while min(sides := drawn_sides(function, rng)) < least:
        pass
    kernel, fields = function.kernels[rng.integers(len(function.kernels))], function.fields
    named = {x: fields.get(x, "") for x in ("element", "math", "cuts")}
    layouts = {"layout_a": kernel.layout_a, "layout_b": kernel.layout_b}
    return Row(*sides, operation=function.signature.name, **named, **layouts)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    manifests = [] if os.environ.get("STOCK") else [Path(__file__).with_name("ops.yaml")]
    return Exported(tmp_path_factory.mktemp("c"), manifests, os.environ.get("TARGET", "sm_90a"))


def test_a_workloads_problem_makes_the_very_calls_that_python_does(exported):
    for name, function in exported.functions.items():
        for row in exported.rows[name]:
            drawn = Drawn(function, row)
            queued = exported.from_c(function, drawn)
            assert queued[0] and queued == exported.from_python(function, drawn), row


def test_any_other_call_is_one_that_python_could_make_with_that_kernel(exported):
    for function, seed in itertools.product(exported.functions.values(), range(SEEDS)):
        rng = np.random.default_rng([seed, *function.name.encode()])
        drawn = Drawn(function, row := drawn_row(function, rng), rng)
        queued = exported.from_c(function, drawn)
        is_found = queued in ways_of_python(exported, function, drawn, queued[0])
        assert is_found, (function.name, seed, row)


def ways_of_python(exported, function, drawn, queued):
    """With the kernel that C launched, and any number of slices that it can take."""
    m, n, k = (drawn.members[side] for side in "mnk")
    names = {line.split()[0] for line in queued}
    for kernel in [each for each in function.kernels if each.name in names] or function.kernels:
        traits, natural = contract_of(kernel).traits, contract_of(kernel).transposed
        ways = (natural, not natural) if function.signature.symmetric else (natural,)
        most = min(traits.most_slices, max(1, -(-k // traits.tile_depth)))
        counts = range(not traits.balances, most + 1) if m and n else [1]
        for slices, transposed in itertools.product(counts, ways):
            with suppress(gemmary.OperandError):
                yield exported.from_python(function, drawn, Choice(kernel, transposed, slices))


# XLA's CPU has no streams, so the target is compiled with a stream that comes from nowhere.
NO_STREAM = f"""
struct NoStream;
template <> struct xla::ffi::CtxDecoding<NoStream> {{
  using Type = void*;
  static std::optional<Type> Decode(auto&&...) {{ return reinterpret_cast<Type>({STREAM}); }}
}};
extern "C" int cuStreamGetCtx"""


def test_xlas_target_makes_the_very_calls_that_python_does(exported, monkeypatch):
    jax = pytest.importorskip("jax")
    from gemmary.integrations.xla import target

    def compile_library(unit, flags, user, original=target.compile_library):
        text = unit.files[MAIN].replace("ffi::PlatformStream<void*>", "NoStream")
        files = unit.files | {MAIN: text.replace('extern "C" int cuStreamGetCtx', NO_STREAM)}
        return original(Unit(unit.name, files), (*flags, "-fconcepts"), user)

    monkeypatch.setattr(target, "compile_library", compile_library)
    monkeypatch.setattr(target, "_PLATFORMS", {"cuda": "cpu"})
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    a, b = jax.numpy.ones((333, 4096), "float16"), jax.numpy.ones((4096, 1024), "float16")
    operation = exported.python["plain"]
    d = jax.jit(lambda a, b: operation(a, b, alpha=0, beta=0))(a, b)
    queued, arrays = launches(), {"a": a, "b": b, "out": d}
    for name, array in arrays.items():
        address = array.unsafe_buffer_pointer()
        arrays[name] = Unallocated("f16", array.shape, (array.shape[1], 1), address)
    operation(**arrays, alpha=0, beta=0, stream=STREAM)
    assert queued and queued == launches()


A, B, D = 2**41, 2**42, 2**43
GOOD = {"m": 33, "n": 64, "k": 70, "batch": 1, "in_alpha": 1}
GOOD |= {"a": (A, 70, 1, 0), "b": (B, 1, 70, 0), "d": (D, 64, 1, 0)}


@pytest.mark.parametrize(
    ("change", "status", "cause"),
    [
        ({"m": -1}, Status.INVALID_PROBLEM, "m is -1"),
        ({"k": 2**31}, Status.NOT_SUPPORTED, "k is 2147483648"),
        ({"n": -(2**63)}, Status.INVALID_PROBLEM, "n is -9223372036854775808"),
        ({"batch": 0}, Status.INVALID_PROBLEM, "is 0. Pass 1"),
        ({"m": 2**30, "n": 2**30}, Status.NOT_SUPPORTED, "multiply-adds"),
        ({"a": (0, 70, 1, 0)}, Status.INVALID_PROBLEM, "a has no data"),
        ({"a": (A + 1, 70, 1, 0)}, Status.MISALIGNED_OPERAND, "a's elements are not aligned"),
        ({"a": (A, 0, 0, 0)}, Status.INVALID_LAYOUT, "a's elements overlap"),
        ({"b": (B, 1, 69, 0)}, Status.INVALID_LAYOUT, "b's elements overlap"),
        ({"b": (B, -1, 70, 0)}, Status.INVALID_LAYOUT, "b has a negative stride"),
        ({"d": (D, 2**63 - 1, 1, 0)}, Status.NOT_SUPPORTED, "d spans"),
        ({"batch": 2}, Status.INVALID_LAYOUT, "d's elements overlap"),
        ({"d": (A + 64, 64, 1, 0)}, Status.INVALID_PROBLEM, "d overlaps a"),
        ({"in_beta": 1}, Status.INVALID_PROBLEM, "in_c has no data"),
        ({"device_beta": 2**44}, Status.INVALID_PROBLEM, "in_c has no data"),
        ({"in_c": (D, 1, 33, 0)}, Status.INVALID_PROBLEM, "d overlaps in_c"),
    ],
)
def test_bad_arguments_are_refused_before_any_launch(change, status, cause, exported):
    c = exported.c
    assert c.call("kernels_plain_f16", GOOD | change, WORKSPACE, 2**30) == status.value
    assert cause in c.last_error and launches() == []
    assert c.workspace_size("kernels_plain_f16", GOOD | change)[0] == status.value


@pytest.mark.parametrize(
    "change",
    [
        {"in_beta": 1, "in_c": GOOD["d"]},
        {"a": (D + 128, 256, 1, 0), "d": (D, 256, 1, 0)},
        {"k": 0, "a": (0, 0, 0, 0), "b": (0, 0, 0, 0)},
    ],
    ids=["in place", "two parts of one array", "no terms"],
)
def test_what_only_looks_bad_is_taken(change, exported):
    assert exported.c.call("kernels_plain_f16", GOOD | change, WORKSPACE, 2**30) == 0
    assert launches()


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("kernels_gated", {"n": 63}, "n is odd"),
        ("kernels_lower", {}, "must be square"),
        ("kernels_experts_rows", {"groups": 2, "gather": (2**44, 0)}, "gather has indices"),
        ("kernels_experts_rows", {"groups": 2, "in_bias": (2**44, 0)}, "offsets has no data"),
    ],
)
def test_each_kind_of_operation_has_its_own_rules(name, change, cause, exported):
    assert exported.c.call(name, GOOD | change) == Status.INVALID_PROBLEM.value
    assert cause in exported.c.last_error and launches() == []


def test_a_bad_workspace_is_refused(exported):
    c, name = exported.c, "kernels_plain_f16"
    _, size = c.workspace_size(name, GOOD)
    assert c.call(name, GOOD, WORKSPACE, size - 1) == Status.WORKSPACE_TOO_SMALL.value
    assert f"needs {size}" in c.last_error
    assert c.call(name, GOOD, 0, size) == Status.WORKSPACE_TOO_SMALL.value
    assert c.call(name, GOOD, WORKSPACE + 8, size) == Status.MISALIGNED_OPERAND.value
    assert c.call(name, GOOD, B, size) == Status.INVALID_PROBLEM.value
    assert launches() == []


def test_a_call_of_too_many_jobs_launches_none_of_them(exported):
    huge = {"m": 2**30, "n": 1, "k": 35, "a": (A, 35, 1, 0), "b": (B, 1, 35, 0), "d": (D, 1, 1, 0)}
    assert exported.c.call("kernels_plain_f16", GOOD | huge) == Status.NOT_SUPPORTED.value
    assert "5368709120 jobs" in exported.c.last_error and launches() == []


def test_the_drivers_failure_is_a_status(exported):
    assert (
        exported.c.call("kernels_plain_f16", GOOD, WORKSPACE, 2**30, BROKEN_STREAM) == DEVICE_ERROR
    )
    assert "error 400: the stand-in refused" in exported.c.last_error


def test_threads_need_no_context_and_keep_their_own_errors(exported):
    def call(m):
        status = exported.c.call("kernels_plain_f16", GOOD | {"m": m}, WORKSPACE, 2**30)
        return exported.c.last_error if status else launches()

    sizes = [m * sign for m in range(1, 200) for sign in (1, -1)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(call, sizes)) == list(map(call, sizes))


def test_a_library_needs_a_context_and_a_card_that_it_was_built_for(exported, monkeypatch):
    functions, handle = exported.c.functions, ctypes.c_void_p(1)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(functions.kernels_create, ctypes.byref(handle)).result() == DEVICE_ERROR
    monkeypatch.setenv("STAND_IN_MAJOR", "7")
    assert functions.kernels_create(ctypes.byref(handle)) == Status.ARCH_MISMATCH.value
    assert "sm_70" in exported.c.last_error and not handle
    assert functions.kernels_plain_f16(handle, None, None, 0, None) == Status.INVALID_PROBLEM.value
