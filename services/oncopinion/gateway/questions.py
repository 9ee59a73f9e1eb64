"""What a board asks about an opinion. Nothing here is stored."""

from oncopinion.gateway.steps import Steps
from oncopinion.knowledge.naming import name_variant
from oncopinion.platform.errors import InputError, UnknownLabelError
from oncopinion.platform.subjects import answering
from oncopinion.presentation import words
from oncopinion.v1 import gateway_pb2 as pb
from oncopinion.v1.case_pb2 import VARIANT_STATUS_PRESENT, Case
from oncopinion.v1.inference_pb2 import PredictItem
from oncopinion.v1.opinion_pb2 import Assessment, Contrast, Opinion

_UNLIKELY = 0.5


async def again(steps: Steps, case: Case, first: Assessment, contrast: Contrast) -> Assessment:
    """By the version that gave `first`."""
    (assessment,), _ = await steps.assess(PredictItem(case=case, contrast=contrast, as_in=first), 0)
    return assessment


def _with_classes(opinion: Opinion, model: str) -> Assessment:
    names = (one.model.name for one in opinion.assessments if one.prediction.classes)
    assessment = answering(opinion, model.strip() or next(names, ""))
    if not assessment.prediction.classes:
        raise InputError(f"{assessment.model.name} gives a number, and has no classes to compare")
    return assessment


async def explain_contrast(
    steps: Steps, opinion: Opinion, request: pb.ExplainContrastRequest
) -> pb.ExplainContrastResponse:
    if not (request.contrast.label.strip() or request.contrast.versus.strip()):
        raise InputError("name a class to explain, or one to set against the first answer")
    assessment = await again(
        steps, opinion.case, _with_classes(opinion, request.model), request.contrast
    )
    assessment.notice = " ".join([*opinion.warnings, assessment.notice])
    return pb.ExplainContrastResponse(assessment=assessment)


async def what_if(
    steps: Steps, opinion: Opinion, request: pb.AskWhatIfRequest
) -> pb.AskWhatIfResponse:
    variants, without = opinion.case.variants, set(request.without)
    genomic = [one.model.name for one in opinion.assessments if words.reads_alterations(one)]
    first = answering(opinion, request.model or next(iter(genomic), ""))
    if first.model.name not in genomic:
        raise InputError(f"{first.model.name} reads no alterations")
    if not without or not all(
        n < len(variants) and variants[n].status == VARIANT_STATUS_PRESENT for n in without
    ):
        raise InputError("name one or more alterations that were found, by their positions")
    case = Case.FromString(opinion.case.SerializeToString())
    for position in sorted(without, reverse=True):
        del case.variants[position]
    assessment = await again(steps, case, first, Contrast())
    absent = words.some([name_variant(variants[position]) for position in sorted(without)], 5)
    assessment.notice = " ".join(
        [f"HYPOTHETICAL: as if without {absent}.", *opinion.warnings, assessment.notice]
    )
    summary = f"Without {absent}, {_change(first, assessment)}."
    return pb.AskWhatIfResponse(assessment=assessment, summary=summary)


def _change(first: Assessment, then: Assessment) -> str:
    if not then.HasField("prediction"):
        return "the model would give no answer"
    if not first.prediction.classes:
        return f"the answer goes from {words.verdict(first)} to {words.verdict(then)}"
    top, now = (
        first.prediction.classes[0],
        {c.label: c.probability for c in then.prediction.classes},
    )
    change = (
        f"{top.label} goes from {words.percent(top.probability)} to {words.percent(now[top.label])}"
    )
    label = then.prediction.classes[0].label
    return change + f", and {label} comes first" * (label != top.label)


def differential(
    opinion: Opinion, request: pb.AskDifferentialRequest
) -> pb.AskDifferentialResponse:
    assessment = _with_classes(opinion, request.model)
    classes, asked = (
        assessment.prediction.classes,
        {label.strip().casefold() for label in request.labels},
    )
    within = [entry for entry in classes if entry.label.casefold() in asked]
    # Leaving an unknown one out would hand its share to the others.
    if len(within) < max(len(asked), 2):
        labels = ", ".join(sorted(entry.label for entry in classes))
        raise UnknownLabelError(f"a differential is two or more of: {labels}")
    share = sum(entry.probability for entry in within)
    response = pb.AskDifferentialResponse(share=share)
    for entry in within:
        response.classes.add(
            label=entry.label, probability=entry.probability / share if share else 1 / len(within)
        )
    top = response.classes[0]
    sentences = [
        f"If it is one of these, {top.label} comes first ({words.percent(top.probability)}).",
        f"The model gives them {words.percent(share)} in all.",
    ]
    if share < _UNLIKELY:
        sentences.insert(0, "The model expects none of these, so do not rely on this ranking.")
    if classes[0] not in within:
        sentences.append(f"Its own first answer, {classes[0].label}, is not among them.")
    sentences.append("These conditional probabilities have not been validated.")
    response.summary = " ".join([*sentences, *opinion.warnings, assessment.notice])
    return response
