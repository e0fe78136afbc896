"""Each primitive of arch/ against its twin, on the same input."""

import re
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

from gemmary.building import OnDemand
from gemmary.bundle.contract import Program
from gemmary.catalog.launches.parameters import Field, Prototype, lay_out
from gemmary.catalog.launches.tensors import operand
from gemmary.catalog.launches.tiling import Tiling
from gemmary.catalog.launches.writer import Writer
from gemmary.codegen.headers import read_headers
from gemmary.codegen.render import render_instruction
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.instructions import FORMAT_ELEMENTS, WARP_INSTRUCTIONS, wgmma
from gemmary.loading import device_opener
from gemmary.runtime.arrays.libraries import adapter_of
from gemmary.runtime.bind.binding import Binding
from gemmary.runtime.bind.binding import lay_out as lay_out_launches
from gemmary.runtime.devices.device import HOST, Region
from gemmary.runtime.lower.evaluator import Evaluator
from gemmary.runtime.operands.problem import Problem, Tensor
from gemmary.toolchain.nvcc import Nvcc
from support import fetch, place

PROBES_TEXT = Path(__file__).with_name("probes.cuh").read_text()
UNWRITTEN = 0x5EED5EED


class Probe(NamedTuple):
    call: str
    data: str = "words"
    box_columns: int = 32
    definitions: str = ""


class ProbeSource(OnDemand):
    def __init__(self, probe):
        self.probe, self.compiler = probe, Nvcc()

    def source(self, program):
        kernel = f"GEMMARY_KERNEL(probe, 128) {{ Probe{{params}}.{self.probe.call}; }}\n"
        return PROBES_TEXT.replace("#pragma once", "") + self.probe.definitions + kernel


def probes():
    for name in ("identity", "shuffles", "thread_barriers", "register_moves"):
        yield name, Probe(f"{name}()")
    for name in (
        "matrix_copies",
        "barrier_phases",
        "async_copies",
        "copies_that_arrive",
        "thread_products",
        "remote_loads",
        "counters",
        "pairs",
    ):
        yield name, Probe(f"{name}()")
    for name in ("conversions", "approximations", "more_approximations"):
        yield name, Probe(f"{name}()", "floats")
    for span in (32, 64, 128):
        for name in ("box_load", "box_multicast", "box_store"):
            yield f"{name}-{span}", Probe(f"{name}({span // 4})", box_columns=span // 4)
        for element, accumulator, k_major in [("f16", "f16", True), ("bf16", "f32", False)]:
            majors = [k_major] * 2
            wrapper = render_instruction(wgmma(element, element, accumulator, 64), *majors)
            call = f"wgmma<Instruction, {span}>()"
            yield f"wgmma-{element}-{span}", Probe(call, element, definitions=wrapper)
    for a, b, total in [("tf32", "tf32", "f32"), ("e4m3", "e4m3", "f32"), ("s8", "u8", "s32")]:
        majors = [True] * 2
        wrapper = render_instruction(wgmma(a, b, total, 64), *majors)
        data = "words" if total == "s32" else FORMAT_ELEMENTS.get(a, a)
        yield f"wgmma-{a}", Probe("wgmma<Instruction, 128>()", data, definitions=wrapper)
    wrapper = render_instruction(wgmma("bf16", "bf16", "f32", 64, a_in_registers=True), True, True)
    call = "wgmma_from_registers<Instruction>()"
    yield "wgmma_from_registers", Probe(call, "bf16", definitions=wrapper)
    for each in WARP_INSTRUCTIONS:
        if each.family != "scalar":
            majors = [each.accumulator == "f16"] * 2
            data = "words" if each.accumulator == "s32" else FORMAT_ELEMENTS.get(each.a, each.a)
            probe = Probe(
                f"{each.family}<Instruction>()", data, 32, render_instruction(each, *majors)
            )
            yield f"{each.family}-{each.shape}-{each.a}-{each.b}-{each.accumulator}", probe


PROBES = dict(probes())


def input_words(kind):
    random = np.random.default_rng(0)
    words = random.integers(0, 2**32, 4096, np.uint32)
    if kind == "floats":
        floats = words.view(np.float32)
        floats[:700] = random.normal(size=700) * 2.0 ** random.integers(-28, 34, 700)
        # Ties, and the edges of each format's range.
        floats[700:900] = np.arange(200) * 0.5 + 2000 * (np.arange(200) % 2)
        floats[900:912] = [
            0,
            -0.0,
            np.inf,
            -np.inf,
            np.nan,
            65519,
            65520,
            464,
            465,
            61440,
            2**-25,
            2**31,
        ]
    elif kind != "words":
        element = ELEMENTS[kind]
        words = random.integers(-2, 3, 16384 // element.size).astype(element.dtype).view(np.uint32)
    return words.reshape(64, 64).copy()


def run(probe, device_name):
    fields = [
        Field(name + suffix, kind, operand=name, element="s32", box=(16, probe.box_columns))
        for kind, suffix in (("tensor_map", "_map"), ("matrix", ""))
        for name in ("in", "out")
    ]
    fields, size = lay_out(fields)
    arrays = {"in": input_words(probe.data), "out": np.full((256, 64), UNWRITTEN, np.uint32)}
    arrays = {name: place(array.view(np.int32), device_name) for name, array in arrays.items()}
    writer, prototype = Writer(), Prototype(Program("probe", size, 128, 16400), fields)
    tensors = {name: operand(name, 4, *map(str, array.shape)) for name, array in arrays.items()}
    writer.launch("1", prototype, tensors, (), Tiling("1", "1"), blocks="2", cluster_blocks="2")

    tensors = {
        name: Tensor(name, row_stride=64, column_stride=1, row_alignment=16) for name in arrays
    }
    steps, *_ = Evaluator(writer.schedule({}))(
        Problem(1, 1, 1, (1, 1), tensors), 1, 0, 1, 1, "workspace", 0
    )
    device = device_opener(device_name)(HOST)
    convention = SimpleNamespace(
        slots={"in": 0, "out": 1}, device=device, source=ProbeSource(probe)
    )
    addresses = [adapter_of(name, array).address(array) for name, array in arrays.items()]
    regions = [
        Region(at, at + arrays[n].nbytes, n == "out")
        for n, at in zip(arrays, addresses, strict=True)
    ]
    with device.current(0):
        binding = Binding(lay_out_launches(steps, convention), device)
        binding.bind(addresses)
        device.run(binding.launches, 0, SimpleNamespace(regions=lambda _: regions), addresses)
    return fetch(arrays["out"]).view(np.uint32)


@pytest.mark.gpu
@pytest.mark.parametrize("name", PROBES)
def test_the_gpu_agrees_with_the_twin(name):
    real, twin = run(PROBES[name], "cuda"), run(PROBES[name], "emulator")
    if name.endswith("approximations"):
        np.testing.assert_allclose(
            real.view(np.float32), twin.view(np.float32), rtol=3 * 2.0**-23, atol=2.0**-147
        )
    else:
        np.testing.assert_array_equal(real, twin)


@pytest.mark.parametrize("name", {name.partition("-")[0]: name for name in PROBES}.values())
def test_the_twin_does_not_depend_on_thread_order(name):
    in_order = run(PROBES[name], "emulator")
    assert (in_order != UNWRITTEN).any()
    np.testing.assert_array_equal(run(PROBES[name], "emulator:seed=5"), in_order)


def test_the_twin_rounds_as_numpy_does():
    reported = run(PROBES["conversions"], "emulator")[:, :52].reshape(256, 4, 13)
    floats = input_words("floats").view(np.float32).ravel()[:1024].reshape(4, 256).T
    for column, name in enumerate(["f16", "bf16", "e4m3", "e5m2"]):
        kind = ELEMENTS[name]
        with np.errstate(all="ignore"):
            held = np.clip(floats, kind.lowest, kind.highest) if kind.bits == 8 else floats
            expected = held.astype(kind.dtype).astype(np.float32)
        actual = reported[..., column].astype(f"u{kind.size}").view(kind.dtype)
        np.testing.assert_array_equal(actual.astype(np.float32), expected)


def test_every_primitive_has_a_probe():
    real = "".join(text for path, text in read_headers().items() if path.startswith("arch/"))
    primitives = set(re.findall(r"^GEMMARY_DEVICE [\w<>:]+ (\w+)\(", real, re.MULTILINE))
    assert len(primitives) > 30
    assert primitives - set(re.findall(r"arch::(\w+)", PROBES_TEXT)) == {"address_of"}


def test_only_arch_touches_cuda():
    built_in = re.compile(r"\basm\b|\b(thread|block)Idx\b|\b__[a-z]\w+|__CUDA|machine::")
    for path, text in read_headers().items():
        assert path.startswith(("arch/", "emulator/")) or not built_in.search(text), path
