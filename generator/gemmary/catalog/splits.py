"""What each split-K mode asks of a kernel, whatever its mainloop."""

from gemmary.catalog.design import Choices
from gemmary.catalog.rejection import require
from gemmary.hardware.architectures import Architecture
from gemmary.hardware.coords import MatrixCoord


def checked_split(choices: Choices, arch: Architecture) -> str:
    split: str = choices.get("split_k", "none")
    if split in ("serial", "cluster"):
        alone = choices.get("cluster", MatrixCoord(1, 1)).product() == 1
        require(alone, "split_k", f"with {split} split-K, blocks cannot also share their loads")
    if split == "cluster":
        require(arch.includes("sm_90a"), "split_k", "clusters need sm_90a or newer")
    return split


def split_parts(split: str) -> dict[str, str]:
    return {
        "scheduler": "scheduler/stream_k" if split == "stream" else "scheduler/round_robin",
        "split": "split/no_split" if split == "none" else f"split/{split}_split",
    }
