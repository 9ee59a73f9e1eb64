"""The intake service: documents in, Cases out."""

import asyncio

from oncopinion.intake.assays import Assays
from oncopinion.intake.formats import is_packed
from oncopinion.intake.reader import read_case
from oncopinion.knowledge.genes import gene_names
from oncopinion.platform.errors import to_failure
from oncopinion.platform.settings import Settings
from oncopinion.v1 import intake_pb2

# A thread costs more than a small report takes; a large one must not stall the event loop.
_INLINE_BYTES = 1 << 21


class IntakeService:
    def __init__(self, settings: Settings) -> None:
        gene_names()
        self._assays = Assays(settings.assays)

    async def ReadCases(self, request: intake_pb2.ReadCasesRequest) -> intake_pb2.ReadCasesResponse:
        contents = [document.content for item in request.items for document in item.documents]
        if sum(map(len, contents)) <= _INLINE_BYTES and not any(map(is_packed, contents)):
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
