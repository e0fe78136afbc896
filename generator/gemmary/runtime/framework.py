"""What the runtime needs of an array library."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any

from gemmary.errors import OperandError, Status
from gemmary.hardware.elements import ARRAY_ELEMENTS, ELEMENTS
from gemmary.runtime.views import Form, View


class Framework(ABC):
    has_c32 = False
    is_foreign = False
    """Whether its arrays each have a stream of their own, and not one that is current."""

    @abstractmethod
    def view(self, name: str, array: Any) -> View: ...

    @abstractmethod
    def empty(self, form: Form, ordinal: int, stream: int | None) -> Any:
        """A new dense array, for work on `stream`, or else on the current one."""

    def address(self, array: Any) -> int:
        return self.view("The array", array).address

    def glance(self, array: Any) -> tuple[int, Hashable] | None:
        """Its address, and something that changes if anything else in its view would.

        None if only a full `view` can tell.
        """
        return None

    def current_stream(self, ordinal: int) -> int:
        return 0

    def stream_of(self, array: Any, ordinal: int) -> int | None:
        """The stream on which its library uses the array, if that is known."""
        return self.current_stream(ordinal)

    def hand_over(self, array: Any, stream: int) -> None:  # noqa: B027
        """Has `stream` wait for an array whose own stream is not known."""

    def lends_scratch(self, ordinal: int, stream: int) -> bool:
        """Whether a new array stays out of other hands until the work now queued on it is done."""
        return False

    @staticmethod
    def shaped(empty: Callable[..., Any], form: Form) -> Any:
        """By a function like `numpy.empty`."""
        shape, dtype = form.shape, ELEMENTS[form.element].dtype
        if not form.is_column_major:
            return empty(shape, dtype)
        return empty((*shape[:-2], shape[-1], shape[-2]), dtype).swapaxes(-1, -2)


def strided_view(name: str, array: Any, address: int, ordinal: int, writable: bool) -> View:
    """Of an array that has NumPy's `dtype`, `shape` and `strides`."""
    if not array.dtype.isnative:
        message = f"{name} is in the other byte order. Convert it with astype."
        raise OperandError(Status.INVALID_DATA_TYPE, message)
    element, size = element_of(name, array.dtype), array.dtype.itemsize
    if address % size or any(stride % size for stride in array.strides):
        message = f"{name}'s elements are not aligned to their own size. Pass a copy."
        raise OperandError(Status.MISALIGNED_OPERAND, message)
    strides = tuple(stride // size for stride in array.strides)
    return View(address, Form(element, array.shape, strides, address % 16), ordinal, writable)


@cache
def element_of(name: str, dtype: object) -> str:
    spelling = str(dtype).removeprefix("torch.")
    if spelling not in ARRAY_ELEMENTS:
        message = f"{name} holds {spelling}. Use one of {', '.join(ARRAY_ELEMENTS)}."
        raise OperandError(Status.INVALID_DATA_TYPE, message)
    return ARRAY_ELEMENTS[spelling]
