"""An omics attribution, given the names on the card."""

from collections import defaultdict

from oncopinion.bundle.genomic.card import Attribution, Source
from oncopinion.bundle.omics.card import PATHWAY_CHECKS, OmicsCard
from oncopinion.bundle.tensors import from_sparse
from oncopinion.explanation.pathways import PathwayExplainer, summarize
from oncopinion.presentation.words import OTHER_GENES, STABLE
from oncopinion.v1 import inference_pb2
from oncopinion.v1 import opinion_pb2 as pb

MAX_GENES, MAX_INTERACTIONS, _MAX_UNDER_A_PATHWAY = 50, 15, 10
_UNTESTED = "what was not tested, at its usual frequency"
_NONE_STABLE = "In validation, none of this model's pathways stood out against shuffled labels."


class OmicsExplainer:
    """Every gene of a profile has a value, so only those that weighed most are listed."""

    def __init__(self, card: OmicsCard) -> None:
        self._card = named = card.attribution
        sources = [
            Source(
                name=one.name, kind="gene" if one.kind in ("gene", "mirna") else "clinical factor"
            )
            for one in named.sources
        ]
        self._pathways = PathwayExplainer(
            Attribution(
                method=named.method,
                knowledge=named.knowledge,
                members=named.members,
                sources=sources,
                pathways=named.nodes,
            ),
            genes=sum(source.kind == "gene" for source in sources),
        )
        stable = card.figures.get(PATHWAY_CHECKS, {}).get("stable")
        self._none_stable = stable is not None and not stable.value
        self._nodes = {node.id: position for position, node in enumerate(named.nodes)}

    def explain(self, attribution: inference_pb2.Attribution) -> pb.Explanation:
        explanation = self._pathways.explain(attribution)
        described = {self._card.sources[f.source].name: f.description for f in attribution.findings}
        for factor in explanation.other_factors:
            factor.name = described.get(factor.name, factor.name)
        if attribution.untested:
            explanation.other_factors.add(name=_UNTESTED, contribution=attribution.untested)
        for pathway in explanation.pathways:
            del pathway.genes[_MAX_UNDER_A_PATHWAY:]
            del pathway.alterations[_MAX_UNDER_A_PATHWAY:]
        self._add_activity(explanation, attribution)
        self._add_subnetwork(explanation, attribution)
        explanation.summary = summarize(explanation)
        if first := next((p for p in explanation.pathways if p.contribution > 0), None):
            doubts = (
                (first.agreement < STABLE, "Separately trained networks disagree on that."),
                (attribution.untested, "Pathways include what was assumed of untested genes."),
                (self._none_stable, _NONE_STABLE),
            )
            explanation.summary += "".join(f" {doubt}" for holds, doubt in doubts if holds)
        if rest := explanation.genes[MAX_GENES:]:
            total = sum(gene.contribution for gene in rest)
            explanation.other_factors.add(name=OTHER_GENES, contribution=total)
            del explanation.genes[MAX_GENES:]
        return explanation

    def _add_activity(
        self, explanation: pb.Explanation, attribution: inference_pb2.Attribution
    ) -> None:
        explanation.activity = self._card.activity
        rows, values = from_sparse(attribution.activity)
        activity = dict(zip(rows.tolist(), values.tolist(), strict=True))
        for pathway in explanation.pathways if self._card.activity else ():
            pathway.activity = activity.get(self._nodes[pathway.id], 0)

    def _add_subnetwork(
        self, explanation: pb.Explanation, attribution: inference_pb2.Attribution
    ) -> None:
        rows, values = from_sparse(attribution.edges)
        carried: defaultdict[tuple[str, ...], float] = defaultdict(float)
        for row, value in zip(rows.tolist(), values.tolist(), strict=True):
            ends = sorted({self._card.sources[end].name for end in self._card.edges[row]})
            if len(ends) > 1:
                carried[tuple(ends)] += value
        largest = sorted(carried.items(), key=lambda pair: -abs(pair[1]))[:MAX_INTERACTIONS]
        for (gene, partner), value in largest:
            explanation.subnetwork.add(
                name=f"{gene} and {partner}", gene=gene, partner=partner, contribution=value
            )
