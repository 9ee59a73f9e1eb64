"""The intake service: documents in, Cases out."""

from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from oncopinion.intake.submissions import Submissions
from oncopinion.knowledge.genes import gene_names
from oncopinion.platform.admission import count_as_heavy
from oncopinion.platform.blobs import BlobStore
from oncopinion.platform.errors import to_failure
from oncopinion.platform.parts import Joiner, first_part
from oncopinion.platform.pixels import store_pixels
from oncopinion.platform.settings import Settings
from oncopinion.platform.subjects import is_by_reference
from oncopinion.platform.threads import in_pool
from oncopinion.platform.workload import are_heavy
from oncopinion.v1 import intake_pb2 as pb

_FETCHES_AT_ONCE = 8


class IntakeService:
    def __init__(self, settings: Settings) -> None:
        gene_names()
        self._submissions = Submissions(settings)
        self._store = partial(store_pixels, BlobStore(settings, "pixels"))
        # Threads of their own, so that a slow server holds up no other work.
        self._fetchers = ThreadPoolExecutor(_FETCHES_AT_ONCE)
        self._readers = ThreadPoolExecutor(settings.heavy_threads())

    async def ReadCases(self, request: pb.ReadCasesRequest) -> pb.ReadCasesResponse:
        def read_all() -> pb.ReadCasesResponse:
            return pb.ReadCasesResponse(results=map(self._read, request.items))

        if any(is_by_reference(item.subject, len(item.documents)) for item in request.items):
            count_as_heavy()
            return await in_pool(self._fetchers, read_all)
        # A thread costs more than a small report takes; a large one must not stall the event loop.
        if any(are_heavy([one.content for one in item.documents]) for item in request.items):
            count_as_heavy()
            return await in_pool(self._readers, read_all)
        return read_all()

    async def ReadCaseInParts(
        self, requests: AsyncIterator[pb.ReadCaseInPartsRequest]
    ) -> pb.ReadCaseInPartsResponse:
        count_as_heavy()
        first = (await first_part(requests)).part
        joiner = Joiner().add(first.documents)
        async for request in requests:
            joiner.add(request.part.documents)
        result = await in_pool(self._readers, self._read, first, joiner)
        return pb.ReadCaseInPartsResponse(result=result)

    async def StoreObjects(self, request: pb.StoreObjectsRequest) -> pb.StoreObjectsResponse:
        count_as_heavy()
        await in_pool(
            self._fetchers, self._submissions.store, request.objects, request.organization
        )
        return pb.StoreObjectsResponse()

    def _read(self, submission: pb.Submission, joiner: Joiner | None = None) -> pb.CaseResult:
        try:
            contents = (joiner or Joiner().add(submission.documents)).contents()
            store = self._store if submission.store_pixels else None
            return self._submissions.read(submission, contents, store)
        except Exception as error:
            return pb.CaseResult(failure=to_failure(error))
