"""An explanation by region in the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from oncopinion.cli.case_view import heading, paragraph
from oncopinion.cli.terminal import plain, table, weight
from oncopinion.presentation import words
from oncopinion.v1.opinion_pb2 import Assessment
from oncopinion.v1.region_pb2 import Region

_IN_DETAIL = 4


def why_by_region(assessment: Assessment) -> Iterator[RenderableType]:
    explanation = assessment.explanation
    yield heading("Lesions")
    yield paragraph(explanation.summary)
    yield from map(paragraph, words.by_side(assessment.prediction))
    for position, region in enumerate(explanation.regions):
        yield heading(words.lesion_title(region))
        yield from map(paragraph, (words.extent_of(region), words.descriptors_of(region)))
        if position < _IN_DETAIL:
            yield from ("", _contributions(region, explanation.contrast.label))


def _contributions(region: Region, label: str) -> RenderableType:
    parts = words.parts_of(region)
    listing = table("Against an average lesion", f"Contributed to {label}")
    for name, contribution in parts:
        listing.add_row(plain(name), weight(contribution, abs(parts[0][1])))
    return listing
