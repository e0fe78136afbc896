"""Positions and extents. csrc_templates/layout/coord.cuh holds their device twins."""

import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import starmap
from typing import ClassVar, Self


class _Coord:
    __match_args__: ClassVar[tuple[str, ...]]

    def __init__(self, *components: int) -> None: ...

    def __iter__(self) -> Iterator[int]:
        return iter(self.__dict__.values())

    def __len__(self) -> int:
        return len(self.__match_args__)

    def __getitem__(self, axis: int) -> int:
        return tuple(self)[axis]

    def __str__(self) -> str:
        return "x".join(map(str, self))

    def _pairs(self, other: Self | int) -> Iterator[tuple[int, int]]:
        if isinstance(other, type(self)):
            return zip(self, other, strict=True)
        return ((mine, operator.index(other)) for mine in self)  # type: ignore[arg-type]

    def _map(self, combine: Callable[[int, int], int], other: Self | int) -> Self:
        return type(self)(*starmap(combine, self._pairs(other)))

    def __add__(self, other: Self | int) -> Self:
        return self._map(operator.add, other)

    def __sub__(self, other: Self | int) -> Self:
        return self._map(operator.sub, other)

    def __mul__(self, other: Self | int) -> Self:
        return self._map(operator.mul, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __floordiv__(self, other: Self | int) -> Self:
        return self._map(operator.floordiv, other)

    def __mod__(self, other: Self | int) -> Self:
        return self._map(operator.mod, other)

    def __lt__(self, other: Self | int) -> bool:
        return all(mine < theirs for mine, theirs in self._pairs(other))

    def __le__(self, other: Self | int) -> bool:
        return all(mine <= theirs for mine, theirs in self._pairs(other))

    def __gt__(self, other: Self | int) -> bool:
        return all(mine > theirs for mine, theirs in self._pairs(other))

    def __ge__(self, other: Self | int) -> bool:
        return all(mine >= theirs for mine, theirs in self._pairs(other))

    def ceil_div(self, other: Self | int) -> Self:
        """How many tiles of extent `other` cover this extent, along each axis."""
        return self._map(ceil_div, other)

    def clamp(self, high: Self | int, low: Self | int = 0) -> Self:
        """Each component held between `low` and `high`."""
        return self._map(min, high)._map(max, low)

    def dot(self, other: Self) -> int:
        """The sum of the components' products: an offset, when `other` holds strides."""
        return (self * other).sum()

    def sum(self) -> int:
        return sum(self)

    def product(self) -> int:
        return math.prod(self)


@dataclass(frozen=True)
class MatrixCoord(_Coord):
    """A row and a column. Arithmetic is by component; an ordering must hold in every one."""

    row: int
    column: int


@dataclass(frozen=True)
class GemmCoord(_Coord):
    """An m, an n and a k. Arithmetic is by component; an ordering must hold in every one."""

    m: int
    n: int
    k: int

    @property
    def mn(self) -> MatrixCoord:
        return MatrixCoord(self.m, self.n)

    @property
    def nm(self) -> MatrixCoord:
        return MatrixCoord(self.n, self.m)

    @property
    def mk(self) -> MatrixCoord:
        return MatrixCoord(self.m, self.k)

    @property
    def km(self) -> MatrixCoord:
        return MatrixCoord(self.k, self.m)

    @property
    def nk(self) -> MatrixCoord:
        return MatrixCoord(self.n, self.k)

    @property
    def kn(self) -> MatrixCoord:
        return MatrixCoord(self.k, self.n)

    @property
    def mnk(self) -> "GemmCoord":
        return self

    @property
    def knm(self) -> "GemmCoord":
        return GemmCoord(self.k, self.n, self.m)


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def round_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple
