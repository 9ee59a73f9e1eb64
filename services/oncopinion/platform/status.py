"""Typed errors as gRPC statuses, and back."""

import re
from functools import lru_cache
from typing import Any

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

from oncopinion.platform import errors
from oncopinion.v1.failure_pb2 import Failure

DOMAIN = "oncopinion"
_HANDSHAKE = re.compile("SSL_ERROR|handshake failed|verification|Peer name", re.IGNORECASE)
_LONGEST_MESSAGE = 2000  # gRPC drops trailers of over 8 KiB.
_DETAILS = "grpc-status-details-bin"
_CODES: dict[type[errors.OncopinionError], grpc.StatusCode] = {
    errors.OverloadedError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.TooLargeError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.RequestIdReusedError: grpc.StatusCode.ALREADY_EXISTS,
    errors.InputError: grpc.StatusCode.INVALID_ARGUMENT,
    errors.NotFoundError: grpc.StatusCode.NOT_FOUND,
    errors.UnauthenticatedError: grpc.StatusCode.UNAUTHENTICATED,
    errors.PermissionDeniedError: grpc.StatusCode.PERMISSION_DENIED,
    errors.UnavailableError: grpc.StatusCode.UNAVAILABLE,
    errors.DeadlineExceededError: grpc.StatusCode.DEADLINE_EXCEEDED,
    errors.ConfigurationError: grpc.StatusCode.FAILED_PRECONDITION,
    errors.RemoteError: grpc.StatusCode.FAILED_PRECONDITION,
    errors.NotAllowedError: grpc.StatusCode.FAILED_PRECONDITION,
    errors.NoModelError: grpc.StatusCode.FAILED_PRECONDITION,
    errors.IntegrityError: grpc.StatusCode.DATA_LOSS,
    errors.InternalError: grpc.StatusCode.INTERNAL,
    errors.OncopinionError: grpc.StatusCode.INTERNAL,
}


def code_of(error: errors.OncopinionError) -> grpc.StatusCode:
    return next(code for kind, code in _CODES.items() if isinstance(error, kind))


def to_status(error: errors.OncopinionError) -> grpc.Status:
    return _status(code_of(error), error.reason, str(error)[:_LONGEST_MESSAGE])


@lru_cache(64)  # Refusals come in floods.
def _status(code: grpc.StatusCode, reason: str, message: str) -> grpc.Status:
    status = status_pb2.Status(code=code.value[0], message=message)
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=reason, domain=DOMAIN))
    return rpc_status.to_status(status)


def from_rpc_error(error: grpc.RpcError, peer: str) -> errors.OncopinionError:
    """`peer` names the service that was called, for errors of gRPC's own making."""
    metadata: Any = error.trailing_metadata()
    for key, value in metadata or ():
        if key == _DETAILS:
            status, info = status_pb2.Status.FromString(value), error_details_pb2.ErrorInfo()
            if any(detail.Unpack(info) for detail in status.details):
                return errors.from_failure(Failure(reason=info.reason, message=status.message))
    code = error.code()
    # The last is what grpc.aio says if the peer goes away during a write.
    lost = code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
    if lost or error.details() == "Internal error from Core":
        if _HANDSHAKE.search(error.details() or ""):
            return errors.UnavailableError(
                f"TLS with {peer} failed; check the certificates, their names and the CA"
            )
        if code == grpc.StatusCode.CANCELLED:
            return errors.UnavailableError(f"{peer} dropped the call; it is stopping, or flooded")
        return errors.UnavailableError(
            f"{peer} cannot be reached; is it running, with the same TLS settings?"
        )
    if code == grpc.StatusCode.DEADLINE_EXCEEDED:
        return errors.DeadlineExceededError(f"{peer} did not answer in time")
    kind = next((kind for kind, its in _CODES.items() if its == code), errors.InternalError)
    if "larger than max" in (error.details() or ""):
        kind = errors.TooLargeError
    return kind(f"{peer} answered {code.name}: {error.details()}")
