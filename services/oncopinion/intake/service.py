"""The intake service: documents in, Cases out."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial

from oncopinion.intake.assays import Assays
from oncopinion.intake.formats import is_slow_to_read
from oncopinion.intake.reader import read_case
from oncopinion.knowledge.genes import gene_names
from oncopinion.platform.blobs import BlobStore
from oncopinion.platform.errors import to_failure
from oncopinion.platform.parts import Joiner, first_part
from oncopinion.platform.pixels import store_pixels
from oncopinion.platform.settings import Settings
from oncopinion.v1 import intake_pb2 as pb

# A thread costs more than a small report takes; a large one must not stall the event loop.
_INLINE_BYTES = 1 << 21


class IntakeService:
    def __init__(self, settings: Settings) -> None:
        gene_names()
        self._assays = Assays(settings.assays)
        self._store = partial(store_pixels, BlobStore(settings))

    async def ReadCases(self, request: pb.ReadCasesRequest) -> pb.ReadCasesResponse:
        def read_all() -> pb.ReadCasesResponse:
            return pb.ReadCasesResponse(results=map(self._read, request.items))

        contents = [document.content for item in request.items for document in item.documents]
        if sum(map(len, contents)) <= _INLINE_BYTES and not any(map(is_slow_to_read, contents)):
            return read_all()
        return await asyncio.to_thread(read_all)

    async def ReadCaseInParts(
        self, requests: AsyncIterator[pb.ReadCaseInPartsRequest]
    ) -> pb.ReadCaseInPartsResponse:
        first = (await first_part(requests)).part
        joiner = Joiner().add(first.documents)
        async for request in requests:
            joiner.add(request.part.documents)
        return pb.ReadCaseInPartsResponse(result=await asyncio.to_thread(self._read, first, joiner))

    def _read(self, submission: pb.Submission, joiner: Joiner | None = None) -> pb.CaseResult:
        try:
            return read_case(
                (joiner or Joiner().add(submission.documents)).contents(),
                submission.assay,
                self._assays,
                store=self._store if submission.store_pixels else None,
                with_headers=submission.with_headers,
            )
        except Exception as error:
            return pb.CaseResult(failure=to_failure(error))
