"""The gateway: it calls each step once, in order, and batches whatever is waiting for a step."""

import uuid
from collections.abc import AsyncIterator, Sequence
from typing import TypeVar

from oncopinion.platform import calls, contracts
from oncopinion.platform.batching import Batcher
from oncopinion.platform.errors import OncopinionError, from_failure
from oncopinion.platform.limits import check_request_size
from oncopinion.platform.parts import first_part
from oncopinion.platform.settings import Settings
from oncopinion.platform.subjects import is_by_reference
from oncopinion.v1 import (
    explanation_pb2,
    gateway_pb2,
    inference_pb2,
    intake_pb2,
    opinion_pb2,
    registry_pb2,
)

_WithDocuments = gateway_pb2.AskRequest | gateway_pb2.InspectRequest
_Result = TypeVar(
    "_Result", intake_pb2.CaseResult, inference_pb2.PredictResult, explanation_pb2.ExplainResult
)


class GatewayService:
    def __init__(
        self,
        settings: Settings,
        intake: contracts.Intake,
        inference: contracts.Inference,
        explanation: contracts.Explanation,
        registry: contracts.Registry,
    ) -> None:
        async def read(items: list[intake_pb2.Submission]) -> Sequence[intake_pb2.CaseResult]:
            return (await intake.ReadCases(intake_pb2.ReadCasesRequest(items=items))).results

        async def predict(
            items: list[inference_pb2.PredictItem],
        ) -> Sequence[inference_pb2.PredictResult]:
            return (await inference.Predict(inference_pb2.PredictRequest(items=items))).results

        async def explain(
            items: list[inference_pb2.Attribution],
        ) -> Sequence[explanation_pb2.ExplainResult]:
            return (await explanation.Explain(explanation_pb2.ExplainRequest(items=items))).results

        async def record(
            items: list[registry_pb2.OpinionRecord],
        ) -> Sequence[opinion_pb2.AuditReceipt]:
            request = registry_pb2.RecordOpinionsRequest(items=items)
            return (await registry.RecordOpinions(request)).results

        size = settings.max_batch_size
        self._read = Batcher(read, max_items=size, workers=2)
        self._predict = Batcher(predict, max_items=size, workers=2)
        self._predict_images = Batcher(predict, max_items=1, workers=size)
        self._explain = Batcher(explain, max_items=size)
        self._record = Batcher(record, max_items=8 * size)
        self._intake = intake
        self._inference = inference
        self._explanation = explanation
        self._registry = registry

    async def Ask(self, request: gateway_pb2.AskRequest) -> gateway_pb2.AskResponse:
        return await self._answer(request, await self._read_whole(request))

    async def AskInParts(
        self, requests: AsyncIterator[gateway_pb2.AskInPartsRequest]
    ) -> gateway_pb2.AskInPartsResponse:
        first = (await first_part(requests)).part
        read = await self._read_parts(first, (request.part async for request in requests))
        return gateway_pb2.AskInPartsResponse(response=await self._answer(first, read))

    async def Inspect(self, request: gateway_pb2.InspectRequest) -> gateway_pb2.InspectResponse:
        return gateway_pb2.InspectResponse(case=(await self._read_whole(request)).case)

    async def InspectInParts(
        self, requests: AsyncIterator[gateway_pb2.InspectInPartsRequest]
    ) -> gateway_pb2.InspectInPartsResponse:
        first = (await first_part(requests)).part
        read = await self._read_parts(first, (request.part async for request in requests))
        return gateway_pb2.InspectInPartsResponse(
            response=gateway_pb2.InspectResponse(case=read.case)
        )

    async def GetOpinion(
        self, request: gateway_pb2.GetOpinionRequest
    ) -> gateway_pb2.GetOpinionResponse:
        read = registry_pb2.ReadOpinionRequest(id=request.id, actor=calls.actor.get())
        stored = await self._registry.ReadOpinion(read)
        return gateway_pb2.GetOpinionResponse(opinion=stored.opinion)

    async def ListModels(
        self, request: gateway_pb2.ListModelsRequest
    ) -> gateway_pb2.ListModelsResponse:
        loaded = await self._inference.ListLoadedModels(inference_pb2.ListLoadedModelsRequest())
        return gateway_pb2.ListModelsResponse(models=loaded.models)

    async def VerifyAudit(
        self, request: gateway_pb2.VerifyAuditRequest
    ) -> gateway_pb2.VerifyAuditResponse:
        checked = await self._registry.CheckAuditLog(registry_pb2.CheckAuditLogRequest())
        return gateway_pb2.VerifyAuditResponse(report=checked.report)

    async def _read_whole(self, request: _WithDocuments) -> intake_pb2.CaseResult:
        size = check_request_size(sum(len(document.content) for document in request.documents))
        submission = _submission(request)
        if is_by_reference(request.subject, len(request.documents)):
            # Alone, so that no other caller waits for the hospital's servers.
            alone = await self._intake.ReadCases(intake_pb2.ReadCasesRequest(items=[submission]))
            return _succeeded(alone.results[0])
        return _succeeded(await self._read.submit(submission, size))

    async def _read_parts(
        self, first: _WithDocuments, rest: AsyncIterator[_WithDocuments]
    ) -> intake_pb2.CaseResult:
        async def passed_on() -> AsyncIterator[intake_pb2.ReadCaseInPartsRequest]:
            yield intake_pb2.ReadCaseInPartsRequest(part=_submission(first))
            async for part in rest:
                yield intake_pb2.ReadCaseInPartsRequest(part=_submission(part))

        return _succeeded((await self._intake.ReadCaseInParts(passed_on())).result)

    async def _answer(
        self, request: gateway_pb2.AskRequest, read: intake_pb2.CaseResult
    ) -> gateway_pb2.AskResponse:
        case, size = read.case, read.case.ByteSize()
        item = inference_pb2.PredictItem(case=case, model=request.model, contrast=request.contrast)
        # A batch is answered as a whole, and a report must not wait for another caller's images.
        batcher = self._predict_images if case.images else self._predict
        predicted = _succeeded(await batcher.submit(item, size))
        response = gateway_pb2.AskResponse()
        opinion = response.opinion
        opinion.id = str(uuid.uuid4())
        opinion.create_time.GetCurrentTime()
        opinion.case.CopyFrom(case)
        for output in predicted.outputs:
            opinion.assessments.append(output.assessment)
            if output.HasField("attribution"):
                explained = _succeeded(await self._explain.submit(output.attribution))
                opinion.assessments[-1].explanation.CopyFrom(explained.explanation)
        if read.headers:
            render = explanation_pb2.RenderRequest(opinion=opinion, headers=read.headers)
            response.files.extend((await self._explanation.Render(render)).files)
        record = registry_pb2.OpinionRecord(opinion=opinion, actor=calls.actor.get())
        opinion.audit.CopyFrom(await self._record.submit(record, size))
        if request.store_results:
            await self._store_results(response)
        if not request.with_files:
            del response.files[:]
        return response

    async def _store_results(self, response: gateway_pb2.AskResponse) -> None:
        objects = [f.content for f in response.files if f.media_type == "application/dicom"]
        try:
            await self._intake.StoreObjects(intake_pb2.StoreObjectsRequest(objects=objects))
        except OncopinionError as error:
            raise type(error)(
                f"opinion {response.opinion.id} is recorded, but its results are not all stored: "
                f"{error}"
            ) from None


def _submission(request: _WithDocuments) -> intake_pb2.Submission:
    submission = intake_pb2.Submission(
        documents=request.documents, assay=request.assay, subject=request.subject
    )
    if isinstance(request, gateway_pb2.AskRequest):
        submission.store_pixels, submission.needs_archive = True, request.store_results
        submission.with_headers = request.with_files or request.store_results
    return submission


def _succeeded(result: _Result) -> _Result:
    if result.HasField("failure"):
        raise from_failure(result.failure)
    return result
