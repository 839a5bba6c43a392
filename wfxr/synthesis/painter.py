"""The generator that needs no download: a small network that inpaints a scar."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from wfxr.errors import InputError
from wfxr.io.staging import LocalPath
from wfxr.models import container
from wfxr.synthesis import unet
from wfxr.synthesis.imagery import Imagery
from wfxr.synthesis.images import as_bytes
from wfxr.synthesis.painting import by_blocks
from wfxr.training.recipe import Recipe, amended

BUNDLED = Path(__file__).parent / "painter.safetensors"


class Recolouring(nn.Module):
    """A network that predicts a colour matrix for each pixel, so the ground's texture shows."""

    def __init__(self) -> None:
        super().__init__()
        self.unet = unet.UNet(4, 3 * 4)

    def forward(self, x: Tensor) -> Tensor:
        pre, matrices = x[:, :3], self.unet(x).unflatten(1, (3, 4))
        return pre + (matrices[:, :, :3] * pre[:, None]).sum(2) + matrices[:, :, 3]


@dataclass(frozen=True, eq=False)
class Painter:
    network: nn.Module
    trained_on: Mapping[str, Any]
    name: str = "the small painter"

    def paint(self, pre: np.ndarray, mask: np.ndarray, seed: int = 0) -> np.ndarray:
        return by_blocks(self._paint_block, pre, mask, 1024, unet.HALO_PIXELS)

    def save(self, path: LocalPath, *, overwrite: bool = False) -> None:
        """Write a safetensors model file."""
        description = {"architecture": "recolouring", "trained_on": self.trained_on}
        container.write(path, "painter", description, [self.network], overwrite=overwrite)

    @classmethod
    def load(cls, path: LocalPath = BUNDLED) -> Painter:
        with container.read(path, "painter") as (entry, weights):
            network = container.restore(Recolouring, {}, weights[0])
            name = "the bundled painter" if path == BUNDLED else cls.name
            return cls(network, {"summary": "", **entry["trained_on"]}, name)

    def __repr__(self) -> str:
        count = sum(weights.numel() for weights in self.network.parameters())
        return f"<Painter: {count:,} parameters>\n  trained on: {self.trained_on['summary']}"

    def _paint_block(self, pre: np.ndarray, mask: np.ndarray) -> np.ndarray:
        x = np.concatenate([unet.scaled(pre), mask[None]], dtype="float32")
        return as_bytes(unet.unscaled(unet.apply(self.network, x)))


def train(
    tiles: Imagery,
    *,
    recipe: Recipe = unet.RECIPE,
    max_steps: int | None = None,
    seed: int | None = None,
    run_dir: LocalPath | None = None,
) -> Painter:
    """Train a painter on the tiles that have a post-fire image.

    Args:
        tiles: What `Imagery.tiles` returns.
        recipe: The optimiser's settings.
        max_steps: Replaces the recipe's.
        seed: Replaces the recipe's. On a CPU, the same seed gives the same model.
        run_dir: Where to keep logs and checkpoints.
    """
    if not (real := tiles.with_post()):
        raise InputError("A painter learns from post-fire images, and there are none.")
    recipe = amended(recipe, max_steps=max_steps, seed=seed)
    # Each fire is drawn as often, since it is fires that differ, more than their tiles.
    pools = []
    for fire in real.fires:
        _, own = real.split([fire])
        pools.append([(t["pre"].values, t["post"].values, t["mask"].values) for t in own])
    torch.manual_seed(recipe.seed)
    network, crops = Recolouring(), unet.Crops(pools, recipe.window, recipe.seed, on_scar=1.0)
    unet.fit_network(network, _loss, crops, recipe, run_dir)
    kind = "simulated tiles" if real.simulated else "tiles"
    summary = f"{len(real)} {kind} of {', '.join(real.fires)}"
    return Painter(network, {"summary": summary, "fires": real.fires})


def _loss(network: nn.Module, pre: Tensor, post: Tensor, mask: Tensor) -> Tensor:
    painted = network(torch.cat([pre, mask], dim=1))
    return ((painted - post).abs() * mask).sum() / mask.sum().clamp(min=1)
