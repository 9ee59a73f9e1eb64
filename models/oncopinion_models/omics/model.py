"""From patients to a fitted model, which learns nothing outside the cohort that it is given."""

from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import torch
from torch import Tensor

from oncopinion.bundle.genomic.card import PathwayNode
from oncopinion.bundle.omics import card as cards
from oncopinion.bundle.omics.card import GraphOutputs, Input, Layer
from oncopinion.bundle.omics.scaling import Matrix, Scale, fit_scale, graph_inputs
from oncopinion.platform.errors import ConfigurationError
from oncopinion_models.omics.autoencoder import find_strata
from oncopinion_models.omics.cohort import Cohort, Outcome
from oncopinion_models.omics.fitting import (
    MIN_FOLDS,
    Examples,
    Progress,
    calibrate,
    deal_folds,
    train,
)
from oncopinion_models.omics.knowledge import Knowledge
from oncopinion_models.omics.network import METHOD, Covariates, Explained, Network
from oncopinion_models.omics.recipe import Inputs, OmicsRecipe, Target
from oncopinion_models.omics.wiring import rewire, wire
from oncopinion_models.validation.survival import baseline_hazard

_BESIDE = "clinical", "drug"
_KINDS = {"mirna": "mirna", "clinical": "clinical factor", "drug": "drug"}
_ROWS_AT_ONCE = 256
_CURVE_STEPS = 20  # To the horizon.


@dataclass(frozen=True)
class Fitted:
    inputs: list[Input]
    site: str
    scale: Scale
    network: Explained
    head: cards.Head
    attribution: cards.Attribution
    wired: bool
    held_out: tuple[Matrix, Outcome]  # Each patient's scores from the member that held them out.

    def encode(self, cohort: Cohort) -> dict[str, Matrix]:
        """Another site's cohort is its own reference, as it would be in serving."""
        raw = cohort.aligned(self.inputs).values
        scale = self.scale if cohort.site == self.site else fit_scale(self.inputs, raw)
        return graph_inputs(raw, scale)

    def predict(self, cohort: Cohort) -> Matrix:
        batches = _batches(*self.encode(cohort).values())
        return torch.cat([self.network.scores(*batch) for batch in batches]).numpy()

    def explain(self, cohort: Cohort, contrast: Matrix | None = None) -> GraphOutputs:
        shape = len(cohort), len(self.held_out[1].labels)
        contrast = np.broadcast_to(0 if contrast is None else contrast, shape).astype(np.float32)
        parts = [self.network(*b) for b in _batches(*self.encode(cohort).values(), contrast)]
        return GraphOutputs(*(torch.cat(own).numpy() for own in zip(*parts, strict=True)))


def _batches(*arrays: Matrix) -> list[tuple[Tensor, ...]]:
    return list(zip(*(torch.split(torch.tensor(a), _ROWS_AT_ONCE) for a in arrays), strict=True))


def choose_inputs(cohort: Cohort, rules: Inputs) -> list[Input]:
    """Those that vary enough, layer by layer. The outcome has no say."""
    known = ~np.isnan(cohort.values)
    values = np.where(known, cohort.values, 0)
    count = np.maximum(known.sum(axis=0), 1)
    variance = (((values - values.sum(axis=0) / count) * known) ** 2).sum(axis=0) / count
    common = np.count_nonzero(values, axis=0) >= rules.min_patients
    chosen = []
    for layer in get_args(Layer):
        own = [
            n for n, one in enumerate(cohort.inputs) if one.layer == layer and variance[n] > 1e-9
        ]
        if layer not in _BESIDE:
            own = [n for n in own if common[n]]
            own = sorted(sorted(own, key=lambda n: -variance[n])[: rules.max_per_layer])
        chosen += [cohort.inputs[n] for n in own]
    if sum(one.layer not in _BESIDE for one in chosen) < 2:
        raise ConfigurationError("fewer than two molecular inputs vary among the patients")
    return chosen


def fit(
    recipe: OmicsRecipe,
    knowledge: Knowledge,
    cohort: Cohort,
    seed: int | None = None,
    *,
    rewired: bool = False,
    progress: Progress | None = None,
) -> Fitted:
    plan = recipe.training if seed is None else recipe.training.model_copy(update={"seed": seed})
    design, outcome = recipe.network, cohort.outcome
    if design.monotone and len(outcome.labels) > 2:
        raise ConfigurationError("`monotone` needs one score: two classes, survival or regression")
    inputs = choose_inputs(cohort, recipe.inputs)
    raw = cohort.aligned(inputs).values
    scale = fit_scale(inputs, raw)
    values, measured = graph_inputs(raw, scale).values()
    covariates = Covariates(inputs, values, measured)
    scaled = covariates(torch.from_numpy(values), torch.from_numpy(measured)).numpy()
    del raw, values  # An exome's are over 100 MB each.
    molecular = [one for one in inputs if one.layer not in _BESIDE]
    wiring = wire(recipe, knowledge, molecular, scaled[:, : len(molecular)])
    if rewired:
        wiring = rewire(wiring, plan.seed, within_layers=design.family == "views")

    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    regression = outcome.kind == "regression"
    center, spread = (outcome.values.mean(), outcome.values.std()) if regression else (0, 1)
    with torch.random.fork_rng(), torch.enable_grad():
        torch.manual_seed(plan.seed)
        with device:
            network = Network(wiring, design, plan.members, len(outcome.labels), scaled)
            columns = scaled, measured, (outcome.values - center) / spread, outcome.events
            x, known, targets, events = (torch.as_tensor(c, dtype=torch.float32) for c in columns)
            data = Examples(outcome.kind, x, known, targets, events, torch.tensor(_assays(inputs)))
        fold = deal_folds(cohort, max(plan.members, MIN_FOLDS), plan.seed)
        rows, scores = train(network, data, fold, plan, progress or Progress())
        line = calibrate(data, rows, scores) * float(spread)
        if device.type != "cpu":  # The edges are not among the weights, so `to` would miss them.
            weights = network.state_dict()
            network = Network(wiring, design, plan.members, len(outcome.labels), scaled)
            network.load_state_dict(weights)
    line[1:] += float(center) + torch.tensor(prior_shift(recipe.outcome, outcome))
    network.freeze()
    held_out = (line[0] * scores.cpu().T + line[1:]).numpy(), outcome.take(rows.cpu().numpy())
    kinds = {one.source: _KINDS.get(one.layer, "gene") for one in inputs}
    trunk = network.trunk
    attribution = cards.Attribution(
        method=METHOD,
        knowledge=knowledge.release,
        members=plan.members,
        sources=[cards.Source.model_validate({"name": n, "kind": k}) for n, k in kinds.items()],
        nodes=[
            PathwayNode(id=node.id, name=node.name, level=node.level, genes=sorted(node.genes))
            for node in trunk.nodes
        ],
        edges=list(trunk.edges),
        activity=trunk.activity_name,
    )
    explained = Explained(covariates, network, inputs, line).eval()
    head, wired = _head(recipe, *held_out), design.family != "dense"
    fitted = Fitted(inputs, cohort.site, scale, explained, head, attribution, wired, held_out)
    return _with_strata(fitted, cohort, design.groups) if design.family == "autoencoder" else fitted


def prior_shift(target: Target, outcome: Outcome) -> Matrix:
    """What Bayes' rule adds to each label's score, from the cohort's mix to the recipe's."""
    if outcome.kind != "classes" or target.shares.keys() != set(outcome.labels):
        return np.zeros(len(outcome.labels), np.float32)
    counts = np.maximum(np.bincount(outcome.values, minlength=len(outcome.labels)), 1)
    shift = np.log([target.shares[label] for label in outcome.labels] / counts)
    return np.asarray(shift - shift.mean(), np.float32)


def _assays(inputs: list[Input]) -> list[int]:
    """A number for each layer, and for each clinical characteristic."""
    keys = [one.name if one.layer == "clinical" else one.layer for one in inputs]
    keys = ["deletion" if key == "amplification" else key for key in keys]
    number = {key: n for n, key in enumerate(dict.fromkeys(keys))}
    return [number[key] for key in keys]


def _head(recipe: OmicsRecipe, scores: Matrix, outcome: Outcome) -> cards.Head:
    if outcome.kind == "classes":
        return cards.Classes()
    if outcome.kind == "regression":
        errors = np.abs(outcome.values - scores[:, 0])
        return cards.Regression(margin=float(np.quantile(errors, 0.9, method="higher")))
    # The curve ends where a tenth of the patients are still followed.
    horizon = recipe.outcome.horizon_months
    steps = max(int(np.quantile(outcome.values, 0.9) / horizon * _CURVE_STEPS), _CURVE_STEPS)
    months = horizon * (np.arange(min(steps, 3 * _CURVE_STEPS) + 1) / _CURVE_STEPS)
    hazard = baseline_hazard(outcome.values, outcome.events, scores[:, 0], months)
    return cards.Survival(
        horizon_months=horizon, months=months.tolist(), cumulative_hazard=hazard.tolist()
    )


def _with_strata(fitted: Fitted, cohort: Cohort, count: int) -> Fitted:
    names = [node.name for node in fitted.attribution.nodes]
    strata = find_strata(fitted.explain(cohort).node_activity, names, count)
    fitted.network.centers = torch.tensor(np.stack(list(strata.values())))
    return replace(fitted, attribution=fitted.attribution.model_copy(update={"strata": [*strata]}))
