"""A product's own launch: its tiles, its slices of K, and the launch that adds those up."""

from gemmary.bundle.expressions import Expression
from gemmary.catalog.launches.folding import folded
from gemmary.catalog.launches.grids import CUTS, cut_side
from gemmary.catalog.launches.groups import TileRows
from gemmary.catalog.launches.product import Product
from gemmary.catalog.launches.splits import SPLITS, Cut
from gemmary.catalog.launches.tensors import Tensor
from gemmary.catalog.launches.tiling import Tiling
from gemmary.catalog.launches.wrapping import WRAP, unwrapped, wrapped
from gemmary.catalog.launches.writer import Writer
from gemmary.hardware.coords import MatrixCoord

# In tiles. It keeps scheduler/grouped_rows.cuh's arithmetic within 32 bits.
_TALLEST_STRETCH = 1024


def write_multiplying(
    writer: Writer, product: Product, tensors: dict[str, Tensor], spacing: Expression = "0"
) -> None:
    """Adds its own scratch memory to the `tensors`. B's ranges start `spacing` columns apart."""
    split, groups = SPLITS[product.tactic.split_k], product.groups
    height = _lay_tiles(writer, product)
    if product.row_unit < product.tactic.tile.m:
        tensors["a"] = tensors["a"]._replace(box_rows=height)
    writer.let("tiles", " * ".join(("period_down", "period_across", *groups.batch)))
    writer.let("steps", f"ceil_div(k, {product.depth})")
    cut = split.cut(writer, product)
    tensors |= cut.tensors
    for number, reduction in enumerate(product.reductions):
        tensors[reduction.partials] = reduction.reserve(writer, number, cut.slots, groups.batch)

    cluster, together = product.tactic.cluster, _stretch_tiles(product)
    groups.begin(
        writer, tensors, TileRows("tiles_down", str(cluster.row * product.tactic.tile.m), together)
    )
    _multiply(writer, product, tensors, cut, spacing, height)
    split.finish(writer, product, tensors)


def _lay_tiles(writer: Writer, product: Product) -> Expression:
    """Defines `tiles_down` and `tiles_across`, which count clusters, and how they make up jobs.

    Returns a block's rows.
    """
    tile, cluster, fit = product.tactic.tile, product.tactic.cluster, product.fit
    fewest, varies = f"ceil_div(m, {tile.m * cluster.row})", product.row_unit < tile.m
    most = product.groups.most_tile_rows(str(tile.m * cluster.row))
    varies = varies and not (most or product.visits)
    writer.let(
        "tiles_down", f"max({fewest}, row_tiles // {cluster.row})" if varies else most or fewest
    )
    writer.let("tiles_across", f"ceil_div({product.sums} * n, {tile.n * cluster.column})")
    shapes = {reduction.shape for reduction in product.reductions}
    variables = wrapped(shapes, cluster) if product.prototype.has(WRAP.name) else unwrapped(cluster)
    width = tile.n // product.sums
    if product.visits:
        variables |= folded(MatrixCoord(tile.m, width) * cluster, product.visits == "lower")
    if fit:
        down, across = f"{cluster.row} * tiles_down", f"{cluster.column} * tiles_across"
        # Tiles that the device lays over groups each have room for all the rows that they can take.
        # A triangle's must be whole too, for the device to know which of them the diagonal crosses.
        rows = f"({down} * {tile.m})" if most or product.visits else "m"
        columns = f"({across} * {width})" if product.visits else "n"
        variables |= cut_side(CUTS[0], rows, down, fit.row_unit, fit.row_granule)
        variables |= cut_side(CUTS[1], columns, across, width, fit.column_granule)
    for name, value in variables.items():
        writer.let(name, value)
    if varies:
        writer.note("m", "Its tiles are fitted to $row_cuts_length rows.")
    return "row_cuts_length" if varies else str(tile.m)


def _multiply(
    writer: Writer,
    product: Product,
    tensors: dict[str, Tensor],
    cut: Cut,
    spacing: Expression,
    height: Expression,
) -> None:
    def reads_once(tensor: Tensor, readers: Expression) -> Expression:
        own = f"(outer == 1 or {tensor.outer_stride}) and (inner == 1 or {tensor.inner_stride})"
        return f"1 if tiles * {cut.slices} <= resident_clusters or {readers} == 1 and {own} else 0"

    blocks, is_ragged = str(product.tactic.cluster.product()), product.variant.cuts == "rows"
    of_b = (
        f"ceil_div(m, inner * {height} * {product.tactic.cluster.row})"
        if is_ragged
        else "tiles_down"
    )
    tiling = Tiling(
        "period_down",
        "period_across",
        *product.groups.batch,
        group_rows="1" if is_ragged else _group_rows(product, height),
        step_count="steps",
        slice_count=cut.slices,
        streamed_count=cut.streamed_tiles,
        range_spacing=spacing,
        reads_a_once=reads_once(tensors["a"], "tiles_across"),
        reads_b_once=reads_once(tensors["b"], of_b),
        blocks_per_job=blocks,
    )
    writer.launch(
        "m and n",
        product.prototype,
        tensors,
        ("m", "n", "k"),
        tiling,
        blocks=f"{cut.jobs} * {blocks}",
        cluster_blocks=cut.cluster_blocks or blocks,
        fits_device=f"not {cut.cooperates}" if product.prototype.program.persistent else "0",
    )


def _group_rows(product: Product, height: Expression) -> Expression:
    """How many rows of tiles are numbered down each column, before the next column."""
    if product.tactic.swizzle != "grouped":
        return "tile_rows" if product.tactic.swizzle == "identity" else "1"
    # The tiles in flight read least when they cover a square of D.
    cluster = product.tactic.cluster
    width = product.tactic.tile.n * cluster.column
    squared = (
        f"{4 * cluster.row} * tile_rows * tile_rows * {height} // (resident_clusters * {width})"
    )
    return f"ceil_div(tile_rows, max(1, (isqrt({squared}) + 1) // 2))"


def _stretch_tiles(product: Product) -> Expression:
    """The same, at most, within a group of rows. The stretches of a taller one come out even."""
    (tile, cluster), swizzle = (product.tactic.tile, product.tactic.cluster), product.tactic.swizzle
    if swizzle != "grouped":
        return str(_TALLEST_STRETCH) if swizzle == "identity" else "1"
    squared = f"2 * resident_clusters * {tile.n * cluster.column} // {tile.m * cluster.row}"
    return f"max(1, min(isqrt({squared}), {_TALLEST_STRETCH}))"
