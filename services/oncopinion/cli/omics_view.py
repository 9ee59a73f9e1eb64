"""What only an omics model's answer has, in the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from oncopinion.cli.case_view import heading, paragraph
from oncopinion.cli.terminal import table
from oncopinion.presentation import outcomes, words
from oncopinion.v1.opinion_pb2 import Assessment


def omics_answer(assessment: Assessment) -> Iterator[RenderableType]:
    prediction = assessment.prediction
    if not prediction.classes:
        yield heading(f"{assessment.model.name}: {words.verdict(assessment)}")
    if prediction.HasField("survival"):
        listing = table("Risk within", "This patient", "Average values", right=(1, 2))
        for point in outcomes.milestones(prediction.survival):
            risks = (words.percent(1 - share) for share in (point.survival, point.baseline))
            listing.add_row(outcomes.span(point.months), *risks)
        yield listing
    if prediction.HasField("estimate"):
        yield paragraph(outcomes.about_estimate(prediction.estimate), "dim")
    if prediction.stratum:
        yield paragraph(f"Stratum: {prediction.stratum}.")
    yield from (paragraph(line, "yellow") for line in words.qualifications(prediction))
