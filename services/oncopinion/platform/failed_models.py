"""A model that fails on a case gives no answer, and the other models' answers stand."""

import logging

from oncopinion.platform import errors, metrics
from oncopinion.v1.inference_pb2 import ModelOutput
from oncopinion.v1.opinion_pb2 import ABSTENTION_REASON_MODEL_FAILED, Assessment

_log = logging.getLogger(__name__)
# The request's fault, or one that a retry may mend. A stored opinion would make it last.
_OF_THE_WHOLE_CALL = (
    errors.InputError,
    errors.OverloadedError,
    errors.DeadlineExceededError,
    errors.UnavailableError,
)


def failed_output(assessment: Assessment, error: Exception) -> ModelOutput:
    """It keeps what names the model, and nothing that the model said."""
    output = ModelOutput(assessment=assessment, failure=errors.to_failure(error))
    output.assessment.ClearField("explanation")
    output.assessment.abstention.reason = ABSTENTION_REASON_MODEL_FAILED
    output.assessment.abstention.message = (
        f"The model failed, which says nothing about the patient: {output.failure.message}. "
        "Ask again in a new request."
    )
    return output


def require_an_answer(outputs: list[ModelOutput]) -> None:
    failed = [one for one in outputs if one.HasField("failure")]
    for one in failed:
        if isinstance(error := errors.from_failure(one.failure), _OF_THE_WHOLE_CALL):
            raise error
        model = one.assessment.model
        _log.warning("%s version %s failed: %s", model.name, model.version, error)
        metrics.ASSESSMENTS.labels(model.name, model.version, "failed", error.reason).inc()
    if failed and len(failed) == len(outputs):
        raise errors.from_failure(failed[0].failure)


def has_failed(assessment: Assessment) -> bool:
    return assessment.abstention.reason == ABSTENTION_REASON_MODEL_FAILED
