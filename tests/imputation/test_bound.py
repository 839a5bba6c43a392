"""On z ~ N(m, 1) and x | z ~ N(a z, 0.5²), where x ~ N(a m, a² + 0.5²) is known."""

import math

import pytest
import torch
from torch.distributions import Normal, kl_divergence

from wfxr.imputation.bound import importance_bound

X, NOISE, COPIES = 1.3, 0.5, 20_000


def ordinary_bound(log_likelihood, prior, posterior, samples):
    """The same bound, with the gradients that reparameterisation alone gives."""
    z = posterior.rsample((samples,))
    log_weights = log_likelihood(z) + (prior.log_prob(z) - posterior.log_prob(z)).sum(-1)
    return log_weights.logsumexp(0) - math.log(samples)


def case(samples, estimate=importance_bound, **options):
    """The bound and its gradients, for many independent copies of the one problem."""
    torch.manual_seed(0)
    start = {"slope": 0.8, "prior_mean": 0.2, "mean": 0.9, "scale": 0.8}
    given = {name: torch.full((COPIES, 1), value).requires_grad_() for name, value in start.items()}
    bound = estimate(
        lambda z: Normal(given["slope"] * z, NOISE).log_prob(torch.tensor(X)).sum(-1),
        Normal(given["prior_mean"], 1.0),
        Normal(given["mean"], given["scale"]),
        samples,
        **options,
    )
    bound.sum().backward()
    return bound.detach(), {name: value.grad for name, value in given.items()}


def test_one_sample_gives_the_elbo():
    fit = Normal(0.8 * 0.9, NOISE).log_prob(torch.tensor(X)) - (0.8 * 0.8) ** 2 / (2 * NOISE**2)
    elbo = fit - kl_divergence(Normal(0.9, 0.8), Normal(0.2, 1.0))
    assert case(1)[0].mean().item() == pytest.approx(elbo.item(), abs=0.03)


def test_the_bound_rises_towards_the_likelihood():
    likelihood = Normal(0.8 * 0.2, (0.8**2 + NOISE**2) ** 0.5).log_prob(torch.tensor(X))
    gaps = [likelihood - case(samples)[0].mean() for samples in (1, 4, 16, 128)]
    assert gaps == sorted(gaps, reverse=True) and gaps[0] > 0.3 and abs(gaps[-1]) < 0.005


def test_dreg_has_the_ordinary_mean_with_less_variance():
    (_, dreg), (_, ordinary) = case(8), case(8, ordinary_bound)
    for name in ("mean", "scale"):
        error = (dreg[name] - ordinary[name]).std() / COPIES**0.5
        assert abs(dreg[name].mean() - ordinary[name].mean()) < 3 * error < abs(dreg[name].mean())
        assert dreg[name].var() < ordinary[name].var() / 5
    for name in ("slope", "prior_mean"):
        torch.testing.assert_close(dreg[name], ordinary[name])


def test_pieces_change_neither_the_bound_nor_its_gradients():
    torch.testing.assert_close(case(10, piece=3), case(10))
