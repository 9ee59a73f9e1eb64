"""The internal services as their callers see them, whether in this process or another."""

from collections.abc import AsyncIterator
from typing import Protocol

from oncopinion.v1 import explanation_pb2, inference_pb2, intake_pb2, registry_pb2


class Intake(Protocol):
    async def ReadCases(
        self, request: intake_pb2.ReadCasesRequest
    ) -> intake_pb2.ReadCasesResponse: ...

    async def ReadCaseInParts(
        self, requests: AsyncIterator[intake_pb2.ReadCaseInPartsRequest]
    ) -> intake_pb2.ReadCaseInPartsResponse: ...

    async def StoreObjects(
        self, request: intake_pb2.StoreObjectsRequest
    ) -> intake_pb2.StoreObjectsResponse: ...


class Inference(Protocol):
    async def Predict(
        self, request: inference_pb2.PredictRequest
    ) -> inference_pb2.PredictResponse: ...

    async def ListLoadedModels(
        self, request: inference_pb2.ListLoadedModelsRequest
    ) -> inference_pb2.ListLoadedModelsResponse: ...


class Explanation(Protocol):
    async def Explain(
        self, request: explanation_pb2.ExplainRequest
    ) -> explanation_pb2.ExplainResponse: ...

    async def Render(
        self, request: explanation_pb2.RenderRequest
    ) -> explanation_pb2.RenderResponse: ...

    async def FindEvidence(
        self, request: explanation_pb2.FindEvidenceRequest
    ) -> explanation_pb2.FindEvidenceResponse: ...

    async def WriteReport(
        self, request: explanation_pb2.WriteReportRequest
    ) -> explanation_pb2.WriteReportResponse: ...


class Registry(Protocol):
    async def ListDeployments(
        self, request: registry_pb2.ListDeploymentsRequest
    ) -> registry_pb2.ListDeploymentsResponse: ...

    async def RecordOpinions(
        self, request: registry_pb2.RecordOpinionsRequest
    ) -> registry_pb2.RecordOpinionsResponse: ...

    async def ReadOpinion(
        self, request: registry_pb2.ReadOpinionRequest
    ) -> registry_pb2.ReadOpinionResponse: ...

    async def RecordEvents(
        self, request: registry_pb2.RecordEventsRequest
    ) -> registry_pb2.RecordEventsResponse: ...

    async def RecordShadows(
        self, request: registry_pb2.RecordShadowsRequest
    ) -> registry_pb2.RecordShadowsResponse: ...
