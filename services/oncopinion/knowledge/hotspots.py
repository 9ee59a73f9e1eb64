"""The protein change behind a coding substitution, at the codons whose bases are known."""

import re
import tomllib
from functools import cache
from itertools import product
from pathlib import Path

GENETIC_CODE = dict(
    zip(
        map("".join, product("TCAG", repeat=3)),
        "FFLLSSSSYY**CC*WLLLLPPPPHHQQRRRRIIIMTTTTNNKKSSRRVVVVAAAADDEEGGGG",
        strict=True,
    )
)
_TRANSCRIPT = re.compile(r"\b[NX]M_\d+")
_SUBSTITUTION = re.compile(
    r"c\.(\d{1,6})(?:_(\d{1,6}))?(?:([ACGT]+)>|del([ACGT]*)ins)([ACGT]+)", re.IGNORECASE
)


@cache
def known_codons() -> dict[str, tuple[list[str], dict[int, str]]]:
    """By gene: its transcripts, and the bases of each codon."""
    genes = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {
        gene: (facts["transcripts"].split(), {int(c[:-3]): c[-3:] for c in facts["codons"].split()})
        for gene, facts in genes.items()
    }


def is_other_transcript(gene: str, text: str) -> bool:
    """Its codons may be numbered otherwise than the hotspots' are."""
    named = _TRANSCRIPT.search(text)
    return bool(named and gene in known_codons() and named[0] not in known_codons()[gene][0])


def translate(gene: str, change: str) -> str | None:
    """`c.35G>A` in KRAS gives `G12D`. None if the bases replaced are not the codon's."""
    found = _SUBSTITUTION.fullmatch(change)
    if not found or gene not in known_codons():
        return None
    number, start = divmod(int(found[1]) + 2, 3)
    codon, new = known_codons()[gene][1].get(number, ""), found[5].upper()
    length = int(found[2]) - int(found[1]) + 1 if found[2] else len(found[3] or found[4]) or 1
    old = codon[start : start + length]
    if not len(old) == length == len(new) or (found[3] or found[4] or old).upper() != old:
        return None
    changed = codon[:start] + new + codon[start + length :]
    return f"{GENETIC_CODE[codon]}{number}{GENETIC_CODE[changed]}"
