"""AWQ's version GEMM, whose codes and zero points are both packed along N."""

from typing import Any

from gemmary.errors import unsupported
from gemmary.runtime.checkpoints.layer import FLOATS, WORDS, Form, Layer, blocks_of
from gemmary.runtime.checkpoints.packing import unpacked
from gemmary.runtime.checkpoints.settings import (
    Config,
    choice,
    group_block,
    refuse_rotation,
    setting,
    spelled_twice,
)


def read(layer: Layer, config: Config) -> Form:
    refuse_rotation(config, "rotation")
    spelled_twice(config, ("version", "format"), ("gemm",))
    # The other backends only name a kernel to run.
    if setting(config, "backend") == "llm-awq":
        raise unsupported("backend is llm-awq, whose layout is not supported.")
    choice(config, "bits", (4,))
    choice(config, "zero_point", (True,), True)
    block, codes = group_block(config), _columns(layer.matrices("qweight", WORDS))
    *rows, n = blocks_of(codes, block)
    return {
        "codes": codes,
        "scales": layer.take("scales", FLOATS, (*rows, n)),
        "element": "u4",
        "block": block,
        "zero_points": _columns(layer.take("qzeros", WORDS, (*rows, n // 8))),
    }


def _columns(words: Any) -> Any:
    """A word has its four even columns, and then its four odd ones."""
    nibbles = unpacked(words, 4)
    return nibbles.reshape(*words.shape, 2, 4).swapaxes(-1, -2).reshape(nibbles.shape)
