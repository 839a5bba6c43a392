"""Shapes and labels for the maps, in the units of a picture."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any

import numpy as np
import shapely

WIDTH = 960  # of every picture
STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60)  # degrees between a map's lines
LONGEST_LABEL = 28  # letters


def path(shapes: Any, height: int) -> str:
    """SVG's path data, in whole units, for the parts of some shapes that show."""
    if not np.size(shapes):
        return ""
    simple = shapely.simplify(shapes, 0.6, preserve_topology=False)
    parts = shapely.get_parts(shapely.get_parts(simple))  # a collection may hold multi-parts
    parts = parts[shapely.intersects(shapely.box(0, 0, WIDTH, height), shapely.envelope(parts))]
    lines = np.concatenate([shapely.get_rings(parts), parts[shapely.get_dimensions(parts) == 1]])
    points, line = shapely.get_coordinates(lines, return_index=True)
    points, starts = np.round(points).astype(int), np.diff(line, prepend=-1) != 0
    moves = np.where(starts[:, None], points, np.diff(points, axis=0, prepend=0))
    template = "".join(["M%d %dl0 0" if start else " %d %d" for start in starts.tolist()])
    return template % tuple(moves.ravel().tolist())


def labels(
    places: Iterable[tuple[str, float, float, str]], size: int, height: int, taken: list[Any]
) -> Iterator[dict[str, Any]]:
    """A label for each name, x, y and kind. One that would cover another is left out, though a
    place that fire has reached is first tried a line or two higher and lower.
    """
    picture = shapely.box(0, 0, WIDTH, height)
    for name, x, y, kind in places:
        text = name if len(name) <= LONGEST_LABEL else f"{name[: LONGEST_LABEL - 1]}…"
        lines = (0, -1.25, 1.25, -2.5, 2.5) if kind == "reached" else (0,)
        for line, (side, anchor) in product(lines, ((1, "start"), (-1, "end"))):
            near, far = (x + side * size * (0.5 + 0.6 * n) for n in (0, len(text)))
            room = shapely.box(near, y + (line - 0.6) * size, far, y + (line + 0.6) * size)
            if picture.covers(room) and not shapely.intersects(room, taken).any():
                taken.append(room)
                at = {"x": round(near), "y": round(y + (line + 1 / 3) * size)}
                yield {
                    "text": text,
                    "kind": kind,
                    "anchor": anchor,
                    "at": [round(x), round(y)],
                } | at
                break


def round_degrees(low: float, high: float, hemispheres: str, most: int = 4) -> dict[str, float]:
    """A few round longitudes or latitudes within a span, by their labels."""
    step = next((step for step in STEPS if (high - low) / step < most), STEPS[-1])
    values = step * np.arange(np.ceil(low / step), high / step)
    wrapped = np.round((values + 180) % 360 - 180, 2).tolist()
    return {f"{abs(w):g}°{hemispheres[w < 0]}": v for w, v in zip(wrapped, values, strict=True)}
