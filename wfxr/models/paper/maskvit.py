"""MaskViT: a Transformer in which patches of fire attend to each other and to the environment."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wfxr.models.paper.blocks import head, sinusoids
from wfxr.models.registry import register

SIZES = {
    "paper": {"width": 256, "depth": 6, "heads": 8, "expansion": 4},
    "small": {"width": 48, "depth": 2, "heads": 2, "expansion": 2},
}
PATCH_PIXELS, TOKENS = 4, 16  # pixels a patch, and patches a side


@register("maskvit", role="reconstructor", sizes=SIZES)
class MaskViT(nn.Module):
    def __init__(
        self, channels: int, *, width: int, depth: int, heads: int, expansion: int
    ) -> None:
        super().__init__()
        self.context = max(channels - 2, 1)  # with no environment, visibility stands in for it
        self.embed_fire = nn.Conv2d(2, width, PATCH_PIXELS, PATCH_PIXELS)
        self.embed_context = nn.Conv2d(self.context, width, PATCH_PIXELS, PATCH_PIXELS)
        # Learned, but started from sinusoids so that neighbours find each other at once.
        line = sinusoids(torch.arange(TOKENS) * 1.5, width // 2, period=10)
        rows, cols = line.repeat_interleave(TOKENS, dim=0), line.repeat(TOKENS, 1)
        self.position = nn.Parameter(0.3 * torch.cat([rows, cols], dim=1))
        layer = partial(nn.TransformerDecoderLayer, width, heads, expansion * width, 0.0, "gelu")
        self.layers = nn.ModuleList(layer(batch_first=True, norm_first=True) for _ in range(depth))
        self.norm = nn.LayerNorm(width)
        self.head = head(width, PATCH_PIXELS**2)

    def forward(self, x: Tensor) -> Tensor:
        fire = self.embed_fire(x[:, -2:]).flatten(2).mT + self.position  # (batch, 256, width)
        context = self.embed_context(x[:, : self.context]).flatten(2).mT + self.position
        for layer in self.layers:
            fire = layer(fire, context)
        patches = self.norm(fire).mT.unflatten(2, (TOKENS, TOKENS))
        return F.pixel_shuffle(self.head(patches), PATCH_PIXELS)
