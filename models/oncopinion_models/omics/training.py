"""From an omics recipe to a bundle."""

import hashlib
from pathlib import Path

import torch

from oncopinion.bundle.card import Figures
from oncopinion.bundle.files import Bundle
from oncopinion.client import Client
from oncopinion_models.omics.export import build_bundle, describe
from oncopinion_models.omics.fitting import Progress
from oncopinion_models.omics.model import Fitted, fit
from oncopinion_models.omics.recipe import OmicsRecipe
from oncopinion_models.omics.study import Study, load_study
from oncopinion_models.omics.tables import read_drugs
from oncopinion_models.runs import Log, OnLoss
from oncopinion_models.validation.findings import Findings
from oncopinion_models.validation.omics import examine_study

_DEFAULT_CACHE = Path("build/cache")


class OmicsProject:
    def __init__(self, recipe: OmicsRecipe, data: Path, cache: Path | None = None) -> None:
        self.recipe, self.name = recipe, recipe.card.name
        self.study = load_study(recipe, data)
        self._cache = cache or _DEFAULT_CACHE
        self._fitted: Fitted | None = None

    def train(self, on_loss: OnLoss, log: Log) -> Bundle:
        study, recipe, cohort = self.study, self.recipe, self.study.development
        checkpoint = self._cache / f"{self.name}-{_fingerprint(study)}.checkpoint"
        device = "the GPU" if torch.cuda.is_available() else "the CPU"
        log(f"training on {device}: {len(set(cohort.patients))} patients, {len(cohort)} rows")
        if checkpoint.exists():
            log(f"resuming from {checkpoint}")

        epochs = recipe.training.epochs

        def on_epoch(epoch: int, loss: float, held_out: float) -> None:
            on_loss(loss)
            log(f"epoch {epoch} of {epochs}: loss {loss:.3f}, held out {held_out:.3f}")

        self._fitted = fit(recipe, study.knowledge, cohort, progress=Progress(on_epoch, checkpoint))
        log("exporting")
        drugs = read_drugs(recipe.data, study.data).values() if "drug" in recipe.data.layers else ()
        bundle = build_bundle(self._fitted, describe(recipe, self._fitted, cohort, dict(drugs)))
        checkpoint.unlink()
        return bundle

    def validate(self, client: Client, log: Log) -> Figures:
        return {}

    def findings(self, client: Client, log: Log) -> Findings:
        return examine_study(self.study, self._fitted, self._cache, log)


def _fingerprint(study: Study) -> str:
    """A checkpoint is resumed only with the same choices, knowledge and patients."""
    cohort, outcome = study.development, study.development.outcome
    digest = hashlib.sha256(study.recipe.model_dump_json(exclude={"card", "validation"}).encode())
    digest.update(repr((study.knowledge, cohort.inputs)).encode())
    for array in (cohort.patients, cohort.values, outcome.values, outcome.events):
        digest.update(array.tobytes())
    return digest.hexdigest()[:16]
