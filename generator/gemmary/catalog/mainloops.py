"""The table of mainloop families, best first."""

from gemmary.catalog.family import Mainloop
from gemmary.catalog.hopper.completions import hopper_completions
from gemmary.catalog.hopper.design import design_warp_specialized
from gemmary.catalog.launches.contracts import register_staged_traits, warp_traits, warpgroup_traits
from gemmary.catalog.portable.completions import portable_completions
from gemmary.catalog.portable.design import design_multistage, design_pipelined
from gemmary.hardware.architectures import Feature

MAINLOOPS = {
    mainloop.name: mainloop
    for mainloop in (
        Mainloop(
            "warp_specialized",
            "ws",
            hopper_completions,
            design_warp_specialized,
            warpgroup_traits,
            needs=frozenset({Feature.TMA, Feature.WGMMA, Feature.CLUSTERS}),
            needs_rule="warp_specialized runs only on sm_90a",
            # wgmma's shape follows from the warp tile.
            names_instruction=False,
        ),
        Mainloop(
            "multistage",
            "ms",
            portable_completions,
            design_multistage,
            warp_traits,
            needs=frozenset({Feature.CP_ASYNC}),
            needs_rule="multistage needs cp.async, from sm_80",
        ),
        Mainloop("pipelined", "pl", portable_completions, design_pipelined, register_staged_traits),
    )
}
