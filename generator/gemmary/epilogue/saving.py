"""What a forward pass saves: the fewest bytes that its derivative needs in place of the sums."""

import math
from collections.abc import Collection, Iterator

from gemmary.epilogue.derivative import SLOPES, Derivative
from gemmary.epilogue.tape import Tape, names_in
from gemmary.epilogue.tree import Call, Name
from gemmary.hardware.elements import ELEMENTS

# A relative error in an argument of one of these is no larger in its result.
_WELL_CONDITIONED = ("*", "/", "negate", "conj")


def values_to_save(derivative: Derivative, sums: Collection[str], narrow: str) -> dict[str, str]:
    """The element in which to save each of some values on the derivative's tape.

    All else that it needs is computed again from these and the inputs. `narrow` is an element of
    16 bits, if the operation has no more precision than that to lose.
    """
    tape = derivative.tape
    of_gradients = tape.ahead_of(derivative.inputs)
    of_sums = tape.ahead_of(sums) - of_gradients
    # These are compared with what they were reduced to, so they must keep every bit.
    terms = names_in(each.value for each in derivative.reduced.values()) & {*of_sums, *tape.steps}
    gradients = list(derivative.gradients.values())
    late = [tape.steps[n] for n in tape.behind(gradients) & of_gradients & tape.steps.keys()]
    frontier = {name for step in late for name in names_in(step.arguments)} & of_sums - terms

    def exact(name: str) -> str:
        return tape.typing.element_of(Name(name))

    def element(name: str, saved: Collection[str]) -> str:
        if (step := tape.steps.get(name)) and step.function.is_condition:
            return "u8"
        if narrow == "f16":
            # Only a slope takes no harm when f16's range cuts its argument short.
            computed = tape.behind(gradients, saved) - {*saved}
            users = [
                s for n, s in tape.steps.items() if n in computed and Name(name) in s.arguments
            ]
            if not all(each.function in SLOPES.values() for each in users):
                return exact(name)
        return narrow if narrow and not tape.typing.is_integer(Name(name)) else exact(name)

    def size(choice: dict[str, str]) -> float:
        sizes = (
            math.inf if each in ("s32", "s64") else ELEMENTS[each].size for each in choice.values()
        )
        return sum(sizes)

    choices = [
        {name: element(name, cut | terms) for name in cut}
        for cut in _cuts(tape, frontier, of_sums - terms)
    ]
    choices.append({n: exact(n) for n in tape.behind(gradients, terms) & {*sums} - terms})
    # Of two that are as small, the later leaves less work to the forward pass.
    chosen = min(reversed(choices), key=size) | {name: exact(name) for name in terms}
    return {name: chosen[name] for name in (*sums, *tape.steps) if name in chosen}


def _cuts(tape: Tape, frontier: set[str], of_sums: set[str]) -> Iterator[set[str]]:
    """The frontier, and then ever earlier values from which it follows even if they are rounded."""
    yield (cut := frontier)
    for name, step in reversed(tape.steps.items()):
        if name in cut and _bears_rounding(tape, step):
            yield (cut := cut - {name} | names_in(step.arguments) & of_sums)


def _bears_rounding(tape: Tape, step: Call) -> bool:
    function = step.function
    is_exact = tape.typing.takes_integers(step) and not function.is_condition
    return is_exact or bool(function.slope) or function.name in _WELL_CONDITIONED
