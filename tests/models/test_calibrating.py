import numpy as np
import pytest
from scipy.special import softmax

from oncopinion.bundle.genomic.calibration import calibrate
from oncopinion.bundle.steps.encode import GROUPS
from oncopinion_models.genomic.calibrating import HeldOut, fit_calibration
from oncopinion_models.genomic.recipe import load_recipe
from oncopinion_models.metrics import conformal_threshold, expected_calibration_error


def overconfident_rows(seed, patients=20_000):
    """Logits are twice too sharp in the first group and right in the second; class 2 is rare."""
    random = np.random.default_rng(seed)
    true_logits = 1.5 * random.normal(size=(patients, 4)) + [2, 1, -1.5, -6]
    labels = (softmax(true_logits, axis=1).cumsum(axis=1) < random.random((patients, 1))).sum(
        axis=1
    )
    group = random.integers(2, size=patients)
    logits = true_logits * (2 - group)[:, None]
    return HeldOut(logits, labels, np.array(GROUPS)[group], np.arange(patients), group >= 0)


def test_each_group_gets_its_temperature_and_each_class_its_coverage():
    settings = load_recipe("tumor-origin").calibration.model_copy(update={"unfamiliar_share": 0})
    calibration, _ = fit_calibration(overconfident_rows(0), settings)
    new = overconfident_rows(1, 100_000)

    plausible = calibrate(calibration, new.logits, new.groups).plausible

    sharpness = [calibration.groups[group].sharpness for group in GROUPS[:2]]
    assert sharpness == pytest.approx([0.5, 1], abs=0.04)
    assert plausible[new.labels == 2, 2].mean() == pytest.approx(0.9, abs=0.03)
    assert all(plausible[new.labels == label, label].mean() > 0.89 for label in (0, 1))


def test_the_conformal_rank_counts_patients_and_not_their_copies():
    scores = np.arange(1, 20) / 100

    # (19 + 1) * 0.1 = the second lowest of 19.
    assert conformal_threshold(np.repeat(scores, 10), 19, 0.9) == 0.02
    assert conformal_threshold(np.repeat(scores[:8], 10), 8, 0.9) == 0


def test_calibration_error_by_hand():
    # 0.95 twice and right once is off by 0.45; 0.55 twice and right once, by 0.05.
    error = expected_calibration_error([0.95, 0.95, 0.55, 0.55], [True, False, True, False])

    assert error == pytest.approx(0.25)
