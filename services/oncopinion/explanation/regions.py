"""An attribution to lesions, given the names on the card."""

from itertools import islice

import numpy as np

from oncopinion.bundle.lesions.card import LesionCard
from oncopinion.bundle.steps.outlines import ZONES
from oncopinion.v1 import inference_pb2
from oncopinion.v1 import opinion_pb2 as pb
from oncopinion.v1.region_pb2 import Descriptor, FeatureContribution, Region, ZoneContribution

_ZONES = (*ZONES, "whole image")
_WORTH_NAMING = 0.05


class RegionExplainer:
    def __init__(self, card: LesionCard) -> None:
        self.card = card

    def explain(self, attribution: inference_pb2.Attribution) -> pb.Explanation:
        explanation = pb.Explanation(method=self.card.method, contrast=attribution.contrast)
        for number, found in enumerate(attribution.regions, start=1):
            explanation.regions.append(self._named(found, f"lesion {number}"))
        explanation.summary = "No lesion was outlined in the images that were read."
        if explanation.regions:
            first = explanation.regions[0]
            parts = {zone.name: zone.contribution for zone in first.zones}
            parts |= {feature.name: feature.contribution for feature in first.features}
            explanation.score_change = first.contribution
            explanation.residual = first.contribution - sum(parts.values())
            explanation.summary = _summary(explanation, parts)
        return explanation

    def _named(self, found: inference_pb2.RegionAttribution, name: str) -> Region:
        measures = self.card.steps.measures
        features = [
            FeatureContribution(name=measure, value=value, contribution=contribution)
            for measure, value, contribution in zip(
                measures, found.measured, found.feature_contributions, strict=True
            )
        ]
        zones = [
            ZoneContribution(name=zone, contribution=contribution)
            for zone, contribution in zip(_ZONES, found.zone_contributions, strict=True)
        ]
        region = Region(
            name=name,
            features=sorted(features, key=lambda part: -abs(part.contribution)),
            zones=sorted(zones, key=lambda part: -abs(part.contribution)),
        )
        region.MergeFrom(found.region)
        probabilities = iter(found.descriptor_probabilities)
        for descriptor, values in self.card.descriptors.items():
            chances = list(islice(probabilities, len(values)))
            best = int(np.argmax(chances))
            region.descriptors.add(name=descriptor, value=values[best], probability=chances[best])
        for feature in features:
            if feature.name == "height over width":
                value = "parallel" if feature.value < 1 else "not parallel"
                region.descriptors.append(Descriptor(name="orientation", value=value))
        return region


def _summary(explanation: pb.Explanation, parts: dict[str, float]) -> str:
    count, contrast = len(explanation.regions), explanation.contrast
    sentences = [f"{count} lesions were outlined." if count > 1 else "One lesion was outlined."]
    if any(
        view.image_index != region.view.image_index
        for region in explanation.regions
        for view in region.other_views
    ):
        sentences.append("Masses at the same depth in different images are taken to be one.")
    for label, sign in ((contrast.label, 1), (contrast.versus, -1)):
        name = max(parts, key=lambda name: sign * parts[name])
        if sign * parts[name] >= _WORTH_NAMING:
            part = f"the look of the {name}" if name in _ZONES else f"its {name}"
            part = part.replace("posterior", "posterior zone") if name in _ZONES else part
            sentences.append(f"In lesion 1, {part} contributed most toward {label}.")
    return " ".join(sentences)
