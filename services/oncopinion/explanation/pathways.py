"""A genomic attribution, given the names on the card."""

from collections import Counter, defaultdict

import numpy as np

from oncopinion.bundle.genomic.card import Attribution
from oncopinion.bundle.tensors import from_sparse
from oncopinion.v1 import inference_pb2
from oncopinion.v1 import opinion_pb2 as pb

MAX_PATHWAYS = 10
# A driver lies in dozens of pathways, and would otherwise fill the list alone.
_MAX_FOR_SAME_GENES = 3
# "Signal Transduction" says little, so it is named only for a gene that nothing narrower holds.
_BROAD_SHARE = 0.25


class PathwayExplainer:
    def __init__(self, named: Attribution, genes: int) -> None:
        self._card = named
        self._genes = [frozenset(pathway.genes) for pathway in self._card.pathways]
        self._levels = np.array([pathway.level for pathway in self._card.pathways], np.intp)
        self._level_count = int(self._levels.max(initial=0))
        self._in_pathways = frozenset().union(*self._genes)
        broad = _BROAD_SHARE * genes
        narrowly = frozenset().union(*(g for g in self._genes if len(g) <= broad))
        self._named_for = [g if len(g) <= broad else g - narrowly for g in self._genes]

    def explain(self, attribution: inference_pb2.Attribution) -> pb.Explanation:
        explanation = pb.Explanation(
            method=self._card.method,
            contrast=attribution.contrast,
            score_change=attribution.score_change,
            residual=attribution.score_change - attribution.input_total,
        )
        alterations = self._add_sources(explanation, attribution)
        self._add_pathways(explanation, attribution, alterations)
        explanation.summary = summarize(explanation)
        return explanation

    def _add_sources(
        self, explanation: pb.Explanation, attribution: inference_pb2.Attribution
    ) -> dict[str, list[str]]:
        """Returns the alterations of each gene, the largest contributor first."""
        rows, values = from_sparse(attribution.sources)
        contributions = dict(zip(rows.tolist(), values.tolist(), strict=True))
        found = defaultdict(list)
        for finding in attribution.findings:
            found[finding.source].append(finding.description)
            contributions.setdefault(finding.source, 0.0)
        alterations = {}
        routed = bypassed = 0.0
        for row, value in sorted(contributions.items(), key=lambda pair: -abs(pair[1])):
            source = self._card.sources[row]
            bypasses = source.name not in self._in_pathways
            if source.kind == "gene":
                alterations[source.name] = found[row]
                explanation.genes.add(
                    gene=source.name,
                    contribution=value,
                    alterations=found[row],
                    bypasses_pathways=bypasses,
                )
            else:
                explanation.other_factors.add(name=source.name, contribution=value)
            if not bypasses:
                routed += abs(value)
            elif source.kind != "clinical factor":
                bypassed += abs(value)
        explanation.bypass_share = bypassed and bypassed / (bypassed + routed)
        return alterations

    def _add_pathways(
        self,
        explanation: pb.Explanation,
        attribution: inference_pb2.Attribution,
        alterations: dict[str, list[str]],
    ) -> None:
        rows, values = from_sparse(attribution.pathways)
        by_member = values.reshape(len(rows), self._card.members)
        means = by_member.sum(axis=1, dtype=np.float64) / self._card.members
        totals = np.bincount(self._levels[rows], means, self._level_count + 1).tolist()
        for level, total in enumerate(totals[1:], start=1):
            explanation.levels.add(
                level=level, pathways=total, bypass=attribution.input_total - total
            )
        agreeing = (by_member * means[:, None] >= (means * means / 2)[:, None]).sum(axis=1)
        order = np.argsort(-np.abs(means), kind="stable")
        named: Counter[tuple[str, ...]] = Counter()
        for row, mean, members in zip(
            rows[order].tolist(), means[order].tolist(), agreeing[order].tolist(), strict=True
        ):
            if self._named_for[row].isdisjoint(alterations):
                continue
            genes = tuple(filter(self._genes[row].__contains__, alterations))
            named[genes] += 1
            if named[genes] > _MAX_FOR_SAME_GENES:
                continue
            pathway = self._card.pathways[row]
            explanation.pathways.add(
                id=pathway.id,
                name=pathway.name,
                contribution=mean,
                agreement=members / self._card.members,
                alterations=dict.fromkeys(name for gene in genes for name in alterations[gene]),
                level=pathway.level,
                genes=genes,
            )
            if len(explanation.pathways) == MAX_PATHWAYS:
                break


def summarize(explanation: pb.Explanation) -> str:
    contrast = explanation.contrast
    target = contrast.label + (f" rather than {contrast.versus}" if contrast.versus else "")
    parts = [(g.contribution, " and ".join(g.alterations[:2])) for g in explanation.genes[:8]]
    parts += [(f.contribution, f.name) for f in explanation.other_factors]
    parts.sort(reverse=True)
    notable = max((abs(value) for value, _ in parts), default=0) / 5
    toward = dict.fromkeys(name for value, name in parts[:3] if value > notable)
    against = dict.fromkeys(name for value, name in parts[:-3:-1] if value < -notable)
    sentences = [f"Contributed most toward {target}: {', '.join(toward) or 'nothing reported'}."]
    if against:
        sentences.append(f"Contributed against it: {', '.join(against)}.")
    if pathway := next((p for p in explanation.pathways if p.contribution > 0), None):
        sentences.append(f"Among pathways, {pathway.name} ({pathway.id}) contributed most.")
    return " ".join(sentences)
