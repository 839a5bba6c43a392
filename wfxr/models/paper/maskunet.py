"""MaskUNet: a residual U-Net with self-attention at the bottleneck."""

from collections.abc import Sequence

from torch import Tensor, nn

from wfxr.models.paper.blocks import Decoder, Encoder, ResidualStack, head, norm
from wfxr.models.registry import register

SIZES = {
    "paper": {"widths": [64, 128, 256, 512], "depth": 2, "heads": 8},
    "small": {"widths": [16, 16, 32, 32], "depth": 1, "heads": 4},
}


@register("maskunet", role="reconstructor", sizes=SIZES)
class MaskUNet(nn.Module):
    def __init__(self, channels: int, *, widths: Sequence[int], depth: int, heads: int) -> None:
        super().__init__()
        self.encoder = Encoder(channels, widths, depth)
        self.bottleneck = ResidualStack(widths[-1], widths[-1], depth)
        self.attention_norm = norm(widths[-1])
        self.attention = nn.MultiheadAttention(widths[-1], heads, batch_first=True)
        self.decoder = Decoder(widths, depth)
        self.head = head(widths[0])

    def forward(self, x: Tensor) -> Tensor:
        x, skips = self.encoder(x)
        x = self.bottleneck(x)  # (batch, width, 4, 4)
        tokens = self.attention_norm(x).flatten(2).mT  # (batch, 16, width)
        attended, _ = self.attention(tokens, tokens, tokens, need_weights=False)
        return self.head(self.decoder(x + attended.mT.reshape(x.shape), skips))
