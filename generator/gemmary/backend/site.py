"""One place in Inductor's code that calls an operation."""

import operator
from collections.abc import Callable
from typing import Any

import torch

from gemmary.integrations.derived import find_any_dispatcher
from gemmary.integrations.torch_op import flat_of, results_of
from gemmary.runtime.choose.candidates import remember
from gemmary.runtime.dispatcher import REMEMBERED_KEYS, Dispatcher
from gemmary.runtime.executable import Executable
from gemmary.runtime.operands.arguments import read_arguments

_Known = dict[object, tuple[Dispatcher, Executable]]

_BY_KIND: dict[object, _Known] = {}
"""Like sites share what they know, so that a new token count is read in only one layer."""
_address = torch.Tensor.data_ptr


class Site:
    """Its tensors are the same at every call, but for their addresses and any symbolic sizes.

    So it reads only those, where an ordinary call spends a third of its time on the rest.
    """

    def __init__(self, launch: Callable[..., list[Any]], varying: tuple[int, ...]) -> None:
        """`launch` makes an ordinary call. The `varying` arrays are those with symbolic sizes."""
        self._launch, self._varying = launch, varying
        self._known: _Known | None = None

    def __call__(
        self, key: str, arrays: Any, numbers: Any, sides: Any, legend: str, masks: Any = None
    ) -> list[Any]:
        if self._known is None:
            fixed = [(x.shape, x.stride()) for i, x in enumerate(arrays) if i not in self._varying]
            types = [(x.dtype, x.device) for x in arrays]
            self._known = _BY_KIND.setdefault((key, legend, self._varying, *fixed, *types), {})
        addresses = [*map(_address, arrays)]
        facts = [each & 15 for each in addresses] + sides
        for i in self._varying:
            facts += arrays[i].shape, arrays[i].stride()
        if not (numbers or masks) and (known := self._known.get((*facts,))):
            return results_of(known[0], known[1].run({}, addresses, arrays, None))

        results = self._launch(key, arrays, numbers, sides, legend, masks)
        if not (numbers or masks):
            entries, _, owners = read_arguments(flat_of(arrays, None, sides, legend).given())
            # An option has a place among a call's values too.
            if len(owners) == len(arrays) and all(map(operator.is_, owners, arrays)):
                dispatcher = find_any_dispatcher(key)
                known = dispatcher, dispatcher.executable(entries)
                remember(self._known, (*facts,), known, REMEMBERED_KEYS)
        return results
