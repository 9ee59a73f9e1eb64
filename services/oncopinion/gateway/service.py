"""The gateway: it calls each step once, in order."""

import asyncio
import logging
import time
import uuid
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from oncopinion.gateway import questions
from oncopinion.gateway.counting import count_assessments
from oncopinion.gateway.events import Events
from oncopinion.gateway.fingerprints import Fingerprint, key_of_case
from oncopinion.gateway.replay import compare
from oncopinion.gateway.shadowing import Shadows
from oncopinion.gateway.steps import Steps, succeeded
from oncopinion.platform import actions, calls, contracts, errors, metrics
from oncopinion.platform.admission import count_as_heavy
from oncopinion.platform.failed_models import has_failed
from oncopinion.platform.limits import check_request_size
from oncopinion.platform.parts import first_part
from oncopinion.platform.settings import Settings
from oncopinion.platform.subjects import is_by_reference, names_of
from oncopinion.platform.workload import are_heavy
from oncopinion.v1 import gateway_pb2 as pb
from oncopinion.v1 import inference_pb2, intake_pb2
from oncopinion.v1.case_pb2 import Case
from oncopinion.v1.evidence_pb2 import Evidence
from oncopinion.v1.explanation_pb2 import REPORT_FORMAT_FHIR, RenderRequest, WriteReportRequest
from oncopinion.v1.opinion_pb2 import Opinion
from oncopinion.v1.registry_pb2 import Event, OpinionRecord, ReadOpinionRequest, RequestKey

_log = logging.getLogger(__name__)
_EVIDENCE_FAILING = metrics.BACKGROUND_FAILING.labels("looking up evidence")
_WithDocuments = pb.AskRequest | pb.InspectRequest


class _Weight(NamedTuple):
    size: int
    heavy: bool


class GatewayService:
    def __init__(
        self,
        settings: Settings,
        intake: contracts.Intake,
        inference: contracts.Inference,
        explanation: contracts.Explanation,
        registry: contracts.Registry,
    ) -> None:
        self._steps = Steps(settings.max_batch_size, intake, inference, explanation, registry)
        self._events = Events(registry)
        self._shadows = Shadows(settings.max_batch_size, inference, registry)
        self._intake = intake
        self._inference = inference
        self._explanation = explanation
        self._registry = registry

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            await self._shadows.drain()

    async def Ask(self, request: pb.AskRequest) -> pb.AskResponse:
        fingerprint, weight = Fingerprint(request), _weight_of(request)
        if weight.heavy:
            await asyncio.to_thread(fingerprint.add, request.documents)
        else:
            fingerprint.add(request.documents)
        return await self._answer(request, self._read_whole(request, weight), fingerprint.finish())

    async def AskInParts(
        self, requests: AsyncIterator[pb.AskInPartsRequest]
    ) -> pb.AskInPartsResponse:
        first = (await first_part(requests)).part
        fingerprint = Fingerprint(first).add(first.documents)

        async def rest() -> AsyncIterator[pb.AskRequest]:
            async for request in requests:
                fingerprint.add(request.part.documents)
                yield request.part
            fingerprint.finish()

        response = await self._answer(first, self._read_parts(first, rest()), fingerprint)
        return pb.AskInPartsResponse(response=response)

    async def Inspect(self, request: pb.InspectRequest) -> pb.InspectResponse:
        return await self._shown(await self._read_whole(request, _weight_of(request)))

    async def InspectInParts(
        self, requests: AsyncIterator[pb.InspectInPartsRequest]
    ) -> pb.InspectInPartsResponse:
        first = (await first_part(requests)).part
        read = await self._read_parts(first, (request.part async for request in requests))
        return pb.InspectInPartsResponse(response=await self._shown(read))

    async def GetOpinion(self, request: pb.GetOpinionRequest) -> pb.GetOpinionResponse:
        return pb.GetOpinionResponse(opinion=await self._stored(request.id))

    async def ListModels(self, request: pb.ListModelsRequest) -> pb.ListModelsResponse:
        loaded = await self._inference.ListLoadedModels(inference_pb2.ListLoadedModelsRequest())
        return pb.ListModelsResponse(models=loaded.models, problems=loaded.problems)

    async def GetReport(self, request: pb.GetReportRequest) -> pb.GetReportResponse:
        opinion = await self._stored(request.id, actions.OPINION_REPORTED)
        writing = WriteReportRequest(opinion=opinion, format=request.format)
        for earlier in opinion.supersedes if request.format == REPORT_FORMAT_FHIR else ():
            writing.superseded.append(await self._stored(earlier, actions.OPINION_REPORTED))
        written = await self._explanation.WriteReport(writing)
        return pb.GetReportResponse(content=written.content, opinion=opinion)

    async def ExplainContrast(
        self, request: pb.ExplainContrastRequest
    ) -> pb.ExplainContrastResponse:
        opinion = await self._stored(request.id, actions.OPINION_QUESTIONED)
        return await questions.explain_contrast(self._steps, opinion, request)

    async def AskWhatIf(self, request: pb.AskWhatIfRequest) -> pb.AskWhatIfResponse:
        opinion = await self._stored(request.id, actions.OPINION_QUESTIONED)
        return await questions.what_if(self._steps, opinion, request)

    async def AskDifferential(
        self, request: pb.AskDifferentialRequest
    ) -> pb.AskDifferentialResponse:
        return questions.differential(
            await self._stored(request.id, actions.OPINION_QUESTIONED), request
        )

    async def ReplayOpinion(self, request: pb.ReplayOpinionRequest) -> pb.ReplayOpinionResponse:
        opinion, replays = await self._stored(request.id, actions.OPINION_REPLAYED), []
        for first in (one for one in opinion.assessments if not has_failed(one)):
            again = await questions.again(
                self._steps, opinion.case, first, first.explanation.contrast
            )
            replays.append(compare(first, again))
        return pb.ReplayOpinionResponse(replays=replays)

    async def _stored(self, name: str, action: str = "") -> Opinion:
        return (
            await self._registry.ReadOpinion(ReadOpinionRequest(id=name, action=action))
        ).opinion

    async def _read_whole(self, request: _WithDocuments, weight: _Weight) -> intake_pb2.CaseResult:
        queue = self._steps.read_alone if weight.heavy else self._steps.read
        if await self._will_fetch(request):
            queue = self._steps.fetch
        return succeeded(await queue.submit(_submission(request), weight.size))

    async def _read_parts(
        self, first: _WithDocuments, rest: AsyncIterator[_WithDocuments]
    ) -> intake_pb2.CaseResult:
        head = _submission(first)
        count_as_heavy()

        async def passed_on() -> AsyncIterator[intake_pb2.ReadCaseInPartsRequest]:
            yield intake_pb2.ReadCaseInPartsRequest(part=head)
            async for part in rest:
                documents = intake_pb2.Submission(documents=part.documents)
                yield intake_pb2.ReadCaseInPartsRequest(part=documents)

        await self._will_fetch(first)
        return succeeded((await self._intake.ReadCaseInParts(passed_on())).result)

    async def _will_fetch(self, request: _WithDocuments) -> bool:
        """A fetch is audited before it starts."""
        if fetches := is_by_reference(request.subject, len(request.documents)):
            count_as_heavy()
            named = [request.subject.patient]
            await self._events.record(Event(action=actions.CASE_FETCHED, patients=named))
        return fetches

    async def _shown(self, read: intake_pb2.CaseResult) -> pb.InspectResponse:
        patients = names_of(read.case.patient)
        await self._events.record(Event(action=actions.CASE_INSPECTED, patients=patients))
        return pb.InspectResponse(case=read.case)

    async def _answer(
        self,
        request: pb.AskRequest,
        reading: Awaitable[intake_pb2.CaseResult],
        fingerprint: Fingerprint,
    ) -> pb.AskResponse:
        try:
            with self._shadows.giving_way():
                response = await self._give(request, await reading, fingerprint.key)
        except errors.OverloadedError:
            raise
        except errors.OncopinionError as error:
            return await self._earlier(request, fingerprint.key, error)
        if request.store_results:
            await self._store_results(response)
        if not request.with_files:
            del response.files[:]
        return response

    async def _give(
        self, request: pb.AskRequest, read: intake_pb2.CaseResult, key: RequestKey | None
    ) -> pb.AskResponse:
        size = read.case.ByteSize()
        item = inference_pb2.PredictItem(
            case=read.case, model=request.model, contrast=request.contrast
        )
        evidence, warnings = await self._evidence(read.case, size)
        # A replica that has not heard of a step yet is told to ask, and answers again.
        for item.refresh in (False, True):
            try:
                assessments, predicted = await self._steps.assess(item, size)
            except errors.NoModelError:
                if item.refresh:
                    raise
                continue
            response = pb.AskResponse()
            opinion = response.opinion
            opinion.id = str(uuid.uuid4())
            opinion.create_time.GetCurrentTime()
            opinion.case.CopyFrom(read.case)
            opinion.assessments.extend(assessments)
            opinion.warnings.extend([*predicted.warnings, *warnings])
            opinion.warnings.extend(
                f"{one.model.name} failed, so this opinion is incomplete."
                for one in assessments
                if has_failed(one)
            )
            if evidence and evidence.release:
                opinion.evidence.CopyFrom(evidence)
            await self._render(response, read)
            record = OpinionRecord(
                opinion=opinion,
                caller=calls.who(),
                request=key_of_case(opinion) if request.reuse else key,
                embeddings={
                    o.assessment.model.digest: o.embedding for o in predicted.outputs if o.embedding
                },
            )
            finished = time.perf_counter()
            recorded = succeeded(await self._steps.record.submit(record, size))
            metrics.AUDIT_LAG.observe(time.perf_counter() - finished)
            if recorded.HasField("earlier"):
                return await self._render(pb.AskResponse(opinion=recorded.earlier), read)
            if recorded.HasField("added"):
                opinion.MergeFrom(recorded.added)
                count_assessments(opinion)
                self._shadows.follow(opinion, predicted.shadowed, size)
                return response
        raise errors.UnavailableError("the model that answered has just been taken out of service")

    async def _evidence(self, case: Case, size: int) -> tuple[Evidence | None, list[str]]:
        """With a warning if the release is damaged, which a retry would not mend."""
        if not case.variants:
            return None, []
        try:
            evidence = await self._steps.match.submit(case, size)
        except (errors.IntegrityError, errors.NotFoundError, errors.InternalError) as error:
            _EVIDENCE_FAILING.set(1)
            _log.warning("evidence could not be looked up: %s", error)
            return None, [f"Published evidence could not be looked up: {error}."]
        _EVIDENCE_FAILING.set(0)
        return evidence, []

    async def _earlier(
        self, request: pb.AskRequest, key: RequestKey | None, error: errors.OncopinionError
    ) -> pb.AskResponse:
        """A retry gets its opinion even if it could not be given again."""
        if key and not (request.with_files or request.store_results):
            with suppress(errors.UnavailableError):
                stored = await self._registry.ReadOpinion(ReadOpinionRequest(request=key))
                if stored.HasField("opinion"):
                    return pb.AskResponse(opinion=stored.opinion)
        raise error

    async def _render(
        self, response: pb.AskResponse, read: intake_pb2.CaseResult
    ) -> pb.AskResponse:
        if read.headers:
            if any(assessment.HasField("recall") for assessment in response.opinion.assessments):
                raise errors.NotAllowedError(
                    f"opinion {response.opinion.id} is of a recalled version, and gets no files"
                )
            render = RenderRequest(opinion=response.opinion, headers=read.headers)
            response.files.extend((await self._explanation.Render(render)).files)
        return response

    async def _store_results(self, response: pb.AskResponse) -> None:
        opinion = response.opinion
        objects = [f.content for f in response.files if f.media_type == "application/dicom"]
        if not objects:
            return
        try:
            patients = names_of(opinion.case.patient)
            await self._events.record(
                Event(action=actions.CASE_EXPORTED, opinion=opinion.id, patients=patients)
            )
            await self._intake.StoreObjects(
                intake_pb2.StoreObjectsRequest(
                    objects=objects, organization=calls.who().organization
                )
            )
        except errors.OncopinionError as error:
            raise type(error)(
                f"opinion {opinion.id} is recorded, but its results are not all stored: {error}"
            ) from None


def _weight_of(request: _WithDocuments) -> _Weight:
    contents = [document.content for document in request.documents]
    size = check_request_size(sum(map(len, contents)))
    if heavy := are_heavy(contents):
        count_as_heavy()
    return _Weight(size, heavy)


def _submission(request: _WithDocuments) -> intake_pb2.Submission:
    submission = intake_pb2.Submission(
        documents=request.documents,
        assay=request.assay,
        subject=request.subject,
        organization=calls.who().organization,
    )
    if isinstance(request, pb.AskRequest):
        submission.store_pixels, submission.needs_archive = True, request.store_results
        submission.with_headers = request.with_files or request.store_results
    return submission
