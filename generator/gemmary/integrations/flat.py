"""A call as lists of arrays and numbers, and a text that says what they are: all a graph holds."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from gemmary.bundle.records import VARIANT_FIELDS, Kernel
from gemmary.errors import OperandError, Status
from gemmary.hardware.keywords import variant_value
from gemmary.runtime.arrays.adapter import Reader
from gemmary.runtime.arrays.blocking import CODES, Blocking
from gemmary.runtime.arrays.spec import ArraySpec, Packing
from gemmary.runtime.call import Outline
from gemmary.runtime.choose.table import KernelTable
from gemmary.runtime.devices.device import HOST
from gemmary.runtime.operands.arguments import IMAG, NUMBER, OPTION, leaves, read_arguments
from gemmary.runtime.operands.checks import check_operands
from gemmary.runtime.packed import Packed
from gemmary.runtime.quantized import assembled


class Flat(NamedTuple):
    arrays: Sequence[Any]
    numbers: Sequence[Any]
    sides: Sequence[int]
    """The rows and columns of each packed or quantised operand."""
    legend: str
    """A word for each argument: `a`, `a.imag`, `a:s4:row`, `#alpha` or `math=tf32`.

    A `Quantized` is such as `b:u4:col:128:1`, and then `+scales` for each of its other arrays.
    """

    def given(self) -> dict[str, Any]:
        given: dict[str, Any] = {}
        arrays, numbers, sides = iter(self.arrays), iter(self.numbers), iter(self.sides)
        stored: dict[str, Any] = {}
        for word in self.legend.split():
            if word.startswith("+"):
                stored[word[1:]] = next(arrays)
            elif "=" in word:
                name, _, value = word.partition("=")
                given[name] = int(value) if name == "split_k_slices" else value
            elif word.startswith("#"):
                given[word[1:]] = next(numbers)
            else:
                (leaf, *packing), array = word.split(":"), next(arrays)
                if len(packing) > 2:
                    shape, stored = (next(sides), next(sides)), {CODES: array}
                    block = int(packing[2]), int(packing[3])
                    blocking = Blocking(
                        packing[0], packing[1], (*getattr(array, "shape", ())[:-2], *shape), block
                    )
                    array = assembled(blocking, stored)
                elif packing:
                    batch = array.shape[: -2 if packing[1] in ("row", "col") else -3]
                    array = Packed(array, (*batch, next(sides), next(sides)), *packing)
                name = leaf.removesuffix(IMAG)
                given[name] = array if name == leaf else (given[name], array)
        return given


def with_variant_values(
    given: Mapping[str, Any], spell: Callable[[str, Any], str] = variant_value
) -> dict[str, Any]:
    """A legend holds only gemmary's own words, and no dtypes."""
    return {
        name: spell(name, value) if name in VARIANT_FIELDS and value is not None else value
        for name, value in given.items()
    }


def flatten(given: Mapping[str, Any], is_array: Callable[[Any], bool], framework: str) -> Flat:
    arrays, numbers, words = [], [], []
    sides: list[int] = []
    for argument, value in given.items():
        if value is not None and argument in ("stream", "workspace", "out", "outputs"):
            message = f"{framework} places this call and its memory, so it takes no {argument}="
            raise OperandError(Status.NOT_SUPPORTED, f"{message}. Leave it out.")
        for name, kind, leaf, packing in leaves(argument, value):
            if kind == OPTION:
                word = f"{name}={leaf.name if isinstance(leaf, Kernel) else leaf}"
                words.append(word.replace(" ", "_"))
            elif kind != NUMBER and is_array(leaf):
                words.append(word := _word(name, packing))
                arrays.append(leaf)
                sides.extend(packing.shape[-2:] if packing and not word.startswith("+") else ())
            # A traced number is no longer of Python's types.
            elif name not in ("a", "b") and (kind == NUMBER or not getattr(leaf, "shape", ())):
                words.append(f"#{name}")
                numbers.append(leaf)
            else:
                message = f"In a call that {framework} records, every array must be {framework}'s."
                raise OperandError(Status.INVALID_DATA_TYPE, message)
    return Flat(arrays, numbers, sides, " ".join(words))


def _word(name: str, packing: Packing | Blocking | None) -> str:
    if packing is None:
        return name
    word = f"{name}:{packing.element}:{packing.layout}"
    if isinstance(packing, Blocking):
        rows, columns = packing.block
        return f"{word}:{rows}:{columns}" if packing.array == CODES else f"+{packing.array}"
    return word


class Traced(Reader):
    """Reads arrays that have no memory yet."""

    def __init__(self, spec_of: Callable[[str, Any], ArraySpec]) -> None:
        self._spec_of = spec_of

    def read(self, name: str, array: Any) -> tuple[int, Any, Any]:
        return 0, self._spec_of(name, array), array

    def outline(self, table: KernelTable, given: Mapping[str, Any]) -> Outline:
        """What is known of a call on such arrays."""
        operands = check_operands(table.signature, read_arguments(given, self)[0])
        return Outline(table, operands, table.open_device(HOST))
