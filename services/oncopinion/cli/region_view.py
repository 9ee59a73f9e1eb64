"""An explanation by region in the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from oncopinion.cli.case_view import heading, paragraph, side
from oncopinion.cli.terminal import percent, plain, table, weight
from oncopinion.v1.opinion_pb2 import Assessment
from oncopinion.v1.region_pb2 import Region

_IN_DETAIL = 4


def why_by_region(assessment: Assessment) -> Iterator[RenderableType]:
    explanation, sides = assessment.explanation, assessment.prediction.sides
    yield heading("Lesions")
    yield paragraph(explanation.summary)
    for one in sides if len(sides) > 1 else ():
        classes = ", ".join(f"{entry.label} {percent(entry.probability)}" for entry in one.classes)
        yield paragraph(f"{side(one.laterality).title() or 'Side not stated'}: {classes}.")
    for position, region in enumerate(explanation.regions):
        yield from _described(region)
        if position < _IN_DETAIL:
            yield from ("", _contributions(region, explanation.contrast.label))


def _described(region: Region) -> Iterator[RenderableType]:
    view, size = region.view, region.size
    where = side(region.laterality) or "side not stated"
    yield heading(
        f"{region.name.title()}, {where}: {percent(view.malignant_probability)} malignant"
    )
    frame = f", frame {view.frame.number}" if view.frame.number > 1 else ""
    others = f" and {len(region.other_views)} other view(s)" if region.other_views else ""
    measured = f"{size.width_mm:.0f} mm wide, {size.height_mm:.0f} mm high"
    yield paragraph(
        f"In image {view.image_index + 1}{frame}{others}; "
        f"{measured if region.HasField('size') else 'no scale, so no size'}. "
        f"Chance that it is a lesion: {percent(view.lesion_probability)}."
    )
    terms = [
        f"{term.name}: {term.value}"
        + (f" ({percent(term.probability)})" if term.probability else "")
        for term in region.descriptors
    ]
    yield paragraph("; ".join(terms))


def _contributions(region: Region, label: str) -> RenderableType:
    parts = [(f"look of the {zone.name}", zone.contribution) for zone in region.zones]
    parts += [(f"{one.name}: {one.value:.2f}", one.contribution) for one in region.features]
    parts.sort(key=lambda part: -abs(part[1]))
    listing = table("Against an average lesion", f"Contributed to {label}")
    for name, contribution in parts:
        name = name.replace("the posterior", "the posterior zone")
        listing.add_row(plain(name), weight(contribution, abs(parts[0][1])))
    return listing
