"""One patient's record from the FHIR server: all of it, or an error."""

import re
from functools import partial
from http import HTTPStatus
from urllib.parse import parse_qsl, urljoin

import orjson
import requests

from oncopinion.intake.fhir.elements import SHAPE_ERRORS, Json, as_list, identifier_key
from oncopinion.intake.remote.http import Server
from oncopinion.platform.errors import InputError, NotFoundError, RemoteError
from oncopinion.platform.fhir import is_incomplete
from oncopinion.platform.sections import FhirSettings

_HEADERS = {"Accept": "application/fhir+json", "Prefer": "handling=strict"}
# FHIR allows 64 characters, and some servers use more.
_ID = re.compile(r"(?!\.+$)[A-Za-z0-9._-]{1,256}")
_PAGE_SIZE, _MAX_PAGES = "500", 5000


def fetch_record(settings: FhirSettings, patient: str) -> bytes:
    """As one Bundle. Whose resources they are is checked when it is read."""
    with Server("the FHIR server", settings) as server:
        if settings.smart:
            from oncopinion.intake.remote.smart import authorization

            server.authorize = partial(authorization, settings, settings.smart)
        try:
            person = _by_identifier(server, patient) if "|" in patient else _by_id(server, patient)
            found: dict[tuple[str, str], Json] = {}
            for search in settings.searches:
                kind, _, query = search.partition("?")
                found |= _search(
                    server, kind, [("patient", f"Patient/{person['id']}"), *parse_qsl(query)]
                )
            # Behind a gateway, the server knows itself by another address than the settings do.
            own = (str(entry.get("fullUrl", "")).rsplit("/", 2)[0] for entry in found.values())
            base = next((one for one in own if one.startswith("http")), server.base)
            found["Patient", person["id"]] = {
                "fullUrl": f"{base}/Patient/{person['id']}",
                "resource": person,
            }
        except SHAPE_ERRORS:
            raise RemoteError("the FHIR server's answer is not valid FHIR R4") from None
    return orjson.dumps(
        {"resourceType": "Bundle", "type": "collection", "entry": [*found.values()]}
    )


def _by_id(server: Server, patient: str) -> Json:
    name = patient.removeprefix("Patient/")
    if not _ID.fullmatch(name):
        raise InputError("to fetch a record, name the patient by a FHIR id or as `system|value`")
    response = server.send(f"{server.base}/Patient/{name}", _HEADERS)
    if response.status_code in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
        raise NotFoundError("the FHIR server has no Patient with that id")
    person: Json = server.json(response)
    if (person["resourceType"], person["id"]) != ("Patient", name):
        raise RemoteError("the FHIR server returned another patient than was asked for")
    return _unless_merged(person)


def _by_identifier(server: Server, patient: str) -> Json:
    system, _, value = patient.partition("|")
    if not value:
        raise InputError("the patient's identifier has no value after the bar")
    token = "|".join(re.sub(r"([\\|,$])", r"\\\1", part) for part in (system, value))
    found = [e["resource"] for e in _search(server, "Patient", [("identifier", token)]).values()]
    if any(patient not in map(identifier_key, as_list(one.get("identifier"))) for one in found):
        raise RemoteError("the FHIR server returned another patient than was asked for")
    if not found:
        raise NotFoundError("the FHIR server has no Patient with that identifier")
    if len(found) > 1 or not _ID.fullmatch(found[0]["id"]):
        raise RemoteError("the FHIR server has no single Patient with that identifier; give the id")
    return _unless_merged(found[0])


def _unless_merged(person: Json) -> Json:
    if any(link.get("type") == "replaced-by" for link in person.get("link", ())):
        raise InputError(
            "that Patient was merged into another, which holds the record; name that one"
        )
    return person


def _search(server: Server, kind: str, query: list[tuple[str, str]]) -> dict[tuple[str, str], Json]:
    """The entries, by type and id."""
    size = [] if "_count" in dict(query) else [("_count", _PAGE_SIZE)]
    url = str(requests.Request("GET", f"{server.base}/{kind}", params=query + size).prepare().url)
    found: dict[tuple[str, str], Json] = {}
    totals, visited = [0], set[str]()
    while url:
        if url in visited or len(visited) >= _MAX_PAGES:
            raise RemoteError(f"the FHIR server's pages of {kind} have no end")
        visited.add(url)
        page = server.json(server.send(url, _HEADERS))
        entries = page.get("entry", ())
        resources = [page, *(entry["resource"] for entry in entries)]
        if page["resourceType"] != "Bundle" or any(map(is_incomplete, resources)):
            raise RemoteError(f"the FHIR server's search for {kind} failed or was cut in part")
        for entry in entries:
            if (resource := entry["resource"])["resourceType"] != "OperationOutcome":
                found[resource["resourceType"], resource["id"]] = entry
        totals.append(int(page.get("total", 0)))
        following = [link["url"] for link in page.get("link", ()) if link["relation"] == "next"]
        url = urljoin(url, following[0]) if following else ""
    if sum(key[0] == kind for key in found) < max(totals):
        raise RemoteError(f"the FHIR server sent fewer of {kind} than it says that it has")
    return found
