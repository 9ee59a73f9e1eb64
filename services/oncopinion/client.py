"""The Python client. It returns the messages of `oncopinion.v1` and raises typed errors."""

import asyncio
import os
import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict, TypeVar, Unpack

import orjson
import uvloop

from oncopinion.platform.auth import LOCAL_ACTOR, client_token
from oncopinion.platform.errors import InputError, OncopinionError, UnavailableError
from oncopinion.platform.limits import check_stream_size
from oncopinion.platform.parts import split
from oncopinion.platform.rpc import invoke, open_channel, remote_service
from oncopinion.platform.settings import Settings, load_settings
from oncopinion.v1 import gateway_pb2 as pb
from oncopinion.v1.case_pb2 import Assay, Case, Document, Subject
from oncopinion.v1.explanation_pb2 import ResultFile
from oncopinion.v1.inference_pb2 import LoadedModel
from oncopinion.v1.opinion_pb2 import Contrast, Opinion
from oncopinion.v1.registry_pb2 import AuditReport

if TYPE_CHECKING:
    from oncopinion.gateway.service import GatewayService

Source = str | os.PathLike[str] | bytes | dict[str, Any]
"""A file or folder, a document's bytes, or a FHIR resource as a dict."""

AssayLike = str | Iterable[str] | Assay | None
"""`exome`, the name of one of the site's assays, or gene symbols."""

Request = TypeVar("Request")
Response = TypeVar("Response")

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


class Client:
    """A connection to a gateway. Threads may share it; close it, or use it in a `with` block."""

    _gateway: "GatewayService"

    def __init__(
        self,
        address: str | None = None,
        *,
        in_process: bool = False,
        token: str | None = None,
        timeout: float | None = None,
        settings: Settings | None = None,
    ) -> None:
        """With `in_process`, all five services run inside this process and no server is needed."""
        settings = settings or load_settings()
        self._timeout = timeout or settings.default_timeout_seconds
        self._stack = AsyncExitStack()
        self._open, self._closing = True, threading.Lock()
        self._under_way: set[Future[Any]] = set()
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        opening = self._host(settings) if in_process else self._connect(settings, address, token)
        try:
            asyncio.run_coroutine_threadsafe(opening, self._loop).result()
        except Exception:
            self.close()
            raise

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
        calls = self._gateway.Inspect, self._gateway.InspectInParts, pb.InspectInPartsRequest
        inspected: Future[pb.InspectResponse] = self._send(request, contents, *calls)
        return inspected.result().case

    def get_opinion(self, opinion_id: str) -> Opinion:
        request = pb.GetOpinionRequest(id=opinion_id)
        return self._call(self._gateway.GetOpinion, request).result().opinion

    def models(self) -> list[LoadedModel]:
        return list(self._call(self._gateway.ListModels, pb.ListModelsRequest()).result().models)

    def verify_audit(self) -> AuditReport:
        return self._call(self._gateway.VerifyAudit, pb.VerifyAuditRequest()).result().report

    def close(self) -> None:
        """Calls under way are finished first; later ones raise `UnavailableError`."""
        with self._closing:
            was_open, self._open = self._open, False
        if was_open:
            wait(self._under_way.copy())
            # A canceled task's thread may still be writing to the home folder.
            for step in (self._stack.aclose(), self._loop.shutdown_default_executor()):
                asyncio.run_coroutine_threadsafe(step, self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, request: pb.AskRequest, contents: list[bytes]) -> Future[pb.AskResponse]:
        calls = self._gateway.Ask, self._gateway.AskInParts, pb.AskInPartsRequest
        return self._send(request, contents, *calls)

    def _send(
        self,
        question: pb.AskRequest | pb.InspectRequest,
        contents: list[bytes],
        whole: Callable[[Any], Awaitable[Response]],
        in_parts: Callable[[AsyncIterator[Any]], Awaitable[Any]],
        part_type: type[pb.AskInPartsRequest | pb.InspectInPartsRequest],
    ) -> Future[Response]:
        """Large documents go as a stream."""

        def with_documents(documents: Iterable[Document]) -> Any:
            request = type(question)(documents=documents)
            request.MergeFrom(question)  # type: ignore[arg-type]
            return request

        async def parts() -> AsyncIterator[Any]:
            for piece in split(contents):
                yield part_type(part=with_documents([piece]))

        async def stream(requests: AsyncIterator[Any]) -> Response:
            response: Response = (await in_parts(requests)).response
            return response

        if sum(map(len, contents)) > _STREAMED_BYTES:
            return self._call(stream, parts())
        return self._call(whole, with_documents(Document(content=c) for c in contents))

    def _call(
        self, method: Callable[[Request], Awaitable[Response]], request: Request
    ) -> Future[Response]:
        with self._closing:
            if not self._open:
                raise UnavailableError("the client is closed")
            call = invoke(method, request, LOCAL_ACTOR, self._timeout)
            future = asyncio.run_coroutine_threadsafe(call, self._loop)
            self._under_way.add(future)
        future.add_done_callback(self._under_way.discard)
        return future

    async def _host(self, settings: Settings) -> None:
        from oncopinion.hosting import hosted

        host = await self._stack.enter_async_context(hosted(settings))
        self._gateway = await host.service("gateway")

    async def _connect(self, settings: Settings, address: str | None, token: str | None) -> None:
        address = address or settings.gateway_address
        channel = await self._stack.enter_async_context(open_channel(address))
        self._gateway = remote_service(
            pb.DESCRIPTOR.services_by_name["GatewayService"],
            channel,
            token or client_token(settings),
            f"the gateway at {address}",
        )


def _request(
    assay: AssayLike = None,
    patient: str = "",
    fetch: bool = False,
    studies: Iterable[str] = (),
    model: str = "",
    label: str = "",
    versus: str = "",
    store: bool = False,
) -> pb.AskRequest:
    uids = [studies] if isinstance(studies, str) else studies
    return pb.AskRequest(
        assay=as_assay(assay),
        subject=Subject(patient=patient, fetch_record=fetch, study_uids=uids),
        model=model,
        contrast=Contrast(label=label, versus=versus),
        store_results=store,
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


def read_documents(sources: Iterable[Source]) -> list[bytes]:
    """A folder gives all the files beneath it that are not hidden, in order of name."""
    documents, size = [], 0
    for source in sources:
        if isinstance(source, bytes | dict):
            content = source if isinstance(source, bytes) else orjson.dumps(source)
            documents.append(content)
            size = check_stream_size(size + len(content))
            continue
        try:
            for path in _files(Path(source)):
                size = check_stream_size(size + path.stat().st_size)
                documents.append(path.read_bytes())
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
    return documents


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    visible = sorted(child for child in path.iterdir() if not child.name.startswith("."))
    return [file for child in visible for file in _files(child)]
