"""A window of detections has few pixels that differ, so only those need be encoded."""

from dataclasses import replace

import numpy as np

from wfxr.cube.space.box import Box
from wfxr.cube.sparse import SparseMaps
from wfxr.cube.windows.survey import Survey
from wfxr.cube.windows.window import NAN, Window


def has_few_distinct(window: Window) -> bool:
    """Whether all its maps are sparse, and no pixel's history depends on its neighbours. One that
    was first detected after the issue time was, until then, as unseen as they were.
    """
    layers = window.layers
    if any(
        not isinstance(maps, SparseMaps) and maps.shape[1:] != (1, 1) for maps in layers.values()
    ):
        return False
    fire, times = layers["active_fire"], layers.get("detection_time")
    if not isinstance(fire, SparseMaps) or not isinstance(times, SparseMaps):
        return False
    late = 24.0 * (window.days.start + times.day) + times.values > window.issued + 1e-4
    return not (late.any() and np.isnan(fire.background[-1]).any())


def distinct_pixels(window: Window, box: Box) -> tuple[Window, np.ndarray]:
    """A window of one row, with each kind of pixel in `box` once; and each pixel's place in it.

    The kinds are the backgrounds of each square and zone, and then the listed pixels.
    """
    survey, offset = window.survey.crop(box), window.box.within(box)
    top, left = offset[0].start, offset[1].start
    sparse = {name: maps for name, maps in window.layers.items() if isinstance(maps, SparseMaps)}
    zones = [maps.zones for maps in sparse.values() if maps.zones]
    down, row_kind = _kinds(survey.rows, top, window.box.height, [zone.rows for zone in zones])
    across, col_kind = _kinds(survey.cols, left, window.box.width, [zone.cols for zone in zones])
    places = np.add.outer(row_kind * len(across), col_kind, dtype="int32")

    inside = {
        name: box.holds(m.row + window.box.top, m.col + window.box.left)
        for name, m in sparse.items()
    }
    pixels = {
        name: (m.row[inside[name]] + top, m.col[inside[name]] + left) for name, m in sparse.items()
    }
    listed = np.unique(
        np.concatenate([np.ravel_multi_index(at, box.shape) for at in pixels.values()])
    )
    places.flat[listed] = len(down) * len(across) + np.arange(len(listed))
    rows = np.concatenate([down.repeat(len(across)), listed // box.width])
    cols = np.concatenate([np.tile(across, len(down)), listed % box.width])

    row, col = (
        (rows - top).clip(0, window.box.height - 1),
        (cols - left).clip(0, window.box.width - 1),
    )
    beyond, layers = (row != rows - top) | (col != cols - left), {}
    for name, maps in window.layers.items():
        if isinstance(maps, SparseMaps):
            values = maps.background[:, maps.zone_of(row, col)]
            values[maps.day[inside[name]], places[pixels[name]]] = maps.values[inside[name]]
        else:
            values = maps[:, 0]
        layers[name] = np.where(beyond, NAN, values)[:, None]

    def picked(squares: np.ndarray) -> np.ndarray:
        return squares[:, None, survey.rows[rows], survey.cols[cols]]

    strip, forcing = Box(0, 0, 1, len(rows)), {k: picked(v) for k, v in survey.forcing.items()}
    own = np.zeros(1, int), np.arange(len(rows))
    survey = Survey(strip, picked(survey.longitude), picked(survey.true_north), *own, forcing)
    return replace(window, layers=layers, box=strip, survey=survey), places


def _kinds(
    squares: np.ndarray, start: int, size: int, zones: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Along one axis of the box: the first pixel of each run of like ones, and each pixel's run."""
    at = np.arange(len(squares)) - start
    within = at.clip(0, size - 1)
    changes = np.diff([squares, at == within, *(zone[within] for zone in zones)]).any(axis=0)
    return np.flatnonzero(np.append(True, changes)), np.append(0, changes.cumsum())
