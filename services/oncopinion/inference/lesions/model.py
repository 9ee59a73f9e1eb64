"""One loaded lesion bundle: a Case's images in, one assessment out."""

from collections import Counter
from collections.abc import Awaitable, Iterable
from concurrent.futures import ThreadPoolExecutor
from statistics import median
from typing import NamedTuple

import numpy as np

from oncopinion.bundle.files import Bundle
from oncopinion.bundle.lesions.card import BENIGN, LABELS, MALIGNANT, LesionCard
from oncopinion.bundle.lesions.loading import load_networks
from oncopinion.bundle.lesions.reading import combined
from oncopinion.bundle.steps.views import working_picture
from oncopinion.inference.lesions import selection
from oncopinion.inference.lesions.linking import Lesion, Sighting, across_images, in_one_image
from oncopinion.inference.lesions.regions import region_attribution
from oncopinion.inference.served import ServedModel
from oncopinion.platform import calls
from oncopinion.platform.batching import Batcher
from oncopinion.platform.blobs import BlobStore
from oncopinion.platform.errors import DeadlineExceededError
from oncopinion.platform.pixels import load_pixels
from oncopinion.platform.settings import Settings
from oncopinion.platform.threads import in_pool
from oncopinion.v1 import opinion_pb2 as pb
from oncopinion.v1.case_pb2 import Case
from oncopinion.v1.image_pb2 import Image
from oncopinion.v1.inference_pb2 import ModelOutput


class _Extent(NamedTuple):
    frames_read: Counter[int]  # By side.
    frames: int  # Of the images that were read.
    unread: int  # Images that may show a lesion, and were set aside in whole or in part.


class LesionModel(ServedModel):
    def __init__(self, version: pb.ModelVersion, bundle: Bundle, settings: Settings) -> None:
        self._card = bundle.card_of(LesionCard)
        self._networks, device, precision = load_networks(
            bundle,
            settings.device,
            settings.inference_threads,
            int8=settings.int8,
            float16=settings.float16,
        )
        super().__init__(version, self._card, device, precision, [BENIGN, MALIGNANT])
        self._blobs = BlobStore(settings, "pixels")
        self._threads = ThreadPoolExecutor(workers := settings.heavy_threads())
        self._queue = Batcher(version.name, self._run, max_items=1, workers=workers)

    def reads(self, case: Case) -> bool:
        return bool(case.studies)

    def assess(self, case: Case, contrast: pb.Contrast) -> Awaitable[ModelOutput]:
        return self._queue.submit((case, contrast))

    async def _run(self, jobs: list[tuple[Case, pb.Contrast]]) -> list[ModelOutput]:
        return [await in_pool(self._threads, self._assess, *job) for job in jobs]

    def _assess(self, case: Case, contrast: pb.Contrast) -> ModelOutput:
        aside = selection.set_aside(case, self._card.applies_to)
        images = {n: image for n, image in enumerate(case.images) if n not in aside}
        found: list[Lesion] = []
        frames_read: Counter[int] = Counter()
        in_part, distances = 0, []
        for position, frames in selection.frames_to_read(images).items():
            sightings, strangeness = self._sightings(position, images[position], frames)
            familiar = len(strangeness)
            if familiar < len(frames) / 2:
                aside[position] = selection.UNFAMILIAR
            else:
                found += in_one_image(sightings, self._card.abstention)
                frames_read[images[position].laterality] += familiar
                in_part += familiar < len(frames)
                distances += strangeness
        output = ModelOutput(assessment=self.blank)
        for position, reason in sorted(aside.items()):
            output.assessment.unused_images.add(image_index=position, reason=reason.message)
        if not found:
            output.assessment.abstention.CopyFrom(
                selection.abstention(aside, self._card.applies_to)
            )
            return output
        unread = in_part + sum(reason.may_show_a_lesion for reason in aside.values())
        sent = sum(len(image.frames) for n, image in images.items() if n not in aside)
        self._predict(output.assessment.prediction, found, _Extent(frames_read, sent, unread))
        output.assessment.prediction.basis.strangeness = median(distances)
        self._attribute(
            output, found, benign=contrast.label == BENIGN or contrast.versus == MALIGNANT
        )
        return output

    def _sightings(
        self, position: int, image: Image, frames: list[int]
    ) -> tuple[list[Sighting], list[float]]:
        """Those of the familiar frames, and the strangeness of each such frame."""
        scans, sightings, distances = load_pixels(self._blobs, image.pixels), [], []
        for frame in frames:
            if calls.time_left() == 0:
                raise DeadlineExceededError("the images were not all read in time")
            picture = working_picture(
                scans[frame], image.pixel_aspect, self._card.steps.longest_side
            )
            strangeness, findings = self._networks.read_frame(picture)
            if strangeness <= self._card.abstention.max_strangeness:
                sightings += [Sighting(position, image, frame, judged) for judged in findings]
                distances.append(strangeness)
        return sightings, distances

    def _predict(self, prediction: pb.Prediction, found: list[Lesion], extent: _Extent) -> None:
        calibration, frames = self._card.calibration, extent.frames_read
        prediction.classes.extend(_classes(found))
        top, *others = prediction.classes
        # An image that was not read may show the lesion that the others do not.
        may_have_missed = extent.unread > 0 and top.label != MALIGNANT
        prediction.plausible_labels.append(top.label)
        prediction.plausible_labels.extend(
            entry.label
            for entry in others
            if entry.probability >= calibration.set_thresholds[entry.label]
            or (may_have_missed and entry.label == MALIGNANT)
        )
        prediction.plausible_level = calibration.set_level
        prediction.confident = (
            top.probability >= self._card.abstention.confident_probability
            and len(prediction.plausible_labels) == 1
            and (top.label == MALIGNANT or frames.total() == extent.frames)
        )
        prediction.assumed_prevalence.extend(_ranked(calibration.prevalence.items()))
        for side in sorted({lesion.view.image.laterality for lesion in found}):
            its = [lesion for lesion in found if lesion.view.image.laterality == side]
            prediction.sides.add(laterality=side, classes=_classes(its), frames_read=frames[side])
        prediction.basis.summary = _basis(found, extent, self._card)

    def _attribute(self, output: ModelOutput, found: list[Lesion], *, benign: bool) -> None:
        attribution = output.attribution
        attribution.digest = self.version.digest
        label, versus = (BENIGN, MALIGNANT) if benign else (MALIGNANT, BENIGN)
        attribution.contrast.label, attribution.contrast.versus = label, versus
        outlined = [one for one in found if one.view.judged.is_outlined(self._card.abstention)]
        lesions = across_images(outlined)
        attribution.regions.extend(region_attribution(one, -1 if benign else 1) for one in lesions)
        if lesions:
            first = lesions[0].view.judged.decision
            parts = first.zone_contributions, first.feature_contributions, first.descriptors
            output.embedding = np.concatenate(parts).astype("<f4").tobytes()


def _ranked(probabilities: Iterable[tuple[str, float]]) -> list[pb.ClassProbability]:
    ranked = sorted(probabilities, key=lambda pair: -pair[1])
    return [pb.ClassProbability(label=label, probability=value) for label, value in ranked]


def _classes(found: list[Lesion]) -> list[pb.ClassProbability]:
    return _ranked(zip(LABELS, combined([lesion.view.judged for lesion in found]), strict=True))


def _basis(found: list[Lesion], extent: _Extent, card: LesionCard) -> str:
    frames, unread = extent.frames_read.total(), extent.unread
    part, malignant = card.applies_to.body_part.lower(), card.calibration.prevalence[MALIGNANT]
    sentences = [
        f"The probabilities assume that {malignant:.0%} of patients have a cancer, as among those "
        "referred for a finding; in screening they would be far lower.",
        f"{frames} of {extent.frames} frame(s) were read, which do not show the whole {part}.",
        "No answer here is a reason to forgo a biopsy.",
    ]
    if unread:
        sentences.append(f"{unread} image(s) were set aside, or partly so, and may show a lesion.")
    if (studies := len({lesion.view.image.study_uid for lesion in found})) > 1:
        sentences.append(f"The overall answer is for {studies} studies together.")
    if frames > 1:
        sentences.append("The model was validated on one image a patient; over many, it runs high.")
    if not all(lesion.view.image.body_part for lesion in found):
        sentences.append(f"The body part is not stated, and is taken to be the {part}.")
    return " ".join(sentences)
