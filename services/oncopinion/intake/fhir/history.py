"""Resources that a later version, a correction or a replacement has superseded."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

from oncopinion.intake.fhir.elements import as_list, codes, extensions, identifier_key
from oncopinion.intake.fhir.record import Record, Resource

# `amended` and `appended` may only add to a report, so they replace none but an unfinished one.
_MATURITY = {
    "partial": 0,
    "preliminary": 0,
    "final": 1,
    "amended": 1,
    "appended": 1,
    "corrected": 2,
}


def supersede(record: Record) -> None:
    superseded = {old for copies in record.copies() for old in _earlier_versions(record, copies)}
    for kind in ("DiagnosticReport", "Observation"):
        for resource in record.by_type[kind]:
            if "extension" in resource.body and resource not in superseded:
                with record.reading(resource):
                    superseded.update(_replaced_by(record, resource))
    reports = [report for report in record.by_type["DiagnosticReport"] if report not in superseded]
    superseded.update(_earlier_issues(record, reports))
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
            server = copy.url.partition(f"/{copy.type}/")[0] if copy.url.startswith("http") else ""
            source = server, str(meta.get("source")), str(copy.body.get("subject"))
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
        if old and old is not resource and resource.status in _MATURITY:
            yield old


def _earlier_issues(record: Record, reports: list[Resource]) -> Iterator[Resource]:
    """Issues of one report have the same identifier and test."""
    issues = defaultdict(list)
    for report in reports:
        if report.status in _MATURITY and "identifier" in report.body:
            with record.reading(report):
                issued = _instant(report.body.get("issued"))
                maturity = _MATURITY[report.status]
                rank = maturity, issued.timestamp() if issued and maturity == 2 else 0
                test = frozenset(codes(report.body.get("code")))
                for identifier in as_list(report.body["identifier"]):
                    if identifier.get("value"):
                        issues[identifier_key(identifier), test].append((rank, report))
    for same in issues.values():
        latest = max(rank for rank, _ in same)
        yield from (report for rank, report in same if rank < latest)
