"""MaskD3PM: discrete diffusion over {0, 1, MASK}, in which MASK absorbs."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from wfxr.models.paper.blocks import RARE, Decoder, Encoder, ResidualStack, sinusoids
from wfxr.models.registry import register

SIZES = {
    "paper": {"widths": [64, 128, 256], "depth": 2, "embedding": 256, "strides": 10},
    "small": {"widths": [16, 16, 32], "depth": 1, "embedding": 32, "strides": 3},
}


@register("maskd3pm", role="reconstructor", sizes=SIZES)
class MaskD3PM(nn.Module):
    """By step s a hidden pixel has become MASK with probability s / steps. Seen pixels never do."""

    focal = False  # categorical cross-entropy
    always_samples = True

    def __init__(
        self,
        channels: int,
        *,
        widths: Sequence[int],
        depth: int,
        embedding: int,
        strides: int,
        steps: int = 100,
    ) -> None:
        super().__init__()
        self.embedding, self.strides, self.steps = embedding, strides, steps
        self.embed_step = nn.Sequential(nn.Linear(embedding, embedding), nn.SiLU())
        self.encoder = Encoder(channels + 3, widths, depth, embedding)
        self.bottleneck = ResidualStack(widths[-1], widths[-1], depth, embedding)
        self.decoder = Decoder(widths, depth, embedding)
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: Tensor, fire: Tensor, masked: Tensor, step: Tensor) -> Tensor:
        """The log-odds that each pixel burns at step 0."""
        known = (~masked).to(x.dtype)
        state = [known * (1 - fire), known * fire, 1 - known]  # one-hot: 0, 1, MASK
        embedding = self.embed_step(sinusoids(step, self.embedding, period=10_000))
        code, skips = self.encoder(torch.cat([x, *state], dim=1), embedding)
        classes = self.head(self.decoder(self.bottleneck(code, embedding), skips, embedding))
        return classes[:, 1:] - classes[:, :1] + RARE

    def loss_terms(self, x: Tensor, truth: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Denoise from a random step; only pixels that are MASK there are scored."""
        step = torch.randint(1, self.steps + 1, (len(x),), device=x.device)
        absorbed = torch.rand_like(truth) < step[:, None, None, None] / self.steps
        masked = (x[:, -2:-1] == 0) & (absorbed | truth.isnan())
        logits = self(x, x[:, -1:] + truth.nan_to_num(), masked, step)
        return logits, truth.where(masked, torch.nan), x.new_zeros(())

    def sample(self, x: Tensor, noise: Tensor) -> Tensor:
        """Run the chain back in strides. Returns each pixel's log-odds when it was drawn."""
        fire, hidden = x[:, -1:], x[:, -2:-1] == 0
        absorbed_at, logits = noise[:, 1:] * self.steps, torch.zeros_like(fire)
        for step in torch.linspace(self.steps, 0, self.strides + 1)[:-1].round().tolist():
            masked = hidden & (absorbed_at <= step)
            now = self(x, fire, masked, x.new_full((len(x),), step)).float()
            logits = now.where(masked, logits)
            fire = (noise[:, :1] < now.sigmoid()).to(x.dtype).where(masked, fire)
        return logits
