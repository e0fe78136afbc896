"""The op that stands for a call in a rewritten graph, whose gradients are already traced.

It takes `product`'s arguments. If the call reads or gives masks, which kernels know as bytes, a
last argument says of each result whether it is one.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any
from uuid import uuid4

import torch
from torch._inductor import lowering
from torch._inductor.select_algorithm import extern_kernels
from torch.fx.experimental.symbolic_shapes import has_free_symbols

from gemmary.backend.site import Site
from gemmary.integrations.torch_op import ARGUMENTS, describe, run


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


_launch = partial(_with_masks, run)

_LIBRARY = torch.library.Library("gemmary", "FRAGMENT")
_LIBRARY.define(
    f"launch({ARGUMENTS}, bool[]? masks=None) -> Tensor[]",
    tags=(torch.Tag.needs_fixed_stride_order,),
)
_LIBRARY.impl("launch", _launch, "CompositeExplicitAutograd")
torch.library.register_fake("gemmary::launch", partial(_with_masks, describe), lib=_LIBRARY)
LAUNCH = torch.ops.gemmary.launch.default

extern_kernels.gemmary_site = cache(lambda serial, *varying: Site(_launch, varying))
_fall_back = lowering.fallback_handler(LAUNCH)


@lowering.register_lowering(LAUNCH, type_promotion_kind=None)  # type: ignore[untyped-decorator]
def _lower(*arguments: Any) -> Any:
    """Inductor's code calls a `Site` itself. Going through torch would double the host's time."""
    results = _fall_back(*arguments)
    (kernel,) = results[0].data.data.inputs
    layouts = ([*each.get_size(), *each.get_stride()] for each in kernel.inputs)
    varying = [str(i) for i, each in enumerate(layouts) if has_free_symbols(each)]
    # Code from Inductor's cache keeps its names, so they must differ between processes too.
    site = ", ".join([str(uuid4().int), *varying])
    kernel.set_python_kernel_name(f"extern_kernels.gemmary_site({site})")
    return results
