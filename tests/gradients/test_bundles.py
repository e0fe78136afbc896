"""`gradients: true`, and layers that run on a bundle."""

import copy
import pickle
import subprocess
import sys

import pytest

import gemmary
from gemmary import ManifestError, OperandError
from gemmary.building import OnDemand, build
from gemmary.catalog.derivations import Derivations
from support import catalog_of, manifest_of

SHARED = "element: f64, layout_b: col, kernels: [{tile: 16x16x8, op_class: simt}]"
MANIFEST = f"""
operations:
  gated: {{{SHARED}, gradients: true, epilogue: {{d: silu(acc_left) * acc_right}}}}
  biased: {{{SHARED}, gradients: Yes, epilogue: {{inputs: {{y: per_column}}, d: y + acc}}}}
  plain: {{{SHARED}, gradients: true, epilogue: convert}}
  bent: {{{SHARED}, epilogue: {{d: tanh(acc)}}}}
"""
TRAINING = """
import copy, sys, torch, gemmary
bundle, device = sys.argv[1:]
torch.set_default_device("cuda" if device == "cuda" else "cpu")
library = gemmary.load(bundle, device=device)
theirs = torch.nn.Sequential(torch.nn.Linear(5, 6), torch.nn.Linear(6, 4, bias=False)).double()
gemmary.torch.swap_linear_layers(ours := copy.deepcopy(theirs), library=library)
x, weight = torch.randn(2, 7, 5).double(), torch.randn(8, 4).double().requires_grad_()
left, right = (theirs(x) @ weight.T).chunk(2, -1)
results = library["gated"](ours(x), weight.T), torch.nn.functional.silu(left) * right
found = [
    torch.autograd.grad(result.sum(), [weight, *model.parameters()])
    for result, model in zip(results, (ours, theirs))
]
torch.testing.assert_close(*found)
print([name for name in sys.modules if name.startswith(("gemmary.catalog", "gemmary.building"))])
"""


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    source = OnDemand(catalog_of(MANIFEST))
    return build(source, ["sm_90a"], tmp_path_factory.mktemp("build")).bundle


def test_a_bundle_trains_without_the_generator(bundle, torch, device, launched):
    command = [sys.executable, "-c", TRAINING, str(bundle), device]
    assert subprocess.check_output(command, text=True) == "[]\n"

    library = gemmary.load(bundle, device=device)
    assert list(library) == ["gated", "biased", "plain", "bent"]
    # Without `gradients`, only the backward pass needs a compiler.
    a = torch.randn(3, 3).double().requires_grad_()
    d = library["bent"](a, a)
    assert [signature.name for signature, *_ in launched] == ["bent"]
    torch.testing.assert_close(*(torch.autograd.grad(r.sum(), a) for r in (d, (a @ a).tanh())))
    b = torch.randn(3, 4).double().requires_grad_()
    assert torch.autograd.gradgradcheck(library["gated"], (a, b), fast_mode=True)

    weight, y = (torch.randn(shape).double().requires_grad_() for shape in ((4, 3), 4))
    assert torch.autograd.gradgradcheck(
        lambda a, weight, y: library["biased"](a, weight.T, y=y), (a, weight, y), fast_mode=True
    )

    model = torch.nn.Sequential(torch.nn.Linear(3, 4)).double()
    expected = model(a)
    gemmary.torch.swap_linear_layers(model, device, library=bundle)
    gemmary.torch.prepare(model, max_m=4)
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    for each in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model)), compiled):
        torch.testing.assert_close(each(a), expected)
    with pytest.raises(OperandError, match="input is float32, but this layer's library has only"):
        model.float()(a.float())


def test_a_variant_has_a_backward_pass_only_where_it_has_kernels_and_gradients():
    fields = "element: [f16, bf16], element_b: [s8, f16, bf16], gradients: true"
    derivations = Derivations(catalog_of(manifest_of(f"{{{fields}, epilogue: convert}}")).documents)
    selected = {target: derivations.kernels("op", [target]) for target in ("sm_80", "sm_90a")}
    selected["sm_80"] = [each for each in selected["sm_80"] if each.element == "f16"]
    found = {each.types: targets for each, targets in derivations.for_bundle("op", selected)}
    assert found == {
        "f16 f16 f32 f16 native": ["sm_80", "sm_90a"],
        "bf16 bf16 f32 bf16 native": ["sm_90a"],
    }


def test_the_default_epilogue_serves_every_layer_and_others_serve_none(torch, device):
    def library(epilogue):
        entry = {"element": "f64", "epilogue": epilogue}
        return gemmary.load({"operations": {"op": entry}}, device=device)

    model = torch.nn.Sequential(torch.nn.Linear(5, 6, bias=False), torch.nn.Linear(6, 4)).double()
    expected = model(x := torch.randn(3, 5).double())
    with pytest.raises(OperandError, match="needs a biased product, and the library has none"):
        gemmary.torch.swap_linear_layers(model, library=library("convert"))
    with pytest.raises(OperandError, match="needs a plain product"):
        gemmary.torch.swap_linear_layers(model, library=library("linear_combination_relu"))
    assert all(type(layer) is torch.nn.Linear for layer in model)
    assert gemmary.torch.swap_linear_layers(model, library=library("linear_combination")) == 2
    torch.testing.assert_close(model(x), expected)


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ("element: s8, gradients: true", "gradients: a product that takes or gives s8 has no"),
        ("element: f16, gradients: maybe", "`maybe` is neither true nor false"),
    ],
)
def test_gradients_that_cannot_be_are_a_mistake(fields, said):
    with pytest.raises(ManifestError, match=said):
        catalog_of(manifest_of(f"{{{fields}}}"))
