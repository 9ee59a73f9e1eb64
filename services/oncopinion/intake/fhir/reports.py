"""Which report each genomic result belongs to, and whether it still stands."""

from collections import defaultdict
from contextlib import suppress

import orjson

from oncopinion.intake.fhir.elements import SHAPE_ERRORS, as_list, codes, extensions
from oncopinion.intake.fhir.record import Record, Resource, relative_url
from oncopinion.v1 import case_pb2 as pb

GENOMIC_REPORTS = ("51969-4", "81247-9")
_GENOMIC = {*GENOMIC_REPORTS, "69548-6", "53041-0"}
_OTHER_PEOPLE = ("RelatedPerson/", "FamilyMemberHistory/", "Patient/")
_WITHDRAWN = {
    *("entered-in-error", "cancelled", "canceled", "registered", "not-done", "revoked"),
    *("superseded", "qualified by a modifier extension"),
}
_UNCONFIRMED = ("preliminary", "partial", "unknown")
_MAX_PANELS = 8


def is_withdrawn(resource: Resource) -> bool:
    return resource.status in _WITHDRAWN


def own_date(resource: Resource) -> str:
    body = resource.body
    date = body.get("effectiveDateTime") or body.get("effectivePeriod", {}).get("start")
    return str(date or body.get("issued") or "")[:10]


def _is_about_another(record: Record, result: Resource) -> bool:
    with suppress(*SHAPE_ERRORS):
        own = relative_url((result.body.get("subject") or {}).get("reference", ""))
        for focus in as_list(result.body["focus"]):
            # Every Patient that was sent is checked to be this one.
            name = relative_url(focus.get("reference", ""))
            is_other = name.startswith(_OTHER_PEOPLE) and name != own
            if record.resolve(result, focus, "RelatedPerson") or (
                is_other and not record.resolve(result, focus, "Patient")
            ):
                return True
    return False


def _version_key(resource: Resource) -> tuple[str, bytes]:
    """Documents from different systems can use one id for different things."""
    return resource.name, orjson.dumps([resource.body.get(name) for name in ("code", "component")])


class Reports:
    def __init__(self, record: Record) -> None:
        self._record = record
        self._holding: defaultdict[Resource, list[Resource]] = defaultdict(list)
        for report in record.by_type["DiagnosticReport"]:
            with record.reading(report):
                for result in (results := self._results(report)):
                    self._holding[result].append(report)
                self._require_all(report, "result", results)
        self._flagged: set[Resource] = set()
        self._withdrawn = {
            _version_key(resource): resource.status
            for kind in ("Observation", "DiagnosticReport", "Procedure")
            for resource in record.by_type[kind]
            if is_withdrawn(resource)
            and resource.body.get("id")
            and not (resource.container or resource.superseded)
        }
        self._withdrawn_names = {name for name, _ in self._withdrawn}
        self._panels: dict[Resource, Resource] = {}
        for panel in record.by_type["Observation"]:
            if "hasMember" in panel.body:
                with record.reading(panel):
                    members = record.follow(panel, "hasMember", "Observation")
                    for member in members:
                        if member not in self._panels or not is_withdrawn(panel):
                            self._panels[member] = panel
                    self._require_all(panel, "hasMember", members)
        orders = [order for order in record.by_type["ServiceRequest"] if not is_withdrawn(order)]
        # An order with a specimen of its own, and no link from the results, is for another test.
        self._lone_order = orders if len(orders) == 1 and "specimen" not in orders[0].body else []
        self._orders: dict[Resource, list[Resource]] = {}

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
        if (panel := self._panels.get(result)) and is_withdrawn(panel):
            self._record.note(
                pb.NOTE_KIND_LEFT_OUT, result, f"its panel's status is {panel.status}"
            )
            return False
        if "focus" in result.body and _is_about_another(self._record, result):
            self._record.note(pb.NOTE_KIND_LEFT_OUT, result, "its focus is another person")
            return False
        for resource in (result, report):
            if resource and resource.status in _UNCONFIRMED and resource not in self._flagged:
                self._flagged.add(resource)
                self._record.note(
                    pb.NOTE_KIND_CAUTION, resource, f"its status is {resource.status}"
                )
        return True

    def around(self, result: Resource) -> list[Resource]:
        """The result's panels, report and orders, nearest first."""
        holders = [result]
        while (panel := self._panels.get(holders[-1])) and len(holders) < _MAX_PANELS:
            holders.append(panel)
        holders += filter(None, [self.report_of(result)])
        orders = [order for holder in holders for order in self._orders_of(holder)]
        return holders[1:] + (orders or self._lone_order)

    def without_results(self) -> list[Resource]:
        """The reports and orders that a laboratory's file, sent alongside, is taken to answer."""
        reports = [
            report
            for report in self._record.by_type["DiagnosticReport"]
            if not is_withdrawn(report) and {*codes(report.body.get("code"))} & {*GENOMIC_REPORTS}
        ]
        orders = [order for report in reports for order in self._orders_of(report)]
        return reports + (orders or self._lone_order)

    def date_of(self, result: Resource) -> str:
        """That of its report first, since the results of one report are of one work-up."""
        report = self.report_of(result)
        return (own_date(report) if report else "") or own_date(result)

    def _require_all(self, holder: Resource, element: str, held: list[Resource]) -> None:
        """A genomic result that was not sent may be the finding in a gene that looks normal."""
        links = [link for link in as_list(holder.body.get(element)) if link.get("reference")]
        missing = sum(not self._record.resolve(holder, link, "Observation") for link in links)
        if not missing or is_withdrawn(holder):
            return
        tests = {code for one in (holder, *held) for code in codes(one.body.get("code"))}
        if holder in self._holding:
            tests.update(codes(self._holding[holder][0].body.get("code")))
        if not tests.isdisjoint(_GENOMIC):
            self._record.lost_observation = True
            message = f"{missing} of its results are not among the documents"
            self._record.note(pb.NOTE_KIND_CAUTION, holder, message)

    def _orders_of(self, holder: Resource) -> list[Resource]:
        if holder not in self._orders:
            orders = self._record.follow(holder, "basedOn", "ServiceRequest")
            self._orders[holder] = [order for order in orders if not is_withdrawn(order)]
        return self._orders[holder]

    def _withdrawal(self, resource: Resource) -> str | None:
        """A withdrawn copy of a resource withdraws its other copies too."""
        if is_withdrawn(resource):
            return resource.status
        if resource.container or resource.name not in self._withdrawn_names:
            return None
        return self._withdrawn.get(_version_key(resource))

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
