"""A service's metrics and health, read as Prometheus and the kubelet read them."""

import grpc
import requests
from grpc_health.v1 import health_pb2, health_pb2_grpc
from prometheus_client.parser import text_string_to_metric_families

from tests.servers import free_ports


def addresses(count):
    return [f"127.0.0.1:{port}" for port in free_ports(count)]


def scrape(address):
    return requests.get(f"http://{address}/metrics", timeout=30).text


def total(address, name, **labels):
    return sum(
        sample.value
        for family in text_string_to_metric_families(scrape(address))
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    )


def health(address, service=""):
    with grpc.insecure_channel(address) as channel:
        request = health_pb2.HealthCheckRequest(service=service)
        found = health_pb2_grpc.HealthStub(channel).Check(request, timeout=30)
    return health_pb2.HealthCheckResponse.ServingStatus.Name(found.status)
