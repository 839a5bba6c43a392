"""The colours of real scars, and matching an image to them. Images are 8-bit (band, y, x)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from wfxr.errors import InputError
from wfxr.synthesis.imagery import Imagery
from wfxr.synthesis.images import as_bytes


@dataclass(frozen=True, eq=False)
class Colours:
    mean: np.ndarray  # (band,)
    deviation: np.ndarray

    @classmethod
    def of(cls, pixels: np.ndarray) -> Colours:
        return cls(pixels.mean(1), pixels.std(1))

    def impose(self, image: np.ndarray, region: np.ndarray) -> np.ndarray:
        """Give the region these means and deviations."""
        out = image.copy()
        if region.any():
            own = Colours.of(pixels := image[:, region])
            scores = (pixels.T - own.mean) / np.maximum(own.deviation, 1e-6)
            out[:, region] = as_bytes(scores * self.deviation + self.mean).T
        return out


@dataclass(frozen=True)
class Palette:
    """The colours of burned and intact ground in real post-fire tiles."""

    burned: Colours
    intact: Colours

    @classmethod
    def of(cls, tiles: Imagery) -> Palette:
        if not (real := tiles.with_post()):
            raise InputError("A palette is taken from post-fire images, and there are none.")
        pixels = np.hstack([tile["post"].values.reshape(3, -1) for tile in real])
        burned = np.hstack([tile["mask"].values.ravel() for tile in real])
        return cls(Colours.of(pixels[:, burned]), Colours.of(pixels[:, ~burned]))

    def match(self, image: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """The paper's region-wise colour matching, of burned and intact ground alike."""
        return self.intact.impose(self.burned.impose(image, mask), ~mask)


@dataclass(frozen=True)
class ColourTransfer:
    """The plainest generator: the pre-fire image, with the palette's colours in the scar."""

    palette: Palette
    name = "colour transfer"

    def paint(self, pre: np.ndarray, mask: np.ndarray, seed: int = 0) -> np.ndarray:
        return self.palette.burned.impose(pre, mask)
