"""An activation written in torch, as an epilogue's expression."""

from collections.abc import Callable
from functools import partialmethod
from typing import Any

from gemmary.epilogue.functions import FUNCTIONS
from gemmary.errors import unsupported

_HALVES = {slice(None, None, 2).indices(4): "even", slice(1, None, 2).indices(4): "odd"}


class Traced:
    """Stands for a tensor, and writes down what is done to it."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __repr__(self) -> str:
        return self.text

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        (first, *rest), kwargs = args, {**(kwargs or {})}
        kwargs.pop("inplace", None)
        return getattr(Traced(_text(first)), function.__name__)(*rest, **kwargs)

    def __getattr__(self, name: str) -> Callable[[], "Traced"]:
        if name not in FUNCTIONS or FUNCTIONS[name].arity != 1:
            raise unsupported(f"It uses {name}, which an epilogue cannot.")
        return lambda: Traced(f"{name}({self})")

    def _infix(self, sign: str, other: Any) -> "Traced":
        return Traced(f"({self} {sign} {_text(other)})")

    __add__ = __radd__ = partialmethod(_infix, "+")
    __mul__ = __rmul__ = partialmethod(_infix, "*")
    __sub__ = partialmethod(_infix, "-")
    __truediv__ = partialmethod(_infix, "/")
    __pow__ = pow = partialmethod(_infix, "**")

    def square(self) -> "Traced":
        return self._infix("*", self)

    def gelu(self, approximate: str = "none") -> "Traced":
        return Traced(f"{'gelu_tanh' if approximate == 'tanh' else 'gelu'}({self})")

    def clamp(self, min: Any = None, max: Any = None) -> "Traced":
        low = self.text if min is None else f"max({self}, {_text(min)})"
        return Traced(low if max is None else f"min({low}, {_text(max)})")

    def to(self, *_: Any) -> "Traced":
        """An epilogue already computes in f32."""
        return self

    clip, float, dtype = clamp, to, None


class Projection(Traced):
    """The first product of a layer of experts, which an activation may split into halves."""

    def __init__(self, has_bias: bool) -> None:
        self.has_bias = has_bias
        super().__init__(self._part("").text)

    def chunk(self, chunks: int, dim: int) -> tuple[Traced, Traced]:
        if (chunks, dim) != (2, -1):
            raise unsupported("It splits its input other than into two halves.")
        return self._part("_left"), self._part("_right")

    def __getitem__(self, index: Any) -> Traced:
        match index:
            case (_, slice() as columns) if columns.indices(4) in _HALVES:
                return self._part(f"_{_HALVES[columns.indices(4)]}")
        raise unsupported("It splits its input other than into even and odd columns.")

    def _part(self, suffix: str) -> Traced:
        return Traced(f"(acc{suffix} + bias{suffix})" if self.has_bias else f"acc{suffix}")


def biases_in(text: str, bias: Any) -> dict[str, Any]:
    """The parts of a bias that a traced `Projection` names."""
    half = bias.shape[-1] // 2
    columns = {"bias": slice(None), "bias_left": slice(half), "bias_right": slice(half, None)}
    columns |= {"bias_even": slice(0, None, 2), "bias_odd": slice(1, None, 2)}
    return {name: bias[:, each] for name, each in columns.items() if f" {name})" in text}


def _text(value: Any) -> str:
    if isinstance(value, Traced):
        return value.text
    if not isinstance(value, int | float):
        raise unsupported(f"It uses a {type(value).__name__}, where only a number can be traced.")
    return f"({value!r})"
