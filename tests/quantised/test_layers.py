"""Quantised layers in torch, and whole checkpoints in transformers."""

import copy
import gc
import io
import json
import runpy
import weakref

import pytest

import gemmary
from gemmary import OperandError
from support import ROOT

torch = pytest.importorskip("torch")

import gemmary.torch  # noqa: E402
from gemmary.torch import swap_linear_layers  # noqa: E402


def place_of(device):
    return "cuda" if device == "cuda" else "cpu"


def new_model(device, seed=0):
    torch.manual_seed(seed)
    layers = torch.nn.Linear(200, 136), torch.nn.ReLU(), torch.nn.Linear(136, 24, bias=False)
    return torch.nn.Sequential(*layers).to(place_of(device), torch.bfloat16)


def swapped(device, how="u4", seed=0):
    """A quantised model, and torch's own with the same values."""
    model = new_model(device, seed)
    reference = copy.deepcopy(model)
    assert swap_linear_layers(model, device, quantize=how) == 2
    for index in (0, 2):
        reference[index].weight.data = model[index].weight.dequantize().T.bfloat16()
    return model, reference


def tokens(device, *rows):
    values = torch.randn(*rows, 200, generator=torch.Generator().manual_seed(1))
    return values.to(place_of(device), torch.bfloat16)


def assert_close(actual, expected):
    """To a few roundings of bf16, at the size of the largest."""
    torch.testing.assert_close(actual, expected, rtol=0, atol=2**-6 * expected.abs().max().item())


def test_the_layers_free_their_weights_and_pass_gradients_on(device):
    model = new_model(device)
    old = weakref.ref(model[0].weight)
    swap_linear_layers(model, device, quantize="u4")
    gc.collect()
    assert old() is None
    assert [name for name, _ in model.named_parameters()] == ["0.bias"]
    assert (model[0].weight.block, model[0].weight.zero_points.shape) == ((128, 1), (2, 136))

    gradients = []
    for each in swapped(device):
        x = tokens(device, 2, 3).requires_grad_()
        (y := each(x)).square().sum().backward()
        gradients.append((y, x.grad, each[0].bias.grad))
    for actual, expected in zip(*gradients, strict=True):
        assert_close(actual, expected)


def test_gradients_pass_through_an_epilogue_and_two_quantised_halves(device):
    x = tokens(device, 5).requires_grad_()
    halves = [gemmary.quantize(tokens(device, 40).T * s, "u4", device=device) for s in (0.1, -0.2)]
    d = gemmary.matmul(x, tuple(halves), epilogue="silu(acc_left) * acc_right", device=device)
    gate, up = (x.float() @ each.dequantize() for each in halves)
    expected = torch.nn.functional.silu(gate) * up
    assert_close(d.float(), expected)
    assert_close(*(torch.autograd.grad(each.sum(), x)[0] for each in (d, expected)))


def test_a_state_dict_or_a_pickle_restores_it_and_a_cast_leaves_it_alone(device):
    (model, _), (other, _) = swapped(device), swapped(device, {"element": "nf4"}, seed=1)
    expected, state = model(x := tokens(device, 3)), model.state_dict()
    assert state["0.codes"].shape == (200, 136) and state["0.codes"].max() == 15
    other.load_state_dict(state)
    torch.save(model, file := io.BytesIO())
    unpickled = torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    for each in (other, unpickled, copy.deepcopy(model)):
        assert torch.equal(each(x), expected)
    assert torch.equal(model.half().float()[2].weight.scales, state["2.scales"])

    with pytest.raises(RuntimeError, match=r'Missing key.*"0.codes"'):
        model.load_state_dict(new_model(device).state_dict())
    with pytest.raises(RuntimeError, match=r"2.codes: .*the layer's must be \(136, 24\)"):
        model.load_state_dict(state | {f"2.{k[2:]}": v for k, v in state.items() if k[0] == "0"})


def test_a_weight_with_one_scale_survives_a_state_dict():
    model, _ = swapped("emulator", {"element": "s8", "block": "per_tensor"})
    expected = model(x := tokens("emulator", 3))
    model.load_state_dict(model.state_dict())
    assert torch.equal(model(x), expected)


def test_it_compiles_whole_for_any_number_of_tokens(device):
    model, _ = swapped(device)
    torch.compiler.reset()
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    for rows in (3, 9):
        x = tokens(device, rows).requires_grad_()
        results = [(y := each(x), torch.autograd.grad(y.sum(), x)[0]) for each in (compiled, model)]
        torch.testing.assert_close(*results, rtol=0, atol=0)


def test_activations_are_quantised_inside_a_compiled_function(device):
    w = gemmary.quantize(tokens(device, 40).T, "e4m3", device=device)

    def layer(x):
        codes = gemmary.quantize(x, "e4m3", block=(1, 128), device=device)
        return gemmary.matmul(codes, w, device=device)

    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    for rows in (3, 9):
        assert torch.equal(compiled(x := tokens(device, 2, rows)), layer(x))


@pytest.mark.gpu
def test_a_graph_replays_it_even_after_new_weights_are_loaded():
    (model, _), (other, _) = swapped("cuda"), swapped("cuda", seed=1)
    gemmary.torch.prepare(model, max_m=8)
    x, graph = tokens("cuda", 3), torch.cuda.CUDAGraph()
    with torch.no_grad(), torch.cuda.graph(graph):
        y = model(x)
    model.load_state_dict(other.state_dict())
    graph.replay()
    assert torch.equal(y, other(x))


def test_torchs_encoder_calls_its_quantised_layers_in_inference():
    layer = torch.nn.TransformerEncoderLayer(64, 2, 96, dropout=0, batch_first=True)
    encoder, x = torch.nn.TransformerEncoder(layer, 1).bfloat16(), torch.randn(2, 3, 64).bfloat16()
    swap_linear_layers(encoder, "emulator", quantize="s8")
    mask = torch.tensor([[False, False, True], [False] * 3])
    in_training = encoder(x, src_key_padding_mask=mask)
    with torch.no_grad():
        assert_close(encoder.eval()(x, src_key_padding_mask=mask), in_training)


def test_a_model_in_f32_runs_under_autocast_and_otherwise_says_why_not(device):
    model, x = new_model(device).float(), tokens(device, 3)
    swap_linear_layers(model, device, quantize={"element": "s8", "block": (64, 1)})
    with torch.autocast(place_of(device), torch.bfloat16):
        gemmary.torch.prepare(model, max_m=4)
        assert_close(model(x.float()), new_model(device)(x))
    with pytest.raises(OperandError, match="under f16 or bf16"):
        model(x.float())


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("u5", "not an element of codes"),
        ({"block": (64, 1)}, "It takes an element"),
        ({"element": "s8", "block": (1, 16)}, "are an activation's"),
    ],
)
def test_a_swap_that_is_refused_loses_no_weight(how, message):
    model = new_model("emulator")
    with pytest.raises(OperandError, match=message):
        swap_linear_layers(model, "emulator", quantize=how)
    torch.testing.assert_close(model.state_dict(), new_model("emulator").state_dict())


@pytest.fixture
def llama():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 64, "intermediate_size": 144, "vocab_size": 50, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(**sizes, num_attention_heads=2, tie_word_embeddings=True)
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def test_from_pretrained_reads_what_save_pretrained_wrote(llama, device, tmp_path):
    from gemmary.transformers import from_pretrained

    swap_linear_layers(llama.to(place_of(device)), device, quantize="u4")
    llama.save_pretrained(tmp_path)
    loaded, ids = (
        from_pretrained(tmp_path, runs_on=device),
        torch.arange(5)[None].to(place_of(device)),
    )
    assert torch.equal(loaded(ids).logits, llama(ids).logits)
    assert loaded.get_memory_footprint() == llama.get_memory_footprint()


def test_the_example_quantises_saves_and_loads(llama, device, capsys):
    quantise = runpy.run_path(ROOT / "examples/quantise_model.py")["quantise"]
    with torch.no_grad():
        quantise(llama.to(place := place_of(device)), torch.arange(9)[None].to(place), device, "u4")
    assert "With 7 layers in u4" in capsys.readouterr().out


def test_from_pretrained_reads_another_librarys_checkpoint(llama, device, tmp_path):
    from safetensors.torch import save_file

    from gemmary.transformers import from_pretrained

    llama.save_pretrained(tmp_path)
    state = {
        name: each.clone() for name, each in llama.state_dict().items() if "lm_head" not in name
    }
    for name in [name for name in state if name.endswith("proj.weight")]:
        state[name] = (state[name] * 256).to(torch.float8_e4m3fn)
        state[f"{name}_scale_inv"] = torch.full(
            [-(-side // 128) for side in state[name].shape], 2.0**-8
        )
        llama.get_parameter(name).data = state[name].bfloat16() / 256
    save_file(state, tmp_path / "model.safetensors")
    with pytest.raises(OperandError, match=r"q_proj: .* no quantization_config"):
        from_pretrained(tmp_path, runs_on=device)

    config = json.loads((tmp_path / "config.json").read_text())
    config["quantization_config"] = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    loaded, ids = from_pretrained(tmp_path, runs_on=device), torch.arange(5)[None]
    assert loaded.model.layers[0].mlp.up_proj.weight.element == "e4m3"
    assert_close(loaded(ids.to(place_of(device))).logits.cpu(), llama(ids).logits)

    for changes, message in [
        ({"model.embed_tokens.weight": torch.zeros(50, 64).to(torch.int8)}, "belongs to no linear"),
        ({"model.norm.weight": None}, "has no tensor for model.norm.weight"),
    ]:
        save_file(
            {k: v for k, v in (state | changes).items() if v is not None},
            tmp_path / "model.safetensors",
        )
        with pytest.raises(OperandError, match=message):
            from_pretrained(tmp_path, runs_on=device)
