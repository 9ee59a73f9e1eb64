"""The client of opinions."""

from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from oncopinion.client.connection import Connection
from oncopinion.client.documents import Source, read_documents
from oncopinion.platform.errors import InputError, OncopinionError
from oncopinion.platform.parts import split
from oncopinion.v1 import gateway_pb2 as pb
from oncopinion.v1.audit_pb2 import AuditReport, VerifyAuditRequest
from oncopinion.v1.case_pb2 import Assay, Case, Document, Subject
from oncopinion.v1.explanation_pb2 import REPORT_FORMAT_FHIR, ResultFile
from oncopinion.v1.inference_pb2 import LoadedModel
from oncopinion.v1.opinion_pb2 import Contrast, Opinion

if TYPE_CHECKING:
    from oncopinion.hosting import Purpose

AssayLike = str | Iterable[str] | Assay | None
"""`exome`, the name of one of the site's assays, or gene symbols."""

_STREAMED_BYTES = 16 << 20
_IN_FLIGHT = 128
_IN_FLIGHT_BYTES = 64 << 20


class About(TypedDict, total=False):
    assay: AssayLike
    patient: str  # An id, or an identifier as `system|value`.
    fetch: bool  # Fetch the patient's FHIR record too.
    studies: Iterable[str]  # Study Instance UIDs to fetch.


class Question(About, total=False):
    model: str
    label: str  # With `versus`, the contrast to explain.
    versus: str
    store: bool  # Store the SEG and SR in the archive.
    request_id: str  # Makes a retry return the same opinion.


class Client(Connection):
    _purpose: "Purpose" = "ask"

    def ask(self, *sources: Source, **question: Unpack[Question]) -> Opinion:
        """An opinion on one patient."""
        return self._ask(_request(**question), read_documents(sources)).result().opinion

    def ask_with_files(
        self, *sources: Source, **question: Unpack[Question]
    ) -> tuple[Opinion, list[ResultFile]]:
        """As `ask`, with the answers on images as DICOM SEG, DICOM SR and PNG."""
        request = _request(**question)
        request.with_files = True
        response = self._ask(request, read_documents(sources)).result()
        return response.opinion, list(response.files)

    def ask_each(
        self, cases: Iterable[Source | list[bytes]], *, model: str = "", assay: AssayLike = None
    ) -> Iterator[Opinion | OncopinionError]:
        """An opinion or an error for each case, in order, with many calls under way at once."""
        common = _request(model=model, assay=assay)
        pending: deque[tuple[Future[pb.AskResponse] | InputError, int]] = deque()
        size = 0
        for case in cases:
            try:
                contents = read_documents(case if isinstance(case, list) else [case])
                pending.append((self._ask(common, contents), sum(map(len, contents))))
            except InputError as error:
                pending.append((error, 0))
            size += pending[-1][1]
            while len(pending) >= _IN_FLIGHT or size > _IN_FLIGHT_BYTES:
                oldest, its_size = pending.popleft()
                size -= its_size
                yield _outcome(oldest)
        yield from (_outcome(call) for call, _ in pending)

    def inspect(self, *sources: Source, **about: Unpack[About]) -> Case:
        asked, contents = _request(**about), read_documents(sources)
        request = pb.InspectRequest(assay=asked.assay, subject=asked.subject)
        case: Case = self._with(request, contents, pb.InspectInPartsRequest).result().case
        return case

    def get_opinion(self, opinion_id: str) -> Opinion:
        opinion: Opinion = self.call(pb.GetOpinionRequest(id=opinion_id)).opinion
        return opinion

    def report(self, opinion_id: str) -> bytes:
        """As one HTML file."""
        return bytes(self.call(pb.GetReportRequest(id=opinion_id)).content)

    def fhir(self, opinion_id: str) -> bytes:
        """As a FHIR R4 transaction, in JSON."""
        return bytes(
            self.call(pb.GetReportRequest(id=opinion_id, format=REPORT_FORMAT_FHIR)).content
        )

    def replay(self, opinion_id: str) -> list[pb.Replay]:
        return list(self.call(pb.ReplayOpinionRequest(id=opinion_id)).replays)

    def models(self) -> list[LoadedModel]:
        return list(self.call(pb.ListModelsRequest()).models)

    def verify_audit(self) -> AuditReport:
        report: AuditReport = self.call(VerifyAuditRequest()).report
        return report

    def _ask(self, request: pb.AskRequest, contents: list[bytes]) -> Future[pb.AskResponse]:
        return self._with(self._repeatable(request), contents, pb.AskInPartsRequest)

    def _with(
        self,
        question: pb.AskRequest | pb.InspectRequest,
        contents: list[bytes],
        part_type: type[pb.AskInPartsRequest | pb.InspectInPartsRequest],
    ) -> Future[Any]:
        """Large documents go as a stream."""

        def with_documents(documents: Iterable[Document]) -> Any:
            request = type(question)(documents=documents)
            request.MergeFrom(question)  # type: ignore[arg-type]
            return request

        async def parts() -> AsyncIterator[Any]:
            for piece in split(contents):
                yield part_type(part=with_documents([piece]))

        if sum(map(len, contents)) > _STREAMED_BYTES:
            return self._start(part_type, parts)
        whole = with_documents(Document(content=content) for content in contents)
        return self._start(type(question), lambda: whole)


def _request(
    assay: AssayLike = None,
    patient: str = "",
    fetch: bool = False,
    studies: Iterable[str] = (),
    model: str = "",
    label: str = "",
    versus: str = "",
    store: bool = False,
    request_id: str = "",
) -> pb.AskRequest:
    uids = [studies] if isinstance(studies, str) else studies
    return pb.AskRequest(
        assay=as_assay(assay),
        subject=Subject(patient=patient, fetch_record=fetch, study_uids=uids),
        model=model,
        contrast=Contrast(label=label, versus=versus),
        store_results=store,
        request_id=request_id,
    )


def _outcome(call: Future[pb.AskResponse] | InputError) -> Opinion | OncopinionError:
    if isinstance(call, InputError):
        return call
    try:
        return call.result().opinion
    except OncopinionError as error:
        return error


def as_assay(assay: AssayLike) -> Assay:
    if isinstance(assay, Assay):
        return assay
    return Assay(name=assay) if isinstance(assay, str) else Assay(genes=assay)
