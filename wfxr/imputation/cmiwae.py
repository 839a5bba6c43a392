"""CMIWAE: the conditional missing-data importance-weighted autoencoder (Ivek and Vlah, 2022)."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Normal
from torch.nn import functional as F

from wfxr.errors import check_choice
from wfxr.imputation.bound import importance_bound, log_ratio
from wfxr.imputation.observation import OBSERVATIONS, settle_zero
from wfxr.imputation.record import Record
from wfxr.training.recipe import Recipe

MONTH_CHANNELS = 3  # of a month's embedding
PIECE_CELLS = 200_000  # that the decoder works on at once, over all samples and months
PAPER = Recipe("one-cycle", 3e-3, batch_size=12, patience=100, channels_last=False, workers=0)


class Design(NamedTuple):
    """What the two encoders and the decoder share."""

    coarsest: list[int]  # the height and width of the last level
    kernel: int
    latent: int
    dropout: float


class CMIWAE(nn.Module):
    rehides = False  # it learns from all that was seen
    sizes: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {},
        "small": {
            "encoder": 32,
            "decoder": [32, 32, 16, 16],
            "kernel": 3,
            "latent": 16,
            "samples": 4,
            "test_samples": 128,
        },
    }
    recipes: ClassVar = {"paper": PAPER, "small": PAPER}
    members: ClassVar = {"paper": 30, "small": 3}

    def __init__(
        self,
        covariates: int,
        shape: tuple[int, int],
        thresholds: np.ndarray,
        *,
        observation: str = "binned",
        skips: bool = True,
        encoder: int = 64,
        auxiliary: int = 32,
        decoder: Sequence[int] = (32, 32, 16, 16, 8, 8),
        kernel: int = 5,
        latent: int = 64,
        dropout: float = 0.1,
        samples: int = 768,
        test_samples: int = 768,
    ) -> None:
        super().__init__()
        levels, self.samples, self.test_samples = len(decoder), samples, test_samples
        coarsest = [math.ceil(size / 2 ** (levels - 1)) for size in shape]
        check_choice("observation", observation, OBSERVATIONS)
        self.observation = OBSERVATIONS[observation](thresholds)
        self.month = nn.Embedding(12, MONTH_CHANNELS)
        design = Design(coarsest, kernel, latent, dropout)
        self.encoder = Encoder(4 + covariates + MONTH_CHANNELS, [encoder] * levels, design)
        self.auxiliary_encoder = Encoder(covariates + MONTH_CHANNELS, [auxiliary] * levels, design)
        borrowed = [min(width, auxiliary) * skips for width in decoder]
        self.decoder = Decoder(decoder, borrowed, 1 + self.observation.channels, design)

    @staticmethod
    def inputs(record: Record, step: int, *_: Any) -> np.ndarray:
        return record.covariates[step]

    def loss(self, x: Tensor, month: Tensor, visible: Tensor, _: Tensor) -> Tensor:
        """The negative bound, for each cell with a seen value."""
        prior, posterior, skips = self._encode(x, month, visible)

        def log_likelihood(z: Tensor) -> Tensor:
            return self.observation.log_likelihood(self.decoder(z, skips).float(), visible)

        bound = importance_bound(log_likelihood, prior, posterior, self.samples, piece=_piece(x))
        return -bound.sum() / (~visible.isnan()).any(1).sum().clamp(min=1)

    def predict(
        self, x: Tensor, month: Tensor, visible: Tensor, *, quick: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The decoder's CDFs mixed by the importance weights; and the log-likelihood."""
        prior, posterior, skips = self._encode(x, month, visible)
        samples = self.samples if quick else self.test_samples
        mixture, total = x.new_zeros(()), x.new_full((len(x),), -math.inf)
        for z in posterior.sample((samples,)).split(_piece(x)):
            parameters = self.decoder(z, skips).float()  # (sample, batch, channel, y, x)
            log_weights = self.observation.log_likelihood(parameters, visible)
            log_weights += log_ratio(z, prior, posterior)
            zero = settle_zero(parameters[:, :, :1].sigmoid(), visible)
            cdf = self.observation.cdf(zero, parameters[:, :, 1:])
            before, total = total, total.logaddexp(log_weights.logsumexp(0))
            mixture = mixture * (before - total).exp().view(-1, 1, 1, 1, 1)
            mixture = mixture + torch.einsum("kb,kb...->b...", (log_weights - total).exp(), cdf)
        return mixture, total - math.log(samples)

    def _encode(
        self, x: Tensor, month: Tensor, visible: Tensor
    ) -> tuple[Normal, Normal, list[Tensor]]:
        season = self.month(month)[..., None, None].expand(-1, -1, *x.shape[-2:])
        auxiliary, filled = torch.cat([x, season], 1), visible.nan_to_num(0)
        scaled = filled / self.observation.thresholds[:, -1]
        posterior, _ = self.encoder(torch.cat([scaled, filled.log1p(), auxiliary], 1))
        prior, skips = self.auxiliary_encoder(auxiliary)
        return prior, posterior, skips


class Encoder(nn.Module):
    """Convolutions that halve the map from the second on, then one affine map to a Gaussian."""

    def __init__(self, inputs: int, widths: list[int], design: Design) -> None:
        super().__init__()
        coarsest, kernel, latent, dropout = design
        self.layers = nn.ModuleList()
        for level, (before, width) in enumerate(pairwise([inputs, *widths])):
            convolution = nn.Conv2d(before, width, kernel, 2 if level else 1, kernel // 2)
            self.layers.append(nn.Sequential(nn.Dropout(dropout), convolution, _activation(width)))
        affine = nn.Linear(widths[-1] * math.prod(coarsest), 2 * latent)
        self.head = nn.Sequential(nn.Flatten(), nn.Dropout(dropout), affine)

    def forward(self, x: Tensor) -> tuple[Normal, list[Tensor]]:
        levels = [x := layer(x) for layer in self.layers]
        mean, spread = self.head(x).float().chunk(2, dim=1)
        return Normal(mean, F.softplus(spread) + 1e-4), levels


class Decoder(nn.Module):
    """The encoder's mirror. At each level it borrows channels of the auxiliary encoder."""

    def __init__(
        self, widths: Sequence[int], borrowed: list[int], outputs: int, design: Design
    ) -> None:
        super().__init__()
        coarsest, kernel, latent, dropout = design
        self.borrowed, self.dropout = borrowed, nn.Dropout(dropout)
        affine = nn.Linear(latent, widths[0] * math.prod(coarsest))
        self.stem = nn.Sequential(affine, nn.Unflatten(1, (widths[0], *coarsest)))
        self.activations = nn.ModuleList(_activation(width) for width in widths)
        strides = [2] * (len(widths) - 1) + [1]
        levels = zip(widths, borrowed, [*widths[1:], outputs], strides, strict=True)
        self.layers = nn.ModuleList(
            nn.ConvTranspose2d(a + more, b, kernel, stride, kernel // 2, stride - 1)
            for a, more, b, stride in levels
        )

    def forward(self, z: Tensor, skips: list[Tensor]) -> Tensor:
        x = self.stem(self.dropout(z.flatten(0, 1)))  # (sample * batch, channel, y, x)
        levels = zip(self.activations, self.layers, skips[::-1], self.borrowed, strict=True)
        for activate, layer, skip, channels in levels:
            x = activate(x[..., : skip.shape[-2], : skip.shape[-1]])  # an odd size was rounded up
            x = layer(self.dropout(torch.cat([x, skip[:, :channels].repeat(len(z), 1, 1, 1)], 1)))
        return x.unflatten(0, z.shape[:2])


def _activation(channels: int) -> nn.Module:
    return nn.Sequential(nn.BatchNorm2d(channels), nn.Softplus())


def _piece(x: Tensor) -> int:
    return max(PIECE_CELLS // x[:, 0].numel(), 1)
