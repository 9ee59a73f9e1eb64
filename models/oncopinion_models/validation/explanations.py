"""The checks of an omics recipe's explanations."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor

from oncopinion.intake.lab.files import one_table
from oncopinion.knowledge.genes import gene_names
from oncopinion_models.omics.study import Study
from oncopinion_models.validation import cross_checks, trust
from oncopinion_models.validation.cross_checks import CrossCheck
from oncopinion_models.validation.findings import PathwayChecks
from oncopinion_models.validation.fits import Fits, some_of
from oncopinion_models.validation.outcomes import Array, Outcome
from oncopinion_models.validation.resampling import cross_validate
from oncopinion_models.validation.scoring import MODEL, Evaluation, by_chance

PLANTED_AT_ONCE = 5
_GENE = "genesymbol gene symbol hugosymbol"
# Among fewer nodes, chance alone would put many of the planted in the top ten.
_FEWEST_NODES = 50
_CHECKED_ROWS, _KNOCKOUTS = 32, 100


def read_drivers(study: Study) -> set[str]:
    if not (path := study.recipe.validation.drivers):
        return set()
    table = one_table(study.data / path, set(_GENE.split()).intersection, "`gene` and others")
    return {gene_names().by_name(name) or name for name in table.values(_GENE)}


def check_pathways(fits: Fits, drivers: Collection[str]) -> PathwayChecks | None:
    cohort, plan = fits.study.development, fits.study.recipe.validation
    if not plan.shuffles or not (nodes := fits.fit(cohort, fits.seed).attribution.nodes):
        return None
    outcome, seeds = fits.outcome_of(cohort), range(fits.seed, fits.seed + plan.seeds)

    def importance(what: str, labels: Outcome, seed: int) -> tuple[dict[str, float], ...]:
        fits.log(f"checking pathways: {what}, seed {seed}")
        return fits.importance(cohort if labels is outcome else fits.relabeled(labels), seed)

    real, real_genes = zip(*(importance("true labels", outcome, s) for s in seeds), strict=True)
    others = range(seeds.stop, seeds.stop + plan.shuffles)
    null, null_genes = zip(
        *(importance("shuffled labels", outcome.shuffled(s), s) for s in others), strict=True
    )
    noise = outcome.shuffled(others.stop)
    on_noise = [importance("one more shuffle", noise, seed)[0] for seed in seeds]
    recovered, passed = [], 0
    for seed in range(plan.plantings if len(nodes) >= _FEWEST_NODES else 0):
        planted, labels = _plant(fits, seed)
        found = trust.standing([importance("planted labels", labels, seed)[0]], null)
        recovered += [name in found.top() for name in planted]
        passed += len(set(planted) & set(found.stable))
    shuffled = _score(fits, noise)
    has_drivers = drivers and real_genes[0]
    return PathwayChecks(
        standing=trust.standing(real, null),
        titles={node.id: node.name for node in nodes},
        sizes={node.id: len(node.genes) for node in nodes},
        shuffles=plan.shuffles,
        drivers=trust.driver_enrichment(trust.standing(real_genes, null_genes), drivers)
        if has_drivers
        else None,
        recovered=recovered,
        planted_over_bar=passed,
        stable_when_shuffled=len(trust.standing(on_noise, null).stable),
        measure=shuffled.main.name,
        score_when_shuffled=shuffled.scores[MODEL][shuffled.main.name],
        chance=by_chance(shuffled.main, noise, shuffled.predicted[MODEL].values),
    )


def _plant(fits: Fits, seed: int) -> tuple[list[str], Outcome]:
    """Labels from the patients' real measurements in a few of the most specific pathways."""
    cohort = fits.study.development
    fitted = fits.fit(cohort, fits.seed)
    genes = {node.id: node.genes for node in fitted.attribution.nodes if node.level == 1}
    planted = trust.choose_to_plant(genes, PLANTED_AT_ONCE, seed)
    values, names = fitted.encode(cohort)["values"], [one.name for one in fitted.inputs]
    activities = np.stack([values[:, np.isin(names, genes[node])].sum(1) for node in planted], 1)
    return planted, trust.planted_outcome(fits.outcome_of(cohort), activities, seed)


def _score(fits: Fits, labels: Outcome) -> Evaluation:
    cohort = fits.relabeled(labels)

    def predict(train: Array, test: Array) -> dict[str, Array]:
        fitted = fits.predict(cohort.take(train), [cohort.take(test)], fits.seed)
        return {MODEL: fitted["predictions"]}

    return Evaluation("", "", labels, cross_validate(labels, 2, 0, predict))


def cross_check(fits: Fits) -> list[CrossCheck]:
    """Clinical and drug inputs stay as they are."""
    fitted = fits.fit(fits.study.development, fits.seed)
    cohort = some_of(fits.study.development, _CHECKED_ROWS)
    served, encoded = fitted.explain(cohort), fitted.encode(cohort)
    values, measured = (torch.from_numpy(encoded[name]) for name in ("values", "measured"))
    labels = served.scores.shape[1]
    contrast = torch.eye(labels)[served.scores.argmax(1)] - (labels > 1) / labels
    molecular = np.array([one.layer not in ("clinical", "drug") for one in fitted.inputs])
    baseline = values * torch.from_numpy(~molecular)

    def score(at: Tensor, silenced: Tensor | None = None) -> Tensor:
        return torch.sum(fitted.network.scores(at, measured, silenced) * contrast, 1)

    found, by_input = [], served.input_contributions[:, molecular]
    for name, method in (
        ("Integrated gradients", cross_checks.integrated_gradients),
        ("SmoothGrad", cross_checks.smooth_grad),
    ):
        other = method(score, values, baseline).numpy()[:, molecular]
        found.append(cross_checks.compared(name, "all molecular inputs", by_input, other))
    with torch.no_grad():
        whole, chosen = score(values), np.flatnonzero(molecular)[_across_ranks(by_input)]
        lost = [whole - score(values.index_fill(1, torch.tensor(n), 0)) for n in chosen]
        knockouts = {"inputs": (served.input_contributions[:, chosen], lost)}
        if (by_node := served.node_contributions.mean(2)).shape[1] > 2:
            chosen, one_hot = _across_ranks(by_node), torch.eye(by_node.shape[1])
            knockouts["nodes"] = (
                by_node[:, chosen],
                [whole - score(values, one_hot[n]) for n in chosen],
            )
    for part, (own, lost) in knockouts.items():
        of = f"{len(lost)} {part}, from the most to the least important"
        found.append(cross_checks.compared("Knockout", of, own, torch.stack(lost, 1).numpy()))
    return found


def _across_ranks(contributions: Array) -> Array:
    order = np.argsort(-np.abs(contributions).mean(0))
    return np.take(order, np.unique(np.linspace(0, len(order) - 1, _KNOCKOUTS).astype(int)))
