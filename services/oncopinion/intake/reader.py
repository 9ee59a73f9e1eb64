"""All the documents of one submission as one Case."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from oncopinion.intake.assays import Assays
from oncopinion.intake.fhir.case import Reading, read_fhir
from oncopinion.intake.formats import Source, identify
from oncopinion.intake.lab.joining import add_samples, is_tumor_finding
from oncopinion.intake.lab.sample import Sample
from oncopinion.intake.lab.tables import read_table_samples
from oncopinion.intake.lab.vcf import read_vcf
from oncopinion.intake.linking import Linking
from oncopinion.platform.errors import UnsupportedDocumentError
from oncopinion.v1 import case_pb2 as pb
from oncopinion.v1.intake_pb2 import CaseResult

if TYPE_CHECKING:
    from oncopinion.intake.dicom.case import StorePixels
    from oncopinion.intake.dicom.identity import Person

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
    fetched: Mapping[str, bytes] = {},
    linking: Linking = Linking(),  # noqa: B008
    store: "StorePixels | None" = None,
    with_headers: bool = False,
) -> CaseResult:
    """`fetched` are further documents, by name."""
    sources = identify(contents, fetched)
    fhir = [source for source in sources if source.format in ("json", "xml")]
    dicom = [source for source in sources if source.format == "dicom"]
    reading = read_fhir(fhir, linking.named) if fhir else Reading(pb.Case(), [], False, set())
    case, order_codes, lost_result, birth_dates = reading
    samples = _read_samples(sources, case, beside_images=bool(dicom))
    if samples:
        add_samples(case, samples, linked=len(sources) > 1)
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
    headers: dict[str, str] = {}
    if dicom:
        # pydicom and its codecs take a second to import.
        from oncopinion.intake.dicom.case import read_dicom

        def link(person: "Person") -> None:
            linking.add_images(case, birth_dates, person, alone=not (fhir or samples))
            linking.check_request(case)

        imaging, headers = read_dicom(dicom, link, store, with_headers=with_headers)
        case.MergeFrom(imaging)
    else:
        linking.check_request(case)
    return CaseResult(case=case, headers=headers)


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


def _may_be_in_any_gene(variant: pb.Variant) -> bool:
    return (
        (variant.gene_by_position or not variant.gene)
        and is_tumor_finding(variant)
        and variant.consequence not in _IRRELEVANT
        and variant.copy_number_level not in _LOW_LEVEL
    )
