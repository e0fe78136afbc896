"""What a torch user would run instead: cuBLAS, with the epilogue derived from its declaration."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from gemmary.bundle.records import Variant
from gemmary.epilogue.scaling import plain_when
from gemmary.epilogue.tree import Call, Epilogue, Name
from gemmary.hardware.elements import ELEMENTS
from gemmary.profiler.arrays import import_torch
from gemmary.profiler.case import Case
from gemmary.profiler.torch_form import bias_in, multiply, run_in_torch

Peer = Callable[[Case], object]


def peers_for(variant: Variant, epilogue: Epilogue, sample: Case) -> dict[str, Peer]:
    """The baselines to time against, by name, less those that torch cannot run on `sample`."""
    torch = import_torch()
    plain_scalars = plain_when(epilogue)
    scalars = {name: sample.operands[name] for name in plain_scalars or ()}

    def product(case: Case) -> None:
        a, b, out = (case.operands[name] for name in ("a", "b", "out"))
        if scalars == plain_scalars:
            multiply(torch, a, b, out, variant.math == "fast_accum")
        else:
            add = torch.addmm if a.dim() == 2 else torch.baddbmm
            add(case.operands.get("c", out), a, b, out=out, **{"beta": 0, **scalars})

    def eager(tensors: Mapping[str, Any]) -> Any:
        # Numbers are constants to the tracer.
        return run_in_torch(torch, variant, epilogue, {**sample.operands, **tensors})

    def tensors_of(case: Case) -> dict[str, Any]:
        return {n: v for n, v in case.operands.items() if torch.is_tensor(v) and n != "out"}

    def compiled() -> Peer:
        from torch.fx.experimental.proxy_tensor import make_fx

        # Every shape gets a kernel of its own, however many came before.
        torch.compiler.reset()
        names = list(tensors_of(sample))
        traced = make_fx(lambda *each: eager(dict(zip(names, each, strict=True))))
        graph = traced(*tensors_of(sample).values())
        fused = torch.compile(graph, mode="max-autotune-no-cudagraphs", dynamic=False)
        return lambda case: fused(*tensors_of(case).values())

    is_plain = plain_scalars is not None and not epilogue.conjugates
    makers: dict[str, Callable[[], Peer]] = {"cublas": lambda: product}
    if variant.element == "c32":
        makers = {"cublas_4m": lambda: partial(_four_real_products, torch)}
        makers = makers if is_plain and scalars == plain_scalars else {}
    elif not is_plain:
        makers = {"eager": lambda: lambda case: eager(tensors_of(case)), "compile": compiled}
        if fused_by_library := _cublaslt(torch, variant, epilogue):
            makers["cublaslt"] = lambda: fused_by_library

    peers = {}
    for name, make in makers.items():
        try:
            with _math(torch, variant):
                peer = make()
                peer(sample)
        except (RuntimeError, TypeError, ValueError, AttributeError):
            continue
        peers[name] = partial(_with_math, torch, variant, peer)
    return dict(peers)


def _four_real_products(torch: Any, case: Case) -> None:
    """A c32 product as four real ones.

    torch cannot multiply c32, so this splits the operands and joins the results, as ours must.
    """
    (real_a, imag_a), (real_b, imag_b) = (
        [part.clone() for part in torch.view_as_real(case.operands[name]).unbind(-1)]
        for name in "ab"
    )
    add = torch.Tensor.addmm_ if real_a.dim() == 2 else torch.Tensor.baddbmm_
    out = torch.view_as_real(case.operands["out"])
    out[..., 0] = add(real_a @ real_b, imag_a, imag_b, alpha=-1)
    out[..., 1] = add(real_a @ imag_b, imag_a, real_b)


def _cublaslt(torch: Any, variant: Variant, epilogue: Epilogue) -> Peer | None:
    """cuBLASLt's fused bias and activation, or None if the epilogue is not one of those."""
    match epilogue.d:
        case Call(function, (argument,)) if function.name in ("relu", "gelu_tanh"):
            while isinstance(argument, Name) and argument.name in epilogue.let:
                argument = epilogue.let[argument.name]
            bias, use_gelu = bias_in(epilogue, argument), function.name == "gelu_tanh"
        case _:
            return None
    if bias is None or epilogue.outputs or ELEMENTS[variant.element].is_quantised:
        return None
    return lambda case: torch._addmm_activation(
        *(case.operands[name] for name in (bias, "a", "b")), use_gelu=use_gelu
    )


def _with_math(torch: Any, variant: Variant, peer: Peer, case: Case) -> object:
    with _math(torch, variant):
        return peer(case)


@contextmanager
def _math(torch: Any, variant: Variant) -> Iterator[None]:
    settings = torch.backends.cuda.matmul
    before, settings.allow_tf32 = settings.allow_tf32, variant.math == "tf32"
    try:
        yield
    finally:
        settings.allow_tf32 = before
