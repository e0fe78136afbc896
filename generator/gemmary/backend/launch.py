"""The op that stands for a call in a rewritten graph, whose gradients are already traced.

It takes `product`'s arguments. If the call reads or gives masks, which kernels know as bytes, a
last argument says of each result whether it is one.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch._inductor import lowering
from torch._inductor.select_algorithm import extern_kernels

from gemmary.integrations.derived import find_any_dispatcher
from gemmary.integrations.torch_op import ARGUMENTS, describe, results_of, run


def _launch(
    key: str, arrays: Any, numbers: Any, sides: Any, legend: str, masks: Any = None
) -> list[Any]:
    if masks or (names := _plain_names(legend)) is None:
        return _with_masks(run, key, arrays, numbers, sides, legend, masks)
    dispatcher = find_any_dispatcher(key)
    return results_of(dispatcher, dispatcher.call(dict(zip(names, arrays, strict=True))))


@cache
def _plain_names(legend: str) -> list[str] | None:
    """If each word is only an array's name."""
    words = legend.split()
    return words if all(each.isidentifier() for each in words) else None


def _with_masks(
    body: Callable[..., list[Any]],
    key: str,
    arrays: Any,
    numbers: Any,
    sides: Any,
    legend: str,
    masks: Any = None,
) -> list[Any]:
    if not masks:
        return body(key, arrays, numbers, sides, legend)
    arrays = [each.view(torch.uint8) if each.dtype == torch.bool else each for each in arrays]
    results = zip(body(key, arrays, numbers, sides, legend), masks, strict=True)
    return [each.view(torch.bool) if is_mask else each for each, is_mask in results]


_LIBRARY = torch.library.Library("gemmary", "FRAGMENT")
_LIBRARY.define(
    f"launch({ARGUMENTS}, bool[]? masks=None) -> Tensor[]",
    tags=(torch.Tag.needs_fixed_stride_order,),
)
_LIBRARY.impl("launch", _launch, "CompositeExplicitAutograd")
torch.library.register_fake("gemmary::launch", partial(_with_masks, describe), lib=_LIBRARY)
LAUNCH = torch.ops.gemmary.launch.default

extern_kernels.gemmary_launch = _launch
_fall_back = lowering.fallback_handler(LAUNCH)


@lowering.register_lowering(LAUNCH, type_promotion_kind=None)  # type: ignore[untyped-decorator]
def _lower(*arguments: Any) -> Any:
    """Inductor's code calls the body itself. Going through torch would double the host's time."""
    results = _fall_back(*arguments)
    (kernel,) = results[0].data.data.inputs
    kernel.set_python_kernel_name("extern_kernels.gemmary_launch")
    return results
