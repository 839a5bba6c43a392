"""The gated U-Net on whole UTC days, which model files of format 1 hold. It gives no outlook."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from wfxr.models.gated import CELL, GatedStage, GatedUNet, count_by_quad, widen
from wfxr.models.paper.blocks import conv
from wfxr.models.registry import register_stage

SIZES = {"small": {"widths": [32, 48, 64, 96], "down": [1, 1, 2, 2], "up": [1, 1, 1]}}


@register_stage("daily-joint", GatedStage, SIZES)
class DailyJointNetwork(GatedUNet):
    def __init__(
        self,
        channels: int,
        *,
        widths: Sequence[int],
        down: Sequence[int],
        up: Sequence[int],
        history: int = 10,
        context_days: int = 4,
        filled: int = 5,
        leads: int = 3,
        spread: int = 2,  # cells of support round a cell with fire
    ) -> None:
        stem = conv(2 * history + channels * context_days, widths[0])
        super().__init__(stem, filled + leads, widths, down, up, stem_radius=1)
        self.history, self.context_days = history, context_days
        self.filled, self.leads, self.spread = filled, leads, spread
        self.halo = CELL * (self.receptive_cells + spread)

    def support(self, counts: Tensor) -> Tensor:
        return widen((F.max_pool2d(counts, 2) > 0).float(), self.spread)

    def forward(self, x: Tensor, support: Tensor | None = None) -> Tensor:
        if support is None:
            support = self.support(count_by_quad(x[:, : self.history]))
        gate = F.interpolate(support, scale_factor=CELL)
        features = self.levels(self.stem(x * gate), support)[0]
        return self.head(features).masked_fill_(gate == 0, -torch.inf)
