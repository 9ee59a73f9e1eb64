"""The gateway: it calls each step once, in order, and batches whatever is waiting for a step."""

import uuid
from collections.abc import Sequence

from oncopinion.platform import calls, contracts
from oncopinion.platform.batching import Batcher
from oncopinion.platform.errors import from_failure
from oncopinion.platform.rpc import check_request_size
from oncopinion.platform.settings import Settings
from oncopinion.v1 import (
    case_pb2,
    explanation_pb2,
    gateway_pb2,
    inference_pb2,
    intake_pb2,
    opinion_pb2,
    registry_pb2,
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
        self._explain = Batcher(explain, max_items=size)
        self._record = Batcher(record, max_items=8 * size)
        self._inference = inference
        self._registry = registry

    async def Ask(self, request: gateway_pb2.AskRequest) -> gateway_pb2.AskResponse:
        case = await self._case(request.documents, request.assay)
        size = case.ByteSize()
        item = inference_pb2.PredictItem(case=case, model=request.model, contrast=request.contrast)
        predicted = await self._predict.submit(item, size)
        if predicted.HasField("failure"):
            raise from_failure(predicted.failure)
        response = gateway_pb2.AskResponse()
        opinion = response.opinion
        opinion.id = str(uuid.uuid4())
        opinion.create_time.GetCurrentTime()
        opinion.case.CopyFrom(case)
        for output in predicted.outputs:
            opinion.assessments.append(output.assessment)
            if output.HasField("attribution"):
                explained = await self._explain.submit(output.attribution)
                if explained.HasField("failure"):
                    raise from_failure(explained.failure)
                opinion.assessments[-1].explanation.CopyFrom(explained.explanation)
        record = registry_pb2.OpinionRecord(opinion=opinion, actor=calls.actor.get())
        opinion.audit.CopyFrom(await self._record.submit(record, size))
        return response

    async def Inspect(self, request: gateway_pb2.InspectRequest) -> gateway_pb2.InspectResponse:
        return gateway_pb2.InspectResponse(case=await self._case(request.documents, request.assay))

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

    async def _case(
        self, documents: Sequence[case_pb2.Document], assay: case_pb2.Assay
    ) -> case_pb2.Case:
        size = check_request_size(sum(len(document.content) for document in documents))
        submission = intake_pb2.Submission(documents=documents, assay=assay)
        result = await self._read.submit(submission, size)
        if result.HasField("failure"):
            raise from_failure(result.failure)
        return result.case
