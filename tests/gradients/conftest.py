import pytest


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
