"""Recorded cancer diagnoses, from Conditions, and the test's order, report and specimen."""

from collections.abc import Iterable

from oncopinion.intake.fhir.elements import Json, codes, codings, extensions, words
from oncopinion.intake.fhir.record import Record, Resource
from oncopinion.knowledge.cancer_types import classify_diagnosis
from oncopinion.v1 import case_pb2 as pb

_HISTOLOGY = "histology-morphology-behavior"
_RULED_OUT = {"refuted", "entered-in-error", "differential"}
_PAST, _RECURRENT = {"resolved", "inactive"}, {"recurrence", "relapse"}


def read_diagnoses(
    record: Record, requests: Iterable[Resource], specimen: Resource | None
) -> list[pb.Diagnosis]:
    found: list[pb.Diagnosis | None] = []
    ordered_for: set[Resource] = set()
    for order in requests:
        with record.reading(order):
            conclusions = order.body.get("conclusionCode") or ()
            found += [_diagnosis([concept], pb.DIAGNOSIS_SOURCE_REPORT) for concept in conclusions]
            ordered_for.update(record.follow(order, "reasonReference", "Condition"))
            reasons = order.body.get("reasonCode") or []
            # A site and a histology in separate reasons describe one tumor.
            histology = [r for r in reasons if any("/" in code for code in codes(r))]
            sites = [[r, *histology] for r in reasons if r not in histology] or [histology]
            found += [_diagnosis(concepts, pb.DIAGNOSIS_SOURCE_ORDER) for concepts in sites]
    if specimen:
        with record.reading(specimen):
            # A body site is a diagnosis only when coded as a disease; else it is the biopsy's site.
            site = specimen.body.get("collection", {}).get("bodySite")
            disease = [c for c in codings(site) if "icd-10" in c.get("system", "").lower()]
            concepts = [{"coding": disease}, *_histology(specimen)]
            found.append(_diagnosis(concepts, pb.DIAGNOSIS_SOURCE_SPECIMEN))
    for condition in record.by_type["Condition"]:
        with record.reading(condition):
            found.append(_from_condition(record, condition, is_reason=condition in ordered_for))
    return list({d.SerializeToString(): d for d in found if d}.values())


def condition_diagnosis(condition: Resource) -> pb.Diagnosis | None:
    """None unless it is a cancer that stands."""
    diagnosis = _stated(condition)
    return None if not diagnosis or _ruled_out(condition) else diagnosis


def _stated(condition: Resource) -> pb.Diagnosis | None:
    concepts = [condition.body.get("code") or {}, *_histology(condition)]
    return _diagnosis(concepts, pb.DIAGNOSIS_SOURCE_CONDITION)


def _ruled_out(condition: Resource) -> str | None:
    if "modifierExtension" in condition.body:
        return condition.status
    return min(_RULED_OUT & {*codes(condition.body.get("verificationStatus"))}, default=None)


def _from_condition(record: Record, condition: Resource, *, is_reason: bool) -> pb.Diagnosis | None:
    if not (diagnosis := _stated(condition)):
        return None
    if status := _ruled_out(condition):
        record.note(pb.NOTE_KIND_LEFT_OUT, condition, f"the diagnosis is {status}")
        return None
    diagnosis.source = pb.DIAGNOSIS_SOURCE_ORDER if is_reason else diagnosis.source
    statuses = codes(condition.body.get("clinicalStatus"))
    diagnosis.past = not _PAST.isdisjoint(statuses)
    diagnosis.recurrent = not _RECURRENT.isdisjoint(statuses)
    return diagnosis


def _histology(resource: Resource) -> list[Json]:
    return [e.get("valueCodeableConcept") or {} for e in extensions(resource.body, _HISTOLOGY)]


def _diagnosis(concepts: list[Json], source: pb.DiagnosisSource.ValueType) -> pb.Diagnosis | None:
    coded = tuple(
        (coding.get("system", ""), str(coding.get("code", "")).strip(), coding.get("display", ""))
        for concept in concepts
        for coding in codings(concept)
    )
    texts = tuple(concept["text"] for concept in concepts if concept.get("text"))
    classified = classify_diagnosis(coded, texts)
    if classified is None:
        return None
    names = [found[0] for concept in concepts if (found := words(concept) + codes(concept))]
    return pb.Diagnosis(
        display="; ".join(dict.fromkeys(names)),
        codes=[f"{system}|{code}" for system, code, _ in coded],
        source=source,
        category=classified.category,
        cancer_types=classified.types,
    )
