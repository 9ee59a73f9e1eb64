import numpy as np
import pytest
import torch
from captum.attr import IntegratedGradients
from scipy import stats

from oncopinion_models.validation import cross_checks, trust

NODES = [f"n{n}" for n in range(60)]
HUBS = np.linspace(1, 10, 60)  # The importance that each node gathers whatever the labels.


def fits(draw, count, boost=1):
    return [
        dict(zip(NODES, HUBS * boost * draw.lognormal(0, 0.1, 60), strict=True))
        for _ in range(count)
    ]


def test_a_small_pathway_that_matters_beats_the_hubs():
    draw = np.random.default_rng(0)
    seeds = fits(draw, 5, np.where(np.arange(60) == 3, 3, 1))
    seeds[0]["n20"] *= 5  # One seed's whim.

    standing = trust.standing(seeds, fits(draw, 19))

    assert standing.stable == ["n3"]
    assert standing.agreement[standing.names.index("n20")] == 0.2
    before, after = standing.size_bias(dict(zip(NODES, HUBS, strict=True)))
    assert before > 0.9 > 0.4 > abs(after)


def test_seeds_that_all_learn_the_same_noise_pass_about_one_time_in_twenty():
    draw = np.random.default_rng(0)

    alarms = [bool(trust.standing(fits(draw, 1) * 5, fits(draw, 19)).stable) for _ in range(150)]

    assert 0 < np.mean(alarms) < 0.1


def test_enrichment_is_fishers_test_against_the_models_own_genes():
    excess = -np.arange(60.0)[None]
    drivers = {"n0", "n1", "n2", "n30", "n40", "not in the model"}

    found = trust.driver_enrichment(trust.Standing(NODES, excess, excess, 0), drivers)

    p = stats.fisher_exact([[3, 3], [2, 52]], alternative="greater")[1]
    assert found == pytest.approx((3, 6, 0.5, p))


def test_cross_checks_match_captum_and_a_linear_models_weights():
    torch.manual_seed(0)
    weights, values, baseline = torch.randn(6), torch.randn(4, 6), torch.randn(4, 6)

    def bent(x):
        return torch.tanh(x @ weights) + x[:, 0] * x[:, 1]

    expected = IntegratedGradients(bent).attribute(values, baseline, n_steps=200)
    found = cross_checks.integrated_gradients(bent, values, baseline)
    smooth = cross_checks.smooth_grad(lambda x: x @ weights, values, baseline)

    assert found.numpy() == pytest.approx(expected.numpy(), abs=5e-3)
    assert smooth.numpy() == pytest.approx(((values - baseline) * weights).numpy(), abs=1e-5)
