"""How a product is cut into groups. csrc_templates/grouping/ has the device's side."""

from dataclasses import replace

from gemmary.bundle.records import INDICES, Variant, is_paired
from gemmary.catalog.launches.groups import STRETCHES
from gemmary.catalog.launches.parameters import Field
from gemmary.catalog.rejection import Unsuited, require
from gemmary.hardware.elements import ELEMENTS
from gemmary.hardware.layouts import LAYOUTS

_OFFSETS, _GATHER, _SCATTER = (Field(name, "indices", name) for name in INDICES)


class Grouping:
    """No groups. The others override what differs."""

    header = "grouping/ungrouped"
    scheduler = ""
    """The header that turns the tiles that are dealt out into a group's."""
    box_sources, iterators = "mainloop/box_sources", "mainloop/tile_iterators"
    """What finds a job's operands, on Hopper and elsewhere."""
    splits: tuple[str, ...] = ("parallel", "none", "serial", "cluster", "stream")
    """The split-K modes that it takes. Presets have the first."""
    fields: tuple[Field, ...] = ()
    """What it adds to a product's parameters."""
    has_ragged_rows = False
    """Whether only the device knows where a tile's rows start, and how many it has."""

    def laid_out(self, variant: Variant) -> Variant:
        """With the layouts in which its kernels read A and B. A call's others are repacked."""
        return variant

    def check_variant(self, variant: Variant) -> None:
        pass

    def check_warpgroup(self, variant: Variant, is_a_k_major: bool, ranges: int) -> None:
        """For an A that wgmma needs to lie so, and a B of that many ranges."""


class Groups(Grouping):
    """What both ways of cutting have in common."""

    iterators = "mainloop/gathering_iterators"

    def check_variant(self, variant: Variant) -> None:
        for field in ("layout_a", "layout_b", "layout_d"):
            is_plain = LAYOUTS[getattr(variant, field)].interleave == 1
            rule = "a grouped product's matrices are row- or column-major"
            require(is_plain, field, rule, f"Try {field}: row")


class GroupsOfRows(Groups):
    """Each group has some rows of A and of D, and a B of its own."""

    header, scheduler = "grouping/groups_of_rows", "scheduler/grouped_rows"
    box_sources = "mainloop/grouped_rows_sources"
    splits = ("none", "cluster")
    fields = (STRETCHES, _GATHER, _SCATTER)
    has_ragged_rows = True

    def laid_out(self, variant: Variant) -> Variant:
        return replace(variant, layout_a=variant.layout_a.replace("col", "row"))

    def check_warpgroup(self, variant: Variant, is_a_k_major: bool, ranges: int) -> None:
        if not is_a_k_major or is_paired(variant):
            raise Unsuited("mainloop", "warp_specialized has no complex or split grouped products")


class GroupsOfK(Groups):
    """Each group has some of K, and a D of its own."""

    header, scheduler = "grouping/groups_of_k", "scheduler/grouped_k"
    box_sources = "mainloop/grouped_k_sources"
    splits = ("none",)
    fields = (_OFFSETS, _GATHER, _SCATTER)

    def laid_out(self, variant: Variant) -> Variant:
        a, b = variant.layout_a.replace("row", "col"), variant.layout_b.replace("col", "row")
        return replace(variant, layout_a=a, layout_b=b)

    def check_variant(self, variant: Variant) -> None:
        super().check_variant(variant)
        rule = "groups can cut K only where no scales or packed bytes lie along it"
        require(can_cut_k(variant), "cuts", rule, "Try cuts: rows")

    def check_warpgroup(self, variant: Variant, is_a_k_major: bool, ranges: int) -> None:
        if is_a_k_major or ELEMENTS[variant.element].part or ranges > 1:
            rule = "warp_specialized cuts K only for straight 16-bit floats, and a B of one range"
            raise Unsuited("mainloop", rule)


def can_cut_k(variant: Variant) -> bool:
    is_packed = ELEMENTS[variant.element].per_byte > 1
    return not (is_packed or variant.scale_a or variant.scale_b)


_GROUPINGS = {None: Grouping(), "rows": GroupsOfRows(), "k": GroupsOfK()}


def grouping_of(variant: Variant) -> Grouping:
    return _GROUPINGS[variant.cuts]
