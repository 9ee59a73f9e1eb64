"""From a recipe to a validated bundle, tracked in MLflow."""

import re
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from oncopinion.bundle import card as cards
from oncopinion.bundle.files import Bundle
from oncopinion.bundle.steps.encode import Encoder, EncodeStep
from oncopinion.bundle.steps.features import FACTORS, SEX
from oncopinion.knowledge.pathways import load_hierarchy
from oncopinion.platform.settings import Settings
from oncopinion.platform.tracking import experiment_id, mlflow_client, mlflow_failures
from oncopinion_models.calibrating import HeldOut, fit_calibration, held_out_figures
from oncopinion_models.cohort import assign_parts
from oncopinion_models.dataset import Dataset, build_dataset, choose_inputs, source_of
from oncopinion_models.deeplift import METHOD, ExplainedNetwork
from oncopinion_models.export import build_bundle, with_card
from oncopinion_models.fitting import fit_network, predict_logits
from oncopinion_models.network import Layout
from oncopinion_models.recipe import Recipe
from oncopinion_models.study import Study, load_study
from oncopinion_models.validation import scratch_client, validate_model
from oncopinion_models.wiring import wire_pathways

Log = Callable[[str], None]


def train_bundle(recipe: Recipe, data: Path, out: Path, settings: Settings, log: Log) -> Bundle:
    study = load_study(recipe, data)
    with mlflow_failures():
        client = mlflow_client(settings)
        run = client.create_run(experiment_id(client, settings, recipe.card.name)).info.run_id
        for section, values in recipe.model_dump(mode="json", exclude={"card"}).items():
            for name, value in values.items():
                client.log_param(run, f"{section}.{name}", value)
        losses: list[float] = []
        try:
            bundle = _train(study, losses.append, log)
            bundle.write(out)
        except BaseException:
            client.set_terminated(run, "FAILED")
            raise
        for epoch, loss in enumerate(losses):
            client.log_metric(run, "loss", loss, step=epoch)
        for patients, figures in bundle.card.validation.items():
            for name, figure in figures.items():
                client.log_metric(run, re.sub("[,:]", "", f"{patients}/{name}"), figure.value)
        for name in bundle.files:
            client.log_artifact(run, str(out / name), "bundle")
        client.set_tag(run, "digest", bundle.digest)
        client.set_terminated(run)
    return bundle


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


def _train(study: Study, on_epoch: Callable[[float], None], log: Log) -> Bundle:
    recipe = study.recipe
    log(f"encoding {len(study.development)} samples and their shifted copies")
    step, layout, dataset = prepare(study)
    held_out = cross_fit(study, layout, dataset, log)
    calibration, limits = fit_calibration(held_out, recipe.calibration)
    log("training: all development patients")
    everyone = np.arange(len(study.development))
    network = fit_network(dataset, everyone, layout, recipe.network, recipe.training, on_epoch)
    card = cards.Card(
        **recipe.card.model_dump(),
        labels=study.labels,
        encode=step,
        attribution=_attribution(recipe, layout),
        calibration=calibration,
        abstention=limits,
        cross_validation=held_out_figures(held_out, calibration, limits),
    )
    log("exporting")
    bundle = build_bundle(ExplainedNetwork(network, len(card.attribution.sources)), card)
    with TemporaryDirectory() as folder:
        bundle.write(Path(folder))
        with scratch_client(Path(folder)) as client:
            figures = validate_model(client, study, log)
    return with_card(bundle, card.model_copy(update={"validation": figures}))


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
