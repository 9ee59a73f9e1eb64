"""One loaded omics bundle: Cases in, assessments and attributions out."""

import asyncio
from collections.abc import Awaitable, Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from oncopinion.bundle.files import Bundle
from oncopinion.bundle.genomic.card import GRAPH
from oncopinion.bundle.omics.card import REFERENCED, GraphOutputs, Layer, OmicsCard
from oncopinion.bundle.omics.checks import run_omics_checks
from oncopinion.bundle.omics.covariates import Facts
from oncopinion.bundle.omics.encode import ALTERATIONS, Encoded, Encoder
from oncopinion.bundle.omics.references import Reference, References, disease_of, purpose
from oncopinion.bundle.runtime import Graph
from oncopinion.inference.omics import heads, measurements, population
from oncopinion.inference.omics.attribution import Attributor
from oncopinion.inference.served import ServedModel
from oncopinion.knowledge.profiles import profiles_of
from oncopinion.platform.batching import Batcher
from oncopinion.platform.settings import Settings
from oncopinion.v1 import opinion_pb2 as pb
from oncopinion.v1.case_pb2 import Case
from oncopinion.v1.inference_pb2 import ModelOutput


@dataclass(slots=True)
class _Job:
    case: Case
    contrast: pb.Contrast
    earlier: pb.Assessment | None  # Its reference cohorts are used, and not today's.
    output: ModelOutput
    references: dict[Layer, Reference] = field(default_factory=dict)


class OmicsModel(ServedModel):
    def __init__(self, version: pb.ModelVersion, bundle: Bundle, settings: Settings) -> None:
        self.card = card = bundle.card_of(OmicsCard)
        self.graph = Graph(bundle.files[GRAPH], settings.device, settings.inference_threads)
        run_omics_checks(bundle, self.graph, settings.max_batch_size)
        self._encoder, self._references = Encoder(card), References(settings)
        self._sufficiency = measurements.Sufficiency(card, self._encoder)
        self._attributor = Attributor(card, version.digest)
        self._batcher = Batcher(version.name, self._run, max_items=settings.max_batch_size)
        self._earlier: pb.Assessment | None = None
        super().__init__(version, card, self.graph.device, "float32", heads.contrast_labels(card))

    def reads(self, case: Case) -> bool:
        return population.has_its_disease(self.card.scope, case) and self.could_read(case)

    def could_read(self, case: Case) -> bool:
        """Whatever the disease: it has a molecular layer of the model's, and all that it needs."""
        sent = {*profiles_of(case), *(ALTERATIONS if case.variants or case.studied else ())}
        layers, scope = self._encoder.columns.keys(), self.card.scope
        if scope.only_by_name or layers.isdisjoint(sent):
            return False
        has_drug = "drug" not in layers or any(one.name == "drug" for one in case.characteristics)
        return has_drug and self._sufficiency.needs.keys() <= {*sent, "clinical", "drug"}

    def as_in(self, assessment: pb.Assessment) -> Self:
        pinned = copy(self)
        pinned._earlier = assessment
        return pinned

    def assess(self, case: Case, contrast: pb.Contrast) -> Awaitable[ModelOutput]:
        output = ModelOutput(assessment=self.blank)
        return self._batcher.submit(_Job(case, contrast, self._earlier, output))

    async def _run(self, jobs: list[_Job]) -> list[ModelOutput]:
        await asyncio.to_thread(self._assess, jobs)
        return [job.output for job in jobs]

    def _assess(self, jobs: list[_Job]) -> None:
        # Looked up for each batch, so that a new reference counts at once on every replica.
        needed = any(self._encoder.columns.keys() & profiles_of(job.case).keys() for job in jobs)
        in_use = self._references.in_use() if needed else {}
        ready = []
        for job in jobs:
            outcome = self._prepare(job, in_use)
            if isinstance(outcome, pb.Abstention):
                job.output.assessment.abstention.CopyFrom(outcome)
            else:
                ready.append((job, outcome))
        if not ready:
            return
        inputs = {
            "values": np.stack([encoded.values for _, encoded in ready]),
            "measured": np.stack([encoded.measured + encoded.assumed for _, encoded in ready]),
            "contrast": np.array([self._weights(job.contrast) for job, _ in ready], np.float32),
        }
        outputs = self.graph.run(GraphOutputs, inputs)
        if not np.isfinite(outputs.scores).all():
            raise FloatingPointError
        for row, (job, encoded) in enumerate(ready):
            self._finish(job, encoded, GraphOutputs._make(tensor[row] for tensor in outputs))

    def _prepare(self, job: _Job, in_use: Mapping[str, str]) -> Encoded | pb.Abstention:
        scope, assessment = self.card.scope, job.output.assessment
        facts = Facts(job.case, scope.cancer_types)
        if refusal := population.outside_population(scope, job.case, facts):
            return refusal
        for layer in REFERENCED:
            if layer not in self._encoder.columns or not (sent := profiles_of(job.case).get(layer)):
                continue
            digest = in_use.get(purpose(sent.unit, disease_of(scope.cancer_types)))
            if job.earlier:
                digest = next((r.digest for r in job.earlier.references if r.layer == layer), None)
            if not digest:
                return measurements.no_reference(self.card, layer, sent)
            job.references[layer] = reference = self._references.get(digest)
            assessment.references.add(layer=layer, digest=digest, description=reference.description)
        encoded = self._encoder.encode(job.case, job.references, facts)
        for position, reason in encoded.unused:
            assessment.unused_findings.add(variant_index=position, reason=reason)
        return (
            measurements.wrong_scale(encoded, job.references)
            or self._sufficiency.refusal(encoded)
            or population.overexpression(scope, encoded, job.references)
            or encoded
        )

    def _weights(self, contrast: pb.Contrast) -> list[int]:
        labels = self.contrast_labels
        return [(label == contrast.label) - (label == contrast.versus) for label in labels]

    def _finish(self, job: _Job, encoded: Encoded, outputs: GraphOutputs) -> None:
        """`outputs` are the one case's rows."""
        scores = outputs.scores.astype(np.float64)
        prediction = heads.predict(self.card, scores, float(outputs.score_change))
        prediction.basis.CopyFrom(self._sufficiency.basis(encoded, job.references))
        prediction.cautions.extend(population.assumptions(self.card.scope, job.case, encoded.facts))
        prediction.cautions.extend(self._sufficiency.gaps(encoded))
        prediction.confident &= not prediction.cautions
        if self.card.scope.only_by_name:  # Such a model's labels are easily misread.
            prediction.cautions.append(self.card.intended_use)
        if (
            self.card.drugs
            and prediction.HasField("estimate")
            and (drug := encoded.facts.latest("drug"))
        ):
            prediction.estimate.name += f" for {drug.value}"
        if self.card.attribution.strata:
            prediction.stratum = self.card.attribution.strata[int(outputs.strata.argmax())]
        job.output.assessment.prediction.CopyFrom(prediction)
        contrast = pb.Contrast(label=self.contrast_labels[0])
        if prediction.classes:
            first = next(c.label for c in prediction.classes if c.label != job.contrast.versus)
            contrast = pb.Contrast(label=job.contrast.label or first, versus=job.contrast.versus)
        job.output.attribution.CopyFrom(self._attributor.attribute(encoded, outputs, contrast))
        embedding = scores - scores.mean() if prediction.classes else scores
        job.output.embedding = embedding.astype("<f4").tobytes()
