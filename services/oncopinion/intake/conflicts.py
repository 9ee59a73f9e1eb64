"""Results that repeat or contradict each other."""

from collections import defaultdict
from collections.abc import Sequence

from oncopinion.v1 import case_pb2 as pb

_COPY_NUMBER = (pb.VARIANT_KIND_COPY_NUMBER_GAIN, pb.VARIANT_KIND_COPY_NUMBER_LOSS)
_BENIGN = (pb.SIGNIFICANCE_BENIGN, pb.SIGNIFICANCE_LIKELY_BENIGN)


def settle_variants(variants: Sequence[pb.Variant], notes: list[pb.Note]) -> list[pb.Variant]:
    """Count a repeated result once, and do not count one that the documents contradict."""
    by_change = defaultdict(list)
    for position, variant in enumerate(variants):
        by_change[_change(variant) or position].append(variant)
    settled = []
    for repeats in by_change.values():
        # The fullest description stands for all, whatever their order.
        variant = repeats[0] if len(repeats) == 1 else max(repeats, key=_fullness)
        if len(repeats) > 1 and (subject := _disagreement(repeats)):
            variant.status = pb.VARIANT_STATUS_INDETERMINATE
            message = f"results for {variant.gene} disagree on {subject}; it is not a finding"
            notes.append(pb.Note(kind=pb.NOTE_KIND_CONFLICT, message=message))
        elif any(repeat.origin == pb.VARIANT_ORIGIN_GERMLINE for repeat in repeats):
            # A tumor carries the patient's inherited variants too.
            variant.origin = pb.VARIANT_ORIGIN_GERMLINE
        settled.append(variant)
    return settled


def _fullness(variant: pb.Variant) -> tuple[bool, bool, int, bytes]:
    return (
        variant.status in (pb.VARIANT_STATUS_PRESENT, pb.VARIANT_STATUS_ABSENT),
        variant.copy_number_level != pb.COPY_NUMBER_LEVEL_NOT_STATED,
        variant.ByteSize(),
        variant.SerializeToString(),
    )


def _change(variant: pb.Variant) -> tuple[object, ...] | None:
    if variant.origin == pb.VARIANT_ORIGIN_GERMLINE and variant.status != pb.VARIANT_STATUS_PRESENT:
        return None  # Absent from the germline says nothing against the tumor.
    if variant.kind == pb.VARIANT_KIND_FUSION:
        return variant.kind, *sorted((variant.gene, variant.partner))
    if variant.kind != pb.VARIANT_KIND_SMALL_VARIANT:
        return (variant.kind, variant.gene) if variant.gene else None
    name = variant.protein_change or variant.coding_change or variant.genomic_change
    return (variant.kind, variant.gene, name) if name else None


def _disagreement(repeats: list[pb.Variant]) -> str | None:
    if {pb.VARIANT_STATUS_PRESENT, pb.VARIANT_STATUS_ABSENT} <= {v.status for v in repeats}:
        return "whether the change is present"
    levels = {v.copy_number_level for v in repeats} - {pb.COPY_NUMBER_LEVEL_NOT_STATED}
    if repeats[0].kind in _COPY_NUMBER and len(levels) > 1:
        return "the copy-number level"
    if len({v.significance in _BENIGN for v in repeats if v.significance}) > 1:
        return "whether the variant is benign"
    return None
