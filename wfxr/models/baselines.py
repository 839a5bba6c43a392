"""What can be done without learning, behind the same interface as the networks."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wfxr.cube.baselines import BLUR_RADIUS_PIXELS, blur_weights
from wfxr.models.gated import grow
from wfxr.models.registry import register

BASELINES = ("random", "dilation", "persistence", "blur")


class Baseline(nn.Identity):
    """A network with no weights, which takes any number of channels."""

    takes_unseen = True  # as not burning
    halo = 0


@register("random", role="reconstructor")
class Random(Baseline):
    """A fair coin for each hidden pixel."""

    always_samples = True

    def sample(self, x: Tensor, noise: Tensor) -> Tensor:
        return torch.where(noise[:, :1] < 0.5, torch.inf, -torch.inf)


@register("dilation", role="reconstructor")
class Dilation(Baseline):
    """Whatever lies within an 11 x 11 box of visible fire burns."""

    halo = 5

    def forward(self, x: Tensor) -> Tensor:
        return torch.where(grow(x[:, -1:], self.halo, self.halo) > 0, torch.inf, -torch.inf)


@register("persistence", role="forecaster")
class Persistence(Baseline):
    """Tomorrow is like today."""

    history = 1

    def forward(self, x: Tensor) -> Tensor:
        return _logit(x[:, -1, -1:])


@register("blur", role="forecaster")
class Blur(Baseline):
    """Five days, weighted by 0.4 to the power of their age, blurred with a sigma of 1.5 pixels."""

    halo = BLUR_RADIUS_PIXELS

    def forward(self, x: Tensor) -> Tensor:
        ages, bell = map(x.new_tensor, blur_weights(x.shape[1]))
        recent = torch.einsum("t,btcyx->bcyx", ages, x[:, :, -1:])
        if recent.any():  # as few blocks of a continent have
            for shape in ((1, 1, -1, 1), (1, 1, 1, -1)):
                recent = F.conv2d(recent, bell.view(shape), padding="same")
        return _logit(recent)


def _logit(probability: Tensor) -> Tensor:
    """The logits of a map that is mostly 0, for which torch's own function takes a slow path."""
    logits, some = torch.full_like(probability, -torch.inf), probability > 0
    return logits.masked_scatter(some, probability[some].clamp(max=1).logit())
