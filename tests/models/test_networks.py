import numpy as np
import pytest
import torch
from scipy import ndimage
from torch.utils.flop_counter import FlopCounterMode

import wfxr
from wfxr.models.registry import architecture

RECONSTRUCTORS = ["maskunet", "maskcvae", "maskvit", "maskd3pm"]


def build(name, size="small", channels=2):
    torch.manual_seed(0)
    return architecture(name).network(channels, **architecture(name).sizes[size]).eval()


@pytest.mark.parametrize("name", [*RECONSTRUCTORS, "utae"])
def test_paper_sizes_take_the_papers_input(name):
    with torch.device("meta"):
        if name == "utae":
            logits = build(name, "paper", 41)(torch.zeros(2, 5, 41, 64, 64))
        else:
            network, x = build(name, "paper", 42), torch.zeros(2, 42, 64, 64)
            logits = (
                network(x, x[:, :1], x[:, :1] > 0, x[:, 0, 0, 0])
                if name == "maskd3pm"
                else network(x)
            )
    assert logits.shape == (2, 1, 64, 64)


def test_the_vit_attends_to_the_environment():
    network, x = build("maskvit", channels=5), torch.rand(1, 5, 64, 64, requires_grad=True)
    network(x)[0, 0, 0, 0].backward()
    assert x.grad[0, :3, -1, -1].abs().min() > 0


def test_the_cvaes_penalty_is_a_tenth_of_the_kl_from_its_learned_prior():
    network = build("maskcvae")
    for layer, mean in ((network.prior, 1.0), (network.posterior, 3.0)):
        torch.nn.init.zeros_(layer.weight)
        layer.bias.data = torch.tensor([mean] * 16 + [0.0] * 16)
    _, _, penalty = network.loss_terms(torch.zeros(1, 2, 64, 64), torch.zeros(1, 1, 64, 64))
    assert penalty.item() == pytest.approx(0.1 * 16 * (3 - 1) ** 2 / 2)


def test_diffusion_holds_seen_pixels_and_never_changes_a_drawn_one():
    network, states = build("maskd3pm"), []
    network.head.bias.data[1] += 4
    network.register_forward_pre_hook(lambda _, inputs: states.append(inputs[1:3]))
    seen = (torch.rand(1, 1, 64, 64) < 0.5).float()
    fire = seen * (torch.rand(1, 1, 64, 64) < 0.3)
    network.sample(torch.cat([seen, fire], dim=1), torch.rand(1, 2, 64, 64))
    shares = [masked[seen == 0].float().mean().item() for _, masked in states]
    np.testing.assert_allclose(shares, [1, 0.67, 0.33], atol=0.04)
    assert all(
        torch.equal(state[seen == 1], fire[seen == 1]) and not masked[seen == 1].any()
        for state, masked in states
    )
    assert torch.equal(states[1][0][~states[1][1]], states[2][0][~states[1][1]])


def test_baselines_agree_with_scipy(scattered):
    seen = scattered.active_fire.fillna(0).values
    dilated = np.where(
        scattered.active_fire.isnull(), ndimage.maximum_filter(seen, (1, 11, 11)), seen
    )
    np.testing.assert_array_equal(scattered.fire.reconstruct("dilation").active_fire, dilated)
    np.testing.assert_array_equal(
        scattered.fire.forecast("persistence").fire_probability[0], seen[-1]
    )
    recent = np.average(seen[-5:], axis=0, weights=0.4 ** np.arange(5)[::-1])
    blurred = ndimage.gaussian_filter(recent, 1.5, mode="constant")
    np.testing.assert_allclose(
        scattered.fire.forecast("blur").fire_probability[0], blurred, atol=1e-6
    )
    coins = scattered.fire.reconstruct("random").active_fire.where(scattered.active_fire.isnull())
    assert coins.mean() == pytest.approx(0.5, abs=0.01)


def test_the_default_models_forecast_costs_under_half_a_gigaflop():
    stage = wfxr.load_model().forecaster
    with FlopCounterMode(display=False) as counter:
        stage.network.near(torch.zeros(1, stage.inputs, 64, 64))
    assert 0 < counter.get_total_flops() <= 0.5e9


def test_the_joint_models_halo_covers_all_that_it_sees():
    stage = architecture("joint").build(wfxr.load_model().forecaster.settings)
    for weights in stage.network.parameters():
        weights.data.abs_().mul_(0.3)
    x = torch.ones(1, stage.inputs, 168, 168, requires_grad=True)
    stage.network.fill(x, stage.network.near(x))[0, 0, 80:88, 80:88].sum().backward()
    rows = x.grad[0].abs().sum((0, 2)).nonzero()
    # Fire a further 32 pixels off decides the support; the wind's channels see only 7.
    assert 24 < max(80 - rows.min(), rows.max() - 87) <= stage.network.halo - 32
