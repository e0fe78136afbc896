"""A MkDocs hook that makes the manual's figures of speed from the files that `profile` wrote."""

import math
from typing import Any

from measured import Record, fill, records, table

from gemmary.profiler.report import missing_peers, suite_ratios, weaker_ratios
from gemmary.profiler.workload import problem_of

SUITES = {
    "serving_small": "Ten layers of language models in bf16, on 1 to 128 tokens",
    "serving_middle": "The same layers, on 129 to 1,024 tokens",
    "serving_large": "The same layers, on 1,025 to 6,000 tokens",
    "serving_backward": "Their two backward products, on 129 to 6,000 tokens",
    "serving_fused": "The seven stock fused operations, on 16 to 6,000 tokens",
    "square": "Square 16-bit products, with sides from 1,024 to 8,192",
    "prefill": "Llama-3-8B's layers in bf16, on 512 and 3,000 tokens",
    "decode": "The same layers, on 1, 16 and 128 tokens",
    "deep_k": "A small result from a long sum, as in a weight's gradient",
    "ragged": "Odd sizes, such as a vocabulary of 50,257",
    "batched": "Batches of 32 to 8,192 small 16-bit matrices",
    "fused": "A product with its bias, activation, gate or row sums",
    "f32": "Single precision, without tensor cores",
    "f32_split": "Single precision on tensor cores, at full accuracy (`math: split`)",
    "tf32": "Single precision, rounded for tensor cores (`math: tf32`)",
    "f64": "Double precision",
    "c64": "Single-precision complex numbers, without tensor cores",
    "c64_split": "The same on tensor cores, at full accuracy (`math: split`)",
    "c128": "Double-precision complex numbers",
    "c128_3m": "The same, by three real products instead of four (`math: 3m`)",
    "c32": "Half-precision complex numbers",
    "e4m3": "8-bit floats (fp8)",
    "s8": "8-bit integers (int8)",
    "int4": "Five layers with four-bit weights, under bf16",
    "block_fp8": "Five layers in fp8, with DeepSeek-V3's blocks",
    "rowwise_fp8": "Five layers in fp8, with scales by row and by column",
    "grouped_bf16": "Three models' experts in bf16, on 1 to 4,096 tokens",
    "grouped_block_fp8": "The same in fp8, with DeepSeek-V3's blocks",
    "grouped_wgrad": "Their weights' gradients in bf16, on 4,096 tokens",
    "deepbench_train": "DeepBench's shapes from training",
    "deepbench_server": "DeepBench's shapes from inference on servers",
    "deepbench_device": "DeepBench's shapes from inference on devices",
}
_BANKS = "The compiler's choice of registers leaves the SIMT units waiting on register banks."
_CAUSES = {
    "f32": _BANKS,
    "c64": _BANKS,
}
_TICKS = (0.5, 1, 2, 4, 8)
_FEW_TOKENS = 64


def ratio(suite: str) -> str:
    """One stock suite's geometric mean."""
    return f"{suite_ratios(records('serving') + records('headline'))[suite][0]:.2f}"


def suites(name: str) -> str:
    """A table of each suite's ratios, and how they were measured."""
    measured = records(name)
    rows = [
        [f"`{suite}`<br>{SUITES[suite]}", f"**{mean:.2f}**", f"{min(ratios):.2f}", total]
        for suite, (mean, ratios, total) in suite_ratios(measured).items()
    ]
    source = "{device}, with a driver for {driver}, by `{command}`".format(**measured[0])
    notes = [f"[These times](data/{name}.csv) were measured on an {source}."]
    for suite, (easier, stronger) in weaker_ratios(measured).items():
        without = " and ".join(f"`{peer}`" for peer in stronger)
        notes.append(f"Without {without}, `{suite}` has a ratio of {easier:.2f}.")
    for suite, peers in missing_peers(measured).items():
        notes += (f"`{peer}` did not run on {n} of `{suite}`'s rows." for peer, n in peers.items())
    return f"{table(['Suite', 'Ratio', 'Worst', 'Problems'], rows)}\n\n{' '.join(notes)}"


def by_tokens(name: str) -> str:
    """A table of each suite's ratio on few tokens, and on many."""
    sides = [
        suite_ratios(each for each in records(name) if (int(each["m"]) <= _FEW_TOKENS) == is_few)
        for is_few in (True, False)
    ]
    rows = [[f"`{suite}`", *(f"{side[suite][0]:.2f}" for side in sides)] for suite in sides[0]]
    return table(["Suite", f"Up to {_FEW_TOKENS} tokens", "Above"], rows)


def plot(name: str) -> str:
    """A line for each suite, with a dot for each problem. As HTML, it fits any screen and theme."""

    def at(value: float) -> str:
        share = math.log(value / _TICKS[0]) / math.log(_TICKS[-1] / _TICKS[0])
        return f'style="left: {share:.1%}"'

    def dot(record: Record) -> str:
        value, kind = float(record["ratio"]), "loss" if _loses(record) else "win"
        return f'<i class="{kind}" {at(value)} title="{problem_of(record)}: {value:.2f}"></i>'

    measured = [each for each in records(name) if each["ratio"]]
    axis = "<span></span><div>{}</div>".format("".join(f"<b {at(t)}>{t}</b>" for t in _TICKS))
    lines = [
        f'<span>{suite}</span><div class="line"><u {at(1)}></u>'
        f"{''.join(dot(each) for each in measured if each['suite'] == suite)}</div>"
        for suite in suite_ratios(measured)
    ]
    label = 'role="img" aria-label="The ratio of every problem, by suite" data-search-exclude'
    return f'<div class="ratios" {label}>{axis}{"".join(lines)}{axis}</div>'


def losses(name: str) -> str:
    """A table of every problem on which a peer is faster, worst first, and the causes known."""
    lost = sorted(filter(_loses, records(name)), key=lambda each: float(each["ratio"]))
    rows = [
        [f"`{each['suite']}`", problem_of(each), f"{float(each['ratio']):.2f}"] for each in lost
    ]
    causes: dict[str, list[str]] = {}
    for suite in dict.fromkeys(each["suite"] for each in lost if each["suite"] in _CAUSES):
        causes.setdefault(_CAUSES[suite], []).append(f"`{suite}`")
    notes = "\n".join(f"- {' and '.join(names)}: {cause}" for cause, names in causes.items())
    return f"{table(['Suite', 'Problem', 'Ratio'], rows, words=2)}\n\n{notes}"


def _loses(record: Record) -> bool:
    """Whether its ratio is below 1 as it is printed."""
    return bool(record["ratio"]) and round(float(record["ratio"]), 2) < 1


def on_page_markdown(markdown: str, **_: Any) -> str:
    makers = ratio, suites, by_tokens, plot, losses
    return fill(markdown, {each.__name__: each for each in makers})
