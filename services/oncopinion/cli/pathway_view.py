"""A genomic explanation in the terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from oncopinion.cli.case_view import heading, paragraph
from oncopinion.cli.terminal import plain, table, weight
from oncopinion.v1 import opinion_pb2 as pb

_PATHWAYS = 6
_GENES = 8
_ALTERATIONS = 3
_STABLE = 0.8


def _some(names: list[str]) -> Text:
    more = f" and {len(names) - _ALTERATIONS} more" if len(names) > _ALTERATIONS else ""
    return plain(", ".join(names[:_ALTERATIONS]) + more)


def _gene_label(gene: pb.GeneContribution) -> Text:
    """A fusion has a row for each of its genes."""
    fused = any("::" in alteration for alteration in gene.alterations)
    return _some(list(gene.alterations)) + (f" (through {gene.gene})" if fused else "")


def why_by_pathway(explanation: pb.Explanation) -> Iterator[RenderableType]:
    contrast = explanation.contrast
    yield heading(f"Why {contrast.label}" + (contrast.versus and f" rather than {contrast.versus}"))
    yield paragraph(explanation.summary)
    parts = [(_gene_label(gene), gene.contribution) for gene in explanation.genes[:_GENES]]
    if rest := explanation.genes[_GENES:]:
        parts.append((plain(f"{len(rest)} more genes"), sum(gene.contribution for gene in rest)))
    parts += [(plain(f.name, "italic"), f.contribution) for f in explanation.other_factors]
    listing = table("Finding", "Contributed")
    for name, contribution in parts:
        listing.add_row(name, weight(contribution, max(abs(value) for _, value in parts)))
    yield from ("", listing)
    if pathways := explanation.pathways[:_PATHWAYS]:
        listing = table("Pathway", "Contributed", "Agreement", right=(2,))
        listing.columns[1].no_wrap = True
        for pathway in pathways:
            name = Text.assemble(pathway.name, (f" {pathway.id}", "dim"))
            listing.add_row(
                Group(name, Padding(_some(list(pathway.alterations)), (0, 0, 0, 2))),
                weight(pathway.contribution, abs(pathways[0].contribution)),
                f"{pathway.agreement:.0%}" + ("" if pathway.agreement >= _STABLE else "\nunstable"),
            )
        yield from ("", listing)
    yield paragraph(
        "Pathways overlap, so they do not add up. Agreement is the share of separately trained "
        f"networks that find the same. {explanation.bypass_share:.0%} of the genomic contribution "
        "went through no pathway.",
        "dim",
    )
