"""A prediction beside the recorded diagnosis."""

from collections.abc import Collection, Sequence

from oncopinion.knowledge.cancer_types import diagnoses_of_the_test
from oncopinion.v1 import case_pb2
from oncopinion.v1 import opinion_pb2 as pb

_WORDS = {
    pb.AGREEMENT_AGREES: "The model's first answer agrees.",
    pb.AGREEMENT_PLAUSIBLE: "It is among the plausible types, but is not the model's first answer.",
    pb.AGREEMENT_DISAGREES: "The model disagrees: this is not among the plausible types.",
    pb.AGREEMENT_OUTSIDE_MODEL: "The model cannot give this type, so its answer is no evidence "
    "against it.",
    pb.AGREEMENT_NOTHING_TO_COMPARE: "It names no known primary site to compare with.",
}
_BEST_FIRST = list(_WORDS)


def compare_with_record(
    case: case_pb2.Case, labels: Collection[str], plausible: Sequence[str]
) -> pb.DiagnosisComparison:
    """`plausible` starts with the top class."""
    if not case.diagnoses:
        return pb.DiagnosisComparison(
            agreement=pb.AGREEMENT_NOTHING_TO_COMPARE, summary="No cancer diagnosis is recorded."
        )
    primaries = [d for d in diagnoses_of_the_test(case) if d.cancer_types]
    agreement, diagnosis = min(
        ((_agreement(d.cancer_types, labels, plausible), d) for d in primaries or case.diagnoses),
        key=lambda pair: _BEST_FIRST.index(pair[0]),
    )
    types = f" ({' or '.join(diagnosis.cancer_types)})" if diagnosis.cancer_types else ""
    summary = f"Recorded: {diagnosis.display}{types}. {_WORDS[agreement]}"
    if others := dict.fromkeys(d.display for d in case.diagnoses if d.display != diagnosis.display):
        summary += f" Also recorded: {'; '.join(others)}."
    return pb.DiagnosisComparison(agreement=agreement, summary=summary)


def _agreement(
    types: Sequence[str], labels: Collection[str], plausible: Sequence[str]
) -> pb.Agreement.ValueType:
    if not types:
        return pb.AGREEMENT_NOTHING_TO_COMPARE
    if plausible[0] in types:
        return pb.AGREEMENT_AGREES
    if any(label in types for label in plausible):
        return pb.AGREEMENT_PLAUSIBLE
    known = all(name in labels for name in types)
    return pb.AGREEMENT_DISAGREES if known else pb.AGREEMENT_OUTSIDE_MODEL
