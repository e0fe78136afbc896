"""What the benchmarks that race eager torch and `torch.compile` have in common."""

import statistics
from collections.abc import Callable, Mapping
from typing import Any

import torch

LLAMA_3_8B = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
}
MODES = ("default", "max-autotune-no-cudagraphs")
ROUNDS, CALLS = 15, 5

Call = Callable[[], Any]


def print_times(
    title: str, calls: Mapping[str, Call], timer: Callable[[list[Call]], list[float]]
) -> None:
    """Prints each one's microseconds and memory. The first is gemmary's, and the rest are peers."""
    for call in calls.values():
        call()
    mebibytes = [peak_memory(call) / 2**20 for call in calls.values()]
    times = timer(list(calls.values()))
    print(f"{title}: {min(times[1:]) / times[0]:.3f} times the fastest peer")
    for name, time, memory in zip(calls, times, mebibytes, strict=True):
        print(f"  {name:28}{time:9.1f} us{memory:9.1f} MiB")


def time_calls(calls: list[Call]) -> list[float]:
    """They take turns, so that a card that is heating up slows them all alike."""

    def microseconds(call: Call) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        call()
        start.record()
        for _ in range(CALLS):
            call()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1000 / CALLS

    rounds = [list(map(microseconds, calls)) for _ in range(ROUNDS)]
    return list(map(statistics.median, zip(*rounds, strict=True)))


def peak_memory(call: Call) -> int:
    """The bytes that it allocates, beyond its inputs."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return int(torch.cuda.max_memory_allocated() - before)
