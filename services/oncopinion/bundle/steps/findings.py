"""Which of a Case's findings a genomic model counts: the same rule in training and serving."""

from collections.abc import Container
from typing import NamedTuple

from oncopinion.v1 import case_pb2 as pb

HIGH_LEVEL = (pb.COPY_NUMBER_LEVEL_AMPLIFICATION, pb.COPY_NUMBER_LEVEL_DEEP_DELETION)
_COPY_NUMBER = (pb.VARIANT_KIND_COPY_NUMBER_GAIN, pb.VARIANT_KIND_COPY_NUMBER_LOSS)
_BENIGN = (pb.SIGNIFICANCE_BENIGN, pb.SIGNIFICANCE_LIKELY_BENIGN)
_SILENT = (pb.CONSEQUENCE_SYNONYMOUS, pb.CONSEQUENCE_NON_CODING)


class Findings(NamedTuple):
    counted: list[pb.Variant]
    unused: list[tuple[int, str]]  # Position in the Case, and the reason.


def select_findings(case: pb.Case, genes: Container[str]) -> Findings:
    findings = Findings([], [])
    for position, variant in enumerate(case.variants):
        if variant.status != pb.VARIANT_STATUS_PRESENT:
            continue
        if reason := _reason_not_counted(variant, genes):
            findings.unused.append((position, reason))
        else:
            findings.counted.append(variant)
    return findings


def _reason_not_counted(variant: pb.Variant, genes: Container[str]) -> str | None:
    kind = variant.kind
    if variant.origin == pb.VARIANT_ORIGIN_GERMLINE:
        return "germline"
    if variant.significance in _BENIGN:
        return "benign or likely benign"
    if variant.gene not in genes and variant.partner not in genes:
        return "not one of the model's genes" if variant.gene else "no known gene is named"
    if kind == pb.VARIANT_KIND_SMALL_VARIANT:
        if variant.gene_by_position:
            return "only its position is given, so it may not change the protein"
        consequence = variant.consequence
        if consequence in _SILENT or (
            consequence == pb.CONSEQUENCE_PROMOTER and variant.gene != "TERT"
        ):
            return "does not change the protein"
    elif kind in _COPY_NUMBER:
        if variant.copy_number_level == pb.COPY_NUMBER_LEVEL_NOT_STATED:
            return "level not stated; only amplifications and deep deletions count"
        if variant.copy_number_level not in HIGH_LEVEL:
            return "low level; only amplifications and deep deletions count"
    elif kind != pb.VARIANT_KIND_FUSION:
        return "the kind of change is not stated"
    return None
