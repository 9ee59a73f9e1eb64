"""From a lesion recipe to a bundle."""

from pathlib import Path

from transformers.utils import logging as transformers_logging

from oncopinion.bundle.card import Figures
from oncopinion.bundle.files import Bundle
from oncopinion.bundle.lesions.card import LABELS, LesionCard
from oncopinion.bundle.lesions.reading import Networks
from oncopinion.client import Client
from oncopinion_models.lesions import calibrating
from oncopinion_models.lesions.cohort import load_split
from oncopinion_models.lesions.decider import METHOD, Decider
from oncopinion_models.lesions.export import build_bundle, round_weights
from oncopinion_models.lesions.fitting import fitted_reader
from oncopinion_models.lesions.reader import Reader
from oncopinion_models.lesions.recipe import LesionRecipe
from oncopinion_models.lesions.reference import with_reference
from oncopinion_models.lesions.validation import validate_model
from oncopinion_models.runs import Log, OnLoss
from oncopinion_models.validation.findings import Findings
from oncopinion_models.validation.images import examine_images


class LesionProject:
    def __init__(self, recipe: LesionRecipe, data: Path, cache: Path | None) -> None:
        self.recipe, self.name = recipe, recipe.card.name
        self.split = load_split(recipe.data, data)
        self._cache = cache

    def train(self, on_loss: OnLoss, log: Log) -> Bundle:
        self.split.require_every_label()
        reader = self.reader(on_loss, log)
        round_weights(reader)
        log("calibrating")
        calibrating.learn_usual_images(reader, self.split.training, self.recipe)
        decider, card = self.decider_and_card(reader)
        log("exporting")
        return with_reference(build_bundle(reader, decider, card), self.split.calibration)

    def validate(self, client: Client, log: Log) -> Figures:
        return validate_model(client, self.recipe, self.split, log)

    def findings(self, client: Client, log: Log) -> Findings:
        return examine_images(client, self.name, self.split, log)

    def reader(self, on_loss: OnLoss, log: Log) -> Reader:
        transformers_logging.disable_progress_bar()  # type: ignore[no-untyped-call]
        return fitted_reader(self.recipe, self.split.training, self._cache, on_loss, log)

    def decider_and_card(self, reader: Reader) -> tuple[Decider, LesionCard]:
        recipe = self.recipe
        with reader.quickly():
            seen = calibrating.see(reader, self.split.calibration, recipe)
        decider = calibrating.fit_decider(seen, recipe)
        networks = Networks(recipe.steps, reader.read, decider.decide)
        calibration, limits = calibrating.fit_limits(networks, seen, recipe)
        return decider, LesionCard(
            **recipe.card.model_dump(),
            labels=list(LABELS),
            applies_to=recipe.applies_to,
            steps=recipe.steps,
            method=METHOD,
            descriptors={name: one.values for name, one in recipe.data.descriptors.items()},
            calibration=calibration,
            abstention=limits,
        )
