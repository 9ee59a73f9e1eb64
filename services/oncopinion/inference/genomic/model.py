"""One loaded genomic bundle: Cases in, assessments and attributions out."""

import asyncio
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oncopinion.bundle.files import Bundle
from oncopinion.bundle.genomic.card import GRAPH, GenomicCard, GraphOutputs
from oncopinion.bundle.genomic.checks import run_checks
from oncopinion.bundle.runtime import Graph
from oncopinion.bundle.steps.encode import Encoded, Encoder
from oncopinion.bundle.tensors import to_sparse
from oncopinion.inference.genomic import abstention
from oncopinion.inference.genomic.answers import Asked, add_answers
from oncopinion.inference.served import ServedModel
from oncopinion.knowledge.naming import name_variant
from oncopinion.knowledge.regions import is_genomic
from oncopinion.platform.batching import Batcher
from oncopinion.platform.settings import Settings
from oncopinion.v1 import case_pb2, inference_pb2, opinion_pb2


@dataclass(slots=True)
class Job:
    """A case on its way through the graph. `output` is complete once nothing is left to run."""

    case: case_pb2.Case
    encoded: Encoded
    contrast: opinion_pb2.Contrast
    output: inference_pb2.ModelOutput


class GenomicModel(ServedModel):
    def __init__(
        self, version: opinion_pb2.ModelVersion, bundle: Bundle, settings: Settings
    ) -> None:
        self.card = bundle.card_of(GenomicCard)
        self.graph = Graph(bundle.files[GRAPH], settings.device, settings.inference_threads)
        run_checks(bundle, self.graph, settings.max_batch_size)
        self._encoder = Encoder(self.card.encode)
        self._labels = {label: position for position, label in enumerate(self.card.labels)}
        self._batcher = Batcher(version.name, self._run, max_items=settings.max_batch_size)
        super().__init__(version, self.card, self.graph.device, "float32", self.card.labels)

    def reads(self, case: case_pb2.Case) -> bool:
        return is_genomic(case)

    def assess(
        self, case: case_pb2.Case, contrast: opinion_pb2.Contrast
    ) -> Awaitable[inference_pb2.ModelOutput]:
        encoded = self._encoder.encode(case)
        output = inference_pb2.ModelOutput(assessment=self.blank)
        for position, reason in encoded.findings.unused:
            output.assessment.unused_findings.add(variant_index=position, reason=reason)
        if refusal := abstention.before_running(self.card, case, encoded):
            output.assessment.abstention.CopyFrom(refusal)
            refused: asyncio.Future[inference_pb2.ModelOutput] = asyncio.Future()
            refused.set_result(output)
            return refused
        return self._batcher.submit(Job(case, encoded, contrast, output))

    async def _run(self, jobs: list[Job]) -> list[inference_pb2.ModelOutput]:
        outputs = await asyncio.to_thread(self.graph.run, GraphOutputs, self._graph_inputs(jobs))
        self._finish(jobs, outputs)
        return [job.output for job in jobs]

    def _graph_inputs(self, jobs: Sequence[Job]) -> dict[str, NDArray[np.float32]]:
        contrast = np.zeros((len(jobs), len(self._labels)), dtype=np.float32)
        for row, job in zip(contrast, jobs, strict=True):
            for label, weight in ((job.contrast.label, 1), (job.contrast.versus, -1)):
                if label:
                    row[self._labels[label]] = weight
        return {**self._encoder.stack([job.encoded for job in jobs]), "contrast": contrast}

    def _finish(self, jobs: Sequence[Job], outputs: GraphOutputs) -> None:
        if not np.isfinite(outputs.logits).all():
            raise FloatingPointError
        asked = [Asked(job.case, job.encoded, job.output.assessment) for job in jobs]
        add_answers(self.card, asked, outputs.logits)
        input_totals = outputs.input_contributions.sum(axis=1).tolist()
        # The scores' pattern, whatever its strength.
        centered = outputs.logits - outputs.logits.mean(axis=1, keepdims=True)
        embeddings = centered / np.maximum(np.linalg.norm(centered, axis=1, keepdims=True), 1e-9)
        for row, job in enumerate(jobs):
            if not (ranked := [one.label for one in job.output.assessment.prediction.classes[:2]]):
                continue
            job.output.embedding = embeddings[row].astype("<f4").tobytes()
            attribution = job.output.attribution
            attribution.digest = self.version.digest
            attribution.contrast.label = (
                job.contrast.label or ranked[ranked[0] == job.contrast.versus]
            )
            attribution.contrast.versus = job.contrast.versus
            attribution.score_change = float(outputs.score_change[row])
            attribution.input_total = input_totals[row]
            attribution.sources.CopyFrom(to_sparse(outputs.source_contributions[row]))
            attribution.pathways.CopyFrom(to_sparse(outputs.pathway_contributions[row]))
            for variant in job.encoded.findings.counted:
                for gene in (variant.gene, variant.partner):
                    if (source := self._encoder.genes.get(gene)) is not None:
                        attribution.findings.add(source=source, description=name_variant(variant))
