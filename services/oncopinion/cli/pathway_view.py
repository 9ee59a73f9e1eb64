"""A genomic explanation in the terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from oncopinion.cli.case_view import heading, paragraph
from oncopinion.cli.terminal import plain, table, weight
from oncopinion.presentation import words
from oncopinion.v1 import opinion_pb2 as pb


def why_by_pathway(explanation: pb.Explanation) -> Iterator[RenderableType]:
    yield heading(f"Why {words.contrast(explanation)}")
    yield paragraph(explanation.summary)
    parts = words.findings_of(explanation)
    listing = table("Finding", "Contributed")
    for name, contribution in parts:
        listing.add_row(plain(name), weight(contribution, max(abs(value) for _, value in parts)))
    yield from ("", listing)
    if pathways := explanation.pathways[: words.PATHWAYS]:
        listing = table("Pathway", "Contributed", "Agreement", right=(2,))
        listing.columns[1].no_wrap = True
        for pathway in pathways:
            title = Text.assemble(pathway.name, (f" {pathway.id}", "dim"))
            listing.add_row(
                Group(title, Padding(plain(words.some(list(pathway.alterations))), (0, 0, 0, 2))),
                weight(pathway.contribution, abs(pathways[0].contribution)),
                f"{pathway.agreement:.0%}"
                + ("" if pathway.agreement >= words.STABLE else "\nunstable"),
            )
        yield from ("", listing)
    yield paragraph(
        "Pathways overlap, so they do not add up. Agreement is the share of separately trained "
        f"networks that find the same. {explanation.bypass_share:.0%} of the genomic contribution "
        "went through no pathway.",
        "dim",
    )
