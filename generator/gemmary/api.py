"""The two ways in."""

from collections.abc import Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any

from gemmary.bundle.tuning import read_tuning
from gemmary.integrations.dispatch import dispatch, is_compiling, trace
from gemmary.library import Library
from gemmary.loading import (
    MATMUL,
    Location,
    device_opener,
    open_source,
    stock_dispatcher,
    stock_name,
)

if TYPE_CHECKING:
    from gemmary.manifest.models import EpilogueDeclaration, Manifest


def load(
    *locations: "Location | Manifest | Mapping[str, Any]",
    device: Any = "cuda",
    tuning: str | PathLike[str] | None = None,
) -> Library:
    """Opens one bundle (a `.zip`), or some manifests; with neither, the stock manifests.

    A bundle needs only the driver. A manifest, which is a file, a mapping or a `gemmary.Manifest`,
    compiles each kernel at first use and caches it. `device` is `"cuda"` or None; one GPU, as
    `"cuda:1"` or a `torch.device`; or `"emulator"` with any settings: `"emulator:sm_80,seed=7"`.
    `tuning` is a file from `gemmary tune`.
    """
    open_device = device_opener(device)
    source = open_source(locations, open_device)
    source.tuning |= read_tuning(tuning)
    return Library(source, open_device)


def matmul(
    a: Any,
    b: Any,
    *,
    device: Any = "cuda",
    epilogue: "str | Mapping[str, Any] | EpilogueDeclaration | None" = None,
    **keywords: Any,
) -> Any:
    """`alpha * a @ b + beta * c` on the stock kernels. It takes an operation's keywords.

    With an `epilogue`, which is an expression for D or a whole declaration, it computes that
    instead, and compiles each kernel once. Other keywords are then its inputs. One that is not
    declared is a number, or an array that broadcasts with D: `(n,)`, `(m, 1)` or `(m, n)`.
    """
    given = {"a": a, "b": b, **keywords}
    return call_stock(MATMUL if epilogue is None else _function(epilogue, given), device, given)


def _function(epilogue: Any, given: Mapping[str, Any]) -> str:
    from gemmary import inline

    if is_compiling():
        from gemmary.integrations.torch_op import inline_text

        return str(inline_text(epilogue, inline.form_of(given)))
    return inline.text_of(epilogue, inline.form_of(given))


def call_stock(function: str, device: Any, given: Mapping[str, Any]) -> Any:
    """Calls one of the functions that the stock operations make up."""
    if is_compiling():
        return trace(stock_name(function, device), given)
    return dispatch(stock_dispatcher(function, device), given)
