"""VEP's `CSQ` and SnpEff's `ANN`: for each allele, the one transcript's annotation to use."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from oncopinion.intake import vocabulary
from oncopinion.intake.lab.table import column_key
from oncopinion.v1 import case_pb2 as pb

_HEADER = re.compile(r"##INFO=<ID=(CSQ|ANN|vep),.*(?:Format: |annotations: ')([^\"']+)")
_SILENT = (None, pb.CONSEQUENCE_SYNONYMOUS, pb.CONSEQUENCE_NON_CODING, pb.CONSEQUENCE_PROMOTER)
_PROMOTER_BASES = 500


class Annotation(NamedTuple):
    gene: str
    effects: list[str]
    protein: str
    coding: str
    matters: bool  # It changes the protein, or may be a known driver that does not.


class Annotations:
    def __init__(self, key: str, titles: str) -> None:
        self.key = key
        self._keys = [column_key(title) for title in titles.split("|")]

    @classmethod
    def from_header(cls, line: str) -> "Annotations | None":
        found = _HEADER.match(line)
        return cls(found[1], found[2]) if found else None

    def of_allele(
        self, info: str, reference: str, alternates: list[str], n: int
    ) -> list[Annotation]:
        """One for each gene: on its MANE or canonical transcript, or else the first listed."""
        # VEP drops the base that all alleles of an indel share.
        shared = all(a[:1] == reference[:1] for a in alternates) and any(
            len(a) != len(reference) for a in alternates
        )
        trimmed = shared and "consequence" in self._keys
        spelling = (alternates[n][1:] or "-") if trimmed else alternates[n]
        by_gene: dict[str, list[dict[str, str]]] = {}
        for text in info.split(","):
            fields = dict(zip(self._keys, text.split("|"), strict=False))
            number = fields.get("allelenum")
            if len(alternates) == 1 or (
                number == str(n + 1) if number else fields.get("allele") == spelling
            ):
                gene = fields.get("symbol") or fields.get("genename") or fields.get("gene", "")
                by_gene.setdefault(gene, []).append(fields)
        return [_annotation(gene, max(found, key=_standing)) for gene, found in by_gene.items()]


def _standing(fields: dict[str, str]) -> tuple[bool, ...]:
    coding = (fields.get("biotype") or fields.get("transcriptbiotype")) == "protein_coding"
    marks = (fields.get(key) for key in ("maneselect", "mane", "canonical", "pick"))
    return *map(bool, marks), coding


def _annotation(gene: str, fields: dict[str, str]) -> Annotation:
    effects = (fields.get("consequence") or fields.get("annotation", "")).split("&")
    protein = unquote(fields.get("hgvsp", ""))
    residues, codon = fields.get("aminoacids", "").split("/"), fields.get("proteinposition", "")
    if not protein and [len(residue) for residue in residues] == [1, 1]:
        protein = f"p.{residues[0]}{codon.partition('/')[0]}{residues[1]}"
    consequence = vocabulary.CONSEQUENCE.find(effects)
    distance = fields.get("distance", "")
    promoter = gene == "TERT" and consequence == pb.CONSEQUENCE_PROMOTER
    promoter &= not distance.isdigit() or int(distance) < _PROMOTER_BASES
    matters = consequence not in _SILENT or promoter or "protein_altering_variant" in effects
    exon_14 = gene == "MET" and any("splice" in effect for effect in effects)
    return Annotation(gene, effects, protein, fields.get("hgvsc", ""), matters or exon_14)
