"""The paper's four metrics (its equations 6 to 16), and the error in the scar.

Images are 8-bit (band, y, x). The first three can be won by darkness, which is why every table
has the reference rows.
"""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from wfxr.synthesis.colour import ColourTransfer, Palette
from wfxr.synthesis.imagery import Imagery
from wfxr.synthesis.painting import Generator

METRICS = {
    "burn_iou": "Burn IoU",
    "colour_distance": "Colour distance",
    "darkness_contrast": "Darkness contrast",
    "spectral_plausibility": "Spectral plausibility",
    "scar_mae": "Error in the scar",
}


def burn_iou(image: np.ndarray, mask: np.ndarray) -> float:
    """The IoU of the mask with as large a share of the darkest pixels."""
    grey = image.mean(0)
    dark = grey <= np.quantile(grey, mask.mean())
    return float((dark & mask).sum() / (dark | mask).sum())


def colour_distance(image: np.ndarray, real: np.ndarray, mask: np.ndarray) -> float:
    """The Euclidean distance between the scar's mean colours."""
    return float(np.linalg.norm(image[:, mask].mean(1) - real[:, mask].mean(1)))


def darkness_contrast(image: np.ndarray, mask: np.ndarray) -> float:
    """The mean grey of intact ground less that of the scar."""
    return float(image[:, ~mask].mean() - image[:, mask].mean())


def spectral_plausibility(image: np.ndarray, mask: np.ndarray, palette: Palette) -> float:
    """The share of bands in which the scar's mean is within two deviations of the palette's."""
    apart = np.abs(image[:, mask].mean(1) - palette.burned.mean)
    return float((apart / (palette.burned.deviation + 1e-6) <= 2).mean())


def scar_mae(image: np.ndarray, real: np.ndarray, mask: np.ndarray) -> float:
    return float(np.abs(image[:, mask].astype(float) - real[:, mask]).mean())


def references(tile: xr.Dataset, palette: Palette) -> dict[str, np.ndarray]:
    pre, mask = tile["pre"].values, tile["mask"].values
    return {
        "real post-fire": tile["post"].values,
        "pre-fire, unchanged": pre,
        ColourTransfer.name: ColourTransfer(palette).paint(pre, mask),
        "painted black": pre * ~mask,
    }


def measure(tile: xr.Dataset, images: Mapping[str, np.ndarray], palette: Palette) -> pd.DataFrame:
    """A row for each reference image, then for each of `images`."""
    real, mask = tile["post"].values, tile["mask"].values
    rows = {}
    for name, image in {**references(tile, palette), **images}.items():
        rows[name] = {
            "burn_iou": burn_iou(image, mask),
            "colour_distance": colour_distance(image, real, mask),
            "darkness_contrast": darkness_contrast(image, mask),
            "spectral_plausibility": spectral_plausibility(image, mask, palette),
            "scar_mae": scar_mae(image, real, mask),
        }
    return pd.DataFrame({"method": k, "tile": tile.attrs["name"], **row} for k, row in rows.items())


def score(tiles: Imagery, generators: Iterable[Generator], palette: Palette) -> pd.DataFrame:
    """Each generator's mean metrics on real tiles, under the reference rows.

    Neither the generators nor the palette may come from the tiles' fires.
    """
    generators, scores = list(generators), []
    for tile in tiles.with_post():
        images = {g.name: g.paint(tile["pre"].values, tile["mask"].values) for g in generators}
        scores.append(measure(tile, images, palette))
    return means(pd.concat(scores))


def means(scores: pd.DataFrame) -> pd.DataFrame:
    return scores.groupby("method", sort=False)[list(METRICS)].mean()
