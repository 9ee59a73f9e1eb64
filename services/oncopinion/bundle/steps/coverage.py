"""Which of a model's genes were tested, for each kind of change."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from oncopinion.knowledge.regions import states_coverage
from oncopinion.v1 import case_pb2 as pb

CHANGE_TYPES = (pb.CHANGE_TYPE_SMALL_VARIANT, pb.CHANGE_TYPE_COPY_NUMBER, pb.CHANGE_TYPE_FUSION)
SMALL_VARIANTS, COPY_NUMBER, FUSIONS = range(3)
ROW_OF_KIND = {
    pb.VARIANT_KIND_SMALL_VARIANT: SMALL_VARIANTS,
    pb.VARIANT_KIND_COPY_NUMBER_GAIN: COPY_NUMBER,
    pb.VARIANT_KIND_COPY_NUMBER_LOSS: COPY_NUMBER,
    pb.VARIANT_KIND_FUSION: FUSIONS,
}
_NO_RESULT = (pb.VARIANT_STATUS_NO_CALL, pb.VARIANT_STATUS_INDETERMINATE)


def tested_genes(case: pb.Case, genes: Mapping[str, int]) -> NDArray[np.bool_]:
    """A [change types, genes] mask: true where no finding means that the gene is normal."""
    outside = len(genes)
    tested = np.zeros((len(CHANGE_TYPES), outside + 1), dtype=np.bool_)
    for region in case.studied if states_coverage(case) else ():
        if region.partial:
            continue
        called = np.full(outside + 1, region.exome)
        # What matters in TERT is its promoter, which an exome does not capture.
        called[genes.get("TERT", outside)] = False
        called[[genes.get(gene, outside) for gene in region.genes]] = True
        called[[genes.get(gene, outside) for gene in region.uncalled_genes]] = False
        for change_type in region.change_types or CHANGE_TYPES[:1]:
            tested[CHANGE_TYPES.index(change_type)] |= called
    for variant in case.variants:
        present = variant.status == pb.VARIANT_STATUS_PRESENT
        if variant.status in _NO_RESULT or (present and variant.kind not in ROW_OF_KIND):
            tested[ROW_OF_KIND.get(variant.kind, slice(None)), genes.get(variant.gene, outside)] = 0
        elif present and variant.copy_number_level == pb.COPY_NUMBER_LEVEL_NOT_STATED:
            # A report that gives no levels cannot show that there is no high-level event.
            tested[COPY_NUMBER] = False
    return tested[:, :outside]
