"""What can be done without learning, behind the same interface as the networks."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wfxr.cube.baselines import BLUR_RADIUS, blur_weights
from wfxr.models.registry import register


class Baseline(nn.Module):
    takes_unseen = True  # as not burning
    halo = 0

    def __init__(self, channels: int) -> None:
        super().__init__()


@register("random", role="reconstructor")
class Random(Baseline):
    """A fair coin for each hidden pixel."""

    always_samples = True

    def sample(self, x: Tensor, noise: Tensor) -> Tensor:
        return (noise[:, :1] < 0.5).float().logit()


@register("dilation", role="reconstructor")
class Dilation(Baseline):
    """Whatever lies within an 11 x 11 box of visible fire burns."""

    halo = 5

    def forward(self, x: Tensor) -> Tensor:
        along_rows = F.max_pool2d(x[:, -1:], (1, 11), 1, (0, 5))
        return F.max_pool2d(along_rows, (11, 1), 1, (5, 0)).logit()


@register("persistence", role="forecaster")
class Persistence(Baseline):
    """Tomorrow is like today."""

    history = 1

    def forward(self, x: Tensor) -> Tensor:
        return x[:, -1, -1:].logit()


@register("blur", role="forecaster")
class Blur(Baseline):
    """Five days, weighted by 0.4 to the power of their age, blurred with a sigma of 1.5 pixels."""

    halo = BLUR_RADIUS

    def forward(self, x: Tensor) -> Tensor:
        ages, bell = map(x.new_tensor, blur_weights(x.shape[1]))
        recent = torch.einsum("t,btcyx->bcyx", ages, x[:, :, -1:])
        logits = torch.full_like(recent, -torch.inf)
        if not recent.any():  # as in most blocks of a continent
            return logits
        for shape in ((1, 1, -1, 1), (1, 1, 1, -1)):
            recent = F.conv2d(recent, bell.view(shape), padding="same")
        near = recent > 0  # the logit of 0 takes a slow path
        return logits.masked_scatter(near, recent[near].clamp(max=1).logit())
