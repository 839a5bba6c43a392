import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from wfxr.imputation.challenge import THRESHOLDS
from wfxr.imputation.cmiwae import CMIWAE
from wfxr.imputation.fit import Months
from wfxr.imputation.neighbours import Neighbours
from wfxr.imputation.observation import Binned, LogNormal
from wfxr.imputation.record import Record, fit_scaling

SMALL = {**CMIWAE.sizes["small"], "test_samples": 6}
NETWORKS = {
    "neighbours": (Neighbours, {}),
    "binned": (CMIWAE, SMALL),
    "lognormal without skips": (CMIWAE, {**SMALL, "observation": "lognormal", "skips": False}),
}


def prepared(records, name, *, training, seed=0):
    torch.manual_seed(seed)
    record, (kind, settings) = Record.of(records, fit_scaling(records, ["heat"])), NETWORKS[name]
    network = kind(4, (9, 9), THRESHOLDS, **settings).train(training)
    months = Months(record, np.arange(7, 14), network, seed, training)
    return network, torch.utils.data.default_collate([months[n] for n in range(3)])


@pytest.mark.parametrize("name", NETWORKS)
def test_hidden_values_never_change_the_loss(whole, name):
    """The loss is that of the seen values alone: not of the gaps as zeros, nor as anything else."""
    network, (x, month, visible, hidden) = prepared(whole, name, training=False)
    unseen = (hidden if network.rehides else visible).isnan().all(1, keepdim=True)

    def loss(junk):
        torch.manual_seed(0)
        if network.rehides:
            return network.loss(x + junk * unseen, month, visible, hidden)
        with network.decoder.register_forward_hook(lambda _, __, said: said + junk * unseen):
            return network.loss(x, month, visible, hidden + junk)

    assert loss(0) == loss(5) and loss(0).isfinite()
    as_zeros = visible.nan_to_num(0), hidden.nan_to_num(0)
    torch.manual_seed(0)
    assert network.loss(x, month, *as_zeros) != loss(0)


@pytest.mark.parametrize("kind", [Binned, LogNormal])
def test_what_is_said_of_unseen_values_gets_no_gradient(kind):
    observation = kind(THRESHOLDS)
    parameters = torch.randn(1 + observation.channels, 1, 3, requires_grad=True)
    values = torch.tensor([[[3.0, np.nan, 2.0]], [[8.5, np.nan, np.nan]]])
    observation.log_likelihood(parameters, values).backward()
    of_ba = parameters.grad[29:] if kind is Binned else parameters.grad[[2, 4]]
    assert not parameters.grad[..., 1].any() and not of_ba[..., 2].any() and of_ba[..., 0].any()


@given(step=st.integers(0, 55), seed=st.integers(0, 99))
def test_values_hidden_anew_do_not_reach_the_inputs(records, step, seed):
    scaling = fit_scaling(records, ["heat"])
    record, changed = Record.of(records, scaling), Record.of(records, scaling)
    hidden = record.rehide(step, np.random.default_rng(seed))
    changed.values[step][hidden] += 50
    visible = np.where(hidden, np.nan, record.values[step])
    first, second = (Neighbours.inputs(r, step, visible, None) for r in (record, changed))
    assert hidden.any() and np.array_equal(first, second)


@given(name=st.sampled_from(list(NETWORKS)), seed=st.integers(0, 999), wild=st.floats(0.1, 4))
def test_every_cdf_rises_within_0_to_1_and_obeys_the_other_value(records, name, seed, wild):
    network, (x, month, visible, _) = prepared(records, name, training=False, seed=seed)
    with torch.no_grad():
        for weights in network.parameters():
            weights.mul_(wild)
        cdf, _ = network.predict(x, month, visible)
    assert cdf.min() >= 0 and cdf.max() <= 1 + 1e-4 and cdf.diff(dim=2).min() >= -1e-6
    other = visible.flip(1)
    assert (cdf[:, :, 0][other > 0] == 0).all() and (cdf[:, :, 0][other == 0] > 0.9999).all()


def test_the_log_normal_model_agrees_with_scipy():
    parameters = torch.tensor([0.0, 1.0, 2.0, 0.0, 0.5])[:, None, None]
    laws = [
        stats.lognorm(np.log1p(np.exp(spread + 1)) + 0.3, scale=np.exp(mean))
        for mean, spread in ((1, 0), (2, 0.5))
    ]
    observation = LogNormal(THRESHOLDS)
    found = observation.log_likelihood(parameters, torch.tensor([3.0, 40.0])[:, None, None])
    assert found == pytest.approx(np.log(0.5 * laws[0].pdf(3) * laws[1].pdf(40)), abs=1e-5)
    cdf = observation.positive_cdf(parameters[1:])[1, :, 0, 0]
    np.testing.assert_allclose(cdf, laws[1].cdf(THRESHOLDS[1]), atol=1e-6)


def test_a_value_on_a_threshold_falls_in_the_bin_that_ends_there():
    observation, parameters = Binned(THRESHOLDS), torch.randn(56, 1, 1)
    masses = observation.log_positive(parameters, torch.tensor([3.0, 10.0])[:, None, None]).exp()
    steps = observation.positive_cdf(parameters).diff(dim=1)
    torch.testing.assert_close(masses, torch.stack([steps[0, 2], steps[1, 1]]))


def test_the_papers_size_has_about_a_million_parameters_and_runs_in_pieces(monkeypatch):
    network = CMIWAE(34, (64, 128), THRESHOLDS, samples=5)
    assert 0.8e6 < sum(weights.numel() for weights in network.parameters()) < 1.3e6
    monkeypatch.setattr("wfxr.imputation.cmiwae.PIECE_CELLS", 2 * 2 * 64 * 128)
    sizes = []
    network.decoder.register_forward_hook(lambda _, inputs, __: sizes.append(len(inputs[0])))
    values = torch.rand(2, 2, 64, 128)
    loss = network.loss(torch.randn(2, 34, 64, 128), torch.tensor([3, 4]), values, values)
    assert sizes == [2, 2, 1] and loss.isfinite()


def test_pieces_do_not_change_the_prediction(records, monkeypatch):
    network, (x, month, visible, _) = prepared(records, "binned", training=False)
    results = []
    for cells in (1, 10**6):
        monkeypatch.setattr("wfxr.imputation.cmiwae.PIECE_CELLS", cells)
        torch.manual_seed(0)
        results.append(network.predict(x, month, visible))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
