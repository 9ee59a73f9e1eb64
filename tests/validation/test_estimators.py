"""Each estimator against lifelines, scikit-learn or SciPy."""

import numpy as np
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.statistics import multivariate_logrank_test
from lifelines.utils import concordance_index
from scipy import special, stats
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression

from oncopinion_models import metrics
from oncopinion_models.validation import curves, outcomes, survival
from oncopinion_models.validation.controls import ridge_path
from oncopinion_models.validation.measures import measures_of
from oncopinion_models.validation.resampling import Predicted
from oncopinion_models.validation.scoring import LINEAR, MODEL, Evaluation, verdict

ROWS = 80


def measured(outcome, predictions, weights=None):
    weights = np.ones((1, len(outcome))) if weights is None else weights[None].astype(float)
    return {m.name: m.of(outcome, predictions, weights)[0] for m in measures_of(outcome)}


@settings(max_examples=6)
@given(st.integers(0, 1000))
def test_survival_figures_match_lifelines_with_ties_in_times_and_risks(seed):
    draw = np.random.default_rng(seed)
    time, event = draw.integers(0, 20, ROWS).astype(float), draw.random(ROWS) < 0.6
    risk, group = draw.integers(1, 9, ROWS) / 10, draw.integers(3, size=ROWS)
    fitter = KaplanMeierFitter().fit(time, event)
    test = multivariate_logrank_test(time, group, event)

    curve = survival.kaplan_meier(time, event)
    figures = measured(outcomes.survival(range(ROWS), time, event, 10), risk[:, None])

    expected = np.c_[fitter.survival_function_, fitter.confidence_interval_]
    assert np.array([curve.at(t) for t in fitter.timeline]) == pytest.approx(expected)
    assert survival.log_rank(time, event, group) == pytest.approx(
        (test.test_statistic, test.p_value)
    )
    assert figures["C-index"] == pytest.approx(concordance_index(time, -risk, event))
    assert figures["observed over expected"] == pytest.approx(
        (1 - fitter.predict(10)) / risk.mean()
    )


def test_the_cox_control_and_its_baseline_match_lifelines():
    draw = np.random.default_rng(0)
    x = draw.normal(size=(ROWS, 3))
    x -= x.mean(0)
    time, event = draw.exponential(np.exp(-x[:, 0])), draw.random(ROWS) < 0.7
    fitter = CoxPHFitter().fit(pandas.DataFrame(x).assign(time=time, event=event), "time", "event")

    weights, _ = next(ridge_path(x, outcomes.survival(range(ROWS), time, event, 1), [1e-6]))
    hazard = survival.baseline_hazard(time, event, x @ fitter.params_.to_numpy(), np.sort(time))

    assert weights[:, 0] == pytest.approx(fitter.params_.to_numpy(), abs=2e-3)
    assert hazard == pytest.approx(fitter.baseline_cumulative_hazard_.to_numpy()[:, 0])


def test_the_logistic_control_matches_scikit_learn():
    draw = np.random.default_rng(0)
    x = draw.normal(size=(ROWS, 5))
    labels = (x[:, :3] + draw.normal(size=(ROWS, 3))).argmax(1)

    weights, bias = next(ridge_path(x, outcomes.classes(range(ROWS), labels, "abc"), [4.0]))

    expected = LogisticRegression(C=1 / 4, tol=1e-8).fit(x, labels).predict_proba(x)
    assert special.softmax(x @ weights + bias, 1) == pytest.approx(expected, abs=2e-3)


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_a_weighted_measure_is_that_of_the_repeated_patients(seed):
    draw = np.random.default_rng(seed)
    counts, labels = draw.integers(3, size=ROWS), draw.integers(3, size=ROWS)
    chances, rows = draw.dirichlet([1, 1, 1], ROWS), np.repeat(np.arange(ROWS), counts)
    tied, event = chances[:, :1].round(1), draw.random(ROWS) < 0.6
    truth, said, risk = labels[rows], chances[rows], tied[rows, 0]

    three = measured(outcomes.classes(range(ROWS), labels, "abc"), chances, counts)
    two = measured(outcomes.classes(range(ROWS), labels > 0, "ab"), np.c_[1 - tied, tied], counts)
    numbers = measured(outcomes.regression(range(ROWS), labels), tied, counts)
    times = measured(outcomes.survival(range(ROWS), labels, event, 1), tied, counts)

    assert three == pytest.approx(
        {
            "accuracy": reference.accuracy_score(truth, said.argmax(1)),
            "macro-F1": reference.f1_score(truth, said.argmax(1), average="macro"),
            "macro-AUC": reference.roc_auc_score(truth, said, multi_class="ovr"),
            "Brier score": reference.brier_score_loss(truth, said),
        }
    )
    assert two["AUC"] == pytest.approx(reference.roc_auc_score(truth > 0, risk))
    assert two["Brier score"] == pytest.approx(reference.brier_score_loss(truth > 0, risk))
    assert numbers["Spearman"] == pytest.approx(stats.spearmanr(truth, risk)[0])
    assert times["C-index"] == pytest.approx(concordance_index(truth, -risk, event[rows]))


def test_true_risks_are_calibrated_under_heavy_censoring():
    draw = np.random.default_rng(0)
    rate = np.exp(draw.normal(size=6000))
    death, lost = draw.exponential(1 / rate), draw.exponential(1, 6000)
    outcome = outcomes.survival(range(6000), np.minimum(death, lost), death <= lost, 1)
    risk = 1 - np.exp(-rate[:, None])

    points = np.array(curves.calibration(outcome, risk))
    at_horizon = {m.name: m.of(outcome, risk, np.ones((1, 6000))) for m in measures_of(outcome)[1:]}

    assert points[:, 1] == pytest.approx(points[:, 0], abs=0.06)
    uncensored = measured(outcomes.classes(range(6000), death <= 1, "ab"), np.c_[1 - risk, risk])
    assert at_horizon["AUC at the horizon"] == pytest.approx(uncensored["AUC"], abs=0.015)
    assert at_horizon["Brier score"] == pytest.approx(uncensored["Brier score"], abs=0.01)


def test_net_benefit_by_hand():
    outcome = outcomes.classes(range(5), [1, 1, 0, 0, 1], "ab")
    risk = np.array([0.9, 0.6, 0.6, 0.3, 0.1])

    # At 0.2: two found and two false alarms at odds of 1 to 4. At 0.5: two, and one at 1 to 1.
    expected = [(2 - 2 / 4) / 5, (2 - 1) / 5, 0]
    assert curves.net_benefit(outcome, risk, [0.2, 0.5, 0.95]) == pytest.approx(expected)


def test_intervals_agree_with_delong_and_count_patients_not_samples():
    draw = np.random.default_rng(0)
    labels = draw.integers(2, size=300)
    score = labels + draw.normal(size=300)
    chance, worse = (special.expit(s)[:, None] for s in (score, score + draw.normal(0, 1.1, 300)))
    outcome, copies = outcomes.classes(range(300), labels, "ab"), np.repeat(np.arange(300), 3)

    once, thrice = (
        Evaluation(
            "", "", outcome[rows], {MODEL: Predicted(chance[rows]), LINEAR: Predicted(worse[rows])}
        )
        for rows in (np.arange(300), copies)
    )

    figure, delong = once.scores[MODEL]["AUC"], metrics.auc(score, labels == 1)
    assert (figure.low, figure.high) == pytest.approx((delong.low, delong.high), abs=0.01)
    assert thrice.scores[MODEL]["AUC"] == figure
    # The two intervals overlap, and only the pairing tells the models apart.
    assert once.scores[LINEAR]["AUC"].high > figure.low
    assert verdict(once.leads[LINEAR]) == "ahead"
