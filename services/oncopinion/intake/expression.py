"""Gene expression from any format, by approved symbol and on a linear scale."""

import math
from collections import defaultdict
from collections.abc import Iterable

from oncopinion.platform.errors import UnsupportedDocumentError
from oncopinion.v1 import case_pb2 as pb

UNITS = {
    "tpm": pb.EXPRESSION_UNIT_TPM,
    **dict.fromkeys(("fpkm", "rpkm"), pb.EXPRESSION_UNIT_FPKM),
    **dict.fromkeys(("reads", "numreads", "readcount", "counts"), pb.EXPRESSION_UNIT_READS),
}
# Among this many genes, some always lie far above any logarithm.
_MANY_GENES, LARGEST_LOGARITHM = 1000, 30


def expression_of(
    unit: pb.ExpressionUnit.ValueType, levels: Iterable[tuple[str, float]], source: str
) -> pb.Expression:
    """Rows of one gene, such as its copies on X and Y, add up."""
    totals: defaultdict[str, float] = defaultdict(float)
    for gene, level in levels:
        totals[gene] += level
        if not 0 <= level < math.inf:
            raise _not_linear(source)
    if not totals:
        raise UnsupportedDocumentError(
            f"{source} is gene expression, but of no gene that HGNC knows"
        )
    if len(totals) >= _MANY_GENES and max(totals.values()) < LARGEST_LOGARITHM:
        raise _not_linear(source)
    genes = sorted(totals)
    return pb.Expression(unit=unit, genes=genes, values=map(totals.__getitem__, genes))


def _not_linear(source: str) -> UnsupportedDocumentError:
    return UnsupportedDocumentError(
        f"{source} seems to give expression as logarithms or scores; give TPM, FPKM or reads"
    )
