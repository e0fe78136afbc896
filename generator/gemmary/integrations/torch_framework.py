"""torch, as a backward pass sees it."""

from collections.abc import Mapping
from typing import Any

import torch

from gemmary.integrations.dispatch import dispatch, is_watching
from gemmary.integrations.torch_dtypes import dtype_of
from gemmary.runtime.dispatcher import Dispatcher


def may_write() -> bool:
    """Whether a backward pass can overwrite a tensor, because nothing is recording it."""
    return not (torch.is_grad_enabled() or is_watching(torch))


class Torch:
    """torch as a `Framework`, on one device."""

    xp = torch

    def __init__(self, device: Any) -> None:
        self._device = device
        self.may_write = may_write()

    def like(self, element: str) -> dict[str, Any]:
        return {"dtype": dtype_of(element), "device": self._device}

    def cast(self, array: Any, element: str) -> Any:
        dtype = self.like(element)["dtype"]
        return array if array.dtype == dtype else array.to(dtype)

    def sum(self, array: Any, axes: tuple[int, ...]) -> Any:
        return array.sum(axes)

    def side_by_side(self, left: Any, right: Any) -> Any:
        *rows, n = left.shape
        if (
            self.may_write
            and left.untyped_storage() is right.untyped_storage()
            and left.stride() == right.stride()
            and right.storage_offset() == left.storage_offset() + n * left.stride(-1)
        ):
            return left.as_strided((*rows, 2 * n), left.stride())
        return None

    def call(self, dispatcher: Dispatcher, given: Mapping[str, Any]) -> Any:
        return dispatch(dispatcher, given)
