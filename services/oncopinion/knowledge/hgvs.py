"""HGVS protein changes, brought to one spelling so that reports and cohorts can be compared."""

import re
from functools import lru_cache
from typing import NamedTuple

from oncopinion.v1 import case_pb2 as pb

_ONE_LETTER = {
    "ala": "A", "arg": "R", "asn": "N", "asp": "D", "cys": "C", "gln": "Q", "glu": "E", "gly": "G",
    "his": "H", "ile": "I", "leu": "L", "lys": "K", "met": "M", "phe": "F", "pro": "P", "ser": "S",
    "thr": "T", "trp": "W", "tyr": "Y", "val": "V", "ter": "*", "xaa": "X",
}  # fmt: skip
_KEYWORD = re.compile(r"(delins|del|ins|dup|fs|ext|splice)", re.IGNORECASE)
_RESIDUE = re.compile("|".join(_ONE_LETTER), re.IGNORECASE)
_PREFIXED = re.compile(r"(?<![A-Za-z])p\. ?([^\s,;]+)", re.IGNORECASE)
_CODON = re.compile(r"[A-Z*-]?(\d{1,5})(?!\d)|[A-Z]+(\d{1,5})(?=del|fs|[A-Z]+$)")
_SUBSTITUTION = re.compile(r"([A-Z*])(\d+)([A-Z*=?])")


class ProteinChange(NamedTuple):
    short: str
    codon: int
    consequence: pb.Consequence.ValueType


@lru_cache(maxsize=65536)
def parse_protein_change(text: str) -> ProteinChange | None:
    """Read `NP_004324.2:p.(Val600Glu)`, `p.V600E` or `v600e`. None if it names no codon."""
    token = _PREFIXED.search(text[:300])
    bare = token[1] if token else text[:300].rpartition(":")[2]
    bare = re.sub(r"[()\s]", "", bare).replace("%3D", "=")  # As VEP escapes it.
    bare = re.sub(r"^([A-Z]\d+_[A-Z]\d+)>(?=[A-Z]+$)", r"\1delins", bare)  # An older spelling.
    bare = re.sub("stop$", "*", bare, flags=re.IGNORECASE)
    short = "".join(
        part.lower() if is_keyword % 2 else _one_letter(part)
        for is_keyword, part in enumerate(_KEYWORD.split(bare))
    )
    codon = _CODON.match(short) if not re.search(r"EXON|\.", short) else None
    if codon is None:
        return None
    if substitution := _SUBSTITUTION.fullmatch(short):
        before, position, after = substitution.groups()
        after = {"X": "*", before: "="}.get(after, after)
        short = before + position + after
    return ProteinChange(short, int(codon[1] or codon[2]), _consequence(short))


def _one_letter(residues: str) -> str:
    def shorten(run: re.Match[str]) -> str:
        triplets = re.findall("...?|.", run[0])
        if all(_RESIDUE.fullmatch(triplet) for triplet in triplets):
            return "".join(_ONE_LETTER[triplet.lower()] for triplet in triplets)
        return run[0].upper()

    return re.sub("[A-Za-z]+", shorten, residues)


def _consequence(short: str) -> pb.Consequence.ValueType:
    if "fs" in short:
        return pb.CONSEQUENCE_FRAMESHIFT
    if "splice" in short:
        return pb.CONSEQUENCE_SPLICE_SITE
    if short.endswith("="):
        return pb.CONSEQUENCE_SYNONYMOUS
    if re.fullmatch(r"M1[A-Z?]", short):
        return pb.CONSEQUENCE_START_LOST
    if short.startswith("*") or "ext" in short:
        return pb.CONSEQUENCE_STOP_LOST
    if "*" in short:
        return pb.CONSEQUENCE_STOP_GAINED
    if _KEYWORD.search(short):
        return pb.CONSEQUENCE_INFRAME_INDEL
    if re.fullmatch(r"[A-Z]\d+[A-Z]", short):
        return pb.CONSEQUENCE_MISSENSE
    return pb.CONSEQUENCE_UNSPECIFIED
