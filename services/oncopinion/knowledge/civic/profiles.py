"""A profile's AND, OR and NOT, on a case. What was not tested is neither true nor false."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator
from typing import Literal, NamedTuple

from oncopinion.knowledge.civic.terms import (
    EXACT,
    GENE,
    PATHOGENIC,
    TRUNCATING,
    Match,
    Term,
    read_term,
)
from oncopinion.knowledge.regions import covers_small_variants
from oncopinion.v1 import case_pb2 as pb

_TOKENS = re.compile(r"(?:^| )(AND|OR|NOT|\(|\))(?= |$)")
_KINDS = {
    pb.VARIANT_KIND_SMALL_VARIANT: pb.CHANGE_TYPE_SMALL_VARIANT,
    pb.VARIANT_KIND_COPY_NUMBER_GAIN: pb.CHANGE_TYPE_COPY_NUMBER,
    pb.VARIANT_KIND_COPY_NUMBER_LOSS: pb.CHANGE_TYPE_COPY_NUMBER,
    pb.VARIANT_KIND_FUSION: pb.CHANGE_TYPE_FUSION,
}
DOUBTED = (pb.SIGNIFICANCE_UNCERTAIN, pb.SIGNIFICANCE_LIKELY_BENIGN, pb.SIGNIFICANCE_BENIGN)
_DEEPEST = 20


class Branch(NamedTuple):
    operator: Literal["AND", "OR", "NOT"]
    parts: list["Profile"]


Profile = Branch | Term | None
"""None is a term that cannot be evaluated."""


class Met(NamedTuple):
    match: Match
    variants: frozenset[int]  # Positions in the Case.
    assumes_fusion: bool = False


Truth = Met | Literal[False] | None

_BY_ABSENCE = Met(EXACT, frozenset())


def read_profile(text: str) -> Profile:
    tokens = [token for token in map(str.strip, _TOKENS.split(text)) if token][::-1]

    def joined(operator: Literal["AND", "OR"], depth: int) -> Profile:
        parts = [joined("AND", depth) if operator == "OR" else single(depth)]
        while tokens and tokens[-1] == operator:
            tokens.pop()
            parts.append(joined("AND", depth) if operator == "OR" else single(depth))
        return Branch(operator, parts) if len(parts) > 1 else parts[0]

    def single(depth: int) -> Profile:
        token = tokens.pop()
        if depth > _DEEPEST or token in ("AND", "OR", ")"):
            raise IndexError
        if token == "NOT":
            return Branch("NOT", [single(depth + 1)])
        if token != "(":
            return read_term(token)
        inner = joined("OR", depth + 1)
        if tokens.pop() != ")":
            raise IndexError
        return inner

    try:
        profile = joined("OR", 0)
    except IndexError:
        return None
    return None if tokens else profile


def terms_of(profile: Profile) -> Iterator[Term]:
    if isinstance(profile, Branch):
        for part in profile.parts:
            yield from terms_of(part)
    elif profile:
        yield profile


class Findings:
    """A case's results by gene."""

    def __init__(self, case: pb.Case) -> None:
        self.case = case
        self._regions = [(region, set(region.genes)) for region in case.studied]
        self.by_gene: defaultdict[str, list[int]] = defaultdict(list)
        self.known_changes: set[int] = set()  # Those that some item names, or their codon.
        self.suppressors: Container[str] = ()
        for position, variant in enumerate(case.variants):
            for gene in {variant.gene, variant.partner} - {""}:
                self.by_gene[gene].append(position)

    def truth(self, profile: Profile, excluded: int) -> Truth:
        """Variants of the `excluded` origin meet no term."""
        if not isinstance(profile, Branch):
            return profile and self._of_term(profile, excluded)
        truths = [self.truth(part, excluded) for part in profile.parts]
        met = [truth for truth in truths if truth]
        if profile.operator == "NOT":
            return _negated(truths[0])
        if profile.operator == "OR":
            if met:
                return min(met, key=lambda one: (not one.variants, one.match))
            return None if None in truths else False
        if False in truths:
            return False
        variants = frozenset().union(*(one.variants for one in met))
        unknown = [part for part, truth in zip(profile.parts, truths, strict=True) if truth is None]
        if not all(self._is_presupposed(part, variants) for part in unknown):
            return None
        assumes = bool(unknown) or any(one.assumes_fusion for one in met)
        return Met(max(one.match for one in met), variants, assumes)

    def _is_presupposed(self, part: Profile, variants: frozenset[int]) -> bool:
        """A fused kinase's resistance mutation is often reported without the fusion."""
        found = (self.case.variants[position] for position in variants)
        genes = {v.gene for v in found if v.kind == pb.VARIANT_KIND_SMALL_VARIANT}
        if not isinstance(part, Term) or part.kind != pb.CHANGE_TYPE_FUSION:
            return False
        return bool(genes & {part.gene, part.partner})

    def _of_term(self, term: Term, excluded: int) -> Truth:
        fits: dict[int, Match] = {}
        in_doubt = not self._was_tested(term)
        for position in self.by_gene.get(term.gene, ()):
            variant = self.case.variants[position]
            if (
                variant.status == pb.VARIANT_STATUS_ABSENT
                or _KINDS.get(variant.kind, term.kind) != term.kind
            ):
                continue
            readable = (
                variant.status == pb.VARIANT_STATUS_PRESENT
                and variant.kind in _KINDS
                and not variant.gene_by_position
            )
            match = term.fit(variant) if readable else None
            if match and variant.origin != excluded and self._may_meet(position, term, match):
                fits[position] = match
            # A change that could not be read, or that only narrowly does not count, may be one.
            in_doubt |= (
                bool(match)
                or not readable
                or not (variant.consequence or variant.copy_number_level or variant.partner)
            )
        truth: Truth = None if in_doubt else False
        if fits:
            best = min(fits.values())
            truth = Met(best, frozenset(n for n, match in fits.items() if match == best))
        return _negated(truth) if term.wild_type else truth

    def _may_meet(self, position: int, term: Term, match: Match) -> bool:
        variant = self.case.variants[position]
        if match == EXACT:
            return True
        if variant.significance in DOUBTED:
            return False
        # Its last exon's common stop, K3326*, and those after it do no harm.
        if term.gene == "BRCA2" and variant.codon >= 3326 and not variant.significance:
            return False
        if not term.of_harmful_only or variant.significance in PATHOGENIC:
            return True
        if variant.consequence in TRUNCATING:
            return term.gene in self.suppressors
        in_an_exon = variant.consequence == pb.CONSEQUENCE_INFRAME_INDEL and match != GENE
        return in_an_exon or position in self.known_changes

    def _was_tested(self, term: Term) -> bool:
        small = term.kind == pb.CHANGE_TYPE_SMALL_VARIANT
        return any(
            (region.exome or term.gene in genes)
            and term.gene not in region.uncalled_genes
            and (covers_small_variants(region) if small else term.kind in region.change_types)
            for region, genes in self._regions
        )


def _negated(truth: Truth) -> Truth:
    return None if truth is None else _BY_ABSENCE if truth is False else False
