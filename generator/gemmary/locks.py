"""Locks that a forked child does not inherit, since it lacks the threads that would free them."""

import fcntl
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path

_POLL_SECONDS = 0.05
_locks: dict[str, threading.Lock] = {}


def thread_lock(name: str) -> threading.Lock:
    """This process's lock of that name."""
    return _locks.setdefault(name, threading.Lock())


@contextmanager
def process_lock(path: Path, patience_seconds: float) -> Iterator[None]:
    """An advisory lock among processes, for work that is safe but wasteful to do twice at once.

    The work goes ahead without it if the file cannot be locked, or if the holder keeps it too long,
    as a suspended process would. It does not keep one process's threads apart.
    """
    with ExitStack() as stack:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            file = stack.enter_context(path.open("ab"))
            deadline = time.monotonic() + patience_seconds
            while not _try_lock(file.fileno()) and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
            stack.callback(_remove, path)
        yield


def _try_lock(descriptor: int) -> bool:
    try:
        # Unlike flock's, this lock does not pass to a forked child.
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _renew_property_locks() -> None:
    modules = [module for name, module in sys.modules.items() if name.startswith(f"{__package__}.")]
    classes = [
        each for module in modules for each in vars(module).values() if isinstance(each, type)
    ]
    for member in (each for kind in classes for each in vars(kind).values()):
        if isinstance(member, cached_property):
            vars(member)["lock"] = threading.RLock()


os.register_at_fork(after_in_child=_locks.clear)
# In Python 3.11 each cached_property has a lock, which all its class's instances share.
if sys.version_info < (3, 12):
    os.register_at_fork(after_in_child=_renew_property_locks)
