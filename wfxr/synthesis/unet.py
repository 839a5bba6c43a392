"""The small U-Net of the painter and the segmenter, and how both are taught."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wfxr.io.staging import LocalPath
from wfxr.models import devices
from wfxr.models.paper.blocks import conv
from wfxr.synthesis.imagery import turned
from wfxr.training.recipe import Recipe
from wfxr.training.task import TrainingTask

Loss = Callable[..., Tensor]  # of a network and a batch
CELL_PIXELS = 16  # the coarsest level's stride
HALO_PIXELS = 128  # more than the network can see
RECIPE = Recipe("muon", 1e-2, epochs=1, max_steps=400, warmup_steps=20, window=96, workers=0)


class UNet(nn.Module):
    """A U-Net at half resolution. With no norms, its output does not depend on the tiling."""

    def __init__(self, inputs: int, outputs: int, widths: Sequence[int] = (16, 24, 32, 48)) -> None:
        super().__init__()
        self.down, self.up = nn.ModuleList(), nn.ModuleList()
        for a, b in pairwise([inputs, *widths]):
            self.down.append(nn.Sequential(conv(a, b, stride=2), nn.SiLU(), conv(b, b), nn.SiLU()))
        for a, b in pairwise(widths[::-1]):
            self.up.append(nn.Sequential(conv(a + b, b), nn.SiLU()))
        for layer in self.modules():  # with no norms, torch's own start lets the signal fade
            if isinstance(layer, nn.Conv2d) and layer.bias is not None:
                nn.init.kaiming_normal_(layer.weight)
                nn.init.zeros_(layer.bias)
        self.head = nn.Conv2d(widths[0], outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        height, width = x.shape[-2:]
        x = F.pad(x, (0, -width % CELL_PIXELS, 0, -height % CELL_PIXELS), mode="replicate")
        skips = [x := level(x) for level in self.down]
        for level, skip in zip(self.up, skips[-2::-1], strict=True):
            x = level(torch.cat([F.interpolate(x, scale_factor=2), skip], 1))
        return F.interpolate(self.head(x), scale_factor=2, mode="bilinear")[..., :height, :width]


def scaled(image: np.ndarray) -> np.ndarray:
    """8-bit colour to about -1 to 1 for land."""
    return image.astype("float32") / 48 - 1.25


def unscaled(values: np.ndarray) -> np.ndarray:
    return (values + 1.25) * 48


@dataclass(frozen=True)
class Crops:
    """Random crops, turned and with the light changed, as (*images, mask)."""

    pools: Sequence[Sequence[tuple[np.ndarray, ...]]]  # of (*images, mask); drawn from in turn
    size: int
    seed: int
    on_scar: float  # the share of crops that are made to hold some

    def __getitem__(self, number: int) -> tuple[np.ndarray, ...]:
        rng, pool = np.random.default_rng([self.seed, number]), self.pools[number % len(self.pools)]
        *images, mask = pool[int(rng.integers(len(pool)))]
        places = np.flatnonzero(mask) if rng.random() < self.on_scar else ()
        centre = np.unravel_index(rng.choice(places if len(places) else mask.size), mask.shape)
        corner = np.subtract(centre, rng.integers(self.size, size=2))
        top, left = corner.clip(0, np.subtract(mask.shape, self.size))
        way, light = rng.integers(8), rng.lognormal(0, 0.12) * rng.lognormal(0, 0.03, (3, 1, 1))
        crop = np.s_[..., top : top + self.size, left : left + self.size]
        lit = [scaled(turned(image[crop], way) * light) for image in images]
        return *lit, turned(mask[crop], way)[None].astype("float32")


def fit_network(
    network: nn.Module, loss: Loss, crops: Crops, recipe: Recipe, run_dir: LocalPath | None
) -> None:
    """Train for a fixed number of steps: a few fires leave none to spare for stopping early."""
    from wfxr.training.loop import run  # Lightning takes seconds to import

    of_batch, tiles = partial(loss, network), sum(map(len, crops.pools))
    task = TrainingTask(network, of_batch, of_batch, crops, crops, 4 * tiles, 64, facts=tiles)
    run(task, recipe, run_dir, progress=False)


def apply(network: nn.Module, x: np.ndarray) -> np.ndarray:
    placed = devices.ready(network, device := devices.resolve(None))
    with torch.inference_mode():
        return placed(torch.as_tensor(x, device=device)[None])[0].cpu().numpy()
