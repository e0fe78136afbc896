import logging

import pytest


@pytest.fixture
def compiled(torch, device):
    """`torch.compile` with the backend, which a checkout that is not installed has no name for."""
    from gemmary.backend.compiling import backend

    def compiled(function, dynamic=False, fullgraph=True, **options):
        settings = {"dynamic": dynamic, "fullgraph": fullgraph}
        return torch.compile(
            function, backend=backend, options={"device": device, **options}, **settings
        )

    return compiled


@pytest.fixture(autouse=True)
def _without_speed(monkeypatch):
    """A GPU then takes all that the emulator does. test_speed.py puts that back."""
    pytest.importorskip("torch")
    monkeypatch.setattr("gemmary.backend.options.Options.has_speed", False)


@pytest.fixture(autouse=True)
def _new_sites(monkeypatch):
    """`launched` does not see a call that a site knows, as it might from an earlier test."""
    pytest.importorskip("torch")
    monkeypatch.setattr("gemmary.backend.site._BY_KIND", {})


@pytest.fixture
def interpreted(monkeypatch):
    """Runs each rewritten graph a node at a time, which spares Inductor's seconds of compiling."""
    from functorch.compile import make_boxed_func

    def interpret(module, inputs, **others):
        module.graph.lint()
        graphs.append(module.graph)
        return make_boxed_func(module)

    graphs = []
    monkeypatch.setattr("gemmary.backend.compiling.compile_fx_inner", interpret)
    return graphs


@pytest.fixture
def report(caplog):
    """Gives all that has been reported so far."""
    caplog.set_level(logging.INFO, "gemmary")
    return lambda: "\n".join(each.message for each in caplog.records if each.name == "gemmary")
