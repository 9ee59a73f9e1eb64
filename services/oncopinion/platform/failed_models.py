"""A model that fails on a case gives no answer, and the other models' answers stand."""

from oncopinion.platform import errors
from oncopinion.v1.inference_pb2 import ModelOutput
from oncopinion.v1.opinion_pb2 import ABSTENTION_REASON_MODEL_FAILED, Assessment

_OF_THE_WHOLE_CALL = errors.InputError, errors.OverloadedError, errors.DeadlineExceededError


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
    failures = [errors.from_failure(one.failure) for one in outputs if one.HasField("failure")]
    for failure in failures:
        if len(failures) == len(outputs) or isinstance(failure, _OF_THE_WHOLE_CALL):
            raise failure


def has_failed(assessment: Assessment) -> bool:
    return assessment.abstention.reason == ABSTENTION_REASON_MODEL_FAILED
