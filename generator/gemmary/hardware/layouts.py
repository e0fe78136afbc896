"""How a matrix lies in memory."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Layout:
    """One value of `layout_a`, `layout_b` or `layout_d`."""

    name: str
    code: str
    """Its spelling in kernel names."""
    along_rows: bool
    """Whether neighbours in memory are neighbours in a row."""
    interleave: int
    """Such neighbours come in runs of this many; 1 when they go on to the matrix's edge."""


_INTERLEAVES = (4, 8, 16, 32, 64)

LAYOUTS = {
    layout.name: layout
    for layout in (
        Layout("row", "r", True, 1),
        Layout("col", "c", False, 1),
        # As in CUTLASS: the name says how the runs lie, and each run goes across that.
        *(Layout(f"row_interleaved{n}", f"r{n}", False, n) for n in _INTERLEAVES),
        *(Layout(f"col_interleaved{n}", f"c{n}", True, n) for n in _INTERLEAVES),
    )
}
