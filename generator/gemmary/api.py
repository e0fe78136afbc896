"""The ways in: a library of operations, or a product that needs no manifest."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from gemmary.bundle.records import MIRRORED
from gemmary.bundle.tuning import read_tuning
from gemmary.errors import invalid
from gemmary.integrations.dispatch import call_stock, is_compiling
from gemmary.library import Library
from gemmary.loading import (
    MATMUL,
    Location,
    device_opener,
    open_source,
)
from gemmary.runtime.arrays.namespace import library_of
from gemmary.runtime.choose.candidates import remember
from gemmary.runtime.dispatcher import REMEMBERED_KEYS
from gemmary.runtime.quantized import Quantized

if TYPE_CHECKING:
    from gemmary.manifest.models import EpilogueDeclaration, Manifest

_PLAIN_FUNCTIONS: dict[object, str] = {}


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

    A and B may be `Quantized`, in any format that an operation could declare.
    """
    given = {"a": a, "b": b, **keywords}
    if epilogue is None and Quantized in (type(a), type(b), type(keywords.get("out"))):
        if not keywords and not is_compiling():
            return call_stock(_plain_function(given), device, given)
        epilogue = "linear_combination"
    return call_stock(MATMUL if epilogue is None else function_for(epilogue, given), device, given)


def grouped_matmul(
    a: Any,
    b: Any,
    *,
    offsets: Any,
    gather: Any = None,
    scatter: Any = None,
    device: Any = "cuda",
    epilogue: "str | Mapping[str, Any] | EpilogueDeclaration | None" = None,
    **keywords: Any,
) -> Any:
    """A product for each group of rows, whose ends are `offsets`. It takes `matmul`'s keywords.

    With A `(rows, k)` and B `(groups, k, n)`, D is `(rows, n)`. Row i of the product reads
    `a[gather[i]]` and is stored at `d[scatter[i]]`, and rows past the last end are zero. An input
    that is `(groups, n)` has a row for each group.

    With A `(m, rows)` and B `(rows, n)`, the groups cut K, and D is `(groups, m, n)`. Term i of the
    sums is then `a[:, scatter[i]]` by `b[gather[i]]`, as a weight's gradient needs.

    All three arrays hold int32 or int64, and are read only on the device.
    """
    given = {"a": a, "b": b, "offsets": offsets, "gather": gather, "scatter": scatter, **keywords}
    function = function_for(epilogue or "linear_combination", given, is_grouped=True)
    return call_stock(function, device, given)


def gram(
    x: Any,
    *,
    device: Any = "cuda",
    epilogue: "str | Mapping[str, Any] | EpilogueDeclaration | None" = None,
    **keywords: Any,
) -> Any:
    """`x.conj().mT @ x`, for half the work. It is exactly Hermitian, with a real diagonal.

    It takes `matmul`'s keywords. Only the lower triangle of a `c`, or of any other input, counts.
    """
    parts = x if isinstance(x, tuple) else (x,)
    for each in parts:
        if library_of(each, "x") and each.ndim < 2:
            raise invalid(f"x has shape {tuple(each.shape)}. Pass a matrix, or a batch of them.")
    turned = tuple(each.swapaxes(-1, -2) for each in parts)
    given = {"a": turned if isinstance(x, tuple) else turned[0], "b": x, **keywords}
    fields = ("transform_a", "conjugate"), ("triangle", MIRRORED)
    return call_stock(function_for(epilogue or "linear_combination", given, fields), device, given)


def _plain_function(given: Mapping[str, Any]) -> str:
    """For a product of quantised operands with no keywords, which is worth remembering."""
    key = tuple(
        (each._blocking, each._arrays["scales"].dtype, *each._arrays)
        if type(each) is Quantized
        else getattr(each, "dtype", None)
        for each in given.values()
    )
    if known := _PLAIN_FUNCTIONS.get(key):
        return known
    function = function_for("linear_combination", given)
    return function if None in key else remember(_PLAIN_FUNCTIONS, key, function, REMEMBERED_KEYS)


def function_for(
    epilogue: Any,
    given: Mapping[str, Any],
    fields: Sequence[tuple[str, str]] = (),
    is_grouped: bool = False,
) -> str:
    """The text by which `call_stock` knows the operation that a call and some `fields` declare."""
    from gemmary import inline

    form = inline.grouped_form_of(given) if is_grouped else inline.form_of(given)
    form += tuple((name, "", value) for name, value in fields)
    if is_compiling():
        from gemmary.integrations.torch_call import inline_text

        return str(inline_text(epilogue, form))
    return inline.text_of(epilogue, form)
