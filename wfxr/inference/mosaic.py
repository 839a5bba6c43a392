"""Pack small rectangles onto a few canvases, one unit apart."""

from collections.abc import Iterator, Sequence
from functools import partial

Shape = tuple[int, int]
Canvas = tuple[Shape, dict[int, Shape]]
SIDE = 32  # units; a canvas of this size stays in the processor's cache
WIDTHS = (5, 8, 11, 14, 17, 21, 26, SIDE)  # that are tried
OVERHEAD = 100  # units that could be worked out in the time that a canvas takes to start


def pack(shapes: Sequence[tuple[int, ...]]) -> Iterator[Canvas]:
    """Yield each canvas's shape, and the corner on it of each rectangle, by its number.

    Rectangles fill shelves, tallest first. A large one has a canvas to itself.
    """
    waiting = []
    for number in sorted(range(len(shapes)), key=shapes.__getitem__, reverse=True):
        height, width = shapes[number]
        if max(height, width) > SIDE * 2 // 3:
            yield (height, width), {number: (0, 0)}
        else:
            waiting.append(number)
    while waiting:
        tries = (_canvas(shapes, waiting, width) for width in WIDTHS)
        shape, corners = max(filter(lambda canvas: canvas[1], tries), key=partial(_worth, shapes))
        yield shape, corners
        waiting = [number for number in waiting if number not in corners]


def _canvas(shapes: Sequence[tuple[int, ...]], waiting: list[int], width: int) -> Canvas:
    corners: dict[int, Shape] = {}
    top = 0
    while shelf := _shelf(shapes, waiting, SIDE**2 // width - top, width):
        corners |= {number: (top, left) for number, left in shelf.items()}
        top += shapes[next(iter(shelf))][0] + 1
        waiting = [number for number in waiting if number not in shelf]
    right = max((left + shapes[n][1] for n, (_, left) in corners.items()), default=0)
    return (top - 1, right), corners


def _worth(shapes: Sequence[tuple[int, ...]], canvas: Canvas) -> float:
    """The share of the work on a canvas that goes to its rectangles."""
    (height, width), corners = canvas
    return sum((shapes[n][0] + 1) * (shapes[n][1] + 1) for n in corners) / (
        height * width + OVERHEAD
    )


def _shelf(
    shapes: Sequence[tuple[int, ...]], waiting: list[int], room: int, widest: int
) -> dict[int, int]:
    """The left edges of the first rectangles that fit into one row."""
    shelf, left = {}, 0
    for number in waiting:
        height, width = shapes[number]
        if height <= room and left + width <= widest:
            shelf[number] = left
            left += width + 1
    return shelf
