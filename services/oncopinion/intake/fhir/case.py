"""FHIR resources as one Case."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from oncopinion.intake.conflicts import settle_variants
from oncopinion.intake.fhir.diagnoses import read_diagnoses
from oncopinion.intake.fhir.elements import SHAPE_ERRORS, codings
from oncopinion.intake.fhir.patient import read_patient
from oncopinion.intake.fhir.record import Record, Resource
from oncopinion.intake.fhir.regions import read_region, region_resources
from oncopinion.intake.fhir.reports import Reports, is_withdrawn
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


def read_fhir(sources: Sequence[Source]) -> Reading:
    record = Record(sources)
    patient, birth_dates = read_patient(record)
    reports = Reports(record)
    materials = Materials(record, reports)
    results = _read_results(record, reports, materials)
    if results:
        material, kept = choose_sampling(record, results)
        requests = list(
            dict.fromkeys(source for r in kept for source in reports.around(r.resource))
        )
    else:
        kept = []
        material, requests = _without_results(reports, materials)
    germline = [v for r in results for v in r.variants if v.origin == pb.VARIANT_ORIGIN_GERMLINE]
    somatic = [v for r in kept for v in r.variants if v.origin != pb.VARIANT_ORIGIN_GERMLINE]
    case = pb.Case(
        patient=patient,
        variants=settle_variants(somatic + germline, record.notes),
        studied=[result.region for result in kept if result.region],
        specimen=material.specimen(),
        diagnoses=read_diagnoses(record, requests, material.resource),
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


def _read_results(record: Record, reports: Reports, materials: Materials) -> list[Result]:
    def placed(resource: Resource) -> Result:
        report = reports.report_of(resource)
        return Result(resource, report, materials.of(resource), reports.date_of(resource))

    derived = defaultdict(list)
    for implication in record.observations(*IMPLICATIONS):
        with record.reading(implication):
            if not is_withdrawn(implication):
                for source in record.follow(implication, "derivedFrom", "Observation"):
                    derived[source].append(implication)
    results = []
    for resource in filter(reports.stands, record.observations(VARIANT)):
        with record.reading(resource):
            variants = read_variants(record, resource, derived.get(resource, ()))
            results.append(placed(resource)._replace(variants=variants))
    for resource in filter(reports.stands, region_resources(record)):
        with record.reading(resource):
            if region := read_region(record, resource):
                results.append(placed(resource)._replace(region=region))
    return results
