"""The resources of a submission, with references between them resolved."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from oncopinion.intake.fhir.elements import (
    SHAPE_ERRORS,
    Json,
    as_list,
    codes,
    identifier_key,
    words,
)
from oncopinion.intake.fhir.parsing import parse
from oncopinion.intake.fhir.releases import require_r4
from oncopinion.intake.formats import Source
from oncopinion.platform.errors import MalformedDocumentError, TooLargeError
from oncopinion.v1 import case_pb2 as pb

MAX_RESOURCES = 500_000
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
        self._count = 0
        for source in sources:
            self._add(parse(source), source.name)

    def observations(self, *wanted: str) -> list[Resource]:
        return list(dict.fromkeys(r for code in wanted for r in self._observations.get(code, ())))

    @staticmethod
    def text_key(concept: Json | None) -> str:
        """Stands for the code of a concept that has none."""
        return "text:" + re.sub(r"\(.*|[^a-z0-9]", "", "".join(words(concept)[:1]).lower())

    def copies(self) -> list[list[Resource]]:
        """The resources that share a type and an id."""
        return [same for url, same in self._by_url.items() if len(same) > 1 and url == same[0].name]

    def forget(self, resources: set[Resource]) -> None:
        for index in (self.by_type, self._observations, self._by_url) if resources else ():
            for listed in index.values():
                listed[:] = [resource for resource in listed if resource not in resources]
        self._by_identifier.clear()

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
            self._leave_out(resource, genomic=genomic)

    def _leave_out(self, resource: Resource, *, genomic: bool = True) -> None:
        self.lost_observation |= genomic and resource.type == "Observation"
        self.note(pb.NOTE_KIND_LEFT_OUT, resource, "not valid FHIR R4: it could not be read")

    def resolve(self, source: Resource, reference: Json, target: str) -> Resource | None:
        """The resource of type `target` that is meant. The source's own document comes first."""
        url = reference.get("reference")
        if not url:
            identifier = reference.get("identifier")
            return self._identified(target).get(identifier_key(identifier)) if identifier else None
        if url.startswith("#"):
            owner = source.container or source
            found = [owner.contained[url[1:]]] if url[1:] in owner.contained else []
        else:
            found = self._by_url.get(url) or self._by_url.get(relative_url(url)) or []
        best = None
        for resource in found:
            if resource.type == target:
                if resource.document == source.document and not resource.superseded:
                    return resource
                best = resource if not best or best.superseded else best
        return best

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
            except SHAPE_ERRORS:
                if kind in ("Bundle", "Parameters"):
                    raise MalformedDocumentError(
                        f"{document} is not valid FHIR: its entries are not a list of objects"
                    ) from None
                self._leave_out(resource)
            if self._count + len(pending) > MAX_RESOURCES:
                raise TooLargeError(f"the documents hold over {MAX_RESOURCES:,} resources")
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
            concept = resource.body.get("code")
            for code in codes(concept) or [self.text_key(concept)]:
                self._observations[code].append(resource)
            for extension in resource.body.get("extension") or ():
                if extension.get("url", "").endswith(f"{GENETICS_EXTENSION}Gene"):
                    self._observations[GENETICS_EXTENSION].append(resource)


def relative_url(url: str) -> str:
    """`https://host/fhir/Patient/1/_history/2` as `Patient/1`."""
    return "/".join(url.partition("/_history/")[0].split("/")[-2:])


def _inner_resources(resource: Resource) -> list[tuple[Json, str | None, Resource | None]]:
    body = resource.body
    if resource.type not in ("Bundle", "Parameters"):
        return [(inner, None, resource) for inner in body["contained"]]
    entries = list(body.get("entry") or body.get("parameter") or ())
    for entry in entries:
        entries += entry.get("part", ())
    return [(e["resource"], e.get("fullUrl"), None) for e in entries if "resource" in e]
