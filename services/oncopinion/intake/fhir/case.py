"""FHIR resources as one Case."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from oncopinion.intake.characteristics import settle
from oncopinion.intake.conflicts import settle_variants
from oncopinion.intake.fhir.clinical import (
    OF_THE_SPECIMEN,
    marker_observations,
    read_conditions,
    read_observation,
)
from oncopinion.intake.fhir.diagnoses import read_diagnoses
from oncopinion.intake.fhir.elements import SHAPE_ERRORS, codes, codings
from oncopinion.intake.fhir.expression import EXPRESSION, read_expression
from oncopinion.intake.fhir.history import issues_of, supersede
from oncopinion.intake.fhir.narrowing import narrow
from oncopinion.intake.fhir.parsing import is_ndjson
from oncopinion.intake.fhir.patient import read_patient
from oncopinion.intake.fhir.record import GENETICS_EXTENSION, Record, Resource
from oncopinion.intake.fhir.regions import read_region, region_resources
from oncopinion.intake.fhir.reports import Reports, is_withdrawn, own_date
from oncopinion.intake.fhir.sampling import Result, choose_sampling
from oncopinion.intake.fhir.specimens import Material, Materials
from oncopinion.intake.fhir.variants import IMPLICATIONS, VARIANT, read_variants
from oncopinion.intake.formats import Source
from oncopinion.platform.errors import MalformedDocumentError
from oncopinion.v1 import case_pb2 as pb


class Reading(NamedTuple):
    case: pb.Case
    order_codes: list[str]  # `system|code` of the orders and reports behind the findings.
    lost_result: bool
    birth_dates: set[str]


def read_fhir(sources: Sequence[Source], named: str) -> Reading:
    """`named` is the patient of the request, if it has one."""
    record = Record(sources)
    if named:
        narrow(record, named, {source.name for source in sources if is_ndjson(source)})
    supersede(record)
    patient, birth_dates = read_patient(record)
    reports = Reports(record)
    materials = Materials(record, reports)
    results, observed = _read_results(record, reports, materials)
    material, kept = choose_sampling(record, results) if results else (Material(), [])
    requests = list(dict.fromkeys(source for r in kept for source in reports.around(r.resource)))
    if not any(result.variants or result.region for result in results):
        of_the_test, requests = _without_results(reports, materials)
        material = of_the_test if of_the_test.kind or not material.id else material
    observed += [marker for result in kept for marker in result.markers]
    observed += list(read_conditions(record, observed, birth_dates))
    germline = [v for r in results for v in r.variants if v.origin == pb.VARIANT_ORIGIN_GERMLINE]
    somatic = [v for r in kept for v in r.variants if v.origin != pb.VARIANT_ORIGIN_GERMLINE]
    case = pb.Case(
        patient=patient,
        variants=settle_variants(somatic + germline, record.notes),
        studied=[result.region for result in kept if result.region],
        specimen=material.specimen(),
        diagnoses=read_diagnoses(record, requests, material.resource),
        characteristics=settle(observed, record.notes),
        expression=read_expression(record, [r.resource for r in kept if r.is_expression]),
        reports=issues_of(record, [r for r in requests if r.type == "DiagnosticReport"]),
    )
    order_codes = []
    for request in requests:
        with record.reading(request):
            tests = codings(request.body.get("code"))
            order_codes += [f"{test.get('system', '')}|{test.get('code')}" for test in tests]
    case.notes.extend({note.SerializeToString(): note for note in record.notes}.values())
    return Reading(case, order_codes, record.lost_observation, birth_dates)


def _without_results(reports: Reports, materials: Materials) -> tuple[Material, list[Resource]]:
    try:
        requests = reports.without_results()
        return materials.of_test(requests), requests
    except SHAPE_ERRORS:
        raise MalformedDocumentError("a Specimen, report or order is not valid FHIR R4") from None


def _read_results(
    record: Record, reports: Reports, materials: Materials
) -> tuple[list[Result], list[pb.Characteristic]]:
    """The results of genomic tests, which belong to a specimen, and all others."""

    def placed(resource: Resource) -> Result:
        report = reports.report_of(resource)
        return Result(resource, report, materials.of(resource), reports.date_of(resource))

    derived = _implications(record)
    markers = dict.fromkeys(marker_observations(record))
    # The old extensions also name the gene behind a stain.
    older = [r for r in record.observations(GENETICS_EXTENSION) if r not in markers]
    results = []
    for resource in filter(reports.stands, dict.fromkeys([*record.observations(VARIANT), *older])):
        with record.reading(resource):
            variants = read_variants(record, resource, derived.get(resource, ()))
            results.append(placed(resource)._replace(variants=variants))
    for resource in filter(reports.stands, region_resources(record)):
        with record.reading(resource):
            if region := read_region(record, resource):
                results.append(placed(resource)._replace(region=region))
    for resource in filter(reports.stands, record.observations(EXPRESSION)):
        with record.reading(resource):
            results.append(placed(resource)._replace(is_expression=True))
    observed = []
    for resource in filter(reports.stands, markers):
        with record.reading(resource, genomic=False):
            found = read_observation(
                record, resource, own_date(resource) or reports.date_of(resource)
            )
            observed += [one for one in found if one.name not in OF_THE_SPECIMEN]
            if its := [one for one in found if one.name in OF_THE_SPECIMEN]:
                results.append(placed(resource)._replace(markers=its))
    return results, observed


def _implications(record: Record) -> dict[Resource, list[Resource]]:
    """By the variant that they are derived from."""
    derived = defaultdict(list)
    for implication in record.observations(*IMPLICATIONS):
        with record.reading(implication):
            if is_withdrawn(implication):
                continue
            sources = record.follow(implication, "derivedFrom", "Observation")
            for source in sources or _just_before(record, implication):
                derived[source].append(implication)
    return derived


def _just_before(record: Record, implication: Resource) -> list[Resource]:
    """One converter leaves every id blank, and writes each variant's significance after it."""
    if implication.body.get("id") != "" or not (before := implication.after):
        return []
    if VARIANT not in codes(before.body.get("code")):
        return []
    record.note(pb.NOTE_KIND_ASSUMED, implication, "its link is blank: of the variant before it")
    return [before]
