"""Compiles and loads, ahead of time and in parallel, all that some calls may launch."""

import math
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, as_completed, wait
from contextlib import nullcontext
from importlib.util import find_spec
from typing import Any

from gemmary.bundle.contract import Program
from gemmary.bundle.records import contract_of
from gemmary.errors import invalid
from gemmary.runtime.arrays.blocking import Blocking
from gemmary.runtime.arrays.spec import ArraySpec, Packing, blocked_spec, packed_spec
from gemmary.runtime.call import Call
from gemmary.runtime.choose.candidates import Candidates, Choice
from gemmary.runtime.devices.device import Device, KernelSource
from gemmary.runtime.dispatcher import Dispatcher, check_call
from gemmary.runtime.operands.arguments import OF_B, owner_of, read_arguments
from gemmary.runtime.operands.problem import tensor_name

# Loading from a full cache is over by then, and says nothing.
_QUIET_SECONDS = 1
# An m of each alignment, up to a cache line's, that it can give a column-major operand.
_SAMPLE_ROWS = (256, *(256 + 2**bit for bit in range(7)))

_Load = tuple[Device, KernelSource, Program]


def prepare(examples: Iterable[tuple[Dispatcher, Mapping[str, Any]]], max_m: Any) -> None:
    """Readies calls like the examples for any m up to `max_m`, or else up to their own."""
    if max_m is not None and (not hasattr(max_m, "__index__") or max_m < 1):
        raise invalid(f"max_m is {max_m!r}. Pass a positive whole number.")
    preparation = Preparation()
    # An example may be a model's own parameters.
    with sys.modules["torch"].no_grad() if "torch" in sys.modules else nullcontext():
        for dispatcher, given in examples:
            example = dispatcher.first(check_call, read_arguments(given)[0])
            preparation.add_up_to(example, int(max_m or example.problem.m))
    preparation.load()


class Preparation:
    """The programs that some calls, and others like them, may launch."""

    def __init__(self) -> None:
        self._wanted: list[_Load] = []
        self._others: list[_Load] = []

    def add(self, call: Call) -> None:
        self._wanted += _loads(call, call.lower(call.choose()).programs())

    def add_up_to(self, example: Call, max_m: int) -> None:
        """For any m up to that."""
        # A product with groups has few kernels, and a use for each.
        if example.signature.indices:
            self.add_any_size(example)
            return
        for call, candidates, most in _calls_like(example, max_m):
            self._wanted += _loads(call, _programs_up_to(call, candidates, most))
            self._others += _loads(call, (contract_of(k).program for k in candidates.kernels()))

    def add_any_size(self, call: Call) -> None:
        for kernel in call.candidates.kernels() if call.candidates else call.variant.kernels:
            contract = contract_of(kernel)
            for slices in {1, min(2, contract.traits.most_slices)}:
                choice = Choice(kernel, contract.transposed, slices)
                self._wanted += _loads(call, call.lower(choice).programs())

    def load(self) -> None:
        _load(dict.fromkeys(self._wanted), dict.fromkeys(self._others))


def _loads(call: Call, programs: Iterable[Program]) -> list[_Load]:
    return [(call.device, call.table.source, each) for each in programs]


def _load(wanted: Collection[_Load], others: Iterable[_Load]) -> None:
    """Loads all that is wanted, and as many of the others as can start on cores that would idle.

    One wide kernel compiles for as long as several narrow ones. Without the others, each of a
    model's weights would wait for another wide kernel.
    """
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        loads = [pool.submit(device.load, source, program) for device, source, program in wanted]
        finished: Iterable[Future[Any]] = as_completed(loads)
        if wait(loads, _QUIET_SECONDS).not_done:
            for device, source, program in others:
                if (device, source, program) not in wanted:
                    pool.submit(device.load, source, program)
            # An exported wheel does without it.
            if find_spec("rich"):
                finished = _with_progress(finished, len(loads))
        for load in finished:
            load.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _with_progress(loads: Iterable[Future[Any]], count: int) -> Iterable[Future[Any]]:
    from rich.console import Console
    from rich.progress import track

    return track(loads, f"gemmary: preparing {count} kernels", count, console=Console(stderr=True))


def _calls_like(example: Call, max_m: int) -> Iterator[tuple[Call, Candidates, int]]:
    """A call for each set of candidates that an m up to `max_m` can have, and the most rows."""
    if example.shape.m is None:
        raise invalid("a has one axis, so it has no m to vary. Pass a matrix.")
    seen = set()
    # The strides of a single row count for nothing, so it has candidates of its own.
    for rows, most in ((1, 1), *((each, max_m) for each in _SAMPLE_ROWS)):
        specs = {name: _with_rows(example, name, rows) for name in example.specs}
        call = Call(example.table, example.operands._replace(specs=specs), example.device)
        if call.candidates is not None and call.candidates not in seen:
            seen.add(call.candidates)
            yield call, call.candidates, most


def _programs_up_to(call: Call, candidates: Candidates, max_m: int) -> Iterator[Program]:
    """All that any m from 1 to `max_m` launches. This makes every choice, so no later call must."""
    choices = candidates.reachable(call.problem, max_m, call.table.source.tuning)
    for choice in {(c.kernel.name, c.transposed, c.slices == 1): c for c in choices}.values():
        yield from call.lower(choice).programs()


def _with_rows(call: Call, name: str, m: int) -> ArraySpec:
    """One of a call's arrays as it would be for m rows, in one matrix if it folds into one."""
    spec, shape = call.operands.specs[name], call.specs[name].shape
    operand = owner_of(name)
    if isinstance(blocking := spec.packing, Blocking) and operand not in OF_B:
        *batch, _, columns = blocking.shape
        batch = [1] * len(batch) if math.prod(call.problem.batch) == 1 else batch
        return blocked_spec(blocking._replace(shape=(*batch, m, columns)), spec.element)
    kind = call.signature.kind_of(operand)
    has_columns = operand == "a" or (kind == "matrix" and call.shape.n is not None)
    axis = len(shape) - (2 if has_columns else 1)
    if operand in OF_B or kind not in ("matrix", "per_row") or axis < 0:
        return spec
    tensor = call.problem.tensors[tensor_name(operand)]
    leading = (1,) * axis if math.prod(call.problem.batch) == 1 else shape[:axis]
    is_broadcast = operand != "a" and tensor.row_stride == 0 and call.problem.m > 1
    shape = (*leading, 1 if is_broadcast else m, *shape[axis + 1 :])
    if spec.packing:
        packing = Packing(spec.packing.element, spec.packing.layout, shape)
        return packed_spec(packing, packing.layout == "col")
    # Rows keep their spacing, and columns stay as close as they can.
    if tensor.row_stride == 1 and tensor.column_stride > 1:
        return spec._replace(shape=shape, strides=(*spec.strides[:axis], 1, m))
    pitch = tensor.row_stride or max(spec.strides[axis], math.prod(shape[axis + 1 :]))
    strides = (*spec.strides[:axis], pitch, *spec.strides[axis + 1 :])
    return spec._replace(shape=shape, strides=strides)
