"""Findings as named numbers. A name is `source/feature`; a source is a gene or a factor."""

import math
from collections import defaultdict
from collections.abc import Container, Sequence

from oncopinion.v1 import case_pb2 as pb

SEX = "sex"
SPECTRUM = "substitution spectrum"
BURDEN = "number of alterations"
ALLELE_FRACTIONS = "allele fractions"
FACTORS = (SPECTRUM, BURDEN, ALLELE_FRACTIONS, SEX)

HOTSPOT_CONSEQUENCES = (
    pb.CONSEQUENCE_MISSENSE,
    pb.CONSEQUENCE_INFRAME_INDEL,
    pb.CONSEQUENCE_UNSPECIFIED,
)
_EFFECTS = {
    pb.CONSEQUENCE_UNSPECIFIED: "unknown effect",
    pb.CONSEQUENCE_MISSENSE: "missense",
    pb.CONSEQUENCE_INFRAME_INDEL: "in-frame",
    pb.CONSEQUENCE_PROMOTER: "promoter",
}
_COMPLEMENT = str.maketrans("ACGT", "TGCA")
# The genetic code ties these amino-acid changes to the neighboring bases that each mutational
# process favors, so they stand in for the trinucleotide context, which reports do not give.
_CONTEXTS = {
    change: context
    for context, changes in {
        "CpG": "RH RC RQ RW R* TM",
        "TpC": "EK EQ DN DH SC SL S* Q* QE MI LV",
        "dipyrimidine": "PS PL SF GE GR LF HY",
    }.items()
    for change in changes.split()
}
_REGION_CODONS = 100
_TYPICAL_FRACTION = 0.28
_DAMPING_COUNT = 8
_COUNT_STEPS = (1, 2, 4, 8, 16, 32)


class Features(defaultdict[str, float]):
    """Feature values by name, and how many variants looked inherited."""

    possibly_inherited = 0

    def __init__(self) -> None:
        super().__init__(float)

    def raise_to(self, name: str, value: float) -> None:
        if value > self[name]:
            self[name] = value


def is_hotspot(variant: pb.Variant, hotspots: Container[str]) -> bool:
    return (
        variant.consequence in HOTSPOT_CONSEQUENCES
        and f"{variant.gene} {variant.codon}" in hotspots
    )


def is_driver_like(variant: pb.Variant, hotspots: Container[str]) -> bool:
    return (
        variant.kind != pb.VARIANT_KIND_SMALL_VARIANT
        or variant.consequence not in HOTSPOT_CONSEQUENCES
        or is_hotspot(variant, hotspots)
    )


def extract_features(
    findings: Sequence[pb.Variant], sex: pb.Sex.ValueType, hotspots: Container[str]
) -> Features:
    features = Features()
    small = [v for v in findings if v.kind == pb.VARIANT_KIND_SMALL_VARIANT]
    _add_small_variants(features, small, hotspots)
    if len(small) < len(findings):
        _add_structural(features, [v for v in findings if v.kind != pb.VARIANT_KIND_SMALL_VARIANT])
    if sex:
        features[f"{SEX}/{'female' if sex == pb.SEX_FEMALE else 'male'}"] = 1
    return features


def _damping(count: int) -> float:
    """The more alterations a tumor has, the likelier each is a passenger."""
    return 1 / math.sqrt(1 + count / _DAMPING_COUNT)


def _possibly_inherited(variants: Sequence[pb.Variant], hotspots: Container[str]) -> set[int]:
    """Positions of the variants that tumor-only testing could have taken from the germline."""
    passengers = {i: v for i, v in enumerate(variants) if not is_driver_like(v, hotspots)}
    suspects = {
        i
        for i, v in passengers.items()
        if v.origin != pb.VARIANT_ORIGIN_SOMATIC and not 0 < v.vaf < 0.3
    }
    # Some laboratories call everything somatic; a cluster at half the reads gives them away.
    near_half = {i for i, v in passengers.items() if 0.42 < v.vaf < 0.58}
    return suspects | near_half if len(near_half) >= max(4, 0.4 * len(passengers)) else suspects


def _add_small_variants(
    features: Features, variants: Sequence[pb.Variant], hotspots: Container[str]
) -> None:
    suspects = _possibly_inherited(variants, hotspots)
    features.possibly_inherited = len(suspects)
    somatic = len(variants) - len(suspects)
    damping = _damping(len(variants))
    fractions = []
    seen = set()
    for position, variant in enumerate(variants):
        gene, consequence, codon = variant.gene, variant.consequence, variant.codon
        effect = _EFFECTS.get(consequence, "truncating")
        if not codon and consequence in HOTSPOT_CONSEQUENCES:
            # It may be a hotspot or a passenger, and is not to be read as either.
            effect = "site not stated"
        hotspot = is_hotspot(variant, hotspots)
        if position in suspects:
            features.raise_to(f"{gene}/altered", damping / 2)
            features.raise_to(f"{gene}/{effect}", damping / 2)
            _add_spectrum(features, variant, "possibly inherited ", len(suspects), hotspot=False)
            continue
        if hotspot or consequence == pb.CONSEQUENCE_PROMOTER:
            weight = 1.0
        else:
            weight = damping if consequence in HOTSPOT_CONSEQUENCES else math.sqrt(damping)
        features.raise_to(f"{gene}/altered", weight)
        features.raise_to(f"{gene}/{effect}", weight)
        if hotspot:
            features[f"{gene}/hotspot"] = features[f"{gene}/codon {codon}"] = 1
            if variant.protein_change:
                features[f"{gene}/{variant.protein_change}"] = 1
        if codon:
            start = codon - codon % _REGION_CODONS
            features.raise_to(f"{gene}/{effect} from codon {start}", 0.7 * weight)
        if gene in seen:
            features[f"{gene}/several variants"] = damping
        seen.add(gene)
        if vaf := variant.vaf:
            fractions.append(vaf)
        features.raise_to(f"{gene}/allele fraction", 2 * weight * (vaf or _TYPICAL_FRACTION))
        _add_spectrum(features, variant, "", somatic, hotspot=hotspot)
    _add_count(features, "small variants", somatic)
    _add_count(features, "possibly inherited variants", len(suspects))
    if fractions:
        mean, highest = sum(fractions) / len(fractions), max(fractions)
        # Centered on typical values, so that a report without fractions reads as typical.
        features[f"{ALLELE_FRACTIONS}/highest"] = 4 * (highest - 0.4)
        features[f"{ALLELE_FRACTIONS}/mean"] = 4 * (mean - _TYPICAL_FRACTION)
        features[f"{ALLELE_FRACTIONS}/mean over highest"] = 2 * (mean / highest - 0.75)


def _add_spectrum(
    features: Features, variant: pb.Variant, prefix: str, count: int, *, hotspot: bool
) -> None:
    share = 1 / math.sqrt(count + 1)
    change = _base_change(variant)
    if change:
        features[f"{SPECTRUM}/{prefix}{change}"] += share
    if not hotspot and variant.consequence in (pb.CONSEQUENCE_MISSENSE, pb.CONSEQUENCE_STOP_GAINED):
        protein = variant.protein_change
        if context := _CONTEXTS.get(protein[:1] + protein[-1:]):
            features[f"{SPECTRUM}/{prefix}{change or 'change'} at {context}"] += share
        elif protein and not change:
            features[f"{SPECTRUM}/{prefix}{protein[0]} to {protein[-1]}"] += share


def _base_change(variant: pb.Variant) -> str | None:
    """The substitution class, named from the pyrimidine strand so that either strand will do."""
    if variant.consequence in (pb.CONSEQUENCE_FRAMESHIFT, pb.CONSEQUENCE_INFRAME_INDEL):
        return "indel"
    reference, alternate = variant.reference_allele, variant.alternate_allele
    if not reference or len(reference) != len(alternate):
        return None
    if len(reference) > 1:
        return "CC>TT" if reference + alternate in ("CCTT", "GGAA") else "several bases"
    change = f"{reference}>{alternate}"
    return change.translate(_COMPLEMENT) if reference in "AG" else change


def _add_structural(features: Features, variants: Sequence[pb.Variant]) -> None:
    levels = [v.copy_number_level for v in variants]
    amplified = levels.count(pb.COPY_NUMBER_LEVEL_AMPLIFICATION)
    deleted = levels.count(pb.COPY_NUMBER_LEVEL_DEEP_DELETION)
    damping = _damping(amplified + deleted)
    for variant in variants:
        gene = variant.gene
        if variant.kind == pb.VARIANT_KIND_FUSION:
            features[f"{gene}/rearranged"] = 1
            if partner := variant.partner:
                for own, other in ((gene, partner), (partner, gene)):
                    features[f"{own}/rearranged"] = features[f"{own}/fusion with {other}"] = 1
        elif variant.copy_number_level == pb.COPY_NUMBER_LEVEL_AMPLIFICATION:
            features[f"{gene}/amplification"] = damping
        else:
            features[f"{gene}/deep deletion"] = damping
            features.raise_to(f"{gene}/altered", damping)
    _add_count(features, "amplifications", amplified)
    _add_count(features, "deep deletions", deleted)
    _add_count(features, "rearrangements", len(variants) - amplified - deleted)


def _add_count(features: Features, name: str, count: int) -> None:
    if count:
        features[f"{BURDEN}/log {name}"] = math.log1p(count) / 2
        for step in _COUNT_STEPS[: count.bit_length()]:
            features[f"{BURDEN}/{step} or more {name}"] = 0.5
