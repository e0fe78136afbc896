"""The programs in examples/ run, and say what they should."""

import subprocess
import sys

import pytest

from support import ROOT

pytestmark = pytest.mark.slow


def test_the_feed_forward_example(tmp_path):
    torch = pytest.importorskip("torch")
    shapes = {"x": (9, 64), "weight": (72, 64), "bias": (72,)}
    torch.manual_seed(0)
    torch.save(
        {name: torch.randn(shape).half() for name, shape in shapes.items()}, tmp_path / "layer"
    )
    options = ["--device", "emulator", "--layer", tmp_path / "layer"]
    command = [sys.executable, ROOT / "examples/feed_forward.py", *options]
    assert b"9 tokens through a 64 by 72 layer" in subprocess.check_output(command)


@pytest.mark.parametrize(
    ("example", "needs", "said"),
    [
        ("beamformer", "numpy", "[-20, 35] degrees"),
        ("gram_matrix", "sklearn", "569 samples"),
        ("k_means", "sklearn", "1797 of 1797 digits"),
        ("llama_layer", "transformers", "from transformers in f32"),
        ("train_digits", "sklearn", "unseen digits"),
    ],
)
def test_the_examples_that_check_themselves(example, needs, said, device):
    pytest.importorskip(needs)
    command = [sys.executable, ROOT / f"examples/{example}.py", "--device", device]
    assert said in subprocess.check_output(command, text=True)


def test_the_pretrained_model_keeps_its_embeddings():
    pytest.importorskip("transformers")
    command = [sys.executable, ROOT / "examples/sentence_embeddings.py", "--device", "emulator"]
    assert "37 layers swapped" in subprocess.check_output(command, text=True)
