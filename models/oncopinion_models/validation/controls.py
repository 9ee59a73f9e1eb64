"""The plain models that a network has to beat. Each is tuned on its own training patients."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import optimize, special
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from oncopinion_models.validation.outcomes import Array, Outcome
from oncopinion_models.validation.resampling import folds
from oncopinion_models.validation.scoring import BOOSTING, CLINICAL, LINEAR
from oncopinion_models.validation.survival import baseline_hazard, cox_loss

Predictor = Callable[[Array], Array]

INNER_FOLDS = 3
_PENALTIES = 10 ** np.arange(1.5, -3.1, -0.5)  # Times the features' total variance.
# A few strong covariates would otherwise be shrunk as hard as thousands of weak genes.
_CLINICAL_SCALE = 10
_BOOSTED_FEATURES = 500
_RARE_CLASS = 1e-6


def predict_controls(
    features: Array, is_clinical: Array, outcome: Outcome, test: Array
) -> dict[str, Array]:
    """Fitted on `features`, for the rows of `test`."""
    emphasis = np.where(is_clinical, _CLINICAL_SCALE, 1).astype(np.float32)
    found = {
        LINEAR: fit_linear(features, outcome, emphasis)(test),
        BOOSTING: fit_boosting(features, outcome)(test),
    }
    if is_clinical.any():
        found[CLINICAL] = fit_linear(features[:, is_clinical], outcome)(test[:, is_clinical])
    return found


def fit_linear(features: Array, outcome: Outcome, emphasis: Array | float = 1) -> Predictor:
    """Logistic, Cox or least-squares regression, with a ridge penalty chosen by inner folds."""
    scale = _scaler(features)
    x = scale(features)
    penalties = _PENALTIES * max(float(x.var(0).sum()), 1e-6)
    x *= emphasis
    splits = folds(outcome, INNER_FOLDS, seed=0)
    paths = [ridge_path(x[train], outcome[train], penalties) for train, _ in splits]
    losses = []
    for fits in zip(*paths, strict=True):
        tested = zip(fits, splits, strict=True)
        losses.append(sum(_loss(outcome[test], x[test] @ w + b)[0] for (w, b), (_, test) in tested))
        if len(losses) - np.argmin(losses) > 2:
            break
    weights, bias = next(ridge_path(x, outcome, penalties[[np.argmin(losses)]]))
    return _predictor(lambda new: scale(new) * emphasis @ weights + bias, features, outcome)


def ridge_path(x: Array, outcome: Outcome, penalties: Array) -> Iterator[tuple[Array, Array]]:
    """The weights and biases that minimize the summed loss plus penalty / 2 * |weights|^2."""
    outputs = max(len(outcome.labels), 1)
    # Steps of like size in every direction, for the optimizer.
    size = np.sqrt(np.r_[(x**2).sum(0, float), len(x)] + np.median(penalties))[:, None]

    def objective(flat: Array, penalty: float) -> tuple[float, Array]:
        both = flat.reshape(-1, outputs) / size
        loss, slope = _loss(outcome, x @ both[:-1].astype(x.dtype) + both[-1])
        gradient = np.vstack([x.T @ slope.astype(x.dtype) + penalty * both[:-1], slope.sum(0)])
        return loss + penalty / 2 * (both[:-1] ** 2).sum(), (gradient / size).ravel()

    flat = np.zeros(len(size) * outputs)
    for penalty in penalties:
        options = {"maxiter": 200, "ftol": 1e-7}
        flat = optimize.minimize(objective, flat, (penalty,), "L-BFGS-B", True, options=options).x
        both = flat.reshape(-1, outputs) / size
        yield both[:-1].astype(x.dtype), both[-1]


def fit_boosting(features: Array, outcome: Outcome) -> Predictor:
    """Small trees on the features most tied to the outcome. A fifth of the training patients
    decide how many, and then all are used."""
    standardize = _scaler(features)

    def scale(new: Array) -> Array:
        """In 31 steps, since scikit-learn is slow to find weighted quantiles of its own."""
        return np.asarray(np.round(5 * standardize(new).clip(-3, 3)))

    x = scale(features)
    present, target, weight = None, outcome.values, np.ones(len(outcome))
    kind, settings = HistGradientBoostingRegressor, dict[str, Any]()
    if outcome.head == "classes":
        kind, (present, target) = HistGradientBoostingClassifier, np.unique(target, False, True)
    elif outcome.head == "survival":
        # Given the baseline hazard, a Cox model is a Poisson one with that hazard as exposure.
        weight = baseline_hazard(target, outcome.events, np.zeros(len(x)), target) + 1e-9
        target, settings = outcome.events / weight, {"loss": "poisson"}
    settings |= {"max_leaf_nodes": 8, "max_bins": 32, "max_features": 0.3, "l2_regularization": 1.0}
    settings |= {"random_state": 0, "min_samples_leaf": 10}

    train, check = folds(outcome, 5, seed=0)[0]
    if present is not None:  # A class of one patient must be trained on.
        train = np.union1d(train, np.unique(target, return_index=True)[1])
    kept = _most_associated(x[train], outcome[train])
    trial = kind(max_iter=300, early_stopping=True, **settings).fit(
        x[train][:, kept],
        target[train],
        weight[train],
        X_val=x[check][:, kept],
        y_val=target[check],
        sample_weight_val=weight[check],
    )
    trees, kept = max(int(np.argmax(trial.validation_score_)), 1), _most_associated(x, outcome)
    model = kind(max_iter=trees, early_stopping=False, **settings).fit(x[:, kept], target, weight)

    def scores(new: Array) -> Array:
        if present is None:
            predicted = model.predict(scale(new)[:, kept])[:, None]
            return np.asarray(np.log(predicted) if outcome.head == "survival" else predicted)
        chances = np.zeros((len(new), len(outcome.labels)))
        chances[:, present] = model.predict_proba(scale(new)[:, kept])
        return np.asarray(np.log(chances + _RARE_CLASS))

    return _predictor(scores, features, outcome)


def _most_associated(x: Array, outcome: Outcome) -> Array:
    flat = np.zeros((len(x), max(len(outcome.labels), 1)))
    residuals = _loss(outcome, flat)[1]
    residuals = (residuals - residuals.mean(0)) / (residuals.std(0) + 1e-9)
    strength = np.abs(x.T @ residuals.astype(x.dtype)).max(1) / (x.std(0) + 1e-6)
    return np.sort(np.argsort(-strength, kind="stable")[:_BOOSTED_FEATURES])


def _scaler(features: Array) -> Predictor:
    """Centers, and scales all but flags. What is missing becomes the mean."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A column of NaN.
        center, spread = np.nanmean(features, 0), np.nanstd(features, 0)
    is_flag = ((features == 0) | (features == 1) | np.isnan(features)).all(0)
    spread = np.where(is_flag | ~(spread > 1e-6), 1, spread)
    return lambda new: np.nan_to_num(((new - center) / spread).astype(np.float32), copy=False)


def _loss(outcome: Outcome, scores: Array) -> tuple[float, Array]:
    """Summed over the rows, with its gradient."""
    scores = scores.astype(float)
    if outcome.head == "survival":
        loss, slope = cox_loss(outcome.values, outcome.events, scores[:, 0])
        return loss, slope[:, None]
    if outcome.head == "regression":
        error = scores - outcome.values[:, None]
        return float((error**2).sum() / 2), error
    truth, logs = np.eye(scores.shape[1])[outcome.values], special.log_softmax(scores, axis=1)
    return float(-(truth * logs).sum()), np.exp(logs) - truth


def _predictor(scores: Predictor, features: Array, outcome: Outcome) -> Predictor:
    if outcome.head == "classes":
        return lambda new: special.softmax(scores(new), axis=1)
    if outcome.head == "regression":
        return scores
    hazard = baseline_hazard(
        outcome.values, outcome.events, scores(features)[:, 0], outcome.horizon
    )
    return lambda new: -np.expm1(-hazard * np.exp(scores(new)))
