"""Checked access to one layer's tensors."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from gemmary.errors import OperandError, invalid, unsupported, wrong_type
from gemmary.hardware.scales import WHOLE, shape_of_scales
from gemmary.runtime.arrays.namespace import constant, dense, dtype_name, place_of
from gemmary.runtime.checkpoints.settings import Block, Config

Form = dict[str, Any]
"""The keyword arguments of a `Quantized`."""
Reader = Callable[["Layer", Config], Form]
Shape = tuple[int, ...]

FLOATS = ("float16", "bfloat16", "float32")
INDICES = ("int32", "int64")
WORDS = ("int32",)
BYTES = ("uint8",)

# These belong to the activations and the cache, so the weight means the same without them.
_IGNORED = {"bias", "activation_scale", "input_global_scale", "kv_scale"} | {
    f"{owner}_{part}"
    for owner in ("input", "output", "q", "k", "v")
    for part in ("scale", "zero_point")
}


class Layer:
    """One layer's tensors. Any that a reader leaves might change the weight, so it is refused."""

    def __init__(self, tensors: Mapping[str, Any]) -> None:
        self._tensors = {name: each for name, each in tensors.items() if each is not None}
        self._places: dict[str, str] = {}
        self.unread = set(self._tensors) - _IGNORED

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def read(self, reader: Reader, config: Config) -> Form:
        form = reader(self, config)
        if self.unread:
            names = ", ".join(sorted(map(str, self.unread)))
            cause = "which this config does not explain, and which may change the weight"
            raise unsupported(f"The layer has {names}, {cause}.")
        return form

    def read_any(self, reader: Reader, schemes: Mapping[str, Config]) -> Form:
        """By the one scheme that fits. A config assigns them by layers' names, which we lack."""
        forms, errors = {}, {}
        for name, scheme in schemes.items():
            try:
                forms[name] = Layer(self._tensors).read(reader, scheme)
            except OperandError as error:
                errors[name] = error
        if not forms:
            first, *others = errors.values()
            causes = " ".join(f"As {name}: {error}" for name, error in errors.items())
            raise invalid(f"No scheme in the config fits the layer. {causes}") if others else first
        if len({_meaning(form) for form in forms.values()}) > 1:
            remedy = "Pass a config that has only this layer's scheme"
            raise invalid(f"The layer fits {' and '.join(forms)}, which differ. {remedy}.")
        self.unread.clear()
        return next(iter(forms.values()))

    def take(self, name: str, dtypes: Collection[str], shape: Shape | None = None) -> Any:
        """A dense tensor. It may lack axes of 1 at the end of that shape."""
        if name not in self:
            present = ", ".join(sorted(map(str, self._tensors))) or "nothing"
            raise invalid(f"The layer has no {name}, which this config needs. It has {present}.")
        tensor = self._tensors[name]
        self._check_place(name, tensor)
        if (held := dtype_name(tensor)) not in dtypes:
            raise wrong_type(f"{name} holds {held}, but this config needs {' or '.join(dtypes)}.")
        self.unread.discard(name)
        if shape is None:
            return dense(tensor)
        if (found := tuple(tensor.shape)) + (1,) * (len(shape) - len(found)) != shape:
            cause = f"the config and the other tensors need {shape}"
            raise invalid(f"{name} has shape {found}, but {cause}.")
        return dense(tensor).reshape(shape)

    def matrices(self, name: str, dtypes: Collection[str]) -> Any:
        """The tensor from whose shape the others' follow."""
        tensor = self.take(name, dtypes)
        if tensor.ndim < 2 or 0 in tensor.shape:
            raise invalid(f"{name} has shape {tuple(tensor.shape)}, but must hold a matrix.")
        return tensor

    def by_blocks(self, name: str, dtypes: Collection[str], codes: Any, block: Block) -> Any:
        """A tensor that is stored N by K with an element for each block, turned as `codes` is."""
        *batch, down, across = blocks_of(codes, block)
        return turned(self.take(name, dtypes, (*batch, across, down)))

    def by_matrix(self, name: str, codes: Any) -> Any:
        """A float for each matrix."""
        return self.by_blocks(name, FLOATS, codes, (None, None)).reshape(tuple(codes.shape[:-2]))

    def permutation(self, name: str, codes: Any, block: Block) -> Any:
        """From the group of each row. It is None if they are in order."""
        k = codes.shape[-2]
        groups, size = self.take(name, INDICES, (k,)).tolist(), block[0] or k
        order = sorted(range(k), key=groups.__getitem__)
        if any(groups[row] != place // size for place, row in enumerate(order)):
            raise unsupported(f"{name} must put {size} rows in each group but the last.")
        return None if order == list(range(k)) else constant(codes, order, "s32")

    def _check_place(self, name: str, tensor: Any) -> None:
        place = place_of(tensor, name)
        for other, there in self._places.items():
            if there != place:
                cause = f"{name} is in {place}, but {other} is in {there}"
                raise invalid(f"{cause}. Move them together.")
        self._places[name] = place


def turned(array: Any) -> Any:
    return array.swapaxes(-1, -2)


def blocks_of(codes: Any, block: Block) -> Shape:
    """The shape of a B's scales."""
    return shape_of_scales(codes.shape, (block[0] or WHOLE, block[1] or WHOLE))


def _meaning(form: Form) -> tuple[Any, ...]:
    """What tells two readings of the same tensors apart."""
    sides = zip(form["block"], form["codes"].shape[-2:], strict=True)
    return form["element"], *(min(side or whole, whole) for side, whole in sides)
