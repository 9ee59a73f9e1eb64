"""The reference, the alarms' arithmetic, and what a confirmed diagnosis is taken to mean."""

import numpy as np
import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oncopinion.bundle.files import CARD, Bundle
from oncopinion.bundle.reference import Distribution, Outcome, Performance, summarize
from oncopinion.platform.errors import IntegrityError
from oncopinion.registry.monitoring.alarms import drift_of, score

EVEN = Distribution(edges=[], patients={"a": 5000, "b": 5000})
USUAL = Performance(
    by_truth={"easy": {"patients": 1000, "right": 900}, "hard": {"patients": 1000, "right": 400}},
    calibration_error=0.02,
)
NSCLC = "Non Small Cell Lung Cancer"


def reference(values):
    return summarize("", ({"x": value} for value in values), []).signals["x"]


def outcomes(truth, right, wrong, probability):
    return [Outcome(truth, answer, probability) for answer in [truth] * right + ["other"] * wrong]


@given(st.lists(st.floats(-1e9, 1e9) | st.integers(0, 3) | st.just("none"), min_size=50))
def test_patients_are_at_no_distance_from_their_own_reference(values):
    drift = drift_of("x", reference(values), values)

    assert (drift.distance, drift.drifting) == (0, False)
    assert sum(one.seen for one in drift.bins) == pytest.approx(1)


def test_a_common_value_has_a_bin_of_its_own():
    usual = reference([0] * 5 + [1] * 90 + [2] * 5)

    assert usual.patients == {"up to 0": 5, "over 0, up to 1": 90, "over 1": 5}
    assert drift_of("x", usual, [0] * 50).distance == pytest.approx(0.95)


@pytest.mark.parametrize(
    ("counts", "distance", "drifting"),
    [
        ({"a": 35, "b": 15}, 0.2, False),  # Chance can do this to fifty,
        ({"a": 350, "b": 150}, 0.2, True),  # but not to five hundred.
        ({"a": 2900, "b": 2100}, 0.08, False),  # It is real, and does not matter.
        ({"a": 175, "b": 175, "never seen": 150}, 0.3, True),
    ],
)
def test_drift_needs_both_patients_and_an_effect(counts, distance, drifting):
    drift = drift_of("x", EVEN, [name for name, count in counts.items() for _ in range(count)])

    assert (drift.distance, drift.drifting) == (pytest.approx(distance), drifting)


def test_too_few_patients_show_nothing_of_themselves():
    drift, judged = drift_of("x", EVEN, ["rare"] * 49), score(outcomes("easy", 0, 49, 0.99), USUAL)

    assert [field.name for field, _ in drift.ListFields()] == ["signal", "patients"]
    assert not judged.degraded
    assert score(outcomes("easy", 0, 50, 0.99), USUAL).degraded


@pytest.mark.parametrize("size", [50, 500])
def test_chance_alone_seldom_raises_an_alarm_even_against_a_small_reference(size):
    draw = np.random.default_rng(size)

    def answers(count):
        stated = draw.uniform(0.3, 1, count)
        return [Outcome("a", "a" if draw.random() < p else "b", p) for p in stated]

    def labels(count):
        return [str(label) for label in draw.zipf(1.5, count) % 22]

    alarms = 0
    for _ in range(50):
        alarms += drift_of("x", reference(labels(170)), labels(size)).drifting
        alarms += score(answers(size), summarize("", [], answers(170)).performance).degraded
    assert alarms <= 1


def test_accuracy_is_held_to_the_card_on_the_same_mix_of_diagnoses():
    hard = score(outcomes("hard", 120, 180, 0.4) + outcomes("easy", 90, 10, 0.9), USUAL)
    easy = score(outcomes("easy", 300, 100, 0.75), USUAL)

    # (300 * 0.4 + 100 * 0.9) / 400
    assert (hard.accuracy, hard.expected_accuracy) == pytest.approx((0.525, 0.525))
    assert (hard.degraded, easy.degraded) == (False, True)
    assert easy.calibration_error == pytest.approx(0)


def test_overconfidence_alone_is_degradation():
    judged = score(outcomes("hard", 160, 240, 0.8), USUAL)

    assert judged.accuracy > judged.accuracy_limit
    assert (judged.calibration_error, judged.degraded) == (pytest.approx(0.4), True)


@pytest.mark.parametrize(
    ("words", "origin", "mass"),
    [
        ("non-small cell lung cancer.", NSCLC, None),
        ("Lung adenocarcinoma", NSCLC, None),
        ("Lung cancer", None, None),
        ("C50.9", "Breast Cancer", "malignant"),
        ("Breast carcinoma metastatic to the lung", "Breast Cancer", "malignant"),
        ("Invasive ductal carcinoma", None, "malignant"),
        ("DCIS", None, "malignant"),
        ("Leiomyosarcoma", "Sarcoma", None),
        ("Follicular lymphoma", "a blood cancer", None),
        ("Not breast cancer", None, None),
        ("Breast or ovarian cancer", None, None),
        ("Glioma?", None, None),
        ("Carcinoma of unknown primary", None, None),
        ("Fibroadenoma", None, "benign"),
        ("Non-malignant", None, None),
        ("Probable cyst", None, None),
        ("Carcinoma arising in a fibroadenoma", None, None),
        ("No lesion", None, "no-lesion"),
        ("no evidence of malignancy", None, None),
    ],
)
def test_a_diagnosis_is_scored_only_if_its_words_are_plain(
    shipped, shipped_ultrasound, words, origin, mass
):
    assert (shipped.card.truth_in(words), shipped_ultrasound.card.truth_in(words)) == (origin, mass)


@pytest.mark.parametrize(
    "change",
    [
        {"signals": {"x": {"edges": [2, 1], "patients": {"a": 1}}}},
        {"signals": {"x": {"edges": [], "patients": {"a": 0}}}},
        {"performance": {"by_truth": {"a": {"patients": 1, "right": 2}}, "calibration_error": 0}},
    ],
)
def test_an_impossible_reference_is_refused(shipped_ultrasound, change):
    card = orjson.loads(shipped_ultrasound.files[CARD])
    card["reference"] |= change

    with pytest.raises(IntegrityError, match="reference"):
        Bundle({CARD: orjson.dumps(card)}).check_names()


def test_the_shipped_reference_is_of_the_cross_validated_patients(shipped):
    tallies = shipped.card.reference.performance.by_truth.values()
    folds = shipped.card.cross_validation["supported types"]["accuracy"]
    patients = sum(tally.patients for tally in tallies)

    # The service also turns away a few for a conflict of sex.
    assert folds.patients - 10 <= patients <= folds.patients
    assert sum(tally.right for tally in tallies) / patients == pytest.approx(folds.value, abs=0.002)
