"""What each split-K mode adds to a product's launches. csrc_templates/split/ has the device's side.

They may use the variables `tiles`, which counts the product's, and `steps`, which counts K's.
"""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from gemmary.bundle.expressions import Expression
from gemmary.catalog.launches.parameters import Field
from gemmary.catalog.launches.product import Product
from gemmary.catalog.launches.tensors import Tensor, choice
from gemmary.catalog.launches.tiling import Tiling
from gemmary.catalog.launches.writer import Writer, blocks_for_warps

_ANY_SLICES, _MOST_CLUSTER_SLICES = 2**31, 8
_LEAST_STEPS_IN_A_SHARE = 4
_RESIDENT_REDUCING_WARPS = 32

UNEVEN_LINES = Field("uneven_lines", "address", "@uneven_lines", "s32")
"""The count of the lines that residues do not suit."""
FIRST_K = Field("first_k", "count")
"""Where a panel starts."""


class Cut(NamedTuple):
    """How a product's launch shares out K."""

    tensors: Mapping[str, Tensor]
    slots: tuple[Expression, Expression]
    """How many partials there are of a column's reduction, and of a row's."""
    slices: Expression = "1"
    streamed_tiles: Expression = "0"
    jobs: Expression = "tiles"
    cooperates: Expression = "0"
    """Whether jobs wait for one another, so that each needs a block of its own."""
    cluster_blocks: Expression | None = None


class Split:
    """No split: one block takes all of a tile's K. The others override what differs."""

    traits: ClassVar[Mapping[str, Any]] = {}

    def fields(self, sum_element: str) -> tuple[Field, ...]:
        """What it adds to the product's parameters."""
        return ()

    def cut(self, writer: Writer, product: Product) -> Cut:
        """Writes all that comes before the product's launch."""
        return Cut({}, product.slots)

    def finish(self, writer: Writer, product: Product, tensors: Mapping[str, Tensor]) -> None:
        """Writes what comes after it."""


class Sliced(Split):
    """K in equal slices, each a job."""

    def cut(self, writer: Writer, product: Product) -> Cut:
        mode = product.tactic.split_k
        writer.note("slices > 1", f"K is cut into $slices slices, by {mode} split-K.")
        return super().cut(writer, product)._replace(slices="slices", jobs="tiles * slices")


class Parallel(Sliced):
    """Each slice stores its partial sums, and a second launch adds them and runs the epilogue."""

    traits: ClassVar[Mapping[str, Any]] = {"most_slices": _ANY_SLICES, "reduces_later": True}

    def fields(self, sum_element: str) -> tuple[Field, ...]:
        return (Field("partials", "matrix", "@partials", sum_element),)

    def cut(self, writer: Writer, product: Product) -> Cut:
        cut, width, sums = super().cut(writer, product), product.strip_width, product.sums
        # Kernels find an element's second sum at half the pitch, so that must stay aligned.
        columns = f"{sums} * round_up(n, 32)" if sums > 1 else "n"
        partials = writer.scratch("sums", "slices > 1", product.sum_bytes, ("slices * m", columns))
        # Strips are as low as lets all of them be in flight at once.
        across = writer.let("strips_across", f"ceil_div(n, {width}) * outer * inner")
        height = "8"
        for lower in (4, 2, 1):
            fits = (
                f"ceil_div(m, {lower}) * {across} <= {_RESIDENT_REDUCING_WARPS} * multiprocessors"
            )
            height = choice(fits, str(lower), height)
        writer.let("piece_rows", height)
        down, along = (
            choice("slices > 1", *each) for each in zip(_strips(product), cut.slots, strict=True)
        )
        return cut._replace(tensors={"@partials": partials}, slots=(down, along))

    def finish(self, writer: Writer, product: Product, tensors: Mapping[str, Tensor]) -> None:
        assert product.reduce is not None
        tiling = Tiling(*_strips(product), slice_count="slices", strip_height="piece_rows")
        # A small D still spreads over the card.
        blocks = f"max({blocks_for_warps(product.reduce)}, min(tile_count, multiprocessors))"
        writer.launch("slices > 1", product.reduce, tensors, ("m", "n", "k"), tiling, blocks)


class Cluster(Sliced):
    """A tile's slices make up a cluster, and add their sums in shared memory."""

    traits: ClassVar[Mapping[str, Any]] = {
        "most_slices": _MOST_CLUSTER_SLICES,
        "reduces_in_cluster": True,
    }

    def cut(self, writer: Writer, product: Product) -> Cut:
        cut = super().cut(writer, product)
        return cut._replace(cooperates="slices > 1", cluster_blocks="slices")


class Serial(Sliced):
    """Each slice adds its sums to those of the one before, through a slot in global memory."""

    traits: ClassVar[Mapping[str, Any]] = {"most_slices": _ANY_SLICES, "reduces_in_turn": True}

    def fields(self, sum_element: str) -> tuple[Field, ...]:
        return _slot_fields(sum_element)

    def cut(self, writer: Writer, product: Product) -> Cut:
        tensors = _slots(writer, product, "slices > 1", slots="tiles", tiles="tiles")
        return super().cut(writer, product)._replace(tensors=tensors, cooperates="slices > 1")


class Stream(Split):
    """Stream-K: workers take even shares of all the steps of some tiles."""

    traits: ClassVar[Mapping[str, Any]] = {
        "most_slices": _ANY_SLICES,
        "balances": True,
        "least_share": _LEAST_STEPS_IN_A_SHARE,
    }

    def fields(self, sum_element: str) -> tuple[Field, ...]:
        return _slot_fields(sum_element)

    def cut(self, writer: Writer, product: Product) -> Cut:
        room = "resident_clusters"
        # The last, unfilled wave goes with a full one, so that few tiles are cut more than once.
        tail = writer.let("tail_tiles", f"min(tiles, tiles % {room} + {room})")
        shares = writer.let("shares", f"min({room}, {tail} * steps // {_LEAST_STEPS_IN_A_SHARE})")
        balances = writer.let(
            "balances", f"slices == 0 and tiles % {room} and {shares} >= min({room}, tiles + 1)"
        )
        streamed = writer.let(
            "streamed", choice("slices > 1", "tiles", choice(balances, tail, "0"))
        )
        workers = choice("slices > 1", "tiles * slices", choice(balances, shares, "0"))
        workers = writer.let("workers", workers)
        writer.note(streamed, "It cuts $streamed tiles into $workers even shares.")
        return (
            super()
            .cut(writer, product)
            ._replace(
                tensors=_slots(writer, product, streamed, slots=f"2 * {workers}", tiles=streamed),
                streamed_tiles=streamed,
                jobs=f"({workers} or tiles)",
                cooperates=streamed,
            )
        )


class Modular(Split):
    """Of a product of residues, which takes a launch for each panel of K. No manifest names it."""

    def fields(self, sum_element: str) -> tuple[Field, ...]:
        return UNEVEN_LINES, FIRST_K


def _strips(product: Product) -> tuple[Expression, Expression]:
    """The rows and columns of the strips in which parallel slices are added up."""
    return "ceil_div(m, piece_rows)", f"ceil_div(n, {product.strip_width})"


def _slot_fields(sum_element: str) -> tuple[Field, ...]:
    slots = Field("slots", "address", "@slots", sum_element)
    return slots, Field("counters", "address", "@counters", "s32")


def _slots(
    writer: Writer, product: Product, condition: Expression, slots: Expression, tiles: Expression
) -> dict[str, Tensor]:
    """Room for that many tiles' partial sums, and counters for the tiles that are shared."""
    blocks = product.tactic.cluster.product()
    slot_bytes = blocks * product.tactic.tile.mn.product() * product.sum_bytes
    # At most one counter for each warp, and one that numbers the blocks.
    counter_bytes = f"4 * (1 + {tiles} * {blocks * product.prototype.program.threads // 32})"
    tensors = {
        "@slots": writer.reserve("slots", condition, f"{slots} * {slot_bytes}"),
        "@counters": writer.reserve("counters", condition, counter_bytes),
    }
    writer.clear(condition, tensors["@counters"], counter_bytes)
    return tensors


SPLITS = {
    "none": Split(),
    "parallel": Parallel(),
    "cluster": Cluster(),
    "serial": Serial(),
    "stream": Stream(),
    "modular": Modular(),
}
