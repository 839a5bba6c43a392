"""The importance-weighted bound, with doubly reparameterised gradients (Tucker et al., 2019)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.distributions import Normal
from torch.utils.checkpoint import checkpoint


def log_ratio(z: Tensor, prior: Normal, posterior: Normal) -> Tensor:
    return (prior.log_prob(z) - posterior.log_prob(z)).sum(-1)


def importance_bound(
    log_likelihood: Callable[[Tensor], Tensor],
    prior: Normal,
    posterior: Normal,
    samples: int,
    *,
    piece: int | None = None,
) -> Tensor:
    """log((1/K) sum_k p(x | z_k) p(z_k) / q(z_k)) for each item of a batch, with z_k from q.

    `log_likelihood` maps (sample, batch, latent) to (sample, batch). It is given `piece` samples
    at a time, and run again in the backward pass, so that memory does not grow with K.
    """
    z = posterior.rsample((samples,))
    if piece and piece < samples:
        pieces = [checkpoint(log_likelihood, part, use_reentrant=False) for part in z.split(piece)]
    else:
        pieces = [log_likelihood(z)]
    # The encoder's gradient flows through z alone, and takes each normalised weight a second time.
    fixed = Normal(posterior.loc.detach(), posterior.scale.detach())
    log_weights = torch.cat(pieces) + log_ratio(z, prior, fixed)
    if z.requires_grad:
        normalised = log_weights.detach().softmax(0)[..., None]
        z.register_hook(lambda gradient: gradient * normalised)
    return log_weights.logsumexp(0) - math.log(samples)
