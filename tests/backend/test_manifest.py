"""The manifest that a model's compilation writes, and the library that is built from it."""

import pytest

import gemmary
from gemmary.building import OnDemand

torch = pytest.importorskip("torch")
nn = torch.nn

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("interpreted")]

WRITTEN = """\
format: 1
operations:
  gate_up_proj:
    summary: For layers.*.{gate_proj, up_proj}.
    element: f64
    layout_b: col
    epilogue:
      d: silu(acc_left) * acc_right

  layers_down_proj:
    summary: For layers.*.down_proj.
    element: f64
    layout_b: col
    epilogue:
      inputs:
        bias: per_column
        residual: matrix
      d: acc + bias + residual

  head:
    summary: For head.
    element: f64
    layout_b: col
"""


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate_proj, self.up_proj = (nn.Linear(8, 16, bias=False) for _ in range(2))
        self.down_proj = nn.Linear(16, 8)

    def forward(self, x):
        return self.down_proj(nn.functional.silu(self.gate_proj(x)) * self.up_proj(x)) + x


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers, self.head = nn.Sequential(Layer(), Layer()), nn.Linear(8, 4, bias=False)

    def forward(self, x):
        return self.head(self.layers(x))


@pytest.fixture
def run(compiled):
    """Compiles the model afresh with some options, and checks it."""
    model = Model().double()

    def run(trains=False, tokens=5, **options):
        torch.compiler.reset()
        x = torch.randn(tokens, 8).double()
        with torch.set_grad_enabled(trains):
            results = [each(x) for each in (compiled(model, **options), model)]
        torch.testing.assert_close(*results)
        if trains:
            parameters = [*model.parameters()]
            torch.testing.assert_close(*(torch.autograd.grad(d.sum(), parameters) for d in results))

    return run


def test_it_is_written_as_a_person_would(run, tmp_path):
    run(manifest=(file := tmp_path / "new" / "model.yaml"))
    assert file.read_text().endswith(f"missing.\n{WRITTEN}")
    written = file.stat().st_mtime_ns
    run(manifest=file, tokens=1)
    assert file.stat().st_mtime_ns == written


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("  ", "    ").rstrip().encode(),
        lambda text: f"---\n{text}\n# Mine.\nx-note: kept\n...\n".encode(),
        lambda text: f"{text}...\n".encode(),
    ],
    ids=["plain", "windows", "indented", "sections", "ended"],
)
def test_edits_are_used_and_kept(saved, run, launched, write):
    edited = WRITTEN.replace("residual", "skip").replace("layers_down_proj", "mine")
    edited += "    kernels: [{tile: 16x16x8, op_class: simt}]  # Timed.\n"
    file = write(before := saved(edited))
    run(manifest=file)
    assert file.read_bytes() == before and "skip" in launched[1][1]
    assert "simt" in gemmary.load(file, device="emulator")["head"].kernels[0].name

    run(manifest=file, trains=True)
    lines = iter(file.read_text("utf-8-sig").splitlines())
    assert all(line in lines for line in before.decode("utf-8-sig").splitlines())
    names = [*gemmary.load(file, device="emulator")]
    assert names[:3] == ["gate_up_proj", "mine", "head"] and "gate_up_proj_2" in names
    assert any(name.endswith("_weight_gradient") for name in names)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WRITTEN.replace("silu", "slu"), r"ops.yaml:8: .*slu"),
        ("operations: {gemm: {element: f16}}", "cannot be added to this layout of YAML"),
        ("print('my model')", "ops.yaml:1"),
    ],
)
def test_a_file_that_cannot_be_added_to_is_left_alone(text, message, run, write):
    with pytest.raises(Exception, match=message):
        run(manifest=(file := write(text)))
    assert file.read_text() == text


def test_any_modules_name_makes_a_sound_manifest(compiled, tmp_path):
    names = ["lambda", "0", "größe: #1", "Lambda"]
    layers = nn.ModuleDict({name: nn.Linear(8, 8).double() for name in names})

    class Named(nn.Module):
        def __init__(self):
            super().__init__()
            for name, layer in layers.items():
                self.add_module(name, layer)

        def forward(self, x):
            for layer, activation in zip(self.children(), activations, strict=True):
                x = activation(layer(x))
            return x

    activations = torch.relu, torch.tanh, torch.sin, torch.cos
    with torch.no_grad():
        compiled(Named(), manifest=tmp_path / "odd.yaml")(torch.randn(3, 8).double())
    found = [*gemmary.load(tmp_path / "odd.yaml", device="emulator")]
    assert len(found) == 4 and {"lambda_2", "lambda_3", "layer_0"} < {*found}


def test_a_built_manifest_trains_the_model_with_no_compiler(
    run, cli, launched, report, tmp_path, monkeypatch
):
    run(manifest=(file := tmp_path / "model.yaml"), trains=True)
    run(manifest=file)
    assert cli("build", file, "--arch", "sm_90a", "--out", tmp_path / "build")[0] == 0
    launched.clear()
    monkeypatch.setattr(OnDemand, "__init__", None)
    monkeypatch.setattr(OnDemand, "source", None)
    for trains, tokens in (False, 1), (True, 70):
        run(trains, tokens, library=tmp_path / "build/kernels.zip")
    assert {"head", "layers_down_proj"} < {signature.name for signature, *_ in launched}
    assert "Left to torch" not in report()


def test_it_has_a_site(run, cli, tmp_path):
    pytest.importorskip("mkdocs")
    run(manifest=(file := tmp_path / "model.yaml"), trains=True)
    assert cli("docs", file, "--out", tmp_path / "site")[0] == 0
    assert any("layers_down_proj" in str(page) for page in tmp_path.glob("site/**/*.html"))


def test_a_library_gives_what_it_has(run, launched, report, device):
    plain = {"element": ["f32", "f64"], "layout_b": "col", "layout_d": ["col", "row"]}
    with pytest.warns(UserWarning, match="library has no operation for 2 of"):
        run(library=gemmary.load({"operations": {"plain": plain}}, device=device))
    assert [signature.name for signature, *_ in launched] == ["plain"] * 5
    assert "no operation for `d = silu(acc_left) * acc_right` with element: f64" in report()
    assert "Left to torch: 2 addmm, for layers.*.down_proj" in report()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"manifets": "x.yaml"}, "no option manifets. Try manifest"),
        ({"manifest": True}, "manifest is a bool"),
        ({"manifest": "x.yaml", "library": "x.zip"}, "Leave out manifest or library"),
        ({"manifest": "."}, "cannot be read"),
        ({"library": "missing.zip"}, "missing.zip cannot be read"),
        ({"cpp_wrapper": True}, "cpp_wrapper cannot call"),
        ({"device": "cpu"}, 'use "emulator"'),
    ],
)
def test_a_wrong_option_is_named(options, message, run):
    with pytest.raises(Exception, match=message):
        run(**options)
