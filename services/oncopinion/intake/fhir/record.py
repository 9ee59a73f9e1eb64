"""The resources of a submission, with references between them resolved."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import unquote

from oncopinion.intake.fhir.elements import (
    SHAPE_ERRORS,
    Json,
    as_list,
    codes,
    identifier_key,
)
from oncopinion.intake.fhir.parsing import parse
from oncopinion.intake.fhir.releases import require_r4
from oncopinion.intake.formats import Source
from oncopinion.platform.errors import MalformedDocumentError, TooLargeError
from oncopinion.v1 import case_pb2 as pb

MAX_RESOURCES = 500_000
_ONE_RESOURCE = {"json": b'"resourceType"', "xml": b"<resource>"}
GENETICS_EXTENSION = "observation-genetics"


@dataclass(slots=True, eq=False)
class Resource:
    type: str
    body: Json
    document: str
    url: str
    container: "Resource | None" = None
    contained: dict[str, "Resource"] = field(default_factory=dict)
    superseded: bool = False
    after: "Resource | None" = None  # The one before it in its container.

    @property
    def status(self) -> str:
        if self.superseded:
            return "superseded"
        # FHIR forbids using a resource whose modifier is not understood.
        if "modifierExtension" in self.body:
            return "qualified by a modifier extension"
        return str(self.body.get("status")).strip().lower()

    @property
    def name(self) -> str:
        return f"{self.type}/{self.body.get('id') or '(no id)'}"


class Record:
    def __init__(self, sources: Sequence[Source]) -> None:
        self.notes: list[pb.Note] = []
        self.lost_observation = False
        self.by_type: defaultdict[str, list[Resource]] = defaultdict(list)
        self._observations: defaultdict[str, list[Resource]] = defaultdict(list)
        self._by_url: defaultdict[str, list[Resource]] = defaultdict(list)
        self._by_identifier: dict[str, dict[str, Resource]] = {}
        self._resolved: dict[tuple[str, str, str], Resource | None] = {}
        self.deleted: set[tuple[str, str]] = set()  # By server and name.
        self._count = 0
        # Counted first, since parsing millions would take seconds and gigabytes.
        _check_count(
            sum(
                s.content.count(_ONE_RESOURCE[s.format])
                for s in sources
                if len(s.content) > MAX_RESOURCES * 10
            )
        )
        for source in sources:
            self._add(parse(source), source.name)

    def observations(self, *wanted: str) -> list[Resource]:
        return list(dict.fromkeys(r for code in wanted for r in self._observations.get(code, ())))

    def copies(self) -> list[list[Resource]]:
        """The resources that share a type and an id."""
        return [same for url, same in self._by_url.items() if len(same) > 1 and url == same[0].name]

    def forget(self, resources: set[Resource]) -> None:
        for index in (self.by_type, self._observations, self._by_url) if resources else ():
            for listed in index.values():
                listed[:] = [resource for resource in listed if resource not in resources]
        self._by_identifier.clear()
        self._resolved.clear()

    def note(self, kind: pb.NoteKind.ValueType, resource: Resource | None, message: str) -> None:
        self.notes.append(
            pb.Note(kind=kind, source=resource.name if resource else "", message=message)
        )

    @contextmanager
    def reading(self, resource: Resource, *, genomic: bool = True) -> Iterator[None]:
        """Leave out a resource of the wrong shape, with a note, and carry on."""
        try:
            yield
        except SHAPE_ERRORS:
            self.leave_out(resource, genomic=genomic)

    def leave_out(self, resource: Resource, *, genomic: bool = True) -> None:
        self.lost_observation |= genomic and resource.type == "Observation"
        self.note(pb.NOTE_KIND_LEFT_OUT, resource, "not valid FHIR R4: it could not be read")

    def resolve(self, source: Resource, reference: Json, target: str) -> Resource | None:
        """The resource of type `target` that is meant. The source's own document comes first."""
        url, identifier = reference.get("reference") or "", named_identifier(reference)
        if not url or "?" in url:
            return self._identified(target).get(identifier_key(identifier)) if identifier else None
        if url.startswith("#"):
            found = (source.container or source).contained.get(url[1:])
            return found if found and found.type == target else None
        key = url, target, source.document
        if key not in self._resolved:
            self._resolved[key] = self._find(*key)
        return self._resolved[key]

    def _find(self, url: str, target: str, document: str) -> Resource | None:
        """An id on one server says nothing of that id on another."""
        server, found = server_of(url), self._by_url.get(url)
        if not found:
            by_id = self._by_url.get(relative_url(url), ())
            found = [one for one in by_id if not server or server_of(one.url) in ("", server)]
        return max(
            (one for one in found if one.type == target),
            key=lambda one: (not one.superseded, one.document == document),
            default=None,
        )

    def follow(self, source: Resource, element: str, target: str) -> list[Resource]:
        found = (self.resolve(source, link, target) for link in as_list(source.body.get(element)))
        return [resource for resource in found if resource]

    def _identified(self, target: str) -> dict[str, Resource]:
        if target not in self._by_identifier:
            self._by_identifier[target] = {
                identifier_key(identifier): resource
                for resource in self.by_type[target]
                for identifier in as_list(resource.body.get("identifier"))
            }
        return self._by_identifier[target]

    def _add(self, roots: list[Json], document: str) -> None:
        pending: list[tuple[Json, str | None, Resource | None]] = [
            (root, None, None) for root in roots
        ]
        added: list[Resource] = []
        # The list grows as Bundles are opened, so nesting costs no recursion.
        for body, url, container in pending:
            kind = body.get("resourceType") if isinstance(body, dict) else None
            if not isinstance(kind, str):
                self.note(pb.NOTE_KIND_LEFT_OUT, None, "an entry is not a FHIR resource")
                continue
            resource = Resource(kind, body, document, str(url or ""), container)
            self.by_type[kind].append(resource)
            if container and added[-1].container is container:
                resource.after = added[-1]
            added.append(resource)
            try:
                self._index(resource)
                if kind in ("Bundle", "Parameters") or "contained" in body:
                    pending += _inner_resources(resource)
                    self.deleted.update(_deletions(body))
            except SHAPE_ERRORS:
                if kind in ("Bundle", "Parameters"):
                    raise MalformedDocumentError(
                        f"{document} is not valid FHIR: its entries are not a list of objects"
                    ) from None
                self.leave_out(resource)
            _check_count(self._count + len(pending))
        self._count += len(pending)
        require_r4(added)

    def _index(self, resource: Resource) -> None:
        if own_id := resource.body.get("id"):
            if resource.container:
                resource.container.contained[str(own_id)] = resource
            else:
                self._by_url[resource.name].append(resource)
        if (url := resource.url) and url != resource.name:
            self._by_url[url].append(resource)
            if not own_id:
                self._by_url[relative_url(url)].append(resource)
        if resource.type == "Observation":
            for code in codes(resource.body.get("code")):
                self._observations[code].append(resource)
            for extension in resource.body.get("extension") or ():
                if extension.get("url", "").endswith(f"{GENETICS_EXTENSION}Gene"):
                    self._observations[GENETICS_EXTENSION].append(resource)


def _check_count(resources: int) -> None:
    if resources > MAX_RESOURCES:
        raise TooLargeError(f"the documents hold over {MAX_RESOURCES:,} resources")


def relative_url(url: str) -> str:
    """`https://host/fhir/Patient/1/_history/2` as `Patient/1`."""
    return "/".join(url.partition("/_history/")[0].split("/")[-2:])


def server_of(url: str) -> str:
    """Empty unless the address is absolute. The scheme does not tell two servers apart."""
    scheme, _, rest = url.partition("/_history/")[0].partition("://")
    return (
        re.sub(r":(443|80)\b", "", rest.rsplit("/", 2)[0].lower(), count=1)
        if scheme in ("http", "https")
        else ""
    )


def named_identifier(reference: Json) -> Json | None:
    """That of a logical reference, or of a conditional one: `Patient?identifier=system|value`."""
    if "?" in (url := reference.get("reference") or ""):
        token = unquote(url.partition("?identifier=")[2])
        system, _, value = token.rpartition("|")
        return {"value": value} | ({"system": system} if system else {}) if value else None
    identifier: Json | None = reference.get("identifier")
    return identifier


def _deletions(bundle: Json) -> Iterator[tuple[str, str]]:
    """A history is newest first, so a resource that stands above its deletion was put back."""
    standing = set()
    for entry in bundle.get("entry") or () if bundle.get("type") == "history" else ():
        request = entry.get("request") or {}
        name = relative_url(request.get("url") or entry.get("fullUrl") or "")
        if request.get("method") == "DELETE" and name not in standing:
            yield from {(server, name) for server in ("", server_of(entry.get("fullUrl") or ""))}
        standing.add(name)


def _inner_resources(resource: Resource) -> list[tuple[Json, str | None, Resource | None]]:
    body = resource.body
    if resource.type not in ("Bundle", "Parameters"):
        return [(inner, None, resource) for inner in body["contained"]]
    entries = list(body.get("entry") or body.get("parameter") or ())
    for entry in entries:
        entries += entry.get("part", ())
    return [(e["resource"], e.get("fullUrl"), None) for e in entries if "resource" in e]
