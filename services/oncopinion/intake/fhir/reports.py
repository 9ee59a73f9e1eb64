"""Which report each genomic result belongs to, and whether it still stands."""

from collections import defaultdict

from oncopinion.intake.fhir.elements import extensions
from oncopinion.intake.fhir.record import Record, Resource
from oncopinion.v1 import case_pb2 as pb

_WITHDRAWN = ("entered-in-error", "cancelled", "registered", "not-done", "revoked")
_UNCONFIRMED = ("preliminary", "partial", "unknown")


def status_of(resource: Resource) -> str:
    return str(resource.body.get("status")).strip().lower()


def is_withdrawn(resource: Resource) -> bool:
    return status_of(resource) in _WITHDRAWN


class Reports:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._holding: defaultdict[Resource, list[Resource]] = defaultdict(list)
        for report in record.by_type["DiagnosticReport"]:
            with record.reading(report):
                for result in self._results(report):
                    self._holding[result].append(report)
        self._flagged: set[Resource] = set()
        self._withdrawn = {
            resource.name: status_of(resource)
            for kind in ("Observation", "DiagnosticReport", "Procedure")
            for resource in record.by_type[kind]
            if is_withdrawn(resource) and resource.body.get("id") and not resource.container
        }

    def report_of(self, result: Resource) -> Resource | None:
        return next((r for r in self._holding.get(result, ()) if not self._withdrawal(r)), None)

    def stands(self, result: Resource) -> bool:
        """False, with a note, for a result that was withdrawn or whose every report was."""
        report = self.report_of(result)
        if status := self._withdrawal(result):
            self._record.note(pb.NOTE_KIND_LEFT_OUT, result, f"its status is {status}")
            return False
        if result in self._holding and not report:
            status = self._withdrawal(self._holding[result][0])
            self._record.note(pb.NOTE_KIND_LEFT_OUT, result, f"its report's status is {status}")
            return False
        for resource in (result, report):
            if resource and status_of(resource) in _UNCONFIRMED and resource not in self._flagged:
                self._flagged.add(resource)
                self._record.note(
                    pb.NOTE_KIND_CAUTION, resource, f"its status is {status_of(resource)}"
                )
        return True

    def orders_of(self, result: Resource) -> list[Resource]:
        report = self.report_of(result)
        sources = [result, report] if report else [result]
        orders = [o for s in sources for o in self._record.follow(s, "basedOn", "ServiceRequest")]
        return [order for order in dict.fromkeys(orders) if not is_withdrawn(order)]

    def _withdrawal(self, resource: Resource) -> str | None:
        """A withdrawn copy of a resource withdraws its other copies too."""
        if is_withdrawn(resource):
            return status_of(resource)
        return None if resource.container else self._withdrawn.get(resource.name)

    def _results(self, report: Resource) -> list[Resource]:
        record = self._record
        results = [*record.follow(report, "result", "Observation"), *report.contained.values()]
        for name in ("genomic-study", "genomic-study-reference"):
            for link in extensions(report.body, name):
                study = record.resolve(report, link.get("valueReference", {}), "Procedure")
                results += [study] if study else []
        seen = set(results)
        for result in results:
            members = record.follow(result, "hasMember", "Observation")
            for link in extensions(result.body, "genomic-study-analysis-ext"):
                analysis = record.resolve(result, link.get("valueReference", {}), "Procedure")
                members += [analysis] if analysis else []
            results += [member for member in members if member not in seen]
            seen.update(members)
        return list(dict.fromkeys(results))
