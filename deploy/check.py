#!/opt/oncopinion/bin/python
"""`oncopinion-check TARGET...` exits with 1 unless every target is ready.

A target is the HOST:PORT of a probe port, or the name of a service, which is then called as the
gateway calls it: at its address in the settings, with `service_tls`.
"""

import asyncio
import sys

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

_SECONDS = 10


def _channel(target: str) -> grpc.aio.Channel:
    if ":" in target:
        return grpc.aio.insecure_channel(target, [("grpc.enable_http_proxy", 0)])
    from oncopinion.platform.channels import to_a_service
    from oncopinion.platform.settings import load_settings

    settings = load_settings()
    return to_a_service(settings.address_of(target), settings).current()


async def _is_ready(target: str) -> bool:
    async with _channel(target) as channel:
        try:
            answer = await HealthStub(channel).Check(HealthCheckRequest(), timeout=_SECONDS)
            state = HealthCheckResponse.ServingStatus.Name(answer.status)
        except grpc.aio.AioRpcError as error:
            state = f"{error.code().name}: {error.details()}"
    print(f"{target}: {state}")
    return state == "SERVING"


async def _all_ready(targets: list[str]) -> bool:
    return all(await asyncio.gather(*map(_is_ready, targets)))


if __name__ == "__main__":
    sys.exit(not asyncio.run(_all_ready(sys.argv[1:])) if sys.argv[1:] else __doc__)
