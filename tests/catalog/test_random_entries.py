"""Whatever `check` accepts compiles and is right; the rest is refused with a rule and a remedy."""

import json
import random
import re

import pytest

from gemmary import ManifestError
from gemmary.hardware.elements import ELEMENTS, OPERAND_ELEMENTS
from gemmary.manifest.models import BUILT_IN_EPILOGUES
from support import kernel_error, source_of

SIDES = [8, 16, 32, 32, 64, 64, 64, 96, 128, 128, 256]
LAYOUTS = ["row", "col"] * 4 + ["col_interleaved32", "row_interleaved8", "row_interleaved64"]
OPERATION_FIELDS = {
    "element_b": ["s8", "u8", "f16", "u4", "e5m2"],
    "accumulator": ["f16", "f32"],
    "output": ["f16", "bf16", "f32", "f64", "s8", "u8", "e4m3", "s32"],
    "layout_a": LAYOUTS,
    "layout_d": LAYOUTS,
    "math": ["tf32", "and_popc", "split", "3m"],
    "epilogue": list(BUILT_IN_EPILOGUES),
}
KERNEL_FIELDS = {
    "arch": ["sm_70", "sm_75", "sm_80", "sm_86", "sm_89", "sm_90a"],
    "op_class": ["tensorop", "simt", "wmma"],
    "mainloop": ["pipelined", "multistage", "warp_specialized"],
    "instruction": ["8x8x4", "16x8x8", "16x8x16", "8x8x16", "16x8x32", "1x1x1"],
    "cluster": ["2x1", "1x2", "3x1"],
    "stages": [1, 2, 3, 5, 30],
    "alignment": [1, 2, 3, 4, 8, 16],
    "partitions_k": [1, 2, 3, 4],
    "swizzle": ["identity", "horizontal", "grouped"],
    "split_k": ["serial", "parallel", "cluster", "stream"],
    "store": ["staged", "direct"],
}


def draw(generator):
    def some(fields):
        return {name: generator.choice(v) for name, v in fields.items() if generator.random() < 0.3}

    entry = some(KERNEL_FIELDS)
    for name, chance in (("tile", 0.8), ("warp_tile", 0.2)):
        if generator.random() < chance:
            entry[name] = "x".join(map(str, generator.choices(SIDES, k=3)))
    element = generator.choice(["f16"] * 4 + [*OPERAND_ELEMENTS])
    fields = {"element": element, "layout_b": generator.choice(LAYOUTS), **some(OPERATION_FIELDS)}
    if ELEMENTS[element].part:
        fields.pop("epilogue", None)
    return fields | {"kernels": [entry]}


def mend(operation, mistake):
    """Does as the remedy says."""
    assert mistake.line == 2 and mistake.rule
    changes = dict(re.findall(r"(\w+): (\w+)", mistake.remedy))
    assert changes, mistake
    for name, value in changes.items():
        is_operations = name in (*OPERATION_FIELDS, "element", "layout_b")
        (operation if is_operations else operation["kernels"][0])[name] = value


def accepted(seed):
    operation = draw(random.Random(seed))
    # A remedy mends the operation's fields one at a time, and then a whole kernel entry at once.
    for _ in range(len(OPERATION_FIELDS) + 2):
        try:
            return source_of(json.dumps(operation))
        except ManifestError as refusal:
            mend(operation, refusal.mistakes[0])
    pytest.fail(f"The remedies did not mend {operation}")


def test_remedies_always_lead_to_a_kernel():
    assert all(len(accepted(seed).kernels("op", None)) == 1 for seed in range(400))


def parameters():
    for seed in range(160):
        yield pytest.param(seed, "emulator", marks=() if seed < 24 else pytest.mark.exhaustive)
        yield pytest.param(seed, "cuda", marks=pytest.mark.gpu)


@pytest.mark.parametrize(("seed", "where"), list(parameters()))
def test_what_is_accepted_compiles_and_is_right(seed, where):
    source = accepted(seed)
    (kernel,) = source.kernels("op", None)
    slices = 1 if kernel.split_k == "none" else 3
    assert source.cubin(kernel.name, ["sm_90a"])
    assert kernel_error(source, kernel, where, split_k_slices=slices) <= 1
