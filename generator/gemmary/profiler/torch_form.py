"""An operation as torch calls, the way that its user would write them."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from gemmary.bundle.records import Variant
from gemmary.catalog.types import output_elements
from gemmary.epilogue.in_torch import TorchEpilogue
from gemmary.epilogue.tree import Call, Epilogue, Expression, Name
from gemmary.hardware.elements import ELEMENTS


def multiply(torch: Any, a: Any, b: Any, out: Any = None, fast_accum: bool = False) -> Any:
    if a.dtype == torch.int8:
        return torch._int_mm(a, b, out=out)
    if a.dtype.itemsize == 1:
        one = _one(torch, a.device)
        dtype = torch.bfloat16 if out is None else out.dtype
        return torch._scaled_mm(a, b, one, one, out_dtype=dtype, use_fast_accum=fast_accum, out=out)
    if out is not None and out.dtype != a.dtype:
        return torch.mm(a, b, out_dtype=out.dtype, out=out)
    return torch.matmul(a, b, out=out)


@cache
def _one(torch: Any, device: Any) -> Any:
    return torch.ones((), device=device)


def bias_in(epilogue: Epilogue, expression: Expression) -> str | None:
    """The name of the bias, if this is `acc` plus a per-column input, which cuBLAS adds itself."""
    match expression:
        case Call(function, (Name("acc"), Name(bias)) | (Name(bias), Name("acc"))):
            if function.name == "+" and epilogue.inputs.get(bias) == "per_column":
                return bias
    return None


class _AsWritten(TorchEpilogue):
    """An epilogue in torch that also computes the product, and lets cuBLAS add a bias."""

    def _factors(self) -> list[Any]:
        conjugates = self._epilogue.conjugates
        return [self._operands[n].conj() if n in conjugates else self._operands[n] for n in "ab"]

    def _sums(self) -> Any:
        return multiply(self._torch, *self._factors())

    def _call(self, call: Call) -> Any:
        a, bias = self._operands["a"], bias_in(self._epilogue, call)
        if bias and a.dim() == 2 and self._operands[bias].dtype == a.dtype:
            return self._torch.addmm(self._operands[bias], *self._factors())
        return super()._call(call)


def run_in_torch(
    torch: Any, variant: Variant, epilogue: Epilogue, operands: Mapping[str, Any]
) -> list[Any]:
    """Runs the operation in eager torch. Returns any D, and then the other outputs."""

    def stored(tensor: Any, element: str) -> Any:
        kind = ELEMENTS[element]
        if kind.is_quantised and tensor.is_floating_point():
            tensor = tensor.clamp(kind.lowest, kind.highest)
            tensor = tensor if kind.is_float else tensor.round()
        return tensor.to(getattr(torch, kind.array_name))

    results = _AsWritten(torch, epilogue, variant.output, operands).results()
    elements = {"out": variant.output, **output_elements(variant, epilogue)}
    return list(map(stored, results, map(elements.__getitem__, epilogue.results)))
