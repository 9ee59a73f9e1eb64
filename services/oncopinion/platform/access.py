"""Who may call what. An RPC that is not listed here is denied to all."""

from typing import get_args

from google.protobuf.descriptor import MethodDescriptor

from oncopinion.platform.errors import PermissionDeniedError
from oncopinion.platform.sections import Role
from oncopinion.v1.registry_pb2 import Caller

ROLES: tuple[Role, ...] = get_args(Role)

_CARE = ("clinician", "integrator")
_GOVERNANCE = ("model-owner", "approver", "auditor")

_FOR_ROLES: dict[str, tuple[str, ...]] = {
    "GatewayService.Ask": _CARE,
    "GatewayService.AskInParts": _CARE,
    "GatewayService.Inspect": _CARE,
    "GatewayService.InspectInParts": _CARE,
    "GatewayService.GetOpinion": _CARE,
    "GatewayService.GetReport": _CARE,
    "GatewayService.ExplainContrast": _CARE,
    "GatewayService.AskWhatIf": _CARE,
    "GatewayService.AskDifferential": _CARE,
    "CaseService.ListCases": _CARE,
    "CaseService.RecordFeedback": _CARE,
    "CaseService.FindSimilar": _CARE,
    "CaseService.OfferCard": ("integrator",),
    "CaseService.AnswerCard": ("integrator",),
    "GatewayService.ListModels": ROLES,
    "GatewayService.ReplayOpinion": ("auditor",),
    "ModelService.RegisterVersion": ("model-owner",),
    "ModelService.ApproveVersion": ("approver",),
    "ModelService.ShadowVersion": ("model-owner",),
    "ModelService.PromoteVersion": ("model-owner",),
    "ModelService.RollBackModel": ("model-owner", "approver"),
    "ModelService.RetireModel": ("model-owner", "approver"),
    "ModelService.RecallVersion": ("model-owner", "approver"),
    "ModelService.ListVersions": _GOVERNANCE,
    "ModelService.ListOpinions": _GOVERNANCE,
    "ModelService.GetHistory": _GOVERNANCE,
    "ModelService.CompareShadow": ("model-owner", "approver"),
    "ModelService.MonitorModel": ("model-owner", "approver"),
    "ModelService.CheckMlflow": _GOVERNANCE,
    "AuditService.VerifyAudit": ("auditor",),
    "AuditService.MakeCheckpoint": ("auditor",),
    "AuditService.SearchAudit": ("auditor",),
}

_FOR_SERVICES = {
    "IntakeService.ReadCases": "gateway",
    "IntakeService.ReadCaseInParts": "gateway",
    "IntakeService.StoreObjects": "gateway",
    "InferenceService.Predict": "gateway",
    "InferenceService.ListLoadedModels": "gateway",
    "ExplanationService.Explain": "gateway",
    "ExplanationService.Render": "gateway",
    "ExplanationService.FindEvidence": "gateway",
    "ExplanationService.WriteReport": "gateway",
    "RegistryService.ListDeployments": "inference",
    "RegistryService.RecordOpinions": "gateway",
    "RegistryService.RecordEvents": "gateway",
    "RegistryService.RecordShadows": "gateway",
    "RegistryService.ReadOpinion": "gateway",
}


def authorize_user(method: MethodDescriptor, caller: Caller) -> None:
    needed = _FOR_ROLES.get(_name(method), ())
    if not any(role in needed for role in caller.roles):
        raise PermissionDeniedError(
            f"{method.name} needs the role {' or '.join(needed) or 'of nobody'}; "
            f"the caller has {', '.join(caller.roles) or 'none'}"
        )


def authorize_service(method: MethodDescriptor, service: str, caller: Caller | None) -> None:
    """A user's RPC comes through the gateway, and is held to the user's roles again."""
    name = _name(method)
    if name in _FOR_ROLES and service == "gateway":
        authorize_user(method, caller or Caller())
    elif _FOR_SERVICES.get(name) != service:
        raise PermissionDeniedError(f"{method.name} is not for {service}")


def _name(method: MethodDescriptor) -> str:
    return f"{method.containing_service.name}.{method.name}"
