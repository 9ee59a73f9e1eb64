"""The other services, called with whatever is waiting for each."""

from collections.abc import Sequence
from typing import TypeVar

from oncopinion.platform import contracts
from oncopinion.platform.arrivals import arrivals
from oncopinion.platform.batching import Batcher
from oncopinion.platform.errors import from_failure
from oncopinion.platform.failed_models import failed_output, require_an_answer
from oncopinion.v1 import explanation_pb2, inference_pb2, intake_pb2, registry_pb2
from oncopinion.v1.case_pb2 import Case
from oncopinion.v1.evidence_pb2 import Evidence
from oncopinion.v1.opinion_pb2 import Assessment

_Result = TypeVar(
    "_Result",
    intake_pb2.CaseResult,
    inference_pb2.PredictResult,
    explanation_pb2.ExplainResult,
    registry_pb2.RecordResult,
)


def succeeded(result: _Result) -> _Result:
    if result.HasField("failure"):
        raise from_failure(result.failure)
    return result


class Steps:
    def __init__(
        self,
        size: int,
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
        ) -> Sequence[registry_pb2.RecordResult]:
            request = registry_pb2.RecordOpinionsRequest(items=items)
            return (await registry.RecordOpinions(request)).results

        async def match(items: list[Case]) -> Sequence[Evidence]:
            request = explanation_pb2.FindEvidenceRequest(items=items)
            return (await explanation.FindEvidence(request)).results

        self.match = Batcher("evidence", match, max_items=size)
        self.read = Batcher("intake", read, max_items=size, workers=2, pause=arrivals.lull)
        self.read_alone = Batcher("heavy intake", read, max_items=1, workers=size)
        self.fetch = Batcher("fetching", read, max_items=1, workers=size)
        self.record = Batcher("registry", record, max_items=16 * size)
        self._predict = Batcher("inference", predict, max_items=size, workers=2)
        self._predict_alone = Batcher("heavy inference", predict, max_items=1, workers=size)
        self._explain = Batcher("explanation", explain, max_items=size)

    async def assess(
        self, item: inference_pb2.PredictItem, size: int
    ) -> tuple[list[Assessment], inference_pb2.PredictResult]:
        """The assessments, explained."""
        # A batch is answered as a whole, and a report must not wait for images or a model's load.
        slow = item.case.images or item.refresh or item.HasField("as_in")
        batcher = self._predict_alone if slow else self._predict
        predicted = succeeded(await batcher.submit(item, size))
        for output in predicted.outputs:
            if output.HasField("attribution"):
                explained = await self._explain.submit(output.attribution)
                if explained.HasField("failure"):
                    error = from_failure(explained.failure)
                    output.CopyFrom(failed_output(output.assessment, error))
                else:
                    output.assessment.explanation.CopyFrom(explained.explanation)
        require_an_answer([*predicted.outputs])
        return [output.assessment for output in predicted.outputs], predicted
