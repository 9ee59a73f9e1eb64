"""The five services, and the gRPC APIs that each one's server has."""

from google.protobuf.descriptor import ServiceDescriptor

from oncopinion.v1 import (
    audit_pb2,
    explanation_pb2,
    gateway_pb2,
    inference_pb2,
    intake_pb2,
    models_pb2,
    registry_pb2,
)

GATEWAY: ServiceDescriptor = gateway_pb2.DESCRIPTOR.services_by_name["GatewayService"]
_GOVERNANCE = (
    models_pb2.DESCRIPTOR.services_by_name["ModelService"],
    audit_pb2.DESCRIPTOR.services_by_name["AuditService"],
)

APIS: dict[str, tuple[ServiceDescriptor, ...]] = {
    "gateway": (GATEWAY, *_GOVERNANCE),
    "intake": (intake_pb2.DESCRIPTOR.services_by_name["IntakeService"],),
    "inference": (inference_pb2.DESCRIPTOR.services_by_name["InferenceService"],),
    "explanation": (explanation_pb2.DESCRIPTOR.services_by_name["ExplanationService"],),
    "registry": (registry_pb2.DESCRIPTOR.services_by_name["RegistryService"], *_GOVERNANCE),
}
SERVICES = tuple(APIS)
