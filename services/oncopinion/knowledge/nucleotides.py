"""What HGVS coding and genomic changes tell without a reference sequence."""

import re
from typing import NamedTuple

from oncopinion.v1 import case_pb2 as pb

_POSITION = r"([-*]?)(\d{1,9})([+-]\d{1,9})?"
_CHANGE = re.compile(
    rf"\b([cg])\.\(?{_POSITION}(?:_{_POSITION})?"
    r"(?:([ACGT]+)>([ACGT]+)|(del|dup)?([ACGT]*|\d*)(?:ins([ACGT]+|\d{1,9}))?)(?![\w>])",
    re.IGNORECASE,
)
_SPDI = re.compile(r"\w+\.\d+:(\d{1,9}):([ACGT]*):([ACGT]*)")
_SPLICE_BASES = 2
_WHOLE_GENE = 10**6


class NucleotideChange(NamedTuple):
    position: int = 0  # Genomic changes only.
    codon: int = 0  # Coding changes only.
    upstream: int = 0  # Bases before the start codon.
    length: int = 0
    intronic: int = 0  # The coding base beside the intron.
    depth: int = 0  # How far into the intron.
    reference: str = ""
    alternate: str = ""
    consequence: pb.Consequence.ValueType = pb.CONSEQUENCE_UNSPECIFIED


def parse_nucleotide_change(text: str) -> NucleotideChange | None:
    """Read `NM_004333.4:c.1799T>A`, `g.140453136A>T` or SPDI. None if it is none of them."""
    if spdi := _SPDI.fullmatch(text):
        return NucleotideChange(
            position=int(spdi[1]) + 1,
            length=len(spdi[2]) or 1,
            reference=spdi[2],
            alternate=spdi[3],
        )
    match = _CHANGE.search(text.replace("c.1-", "c.-"))
    if match is None:
        return None
    level, area, first, offset, last_area, last, last_offset, *edit = match.groups("")
    reference, alternate, operation, deleted, inserted = (part.upper() for part in edit)
    if not (alternate or operation or inserted):
        return None
    start = int(first)
    length = abs(int(last or first) - start) + 1
    if operation == "DEL" and deleted.isalpha() and inserted.isalpha():
        reference, alternate = deleted, inserted
    change = NucleotideChange(length=length, reference=reference, alternate=alternate)
    if level.lower() == "g":
        return change._replace(position=start)
    if area == "-" and last and last_area != "-":
        return change._replace(
            length=_WHOLE_GENE if last_area else length,
            consequence=pb.CONSEQUENCE_UNSPECIFIED if last_area else pb.CONSEQUENCE_START_LOST,
        )
    if area:
        upstream = start if area == "-" else 0
        return change._replace(upstream=upstream, consequence=pb.CONSEQUENCE_NON_CODING)
    if offset or last_offset:
        offsets = [int(offset or 0), int(last_offset or 0) if last else int(offset)]
        spans_exon = length > 1 and not (offsets[0] > 0 > offsets[1])
        splices = spans_exon or min(map(abs, offsets)) <= _SPLICE_BASES
        effect = pb.CONSEQUENCE_SPLICE_SITE if splices else pb.CONSEQUENCE_NON_CODING
        return change._replace(intronic=start, depth=min(map(abs, offsets)), consequence=effect)
    added = int(inserted) if inserted.isdigit() else len(inserted)
    added += {"DEL": -length, "DUP": length}.get(operation, 0)
    if operation == "DEL" and not last and deleted.isalpha():
        added -= len(deleted) - 1
    if added:
        effect = pb.CONSEQUENCE_FRAMESHIFT if added % 3 else pb.CONSEQUENCE_INFRAME_INDEL
        change = change._replace(consequence=effect)
    return change._replace(codon=(start + 2) // 3)
