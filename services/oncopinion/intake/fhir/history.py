"""Resources that a later version, a correction or a replacement has superseded."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from oncopinion.intake.fhir.elements import (
    as_list,
    codes,
    components,
    extensions,
    identifier_key,
    value_terms,
)
from oncopinion.intake.fhir.genes import read_genes
from oncopinion.intake.fhir.record import Record, Resource, relative_url, server_of
from oncopinion.v1 import case_pb2 as pb

_UNFINISHED, _RETRACTING = ("partial", "preliminary"), ("corrected", "entered-in-error")
# `amended` and `appended` may only add to a report, so they replace none but an unfinished one.
_FINISHED = ("final", "amended", "appended", "corrected")
_CHANGES = "48005-3", "48004-6", "81290-9", "81252-9"


def supersede(record: Record) -> None:
    superseded = {old for copies in record.copies() for old in _earlier_versions(record, copies)}
    if record.deleted:
        superseded |= {
            r
            for own in record.by_type.values()
            for r in own
            if (server_of(r.url), r.name) in record.deleted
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


def issues_of(record: Record, reports: Iterable[Resource]) -> Iterator[pb.LabReport]:
    """What tells a later opinion on an amended issue that it is on the same report."""
    for report in reports:
        with record.reading(report, genomic=False):
            links = [one.get("valueReference", {}) for one in extensions(report.body, "replaces")]
            names = _names_of(report.body.get("identifier"), report.body.get("id") and report.name)
            for link in links:
                old = record.resolve(report, link, report.type)
                stated = old.body.get("identifier") if old else link.get("identifier")
                names += _names_of(stated, relative_url(link.get("reference", "")))
            meta = report.body.get("meta", {})
            moments = map(_instant, (report.body.get("issued"), meta.get("lastUpdated")))
            parts = [moment and int(moment.timestamp()) for moment in moments] + [
                meta.get("versionId")
            ]
            if names:
                yield pb.LabReport(
                    names=names,
                    status="corrected" if links and report.status == "final" else report.status,
                    order="".join(f"{part if str(part).isdecimal() else 0:0>14}" for part in parts),
                )


def _names_of(identifiers: Any, otherwise: str | None) -> list[str]:
    """An id is a last resort, since an export may give every report the same one."""
    keys = [identifier_key(one) for one in as_list(identifiers) if one.get("value")]
    return keys or ([otherwise] if otherwise else [])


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
    for source, versions in (*numbered.items(), *dated.items()):
        latest, newest = max(versions, key=lambda version: version[0])
        for rank, copy in versions:
            with record.reading(copy):
                # With no source named, another document may just have numbered its results alike.
                unrelated = (
                    not any(source)
                    and copy.document != newest.document
                    and _genes(newest) not in ([], _genes(copy))
                )
                if rank < latest and not unrelated:
                    yield copy


def _genes(resource: Resource) -> list[object]:
    return [read_genes(one) for one in components(resource.body).get("48018-6", ())]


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
                test = frozenset(codes(resource.body.get("code"))), _subject_matter(resource)
                for identifier in as_list(resource.body["identifier"]):
                    if identifier.get("value"):
                        issues[identifier_key(identifier), test].append(resource)
    return iter(issues.values())


def _subject_matter(resource: Resource) -> object:
    """Many laboratories give all of a report's results its accession number."""
    if resource.type != "Observation":
        return None
    body, fields = resource.body, components(resource.body)
    changes = [
        term for code in _CHANGES for one in fields.get(code, ()) for term in value_terms(one)
    ]
    # A correction may put another residue at a codon, but another codon is another variant.
    place = re.sub(r"(?<=\d)[A-Za-z*]+\)?$", "", changes[0]) if changes else ""
    if fields and not place:
        return resource
    return repr((_genes(resource), place, body.get("bodySite"), body.get("specimen")))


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
            replaced = moment < latest or (moment == latest and corrected and one.status == "final")
        else:
            # With no dates, a final report may be what took a retracted one's place.
            replaced = one.status == "final" and corrected
        if one.status != "entered-in-error" and (
            replaced or (finished and one.status in _UNFINISHED)
        ):
            yield one
