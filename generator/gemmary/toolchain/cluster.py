"""Compiles on a Dask cluster. A unit carries all its text, so workers share no folder."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from gemmary.errors import BuildError
from gemmary.toolchain.cubins import Compiler, Cubin, Farm, keep_cubin
from gemmary.toolchain.unit import Unit

_TIMEOUT_SECONDS = 30


@contextmanager
def dask_farm(address: str, on_refusal: Callable[[str], None]) -> Iterator[Farm]:
    """A `Farm` on the Dask cluster at `address`. `on_refusal` hears of each unfit worker."""
    try:
        import distributed
    except ImportError:
        raise BuildError(
            "--scheduler needs the cluster extra: `pip install '.[cluster]'`."
        ) from None
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BuildError(f"No Dask scheduler answers at {address}: {error}") from None

    def farm(compiler: Compiler, work: Sequence[tuple[Unit, str]]) -> Iterator[tuple[int, Cubin]]:
        kind, target = type(compiler), work[0][1]
        workers = _fit_workers(client, kind, target, compiler.identity(target), on_refusal)
        futures = {
            client.submit(
                _compile, kind, compiler.identity(target), unit, target, workers=workers, pure=False
            ): index
            for index, (unit, target) in enumerate(work)
        }
        while futures:
            for future in _finished(distributed, client, list(futures), workers):
                index = futures.pop(future)
                yield index, keep_cubin(compiler, *work[index], *future.result())

    with client, client.as_current():
        try:
            yield farm
        except (distributed.KilledWorker, distributed.CancelledError, OSError) as error:
            raise BuildError(
                f"The cluster at {address} failed: {error!r}. Build again to resume."
            ) from None


def _finished(distributed: Any, client: Any, futures: list[Any], workers: list[str] | None) -> Any:
    try:
        return distributed.wait(futures, _TIMEOUT_SECONDS, "FIRST_COMPLETED").done
    except TimeoutError:
        if not client.nthreads(workers):
            raise BuildError(
                "Every worker has gone. Start one, and build again to resume."
            ) from None
        return ()


def _fit_workers(
    client: Any,
    kind: type[Compiler],
    target: str,
    wanted: object,
    on_refusal: Callable[[str], None],
) -> list[str] | None:
    """The workers whose compiler is the same as ours, or None if that is all of them.

    None also lets in those that join later.
    """
    try:
        client.wait_for_workers(1, _TIMEOUT_SECONDS)
    except TimeoutError:
        raise BuildError("The cluster has no worker. Start one with `dask worker`.") from None
    identities = client.run(_identity, kind, target, on_error="return")
    fit = [worker for worker, identity in identities.items() if identity == wanted]
    refusals = [_refusal(w, each, wanted) for w, each in identities.items() if w not in fit]
    if not fit:
        raise BuildError("\n".join(refusals))
    for refusal in refusals:
        on_refusal(refusal)
    return fit if refusals else None


def _refusal(worker: str, theirs: object, ours: object) -> str:
    return f"{worker} is refused: its compiler version is {theirs}, but this machine's is {ours}."


def _identity(kind: type[Compiler], target: str) -> object:
    return kind().identity(target)


def _compile(kind: type[Compiler], wanted: object, unit: Unit, target: str) -> tuple[bytes, str]:
    if (identity := _identity(kind, target)) != wanted:
        raise BuildError(_refusal("A worker that joined late", identity, wanted))
    return kind().compile(unit, target)
