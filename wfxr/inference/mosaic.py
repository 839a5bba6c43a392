"""Pack small rectangles onto a few canvases, one unit apart."""

from collections.abc import Iterator, Sequence

Shape = tuple[int, int]
SIDE = 32  # units; a canvas of this size stays in the processor's cache


def pack(shapes: Sequence[tuple[int, ...]]) -> Iterator[tuple[Shape, dict[int, Shape]]]:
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
        corners: dict[int, Shape] = {}
        top = 0
        while shelf := _shelf(shapes, waiting, SIDE - top):
            corners |= {number: (top, left) for number, left in shelf.items()}
            top += shapes[next(iter(shelf))][0] + 1
            waiting = [number for number in waiting if number not in shelf]
        yield (top - 1, max(left + shapes[n][1] for n, (_, left) in corners.items())), corners


def _shelf(shapes: Sequence[tuple[int, ...]], waiting: list[int], room: int) -> dict[int, int]:
    """The left edges of the first rectangles that fit into one row."""
    shelf, left = {}, 0
    for number in waiting:
        height, width = shapes[number]
        if height <= room and left + width <= SIDE:
            shelf[number] = left
            left += width + 1
    return shelf
