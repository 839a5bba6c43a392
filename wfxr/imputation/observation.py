"""The zero-modified observation models: a probability of no fire, and a law for positive values.

Values are (..., variable, y, x) with NaN where unseen, and parameters (..., channel, y, x).
"""

import math
from abc import abstractmethod

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wfxr.imputation.challenge import weights


class Observation(nn.Module):
    channels: int
    thresholds: Tensor
    weights: Tensor

    def __init__(self, thresholds: np.ndarray) -> None:
        super().__init__()
        for name, table in (("thresholds", thresholds), ("weights", weights(thresholds))):
            self.register_buffer(name, torch.tensor(table).float()[..., None, None], False)

    @abstractmethod
    def log_positive(self, parameters: Tensor, values: Tensor) -> Tensor:
        """The log-likelihood of each value, given that it is above 0."""

    @abstractmethod
    def positive_cdf(self, parameters: Tensor) -> Tensor:
        """The CDF at each threshold, given that the value is above 0."""

    def log_likelihood(self, parameters: Tensor, values: Tensor) -> Tensor:
        """The log-likelihood of a map's seen values. Channel 0 is the logit of no fire."""
        positive, seen = values > 0, ~values.isnan()
        zero_logit = parameters[..., 0, :, :]
        coin = F.logsigmoid(torch.where(positive.any(-3), -zero_logit, zero_logit))
        sizes = self.log_positive(parameters[..., 1:, :, :], values.where(positive, 1))
        return (coin * seen.any(-3) + (sizes * positive).sum(-3)).sum((-2, -1))

    def cdf(self, zero: Tensor, parameters: Tensor) -> Tensor:
        """The CDFs, (..., variable, threshold, y, x), given each variable's probability of 0."""
        zero = zero.unsqueeze(-3)
        return zero + (1 - zero) * self.positive_cdf(parameters)

    def score(self, cdf: Tensor, values: Tensor) -> Tensor:
        """The challenge's score for each seen value, and 0 for the others."""
        below = values.unsqueeze(-3) <= self.thresholds
        return (self.weights * (below.float() - cdf) ** 2).sum(-3) * ~values.isnan()


class LogNormal(Observation):
    channels = 4

    def log_positive(self, parameters: Tensor, values: Tensor) -> Tensor:
        mean, deviation = self._moments(parameters)
        z = (values.log() - mean) / deviation
        return -(z**2) / 2 - (deviation * values * math.sqrt(2 * math.pi)).log()

    def positive_cdf(self, parameters: Tensor) -> Tensor:
        mean, deviation = (moment.unsqueeze(-3) for moment in self._moments(parameters))
        # A count is the nearest whole number to the log-normal draw.
        half = self.thresholds.new_tensor([0.5, 0])[:, None, None, None]
        edges = (self.thresholds + half).where(self.thresholds > 0, 0)
        return torch.special.ndtr((edges.log() - mean) / deviation)

    def _moments(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        mean, spread = parameters.chunk(2, dim=-3)
        # The floor keeps the density from growing without bound on counts of exactly 1.
        return mean, F.softplus(spread + 1) + 0.3


class Binned(Observation):
    """A bin from each threshold to the next, and one past the last."""

    def __init__(self, thresholds: np.ndarray) -> None:
        super().__init__(thresholds)
        self.channels = thresholds.size

    def log_positive(self, parameters: Tensor, values: Tensor) -> Tensor:
        masses = parameters.unflatten(-3, (2, -1)).log_softmax(-3)
        bins = (values.unsqueeze(-3) > self.thresholds[:, 1:]).sum(-3, keepdim=True)
        return masses.gather(-3, bins.expand_as(masses[..., :1, :, :])).squeeze(-3)

    def positive_cdf(self, parameters: Tensor) -> Tensor:
        masses = parameters.unflatten(-3, (2, -1)).softmax(-3)
        return F.pad(masses.cumsum(-3), (0, 0, 0, 0, 1, -1))


OBSERVATIONS: dict[str, type[Observation]] = {"lognormal": LogNormal, "binned": Binned}


def settle_zero(probability: Tensor, visible: Tensor) -> Tensor:
    """A cell has no burnt area exactly when it has no fire, so a seen value settles the other."""
    other = visible.flip(-3)
    return torch.where(other.isnan(), probability, (other == 0).float())
