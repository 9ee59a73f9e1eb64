"""One loaded bundle: Cases in, assessments and attributions out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oncopinion.bundle.calibration import calibrate
from oncopinion.bundle.checks import run_checks
from oncopinion.bundle.files import GRAPH, Bundle
from oncopinion.bundle.runtime import Graph, GraphOutputs
from oncopinion.bundle.steps.encode import Encoded, Encoder
from oncopinion.bundle.tensors import to_sparse
from oncopinion.inference import abstention
from oncopinion.inference.comparison import compare_with_record
from oncopinion.knowledge.naming import name_variant
from oncopinion.platform.errors import UnknownLabelError
from oncopinion.platform.settings import Settings
from oncopinion.v1 import case_pb2, inference_pb2, opinion_pb2


@dataclass(slots=True)
class Job:
    """A case on its way through the graph. `output` is complete once nothing is left to run."""

    case: case_pb2.Case
    encoded: Encoded
    contrast: opinion_pb2.Contrast
    output: inference_pb2.ModelOutput

    @property
    def abstained(self) -> bool:
        return self.output.assessment.HasField("abstention")


class Model:
    def __init__(
        self, version: opinion_pb2.ModelVersion, bundle: Bundle, settings: Settings
    ) -> None:
        self.version = version
        self.card = bundle.card
        self.graph = Graph(bundle.files[GRAPH], settings.device, settings.inference_threads)
        run_checks(bundle, self.graph, settings.max_batch_size)
        self._encoder = Encoder(self.card.encode)
        self._labels = {label: position for position, label in enumerate(self.card.labels)}
        self._blank = opinion_pb2.Assessment(
            model=version,
            notice=self.card.notice,
            unsupported_labels=self.card.unsupported_labels,
            device=self.graph.device,
        )

    def prepare(self, case: case_pb2.Case, contrast: opinion_pb2.Contrast) -> Job:
        contrast = self._spelled_as_on_the_card(contrast)
        encoded = self._encoder.encode(case)
        output = inference_pb2.ModelOutput(assessment=self._blank)
        for position, reason in encoded.findings.unused:
            output.assessment.unused_findings.add(variant_index=position, reason=reason)
        if refusal := abstention.before_running(self.card, case, encoded):
            output.assessment.abstention.CopyFrom(refusal)
        return Job(case, encoded, contrast, output)

    def graph_inputs(self, jobs: Sequence[Job]) -> dict[str, NDArray[np.float32]]:
        contrast = np.zeros((len(jobs), len(self._labels)), dtype=np.float32)
        for row, job in zip(contrast, jobs, strict=True):
            for label, weight in ((job.contrast.label, 1), (job.contrast.versus, -1)):
                if label:
                    row[self._labels[label]] = weight
        return {**self._encoder.stack([job.encoded for job in jobs]), "contrast": contrast}

    def finish(self, jobs: Sequence[Job], outputs: GraphOutputs) -> None:
        if not np.isfinite(outputs.logits).all():
            raise FloatingPointError
        calibrated = calibrate(
            self.card.calibration, outputs.logits, [j.encoded.group for j in jobs]
        )
        ranks = np.argsort(-outputs.logits[:, :-1], axis=1, kind="stable").tolist()
        input_totals = outputs.input_contributions.sum(axis=1).tolist()
        probabilities, plausible, unsupported = (array.tolist() for array in calibrated)
        for row, job in enumerate(jobs):
            assessment = job.output.assessment
            ranked = [self.card.labels[position] for position in ranks[row][:2]]
            if refusal := abstention.after_running(
                self.card, job.case, ranked[0], unsupported[row]
            ):
                assessment.abstention.CopyFrom(refusal)
                continue
            self._predict(job, ranks[row], probabilities[row], plausible[row], unsupported[row])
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

    def _predict(
        self,
        job: Job,
        ranks: list[int],
        probabilities: list[float],
        plausible: list[bool],
        unsupported: float,
    ) -> None:
        labels, prediction = self.card.labels, job.output.assessment.prediction
        for position in ranks:
            prediction.classes.add(label=labels[position], probability=probabilities[position])
        plausible_labels = [labels[position] for position in ranks if plausible[position]]
        prediction.plausible_labels.extend(plausible_labels)
        prediction.plausible_level = self.card.calibration.set_level
        prediction.confident = probabilities[ranks[0]] >= self.card.abstention.confident_probability
        prediction.unsupported_probability = unsupported
        prediction.basis.CopyFrom(_basis(job.encoded))
        prediction.recorded_diagnosis.CopyFrom(
            compare_with_record(job.case, self._labels, plausible_labels)
        )

    def _spelled_as_on_the_card(self, contrast: opinion_pb2.Contrast) -> opinion_pb2.Contrast:
        if not (contrast.label or contrast.versus):
            return contrast
        known = {label.lower(): label for label in ("", *self._labels)}
        label, versus = (known.get(n.strip().lower()) for n in (contrast.label, contrast.versus))
        if label is None or versus is None or label == versus:
            raise UnknownLabelError(
                f"a contrast takes different labels out of: {', '.join(self._labels)}"
            )
        return opinion_pb2.Contrast(label=label, versus=versus)


def _basis(encoded: Encoded) -> opinion_pb2.Basis:
    small, copy_number, fusion = encoded.tested.sum(axis=1).tolist()
    genes = encoded.tested.shape[1]
    if encoded.coverage_stated:
        summary = (
            f"Of the model's {genes} genes, {small} are known to be tested for small variants, "
            f"{copy_number} for copy number and {fusion} for fusions. "
            "The rest is not read as normal."
        )
    else:
        summary = (
            "Reported findings only: the documents do not say what was tested, so no gene is read "
            "as normal."
        )
    return opinion_pb2.Basis(
        reported_findings_only=not encoded.coverage_stated,
        model_genes=genes,
        small_variant_genes=small,
        copy_number_genes=copy_number,
        fusion_genes=fusion,
        calibration_group=encoded.group,
        summary=summary,
    )
