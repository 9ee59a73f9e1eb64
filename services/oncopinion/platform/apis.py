"""The five services, and the gRPC APIs that each one's server has."""

from google.protobuf.descriptor import ServiceDescriptor

from oncopinion.v1 import (
    audit_pb2,
    cases_pb2,
    explanation_pb2,
    gateway_pb2,
    inference_pb2,
    intake_pb2,
    models_pb2,
    registry_pb2,
)

GATEWAY: ServiceDescriptor = gateway_pb2.DESCRIPTOR.services_by_name["GatewayService"]
_OF_THE_REGISTRY = (
    cases_pb2.DESCRIPTOR.services_by_name["CaseService"],
    models_pb2.DESCRIPTOR.services_by_name["ModelService"],
    audit_pb2.DESCRIPTOR.services_by_name["AuditService"],
)

APIS: dict[str, tuple[ServiceDescriptor, ...]] = {
    "gateway": (GATEWAY, *_OF_THE_REGISTRY),
    "intake": (intake_pb2.DESCRIPTOR.services_by_name["IntakeService"],),
    "inference": (inference_pb2.DESCRIPTOR.services_by_name["InferenceService"],),
    "explanation": (explanation_pb2.DESCRIPTOR.services_by_name["ExplanationService"],),
    "registry": (registry_pb2.DESCRIPTOR.services_by_name["RegistryService"], *_OF_THE_REGISTRY),
}
SERVICES = tuple(APIS)
METHOD_OF = {m.input_type.full_name: m for api in APIS["gateway"] for m in api.methods}
"""Users' RPCs, by the name of their request."""
