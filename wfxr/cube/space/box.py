"""Rectangles of pixels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Box:
    """Rows and columns counted from the CRS's origin, so that a box means the same ground in
    every cube, block and window with the same pixels.
    """

    top: int
    left: int
    height: int
    width: int

    @classmethod
    def around(cls, rows: Any, cols: Any) -> Box:
        """The least box that holds some pixels."""
        top, left = int(rows.min()), int(cols.min())
        return cls(top, left, int(rows.max()) + 1 - top, int(cols.max()) + 1 - left)

    @property
    def bottom(self) -> int:
        return self.top + self.height

    @property
    def right(self) -> int:
        return self.left + self.width

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    def __bool__(self) -> bool:
        return self.height > 0 and self.width > 0

    def __and__(self, other: Box) -> Box:
        """The pixels that both hold; there may be none."""
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom, right = min(self.bottom, other.bottom), min(self.right, other.right)
        return Box(top, left, max(bottom - top, 0), max(right - left, 0))

    def __or__(self, other: Box) -> Box:
        """The least box that holds both."""
        top, left = min(self.top, other.top), min(self.left, other.left)
        bottom, right = max(self.bottom, other.bottom), max(self.right, other.right)
        return Box(top, left, bottom - top, right - left)

    def holds(self, rows: Any, cols: Any) -> Any:
        """For each pixel, whether it lies inside."""
        return (rows >= self.top) & (rows < self.bottom) & (cols >= self.left) & (cols < self.right)

    def moved(self, down: int, right: int) -> Box:
        return Box(self.top + down, self.left + right, *self.shape)

    def pad(self, pixels: int) -> Box:
        height, width = self.height + 2 * pixels, self.width + 2 * pixels
        return Box(self.top - pixels, self.left - pixels, height, width)

    def cells(self, size: int) -> Box:
        """The cells of `size` x `size` pixels that it touches, as a box counted in cells."""
        top, left = self.top // size, self.left // size
        return Box(top, left, -(-self.bottom // size) - top, -(-self.right // size) - left)

    def scale(self, size: int) -> Box:
        """A box that is counted in cells of `size`, in pixels."""
        return Box(self.top * size, self.left * size, self.height * size, self.width * size)

    def blocks(self, size: int) -> list[Box]:
        """The box cut into squares, from its corner on, row by row."""
        tops, lefts = range(self.top, self.bottom, size), range(self.left, self.right, size)
        return [Box(top, left, size, size) & self for top in tops for left in lefts]

    def snap(self, size: int) -> Box:
        """The box widened to whole cells."""
        return self.cells(size).scale(size)

    def part(self, rows: slice, cols: slice) -> Box:
        """What these slices select from an array that covers the box."""
        height, width = rows.stop - rows.start, cols.stop - cols.start
        return Box(self.top + rows.start, self.left + cols.start, height, width)

    def within(self, outer: Box) -> tuple[slice, slice]:
        """The slices that select it from an array that covers `outer`."""
        top, left = self.top - outer.top, self.left - outer.left
        return slice(top, top + self.height), slice(left, left + self.width)
