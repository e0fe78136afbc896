"""Small models of transformers', through Inductor, against eager torch."""

import pytest

transformers = pytest.importorskip("transformers")

pytestmark = pytest.mark.slow

SIZES = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "vocab_size": 96}
MODELS = {
    "llama": ("CausalLM", {"intermediate_size": 96, "num_key_value_heads": 2}, "silu(acc_left)"),
    "gpt2": ("CausalLM", {"bos_token_id": 0, "eos_token_id": 0}, "gelu_tanh("),
    "bert": ("MaskedLM", {"intermediate_size": 96}, "gelu("),
    # The errors of the usual two labels' logits would be too few to compare.
    "vit": (
        "ImageClassification",
        {"intermediate_size": 96, "image_size": 48, "num_labels": 96},
        "gelu(",
    ),
    "qwen3_moe": (
        "CausalLM",
        {"num_experts": 8, "moe_intermediate_size": 32, "num_key_value_heads": 2},
        "",
    ),
}


def new_model(torch, name, **keywords):
    task, sizes, _ = MODELS[name]
    config = transformers.AutoConfig.for_model(name, use_cache=False, **SIZES | sizes)
    return getattr(transformers, f"AutoModelFor{task}").from_config(config, **keywords).eval()


def new_input(torch, name, dtype, tokens=13):
    return torch.randn(2, 3, 48, 48).to(dtype) if name == "vit" else torch.randint(96, (2, tokens))


def results_of(torch, model, run, x):
    """The logits, and all the gradients as one vector."""
    logits = run(x)
    gradients = torch.autograd.grad(logits.float().sin().sum(), [*model.parameters()])
    return logits.double(), torch.cat([each.flatten() for each in gradients]).double()


def assert_as_accurate(found, eager, exact):
    for own, theirs, right in zip(found, eager, exact, strict=True):
        assert (own - right).norm() <= 1.5 * (theirs - right).norm()


def count_torchs_products(torch, call):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        call()
    return sum(each.name in ("aten::mm", "aten::addmm") for each in profile.events())


@pytest.mark.parametrize("name", ["llama", "gpt2", "bert", "vit"])
def test_results_and_gradients_are_as_accurate_as_eagers(name, compiled, launched, torch):
    model, x = new_model(torch, name).bfloat16(), new_input(torch, name, torch.bfloat16)

    def logits(x):
        return model(x).logits

    ours = compiled(logits)
    found = results_of(torch, model, ours, x)
    with torch.no_grad():
        inferred = ours(x).double()
    assert any(MODELS[name][-1] in signature.formula for signature, *_ in launched)
    assert any("residual" in signature.inputs for signature, *_ in launched)
    assert count_torchs_products(torch, lambda: ours(x).sum().backward()) == 0
    eager = results_of(torch, model, logits, x)
    exact = results_of(torch, model.double(), logits, x.double() if name == "vit" else x)
    assert_as_accurate([*found, inferred], [*eager, eager[0]], [*exact, exact[0]])


def test_training_under_autocast(compiled, launched, torch):
    model, x = new_model(torch, "llama"), new_input(torch, "llama", None)

    def logits(x):
        with torch.autocast(x.device.type, torch.bfloat16):
            return model(x).logits

    found, eager = (results_of(torch, model, each, x) for each in (compiled(logits), logits))
    assert any(signature.takes_halves for signature, *_ in launched)
    assert_as_accurate(found, eager, results_of(torch, model, lambda x: model(x).logits, x))


@pytest.mark.parametrize("name", ["llama", "qwen3_moe"])
def test_quantised_layers_and_experts(name, compiled, launched, torch, device):
    import gemmary.transformers

    experts = {"experts_implementation": "gemmary"} if name == "qwen3_moe" else {}
    model, x = new_model(torch, name, **experts).bfloat16(), new_input(torch, name, None)
    gemmary.torch.swap_linear_layers(model, device, quantize="u4")
    with torch.no_grad():
        found = compiled(model, fullgraph=not experts)(x).logits
        signatures = [signature for signature, *_ in launched]
        expected = model(x).logits
    torch.testing.assert_close(found, expected, rtol=0, atol=2**-5 * expected.abs().max().item())
    assert any("residual" in each.inputs and "b" in each.blocks for each in signatures)
    assert any(each.takes_halves and each.is_grouped == bool(experts) for each in signatures)
