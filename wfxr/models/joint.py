"""The joint model: one U-Net that reads ten days with their holes, fills them, and forecasts.

It exists only near fire. Every layer is multiplied by a `support` of 8 x 8 pixel cells round the
seen fire, so the output elsewhere is exactly zero, and patches of support that do not touch can
be worked out apart from each other with no halo.
"""

from collections.abc import Sequence
from itertools import pairwise
from math import ceil

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wfxr.models.blocks import conv, head
from wfxr.models.registry import register

CELL = 8  # pixels; the coarsest level has one value a cell
SPREAD = 2  # cells of support round a cell with fire


class GatedStack(nn.Module):
    """Residual convolutions that keep all features at zero outside the support."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList(conv(width, width) for _ in range(depth))

    def forward(self, x: Tensor, gate: Tensor) -> Tensor:
        x = x.mul_(gate).relu_()
        for layer in self.convs:
            change = layer(x).relu_()
            x = torch.addcmul(x, change, gate, out=None if torch.is_grad_enabled() else change)
        return x


@register(
    "joint",
    role="joint",
    sizes={
        "small": {"widths": [32, 48, 64, 96], "down": [1, 1, 2, 2], "up": [1, 1, 1]},
    },
)
class Joint(nn.Module):
    """Maps (batch, channel, y, x) to logits of the last `filled` days, then of `leads` more.

    The channels are each day's visible fire, then each day's hidden mask, then each feature on
    the last `context_days`.
    """

    takes_unseen = True
    focal = False
    cell = CELL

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
    ) -> None:
        super().__init__()
        self.history, self.context_days = history, context_days
        self.filled, self.leads = filled, leads
        going_down, going_up = (sum(n * 2**i for i, n in enumerate(half)) for half in (down, up))
        self.sight = ceil((1 + going_down) / CELL) + ceil(going_up / CELL)  # in cells
        self.halo = CELL * (self.sight + SPREAD)  # with the fire that decides the support there

        self.stem = conv(2 * history + channels * context_days, widths[0])
        self.encoder = nn.ModuleList(GatedStack(*level) for level in zip(widths, down, strict=True))
        self.halvings = nn.ModuleList(nn.Conv2d(a, b, 2, 2) for a, b in pairwise(widths))
        self.doublings = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, 2) for a, b in pairwise(widths))
        self.decoder = nn.ModuleList(GatedStack(*level) for level in zip(widths, up, strict=False))
        self.head = head(widths[0], filled + leads)
        with torch.no_grad():  # fire is sparse, and would start out drowned by the masks
            self.stem.weight[:, :history] *= 4
            self.stem.weight[:, history : 2 * history] /= 4

    def support(self, burning_cells: Tensor) -> Tensor:
        """Widen (batch, 1, y, x) cells with seen fire to a 5 x 5 square without its corners."""
        wide = F.max_pool2d(burning_cells, (3, 5), 1, (1, 2))
        return torch.maximum(wide, F.max_pool2d(burning_cells, (5, 3), 1, (2, 1)))

    def forward(self, x: Tensor, support: Tensor | None = None) -> Tensor:
        if support is None:
            burning = x[:, : self.history].amax(dim=1, keepdim=True)
            support = self.support((F.max_pool2d(burning, CELL) > 0).to(x.dtype))
        gates = [F.interpolate(support, scale_factor=scale) for scale in (8, 4, 2, 1)]
        x = self.stem(x * gates[0])
        gates = [gate.to(x.dtype) for gate in gates]  # under mixed precision
        skips = [self.encoder[0](x, gates[0])]
        for level, halve in enumerate(self.halvings, start=1):
            skips.append(self.encoder[level](halve(skips[-1]), gates[level]))
        x = skips.pop()
        for level in reversed(range(len(skips))):
            x = self.decoder[level](self.doublings[level](x).add_(skips.pop()), gates[level])
        return self.head(x).masked_fill_(gates[0] == 0, -torch.inf)
