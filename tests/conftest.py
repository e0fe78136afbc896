import signal

import pytest

from gemmary.cli.main import main
from support import gpu_absence


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and (reason := gpu_absence()):
            item.add_marker(pytest.mark.skip(reason=reason))


@pytest.fixture(autouse=True, scope="session")
def _stock_costs(tmp_path_factory):
    """The developer's own fitted costs must neither change a test nor be changed by one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GEMMARY_COSTS_DIR", str(tmp_path_factory.mktemp("costs")))
        yield


@pytest.fixture(autouse=True, scope="session")
def _interruptible():
    """A shell starts a background job with Ctrl-C ignored, and its children would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=["emulator", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """A test that takes this is written once and runs on both."""
    return request.param


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMMARY_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def write(tmp_path):
    def write(text, name="ops.yaml"):
        path = tmp_path / name
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@pytest.fixture
def cli(capsys):
    """Runs the command line; returns its exit status and all that it printed."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        return stop.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def torch(device):
    """torch, with new tensors on the device that is being tested."""
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    torch.compiler.reset()
    torch.set_default_device("cuda" if device == "cuda" else None)
    yield torch
    torch.set_default_device(None)


@pytest.fixture
def always_residues(monkeypatch):
    """`math: split` takes residues of f64 and c128 however small the product is."""
    monkeypatch.setattr("gemmary.catalog.launches.residues.is_faster", lambda _: "m and n and k")


@pytest.fixture
def launched(monkeypatch):
    """The operation and the arguments of each call that runs."""
    from gemmary.runtime.dispatcher import Dispatcher

    def call(dispatcher, given):
        returned = original(dispatcher, given)
        calls.append((dispatcher.tables[0].signature, given, returned))
        return returned

    calls, original = [], Dispatcher.call
    monkeypatch.setattr(Dispatcher, "call", call)
    return calls
