"""A call as lists of arrays and numbers, and a text that says what they are: all a graph holds."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from gemmary.bundle.records import VARIANT_FIELDS, Kernel, Signature
from gemmary.errors import OperandError, Status
from gemmary.hardware.keywords import variant_value
from gemmary.runtime.arguments import OPTIONS, check_inputs, read_option
from gemmary.runtime.packed import Packed
from gemmary.runtime.planner import Planner
from gemmary.runtime.recipe import choose_results
from gemmary.runtime.views import IMAG, Form, Packing


class Flat(NamedTuple):
    arrays: Sequence[Any]
    numbers: Sequence[Any]
    sides: Sequence[int]
    """The rows and columns of each packed operand."""
    legend: str
    """A word for each argument: `a`, `a.imag`, `a:s4:row`, `#alpha` or `math=tf32`."""

    def given(self) -> dict[str, Any]:
        given: dict[str, Any] = {}
        arrays, numbers, sides = iter(self.arrays), iter(self.numbers), iter(self.sides)
        for word in self.legend.split():
            if "=" in word:
                name, _, value = word.partition("=")
                given[name] = int(value) if name == "split_k_slices" else value
            elif word.startswith("#"):
                given[word[1:]] = next(numbers)
            elif word.endswith(IMAG):
                name = word.removesuffix(IMAG)
                given[name] = (given[name], next(arrays))
            elif ":" in word:
                (name, element, layout), array = word.split(":"), next(arrays)
                batch = array.shape[: -2 if layout in ("row", "col") else -3]
                given[name] = Packed(array, (*batch, next(sides), next(sides)), element, layout)
            else:
                given[word] = next(arrays)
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
    for name, value in given.items():
        if value is None and name not in ("a", "b"):
            continue
        if name in ("stream", "workspace", "out", "outputs"):
            message = f"{framework} places this call and its memory, so it takes no {name}="
            raise OperandError(Status.NOT_SUPPORTED, f"{message}. Leave it out.")
        if name in OPTIONS:
            word = f"{name}={value.name if isinstance(value, Kernel) else value}"
            words.append(word.replace(" ", "_"))
        elif isinstance(value, Packed):
            words.append(f"{name}:{value.element}:{value.layout}")
            arrays.append(value.array)
            sides.extend(value.shape[-2:])
        elif isinstance(value, tuple) and len(value) == 2:
            words.extend((name, name + IMAG))
            arrays.extend(value)
        elif is_array(value) or name in ("a", "b") or len(getattr(value, "shape", ())) > 0:
            words.append(name)
            arrays.append(value)
        else:
            words.append(f"#{name}")
            numbers.append(value)
    if not all(is_array(each) for each in arrays):
        message = f"In a call that {framework} records, every array must be {framework}'s."
        raise OperandError(Status.INVALID_DATA_TYPE, message)
    return Flat(arrays, numbers, sides, " ".join(words))


class Outline(NamedTuple):
    """What is known of a call before its arrays exist."""

    planner: Planner
    kernel: Kernel
    """Any of the variant that will run."""
    forms: dict[str, Form]
    options: dict[str, Any]
    results: Mapping[str, Form]

    @property
    def signature(self) -> Signature:
        return self.planner.signature


def outline(
    planner: Planner, given: Mapping[str, Any], form_of: Callable[[str, Any], Form]
) -> Outline:
    forms, options, scalars = {}, {}, {}
    for name, value in given.items():
        if name in OPTIONS:
            options[name] = read_option(name, value)
        elif isinstance(value, Packed):
            packing = Packing(value.element, value.layout, value.shape)
            forms[name] = form_of(name, value.array)._replace(packing=packing)
        elif isinstance(value, tuple):
            forms[name], forms[name + IMAG] = (form_of(name, each) for each in value)
        elif getattr(value, "dtype", None) is None:
            scalars[name] = value
        else:
            forms[name] = form_of(name, value)
    check_inputs(planner.signature, forms.keys(), scalars)
    kernels, results = choose_results(planner.signature, planner.runnable_kernels(), forms, options)
    return Outline(planner, kernels[0], forms, options, results)
