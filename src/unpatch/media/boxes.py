"""Upright rectangles of pixels."""

from typing import NamedTuple


class Box(NamedTuple):
    """A rectangle in a picture. `right` and `bottom` lie just outside it, as in a slice.

    Examples:
        >>> box = Box(10, 20, 40, 30)
        >>> box.width, box.height
        (30, 10)
        >>> left, top, right, bottom = box
    """

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def sized(cls, left: int, top: int, width: int, height: int) -> Box:
        """From the corner and size by which OpenCV gives a rectangle."""
        return cls(left, top, left + width, top + height)

    @property
    def width(self) -> int:
        """In pixels."""
        return self.right - self.left

    @property
    def height(self) -> int:
        """In pixels."""
        return self.bottom - self.top

    @property
    def area(self) -> int:
        """In pixels, and 0 for a box that is inside out."""
        return max(0, self.width) * max(0, self.height)

    @property
    def centre(self) -> tuple[float, float]:
        """As (x, y)."""
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2

    @property
    def slices(self) -> tuple[slice, slice]:
        """Its rows and columns, to index a picture with. What lies above or left of the picture is left out."""
        return slice(max(0, self.top), max(0, self.bottom)), slice(max(0, self.left), max(0, self.right))

    def within(self, other: Box) -> Box:
        """The same place, counted from the top left corner of `other`."""
        return Box.sized(self.left - other.left, self.top - other.top, self.width, self.height)

    def grown(self, margin: int) -> Box:
        """By `margin` pixels on each side."""
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def scaled(self, across: float, down: float) -> Box:
        """As it is in a picture resized by the factors `across` and `down`."""
        return Box(
            round(self.left * across), round(self.top * down), round(self.right * across), round(self.bottom * down)
        )

    def intersection(self, other: Box) -> Box:
        """What it shares with `other`. Its area is 0 if that is nothing."""
        return Box(
            max(self.left, other.left),
            max(self.top, other.top),
            min(self.right, other.right),
            min(self.bottom, other.bottom),
        )

    def union(self, other: Box) -> Box:
        """The smallest box that holds it and `other`."""
        return Box(
            min(self.left, other.left),
            min(self.top, other.top),
            max(self.right, other.right),
            max(self.bottom, other.bottom),
        )
