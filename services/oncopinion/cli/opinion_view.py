"""An opinion in the terminal, for a clinician: the answer first, then its basis."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from oncopinion.cli import case_view
from oncopinion.cli.case_view import heading, paragraph
from oncopinion.cli.terminal import plain, table
from oncopinion.v1 import opinion_pb2 as pb

_LEAST_CLASSES = 3
_PATHWAYS = 6
_GENES = 8
_ALTERATIONS = 3
_FINDINGS = 30
_STABLE = 0.8
_WORTH_A_WARNING = 0.25


def opinion_view(opinion: pb.Opinion) -> RenderableType:
    parts: list[RenderableType] = [plain(case_view.patient_line(opinion.case), "bold")]
    for assessment in opinion.assessments:
        parts.append(plain(assessment.notice, "yellow"))
        if assessment.HasField("prediction"):
            parts += [*_answer(assessment), *_why(assessment.explanation)]
        else:
            parts += [
                heading(f"{assessment.model.name}: no answer"),
                paragraph(assessment.abstention.message),
                *case_view.diagnoses(opinion.case),
            ]
        parts += _limits(assessment)
    unused = {f.variant_index: f.reason for a in opinion.assessments for f in a.unused_findings}
    parts += [
        *case_view.findings(opinion.case, unused, _FINDINGS),
        *case_view.notes(opinion.case, _FINDINGS),
    ]
    return Group(*parts, *_provenance(opinion))


def _percent(probability: float) -> str:
    """A model is never certain, so it never prints 0% or 100%."""
    return "<1%" if probability < 0.01 else ">99%" if probability > 0.99 else f"{probability:.0%}"


def _answer(assessment: pb.Assessment) -> Iterator[RenderableType]:
    prediction = assessment.prediction
    top = prediction.classes[0]
    verdict = "most likely" if prediction.confident else "uncertain; first is"
    yield heading(f"{assessment.model.name}: {verdict} {top.label} ({_percent(top.probability)})")
    listing = table("", "", "", "", right=(1,))
    for rank, entry in enumerate(prediction.classes):
        plausible = entry.label in prediction.plausible_labels
        if plausible or rank < _LEAST_CLASSES:
            bar = Text("█" * round(20 * entry.probability), "blue")
            listing.add_row(
                entry.label, _percent(entry.probability), bar, "plausible" if plausible else ""
            )
    yield listing
    yield paragraph(
        f"The plausible types are chosen to hold the true one for {prediction.plausible_level:.0%} "
        "of patients of each type, so a rare type can be plausible at a low probability.",
        "dim",
    )
    if prediction.unsupported_probability >= _WORTH_A_WARNING:
        chance = _percent(prediction.unsupported_probability)
        yield paragraph(f"Chance of a type that the model cannot give: about {chance}.", "yellow")
    yield heading("Beside the record")
    yield paragraph(prediction.recorded_diagnosis.summary)


def _weight(contribution: float, largest: float) -> Text:
    direction, color = ("for", "blue") if contribution >= 0 else ("against", "dark_orange")
    bar = "█" * round(8 * abs(contribution) / (largest or 1))
    return Text(f"{direction:<7} {abs(contribution):4.1f} {bar}", color)


def _some(names: list[str]) -> Text:
    more = f" and {len(names) - _ALTERATIONS} more" if len(names) > _ALTERATIONS else ""
    return plain(", ".join(names[:_ALTERATIONS]) + more)


def _gene_label(gene: pb.GeneContribution) -> Text:
    """A fusion has a row for each of its genes."""
    fused = any("::" in alteration for alteration in gene.alterations)
    return _some(list(gene.alterations)) + (f" (through {gene.gene})" if fused else "")


def _why(explanation: pb.Explanation) -> Iterator[RenderableType]:
    contrast = explanation.contrast
    yield heading(f"Why {contrast.label}" + (contrast.versus and f" rather than {contrast.versus}"))
    yield paragraph(explanation.summary)
    parts = [(_gene_label(gene), gene.contribution) for gene in explanation.genes[:_GENES]]
    if rest := explanation.genes[_GENES:]:
        parts.append((plain(f"{len(rest)} more genes"), sum(gene.contribution for gene in rest)))
    parts += [(plain(f.name, "italic"), f.contribution) for f in explanation.other_factors]
    listing = table("Finding", "Contributed")
    for name, contribution in parts:
        listing.add_row(name, _weight(contribution, max(abs(value) for _, value in parts)))
    yield from ("", listing)
    if pathways := explanation.pathways[:_PATHWAYS]:
        listing = table("Pathway", "Contributed", "Agreement", right=(2,))
        listing.columns[1].no_wrap = True
        for pathway in pathways:
            name = Text.assemble(pathway.name, (f" {pathway.id}", "dim"))
            listing.add_row(
                Group(name, Padding(_some(list(pathway.alterations)), (0, 0, 0, 2))),
                _weight(pathway.contribution, abs(pathways[0].contribution)),
                f"{pathway.agreement:.0%}" + ("" if pathway.agreement >= _STABLE else "\nunstable"),
            )
        yield from ("", listing)
    yield paragraph(
        "Pathways overlap, so they do not add up. Agreement is the share of separately trained "
        f"networks that find the same. {explanation.bypass_share:.0%} of the genomic contribution "
        "went through no pathway.",
        "dim",
    )


def _limits(assessment: pb.Assessment) -> Iterator[RenderableType]:
    yield heading("Limits")
    if assessment.HasField("prediction"):
        yield paragraph(assessment.prediction.basis.summary)
    yield paragraph(f"The model cannot give: {', '.join(assessment.unsupported_labels)}.")


def _provenance(opinion: pb.Opinion) -> Iterator[RenderableType]:
    yield ""
    for assessment in opinion.assessments:
        model = assessment.model
        line = f"{model.name} version {model.version} ({model.digest[:19]}) on {assessment.device}"
        yield plain(line, "dim")
    yield plain(f"Opinion {opinion.id}, audit record {opinion.audit.sequence}", "dim")
