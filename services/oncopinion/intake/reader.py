"""All the documents of one submission as one Case."""

from oncopinion.intake.assays import Assays
from oncopinion.intake.conflicts import settle_variants
from oncopinion.intake.fhir.case import Reading, read_fhir
from oncopinion.intake.formats import identify
from oncopinion.intake.lab.sample import Sample
from oncopinion.intake.lab.tables import read_table_samples
from oncopinion.intake.lab.vcf import read_vcf
from oncopinion.platform.errors import InputError, MultiplePatientsError
from oncopinion.v1 import case_pb2 as pb
from oncopinion.v1.intake_pb2 import Submission

# An exome always names a few loci that HGNC does not; they say nothing against its gene list.
_UNPLACED_SHARE = 0.05
_IRRELEVANT = (pb.CONSEQUENCE_SYNONYMOUS, pb.CONSEQUENCE_NON_CODING, pb.CONSEQUENCE_PROMOTER)
_LOW_LEVEL = (
    pb.COPY_NUMBER_LEVEL_GAIN,
    pb.COPY_NUMBER_LEVEL_SHALLOW_LOSS,
    pb.COPY_NUMBER_LEVEL_NOT_STATED,
)


def read_case(submission: Submission, assays: Assays) -> pb.Case:
    sources = identify([document.content for document in submission.documents])
    fhir = [source for source in sources if source.format == "json"]
    case, order_codes, lost_result = read_fhir(fhir) if fhir else Reading(pb.Case(), [], False)
    samples = [read_vcf(source) for source in sources if source.format == "vcf"]
    for source in sources:
        samples += read_table_samples(source) if source.format in ("xlsx", "text table") else ()
    if samples:
        _add_samples(case, samples, linked=len(sources) > 1)
        lost_result |= any(sample.lost_result for sample in samples)
    assays.apply(case, submission.assay, order_codes)
    unplaced = sum(map(_may_be_in_any_gene, case.variants))
    if case.studied and (lost_result or unplaced > _UNPLACED_SHARE * len(case.variants)):
        del case.studied[:]
        case.notes.add(
            kind=pb.NOTE_KIND_LEFT_OUT,
            message="the regions studied: a result could not be read or laid to a gene, "
            "so no gene can be taken as normal",
        )
    return case


def _add_samples(case: pb.Case, samples: list[Sample], *, linked: bool) -> None:
    names = {sample.name for sample in samples} - {""}
    ids = {sample.case.patient.id for sample in samples} - {""}
    known = {case.patient.id, *(key.partition("|")[2] for key in case.patient.identifiers)} - {""}
    sexes = {part.patient.sex for part in (case, *(sample.case for sample in samples))} - {0}
    if len(names) > 1 or len(ids) > 1 or len(sexes) > 1 or (ids and known and not ids <= known):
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
    for sample in samples:
        if not sample.case.specimen.ByteSize():
            sample.case.ClearField("specimen")
        if linked and not sample.case.patient.id:
            message = (
                "it names no patient, and is linked to the other documents by the caller alone"
            )
            case.notes.add(kind=pb.NOTE_KIND_ASSUMED, source=sample.source.name, message=message)
        sample.case.patient.id = case.patient.id or sample.case.patient.id
        case.MergeFrom(sample.case)
    if names and not case.specimen.id:
        case.specimen.id = names.pop()
    notes: list[pb.Note] = []
    variants = settle_variants(list(case.variants), notes)
    del case.variants[:]
    case.variants.extend(variants)
    case.notes.extend(notes)


def _is_tumor_finding(variant: pb.Variant) -> bool:
    return (
        variant.status == pb.VARIANT_STATUS_PRESENT and variant.origin != pb.VARIANT_ORIGIN_GERMLINE
    )


def _has_tumor_findings(case: pb.Case) -> bool:
    return any(map(_is_tumor_finding, case.variants))


def _may_be_in_any_gene(variant: pb.Variant) -> bool:
    return (
        not variant.gene
        and _is_tumor_finding(variant)
        and variant.consequence not in _IRRELEVANT
        and variant.copy_number_level not in _LOW_LEVEL
    )
