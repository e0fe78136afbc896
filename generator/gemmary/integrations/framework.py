"""What a backward pass needs of torch or of JAX."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from gemmary.runtime.dispatcher import Dispatcher

Arrays = Mapping[str, Any]
Call = Callable[[Dispatcher, Arrays], Any]
"""Calls an operation as its framework must see it."""


class Framework(Protocol):
    """All that the two do differently."""

    xp: Any
    """Its module of NumPy's functions."""
    may_write: bool
    """Whether a call can fill an array that it is given, at no cost."""

    def like(self, element: str) -> dict[str, Any]:
        """The keywords for a new array of that element, on the call's device."""

    def cast(self, array: Any, element: str) -> Any: ...

    def sum(self, array: Any, axes: tuple[int, ...]) -> Any: ...

    def side_by_side(self, left: Any, right: Any) -> Any:
        """The matrices of which those are the halves, if they already lie so, or else None."""

    def call(self, dispatcher: Dispatcher, given: Arrays) -> Any: ...
