"""The specimen behind each result."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import orjson

from oncopinion.intake import vocabulary
from oncopinion.intake.fhir.elements import Json, as_list, codes, extensions, words
from oncopinion.intake.fhir.record import Record, Resource
from oncopinion.intake.fhir.reports import GENOMIC_REPORTS, Reports, is_withdrawn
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
_MARROW_SITE = "14016003"
# Variant, region studied, the two report codes, TMB and MSI.
_GENOMIC_CODES = {"69548-6", "53041-0", *GENOMIC_REPORTS, "94076-7", "81695-9"}


@dataclass(frozen=True)
class Material:
    """A specimen, as far as the documents describe it."""

    kind: pb.SpecimenKind.ValueType = pb.SPECIMEN_KIND_UNSPECIFIED
    date: str = ""
    site: str = ""
    ties: frozenset[object] = frozenset()  # Any one of them in common makes two the same biopsy.
    id: str = ""
    description: str = ""
    resource: Resource | None = field(default=None, compare=False)

    @property
    def preference(self) -> int:
        return _PREFERENCE.index(self.kind)

    def is_same_sampling(self, other: "Material", *, reported_together: bool) -> bool:
        """DNA and RNA of one biopsy are one sampling."""
        pairs = (self.kind, other.kind), (self.date, other.date), (self.site, other.site)
        if any(mine and theirs and mine != theirs for mine, theirs in pairs):
            return False
        same_day = bool(self.date and other.date)
        unnamed = not (self.ties and other.ties)
        return reported_together or same_day or unnamed or not self.ties.isdisjoint(other.ties)

    def specimen(self) -> pb.Specimen | None:
        if not (self.id or self.kind):
            return None
        return pb.Specimen(
            id=self.id, kind=self.kind, description=self.description, body_site=self.site
        )


class Materials:
    def __init__(self, record: Record, reports: Reports) -> None:
        self._record = record
        self._reports = reports
        self._of_specimen: dict[Resource, Material] = {}
        self._named_by: dict[Resource, Material | None] = {}
        self._assumed: dict[str, Material] = {}

    def of(self, result: Resource) -> Material:
        """From the result's own link, else its panel's, report's or order's, else the document."""
        return self.of_test([result, *self._reports.around(result)], result)

    def of_test(self, context: list[Resource], result: Resource | None = None) -> Material:
        material = next(filter(None, map(self._named, context)), None)
        if material and material.kind not in (pb.SPECIMEN_KIND_UNSPECIFIED, pb.SPECIMEN_KIND_BLOOD):
            return material
        material = material or self._assume(result.document if result else "")
        for source in context:
            test = words(source.body.get("method" if source is result else "code"))
            kind = vocabulary.SPECIMEN.find(test)
            if kind == pb.SPECIMEN_KIND_PLASMA or (kind and not material.kind):
                linked = any(map(self._named, context))
                return replace(material if linked else Material(), kind=kind, description=test[0])
        return material

    def _named(self, source: Resource) -> Material | None:
        if source not in self._named_by:
            links = as_list(source.body.get("specimen")) + [
                link["valueReference"]
                for link in extensions(source.body, "genomic-study-analysis-specimen")
            ]
            found = [self._linked(source, link) for link in links]
            self._named_by[source] = self._best(found, source) if found else None
        return self._named_by[source]

    def _assume(self, document: str) -> Material:
        if document not in self._assumed:
            candidates = self._unclaimed.get(document) or self._unclaimed.get(None)
            material = self._best(candidates, None) if candidates else Material()
            if candidates and len(self._record.by_type["Specimen"]) > 1:
                message = "taken for results that name no specimen"
                self._record.note(pb.NOTE_KIND_ASSUMED, material.resource, message)
            self._assumed[document] = material
        return self._assumed[document]

    @cached_property
    def _unclaimed(self) -> dict[str | None, list[Material]]:
        """By document, the specimens that belong to no other kind of test. None has the best."""
        record = self._record
        claimed: dict[bool, set[Resource]] = {True: set(), False: set()}
        for kind in ("Observation", "DiagnosticReport", "ServiceRequest"):
            for test in record.by_type[kind] if record.by_type["Specimen"] else ():
                with record.reading(test):
                    genomic = not _GENOMIC_CODES.isdisjoint(codes(test.body.get("code")))
                    claimed[genomic].update(record.follow(test, "specimen", "Specimen"))
        others = claimed[False] - claimed[True]
        found: dict[str | None, list[Material]] = {}
        for specimen in record.by_type["Specimen"]:
            if specimen not in others and not is_withdrawn(specimen):
                found.setdefault(specimen.document, []).append(self._material(specimen))
        if found:
            found[None] = [max((m for ms in found.values() for m in ms), key=_rank)]
        return found

    def _best(self, materials: list[Material], source: Resource | None) -> Material:
        """A report that lists tumor and blood is of a tumor with its matched normal."""
        best = max(materials, key=_rank)
        if any(
            other.kind in (pb.SPECIMEN_KIND_TUMOR, pb.SPECIMEN_KIND_PLASMA)
            and not best.is_same_sampling(other, reported_together=True)
            for other in materials
        ):
            message = f"there are several specimens; results that name none are laid to {best.id}"
            self._record.note(pb.NOTE_KIND_CAUTION, source, message)
        return best

    def _linked(self, source: Resource, link: Json) -> Material:
        if specimen := self._record.resolve(source, link, "Specimen"):
            return self._material(specimen)
        # The Specimen was not sent, but its name still tells it from others.
        display = str(link.get("display", ""))
        name = str(link.get("reference") or link.get("identifier", {}).get("value") or display)
        kind = vocabulary.SPECIMEN.find([display]) or pb.SPECIMEN_KIND_UNSPECIFIED
        return Material(kind, ties=frozenset([name]), id=name, description=display)

    def _material(self, specimen: Resource) -> Material:
        if specimen not in self._of_specimen:
            lineage = [specimen]
            while len(lineage) < _MAX_ANCESTORS and (
                parents := self._record.follow(lineage[-1], "parent", "Specimen")
            ):
                lineage.append(parents[0])
            self._of_specimen[specimen] = _from_lineage(lineage)
        return self._of_specimen[specimen]


def _rank(material: Material) -> tuple[int, str, str]:
    return material.preference, material.date, material.id


def _from_lineage(lineage: list[Resource]) -> Material:
    """A DNA extract is what its parent is."""
    specimen, origin = lineage[0], lineage[-1].body
    collection = origin.get("collection", {})
    date = collection.get("collectedDateTime") or collection.get("collectedPeriod", {}).get("start")
    site = words(collection.get("bodySite")) + codes(collection.get("bodySite"))
    kind = next(filter(None, map(_kind, lineage)), pb.SPECIMEN_KIND_UNSPECIFIED)
    if _MARROW_SITE in site or vocabulary.SPECIMEN.find(site) == pb.SPECIMEN_KIND_BONE_MARROW:
        kind = pb.SPECIMEN_KIND_BONE_MARROW
    described = words(specimen.body.get("type")) + codes(specimen.body.get("type"))
    ties = origin, origin.get("accessionIdentifier"), origin.get("parent")
    return Material(
        kind=kind,
        date=str(date or "")[:10],
        site=site[0] if site else "",
        ties=frozenset(orjson.dumps(tie) for tie in ties if tie),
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
