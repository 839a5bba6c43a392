"""Do synthetic tiles help? Train a segmenter with and without them, and score it on real fires."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wfxr.errors import InputError
from wfxr.io.staging import LocalPath
from wfxr.scheduling import Progress
from wfxr.synthesis import painter, unet
from wfxr.synthesis.colour import ColourTransfer, Palette
from wfxr.synthesis.imagery import Imagery, moved_scars
from wfxr.synthesis.painting import Generator, paint
from wfxr.training.recipe import Recipe

REAL_ONLY, UNBURNED = "real only", "real + unburned ground"
Arms = Iterator[tuple[str, list[list[tuple[np.ndarray, np.ndarray]]]]]


def usefulness(
    scenes: Imagery,
    generators: Mapping[str, Callable[[Imagery], Generator]] | None = None,
    *,
    real: int = 8,
    synthetic: int = 200,
    seeds: Sequence[int] = (0, 1, 2),
    recipe: Recipe = unet.RECIPE,
    run_dir: LocalPath | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """A small segmenter's IoU on each whole fire, when that fire is left out of everything.

    The generator learns from the same few real tiles as the segmenter, and paints their masks
    onto pre-fire ground of the training fires. One arm adds that ground unpainted, to tell what
    the painting is worth.

    Args:
        scenes: What `open_scenes` returns.
        generators: For each name, how to make a generator from the real tiles. By default, colour
            transfer and the small painter.
        real: Real tiles to train on.
        synthetic: Tiles to add. They make up half of each batch.
        seeds: Each draws other tiles and weights.
        recipe: The same for every arm.
        run_dir: Where to keep the networks. The same call again resumes from there.
        progress: Called with the trials done, and all trials.

    Returns:
        A row for each `fire`, `seed` and `training` set, with its `iou`.
    """
    if len(fires := scenes.with_post().fires) < 2:
        raise InputError("Testing needs post-fire images of two fires on different ground.")
    trials, rows = list(product(seeds, fires)), []
    for done, (seed, fire) in enumerate(trials):
        if progress:
            progress(done, len(trials))
        others, test = scenes.split([fire])
        few = others.with_post().tiles().sample(real, seed=seed)
        own, folder = replace(recipe, seed=seed), run_dir and Path(run_dir, str(fires.index(fire)))
        made: dict[str, Generator] = {name: make(few) for name, make in (generators or {}).items()}
        if generators is None:
            made[ColourTransfer.name] = ColourTransfer(Palette.of(few))
            made[painter.Painter.name] = painter.train(few, recipe=own, run_dir=folder)
        for name, pools in _arms(few, moved_scars(others, few, synthetic, seed=seed), made):
            torch.manual_seed(seed)
            network = unet.UNet(3, 1)
            crops = unet.Crops(pools, own.window, seed, on_scar=0.5)
            unet.fit_network(network, _loss, crops, own, folder)
            rows.append((fire, seed, name, iou(network, test.with_post())))
    return pd.DataFrame(rows, columns=["fire", "seed", "training", "iou"])


def summarise_trials(trials: pd.DataFrame) -> pd.DataFrame:
    """The mean IoU, its deviation between seeds and between fires, and the gain on real tiles."""
    wide = trials.pivot_table("iou", ["fire", "seed"], "training", sort=False)
    gain = wide.sub(wide[REAL_ONLY], axis=0)
    columns = {
        "iou": wide.mean(),
        "sd_seeds": wide.groupby("seed").mean().std(),
        "sd_fires": wide.groupby("fire").mean().std(),
        "gain": gain.mean(),
        "gain_standard_error": gain.groupby("fire").mean().sem(),
        "share_of_trials_better": (gain > 0).mean(),
    }
    return pd.DataFrame(columns)


def iou(network: nn.Module, scenes: Imagery) -> float:
    """The IoU, pooled over the valid pixels of the scenes' real post-fire images."""
    both = either = 0
    for scene in scenes:
        found = unet.apply(network, unet.scaled(scene["post"].values))[0] > 0
        found, mask = found & scene["valid"].values, scene["mask"].values
        both, either = both + (found & mask).sum(), either + (found | mask).sum()
    return both / max(either, 1)


def _arms(few: Imagery, ground: Imagery, generators: Mapping[str, Generator]) -> Arms:
    real = [(tile["post"].values, tile["mask"].values) for tile in few]
    yield REAL_ONLY, [real]
    yield UNBURNED, [real, [(t["pre"].values, np.zeros_like(t["mask"].values)) for t in ground]]
    for name, generator in generators.items():
        tiles = [paint(tile, generator, seed=number) for number, tile in enumerate(ground)]
        yield f"real + {name}", [real, [(t["post"].values, t["mask"].values) for t in tiles]]


def _loss(network: nn.Module, x: Tensor, mask: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(network(x), mask)
