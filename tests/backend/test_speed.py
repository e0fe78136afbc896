"""What a GPU would leave to torch. The emulator stands in for one, so nothing here is timed."""

import pytest

torch = pytest.importorskip("torch")

pytestmark = pytest.mark.parametrize("device", ["emulator"])


@pytest.fixture
def derived(compiled, report, tmp_path, monkeypatch):
    """Gives the report and the manifest of a function, which is not run."""

    def stop(*_, **__):
        raise InterruptedError

    def derived(function, *shapes, dtype=torch.bfloat16, **options):
        file = tmp_path / "derived.yaml"
        with pytest.raises(Exception, match="InterruptedError"):
            compiled(function, manifest=file, **options)(
                *(torch.empty(s, dtype=dtype) for s in shapes)
            )
        return report() + (file.read_text() if file.exists() else "")

    monkeypatch.setattr("gemmary.backend.options.Options.has_speed", True)
    monkeypatch.setattr("gemmary.backend.compiling.preparation_for", stop)
    return derived


def product(x, w):
    return x @ w.T


def test_an_untimed_card_is_left_to_torch(derived):
    text = derived(product, (8, 8), (8, 8), device="emulator:sm_80")
    assert "not chosen by timing on the sm_80" in text


def test_f32_is_taken_only_where_splitting_it_wins(derived, request):
    assert "math: split" in derived(product, *[(1024, 1024)] * 2, dtype=torch.float32)
    assert "under 1024" in derived(product, (9, 1024), (1024, 1024), dtype=torch.float32)
    torch.set_float32_matmul_precision("high")
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    assert "faster in tf32" in derived(product, *[(2048, 1024)] * 2, dtype=torch.float32)


def test_an_epilogue_that_outlasts_its_product_is_left(derived):
    def function(x, w):
        return (x @ w.T).sin().erf().cos().log1p()

    assert "by the cost model" in derived(function, (4801, 256), (3072, 256))


def test_a_residual_that_lasts_is_worth_more_than_one_that_a_norm_ends(derived):
    def block(x, w, residual):
        return torch.nn.functional.layer_norm(total := x @ w.T + residual, (768,)), total

    def norms_after(x, w, residual):
        return block(x, w, residual)[0]

    def norms_before(x, w, residual):
        normed, total = block(x, w, residual)
        return normed @ w.T + total

    shapes = (12017, 768), (768, 768), (12017, 768)
    assert "residual" not in derived(norms_after, *shapes)
    assert "residual" not in derived(norms_after, (3201, 3072), (768, 3072), (3201, 768))
    assert "runs 2, for the model's own code\n    d = acc + residual" in derived(
        norms_before, *shapes
    )


@pytest.mark.parametrize("tokens", [1, 333, 4801])
def test_berts_gelu_and_llamas_gate_are_taken(tokens, derived):
    def function(x, w, b, y, gate, up):
        linear, gelu, silu = (getattr(torch.nn.functional, n) for n in ("linear", "gelu", "silu"))
        return gelu(linear(x, w, b)), silu(y @ gate.T) * (y @ up.T)

    shapes = (tokens, 768), (3072, 768), 3072, (tokens, 4096), *[(14336, 4096)] * 2
    text = derived(function, *shapes)
    assert "d: gelu(acc + bias)" in text and "d: silu(acc_left) * acc_right" in text
