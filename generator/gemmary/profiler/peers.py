"""What a well-informed torch user would run instead of an operation."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

from gemmary.bundle.records import Variant, is_scaled
from gemmary.epilogue.scaling import plain_when
from gemmary.epilogue.tree import Call, Epilogue, Name
from gemmary.errors import shortened
from gemmary.hardware.elements import ELEMENTS
from gemmary.profiler import products
from gemmary.profiler.case import Case
from gemmary.profiler.grouped_products import grouped_products
from gemmary.profiler.products import Operands, Product
from gemmary.profiler.scaled_products import scaled_products
from gemmary.profiler.torch_form import bias_in, run_in_torch
from gemmary.runtime.packed import Packed

Peer = Callable[[Case], Any]
_Makers = dict[str, Callable[[], Product]]

STRONGER_PEERS = (
    "cublas_padded",
    "cublas_4m_bare",
    "vllm_cutlass",
    "vllm_cutlass_padded",
    "marlin",
    "machete",
    "fbgemm",
    "humming",
    "deepgemm",
    "deepgemm_masked",
)
"""Those that go beyond torch on the operands as they are. A suite is also judged without them."""


def _warn(name: str, reason: str) -> None:
    warnings.warn(f"The peer {name} is not timed: {reason}", stacklevel=3)


def peers_for(
    variant: Variant,
    epilogue: Epilogue,
    sample: Case,
    others: Sequence[Case] = (),
    on_missing: Callable[[str, str], None] = _warn,
) -> dict[str, Peer]:
    """The baselines to time against, by name.

    A peer does its untimed work when it first meets a case, and these have met `sample` and
    `others`. `on_missing` hears the name of each that should have run and did not, and the reason.
    """
    torch, peers = sample.arrays.module, dict[str, Peer]()
    if any(isinstance(each, Packed) for each in sample.operands.values()):
        on_missing("cublas", "torch does not multiply packed operands")
        return peers
    if variant.scale_d or ((is_scaled(variant) or variant.cuts) and plain_when(epilogue) is None):
        on_missing("cublas", "torch has no epilogues for quantised operands or for groups")
        return peers
    for name, make in _makers(torch, variant, epilogue, sample).items():
        try:
            peer = _peer(torch, variant, make())
            for case in (sample, *others):
                peer(case)
        # Other libraries and their compilers raise errors of every kind.
        except Exception as error:
            on_missing(name, shortened(" ".join(str(error).split()) or repr(error), 200))
        else:
            peers[name] = peer
    return peers


def _peer(torch: Any, variant: Variant, product: Product) -> Peer:
    prepared = cache(lambda case: product(case.operands))

    def peer(case: Case) -> Any:
        with _math(torch, variant):
            return prepared(case)()

    return peer


def _makers(torch: Any, variant: Variant, epilogue: Epilogue, case: Case) -> _Makers:
    sample = case.operands
    plain_scalars = None if epilogue.conjugates else plain_when(epilogue)
    scalars = {name: sample[name] for name in plain_scalars or ()}
    is_unscaled = scalars == plain_scalars
    if variant.cuts or is_scaled(variant):
        found = grouped_products(variant, case.sizes) if variant.cuts else scaled_products(variant)
        return {name: partial(partial, each, torch) for name, each in found.items() if is_unscaled}
    if variant.element == "c32":
        return _for_c32(torch) if is_unscaled else {}
    if plain_scalars is None:
        return _for_epilogue(torch, variant, epilogue, sample)

    if is_unscaled:
        cublas = partial(products.cublas, torch, variant.math == "fast_accum")
    else:
        cublas = partial(products.cublas_scaled, torch, scalars)
    makers: _Makers = {"cublas": lambda: cublas}
    if is_ragged := products.needs_padding(sample):
        makers["cublas_padded"] = partial(products.padded, cublas, sample)
    if variant.element == variant.element_b == "s8" and is_unscaled and products.suits_vllm(sample):
        vllm = partial(products.vllm_cutlass, torch)
        if is_ragged:
            makers["vllm_cutlass_padded"] = partial(products.padded, vllm, sample)
        else:
            makers["vllm_cutlass"] = lambda: vllm
    return makers


def _for_c32(torch: Any) -> _Makers:
    return {
        "cublas_4m": lambda: partial(products.four_products, torch),
        "cublas_4m_bare": lambda: partial(products.four_bare_products, torch),
    }


def _for_epilogue(torch: Any, variant: Variant, epilogue: Epilogue, sample: Operands) -> _Makers:
    """The peers that are derived from its declaration. In each, cuBLASLt may add the bias."""
    names = [name for name, each in sample.items() if torch.is_tensor(each) and name != "out"]

    def eager(*tensors: Any) -> Any:
        # Numbers are constants to the tracer.
        operands = {**sample, **dict(zip(names, tensors, strict=True))}
        return run_in_torch(torch, variant, epilogue, operands)

    def on_tensors(function: Callable[..., Any]) -> Product:
        return lambda operands: partial(function, *(operands[name] for name in names))

    def compiled() -> Product:
        from torch.fx.experimental.proxy_tensor import make_fx

        # Every shape gets a kernel of its own, however many came before.
        torch.compiler.reset()
        graph = make_fx(eager)(*(sample[name] for name in names))
        return on_tensors(torch.compile(graph, mode="max-autotune-no-cudagraphs", dynamic=False))

    makers: _Makers = {"eager": lambda: on_tensors(eager), "compile": compiled}
    if fused_by_library := _cublaslt(torch, variant, epilogue):
        makers["cublaslt"] = lambda: fused_by_library
    return makers


def _cublaslt(torch: Any, variant: Variant, epilogue: Epilogue) -> Product | None:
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
    return lambda operands: partial(
        torch._addmm_activation, *(operands[name] for name in (bias, "a", "b")), use_gelu=use_gelu
    )


@contextmanager
def _math(torch: Any, variant: Variant) -> Iterator[None]:
    settings = torch.backends.cuda.matmul
    before, settings.allow_tf32 = settings.allow_tf32, variant.math == "tf32"
    try:
        yield
    finally:
        settings.allow_tf32 = before
