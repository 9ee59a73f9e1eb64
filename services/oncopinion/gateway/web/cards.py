"""An opinion as a CDS Hooks card, and a card's feedback as ours."""

from typing import Any

from oncopinion.presentation import words
from oncopinion.v1 import opinion_pb2 as pb

_REASONS = "urn:oncopinion:override-reason"
_VERDICTS = {
    "agree": (pb.VERDICT_AGREE, "I agree"),
    "disagree": (pb.VERDICT_DISAGREE, "I disagree"),
    "not-relevant": (pb.VERDICT_DISMISS, "Not relevant"),
}
_SUMMARY, _REASON = 139, 2000


def is_worth_a_card(opinion: pb.Opinion) -> bool:
    return bool(_answers(opinion)) and not opinion.superseded_by


def card_of(opinion: pb.Opinion, name: str, url: str) -> dict[str, Any]:
    first, *_ = answers = _answers(opinion)
    alarming = first.prediction.confident and words.contradicts(first.prediction)
    # Only the card's own words and numbers go here, since some EHRs render it as markup.
    summary = f"Research only. {first.model.name}: {words.verdict(first)}"
    summary += ", unlike the record" * alarming
    paragraphs = [*opinion.warnings]
    for one in answers:
        prediction = one.prediction
        paragraphs += [
            f"{one.model.name}: {words.verdict(one)}.",
            f"Plausible: {', '.join(prediction.plausible_labels)}." * bool(prediction.classes),
            *words.qualifications(prediction),
            prediction.recorded_diagnosis.summary,
            one.explanation.summary,
            prediction.basis.summary,
            f"It cannot give: {', '.join(one.unsupported_labels)}."
            if one.unsupported_labels
            else "",
            one.notice,
        ]
    return {
        "uuid": name,
        "summary": _cut(summary, _SUMMARY),
        "detail": "\n\n".join(words.as_markdown(text) for text in paragraphs if text),
        "indicator": "warning" if alarming else "info",
        "source": {"label": f"Oncopinion, {first.model.name} version {first.model.version}"},
        "overrideReasons": [
            {"system": _REASONS, "code": code, "display": text}
            for code, (_, text) in _VERDICTS.items()
        ],
        "links": [
            {
                "label": "Open the full report",
                "url": f"{url}/opinions/{opinion.id}",
                "type": "absolute",
            }
        ],
    }


def feedback_of(stated: dict[str, Any]) -> pb.Feedback:
    """It raises `LookupError`, `TypeError` or `AttributeError` on another shape."""
    verdict = {"accepted": pb.VERDICT_AGREE, "overridden": pb.VERDICT_DISMISS}[stated["outcome"]]
    override = stated.get("overrideReason") or {}
    coding = override.get("reason") or {}
    reason = str(coding.get("display") or coding.get("code") or "")
    if coding.get("system") in (_REASONS, None) and coding.get("code") in _VERDICTS:
        verdict, reason = _VERDICTS[coding["code"]]
    comment = str(override.get("userComment") or "")
    return pb.Feedback(
        verdict=verdict, reason=_cut(": ".join(filter(None, (reason, comment))), _REASON)
    )


def _answers(opinion: pb.Opinion) -> list[pb.Assessment]:
    return [
        one
        for one in opinion.assessments
        if one.HasField("prediction") and not one.HasField("recall")
    ]


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"
