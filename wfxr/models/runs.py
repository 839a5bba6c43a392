"""Runs: fire that travels far from a front, in an ellipse that the wind draws out.

The network says how strongly each quad of the front throws fire, and how far in still air. How
that changes with the wind's speed is fixed here, so that it holds past the winds of the training
data: the back of the ellipse stays, and its head and flanks grow.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from wfxr.cube.space.box import Box
from wfxr.cube.sparse import grouped

QUAD = 4  # pixels a side
GROUP = 16  # quads a side, whose runs are thrown together
MOST_PAIRS = 2**18  # of a kernel and a value, at once; more would leave the processor's cache


@dataclass(frozen=True)
class SpreadKernels:
    """One row for each quad that throws fire. Most columns are (kernel, period)."""

    batch: Tensor
    row: Tensor  # in quads
    col: Tensor
    strength: Tensor  # the hazard at its middle
    length: Tensor  # pixels, in still air
    limit: Tensor  # pixels, beyond which no wind carries it
    south: Tensor  # the ellipse's eccentricity, as a vector that points downwind
    east: Tensor
    drift: Tensor  # (kernel, south and east): the like for the way that it goes by itself

    def __len__(self) -> int:
        return self.row.shape[0]

    def __getitem__(self, chosen: slice | np.ndarray) -> SpreadKernels:
        """Some of them. They must be on the CPU, where NumPy indexes several times as quickly."""
        return SpreadKernels(*(torch.from_numpy(c.numpy()[chosen]) for c in vars(self).values()))

    @classmethod
    def join(cls, parts: Sequence[SpreadKernels]) -> SpreadKernels:
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))

    def cpu(self) -> SpreadKernels:
        return SpreadKernels(*(column.cpu() for column in vars(self).values()))

    def moved(self, down: Tensor, right: Tensor) -> SpreadKernels:
        return replace(self, row=self.row + down, col=self.col + right)

    def during(self, periods: list[int]) -> SpreadKernels:
        by_period = ("strength", "length", "limit", "south", "east")
        return replace(self, **{name: getattr(self, name)[:, periods] for name in by_period})

    def hazard(self, rows: Tensor, cols: Tensor, calm_share: float) -> Tensor:
        """What each throws onto these quads: (kernel, period, row, col).

        In still air a run goes `calm_share` of its limit.
        """
        down = (QUAD * (rows - self.row[:, None]))[:, None, :, None].float()
        right = (QUAD * (cols - self.col[:, None]))[:, None, None, :].float()
        south, east = self.south[..., None, None], self.east[..., None, None]
        distance = torch.hypot(down, right)
        # The distance that a backing fire would cover in the time that it takes to get there.
        backing = (distance - south * down).sub_(east * right) / (1 + torch.hypot(south, east))
        extent = torch.maximum(distance, (backing * (distance / calm_share**2)).sqrt_())
        taper = (extent * (-4 / self.limit)[..., None, None]).add_(4).clamp(0, 1)
        drift = self.drift[:, :1, None, None] * down + self.drift[:, 1:, None, None] * right
        way = (backing * (1 - drift / distance.clamp(min=1))).square()
        falloff = (way * self.length[..., None, None] ** -2).add_(1).square()
        return self.strength[..., None, None] * taper / falloff

    def thrown_onto(self, quads: Box, calm_share: float) -> Tensor:
        """What all throw onto a box of quads: (period, row, col)."""
        total = torch.zeros(self.strength.shape[1], *quads.shape)
        kernels = self
        if not (self.south.numpy().any() or self.east.numpy().any()):  # one ellipse for all periods
            kernels = replace(self, south=self.south[:, :1], east=self.east[:, :1])
        for _, members in grouped(self.row.numpy() // GROUP * 2**32 + self.col.numpy() // GROUP):
            group = kernels[members] if len(members) < len(self) else kernels
            if not (reach := group.reach(calm_share) & quads):
                continue
            rows = torch.arange(reach.top, reach.bottom)
            cols = torch.arange(reach.left, reach.right)
            step = max(MOST_PAIRS // (len(total) * len(rows) * len(cols)), 1)
            for start in range(0, len(group), step):
                some = group[start : start + step] if step < len(group) else group
                thrown = some.hazard(rows, cols, calm_share)
                total[:, *reach.within(quads)].add_(thrown.sum(dim=0))
        return total

    def reach(self, calm_share: float) -> Box:
        """The quads that they can throw fire onto. Each goes furthest straight downwind."""
        stretch = np.hypot(self.south.numpy(), self.east.numpy())
        share = np.minimum(calm_share * np.sqrt((1 + stretch) / (1 - stretch)), 1)
        pixels = (share * self.limit.numpy()).max()
        return Box.around(self.row.numpy(), self.col.numpy()).pad(int(pixels) // QUAD)


def logit_of_hazard(hazard: Tensor) -> Tensor:
    safe = hazard.clamp(min=1e-20)
    return (safe + (-(-safe).expm1()).log()).masked_fill(hazard == 0, -torch.inf)


def head_gain(speed: Tensor, doubling_speed: float) -> Tensor:
    """How much faster than in still air the head of a fire runs, less 1. It goes with the wind's
    speed to the power 1.5, about as in Rothermel's (1972) wind factor.
    """
    return (speed / doubling_speed) ** 1.5


def eccentricity(speed: Tensor, doubling_speed: float) -> Tensor:
    """Of an ellipse whose head outruns its back twofold at `doubling_speed`."""
    gain = head_gain(speed, doubling_speed)
    return gain / (2 + gain)


def area(eccentricity: Tensor) -> Tensor:
    """Of such an ellipse, over that of the circle in still air."""
    return (1 + eccentricity) ** 2 / (1 - eccentricity**2) ** 1.5
