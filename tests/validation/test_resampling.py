import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oncopinion.platform.errors import InputError
from oncopinion_models.validation import outcomes, resampling
from oncopinion_models.validation.cache import remembered
from oncopinion_models.validation.controls import predict_controls
from oncopinion_models.validation.resampling import Predicted
from oncopinion_models.validation.scoring import BOOSTING, CLINICAL, LINEAR, MODEL, Evaluation


@settings(max_examples=25)
@given(st.lists(st.integers(0, 30), max_size=40), st.integers(2, 5), st.booleans())
def test_every_row_is_predicted_and_never_from_its_own_patient(repeats, count, by_folds):
    patients = np.array([*range(12), *repeats])
    outcome = outcomes.classes(patients, patients % 2, "ab")
    overlaps = []

    def own_row(train, test):
        overlaps.append(bool(set(patients[train]) & set(patients[test])))
        return {MODEL: test[:, None]}

    method = resampling.cross_validate if by_folds else resampling.bootstrap
    predicted = method(outcome, count, 0, own_row)[MODEL]

    assert predicted.values[:, 0].tolist() == list(range(len(patients)))
    # The last fit of .632+ is the apparent one.
    assert not any(overlaps if by_folds else overlaps[:-1])


def test_too_few_patients_are_refused():
    with pytest.raises(InputError, match="3 patients are too few for 5 folds"):
        resampling.folds(outcomes.classes([1, 2, 3] * 9, [0, 1, 0] * 9, "ab"), 5, 0)


def test_632_plus_is_not_fooled_by_a_model_that_memorizes():
    """Efron and Tibshirani's example: on noise, the plain .632 rule gives 0.684."""
    draw = np.random.default_rng(0)
    x, labels = draw.random(400), draw.integers(2, size=400)
    outcome = outcomes.classes(range(400), labels, "ab")

    def nearest_neighbor(train, test):
        return {MODEL: np.eye(2)[labels[train[np.abs(x[test, None] - x[train]).argmin(1)]]]}

    predicted = resampling.bootstrap(outcome, 10, 0, nearest_neighbor)
    figure = Evaluation("", "", outcome, predicted).scores[MODEL]["accuracy"]

    assert (predicted[MODEL].apparent.argmax(1) == labels).all()
    assert figure.value == pytest.approx(0.5, abs=0.07)
    # Halfway to chance, the left-out figure weighs 0.632 / (1 - 0.368 / 2).
    assert resampling.plus_632(np.array(0.9), np.array(0.7), 0.5) == pytest.approx(0.7451, abs=1e-4)


@pytest.mark.parametrize("head", ["classes", "survival", "regression"])
def test_each_control_learns_what_it_should(head):
    draw = np.random.default_rng(0)
    x = draw.normal(size=(400, 6))
    signal = x[:, 1] + 2 * np.abs(x[:, 2])  # The clinical column 0 says nothing.
    x[draw.random(x.shape) < 0.02] = np.nan
    outcome = {
        "classes": outcomes.classes(range(400), signal > 1.5, "ab"),
        "survival": outcomes.survival(range(400), np.exp(-signal), draw.random(400) < 0.8, 0.3),
        "regression": outcomes.regression(range(400), signal),
    }[head]
    train, test = np.arange(250), np.arange(250, 400)

    found = predict_controls(x[train], np.arange(6) == 0, outcome[train], x[test])

    predicted = {name: Predicted(values) for name, values in found.items()}
    evaluation = Evaluation("", "", outcome[test], predicted)
    boosting, linear, clinical = (
        evaluation.scores[name][evaluation.main.name] for name in (BOOSTING, LINEAR, CLINICAL)
    )
    assert boosting.low > linear.high
    assert linear.low > clinical.high


def test_small_subgroups_get_no_figure_and_numbers_are_cut_at_the_median():
    labels = np.arange(100) % 2
    right = np.eye(2)[np.where(np.arange(100) < 50, labels, 1 - labels)]
    columns = {
        "age": np.arange(100.0),
        "site": np.array(["A"] * 90 + ["B"] * 6 + ["Ann", "Bo", "", ""]),
    }
    outcome = outcomes.classes(range(100), labels, "ab")

    found = Evaluation("", "", outcome, {MODEL: Predicted(right)}, columns).subgroups

    assert (found["age up to 49.5"][1].value, found["age over 49.5"][1].value) == (1, 0)
    assert (found["site B"], found["site not recorded"]) == ((6, None), (2, None))
    assert found["site, rarer values"] == (2, None)
    assert "Ann" not in str(found)


def test_the_cache_tells_apart_arrays_that_print_alike(tmp_path):
    one, other = np.zeros((2, 5000))
    other[2500] = 1

    def total(key, values):
        return remembered(tmp_path, [key], lambda: {"sum": values.sum()})["sum"]

    assert [total(one, one), total(other, other), total(one, other)] == [0, 1, 0]
