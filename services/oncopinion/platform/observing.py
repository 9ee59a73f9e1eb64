"""What an operator sees of each call: a measurement, a span, and a log line if it fails."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable
from functools import cache
from typing import Any, TypeVar

import grpc
from google.protobuf.descriptor import MethodDescriptor

from oncopinion.platform import errors, metrics, tracing
from oncopinion.platform.status import code_of

Result = TypeVar("Result")

_log = logging.getLogger(__name__)
_ALL_BUT = 0.9
# These come in floods, and are counted.
_QUIET = errors.OverloadedError, errors.UnauthenticatedError


async def observed(
    service: str, method: MethodDescriptor, work: Awaitable[Result], allowed: float = math.inf
) -> Result:
    start, code, level, reason = time.perf_counter(), grpc.StatusCode.OK, logging.DEBUG, "OK"
    with tracing.span(f"{method.containing_service.full_name}/{method.name}", service):
        try:
            return await work
        except asyncio.CancelledError:
            code, reason = grpc.StatusCode.CANCELLED, "CANCELED"
            # The caller's own timer ends first, and that arrives as a cancellation.
            if time.perf_counter() - start > _ALL_BUT * allowed:
                code, reason = grpc.StatusCode.DEADLINE_EXCEEDED, "DEADLINE_EXCEEDED"
                level = logging.INFO if service == "gateway" else level
            raise
        except Exception as error:
            typed = errors.as_typed(error)
            code, reason = code_of(typed), typed.reason
            if service == "gateway" and not isinstance(typed, _QUIET):
                level = logging.INFO
            raise typed from None
        finally:
            seconds = time.perf_counter() - start
            _series(service, method.name, code.name).observe(seconds)
            _log.log(level, "%s of %s: %s in %.1f ms", method.name, service, reason, seconds * 1e3)


@cache
def _series(service: str, method: str, code: str) -> Any:
    return metrics.RPC_SECONDS.labels(service, method, code)
