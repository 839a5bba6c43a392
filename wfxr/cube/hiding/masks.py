"""Artificial occlusion on arrays: which pixels of a day to hide.

Each kind is an order of hiding: a field between 0 and 1 in which `order < eta` is a mask that
hides a share `eta`.
"""

from typing import Literal

import numpy as np

from wfxr.cube import noise
from wfxr.errors import InputError

MaskKind = Literal["pixel", "block", "cloud"]

BLOCK_SIDES = np.arange(4, 17)
LAID_PIXELS = 256  # a side; blocks are laid square by square, so a chunk needs only its own


def check_eta(eta: float) -> None:
    if not 0 <= eta <= 1:
        raise InputError(f"eta is the share of pixels to hide, from 0 to 1, not {eta}.")


def mask(
    kind: MaskKind,
    eta: float,
    keys: tuple[int, ...],
    scene: tuple[int, int],
    rows: range | None = None,
    cols: range | None = None,
) -> np.ndarray:
    """One day's mask over a scene, or the given part of it; true where hidden."""
    rows, cols = rows or range(scene[0]), cols or range(scene[1])
    if eta in (0, 1):
        return np.full((len(rows), len(cols)), bool(eta))
    if kind == "pixel":
        return noise.uniform(*keys, np.array(rows)[:, None], np.array(cols)) < eta
    if kind == "block":
        return _tiled_blocks(eta, keys, scene, rows, cols)
    survey = (np.arange(0, size, -(-size // 256)) for size in scene)
    level = np.quantile(cloud_field(keys, *survey), eta)
    return cloud_field(keys, np.array(rows), np.array(cols)) < level


def cloud_field(keys: tuple[int, ...], rows: np.ndarray, cols: np.ndarray) -> np.ndarray:
    """Ragged cloud within larger weather systems; fitted to VNP14A1 masks of California."""
    clouds = noise.fractal(keys, rows, cols, roughness=0.2, scales=range(1, 10))
    return clouds + 3 * noise.fractal(keys, rows, cols, roughness=0.2, scales=range(10, 13))


def block_order(
    shape: tuple[int, int], eta: float, rng: np.random.Generator, centres: np.ndarray | None = None
) -> np.ndarray:
    """Lay blocks, each centred on a pixel still visible, until a share `eta` is hidden.

    Each pixel gets the share that was hidden before its block fell. Given a boolean map of
    `centres`, blocks fall on those pixels alone and the share counts those pixels alone.
    """
    centres = np.ones(shape, bool) if centres is None else centres
    order, total, hidden = np.ones(shape, "float32"), int(centres.sum()), 0
    weights = BLOCK_SIDES**-2.0 / np.sum(BLOCK_SIDES**-2.0)
    visible = centres.copy()
    sides = iter(rng.choice(BLOCK_SIDES, (total, 2), p=weights))
    for position in rng.permutation(np.flatnonzero(centres)).tolist():
        if hidden >= eta * total:
            break
        row, col = divmod(position, shape[1])
        if visible[row, col]:
            height, width = next(sides).tolist()
            top, left = row - height // 2, col - width // 2
            block = np.s_[max(top, 0) : top + height, max(left, 0) : left + width]
            np.minimum(order[block], hidden / total, out=order[block])
            hidden += int(np.count_nonzero(visible[block]))
            visible[block] = False
    return order


def blocks(
    shape: tuple[int, int], eta: float, keys: tuple[int, ...], centres: np.ndarray | None = None
) -> np.ndarray:
    """The mask that `block_order` lays, seeded by `keys`."""
    return block_order(shape, eta, np.random.default_rng([k % 2**64 for k in keys]), centres) < 1


def _tiled_blocks(
    eta: float, keys: tuple[int, ...], scene: tuple[int, int], rows: range, cols: range
) -> np.ndarray:
    def tile(top: int, left: int) -> np.ndarray:
        shape = min(LAID_PIXELS, scene[0] - top), min(LAID_PIXELS, scene[1] - left)
        return blocks(shape, eta, (*keys, top, left))

    tops = range(rows.start // LAID_PIXELS * LAID_PIXELS, rows.stop, LAID_PIXELS)
    lefts = range(cols.start // LAID_PIXELS * LAID_PIXELS, cols.stop, LAID_PIXELS)
    tiles = np.block([[tile(top, left) for left in lefts] for top in tops])
    return tiles[rows.start - tops[0] :, cols.start - lefts[0] :][: len(rows), : len(cols)]
