"""Devices and variants, as torch, NumPy and JAX name them."""

import numpy as np
import pytest

import gemmary
from gemmary.loading import _stock, device_opener, stock_dispatcher
from gemmary.runtime.devices.device import HOST
from gemmary.runtime.dispatcher import Dispatcher
from support import exact_product, operation_of, whole_numbers

torch = pytest.importorskip("torch")

A, B = whole_numbers(8, 16), whole_numbers(24, 16).T
KERNEL = "{mainloop: multistage, tile: 32x32x32}"
OPERATION = f"{{element: f16, output: [f32, f16], layout_b: col, kernels: [{KERNEL}]}}"
HALVES = [torch.float16, np.float16, np.dtype("f2"), "float16", "FP16"]
OTHERS = {
    "accumulator": torch.float32,
    "element": "half",
    "layout_d": "Row major",
    "math": "Native",
}


@pytest.fixture
def operation():
    return operation_of(OPERATION, "emulator")


@pytest.mark.parametrize("half", HALVES, ids=repr)
def test_a_variant_is_named_in_any_spelling_and_repeats_quickly(half, operation, monkeypatch):
    a, b = torch.from_numpy(A), torch.from_numpy(B)
    assert operation(a, b).dtype == torch.float32
    first = operation(a, b, output=half, **OTHERS)
    monkeypatch.setattr(Dispatcher, "compile", lambda *_: pytest.fail("it took the slow path"))
    for d in (first, operation(a, b, output=half, **OTHERS)):
        assert d.dtype == torch.float16 and (d.numpy() == exact_product(A, B)).all()


@pytest.mark.parametrize("output", [torch.int8, float, "no such"])
def test_one_that_is_not_offered_is_refused(output, operation):
    a, b = torch.from_numpy(A), torch.from_numpy(B)
    for left in (a, a.clone().requires_grad_()):
        with pytest.raises(gemmary.OperandError, match="takes f32 or f16"):
            operation(left, b, output=output)


def test_under_autograd_and_the_compiler(operation):
    def call(a, b, output):
        return operation(a, b, output=output, **OTHERS)

    a, b = torch.from_numpy(A), torch.from_numpy(B)
    compiled = torch.compile(call, fullgraph=True, backend="eager")
    for output, dtype in (
        (torch.half, torch.half),
        (np.float32, torch.float),
        (np.half, torch.half),
    ):
        recorded = call(a.clone().requires_grad_(), b, output)
        assert recorded.grad_fn
        for d in (recorded, compiled(a, b, output)):
            assert d.dtype == dtype and (d == a.double() @ b.double()).all()


def test_in_jax(operation):
    jax = pytest.importorskip("jax")
    call = jax.jit(lambda a, b: operation(a, b, output=jax.numpy.float16, **OTHERS))
    d = call(A, B)
    assert d.dtype == np.float16 and (d == exact_product(A, B)).all()


def test_pack_takes_them_too():
    packed = gemmary.pack(A.astype(np.int8), "int4", "column major")
    assert (packed.element, packed.layout) == ("s4", "col") and (packed.unpack() == A).all()
    assert {gemmary.pack(A, half).element for half in HALVES} == {"f16"}


@pytest.mark.parametrize(
    ("device", "ordinal"),
    [
        (None, HOST),
        (torch.device("cuda"), HOST),
        (torch.device("cuda:1"), 1),
        ("cuda:2", 2),
        (3, 3),
    ],
)
def test_a_device_names_its_gpu(device, ordinal, monkeypatch):
    def open_gpu(ordinal):
        raise gemmary.DeviceError(f"opened {ordinal}.")

    monkeypatch.setattr("gemmary.runtime.devices.cuda.open_gpu", open_gpu)
    monkeypatch.setattr(
        "gemmary.integrations.dispatch.stock_dispatcher", stock_dispatcher.__wrapped__
    )
    monkeypatch.setattr("gemmary.loading.stock_dispatcher", stock_dispatcher.__wrapped__)
    monkeypatch.setattr("gemmary.loading._stock", _stock.__wrapped__)
    layer = gemmary.torch.Linear(16, 8, runs_on=device).requires_grad_(False)
    for call in (
        lambda: gemmary.load(device=device)["gemm"](A, B),
        lambda: gemmary.matmul(A, B, device=device),
        lambda: layer(torch.ones(4, 16)),
    ):
        with pytest.raises(gemmary.DeviceError, match=f"opened {ordinal}\\."):
            call()


def test_arrays_on_another_gpu_than_the_named_one_are_refused():
    with pytest.raises(gemmary.OperandError, match="on GPU 0, but the device is cuda:1"):
        device_opener("cuda:1")(0)


def test_the_cpu_is_pointed_to_the_emulator():
    with pytest.raises(gemmary.DeviceError, match=r"no device 'cpu'.*use \"emulator\""):
        gemmary.matmul(A, B, device=torch.device("cpu"))
