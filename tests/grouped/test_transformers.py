"""transformers' mixtures of experts, against its own eager loop."""

import copy
import json

import pytest

from gemmary import OperandError

transformers = pytest.importorskip("transformers")

from safetensors.torch import load_file, save_file  # noqa: E402

from gemmary.transformers import from_pretrained  # noqa: E402

SIZES = {"hidden_size": 64, "vocab_size": 50, "num_hidden_layers": 1, "head_dim": 16}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "num_experts_per_tok": 2}
MODELS = {
    "qwen3_moe": {"num_experts": 6, "moe_intermediate_size": 32},
    "mixtral": {"num_local_experts": 6, "intermediate_size": 32},
    # With this limit some values are clamped, and some are not.
    "gpt_oss": {"num_local_experts": 6, "intermediate_size": 32, "swiglu_limit": 1.0},
}


def new_model(torch, name, implementation="eager", **changes):
    config = transformers.AutoConfig.for_model(name, **SIZES | MODELS[name] | changes)
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(
        config, experts_implementation=implementation
    )
    for key, each in model.named_parameters():
        if ".mlp." in key:
            each.data.normal_(std=0.15)
    return model


def experts_of(model):
    return model.model.layers[0].mlp.experts


@pytest.mark.parametrize("name", MODELS)
def test_logits_and_gradients(torch, launched, name):
    ids, found = torch.randint(50, (2, 11)), []
    for implementation in ("eager", "gemmary"):
        assert not launched
        model = new_model(torch, name, implementation)
        result = model(ids, labels=ids)
        result.loss.backward()
        found.append({key: each.grad for key, each in model.named_parameters()})
        found[-1]["logits"] = result.logits
    assert launched
    torch.testing.assert_close(*found)


def routed(torch):
    return torch.randn(9, 64), torch.rand(9, 6).argsort()[:, :2], torch.rand(9, 2)


@pytest.mark.parametrize("activation", ["gelu", "gelu_pytorch_tanh", "gelu_new", "relu2"])
def test_other_activations(torch, activation):
    theirs, ours = (
        experts_of(new_model(torch, "mixtral", each, hidden_act=activation))
        for each in ("eager", "gemmary")
    )
    operands = routed(torch)
    torch.testing.assert_close(ours(*operands), theirs(*operands))


def test_experts_without_a_gate(torch):
    module, operands = experts_of(new_model(torch, "mixtral", "batched_mm")), routed(torch)
    module.has_gate, module.up_proj = False, torch.nn.Parameter(module.gate_up_proj[:, :32].clone())
    expected = module(*operands)
    module.config._experts_implementation = "gemmary"
    torch.testing.assert_close(module(*operands), expected)


def test_compiled(torch):
    module, operands = experts_of(new_model(torch, "gpt_oss", "gemmary")), routed(torch)
    compiled = torch.compile(module, backend="aot_eager", fullgraph=torch.__version__ >= "2.13")
    assert torch.equal(compiled(*operands), module(*operands))


def test_an_activation_that_is_no_epilogue_is_named(torch):
    module = experts_of(new_model(torch, "mixtral", "gemmary"))
    module.act_fn = torch.nn.Softmax(-1)
    with pytest.raises(OperandError, match=r"MixtralExperts's activation .* uses softmax"):
        module(*routed(torch))


def in_fp8(torch, state):
    """Quantises each expert's layers, and gives what they then stand for."""
    values = dict(state)
    for i, key in enumerate(key for key in values if ".experts." in key):
        scale = 2.0 ** -(i % 4 + 4)
        state[key] = (state[key] / scale).to(torch.float8_e4m3fn)
        state[f"{key}_scale_inv"] = torch.tensor([[scale]], device="cpu")
        values[key] = state[key].bfloat16() * scale
    return values, {"quant_method": "fp8", "weight_block_size": [128, 128]}


def in_mxfp4(torch, state):
    values, levels = dict(state), torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device="cpu")
    for key in (key for key in values if ".experts." in key and key.endswith("proj")):
        groups, k, n = state.pop(key).shape
        codes = torch.randint(16, (groups, n, k // 32, 32), device="cpu")
        powers = torch.randint(-6, -3, codes.shape[:-1], device="cpu")
        state[f"{key}_blocks"] = (codes[..., ::2] | codes[..., 1::2] << 4).to(torch.uint8)
        state[f"{key}_scales"] = (powers + 127).to(torch.uint8)
        blocks = torch.cat([levels, -levels])[codes] * 2.0 ** powers[..., None]
        values[key] = blocks.flatten(2).mT.bfloat16().contiguous()
    return values, {"quant_method": "mxfp4"}


def save_quantised(torch, name, folder):
    """Returns the model that the checkpoint stands for."""
    new_model(torch, name).bfloat16().save_pretrained(folder)
    state = load_file(file := folder / "model.safetensors")
    values, quantization = (in_mxfp4 if name == "gpt_oss" else in_fp8)(torch, state)
    save_file(values, file)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        folder, experts_implementation="eager"
    )
    model = copy.deepcopy(model).to(torch.get_default_device())
    file.unlink()
    save_file(state, file)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"quantization_config": quantization}))
    return model


@pytest.mark.parametrize("name", MODELS)
def test_a_quantised_checkpoint_loads_and_saves_again(device, torch, tmp_path, name):
    theirs = experts_of(save_quantised(torch, name, tmp_path)).double()
    model, (x, ids, weights) = from_pretrained(tmp_path, runs_on=device), routed(torch)
    assert all("bias" in key for key, _ in experts_of(model).named_parameters())
    expected = theirs(x.bfloat16().double(), ids, weights.bfloat16().double())
    found = experts_of(model)(x.bfloat16(), ids, weights.bfloat16())
    torch.testing.assert_close(
        found.double(), expected, rtol=0, atol=expected.abs().max().item() / 64
    )

    model.save_pretrained(tmp_path / "again")
    again = from_pretrained(tmp_path / "again", runs_on=device)
    assert torch.equal(again(ids).logits, model(ids).logits)


@pytest.mark.parametrize(
    ("dropped", "message"),
    [(".3.up_proj", "not all quantised alike"), (".down_proj", "but needs .*'down'")],
)
def test_a_checkpoint_that_lacks_a_weight_is_refused(tmp_path, dropped, message):
    import torch

    save_quantised(torch, "qwen3_moe", tmp_path)
    state = load_file(file := tmp_path / "model.safetensors")
    save_file({key: each.clone() for key, each in state.items() if dropped not in key}, file)
    with pytest.raises(OperandError, match=message):
        from_pretrained(tmp_path, runs_on="emulator")
