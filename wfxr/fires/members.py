"""Members: whole outcomes of an outlook, in which each pixel burns with its own probability.

A member gives each pixel a threshold with a standard normal distribution, and the pixel has burned
once the normal quantile of its probability passes that. Part of the threshold is shared by all of
a fire, which makes for quiet and bad days. The rest is smooth noise, for lobes and runs.
"""

from functools import cache

import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from scipy import ndimage
from scipy.special import ndtri

from wfxr.cube.blocks import as_array, mapped
from wfxr.cube.noise import uniform
from wfxr.cube.pixels import Pixels
from wfxr.cube.results import single_outlook
from wfxr.cube.space.box import Box
from wfxr.errors import InputError
from wfxr.fires.ids import seeds
from wfxr.fires.spread import Spread

SHARED = 0.4  # of a threshold's variance
LOBES = {2: 0.5, 6: 0.5}  # the noise's scales in pixels, and their shares of its variance
SHEET = 512  # pixels a side, after which the noise repeats
MOST_MEMBERS, AT_ONCE = 10_000, 10
ATTRS = {"long_name": "whether the ground has burned within the horizon, in one outcome"}


def members(outlook: xr.Dataset, count: int, seed: int = 0) -> xr.Dataset:
    """See `outlook.fire.members`."""
    if not 1 <= count <= MOST_MEMBERS:
        raise InputError(f"There can be 1 to {MOST_MEMBERS:,} members, not {count:,}.")
    spread = Spread.of(outlook := single_outlook(outlook))
    steps = len(spread.hours)
    batches = [
        as_array(mapped(_draw, spread.blocks, numbers, seed, axes=2), "bool", len(numbers), steps)
        for numbers in np.split(np.arange(count), range(AT_ONCE, count, AT_ONCE))
    ]
    layers = {"burned": (("member", "horizon", "y", "x"), da.concatenate(batches), ATTRS)}
    return outlook.drop_vars(outlook.data_vars).assign(layers).assign_coords(member=range(count))


def have_burned(pixels: Pixels, numbers: np.ndarray, seed: int = 0) -> np.ndarray:
    """Which pixels of an outlook burn in some members, as (member, horizon, pixel)."""
    return quantiles(pixels) > thresholds(pixels, numbers, seed)[:, None]


def quantiles(pixels: Pixels) -> np.ndarray:
    return ndtri(pixels.values).astype("float32")


def thresholds(pixels: Pixels, numbers: np.ndarray, seed: int = 0) -> np.ndarray:
    """The quantile past which each pixel burns in some members, as (member, pixel)."""
    own, ids = pd.factorize(pixels.fire)
    # Each fire's days are spread evenly from quiet to bad, so that few members give its range.
    day = ndtri(((_halton()[numbers] + uniform(seed, seeds(ids))) % 1).clip(1e-7)).astype("float32")
    threshold = (np.float32(SHARED**0.5) * day).take(own, axis=1)
    down, right = (SHEET * uniform(seed, numbers, [[0], [1]])).astype(int)
    place = (pixels.row % SHEET * 2 * SHEET + pixels.col % SHEET).astype(np.intp)
    for member, shift in zip(threshold, down * 2 * SHEET + right, strict=True):
        member += _noise()[shift:].take(place, mode="wrap")
    return threshold


def _draw(pixels: Pixels, box: Box, numbers: np.ndarray, seed: int) -> np.ndarray:
    return pixels.assign(values=have_burned(pixels, numbers, seed)).paint(box)


@cache
def _halton() -> np.ndarray:
    """Van der Corput's sequence, in which each number is its place with the bits reversed."""
    bits = np.arange(MOST_MEMBERS.bit_length())
    return ((np.arange(MOST_MEMBERS)[:, None] >> bits & 1) @ 0.5 ** (bits + 1))[:, None]


@cache
def _noise() -> np.ndarray:
    """A sheet of the thresholds' noise, whose values are exactly normal, laid twice each way."""
    field, (row, col) = np.zeros((SHEET, SHEET)), np.ogrid[:SHEET, :SHEET]
    for scale, share in LOBES.items():
        smooth = ndimage.gaussian_filter(uniform(scale, row, col) - 0.5, scale, mode="wrap")
        field += share**0.5 * smooth / smooth.std()
    ranks = field.argsort(axis=None).argsort().reshape(field.shape)
    sheet = ndtri((ranks + 0.5) / ranks.size).astype("float32") * np.float32((1 - SHARED) ** 0.5)
    return np.tile(sheet, (2, 2)).ravel()
