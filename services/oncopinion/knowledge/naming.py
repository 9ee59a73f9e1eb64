"""Variants in the words of a laboratory report."""

from oncopinion.v1 import case_pb2 as pb

_LEVELS = {
    pb.COPY_NUMBER_LEVEL_AMPLIFICATION: "amplification",
    pb.COPY_NUMBER_LEVEL_GAIN: "low-level gain",
    pb.COPY_NUMBER_LEVEL_SHALLOW_LOSS: "shallow loss",
    pb.COPY_NUMBER_LEVEL_DEEP_DELETION: "deep deletion",
}
_KINDS = {
    pb.VARIANT_KIND_SMALL_VARIANT: "small variant",
    pb.VARIANT_KIND_COPY_NUMBER_GAIN: "copy-number gain",
    pb.VARIANT_KIND_COPY_NUMBER_LOSS: "copy-number loss",
    pb.VARIANT_KIND_FUSION: "rearrangement",
}


def name_variant(variant: pb.Variant) -> str:
    gene = variant.gene or "(no gene)"
    if variant.partner:
        return f"{gene}::{variant.partner} fusion"
    change = None
    if variant.consequence == pb.CONSEQUENCE_PROMOTER:
        change = f"promoter {variant.coding_change or 'variant'}"
    elif variant.kind == pb.VARIANT_KIND_SMALL_VARIANT:
        change = variant.protein_change or variant.coding_change or variant.genomic_change
    change = change or _LEVELS.get(variant.copy_number_level) or _KINDS.get(variant.kind)
    return f"{gene} {change or 'variant'}"
