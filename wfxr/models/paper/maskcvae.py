"""MaskCVAE: a conditional variational autoencoder with a learned prior."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence

from wfxr.models.paper.blocks import Decoder, Encoder, ResidualBlock, head
from wfxr.models.registry import register

SIZES = {
    "paper": {"widths": [64, 128, 256], "depth": 2, "latent": 128},
    "small": {"widths": [16, 16, 32], "depth": 1, "latent": 16},
}


@register("maskcvae", role="reconstructor", sizes=SIZES)
class MaskCVAE(nn.Module):
    def __init__(
        self, channels: int, *, widths: Sequence[int], depth: int, latent: int, beta: float = 0.1
    ) -> None:
        super().__init__()
        self.latent, self.beta = latent, beta
        self.encoder = Encoder(channels, widths, depth)
        self.recogniser = Encoder(channels + 1, widths, depth)  # also sees the true fire
        self.prior = nn.Linear(widths[-1], 2 * latent)
        self.posterior = nn.Linear(widths[-1], 2 * latent)
        self.fusion = ResidualBlock(widths[-1] + latent, widths[-1])
        self.decoder = Decoder(widths, depth)
        self.head = head(widths[0])

    def forward(self, x: Tensor) -> Tensor:
        """Decode the prior's mean."""
        code, skips = self.encoder(x)
        return self._decode(code, skips, _gaussian(self.prior, code).mean)

    def sample(self, x: Tensor, noise: Tensor) -> Tensor:
        """Decode a draw from the prior."""
        code, skips = self.encoder(x)
        z = _gaussian(self.prior, code).icdf(noise[:, 1].flatten(1)[:, : self.latent])
        return self._decode(code, skips, z)

    def loss_terms(self, x: Tensor, truth: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The ELBO's parts: logits from the posterior, their target, and beta times KL."""
        code, skips = self.encoder(x)
        recognised, _ = self.recogniser(torch.cat([x, truth.nan_to_num()], dim=1))
        posterior = _gaussian(self.posterior, recognised)
        divergence = kl_divergence(posterior, _gaussian(self.prior, code)).sum()
        return self._decode(code, skips, posterior.rsample()), truth, self.beta * divergence

    def _decode(self, code: Tensor, skips: list[Tensor], z: Tensor) -> Tensor:
        z = z[..., None, None].expand(-1, -1, *code.shape[2:])  # (batch, latent, 8, 8)
        return self.head(self.decoder(self.fusion(torch.cat([code, z], dim=1)), skips))


def _gaussian(layer: nn.Module, code: Tensor) -> Normal:
    mean, log_std = layer(code.mean(dim=(2, 3))).float().chunk(2, dim=1)
    return Normal(mean, log_std.clamp(-6, 3).exp(), validate_args=False)
