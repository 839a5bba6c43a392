"""The parts that the paper's networks share: 3 x 3 convolutions, GroupNorm(8) and SiLU."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

RARE = -4.0  # logit at which output layers start: fire is rare


def conv(inputs: int, outputs: int, *, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, stride, padding=1)


def norm(channels: int) -> nn.GroupNorm:
    return nn.GroupNorm(8, channels)


def head(inputs: int, outputs: int = 1) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, 1)
    layer.bias = nn.Parameter(torch.full((outputs,), RARE))
    return layer


class ResidualBlock(nn.Module):
    """Two convolutions and a shortcut. An embedding, if any, scales and shifts a norm (AdaGN)."""

    def __init__(self, inputs: int, outputs: int, embedding: int = 0) -> None:
        super().__init__()
        self.first = nn.Sequential(conv(inputs, outputs), norm(outputs))
        self.second = nn.Sequential(nn.SiLU(), conv(outputs, outputs), norm(outputs))
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)
        self.modulation = nn.Linear(embedding, 2 * outputs) if embedding else None

    def forward(self, x: Tensor, embedding: Tensor | None = None) -> Tensor:
        h = self.first(x)
        if self.modulation is not None:
            scale, shift = self.modulation(embedding)[..., None, None].chunk(2, dim=1)
            h = h * (1 + scale) + shift
        return F.silu(self.shortcut(x) + self.second(h))


class ResidualStack(nn.Module):
    def __init__(self, inputs: int, outputs: int, depth: int, embedding: int = 0) -> None:
        super().__init__()
        widths = [inputs] + [outputs] * (depth - 1)
        self.blocks = nn.ModuleList(ResidualBlock(width, outputs, embedding) for width in widths)

    def forward(self, x: Tensor, embedding: Tensor | None = None) -> Tensor:
        for block in self.blocks:
            x = block(x, embedding)
        return x


class Encoder(nn.Module):
    """Residual blocks, then a halving, at each width. Returns the bottleneck and the skips."""

    def __init__(self, inputs: int, widths: Sequence[int], depth: int, embedding: int = 0) -> None:
        super().__init__()
        steps = zip([inputs, *widths], widths, strict=False)
        self.levels = nn.ModuleList(ResidualStack(a, b, depth, embedding) for a, b in steps)
        self.halvings = nn.ModuleList(conv(width, width, stride=2) for width in widths)

    def forward(self, x: Tensor, embedding: Tensor | None = None) -> tuple[Tensor, list[Tensor]]:
        skips = []
        for level, halve in zip(self.levels, self.halvings, strict=True):
            skips.append(level(x, embedding))
            x = halve(skips[-1])
        return x, skips


class Decoder(nn.Module):
    """The encoder's mirror: a doubling, the skip, then residual blocks, at each width."""

    def __init__(self, widths: Sequence[int], depth: int, embedding: int = 0) -> None:
        super().__init__()
        widths = list(reversed(widths))
        steps = zip([widths[0], *widths], widths, strict=False)
        self.doublings = nn.ModuleList(nn.ConvTranspose2d(a, b, 2, 2) for a, b in steps)
        self.levels = nn.ModuleList(ResidualStack(2 * w, w, depth, embedding) for w in widths)

    def forward(self, x: Tensor, skips: list[Tensor], embedding: Tensor | None = None) -> Tensor:
        for double, level, skip in zip(self.doublings, self.levels, skips[::-1], strict=True):
            x = level(torch.cat([double(x), skip], dim=1), embedding)
        return x


def sinusoids(positions: Tensor, size: int, period: float) -> Tensor:
    """The Transformer's encoding of positions: (position,) to (position, size)."""
    rates = period ** -torch.linspace(0, 1, size // 2, device=positions.device)
    angles = positions[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], dim=1)
