"""Compiles and loads, ahead of time and in parallel, all that some calls may launch."""

import math
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, as_completed, wait
from contextlib import nullcontext
from typing import Any

from gemmary.bundle.contract import Program
from gemmary.runtime.arrays.spec import ArraySpec, Packing, packed_spec
from gemmary.runtime.call import Call
from gemmary.runtime.devices.device import Device, KernelSource
from gemmary.runtime.dispatcher import Dispatcher, check_call
from gemmary.runtime.operands.arguments import IMAG, read_arguments
from gemmary.runtime.operands.checks import invalid

# Loading from a full cache is over by then, and says nothing.
_QUIET_SECONDS = 1
# An m of each alignment, up to a cache line's, that it can give a column-major operand.
_SAMPLE_ROWS = (256, *(256 + 2**bit for bit in range(7)))


def prepare(examples: Iterable[tuple[Dispatcher, Mapping[str, Any]]], max_m: Any) -> None:
    """Readies calls like the examples for any m up to `max_m`, or else up to their own."""
    if max_m is not None and (not hasattr(max_m, "__index__") or max_m < 1):
        raise invalid(f"max_m is {max_m!r}. Pass a positive whole number.")
    wanted: list[tuple[Device, KernelSource, Program]] = []
    # An example may be a model's own parameters.
    with sys.modules["torch"].no_grad() if "torch" in sys.modules else nullcontext():
        for dispatcher, given in examples:
            call = dispatcher.first(check_call, read_arguments(given)[0])
            programs = _programs_up_to(call, int(max_m or call.problem.m))
            wanted += ((call.device, call.table.source, program) for program in programs)
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        distinct = dict.fromkeys(wanted)
        _await([pool.submit(device.load, source, program) for device, source, program in distinct])
    finally:
        pool.shutdown(cancel_futures=True)


def _await(loads: list[Future[Any]]) -> None:
    finished: Iterable[Future[Any]] = as_completed(loads)
    if wait(loads, _QUIET_SECONDS).not_done:
        from rich.console import Console
        from rich.progress import track

        title = f"gemmary: preparing {len(loads)} kernels"
        finished = track(finished, title, len(loads), console=Console(stderr=True))
    for load in finished:
        load.result()


def _programs_up_to(example: Call, max_m: int) -> Iterator[Program]:
    """All that any m from 1 to `max_m` launches. This makes every choice, so no later call must."""
    if example.shape.m is None:
        raise invalid("a has one axis, so it has no m to vary. Pass a matrix.")
    seen = set()
    # The strides of a single row count for nothing, so it has candidates of its own.
    for rows, most in ((1, 1), *((each, max_m) for each in _SAMPLE_ROWS)):
        specs = {name: _with_rows(example, name, rows) for name in example.specs}
        call = Call(example.table, example.operands._replace(specs=specs), example.device)
        if call.candidates is None or call.candidates in seen:
            continue
        seen.add(call.candidates)
        choices = call.candidates.reachable(call.problem, most, call.table.source.tuning)
        for choice in {(c.kernel.name, c.transposed, c.slices == 1): c for c in choices}.values():
            yield from call.lower(choice).programs()


def _with_rows(call: Call, name: str, m: int) -> ArraySpec:
    """One of a call's arrays as it would be for m rows, in one matrix if it folds into one."""
    spec, shape = call.operands.specs[name], call.specs[name].shape
    operand = name.removesuffix(IMAG)
    kind = call.signature.kind_of(operand)
    has_columns = operand == "a" or (kind == "matrix" and call.shape.n is not None)
    axis = len(shape) - (2 if has_columns else 1)
    if operand == "b" or kind not in ("matrix", "per_row") or axis < 0:
        return spec
    tensor = call.problem.tensors["d" if operand == "out" else operand]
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
