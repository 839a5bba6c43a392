"""A window of detections has few pixels that differ, so only those need be encoded."""

from dataclasses import replace

import numpy as np

from wfxr.cube.gridding import pixels_in
from wfxr.cube.space.box import Box
from wfxr.cube.sparse import SparseMaps
from wfxr.cube.windows.coarse import CoarseFields
from wfxr.cube.windows.window import Window


def has_few_distinct(window: Window) -> bool:
    """Whether the window has rows, and each of its maps is sparse or one number a day."""
    dense = (maps for maps in window.layers.values() if not isinstance(maps, SparseMaps))
    return window.detections is not None and all(maps.shape[1:] == (1, 1) for maps in dense)


def distinct_pixels(window: Window, box: Box) -> tuple[Window, np.ndarray]:
    """A window of one row, with each kind of pixel in `box` once; and each pixel's place in it.

    The kinds are the backgrounds of each square and zone, and then the pixels that have burned.
    """
    assert window.detections is not None
    coarse, rows = window.coarse.crop(box), window.detections.within(box)
    top, left = (span.start for span in window.box.within(box))
    zones = [m.zones for m in window.layers.values() if isinstance(m, SparseMaps) and m.zones]
    down, row_kind = _kinds(coarse.rows, top, window.box.height, [zone.rows for zone in zones])
    across, col_kind = _kinds(coarse.cols, left, window.box.width, [zone.cols for zone in zones])
    places = np.add.outer(row_kind * len(across), col_kind, dtype="int32")

    burned, pixel = np.unique(pixels_in(rows, box), return_inverse=True)
    places.flat[burned] = len(down) * len(across) + np.arange(len(burned))
    row = np.concatenate([down.repeat(len(across)), burned // box.width])
    col = np.concatenate([np.tile(across, len(down)), burned % box.width])

    def picked(squares: np.ndarray) -> np.ndarray:
        return squares[:, None, coarse.rows[row], coarse.cols[col]]

    longitude, north = picked(coarse.longitude), picked(coarse.true_north)
    forcing = {name: picked(values) for name, values in coarse.forcing.items()}
    line = Box(0, 0, 1, len(row))
    strip = CoarseFields(line, longitude, north, np.zeros(1, int), np.arange(len(row)), forcing)
    moved = rows.moved(np.zeros(len(rows)), places.flat[burned][pixel])
    y, x = row[None] + box.top + 0.5, col[None] + box.left + 0.5
    return replace(window, geostationary=None).resampled(y, x, strip, moved), places


def _kinds(
    squares: np.ndarray, start: int, size: int, zones: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis of the box: the first pixel of each run of like ones, and each pixel's run."""
    at = np.arange(len(squares)) - start
    within = at.clip(0, size - 1)
    changes = np.diff([squares, at == within, *(zone[within] for zone in zones)]).any(axis=0)
    return np.flatnonzero(np.append(True, changes)), np.append(0, changes.cumsum())
