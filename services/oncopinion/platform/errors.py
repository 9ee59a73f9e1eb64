"""The errors that callers can act on. No message holds patient data."""

import logging
import traceback
import uuid
from typing import ClassVar

from oncopinion.v1.failure_pb2 import Failure

_log = logging.getLogger(__name__)
_BY_REASON: dict[str, type["OncopinionError"]] = {}


class OncopinionError(Exception):
    """The base of all typed errors. `reason` is the stable name that crosses the wire."""

    reason: ClassVar[str] = "UNKNOWN"

    def __init_subclass__(cls, *, reason: str) -> None:
        cls.reason = reason
        _BY_REASON[reason] = cls


class InputError(OncopinionError, reason="INVALID_INPUT"):
    """The request is at fault, and sending it again will not help."""


class EmptyDocumentError(InputError, reason="EMPTY_DOCUMENT"):
    """There is no document, or one has no content."""


class MalformedDocumentError(InputError, reason="MALFORMED_DOCUMENT"):
    """A document breaks the rules of its own format."""


class UnsupportedDocumentError(InputError, reason="UNSUPPORTED_DOCUMENT"):
    """A document is in a format that intake does not read."""


class NoPatientDataError(InputError, reason="NO_PATIENT_DATA"):
    """The documents say nothing about any patient."""


class MultiplePatientsError(InputError, reason="MULTIPLE_PATIENTS"):
    """The documents are about more than one patient."""


class UnknownAssayError(InputError, reason="UNKNOWN_ASSAY"):
    """The assay is not in the site's settings, or names no known gene."""


class UnknownLabelError(InputError, reason="UNKNOWN_LABEL"):
    """The contrast names a class that the model does not have."""


class TooLargeError(InputError, reason="TOO_LARGE"):
    """The request is past a stated limit."""


class RequestIdReusedError(InputError, reason="REQUEST_ID_REUSED"):
    """The request id was sent before with other documents or another question."""


class BundleRejectedError(InputError, reason="BUNDLE_REJECTED"):
    """A bundle fails the automatic checks or the site's policy."""


class NotFoundError(OncopinionError, reason="NOT_FOUND"):
    """No model, opinion, patient or study has that name."""


class UnauthenticatedError(OncopinionError, reason="UNAUTHENTICATED"):
    """The token is missing or wrong."""


class PermissionDeniedError(OncopinionError, reason="PERMISSION_DENIED"):
    """The caller is known, and may not do this."""


class NotAllowedError(OncopinionError, reason="NOT_ALLOWED"):
    """The state of the version or the opinion does not allow this."""


class NoModelError(OncopinionError, reason="NO_MODEL"):
    """No model in service reads this kind of document."""


class UnavailableError(OncopinionError, reason="UNAVAILABLE"):
    """A service or its database cannot be reached. A retry may succeed."""


class OverloadedError(OncopinionError, reason="OVERLOADED"):
    """The service has too much to do, or the caller is past its rate. Retry after a pause."""


class RemoteError(OncopinionError, reason="REMOTE_SERVER"):
    """The FHIR server or the archive refused a call, or its answer was incomplete or wrong."""


class DeadlineExceededError(OncopinionError, reason="DEADLINE_EXCEEDED"):
    """The call ran out of time."""


class ConfigurationError(OncopinionError, reason="CONFIGURATION"):
    """The settings cannot be honored: an occupied port or a missing GPU, for example."""


class IntegrityError(OncopinionError, reason="INTEGRITY"):
    """A bundle or a stored opinion is not what it should be."""


class InternalError(OncopinionError, reason="INTERNAL"):
    """A defect. The message holds an incident id that is also in the server's log."""


def as_typed(error: Exception) -> OncopinionError:
    """Return a typed error unchanged, and turn any other into a logged incident."""
    if isinstance(error, OncopinionError):
        return error
    incident = uuid.uuid4().hex[:12]
    # The exception's own text may quote patient data, so only its type and place are logged.
    frames = "".join(traceback.format_tb(error.__traceback__))
    _log.error("incident %s: %s\n%s", incident, type(error).__name__, frames)
    return InternalError(f"unexpected error; the server's log has incident {incident}")


def forget_frames(error: BaseException | None) -> None:
    """They hold the request, and the error itself, so only a rare full collection frees them."""
    while error:
        error.__traceback__, error = None, error.__context__


def to_failure(error: Exception) -> Failure:
    typed = as_typed(error)
    return Failure(reason=typed.reason, message=str(typed))


def from_failure(failure: Failure) -> OncopinionError:
    return _BY_REASON.get(failure.reason, OncopinionError)(failure.message)
