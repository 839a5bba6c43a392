"""A U-Net that exists only near fire.

Every layer is multiplied by a `support` of cells round the seen fire, so patches of support that
do not touch can be worked out apart from each other, with no halo.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from math import ceil
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wfxr.cube.space.box import Box
from wfxr.cube.windows.window import Window
from wfxr.models.contract import Output, Reads
from wfxr.models.paper.blocks import conv, head
from wfxr.models.runs import QUAD, SpreadKernels
from wfxr.models.stage import DailyJoint

CELL = 8  # pixels; the coarsest level has one value a cell


class GatedStack(nn.Module):
    """Residual convolutions that keep all features at zero outside the support."""

    def __init__(self, width: int, depth: int, leak: float = 0) -> None:
        super().__init__()
        self.leak = leak
        self.convs = nn.ModuleList(conv(width, width) for _ in range(depth))

    def forward(self, x: Tensor, gate: Tensor) -> Tensor:
        x = F.leaky_relu_(x.mul_(gate), self.leak)
        for layer in self.convs:
            change = F.leaky_relu_(layer(x), self.leak)
            x = torch.addcmul(x, change, gate, out=None if torch.is_grad_enabled() else change)
        return x


class GatedUNet(nn.Module):
    takes_unseen = True
    focal = False
    cell = CELL

    def __init__(
        self,
        stem: nn.Conv2d,
        outputs: int,
        widths: Sequence[int],
        down: Sequence[int],
        up: Sequence[int],
        stem_radius: int,
        stack: Callable[[int, int], nn.Module] = GatedStack,  # given its width and depth
    ) -> None:
        super().__init__()
        going_down, going_up = (sum(n * 2**i for i, n in enumerate(half)) for half in (down, up))
        self.receptive_cells = ceil((stem_radius + going_down) / CELL) + ceil(going_up / CELL)
        self.stem = stem
        self.encoder = nn.ModuleList(stack(*n) for n in zip(widths, down, strict=True))
        self.halvings = nn.ModuleList(nn.Conv2d(a, b, 2, 2) for a, b in pairwise(widths))
        self.doublings = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, 2) for a, b in pairwise(widths))
        self.decoder = nn.ModuleList(stack(*n) for n in zip(widths, up, strict=False))
        self.head = head(widths[0], outputs)

    @abstractmethod
    def support(self, counts: Tensor) -> Tensor:
        """Cells, (batch, 1, y, x), from the burning pixels counted by quad. More fire never
        gives less support.
        """

    def levels(self, x: Tensor, support: Tensor) -> list[Tensor]:
        """From the stem's output to the decoder's, at 1, 2, 4 and 8 pixels."""
        gates = [F.interpolate(support, scale_factor=scale).to(x.dtype) for scale in (8, 4, 2, 1)]
        maps = [self.encoder[0](x, gates[0])]
        for level, halve in enumerate(self.halvings, start=1):
            maps.append(self.encoder[level](halve(maps[-1]), gates[level]))
        for level in reversed(range(len(self.decoder))):
            coarser = self.doublings[level](maps[level + 1])
            maps[level] = self.decoder[level](coarser.add_(maps[level]), gates[level])
        return maps


def count_by_quad(fire: Tensor) -> Tensor:
    """The pixels that burn in any of the channels."""
    burning = (fire.amax(dim=1, keepdim=True) > 0).float()
    return F.avg_pool2d(burning, QUAD, divisor_override=1)


def widen(cells: Tensor, radius: int) -> Tensor:
    """Each cell becomes a square without its corners."""
    return torch.maximum(grow(cells, radius - 1, radius), grow(cells, radius, radius - 1))


def grow(cells: Tensor, down: int, across: int) -> Tensor:
    """The greatest value within so many rows and columns. Pooling is slow on a single channel."""
    height, width = cells.shape[-2:]
    padded = F.pad(cells, (across, across, down, down))
    rows = reduce(torch.maximum, (padded[..., n : n + height, :] for n in range(2 * down + 1)))
    return reduce(torch.maximum, (rows[..., n : n + width] for n in range(2 * across + 1)))


def by_cell(quads: Tensor) -> Tensor:
    """The sum of each cell's four quads."""
    rows = quads[..., ::2, :] + quads[..., 1::2, :]
    return rows[..., ::2] + rows[..., 1::2]


class GatedStage(DailyJoint):
    """A stage that a scene can be run through in patches: `near` on each, then `finish`."""

    network: GatedUNet
    own_channels: ClassVar[int | None] = None  # of its input, before those of the features
    piece_cells: ClassVar[int] = 112  # a side, into which a large patch is cut to spare memory
    encodes_by_pixel: ClassVar[bool] = True  # whether a pixel's channels draw on it alone

    @property
    def reads(self) -> Reads:
        return replace(super().reads, near_fire=True)

    @property
    def inputs(self) -> int:
        if self.own_channels is None:
            return self.network.stem.in_channels
        channels = sum(len(feature.channels) for feature in self.features)
        return self.own_channels + channels * self.traits.context_days

    @property
    def overhang(self) -> int:
        """How many pixels past a scene's edge the support may reach."""
        return 0

    @property
    def halo_cells(self) -> int:
        """How many cells round a piece of a patch make its values exact."""
        return (self.traits.halo or 0) // CELL

    def front(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns, from the CRS's origin, round which the support lies."""
        return window.burning(self.reads.days)

    def run_length(self, counts: Tensor, outputs: Sequence[Output]) -> Tensor:
        """For each cell, at most how many pixels past the support its fire is forecast to go."""
        return torch.zeros_like(by_cell(counts))

    def near(
        self, x: Tensor, support: Tensor, outputs: Sequence[Output]
    ) -> tuple[Tensor, SpreadKernels | None]:
        """Maps of a canvas, (map, y, x), which are zero off the support; and its kernels."""
        logits = self.network(x, support)[0, self.places(outputs)]
        return self.calibrate(logits, outputs), None

    def finish(
        self, maps: np.ndarray, kernels: SpreadKernels | None, area: Box, outputs: Sequence[Output]
    ) -> np.ndarray:
        """Probabilities over an area, from its patches' maps put in their places."""
        return maps
