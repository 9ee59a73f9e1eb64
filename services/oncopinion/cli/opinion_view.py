"""An opinion in the terminal, for a clinician: the answer first, then its basis."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from oncopinion.cli import case_view
from oncopinion.cli.case_view import heading, paragraph
from oncopinion.cli.omics_view import omics_answer
from oncopinion.cli.pathway_view import why_by_pathway
from oncopinion.cli.region_view import why_by_region
from oncopinion.cli.terminal import local_time, plain, table
from oncopinion.knowledge.regions import is_genomic
from oncopinion.presentation import words
from oncopinion.presentation.words import approver, percent
from oncopinion.v1 import opinion_pb2 as pb
from oncopinion.v1.evidence_pb2 import Evidence

_LEAST_CLASSES = 3
_FINDINGS = 30
_EVIDENCE = 8


def opinion_view(opinion: pb.Opinion) -> RenderableType:
    case = opinion.case
    parts: list[RenderableType] = [plain(words.patient_line(case), "bold")]
    parts += [plain(warning, "bold yellow") for warning in opinion.warnings]
    said = ""
    for assessment in opinion.assessments:
        style = "bold red" if assessment.HasField("recall") else "yellow"
        if assessment.notice != said:
            parts.append(plain(said := assessment.notice, style))
        if assessment.prediction.sides:
            parts += [*_answer(assessment, "answer"), *why_by_region(assessment)]
        elif words.is_omics(assessment.prediction):
            parts += _answer(assessment, "answer") if assessment.prediction.classes else ()
            parts += [*omics_answer(assessment), *why_by_pathway(assessment)]
        elif assessment.HasField("prediction"):
            parts += [*_answer(assessment, "type"), *_beside_the_record(assessment.prediction)]
            parts += why_by_pathway(assessment)
        else:
            parts += [
                heading(f"{assessment.model.name}: no answer"),
                paragraph(assessment.abstention.message),
            ]
        parts += _limits(assessment)
    compared = any(one.prediction.HasField("recorded_diagnosis") for one in opinion.assessments)
    if is_genomic(case) and not compared:
        parts += case_view.diagnoses(case)
    parts += case_view.characteristics(case, _FINDINGS)
    if words.is_sequenced(case):
        parts += case_view.findings(case, words.unused_findings(opinion), _FINDINGS)
    if opinion.HasField("evidence"):
        parts += _evidence(opinion.evidence)
    if case.studies:
        parts += case_view.images(case, words.unused_images(opinion), _FINDINGS)
    parts += case_view.notes(case, _FINDINGS)
    if opinion.feedback:
        parts.append(heading("Feedback"))
        parts += [
            paragraph(f"{f.author}: {words.feedback_line(f)} {f.reason}") for f in opinion.feedback
        ]
    return Group(*parts, *_provenance(opinion))


def _answer(assessment: pb.Assessment, noun: str) -> Iterator[RenderableType]:
    prediction = assessment.prediction
    yield heading(f"{assessment.model.name}: {words.verdict(assessment)}")
    listing = table("", "", "", "", right=(1,))
    for rank, entry in enumerate(prediction.classes):
        plausible = entry.label in prediction.plausible_labels
        if plausible or rank < _LEAST_CLASSES:
            bar = Text("█" * round(20 * entry.probability), "blue")
            listing.add_row(
                plain(entry.label),
                percent(entry.probability),
                bar,
                "plausible" if plausible else "",
            )
    yield listing
    rare = f" So a rare {noun} can be plausible at a low probability."
    about = words.about_plausible(prediction, noun) + rare * (not words.is_omics(prediction))
    yield paragraph(about, "dim")


def _beside_the_record(prediction: pb.Prediction) -> Iterator[RenderableType]:
    if prediction.unsupported_probability >= words.WORTH_A_WARNING:
        chance = percent(prediction.unsupported_probability)
        yield paragraph(f"Chance of a type that the model cannot give: about {chance}.", "yellow")
    yield heading("Beside the record")
    yield paragraph(prediction.recorded_diagnosis.summary)


def _evidence(evidence: Evidence) -> Iterator[RenderableType]:
    yield heading(f"Published evidence, from {evidence.release}")
    count = len(evidence.items) + evidence.more
    yield paragraph(
        f"{count} item(s) match. They are no recommendation, and a few are no summary of the "
        "rest: --report shows them all.",
        "dim",
    )
    for item in words.foremost(evidence)[:_EVIDENCE]:
        yield paragraph(
            f"{', '.join(item.alterations)} ({words.MATCHES[item.match]}): {item.reading}, in "
            f"{item.disease or 'no named disease'}. Level {item.level}, item {item.id}."
        )


def _limits(assessment: pb.Assessment) -> Iterator[RenderableType]:
    if assessment.HasField("prediction") or assessment.unsupported_labels:
        yield heading("Limits")
    if assessment.HasField("prediction"):
        yield paragraph(assessment.prediction.basis.summary)
    if assessment.unsupported_labels:
        yield paragraph(f"The model cannot give: {', '.join(assessment.unsupported_labels)}.")


def _provenance(opinion: pb.Opinion) -> Iterator[RenderableType]:
    yield ""
    for assessment, approval in zip(opinion.assessments, opinion.approvals, strict=True):
        model = assessment.model
        line = f"{model.name} version {model.version} ({model.digest[:19]}) on {assessment.device}"
        yield plain(line, "dim")
        yield plain(f"Approved by {approver(approval)} on {local_time(approval.time)}", "dim")
    yield plain(f"Opinion {opinion.id}, audit record {opinion.audit.sequence}", "dim")
