"""Members: whole outcomes of an outlook, in which each pixel burns with its own probability.

A member gives each pixel a threshold with a standard normal distribution, and the pixel has burned
once the normal quantile of its probability passes that. Part of the threshold is shared by all of
a fire, which makes for quiet and bad days. The rest is smooth noise, for lobes and runs.
"""

from functools import cache, partial
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from scipy import ndimage
from scipy.special import ndtri

from wfxr.cube.noise import uniform
from wfxr.cube.results import FIRE_ID, OUTLOOK, single_outlook
from wfxr.cube.space.box import Box
from wfxr.cube.space.grid import CHUNK, Grid
from wfxr.errors import InputError

SHARED = 0.4  # of a threshold's variance
LOBES = {2: 0.5, 6: 0.5}  # the noise's scales in pixels, and their shares of its variance
SHEET = 512  # pixels a side, after which the noise repeats
MOST_MEMBERS, AT_ONCE = 10_000, 10
ATTRS = {"long_name": "whether the ground has burned within the horizon, in one outcome"}


def members(outlook: xr.Dataset, count: int, seed: int = 0) -> xr.Dataset:
    """See `outlook.fire.members`."""
    if not 1 <= count <= MOST_MEMBERS:
        raise InputError(f"There can be 1 to {MOST_MEMBERS:,} members, not {count:,}.")
    outlook = single_outlook(outlook)
    layout = {"horizon": -1, "y": CHUNK, "x": CHUNK}
    probability = outlook[OUTLOOK.variable].transpose(*layout).chunk(layout)
    fire = outlook.get(FIRE_ID, xr.zeros_like(probability[0], int)).chunk(CHUNK).data
    numbers = da.arange(count, chunks=AT_ONCE)[:, None, None, None]
    draw, meta = partial(_draw, Grid.of(outlook).box, seed), np.empty((0,) * 4, bool)
    chunks = numbers.chunks[:1] + probability.data.chunks
    burned = da.map_blocks(draw, numbers, probability.data, fire, chunks=chunks, meta=meta)
    layers = {"burned": (("member", *layout), burned, ATTRS)}
    return outlook.drop_vars(outlook.data_vars).assign(layers).assign_coords(member=range(count))


def have_burned(
    probability: np.ndarray,
    fire: np.ndarray,
    row: np.ndarray,
    col: np.ndarray,
    numbers: np.ndarray,
    seed: int = 0,
) -> np.ndarray:
    """(member, horizon, pixel), from (horizon, pixel). Pixels count from the CRS's origin."""
    ids, own = np.unique(fire, return_inverse=True)
    # Each fire's days are spread evenly from quiet to bad, so that few members give its range.
    evenly = _halton()[numbers]
    day = ndtri(((evenly + uniform(seed, ids)) % 1).clip(1e-7)).astype("float32")
    down, right = (SHEET * uniform(seed, numbers[:, None], [[[0]], [[1]]])).astype(int)
    threshold = _noise().take(row % SHEET * 2 * SHEET + col % SHEET + (down * 2 * SHEET + right))
    threshold *= np.float32((1 - SHARED) ** 0.5)
    threshold += (np.float32(SHARED**0.5) * day).take(own, axis=1)
    return ndtri(probability).astype("float32") > threshold[:, None]


def _draw(
    scene: Box,
    seed: int,
    numbers: np.ndarray,
    probability: np.ndarray,
    fire: np.ndarray,
    block_id: Any = None,
) -> np.ndarray:
    burned = np.zeros((numbers.size, *probability.shape), bool)
    row, col = np.nonzero(probability[-1] > 0)
    place = row + scene.top + CHUNK * block_id[2], col + scene.left + CHUNK * block_id[3]
    burned[..., row, col] = have_burned(
        probability[:, row, col], fire[row, col], *place, numbers.ravel(), seed
    )
    return burned


@cache
def _halton() -> np.ndarray:
    """Van der Corput's sequence, in which each number is its place with the bits reversed."""
    bits = np.arange(MOST_MEMBERS.bit_length())
    return ((np.arange(MOST_MEMBERS)[:, None] >> bits & 1) @ 0.5 ** (bits + 1))[:, None]


@cache
def _noise() -> np.ndarray:
    """A sheet whose values are exactly normal, laid twice each way and flattened."""
    field, (row, col) = np.zeros((SHEET, SHEET)), np.ogrid[:SHEET, :SHEET]
    for scale, share in LOBES.items():
        smooth = ndimage.gaussian_filter(uniform(scale, row, col) - 0.5, scale, mode="wrap")
        field += share**0.5 * smooth / smooth.std()
    ranks = field.argsort(axis=None).argsort().reshape(field.shape)
    return np.tile(ndtri((ranks + 0.5) / ranks.size).astype("float32"), (2, 2)).ravel()
