"""A genomic explanation in the terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from oncopinion.cli.case_view import heading, paragraph
from oncopinion.cli.terminal import plain, table, weight
from oncopinion.presentation import words
from oncopinion.v1 import opinion_pb2 as pb


def _weights(title: str, parts: list[tuple[str, float]]) -> Iterator[RenderableType]:
    listing = table(title, "Contributed")
    for name, contribution in parts:
        listing.add_row(plain(name), weight(contribution, max(abs(value) for _, value in parts)))
    yield from ("", listing) if parts else ()


def why_by_pathway(assessment: pb.Assessment) -> Iterator[RenderableType]:
    explanation, is_omics = assessment.explanation, words.is_omics(assessment.prediction)
    yield heading(words.why(assessment))
    yield paragraph(explanation.summary)
    yield from _weights("Finding", words.findings_of(explanation))
    yield from _weights("Interaction", words.interactions_of(explanation))
    if pathways := explanation.pathways[: words.PATHWAYS]:
        listing = table("Pathway", "Contributed", "Agreement", right=(2,))
        listing.columns[1].no_wrap = True
        for pathway in pathways:
            activity = f", activity {pathway.activity:+.1f}" * pathway.HasField("activity")
            title = Text.assemble(pathway.name, (f" {pathway.id}{activity}", "dim"))
            listing.add_row(
                Group(title, Padding(plain(words.behind(pathway, omics=is_omics)), (0, 0, 0, 2))),
                weight(pathway.contribution, abs(pathways[0].contribution)),
                f"{pathway.agreement:.0%}"
                + ("" if pathway.agreement >= words.STABLE else "\nunstable"),
            )
        yield from ("", listing)
    if pathways or not is_omics:
        yield paragraph(
            "Pathways overlap, so they do not add up. Agreement is the share of separately trained "
            f"networks that find the same. {explanation.bypass_share:.0%} of the genomic "
            "contribution went through no pathway.",
            "dim",
        )
    if is_omics:
        yield paragraph(words.about_weights(assessment), "dim")
