"""From a genomic recipe to a bundle."""

from pathlib import Path

import numpy as np

from oncopinion.bundle.card import Figures
from oncopinion.bundle.files import Bundle
from oncopinion.bundle.genomic import card as cards
from oncopinion.bundle.steps.encode import Encoder, EncodeStep
from oncopinion.bundle.steps.features import FACTORS, SEX
from oncopinion.client import Client
from oncopinion.knowledge.pathways import load_hierarchy
from oncopinion_models.genomic.calibrating import HeldOut, fit_calibration, held_out_figures
from oncopinion_models.genomic.cohort import assign_parts
from oncopinion_models.genomic.dataset import Dataset, build_dataset, choose_inputs, source_of
from oncopinion_models.genomic.deeplift import METHOD, ExplainedNetwork
from oncopinion_models.genomic.export import build_bundle
from oncopinion_models.genomic.fitting import fit_network, predict_logits
from oncopinion_models.genomic.network import Layout
from oncopinion_models.genomic.recipe import Recipe
from oncopinion_models.genomic.reference import genomic_reference
from oncopinion_models.genomic.study import Study, load_study
from oncopinion_models.genomic.validation import validate_model
from oncopinion_models.genomic.wiring import wire_pathways
from oncopinion_models.runs import Log, OnLoss
from oncopinion_models.validation.findings import Findings
from oncopinion_models.validation.genomic import examine_genomic


class GenomicProject:
    def __init__(self, recipe: Recipe, data: Path) -> None:
        self.recipe, self.name = recipe, recipe.card.name
        self._study = load_study(recipe, data)

    def train(self, on_loss: OnLoss, log: Log) -> Bundle:
        return _train(self._study, on_loss, log)

    def validate(self, client: Client, log: Log) -> Figures:
        return validate_model(client, self._study, log)

    def findings(self, client: Client, log: Log) -> Findings:
        return examine_genomic(client, self._study, prepare(self._study), log)


def lay_out(recipe: Recipe, step: EncodeStep, labels: int) -> Layout:
    sources = {name: position for position, name in enumerate([*step.genes, *FACTORS])}
    pathways = wire_pathways(
        load_hierarchy(recipe.knowledge.hierarchy),
        set(step.genes),
        **recipe.knowledge.model_dump(include={"min_genes", "max_depth", "exclude"}),
    )
    return Layout(
        list(step.genes), pathways, [sources[source_of(n)] for n in step.inputs], labels + 1
    )


def prepare(study: Study) -> tuple[EncodeStep, Layout, Dataset]:
    recipe, labels = study.recipe, study.labels
    shifts = study.shifts(recipe.training.seed)
    first_cases = [sample.case for sample in study.development if sample.is_first]
    inputs = choose_inputs(first_cases, Encoder(study.step), shifts, recipe.inputs)
    step = study.step.model_copy(update={"inputs": inputs})
    position = {label: n for n, label in enumerate(labels)}
    dataset = build_dataset(
        [sample.case for sample in study.development],
        [position.get(sample.tumor_type, len(labels)) for sample in study.development],
        step,
        shifts,
        recipe.training.shifted_copies,
    )
    return step, lay_out(recipe, step, len(labels)), dataset


def cross_fit(study: Study, layout: Layout, dataset: Dataset, log: Log) -> HeldOut:
    """Every development patient's logits, from an ensemble that did not train on that patient."""
    recipe = study.recipe
    folds = np.array(assign_parts(study.development, recipe.calibration.folds, "fold"))
    is_first = np.array([sample.is_first for sample in study.development])
    rows, logits = [], []
    for fold in range(recipe.calibration.folds):
        log(f"training: fold {fold + 1} of {recipe.calibration.folds}")
        others = np.flatnonzero(folds != fold)
        network = fit_network(dataset, others, layout, recipe.network, recipe.training)
        rows.append(dataset.rows_of(np.flatnonzero((folds == fold) & is_first)))
        logits.append(predict_logits(network, dataset, rows[-1]))
    copy, sample = np.divmod(all_rows := np.concatenate(rows), len(folds))
    return HeldOut(
        np.concatenate(logits).astype(np.float64),
        dataset.labels[sample],
        dataset.groups[all_rows],
        sample,
        copy == 0,
    )


def _train(study: Study, on_epoch: OnLoss, log: Log) -> Bundle:
    recipe = study.recipe
    log(f"encoding {len(study.development)} samples and their shifted copies")
    step, layout, dataset = prepare(study)
    held_out = cross_fit(study, layout, dataset, log)
    calibration, limits = fit_calibration(held_out, recipe.calibration)
    log("training: all development patients")
    everyone = np.arange(len(study.development))
    network = fit_network(dataset, everyone, layout, recipe.network, recipe.training, on_epoch)
    card = cards.GenomicCard(
        **recipe.card.model_dump(),
        labels=study.labels,
        encode=step,
        attribution=_attribution(recipe, layout),
        calibration=calibration,
        abstention=limits,
        cross_validation=held_out_figures(held_out, calibration, limits),
    )
    reference = genomic_reference(card, study.development, held_out)
    card = card.model_copy(update={"reference": reference})
    log("exporting")
    return build_bundle(ExplainedNetwork(network, len(card.attribution.sources)), card)


def _attribution(recipe: Recipe, layout: Layout) -> cards.Attribution:
    return cards.Attribution(
        method=METHOD,
        knowledge=recipe.knowledge.release,
        members=recipe.network.members,
        sources=[
            *(cards.Source(name=gene, kind="gene") for gene in layout.genes),
            *(
                cards.Source(name=name, kind="clinical factor" if name == SEX else "genomic factor")
                for name in FACTORS
            ),
        ],
        pathways=[
            cards.PathwayNode(id=p.id, name=p.name, level=p.level, genes=sorted(p.genes))
            for p in layout.pathways
        ],
    )
