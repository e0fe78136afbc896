"""What the runtime needs of an array library."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from gemmary.errors import OperandError, Status
from gemmary.hardware.elements import ARRAY_ELEMENTS, ELEMENTS
from gemmary.runtime.arrays.spec import ArraySpec
from gemmary.runtime.devices.device import HOST


class Reader(ABC):
    """Says what an array is."""

    @abstractmethod
    def read(self, name: str, array: Any) -> tuple[int, Any, Any]:
        """Its address; facts that decide its spec; and what keeps its memory alive.

        Every call does this, so the facts are whatever the library gives most quickly.
        """

    def spec(self, name: str, facts: Any) -> ArraySpec:
        """The spec that those facts stand for. By default they are one."""
        spec: ArraySpec = facts
        return spec


class Adapter(Reader):
    """A reader for one library, which also allocates its arrays and knows their streams."""

    has_c32 = False
    is_foreign = False
    """Whether its arrays each have a stream of their own, and not one that is current."""

    @abstractmethod
    def empty(self, spec: ArraySpec, ordinal: int, stream: int | None) -> Any:
        """A new dense array, for work on `stream`, or else on the current one."""

    def current_ordinal(self) -> int:
        """The GPU that its library now allocates on, if it has such a thing."""
        return HOST

    def allocator(self, spec: ArraySpec, ordinal: int) -> Callable[[], Any]:
        """The quickest form of `empty`, for the current stream of the current GPU."""
        return partial(self.empty, spec, ordinal, None)

    def address(self, array: Any) -> int:
        """Of one of its arrays, or of the owner that `read` gave for one."""
        return self.read("The array", array)[0]

    def stream_of(self, array: Any, ordinal: int) -> int | None:
        """The stream on which its library uses the array, if that is known."""
        return 0

    def hand_over(self, array: Any, stream: int) -> None:
        """Has `stream` wait for an array whose own stream is not known."""

    def lends_scratch(self, ordinal: int) -> bool:
        """Whether a new array stays out of other hands until the work now queued on it is done."""
        return False

    def mark_written(self, array: Any) -> None:
        """Tells its library that the array's values have changed."""

    def pin(self, array: Any) -> object:
        """What keeps the array's present memory alive, even if the array is given other memory."""
        return array


def empty_by(empty: Callable[..., Any], spec: ArraySpec) -> Any:
    """A new array, from a function like `numpy.empty`."""
    shape, dtype = spec.shape, ELEMENTS[spec.element].dtype
    if not spec.is_column_major:
        return empty(shape, dtype)
    return empty((*shape[:-2], shape[-1], shape[-2]), dtype).swapaxes(-1, -2)


def strided_spec(name: str, facts: Any) -> ArraySpec:
    """Of a dtype, a shape, strides in bytes, and the fields of a spec that follow those."""
    dtype, shape, strides, misalignment, ordinal, writable = facts
    if not dtype.isnative:
        message = f"{name} is in the other byte order. Convert it with astype."
        raise OperandError(Status.INVALID_DATA_TYPE, message)
    element, size = element_of(name, dtype), dtype.itemsize
    if misalignment % size or any(stride % size for stride in strides):
        raise misaligned(name)
    strides = tuple(stride // size for stride in strides)
    return ArraySpec(element, shape, strides, misalignment, ordinal, writable)


def misaligned(name: str) -> OperandError:
    message = f"{name}'s elements are not aligned to their own size. Pass a copy."
    return OperandError(Status.MISALIGNED_OPERAND, message)


@cache
def element_of(name: str, dtype: object) -> str:
    spelling = str(dtype).removeprefix("torch.")
    if spelling not in ARRAY_ELEMENTS:
        message = f"{name} holds {spelling}. Use one of {', '.join(ARRAY_ELEMENTS)}."
        raise OperandError(Status.INVALID_DATA_TYPE, message)
    return ARRAY_ELEMENTS[spelling]
