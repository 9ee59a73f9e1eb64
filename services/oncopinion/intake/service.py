"""The intake service: documents in, Cases out."""

import asyncio

from oncopinion.intake.assays import Assays
from oncopinion.intake.fhir.case import read_fhir
from oncopinion.knowledge.genes import gene_names
from oncopinion.platform.errors import to_failure
from oncopinion.platform.settings import Settings
from oncopinion.v1 import case_pb2, intake_pb2

# A thread costs more than a small report takes; a large one must not stall the event loop.
_INLINE_BYTES = 1 << 21


def read_case(submission: intake_pb2.Submission, assays: Assays) -> case_pb2.Case:
    case, order_codes, lost_result = read_fhir(submission.documents)
    assays.apply(case, submission.assay, order_codes)
    if case.studied and (lost_result or any(map(_may_be_in_any_gene, case.variants))):
        del case.studied[:]
        case.notes.add(
            kind=case_pb2.NOTE_KIND_LEFT_OUT,
            message="the regions studied: a result could not be read or laid to a gene, "
            "so no gene can be taken as normal",
        )
    return case


def _may_be_in_any_gene(variant: case_pb2.Variant) -> bool:
    return not variant.gene and (
        variant.status == case_pb2.VARIANT_STATUS_PRESENT
        and variant.origin != case_pb2.VARIANT_ORIGIN_GERMLINE
        and variant.copy_number_level
        not in (
            case_pb2.COPY_NUMBER_LEVEL_GAIN,
            case_pb2.COPY_NUMBER_LEVEL_SHALLOW_LOSS,
            case_pb2.COPY_NUMBER_LEVEL_NOT_STATED,
        )
    )


class IntakeService:
    def __init__(self, settings: Settings) -> None:
        gene_names()
        self._assays = Assays(settings.assays)

    async def ReadCases(self, request: intake_pb2.ReadCasesRequest) -> intake_pb2.ReadCasesResponse:
        size = sum(len(document.content) for item in request.items for document in item.documents)
        if size <= _INLINE_BYTES:
            return self._read_all(request)
        return await asyncio.to_thread(self._read_all, request)

    def _read_all(self, request: intake_pb2.ReadCasesRequest) -> intake_pb2.ReadCasesResponse:
        response = intake_pb2.ReadCasesResponse()
        for submission in request.items:
            try:
                response.results.add(case=read_case(submission, self._assays))
            except Exception as error:
                response.results.add(failure=to_failure(error))
        return response
