"""What each split-K mode asks of a kernel, whatever its mainloop."""

from gemmary.catalog.choices import Choices
from gemmary.catalog.rejection import require
from gemmary.epilogue.tree import Epilogue
from gemmary.hardware.architectures import Architecture, Feature


def checked_split(choices: Choices, arch: Architecture) -> str:
    """The split-K mode, once it is known to suit the other choices and the architecture."""
    split = choices.split_k or "none"
    if split in ("serial", "cluster"):
        rule = f"with {split} split-K, blocks cannot also share their loads"
        require(not choices.shares_loads, "split_k", rule)
    if split == "cluster":
        require(arch.has(Feature.CLUSTERS), "split_k", "clusters need sm_90a or newer")
    return split


def split_components(split: str, epilogue: Epilogue) -> dict[str, str]:
    """The headers of the mode's split, and of the scheduler that goes with it, by role."""
    jobs = "scheduler/stream_k" if split == "stream" else "scheduler/round_robin"
    wrapped = {"jobs": jobs, "scheduler": "scheduler/wrapping"}
    return {
        **(wrapped if epilogue.only_reduces else {"scheduler": jobs}),
        "split": "split/no_split" if split == "none" else f"split/{split}_split",
    }
