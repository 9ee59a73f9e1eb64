"""The specimen behind each result. Results of different specimens are never pooled."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from oncopinion.intake import vocabulary
from oncopinion.intake.fhir.elements import Json, as_list, codes, extensions, words
from oncopinion.intake.fhir.record import Record, Resource
from oncopinion.intake.fhir.reports import Reports, is_withdrawn
from oncopinion.v1 import case_pb2 as pb

_PREFERENCE = (
    pb.SPECIMEN_KIND_NORMAL,
    pb.SPECIMEN_KIND_BLOOD,
    pb.SPECIMEN_KIND_BONE_MARROW,
    pb.SPECIMEN_KIND_PLASMA,
    pb.SPECIMEN_KIND_UNSPECIFIED,
    pb.SPECIMEN_KIND_TUMOR,
)
_MAX_ANCESTORS = 8
_TISSUE = {"TISS", "119376003"}


@dataclass(frozen=True)
class Sampling:
    """One taking of material. DNA and RNA from one biopsy are the same sampling."""

    kind: pb.SpecimenKind.ValueType
    date: str
    site: str
    identity: str  # Set when date and site cannot tell two specimens apart.
    id: str = field(default="", compare=False)
    description: str = field(default="", compare=False)
    resource: Resource | None = field(default=None, compare=False)

    def specimen(self) -> pb.Specimen:
        return pb.Specimen(
            id=self.id, kind=self.kind, description=self.description, body_site=self.site
        )


class Samplings:
    def __init__(self, record: Record, reports: Reports) -> None:
        self._record = record
        self._reports = reports
        self._of_specimen: dict[Resource, Sampling] = {}
        # By report, or by result where it has an order of its own.
        self._sources: dict[Resource | None, list[Resource]] = {}
        self._shared: dict[Resource | None, Sampling | None] = {}

    def of(self, result: Resource) -> Sampling | None:
        """From the result's own link, or else from its report's, its order's or the documents'."""
        report = self._reports.report_of(result)
        key = result if "basedOn" in result.body else report
        if key not in self._sources:
            orders = self._reports.orders_of(result)
            self._sources[key] = [report, *orders] if report else orders
        links = as_list(result.body.get("specimen")) + [
            link["valueReference"]
            for link in extensions(result.body, "genomic-study-analysis-specimen")
        ]
        if own := self._linked(result, links):
            return _narrowed_by_test(self._best(own, result), self._sources[key])
        if key not in self._shared:
            found = self._around(report, self._sources[key])
            self._shared[key] = _narrowed_by_test(found, self._sources[key])
        return self._shared[key]

    def _around(self, report: Resource | None, sources: list[Resource]) -> Sampling | None:
        for source in sources:
            if linked := self._linked(source, as_list(source.body.get("specimen"))):
                return self._best(linked, source)
        date = date_of(report) if report else ""
        unnamed = Sampling(pb.SPECIMEN_KIND_UNSPECIFIED, date, "", "") if date else None
        if self._unclaimed and _narrowed_by_test(unnamed, sources) is unnamed:
            sampling = self._best([self._sampling(specimen) for specimen in self._unclaimed], None)
            self._record.note(
                pb.NOTE_KIND_ASSUMED, sampling.resource, "taken for results that name no specimen"
            )
            return sampling
        return unnamed

    @cached_property
    def _unclaimed(self) -> list[Resource]:
        record = self._record
        if not record.by_type["Specimen"]:
            return []
        claimed = set()
        for resource in (*record.by_type["Observation"], *record.by_type["DiagnosticReport"]):
            with record.reading(resource):
                claimed.update(record.follow(resource, "specimen", "Specimen"))
        return [s for s in record.by_type["Specimen"] if s not in claimed and not is_withdrawn(s)]

    def _best(self, samplings: list[Sampling], source: Resource | None) -> Sampling:
        """A report that lists tumor and blood is a tumor with its matched normal."""
        best = max(samplings, key=lambda s: (_PREFERENCE.index(s.kind), s.date))
        rivals = (pb.SPECIMEN_KIND_TUMOR, pb.SPECIMEN_KIND_PLASMA)
        if any(s != best and s.kind in rivals for s in samplings):
            self._record.note(
                pb.NOTE_KIND_CONFLICT,
                source,
                f"results do not say which of several specimens they are of; {best.id} is assumed",
            )
        return best

    def _linked(self, source: Resource, links: list[Json]) -> list[Sampling]:
        samplings = []
        for link in links:
            if specimen := self._record.resolve(source, link, "Specimen"):
                samplings.append(self._sampling(specimen))
            elif name := link.get("reference") or link.get("identifier", {}).get("value", ""):
                # The Specimen was not sent, but its name still tells it from others.
                samplings.append(_named_only(link, name))
            elif link.get("display"):
                samplings.append(_named_only(link, link["display"]))
        return samplings

    def _sampling(self, specimen: Resource) -> Sampling:
        if specimen not in self._of_specimen:
            lineage = [specimen]
            while len(lineage) < _MAX_ANCESTORS and (
                parents := self._record.follow(lineage[-1], "parent", "Specimen")
            ):
                lineage.append(parents[0])
            self._of_specimen[specimen] = _from_lineage(lineage)
        return self._of_specimen[specimen]


def _narrowed_by_test(sampling: Sampling | None, sources: list[Resource]) -> Sampling | None:
    """A test of circulating DNA is of plasma, even where no specimen says so."""
    if sampling and sampling.kind not in (pb.SPECIMEN_KIND_UNSPECIFIED, pb.SPECIMEN_KIND_BLOOD):
        return sampling
    for source in sources:
        test = words(source.body.get("code"))
        if vocabulary.SPECIMEN.find(test) == pb.SPECIMEN_KIND_PLASMA:
            known = sampling or Sampling(pb.SPECIMEN_KIND_UNSPECIFIED, "", "", "")
            return replace(known, kind=pb.SPECIMEN_KIND_PLASMA, description=test[0])
    return sampling


def _named_only(link: Json, name: str) -> Sampling:
    name, display = str(name), str(link.get("display", ""))
    kind = vocabulary.SPECIMEN.find([display]) or pb.SPECIMEN_KIND_UNSPECIFIED
    return Sampling(kind, "", "", name, id=name, description=display)


def _from_lineage(lineage: list[Resource]) -> Sampling:
    """A DNA extract is what its parent is."""
    specimen, origin = lineage[0], lineage[-1]
    kind = next(filter(None, map(_kind, lineage)), pb.SPECIMEN_KIND_UNSPECIFIED)
    collection = origin.body.get("collection", {})
    date = collection.get("collectedDateTime") or collection.get("collectedPeriod", {}).get("start")
    site = collection.get("bodySite")
    described = words(specimen.body.get("type")) + codes(specimen.body.get("type"))
    identifiers = [identifier.get("value") for identifier in as_list(origin.body.get("identifier"))]
    return Sampling(
        kind=kind,
        date=str(date or "")[:10],
        site=next(iter(words(site) + codes(site)), ""),
        identity="" if date and site else f"{origin.name} {identifiers}",
        id=str(specimen.body.get("id", "")),
        description=described[0] if described else "",
        resource=specimen,
    )


def _kind(specimen: Resource) -> pb.SpecimenKind.ValueType | None:
    """Words can narrow a code: blood drawn for cell-free DNA, or tissue that is normal."""
    concept = specimen.body.get("type")
    coded, worded = (
        vocabulary.SPECIMEN.find(codes(concept)),
        vocabulary.SPECIMEN.find(words(concept)),
    )
    if coded == pb.SPECIMEN_KIND_BLOOD and worded == pb.SPECIMEN_KIND_PLASMA:
        return worded
    return coded or worded or (pb.SPECIMEN_KIND_TUMOR if _TISSUE & {*codes(concept)} else None)


def date_of(resource: Resource) -> str:
    body = resource.body
    date = body.get("effectiveDateTime") or body.get("effectivePeriod", {}).get("start")
    return str(date or body.get("issued") or "")[:10]


def choose_sampling(
    record: Record, findings: Sequence[tuple[Resource, Sampling | None]]
) -> Sampling | None:
    """Of the samplings that have findings: tumor before anything else, then the latest."""
    dates = defaultdict(list)
    for result, sampling in findings:
        if sampling:
            dates[sampling].append(sampling.date or date_of(result))
    if not dates:
        return None
    chosen = max(
        dates, key=lambda s: (_PREFERENCE.index(s.kind), max(dates[s]), len(dates[s]), s.identity)
    )
    for other in dates.keys() - {chosen}:
        record.note(
            pb.NOTE_KIND_LEFT_OUT,
            other.resource,
            f"{len(dates[other])} result(s) of another specimen or report "
            f"({other.id or other.date}); the case is of {chosen.id or chosen.date}",
        )
    return chosen
