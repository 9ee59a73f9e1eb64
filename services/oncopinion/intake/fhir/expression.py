"""Gene expression by our own convention, since no guide has one."""

import math
from collections.abc import Sequence

from oncopinion.intake.expression import UNITS, expression_of
from oncopinion.intake.fhir.genes import read_genes
from oncopinion.intake.fhir.record import Record, Resource
from oncopinion.intake.findings import as_number
from oncopinion.platform.errors import UnsupportedDocumentError
from oncopinion.v1 import case_pb2 as pb

EXPRESSION = "gene-expression"


def read_expression(record: Record, resources: Sequence[Resource]) -> pb.Expression | None:
    """A profile may be spread over several Observations."""
    levels: dict[str, float] = {}
    units = set()
    for resource in resources:
        with record.reading(resource):
            own: dict[str, float] = {}
            unread = 0
            for component in resource.body.get("component", ()):
                genes, _ = read_genes({"valueCodeableConcept": component["code"]})
                amount = component.get("valueQuantity", {})
                level = as_number(amount.get("value"))
                if len(genes) != 1 or math.isnan(level) or "comparator" in amount:
                    unread += 1
                    continue
                units.add(
                    UNITS.get(str(amount.get("code") or amount.get("unit")).strip("{}").lower())
                )
                own[genes[0]] = own.get(genes[0], 0.0) + level
            if unread:
                message = f"{unread} level(s) of expression with no known gene or no number"
                record.note(pb.NOTE_KIND_LEFT_OUT, resource, message)
            if any(levels.get(gene, level) != level for gene, level in own.items()):
                return _left_out(record, resource, "Observations disagree on a gene's level")
            levels |= own
    if not levels:
        return None
    if len(units) > 1 or not (unit := units.pop()):
        return _left_out(record, resources[0], "its one unit must be {TPM}, {FPKM} or {reads}")
    try:
        return expression_of(unit, levels.items(), "it")
    except UnsupportedDocumentError as error:
        return _left_out(record, resources[0], str(error))


def _left_out(record: Record, resource: Resource, reason: str) -> pb.Expression | None:
    record.note(pb.NOTE_KIND_LEFT_OUT, resource, f"gene expression: {reason}")
    return None
