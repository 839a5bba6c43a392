"""What the joint network and the outlook network share: hazard near a front, and runs from it.

A hazard is the number of times that fire is expected to reach a pixel in a period. Hazards add, so
the probability within a horizon, 1 - exp(-hazard), never falls with the horizon.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from wfxr.cube.environment.forcing import HORIZONS
from wfxr.cube.space.box import Box
from wfxr.models.contract import Output, Question, answering
from wfxr.models.gated import GatedStage, GatedUNet, by_cell, grow, widen
from wfxr.models.runs import QUAD, SpreadKernels, logit_of_hazard

# Periods: up to 12, 24, 48 and 72 hours, each on ground that the earlier ones did not reach; then
# the second and the third day, on any ground. Each has the wind of one span.
SPAN_OF_PERIOD = (0, 1, 2, 3, 2, 3)


@dataclass(frozen=True)
class NearField:
    """What the U-Net says within the support. Maps are (batch, map, y, x), and zero off it."""

    hazard: Tensor  # by period
    resistance: Tensor  # the share of what is thrown from afar that does not catch there
    kernels: SpreadKernels
    gate: Tensor  # 1 on the support
    features: Tensor


class SpreadingUNet(GatedUNet):
    """A gated U-Net whose support, and the reach of whose runs, grow with the fire."""

    support_from: Sequence[int]  # pixels burning, for each further cell of support
    limits: Sequence[int]  # pixels that a run can go, by horizon
    full_size: int  # pixels burning, from which runs have their whole limit
    calm_share: float
    floor: float
    halo: int

    @abstractmethod
    def near(self, x: Tensor, within: Tensor | None = None) -> NearField:
        """The near field. `within` holds the cells of a canvas that belong to its patches."""

    def hazard(self, near: NearField) -> Tensor:
        """The hazard of the near field and its runs over whole windows, (batch, period, y, x)."""
        batch, _, *shape = near.hazard.shape
        rows, cols = (torch.arange(size // QUAD, device=near.hazard.device) for size in shape)
        thrown = near.kernels.hazard(rows, cols, self.calm_share)  # (kernel, period, row, col)
        far = thrown.new_zeros(batch, *thrown.shape[1:]).index_add(0, near.kernels.batch, thrown)
        far = F.interpolate(far, scale_factor=QUAD, mode="bilinear")
        return near.hazard + far * (1 - near.resistance)

    def support(self, counts: Tensor) -> Tensor:
        """A speck gets the cells within a quad of it; larger fires get more."""
        support = (by_cell(grow(counts, 1, 1)) > 0).float()
        size = self.fire_size(counts)
        for radius, least in enumerate(self.support_from, start=1):
            large = (size >= least).float()
            support = support.maximum(widen(large, radius) if radius > 1 else grow(large, 1, 1))
        return support

    def fire_size(self, counts: Tensor) -> Tensor:
        """For each cell with fire, the pixels burning in it and the eight round it."""
        padded = F.pad(cells := by_cell(counts), (1, 1, 1, 1))
        rows = padded[..., :-2, :] + padded[..., 1:-1, :] + padded[..., 2:, :]
        return (rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]) * (cells > 0)

    def run_share(self, counts: Tensor) -> Tensor:
        """For each cell, the share of the limits that its runs can go."""
        size = self.fire_size(counts)
        return (size / self.full_size).clamp(max=1).sqrt() * (size >= self.support_from[0])


class SpreadingStage(GatedStage):
    """A stage whose patches give hazards and spread kernels, which `finish` adds up."""

    network: SpreadingUNet
    own_features = ()

    @property
    def overhang(self) -> int:
        return self.network.halo

    def longest_run(self, outputs: Sequence[Output]) -> int:
        limits = [self.network.limits[SPAN_OF_PERIOD[period]] for period in periods_of(outputs)]
        return max(limits) + 2 * QUAD if limits else 0

    def run_length(self, counts: Tensor, outputs: Sequence[Output]) -> Tensor:
        return self.network.run_share(counts) * self.longest_run(outputs)

    def near(
        self, x: Tensor, support: Tensor, outputs: Sequence[Output]
    ) -> tuple[Tensor, SpreadKernels | None]:
        """Each output's hazard, and then the resistance."""
        near, periods = self.network.near(x, support), periods_of(outputs)
        maps = torch.cat([_summed(near.hazard[0, periods], outputs), near.resistance[0]])
        return maps, near.kernels.during(periods)

    def thrown(self, kernels: SpreadKernels, quads: Box, outputs: Sequence[Output]) -> Tensor:
        """The hazard that some kernels throw onto a box of quads, as (output, row, col)."""
        return _summed(kernels.thrown_onto(quads, self.network.calm_share), outputs)

    def finish(
        self, maps: np.ndarray, kernels: SpreadKernels | None, area: Box, outputs: Sequence[Output]
    ) -> np.ndarray:
        if not periods_of(outputs):
            return maps
        hazard, resistance = maps[:-1], maps[-1]
        if kernels:
            quads = area.cells(QUAD).pad(2)
            thrown = self.thrown(kernels, quads, outputs)
            labels, _ = ndimage.label(ndimage.maximum_filter(thrown[-1].numpy() > 0, 3))
            for label, spans in enumerate(ndimage.find_objects(labels), start=1):
                part = quads.part(*spans)
                if box := part.scale(QUAD) & area:
                    own = thrown[:, *spans] * torch.from_numpy(labels[spans] == label)
                    at = box.within(area)
                    hazard[:, *at] += in_pixels(own, part, box) * (1 - resistance[at])
        flat, reached = hazard.reshape(len(outputs), -1), np.flatnonzero(hazard[-1] != 0)
        out = np.zeros(flat.shape, "float32")
        out[:, reached] = self.from_hazard(flat[:, reached], outputs)
        return out.reshape(hazard.shape)

    def from_hazard(self, hazard: np.ndarray, outputs: Sequence[Output]) -> np.ndarray:
        """Calibrated probabilities from hazards, both as (output, pixel)."""
        total = torch.from_numpy(hazard).contiguous()
        probability = self.calibrate(logit_of_hazard(total)[:, None], outputs)[:, 0]
        # Near a fire, a new one can always start: nothing within range is ruled out.
        probability += self.network.floor * total / (total + 1e-10) * (1 - probability)
        if answering(Question.WITHIN, outputs):  # each horizon has a calibration of its own
            probability = torch.stack(list(accumulate(probability, torch.maximum)))
        return probability.numpy()


def in_pixels(thrown: Tensor, quads: Box, box: Box) -> np.ndarray:
    """Maps over some quads, interpolated to a box of pixels. Beyond the quads they are 0."""
    rows, cols = box.within(quads.scale(QUAD))
    weights = _bilinear(2 ** max(quads.shape).bit_length())
    return (weights[rows, : quads.height] @ thrown @ weights[cols, : quads.width].T).numpy()


@cache
def _bilinear(quads: int) -> Tensor:
    """The weight of each quad in each pixel, along one axis."""
    pixels = (torch.arange(QUAD * quads)[:, None] + 0.5) / QUAD - 0.5
    return (1 - (pixels - torch.arange(quads)).abs()).clamp(min=0)


def periods_of(outputs: Sequence[Output]) -> list[int]:
    """The periods whose hazards add up to these outputs. The one that reaches furthest is last."""
    periods: set[int] = set()
    for question, step in outputs:
        if question is Question.WITHIN:
            periods.update(range(HORIZONS.index(step) + 1))
        elif question is Question.DAY:
            periods.update([0, 1] if step == 1 else [len(HORIZONS) + step - 2])
    return sorted(periods, key=SPAN_OF_PERIOD.__getitem__)


def _summed(hazards: Tensor, outputs: Sequence[Output]) -> Tensor:
    """The outputs' hazards, from those of `periods_of(outputs)`."""
    shares = _shares(tuple(outputs)).to(hazards.device)
    return (shares @ hazards.flatten(1)).unflatten(1, hazards.shape[1:])


@cache
def _shares(outputs: tuple[Output, ...]) -> Tensor:
    periods = periods_of(outputs)
    return torch.tensor([[float(p in periods_of([one])) for p in periods] for one in outputs])
