"""All the documents of one submission as one Case."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from oncopinion.intake.assays import Assays
from oncopinion.intake.conflicts import settle_variants
from oncopinion.intake.fhir.case import Reading, read_fhir
from oncopinion.intake.formats import Source, identify
from oncopinion.intake.lab.sample import Sample
from oncopinion.intake.lab.tables import read_table_samples
from oncopinion.intake.lab.vcf import read_vcf
from oncopinion.platform.errors import InputError, MultiplePatientsError, UnsupportedDocumentError
from oncopinion.v1 import case_pb2 as pb
from oncopinion.v1.intake_pb2 import CaseResult

if TYPE_CHECKING:
    from oncopinion.intake.dicom.case import Imaging, StorePixels

# An exome always names a few loci that HGNC does not; they say nothing against its gene list.
_UNPLACED_SHARE = 0.05
_IRRELEVANT = (pb.CONSEQUENCE_SYNONYMOUS, pb.CONSEQUENCE_NON_CODING, pb.CONSEQUENCE_PROMOTER)
_LOW_LEVEL = (
    pb.COPY_NUMBER_LEVEL_GAIN,
    pb.COPY_NUMBER_LEVEL_SHALLOW_LOSS,
    pb.COPY_NUMBER_LEVEL_NOT_STATED,
)


def read_case(
    contents: Sequence[bytes],
    assay: pb.Assay,
    assays: Assays,
    *,
    store: "StorePixels | None" = None,
    with_headers: bool = False,
) -> CaseResult:
    sources = identify(contents)
    fhir = [source for source in sources if source.format == "json"]
    dicom = [source for source in sources if source.format == "dicom"]
    reading = read_fhir(fhir) if fhir else Reading(pb.Case(), [], False, set())
    case, order_codes, lost_result, birth_dates = reading
    samples = _read_samples(sources, case, beside_images=bool(dicom))
    if samples:
        _add_samples(case, samples, linked=len(sources) > 1)
        lost_result |= any(sample.lost_result for sample in samples)
    assays.apply(case, assay, order_codes)
    unplaced = sum(map(_may_be_in_any_gene, case.variants))
    if case.studied and (lost_result or unplaced > _UNPLACED_SHARE * len(case.variants)):
        del case.studied[:]
        case.notes.add(
            kind=pb.NOTE_KIND_LEFT_OUT,
            message="the regions studied: a result could not be read or laid to a gene, "
            "so no gene can be taken as normal",
        )
    if not dicom:
        return CaseResult(case=case)
    # pydicom and its codecs take a second to import.
    from oncopinion.intake.dicom.case import read_dicom

    imaging = read_dicom(dicom, store or (lambda pixels: ""), with_headers=with_headers)
    if fhir or samples:
        _check_same_patient(case, birth_dates, imaging)
    imaging.case.patient.id = case.patient.id or imaging.case.patient.id
    case.MergeFrom(imaging.case)
    return CaseResult(case=case, headers=imaging.headers)


def _read_samples(sources: list[Source], case: pb.Case, *, beside_images: bool) -> list[Sample]:
    """An exported study comes with a viewer, a read-me and pictures, which are left out."""
    samples = []
    for source in sources:
        try:
            source.require_readable()
            if source.format == "vcf":
                samples.append(read_vcf(source))
            elif source.format in ("xlsx", "text table"):
                samples += read_table_samples(source)
        except UnsupportedDocumentError as error:
            if not beside_images:
                raise
            case.notes.add(kind=pb.NOTE_KIND_LEFT_OUT, message=str(error))
    return samples


def _patient_ids(patient: pb.Patient) -> set[str]:
    return {patient.id, *(key.partition("|")[2] for key in patient.identifiers)} - {""}


def _check_same_patient(case: pb.Case, birth_dates: set[str], imaging: "Imaging") -> None:
    known, imaged = _patient_ids(case.patient), imaging.case.patient
    conflicts = {
        "id": known and imaged.id and imaged.id not in known,
        "sex": case.patient.sex and imaged.sex and case.patient.sex != imaged.sex,
        "birth date": birth_dates and imaging.birth_date and imaging.birth_date not in birth_dates,
    }
    if facts := [fact for fact, differs in conflicts.items() if differs]:
        raise MultiplePatientsError(
            f"the images and the other documents differ in the patient's {' and '.join(facts)}; "
            "send one patient, with DICOM's Patient ID among the FHIR Patient's identifiers"
        )
    if not (known and imaged.id):
        message = "no patient id links the images to the other documents; the caller alone does"
        case.notes.add(kind=pb.NOTE_KIND_ASSUMED, message=message)


def _add_samples(case: pb.Case, samples: list[Sample], *, linked: bool) -> None:
    names = {sample.name for sample in samples} - {""}
    ids = {sample.case.patient.id for sample in samples} - {""}
    known = _patient_ids(case.patient)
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
