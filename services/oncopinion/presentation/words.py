"""The wording that the terminal, the report, the cards and FHIR have in common."""

import re
from collections.abc import Container

from oncopinion.knowledge.profiles import TITLES, profiles_of
from oncopinion.knowledge.regions import is_genomic
from oncopinion.presentation import outcomes
from oncopinion.v1 import case_pb2 as pb
from oncopinion.v1 import evidence_pb2, image_pb2
from oncopinion.v1.opinion_pb2 import (
    AGREEMENT_DISAGREES,
    VERDICT_AGREE,
    VERDICT_DISAGREE,
    VERDICT_DISMISS,
    Approval,
    Assessment,
    ClassProbability,
    Explanation,
    Feedback,
    GeneContribution,
    Opinion,
    PathwayContribution,
    Prediction,
)
from oncopinion.v1.region_pb2 import Region

RESEARCH = "For research use only."
STABLE = 0.8  # The agreement from which a pathway is not called unstable.
WORTH_A_WARNING = 0.25  # The chance of a type that the model cannot give.
OTHER_GENES = "all other genes"  # The factor that stands for those that are not listed.
PATHWAYS = 6  # That are shown.
_GENES, _GENES_NAMED = 8, 12

MATCHES = {
    evidence_pb2.EVIDENCE_MATCH_EXACT: "exact change",
    evidence_pb2.EVIDENCE_MATCH_CODON: "same codon",
    evidence_pb2.EVIDENCE_MATCH_CATEGORY: "same category",
    evidence_pb2.EVIDENCE_MATCH_GENE: "gene only",
}
RELATIONS = {
    evidence_pb2.DISEASE_RELATION_SAME: "same cancer type",
    evidence_pb2.DISEASE_RELATION_ANY: "any cancer type",
    evidence_pb2.DISEASE_RELATION_NOT_COMPARED: "not compared with the record",
    evidence_pb2.DISEASE_RELATION_OTHER: "other disease",
}
VERDICTS = {VERDICT_AGREE: "Agreed.", VERDICT_DISAGREE: "Disagreed.", VERDICT_DISMISS: "Dismissed."}


def words(enum_name: str, prefix: str) -> str:
    return enum_name.removeprefix(f"{prefix}_").replace("_", " ").lower()


def percent(probability: float) -> str:
    """A model is never certain, so it never prints 0% or 100%."""
    return "<1%" if probability < 0.01 else ">99%" if probability > 0.99 else f"{probability:.0%}"


def side(laterality: image_pb2.Laterality.ValueType) -> str:
    return words(image_pb2.Laterality.Name(laterality), "LATERALITY") if laterality else ""


def origin(variant: pb.Variant) -> str:
    return words(pb.VariantOrigin.Name(variant.origin), "VARIANT_ORIGIN")


def approver(approval: Approval) -> str:
    return approval.approver + " for evaluation" * approval.for_evaluation


def is_sequenced(case: pb.Case) -> bool:
    """A profile that comes alone is not a sequencing report with nothing in it."""
    return is_genomic(case) and bool(case.variants or case.studied or not profiles_of(case))


def patient_name(case: pb.Case) -> str:
    unnamed = f"of sample {case.specimen.id}" if case.specimen.id else "not identified"
    return case.patient.id or next(iter(case.patient.identifiers), unnamed)


def patient_details(case: pb.Case) -> str:
    patient, specimen = case.patient, case.specimen
    sex = words(pb.Sex.Name(patient.sex), "SEX") if patient.sex else "sex not stated"
    if not is_genomic(case):
        return f"{sex}."
    site = f" ({specimen.body_site})" if specimen.body_site else ""
    return f"{sex}. Specimen: {specimen.description or 'type not stated'}{site}."


def patient_line(case: pb.Case) -> str:
    return f"Patient {patient_name(case)}, {patient_details(case)}"


def verdict(assessment: Assessment) -> str:
    """The first answer, never without its uncertainty."""
    prediction, recalled = assessment.prediction, assessment.HasField("recall")
    if number := _as_a_number(prediction):
        return "RECALLED; it gave " * recalled + number
    if not prediction.classes:
        return "RECALLED; it gave no answer" if recalled else "no answer"
    lead = "most likely" if prediction.confident else "uncertain; first is"
    top = prediction.classes[0]
    return f"{'RECALLED; it gave' if recalled else lead} {top.label} ({percent(top.probability)})"


def _as_a_number(prediction: Prediction) -> str:
    if prediction.HasField("survival"):
        survival = prediction.survival
        event = outcomes.within(survival, survival.horizon_months)
        return f"{percent(survival.risk)} risk of {event}"
    if prediction.HasField("estimate"):
        return f"estimated {outcomes.estimated(prediction.estimate)}"
    return ""


def first_answer(prediction: Prediction) -> ClassProbability:
    """As a label, by which two answers are the same or not. A number goes by its band."""
    if prediction.HasField("survival"):
        band = 10 * min(int(10 * prediction.survival.risk), 9)
        label = f"risk of {band} to {band + 10}%"
        return ClassProbability(label=label, probability=prediction.survival.risk)
    if prediction.HasField("estimate"):
        above = prediction.estimate.value > prediction.estimate.baseline
        return ClassProbability(label=f"{'above' if above else 'below'} average")
    return next(iter(prediction.classes), ClassProbability(label="(abstains)"))


def is_omics(prediction: Prediction) -> bool:
    return bool(prediction.basis.layers)


def reads_alterations(assessment: Assessment) -> bool:
    if layers := {layer.name for layer in assessment.prediction.basis.layers}:
        return not layers.isdisjoint(("mutation", "amplification", "deletion"))
    return bool(assessment.explanation.genes)


def about_plausible(prediction: Prediction, noun: str = "answer") -> str:
    level = f"{prediction.plausible_level:.0%}"
    if is_omics(prediction):
        return f"The plausible {noun}s are the fewest that together have a probability of {level}."
    whom = f"{level} of patients of each type"
    return f"The plausible {noun}s are chosen to hold the true one for {whom}."


def qualifications(prediction: Prediction) -> list[str]:
    """What must stand beside an answer in every form."""
    return [*filter(None, [outcomes.era(prediction.survival), *prediction.cautions])]


def profile_lines(case: pb.Case) -> dict[str, str]:
    """By layer."""
    return {
        layer: f"{TITLES[layer][0].upper()}{TITLES[layer][1:]} in {profile.unit}: "
        f"{len(profile.names):,} measured"
        for layer, profile in profiles_of(case).items()
    }


def read_by(opinion: Opinion, layer: str) -> list[str]:
    """The models whose answers rest on it."""
    return [
        one.model.name
        for one in opinion.assessments
        if any(known.name == layer and known.measured for known in one.prediction.basis.layers)
    ]


def direction(contribution: float) -> str:
    return "toward" if contribution >= 0 else "against"


def contrast(explanation: Explanation) -> str:
    label, versus = explanation.contrast.label, explanation.contrast.versus
    return f"{label} rather than {versus}" if versus else label


def contradicts(prediction: Prediction) -> bool:
    return prediction.recorded_diagnosis.agreement == AGREEMENT_DISAGREES


def by_side(prediction: Prediction) -> list[str]:
    """Nothing, if only one side was read."""
    return [
        f"{side(one.laterality).title() or 'Side not stated'}: "
        + ", ".join(f"{entry.label} {percent(entry.probability)}" for entry in one.classes)
        + "."
        for one in prediction.sides
        if len(prediction.sides) > 1
    ]


def findings_of(explanation: Explanation) -> list[tuple[str, float]]:
    """What contributed to a genomic answer."""
    parts = [(_alterations_of(gene), gene.contribution) for gene in explanation.genes[:_GENES]]
    factors = {factor.name: factor.contribution for factor in explanation.other_factors}
    if rest := explanation.genes[_GENES:]:
        name = OTHER_GENES if OTHER_GENES in factors else f"{len(rest)} more genes"
        parts.append((name, factors.pop(name, 0) + sum(gene.contribution for gene in rest)))
    return [*parts, *factors.items()]


def why(assessment: Assessment) -> str:
    if assessment.prediction.classes:
        return f"Why {contrast(assessment.explanation)}"
    return f"What weighed toward and against {contrast(assessment.explanation)}"


def about_weights(assessment: Assessment) -> str:
    explanation = assessment.explanation
    sentences = (
        f"Method: {explanation.method.rstrip('.')}.",
        assessment.references
        and "SD is the distance from the mean of this site's reference cohort.",
        explanation.activity and f"Activity: {explanation.activity.rstrip('.')}.",
    )
    return " ".join(str(sentence) for sentence in sentences if sentence)


def behind(pathway: PathwayContribution, *, omics: bool) -> str:
    """An omics explanation lists only the first of a pathway's findings."""
    names = list(pathway.alterations)
    return ", ".join(names[:3]) + " and others" * (len(names) > 3) if omics else some(names)


def interactions_of(explanation: Explanation) -> list[tuple[str, float]]:
    return [(link.name, link.contribution) for link in explanation.subnetwork[:_GENES]]


def _alterations_of(gene: GeneContribution) -> str:
    """A fusion has a contribution through each of its genes."""
    fused = any("::" in alteration for alteration in gene.alterations)
    return (some(list(gene.alterations)) or gene.gene) + (
        f" (through {gene.gene})" if fused else ""
    )


def some(names: list[str], most: int = 3) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def parts_of(region: Region) -> list[tuple[str, float]]:
    """What contributed in one lesion, largest first."""
    parts = [
        (f"look of the {zone.name.replace('posterior', 'posterior zone')}", zone.contribution)
        for zone in region.zones
    ]
    parts += [(f"{one.name}: {one.value:.2f}", one.contribution) for one in region.features]
    return sorted(parts, key=lambda part: -abs(part[1]))


def descriptors_of(region: Region) -> str:
    return "; ".join(
        f"{term.name}: {term.value}"
        + (f" ({percent(term.probability)})" if term.probability else "")
        for term in region.descriptors
    )


def extent_of(region: Region) -> str:
    view, size = region.view, region.size
    frame = f", frame {view.frame.number}" if view.frame.number > 1 else ""
    others = f" and {len(region.other_views)} other view(s)" if region.other_views else ""
    measured = f"{size.width_mm:.0f} mm wide, {size.height_mm:.0f} mm high"
    return (
        f"In image {view.image_index + 1}{frame}{others}; "
        f"{measured if region.HasField('size') else 'no scale, so no size'}. "
        f"Chance that it is a lesion: {percent(view.lesion_probability)}."
    )


def lesion_title(region: Region) -> str:
    chance = percent(region.view.malignant_probability)
    return (
        f"{region.name.title()}, {side(region.laterality) or 'side not stated'}: {chance} malignant"
    )


def foremost(evidence: evidence_pb2.Evidence) -> list[evidence_pb2.EvidenceItem]:
    """The patient's own cancer type first, and other diseases last; then the strongest."""

    def order(item: evidence_pb2.EvidenceItem) -> tuple[object, ...]:
        own = item.relation == evidence_pb2.DISEASE_RELATION_SAME
        other = item.relation == evidence_pb2.DISEASE_RELATION_OTHER
        by_gene = item.match == evidence_pb2.EVIDENCE_MATCH_GENE
        # By gene only, it takes a validated item to stand among the close ones.
        return (
            other,
            by_gene and item.level != "A",
            not own,
            item.level,
            item.match,
            item.type != "Predictive",
        )

    return sorted(evidence.items, key=order)


def unused_findings(opinion: Opinion) -> dict[int, str]:
    """Those that no model counted."""
    unused = [
        {finding.variant_index: finding.reason for finding in one.unused_findings}
        for one in opinion.assessments
        if one.unused_findings or reads_alterations(one)
    ]
    first = next(iter(unused), {})
    return {n: reason for n, reason in first.items() if all(n in other for other in unused)}


def unused_images(opinion: Opinion) -> dict[int, str]:
    return {i.image_index: i.reason for a in opinion.assessments for i in a.unused_images}


def remarks_on(variant: pb.Variant, why_unused: str | None) -> list[str]:
    remarks = []
    if variant.status != pb.VARIANT_STATUS_PRESENT:
        remarks.append(words(pb.VariantStatus.Name(variant.status), "VARIANT_STATUS").upper())
    if variant.HasField("copy_number"):
        remarks.append(f"{variant.copy_number:g} copies")
    if variant.significance:
        remarks.append(significance(variant))
    if variant.kind == pb.VARIANT_KIND_SMALL_VARIANT and not variant.consequence:
        remarks.append("effect on the protein not known")
    if why_unused:
        remarks.append(f"not counted: {why_unused}")
    elif variant.copy_number_level == pb.COPY_NUMBER_LEVEL_NOT_STATED:
        remarks.append("level not stated")
    return remarks


def what_was_tested(case: pb.Case) -> list[str]:
    lines = []
    for region in case.studied:
        what = "The exome" if region.exome else f"{len(region.genes)} gene(s)"
        if 0 < len(region.genes) <= _GENES_NAMED:
            what = ", ".join(region.genes)
        kinds = [words(pb.ChangeType.Name(kind), "CHANGE_TYPE") for kind in region.change_types]
        parts = [
            what + (" and regions not listed" if region.partial else ""),
            f"for {', '.join(kinds) or 'small variants; other kinds of change not stated'}",
            f"(assay {region.assay})" if region.assay else "",
            f"except {', '.join(region.uncalled_genes)}" if region.uncalled_genes else "",
        ]
        lines.append(" ".join(filter(None, parts)))
    return lines


def significance(variant: pb.Variant) -> str:
    return words(pb.Significance.Name(variant.significance), "SIGNIFICANCE")


def counted_first(case: pb.Case, unused: Container[int]) -> list[tuple[int, pb.Variant]]:
    def order(pair: tuple[int, pb.Variant]) -> tuple[bool, bool]:
        return pair[1].status != pb.VARIANT_STATUS_PRESENT, pair[0] in unused

    return sorted(enumerate(case.variants), key=order)


def marker(one: pb.Characteristic) -> str:
    remarks = ", ".join(filter(None, (one.date, "disputed" * one.disputed)))
    return f"{one.value} ({remarks})" if remarks else one.value


def note_kind(note: pb.Note) -> str:
    return words(pb.NoteKind.Name(note.kind), "NOTE_KIND")


def image_line(case: pb.Case, image: image_pb2.Image) -> str:
    date = next((study.date for study in case.studies if study.uid == image.study_uid), "")
    shows = (image.modality or "no modality", side(image.laterality), image.body_part.lower())
    return ", ".join(filter(None, (" ".join(filter(None, shows)), date)))


def feedback_line(feedback: Feedback) -> str:
    meeting = f"For the meeting {feedback.meeting}." if feedback.meeting else "For no meeting."
    parts = (
        VERDICTS.get(feedback.verdict),
        feedback.confirmed_diagnosis and f"Confirmed diagnosis: {feedback.confirmed_diagnosis}.",
        meeting if feedback.HasField("meeting") else "",
    )
    return " ".join(filter(None, parts))


def as_markdown(text: str) -> str:
    """Text stays text: no HTML, link, emphasis or block."""
    escaped = re.sub(
        r"[\\`*_\[\]<>&|~#@!]|:(?=//)|(?<=www)\.",
        r"\\\g<0>",
        " ".join(text.split()),
        flags=re.IGNORECASE,
    )
    return escaped.replace("\\<", "&lt;").replace("\\>", "&gt;")
