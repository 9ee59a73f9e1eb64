"""Laboratory files added to a Case, if they are all of one specimen."""

from collections.abc import Sequence

from oncopinion.intake.characteristics import settle
from oncopinion.intake.conflicts import settle_variants
from oncopinion.intake.lab.sample import Sample
from oncopinion.intake.linking import goes_by, is_identified
from oncopinion.knowledge.profiles import TITLES, profiles_of
from oncopinion.platform.errors import InputError, MultiplePatientsError
from oncopinion.v1 import case_pb2 as pb


def add_samples(case: pb.Case, samples: Sequence[Sample], *, linked: bool) -> None:
    names = {sample.name for sample in samples} - {""}
    ids = {sample.case.patient.id for sample in samples} - {""}
    strangers = is_identified(case.patient) and not all(goes_by(case.patient, i) for i in ids)
    sexes = {part.patient.sex for part in (case, *(sample.case for sample in samples))} - {0}
    if len(names) > 1 or len(ids) > 1 or len(sexes) > 1 or strangers:
        raise MultiplePatientsError(
            "the files name different samples, patients or sexes; send one tumor in each request"
        )
    kinds = {part.specimen.kind for part in (case, *(sample.case for sample in samples))} - {0}
    if len(kinds) > 1:
        raise InputError("the files are of different kinds of specimen; send one in each request")
    if _has_tumor_findings(case) and any(
        _has_tumor_findings(sample.case) and not (sample.name and sample.name == case.specimen.id)
        for sample in samples
    ):
        raise InputError(
            "FHIR and a laboratory's file both hold findings, and nothing shows them to be of one "
            "specimen; send one of them, or name the file's sample by the Specimen's id"
        )
    for layer, title in TITLES.items():
        if sum(layer in profiles_of(part) for part in (case, *(s.case for s in samples))) > 1:
            raise InputError(f"several documents give {title}; send one")
    for sample in samples:
        if not sample.case.specimen.ByteSize():
            sample.case.ClearField("specimen")
        if linked and not sample.case.patient.id:
            message = (
                "it names no patient, and is linked to the other documents by the caller alone"
            )
            case.notes.add(kind=pb.NOTE_KIND_ASSUMED, source=sample.source.name, message=message)
        sample.case.patient.id = case.patient.id or sample.case.patient.id
        for field in ("description", "body_site"):  # One file's words must not hide another's.
            texts = (getattr(part.specimen, field) for part in (case, sample.case))
            if joined := "; ".join(dict.fromkeys(filter(None, texts))):
                setattr(sample.case.specimen, field, joined)
        case.MergeFrom(sample.case)
    if names and not case.specimen.id:
        case.specimen.id = names.pop()
    notes: list[pb.Note] = []
    variants = settle_variants(list(case.variants), notes)
    del case.variants[:]
    case.variants.extend(variants)
    if any(sample.case.characteristics for sample in samples):
        characteristics = settle(list(case.characteristics), notes)
        del case.characteristics[:]
        case.characteristics.extend(characteristics)
    case.notes.extend(notes)


def is_tumor_finding(variant: pb.Variant) -> bool:
    return (
        variant.status == pb.VARIANT_STATUS_PRESENT and variant.origin != pb.VARIANT_ORIGIN_GERMLINE
    )


def _has_tumor_findings(case: pb.Case) -> bool:
    return any(map(is_tumor_finding, case.variants))
