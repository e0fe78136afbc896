"""The table of operations."""

import os
from collections.abc import Iterator, Mapping
from inspect import Parameter, Signature
from typing import Any

from gemmary.bundle import records
from gemmary.bundle.records import Kernel
from gemmary.errors import GemmaryError, OperandError, Status, suggest
from gemmary.integrations.dispatch import dispatch, is_compiling, trace
from gemmary.runtime.arguments import OPTIONS
from gemmary.runtime.caller import Caller
from gemmary.runtime.device import KernelSource, OpenDevice
from gemmary.runtime.plan import Plan
from gemmary.runtime.planner import Planner

_SHAPES = {
    "scalar": "a number, or an array of one element",
    "per_row": "(..., m)",
    "per_column": "(..., n)",
    "matrix": "(..., m, n)",
}


class Operation:
    """A named product. Calling it computes D from A `(..., m, k)` and B `(..., k, n)`.

    The keywords are the epilogue's inputs, and:

    - `out`: the array to write, instead of a new one;
    - `outputs`: the same for other outputs, by name. With any, the result is `(D, outputs)`;
    - `stream`: the CUDA stream to run on, instead of the current one;
    - `workspace`: scratch memory, instead of a new allocation on each run;
    - `kernel`, `split_k_slices`: overrule the cost model;
    - `output`, `math` or any other field that the manifest gives a list for.
    """

    def __init__(self, planner: Planner) -> None:
        self._planner, signature = planner, planner.signature
        # A compiler's cache outlives this process, and must not mistake another operation for it.
        self._key = f"{signature.name} {os.urandom(8).hex()}"
        self._caller = Caller(self._key, [planner])
        self.__signature__ = python_signature(signature)
        self.__doc__ = _help(signature, self.__signature__)

    @property
    def name(self) -> str:
        return self._planner.signature.name

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        """The kernels for this machine's device; with no GPU, those that were built or listed."""
        return self._planner.kernels()

    def __call__(self, /, a: Any, b: Any, **keywords: Any) -> Any:
        given = {"a": a, "b": b, **keywords}
        if is_compiling():
            return trace(self._key, given)
        return dispatch(self._caller, given)

    def plan(self, /, a: Any, b: Any, **keywords: Any) -> Plan:
        """Checks a call, chooses its kernels and loads them, but runs nothing."""
        return self._planner.plan({"a": a, "b": b, **keywords})

    def can_implement(self, /, a: Any, b: Any, **keywords: Any) -> Status:
        """Whether `plan` would accept the call. It compiles nothing and never raises."""
        try:
            self._planner.plan({"a": a, "b": b, **keywords}, loads=False)
        except OperandError as error:
            return error.status
        except GemmaryError:
            return Status.ARCH_MISMATCH
        return Status.SUCCESS

    def __repr__(self) -> str:
        return f"<gemmary.Operation {self.name}: {self._planner.signature.formula}>"


class Library(Mapping[str, Operation]):
    """A read-only mapping from the manifests' names to operations. Made by `gemmary.load`."""

    def __init__(self, source: KernelSource, open_device: OpenDevice) -> None:
        self._signatures = source.signatures
        self._operations = {
            name: Operation(Planner(signature, source, open_device))
            for name, signature in source.signatures.items()
        }

    def __getitem__(self, name: str) -> Operation:
        if name not in self._operations:
            raise KeyError(f"There is no operation {name}. {suggest(str(name), self)}.")
        return self._operations[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._operations)

    def __len__(self) -> int:
        return len(self._operations)

    def __repr__(self) -> str:
        rows = [("operation", "elements", "formula")]
        rows += [(n, " ".join(each.elements), each.formula) for n, each in self._signatures.items()]
        first, second = (max(len(row[column]) for row in rows) for column in (0, 1))
        return "\n".join(f"{n:{first}}  {elements:{second}}  {f}" for n, elements, f in rows)


def python_signature(signature: records.Signature) -> Signature:
    defaults: dict[str, object] = dict.fromkeys(signature.inputs, Parameter.empty)
    optional = {"alpha": 1, "beta": None} | ({"c": None} if "beta" in defaults else {})
    defaults |= {name: value for name, value in optional.items() if name in defaults}
    defaults |= dict.fromkeys(
        ["out", *["outputs"] * bool(signature.outputs), "stream", "workspace"]
    )
    defaults |= dict.fromkeys(OPTIONS)
    operands = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in "ab"]
    return Signature(
        operands + [Parameter(n, Parameter.KEYWORD_ONLY, default=v) for n, v in defaults.items()]
    )


def _help(signature: records.Signature, python: Signature) -> str:
    a, b = (f"conj({name})" if name in signature.conjugates else name for name in "ab")
    shapes = {"a": "(..., m, k)", "b": "(..., k, n)"}
    shapes |= {name: _SHAPES[shape] for name, shape in signature.inputs.items()}
    results = ", ".join(f"{name!r}: {name}" for name in signature.outputs)
    paragraphs = [
        f"{signature.name}{python}",
        signature.summary,
        "\n".join(f"    {line}" for line in [f"acc = {a} @ {b}", *signature.formula.split("; ")]),
        "\n".join(f"{name}: {shape}" for name, shape in shapes.items()),
        f"Elements: {', '.join(signature.elements)}. Returns d"
        + f", {{{results}}}" * bool(results)
        + ".",
    ]
    return "\n\n".join(filter(None, paragraphs))
