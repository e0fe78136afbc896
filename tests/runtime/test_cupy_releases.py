"""CuPy 13 and 14 spell a borrowed stream differently. A stand-in has each one's spelling alone."""

import sys
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from gemmary.runtime.arrays.libraries import CuPy
from gemmary.runtime.arrays.spec import dense_spec


@pytest.mark.parametrize("release", [13, 14])
def test_a_result_is_allocated_on_the_calls_stream(release, monkeypatch):
    streams, allocated_on = [0], []

    @contextmanager
    def use(handle):
        streams.append(handle)
        yield
        streams.pop()

    def empty(*arguments, **keywords):
        allocated_on.append(streams[-1])
        return np.empty(*arguments, **keywords)

    cuda = SimpleNamespace(
        runtime=SimpleNamespace(getDevice=lambda: 0),
        Stream=SimpleNamespace(),
        get_current_stream=lambda ordinal: SimpleNamespace(ptr=streams[-1]),
    )
    if release == 13:
        cuda.ExternalStream = use
    else:
        cuda.Stream.from_external = lambda stream: use(stream.__cuda_stream__()[1])
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=cuda, empty=empty))
    assert CuPy().empty(dense_spec("f16", (2, 3)), 0, 42).shape == (2, 3)
    assert allocated_on == [42]
