"""Resources that a later version, a correction or a replacement has superseded."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from oncopinion.intake.fhir.elements import (
    SHAPE_ERRORS,
    as_list,
    codes,
    components,
    extensions,
    identifier_key,
)
from oncopinion.intake.fhir.genes import read_genes
from oncopinion.intake.fhir.record import Record, Resource, server_of

_UNFINISHED, _RETRACTING = ("partial", "preliminary"), ("corrected", "entered-in-error")
# `amended` and `appended` may only add to a report, so they replace none but an unfinished one.
_FINISHED = ("final", "amended", "appended", "corrected")


def supersede(record: Record) -> None:
    superseded = {old for copies in record.copies() for old in _earlier_versions(record, copies)}
    if record.deleted:
        superseded |= {
            r for own in record.by_type.values() for r in own if r.name in record.deleted
        }
    for kind in ("DiagnosticReport", "Observation"):
        current = [resource for resource in record.by_type[kind] if resource not in superseded]
        for resource in current:
            if "extension" in resource.body:
                with record.reading(resource):
                    superseded.update(_replaced_by(record, resource))
        for issues in _by_identifier(record, current):
            superseded.update(_earlier_issues(issues))
    for resource in superseded:
        resource.superseded = True
    record.forget({r for r in superseded if r.type not in ("DiagnosticReport", "Observation")})


def _instant(text: object) -> datetime | None:
    with suppress(ValueError):
        moment = datetime.fromisoformat(str(text))
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None


def _earlier_versions(record: Record, copies: list[Resource]) -> Iterator[Resource]:
    """Different systems can use one id for different things, so versions share their source."""
    numbered, dated = defaultdict(list), defaultdict(list)
    for copy in copies:
        with record.reading(copy):
            meta = copy.body.get("meta") or {}
            # After the `#`, some servers name the request that wrote the version.
            server = server_of(copy.url)
            source = server, str(meta.get("source") or "").partition("#")[0]
            # Two Patients with one id are checked to be one person, whatever their versions.
            if copy.type == "Patient" and not server:
                continue
            if (number := str(meta.get("versionId"))).isdecimal():
                numbered[source].append((float(number), copy))
            elif updated := _instant(meta.get("lastUpdated")):
                dated[source].append((updated.timestamp(), copy))
    for versions in (*numbered.values(), *dated.values()):
        latest = max(rank for rank, _ in versions)
        yield from (copy for rank, copy in versions if rank < latest)


def _replaced_by(record: Record, resource: Resource) -> Iterator[Resource]:
    for link in extensions(resource.body, "replaces"):
        old = record.resolve(resource, link.get("valueReference", {}), resource.type)
        if old and old is not resource and resource.status in _FINISHED:
            yield old


def _by_identifier(record: Record, resources: list[Resource]) -> Iterator[list[Resource]]:
    """Issues of one report or result have the same identifier and test."""
    issues = defaultdict(list)
    for resource in resources:
        if "identifier" in resource.body:
            with record.reading(resource, genomic=False):
                test = frozenset(codes(resource.body.get("code")))
                for identifier in as_list(resource.body["identifier"]):
                    if identifier.get("value"):
                        issues[identifier_key(identifier), test].append(resource)
    for same in issues.values():
        # Many laboratories give all of a report's results its accession number.
        if same[0].type != "Observation" or (len(same) == 2 and _gene(same[0]) == _gene(same[1])):
            yield same


def _gene(observation: Resource) -> object:
    with suppress(*SHAPE_ERRORS):
        return [read_genes(one) for one in components(observation.body).get("48018-6", ())]
    return None


def _earlier_issues(issues: list[Resource]) -> Iterator[Resource]:
    """A correction or a retraction replaces all but what was issued after it."""
    issued = {one: _instant(one.body.get("issued")) for one in issues}
    retracting = [one for one in issues if one.status in _RETRACTING]
    latest = max(filter(None, map(issued.get, retracting)), default=None)
    finished = any(one.status in _FINISHED for one in issues)
    corrected = any(one.status == "corrected" for one in issues)
    for one in issues:
        moment = issued[one]
        if moment and latest:
            replaced = moment < latest or (moment == latest and one.status not in _RETRACTING)
        else:
            # With no dates, a final report may be what took a retracted one's place.
            replaced = one.status == "final" and corrected
        if one.status != "entered-in-error" and (
            replaced or (finished and one.status in _UNFINISHED)
        ):
            yield one
