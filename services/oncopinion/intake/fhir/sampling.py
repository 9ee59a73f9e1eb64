"""Chooses one sampling's results. Findings of different tumors or years are never pooled."""

from collections import Counter
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from oncopinion.intake.fhir.record import Record, Resource
from oncopinion.intake.fhir.specimens import Material
from oncopinion.v1 import case_pb2 as pb

# The parts of one work-up, such as its DNA and RNA reports, are issued within this many days.
_WORK_UP_DAYS = 90


class Result(NamedTuple):
    resource: Resource
    report: Resource | None
    material: Material
    date: str
    variants: Sequence[pb.Variant] = ()
    region: pb.StudiedRegion | None = None
    markers: Sequence[pb.Characteristic] = ()
    is_expression: bool = False

    @property
    def weight(self) -> int:
        """2 for a somatic finding, 1 for a somatic negative, 0 for the rest."""
        somatic = [v for v in self.variants if v.origin != pb.VARIANT_ORIGIN_GERMLINE]
        return bool(somatic) + any(v.status == pb.VARIANT_STATUS_PRESENT for v in somatic)


def choose_sampling(record: Record, results: Sequence[Result]) -> tuple[Material, list[Result]]:
    """Of the samplings that have findings: tumor before anything else, then the latest."""
    counts = Counter(result.material for result in results)
    lead = max(
        results,
        key=lambda r: (
            r.weight,
            bool(r.variants or r.region),
            r.material.preference,
            r.material.date or r.date,
            counts[r.material],
            r.material.id,
        ),
    )
    kept = []
    apart: Counter[tuple[Resource | None, str]] = Counter()
    for result in results:
        if _belongs_with(result, lead):
            kept.append(result)
        elif result.weight or not result.variants:
            apart[result.material.resource or result.report, result.date] += 1
    used = " of ".join(filter(None, (lead.material.id or "that", lead.material.date or lead.date)))
    for (source, day), count in apart.items():
        dated = f", dated {day}" if day else ""
        message = f"{count} result(s) of another specimen or time{dated}; the case uses {used}"
        record.note(pb.NOTE_KIND_LEFT_OUT, source, message)
    return lead.material, kept


def _belongs_with(result: Result, lead: Result) -> bool:
    together = result.report is not None and result.report is lead.report
    if not lead.material.is_same_sampling(result.material, reported_together=together):
        return False
    if together or (lead.material.date and result.material.date):
        return True
    if result.material.kind != lead.material.kind and pb.SPECIMEN_KIND_TUMOR not in (
        result.material.kind,
        lead.material.kind,
    ):
        return False
    return _days_between(result.date, lead.date) <= _WORK_UP_DAYS


def _days_between(*dates: str) -> int:
    """FHIR dates may stop at the year or the month. A missing or invalid one is no evidence."""
    try:
        first, second = (date.fromisoformat(f"{text}-01-01"[:10]) for text in dates)
    except ValueError:
        return 0
    return abs((first - second).days)
