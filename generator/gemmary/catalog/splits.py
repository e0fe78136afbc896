"""What each split-K mode asks of a kernel, whatever its mainloop."""

from gemmary.catalog.choices import Request
from gemmary.catalog.groupings import grouping_of
from gemmary.catalog.rejection import require
from gemmary.catalog.triangles import FOLDED, skips_tiles
from gemmary.hardware.architectures import Architecture, Feature

WRAPPING = "scheduler/wrapping"


def checked_split(request: Request, arch: Architecture) -> str:
    """The split-K mode, once it is known to suit the other choices and the architecture."""
    choices, modes = request.choices, grouping_of(request.variant).splits
    split = choices.split_k or "none"
    rule = f"where groups cut {request.variant.cuts}, it is {' or '.join(modes)}"
    require(split in modes, "split_k", rule)
    if split in ("serial", "cluster"):
        rule = f"with {split} split-K, blocks cannot also share their loads"
        require(not choices.shares_loads, "split_k", rule)
    if split == "cluster":
        require(arch.has(Feature.CLUSTERS), "split_k", "clusters need sm_90a or newer")
    return split


def split_components(split: str, request: Request) -> dict[str, str]:
    """The headers of the mode's split, the grouping, and the scheduler for both, by role."""
    grouping = grouping_of(request.variant)
    jobs = "scheduler/stream_k" if split == "stream" else "scheduler/round_robin"
    outer = grouping.scheduler or (WRAPPING if request.epilogue.only_reduces else "")
    outer = FOLDED if skips_tiles(request.variant, request.epilogue) else outer
    return {
        **({"jobs": jobs, "scheduler": outer} if outer else {"scheduler": jobs}),
        "grouping": grouping.header,
        "split": "split/no_split" if split == "none" else f"split/{split}_split",
    }
