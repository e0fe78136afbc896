"""How a matrix lies in memory."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Layout:
    name: str
    code: str
    """Its spelling in kernel names."""
    along_rows: bool
    """Whether neighbours in memory are neighbours in a row."""
    interleave: int
    """Such neighbours come in runs of this many; 1 when they go on to the matrix's edge."""
    transposed: str


LAYOUTS = {
    layout.name: layout
    for layout in (
        Layout("row", "r", True, 1, "col"),
        Layout("col", "c", False, 1, "row"),
    )
}
