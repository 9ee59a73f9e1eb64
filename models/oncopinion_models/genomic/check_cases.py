"""Synthetic Cases, of nobody, that between them use every kind of input."""

import random

from oncopinion.bundle.steps.coverage import CHANGE_TYPES
from oncopinion.bundle.steps.encode import EncodeStep
from oncopinion.v1 import case_pb2 as pb

_SMALL_VARIANTS = 12


def synthetic_cases(step: EncodeStep, count: int) -> list[pb.Case]:
    draw = random.Random(0)
    often_altered = sorted(step.genes, key=step.genes.__getitem__)[-20:]
    cases = []
    for number in range(count):
        case = pb.Case(patient=pb.Patient(sex=draw.choice(pb.Sex.values())))
        sites = [
            hotspot.split() for hotspot in draw.sample(step.hotspots, min(2, len(step.hotspots)))
        ]
        sites += [
            [draw.choice(often_altered), draw.choice(["0", "150", "333"])]
            for _ in range(_SMALL_VARIANTS)
        ]
        for gene, codon in sites:
            case.variants.add(
                gene=gene,
                kind=pb.VARIANT_KIND_SMALL_VARIANT,
                consequence=draw.choice([pb.CONSEQUENCE_MISSENSE] * 9 + pb.Consequence.values()),
                codon=int(codon),
                protein_change=f"{draw.choice('REP')}{codon}{draw.choice('HKS')}",
                reference_allele=draw.choice("CG"),
                alternate_allele=draw.choice(["A", "T", ""]),
                vaf=draw.choice([None, 0.2, 0.5]),
            )
        for kind, level in (
            (pb.VARIANT_KIND_COPY_NUMBER_GAIN, pb.COPY_NUMBER_LEVEL_AMPLIFICATION),
            (pb.VARIANT_KIND_COPY_NUMBER_LOSS, pb.COPY_NUMBER_LEVEL_DEEP_DELETION),
            (pb.VARIANT_KIND_FUSION, pb.COPY_NUMBER_LEVEL_UNSPECIFIED),
        ):
            case.variants.add(gene=draw.choice(often_altered), kind=kind, copy_number_level=level)
        for variant in case.variants:
            variant.status = pb.VARIANT_STATUS_PRESENT
            variant.origin = (
                pb.VARIANT_ORIGIN_SOMATIC if number % 2 else pb.VARIANT_ORIGIN_NOT_STATED
            )
        if number:
            genes = draw.sample(list(step.genes), len(step.genes) // number)
            case.studied.add(genes=genes, change_types=CHANGE_TYPES[:number])
        cases.append(case)
    return cases
