"""What the models say, as metrics."""

from oncopinion.platform import metrics
from oncopinion.platform.failed_models import has_failed
from oncopinion.v1.opinion_pb2 import AbstentionReason, Opinion


def count_assessments(opinion: Opinion) -> None:
    for one in opinion.assessments:
        outcome, reason = "answered", ""
        if has_failed(one):
            continue  # Counted where its cause was known.
        if one.HasField("abstention"):
            outcome = "abstained"
            reason = AbstentionReason.Name(one.abstention.reason).removeprefix("ABSTENTION_REASON_")
        metrics.ASSESSMENTS.labels(one.model.name, one.model.version, outcome, reason).inc()
