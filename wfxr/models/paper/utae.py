"""U-TAE: a U-Net over each day, whose days are merged by attention worked out at the bottleneck."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wfxr.models.paper.blocks import conv, head, norm, sinusoids
from wfxr.models.registry import register

SIZES = {
    "paper": {"widths": [64, 128, 128], "depth": 2},
    "small": {"widths": [16, 32, 32], "depth": 1},
}


class LTAE(nn.Module):
    """Lightweight temporal attention: one learned query a head, and no value projection."""

    def __init__(self, width: int, heads: int, dropout: float, key_size: int = 8) -> None:
        super().__init__()
        self.norm = norm(width)
        self.keys = nn.Conv2d(width, heads * key_size, 1)
        self.query = nn.Parameter(torch.randn(heads, key_size))
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, days: int) -> Tensor:
        """(batch * day, width, y, x) to weights (batch, day, head, y, x) that sum over days."""
        age = sinusoids(torch.arange(days, device=x.device).flip(0), x.shape[1], period=100)
        dated = self.norm(x) + age.repeat(len(x) // days, 1)[..., None, None]
        keys = self.keys(dated).unflatten(1, self.query.shape).unflatten(0, (-1, days))
        scores = torch.einsum("bthkyx,hk->bthyx", keys, self.query) / self.query.shape[1] ** 0.5
        return self.dropout(scores.softmax(dim=1))


@register("utae", role="forecaster", sizes=SIZES)
class UTAE(nn.Module):
    def __init__(
        self,
        channels: int,
        *,
        widths: Sequence[int],
        depth: int,
        heads: int = 4,
        dropout: float = 0.1,
    ) -> None:
        super().__init__()
        levels = [widths[0], *widths]  # at 64, 32, 16 and 8 pixels
        self.encoder = nn.ModuleList([_convs(channels, levels[0], depth)])
        self.encoder.extend(_convs(a, b, depth, stride=2) for a, b in pairwise(levels))
        self.attention = LTAE(levels[-1], heads, dropout)
        rising = list(pairwise(levels[::-1]))
        self.doublings = nn.ModuleList(nn.ConvTranspose2d(a, b, 2, 2) for a, b in rising)
        self.decoder = nn.ModuleList(_convs(2 * b, b, 2) for _, b in rising)
        self.head = head(levels[0])

    def forward(self, x: Tensor) -> Tensor:
        days, x, maps = x.shape[1], x.flatten(0, 1), []
        for level in self.encoder:
            x = level(x)  # (batch * day, width, y, x)
            maps.append(x)
        weights = self.attention(x, days)
        x, *skips = (merge_days(level, weights) for level in reversed(maps))
        for double, level, skip in zip(self.doublings, self.decoder, skips, strict=True):
            x = level(torch.cat([double(x), skip], dim=1))
        return self.head(x)


def _convs(inputs: int, outputs: int, depth: int, *, stride: int = 1) -> nn.Sequential:
    layers = [conv(inputs, outputs, stride=stride)]
    layers += [conv(outputs, outputs) for _ in range(depth - 1)]
    return nn.Sequential(*(part for c in layers for part in (c, norm(outputs), nn.SiLU())))


def merge_days(maps: Tensor, weights: Tensor) -> Tensor:
    """Average each head's share of the channels over the days, with the bottleneck's weights."""
    batch, days, heads = weights.shape[:3]
    weights = F.interpolate(weights.flatten(0, 1), maps.shape[2:], mode="bilinear")
    weighted = maps.unflatten(1, (heads, -1)) * weights[:, :, None]
    return weighted.flatten(1, 2).unflatten(0, (batch, days)).sum(dim=1)
