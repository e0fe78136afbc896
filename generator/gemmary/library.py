"""The table of operations."""

import os
from collections.abc import Iterator, Mapping
from inspect import Parameter, Signature
from typing import Any

from gemmary.bundle import records
from gemmary.bundle.records import Kernel
from gemmary.errors import GemmaryError, OperandError, Status, suggest
from gemmary.integrations.dispatch import dispatch
from gemmary.preparing import prepare
from gemmary.runtime.arrays.libraries import stream_handle
from gemmary.runtime.bind.convention import Convention
from gemmary.runtime.choose.table import KernelTable
from gemmary.runtime.devices.device import KernelSource, OpenDevice
from gemmary.runtime.dispatcher import Dispatcher, check_call
from gemmary.runtime.executable import Executable
from gemmary.runtime.operands.arguments import OPTIONS, read_arguments
from gemmary.runtime.plan import Plan

_SHAPES = {
    "scalar": "a number, or an array of one element",
    "per_row": "(..., m)",
    "per_column": "(..., n)",
    "matrix": "(..., m, n)",
}
_GROUPED_SHAPES = {
    "a": "(m, k)",
    "b": "(groups, k, n) to cut the rows, or (k, n) to cut K",
    "offsets": "(groups,), the end of each",
    "gather": "(m,), the row of a that each row reads",
    "scatter": "(m,), the row of d at which each is stored",
}


class Operation:
    """A named product. Calling it computes D from A `(..., m, k)` and B `(..., k, n)`.

    The keywords are the epilogue's inputs, and:

    - `offsets`, `gather`, `scatter`: those of `gemmary.grouped_matmul`, for a `gemm_grouped`;
    - `out`: the array to write, instead of a new one;
    - `outputs`: the same for other outputs, by name. With any, the result is `(D, outputs)`, or
      `outputs` alone if the operation has no D;
    - `stream`: the CUDA stream to run on, instead of the current one;
    - `workspace`: scratch memory, instead of a new allocation on each run;
    - `kernel`, `split_k_slices`: overrule the cost model;
    - `output`, `math` or any other field that the manifest gives a list for.
    """

    def __init__(self, name: str, source: KernelSource, open_device: OpenDevice) -> None:
        self._table = table = KernelTable(name, source, open_device)
        signature = table.signature
        # A compiler's cache outlives this process, and must not mistake another operation for it.
        self._dispatcher = Dispatcher(f"{signature.name} {os.urandom(8).hex()}", [table])
        self.__signature__ = python_signature(signature)
        self.__doc__ = _help(signature, self.__signature__)

    @property
    def name(self) -> str:
        return self._table.signature.name

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        """The kernels for this machine's device; with no GPU, those that were built or listed."""
        return self._table.kernels()

    def __call__(self, /, a: Any, b: Any, **keywords: Any) -> Any:
        return dispatch(self._dispatcher, {"a": a, "b": b, **keywords})

    def plan(self, /, a: Any, b: Any, **keywords: Any) -> Plan:
        """Checks a call, chooses its kernels and loads them, but runs nothing."""
        return Plan(self._table, {"a": a, "b": b, **keywords})

    def prepare(self, /, a: Any, b: Any, *, max_m: int | None = None, **keywords: Any) -> None:
        """Compiles and loads all that calls like this one can choose, for any m up to `max_m`.

        The arguments are an example, of any m: they are not read or written. Without `max_m`, the
        limit is the example's own m. Kernels compile in parallel, and a long wait shows its
        progress on standard error.
        """
        if "max_m" in self._table.signature.inputs:
            keywords["max_m"], max_m = max_m, None
        prepare([(self._dispatcher, {"a": a, "b": b, **keywords})], max_m)

    def can_implement(self, /, a: Any, b: Any, **keywords: Any) -> Status:
        """Whether `plan` would accept the call. It compiles nothing and never raises."""
        try:
            stream_handle(0 if keywords.get("stream") is None else keywords["stream"])
            key, values, _ = read_arguments({"a": a, "b": b, **keywords})
            call = check_call(self._table, key)
            Executable(Convention(call), call, call.lower(call.choose())).check(values)
        except OperandError as error:
            return error.status
        except GemmaryError:
            return Status.ARCH_MISMATCH
        return Status.SUCCESS

    def __repr__(self) -> str:
        return f"<gemmary.Operation {self.name}: {self._table.signature.formula}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Operation, (self.name, self._table.source, self._table.open_device)

    def __deepcopy__(self, memo: object) -> "Operation":
        """Nothing about it can change, so a copy may share its loaded kernels."""
        return self


class Library(Mapping[str, Operation]):
    """A read-only mapping from the manifests' names to operations. Made by `gemmary.load`."""

    def __init__(self, source: KernelSource, open_device: OpenDevice) -> None:
        self._source, self._open_device = source, open_device
        self._operations = {n: Operation(n, source, open_device) for n in source.signatures}

    def __reduce__(self) -> tuple[Any, ...]:
        return Library, (self._source, self._open_device)

    def __deepcopy__(self, memo: object) -> "Library":
        return self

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
        signatures = self._source.signatures.values()
        rows += [(each.name, " ".join(each.elements), each.formula) for each in signatures]
        first, second = (max(len(row[column]) for row in rows) for column in (0, 1))
        return "\n".join(f"{n:{first}}  {elements:{second}}  {f}" for n, elements, f in rows)


def python_signature(signature: records.Signature) -> Signature:
    defaults: dict[str, object] = dict.fromkeys(signature.inputs, Parameter.empty)
    optional = {"alpha": 1, "beta": None} | ({"c": None} if "beta" in defaults else {})
    defaults |= {name: value for name, value in optional.items() if name in defaults}
    defaults |= dict.fromkeys(signature.indices[:1], Parameter.empty)
    defaults |= dict.fromkeys(signature.indices[1:])
    results = ["out"] * signature.stores_d + ["outputs"] * bool(signature.outputs)
    defaults |= dict.fromkeys([*results, "stream", "workspace", *OPTIONS])
    operands = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in "ab"]
    return Signature(
        operands + [Parameter(n, Parameter.KEYWORD_ONLY, default=v) for n, v in defaults.items()]
    )


def _help(signature: records.Signature, python: Signature) -> str:
    a, b = (f"conj({name})" if name in signature.conjugates else name for name in "ab")
    shapes = {"a": "(..., m, k)", "b": "(..., k, n)"}
    shapes |= _GROUPED_SHAPES if signature.is_grouped else {}
    shapes |= {name: _SHAPES[shape] for name, shape in signature.inputs.items()}
    results = ", ".join(f"{name!r}: {name}" for name in signature.outputs)
    returned = ", ".join(["d"] * signature.stores_d + [f"{{{results}}}"] * bool(results))
    if signature.takes_halves:
        shapes["b"] += ", or a tuple of its two halves"
    paragraphs = [
        f"{signature.name}{python}",
        signature.summary,
        "\n".join(f"    {line}" for line in [f"acc = {a} @ {b}", *signature.formula.split("; ")]),
        "\n".join(f"{name}: {shape}" for name, shape in shapes.items()),
        f"Elements: {', '.join(signature.elements)}. Returns {returned}.",
    ]
    return "\n\n".join(filter(None, paragraphs))
