"""A kernel that has been compiled with the emulator's machine: loading it, and launching it."""

import ctypes
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import cache
from typing import Any

from gemmary.locks import thread_lock
from gemmary.toolchain.host import open_library

EntryPoint = Callable[[Any], bytes | None]
"""Takes a Request, of csrc_templates/emulator/machine/state.h. Returns what went wrong, or None."""

_REGION_COUNT = 3
"""Its place among a Request's words."""
_POLL_SECONDS = 0.1


@cache
def entry_point_of(binary: bytes) -> EntryPoint:
    """Loads a kernel's shared library, once, and returns its launch function."""
    entry_point = open_library(binary, "The emulator").gemmary_launch
    entry_point.restype = ctypes.c_char_p
    return entry_point


@cache
def native_entry_point_of(binary: bytes) -> int:
    """That function's address in another copy, for C++ that does not take `run_request`'s lock."""
    entry_point = open_library(binary, "The emulator").gemmary_launch
    return ctypes.cast(entry_point, ctypes.c_void_p).value or 0


def run_request(entry_point: EntryPoint, request: Any) -> bytes | None:
    # A compiled kernel keeps the machine's state in globals, and is loaded once for all devices.
    with thread_lock("the emulator"):
        if threading.current_thread() is threading.main_thread():
            return _run_interruptibly(entry_point, request)
        return entry_point(request)


def _run_interruptibly(entry_point: EntryPoint, request: Any) -> bytes | None:
    """Runs a launch on another thread, so that Ctrl-C can stop it.

    Python handles a signal only on the main thread, and not while that is inside C++.
    """
    fault: Future[bytes | None] = Future()

    def launch() -> None:
        if fault.set_running_or_notify_cancel():
            fault.set_result(entry_point(request))

    try:
        threading.Thread(target=launch, name="gemmary emulator").start()
        while not wait([fault], _POLL_SECONDS).done:
            pass
        return fault.result()
    finally:
        # With no regions, the next access to global memory is a fault, which ends the launch.
        # That works on every bundle's machine. The operands must stay until it has ended.
        request[_REGION_COUNT] = 0
        while not (fault.cancel() or fault.done()):
            with suppress(KeyboardInterrupt):
                wait([fault])
