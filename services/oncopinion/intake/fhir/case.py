"""FHIR resources as one Case."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from oncopinion.intake.conflicts import settle_variants
from oncopinion.intake.fhir.diagnoses import read_diagnoses
from oncopinion.intake.fhir.elements import codings
from oncopinion.intake.fhir.patient import read_patient
from oncopinion.intake.fhir.record import Record, Resource
from oncopinion.intake.fhir.regions import read_region, region_resources
from oncopinion.intake.fhir.reports import Reports, is_withdrawn
from oncopinion.intake.fhir.specimens import Sampling, Samplings, choose_sampling
from oncopinion.intake.fhir.variants import IMPLICATIONS, VARIANT, read_variants
from oncopinion.v1 import case_pb2 as pb


class Reading(NamedTuple):
    case: pb.Case
    order_codes: list[str]  # `system|code` of the orders and reports behind the findings.
    complete: bool  # False if a finding could not be read or laid to a gene.


class _Result(NamedTuple):
    resource: Resource
    sampling: Sampling | None
    variants: Sequence[pb.Variant] = ()
    region: pb.StudiedRegion | None = None


def read_fhir(documents: Sequence[pb.Document]) -> Reading:
    record = Record(documents)
    patient = read_patient(record)
    reports = Reports(record)
    results = _read_results(record, reports)
    chosen, kept = _of_one_sampling(record, results)
    germline = [v for r in results for v in r.variants if v.origin == pb.VARIANT_ORIGIN_GERMLINE]
    somatic = [v for r in kept for v in r.variants if v.origin != pb.VARIANT_ORIGIN_GERMLINE]
    requests = _requests(record, reports, kept)
    orders = [request for request in requests if request.type == "ServiceRequest"]
    case = pb.Case(
        patient=patient,
        variants=settle_variants(somatic + germline, record.notes),
        studied=[result.region for result in kept if result.region],
        specimen=chosen.specimen() if chosen and (chosen.id or chosen.kind) else None,
        diagnoses=read_diagnoses(record, orders, chosen.resource if chosen else None),
    )
    order_codes = []
    for request in requests:
        with record.reading(request):
            tests = codings(request.body.get("code"))
            order_codes += [f"{test.get('system', '')}|{test.get('code')}" for test in tests]
    case.notes.extend({note.SerializeToString(): note for note in record.notes}.values())
    unplaced = any(not v.gene and v.kind == pb.VARIANT_KIND_SMALL_VARIANT for v in somatic)
    return Reading(case, order_codes, not (record.lost_observation or unplaced))


def _read_results(record: Record, reports: Reports) -> list[_Result]:
    samplings = Samplings(record, reports)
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
            results.append(_Result(resource, samplings.of(resource), variants))
    for resource in filter(reports.stands, region_resources(record)):
        with record.reading(resource):
            if region := read_region(record, resource):
                results.append(_Result(resource, samplings.of(resource), region=region))
    return results


def _of_one_sampling(
    record: Record, results: list[_Result]
) -> tuple[Sampling | None, list[_Result]]:
    somatic = [
        r for r in results if any(v.origin != pb.VARIANT_ORIGIN_GERMLINE for v in r.variants)
    ]
    chosen = choose_sampling(record, [(r.resource, r.sampling) for r in somatic or results])
    several = len({r.sampling for r in somatic} - {None}) > 1
    kept = []
    for result in results:
        if result.sampling == chosen or (result.sampling is None and not several):
            kept.append(result)
        elif result.sampling is None or result.region:
            record.note(pb.NOTE_KIND_LEFT_OUT, result.resource, "not linked to the specimen used")
    return chosen, kept


def _requests(record: Record, reports: Reports, results: list[_Result]) -> list[Resource]:
    """The reports and orders behind the results. A lone order is taken to be theirs."""
    found: dict[Resource, None] = {}
    for result in results:
        report = reports.report_of(result.resource)
        if "basedOn" in result.resource.body or (report and report not in found):
            with record.reading(result.resource):
                found |= dict.fromkeys(reports.orders_of(result.resource))
        if report:
            found[report] = None
    orders = [order for order in record.by_type["ServiceRequest"] if not is_withdrawn(order)]
    return list(dict.fromkeys([*found, *orders] if len(orders) == 1 else found))
