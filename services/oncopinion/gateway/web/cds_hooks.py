"""The CDS Hooks service: an opinion when a chart with genomic findings is opened."""

from collections.abc import Awaitable, Callable
from typing import Any

import orjson
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from oncopinion.gateway.web.cards import card_of, feedback_of, is_worth_a_card
from oncopinion.gateway.web.cds_clients import CdsClients
from oncopinion.gateway.web.site import Site, limited
from oncopinion.platform import errors
from oncopinion.platform.fhir import AMENDED, is_incomplete
from oncopinion.presentation.words import RESEARCH
from oncopinion.v1 import cases_pb2
from oncopinion.v1.case_pb2 import VARIANT_STATUS_PRESENT, Document, Subject
from oncopinion.v1.gateway_pb2 import AskRequest, InspectRequest
from oncopinion.v1.registry_pb2 import Caller

SERVICE, HOOK = "oncopinion", "patient-view"

# The first tell whether there is anything to say. The rest may withdraw or qualify a finding.
_ALWAYS = ("Patient", "Condition", "Observation")
_WITH_FINDINGS = ("DiagnosticReport", "Procedure", "ServiceRequest", "Specimen")
_PREFETCH = {
    kind: "Patient/{{context.patientId}}"
    if kind == "Patient"
    else f"{kind}?patient={{{{context.patientId}}}}"
    for kind in (*_ALWAYS, *_WITH_FINDINGS)
}
_SHAPE_ERRORS = LookupError, TypeError, AttributeError
_MOST_ANSWERS = 100


class CdsHooks:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._clients = CdsClients(site.settings.web.cds_clients)

    async def discovery(self, request: Request) -> Response:
        described = {
            "hook": HOOK,
            "id": SERVICE,
            "title": "Oncopinion",
            "description": "An explained second opinion on a tumor's genomic findings. " + RESEARCH,
            "prefetch": _PREFETCH,
        }
        return JSONResponse({"services": [described]})

    async def view(self, caller: Caller, body: Any) -> Response:
        try:
            if body["hook"] != HOOK:
                raise errors.InputError(f"this service is for the hook {HOOK}")
            context, prefetch = body["context"], body.get("prefetch") or {}
            patient, user, _ = (
                _text(v) for v in (context["patientId"], context["userId"], body["hookInstance"])
            )
            missing = [kind for kind in _PREFETCH if not _is_whole(prefetch, kind)]
            documents = [
                Document(content=orjson.dumps(prefetch[k]))
                for k in _PREFETCH
                if prefetch.get(k) and k not in missing
            ]
        except _SHAPE_ERRORS:
            raise errors.InputError(
                "a request needs `hook`, `hookInstance`, and a `context` with `patientId` "
                "and `userId`; prefetch holds FHIR"
            ) from None
        subject = Subject(patient=f"Patient/{patient.removeprefix('Patient/')}")
        if set(missing).isdisjoint(_ALWAYS):
            has_results = prefetch["Observation"] or prefetch.get("DiagnosticReport")
            sent = InspectRequest(documents=documents)
            if not (has_results and await self._has_findings(sent, caller)):
                return JSONResponse({"cards": []})
        if missing:
            own = self._site.settings.servers_of(caller.organization).fhir
            if not (own and str(own.url).rstrip("/") == str(body.get("fhirServer")).rstrip("/")):
                problem = (
                    f"the prefetch lacks all or part of {', '.join(missing)}, and "
                    "`fhirServer` is not the one in the settings"
                )
                return JSONResponse({"error": problem}, 412)
            documents = []
            if not await self._has_findings(InspectRequest(subject=subject), caller):
                return JSONResponse({"cards": []})
        asked = AskRequest(documents=documents, subject=subject, reuse=True)
        return JSONResponse({"cards": await self._cards(asked, user, caller)})

    async def feedback(self, caller: Caller, body: Any) -> Response:
        try:
            answers = [
                cases_pb2.AnswerCardRequest(card=_text(one["card"]), feedback=feedback_of(one))
                for one in body["feedback"]
            ]
        except _SHAPE_ERRORS:
            raise errors.InputError("each of `feedback` needs a `card` and an `outcome`") from None
        if len(answers) > _MOST_ANSWERS:
            raise errors.TooLargeError(f"send feedback on {_MOST_ANSWERS} cards at most")
        for answer in answers:
            await self._site.call(answer, caller)
        return JSONResponse({})

    def handler(
        self, work: Callable[[Caller, Any], Awaitable[Response]]
    ) -> Callable[[Request], Awaitable[Response]]:
        async def handle(request: Request) -> Response:
            caller = await self._caller_of(request)
            with self._site.place_for(request, caller):
                try:
                    body = orjson.loads(await limited(request).body())
                except orjson.JSONDecodeError:
                    raise errors.InputError("the request is not JSON") from None
                return await work(caller, body)

        return handle

    async def _caller_of(self, request: Request) -> Caller:
        entrance, endpoint = self._site.entrance, self._site.url + request.url.path
        with entrance.counting_strangers():
            caller = await self._clients.caller_of(request.headers, endpoint)
        return caller or await entrance.identify(
            {"authorization": request.headers.get("authorization", "")}
        )

    async def _has_findings(self, request: InspectRequest, caller: Caller) -> bool:
        """Most charts have none, and nothing of those is stored."""
        try:
            case = (await self._site.call(request, caller)).case
        except errors.NoPatientDataError:
            return False
        # An amended report that has lost its findings supersedes the opinion on them.
        amended = any(report.status in AMENDED for report in case.reports)
        found = any(variant.status == VARIANT_STATUS_PRESENT for variant in case.variants)
        return amended or found or bool(case.diagnoses and case.expression.genes)

    async def _cards(self, asked: AskRequest, user: str, caller: Caller) -> list[dict[str, Any]]:
        opinion = (await self._site.call(asked, caller)).opinion
        if not is_worth_a_card(opinion):
            return []
        offered = await self._site.call(
            cases_pb2.OfferCardRequest(id=opinion.id, user=user), caller
        )
        return [card_of(opinion, offered.card, self._site.url)] if offered.card else []


def _text(value: Any) -> str:
    if not (isinstance(value, str) and value.strip()):
        raise TypeError
    return value.strip()


def _is_whole(prefetch: dict[str, Any], kind: str) -> bool:
    """Null means that there is none. An error or a first page does not."""
    if kind not in prefetch or prefetch[kind] is None:
        return kind in prefetch
    found = prefetch[kind]
    resources = [found, *(entry.get("resource") or {} for entry in found.get("entry") or ())]
    count = sum(resource.get("resourceType") == kind for resource in resources)
    return (
        found["resourceType"] in ("Bundle", kind)
        and not any(map(is_incomplete, resources))
        and not any(
            link.get("relation") == "next"
            for link in found.get("link") or ()
            if found["resourceType"] == "Bundle"
        )
        and count >= (found.get("total") or 0)
    )
