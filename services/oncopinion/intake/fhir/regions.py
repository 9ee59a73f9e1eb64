"""Regions studied: an Observation in mCODE and Genomics Reporting 2, a Procedure in version 3."""

import re
from collections.abc import Iterable

from oncopinion.intake import vocabulary
from oncopinion.intake.fhir.elements import Json, components, extensions, value_terms
from oncopinion.intake.fhir.genes import read_genes
from oncopinion.intake.fhir.record import Record, Resource
from oncopinion.v1 import case_pb2 as pb

REGION_STUDIED = "53041-0"
_ANALYSIS_REGIONS = "genomic-study-analysis-regions"
_CHANGE_TYPES = {
    "fusion": pb.CHANGE_TYPE_FUSION,
    **dict.fromkeys(("gain", "loss", "copy number"), pb.CHANGE_TYPE_COPY_NUMBER),
    **dict.fromkeys(("small", "deletion", "duplication"), pb.CHANGE_TYPE_SMALL_VARIANT),
}


def region_resources(record: Record) -> list[Resource]:
    found = record.observations(REGION_STUDIED)
    for procedure in record.by_type["Procedure"]:
        if "extension" in procedure.body:
            with record.reading(procedure):
                if any(extensions(procedure.body, _ANALYSIS_REGIONS)):
                    found.append(procedure)
    return found


def read_region(record: Record, resource: Resource) -> pb.StudiedRegion | None:
    if resource.type == "Observation":
        fields = components(resource.body)
        studied, uncalled = fields.get("48018-6", []), fields.get("uncallable-regions", [])
        kinds = fields.get("48019-4", [])
        if "dataAbsentReason" in resource.body or any(
            "dataAbsentReason" in ranges for ranges in fields.get("51959-5", ())
        ):
            record.note(pb.NOTE_KIND_LEFT_OUT, resource, "the region was not examined")
            return None
    else:
        parts = [
            part
            for regions in extensions(resource.body, _ANALYSIS_REGIONS)
            for part in regions.get("extension", ())
        ]
        studied, called, uncalled = (
            [part for part in parts if part["url"] == name]
            for name in ("studied", "called", "uncalled")
        )
        studied = studied or called
        kinds = list(extensions(resource.body, "genomic-study-analysis-change-type"))
    region = pb.StudiedRegion(
        genes=_genes(record, resource, studied),
        uncalled_genes=_genes(record, resource, uncalled),
        change_types=_change_types(kinds),
        partial=any("valueReference" in part for part in studied),
    )
    if resource.type == "Observation" and uncalled and not region.uncalled_genes:
        # The gaps are coordinates. They can be laid to a gene only if there is just one.
        region.uncalled_genes.extend(region.genes if len(region.genes) == 1 else ())
    if not region.genes:
        record.note(pb.NOTE_KIND_LEFT_OUT, resource, "the region studied names no known gene")
        return None
    if kinds and not region.change_types:
        record.note(pb.NOTE_KIND_LEFT_OUT, resource, "the kinds of change studied are not known")
        return None
    return region


def _genes(record: Record, resource: Resource, elements: Iterable[Json]) -> list[str]:
    genes, unknown, by_position = [], [], False
    for element in elements:
        found, unresolved = read_genes(element)
        genes += found
        unknown += unresolved
        by_position = by_position or not (found or unresolved)
    if unknown:
        record.note(pb.NOTE_KIND_LEFT_OUT, resource, f"unknown genes: {', '.join(unknown[:20])}")
    if by_position:
        record.note(pb.NOTE_KIND_LEFT_OUT, resource, "regions given as files or coordinates")
    return list(dict.fromkeys(genes))


def _change_types(elements: Iterable[Json]) -> list[pb.ChangeType.ValueType]:
    shapes = {
        vocabulary.SHAPE.find([part.strip()])
        for element in elements
        for term in value_terms(element)
        for part in re.split("[,;/]| and ", term)
    }
    return sorted({_CHANGE_TYPES[shape] for shape in shapes if shape})
