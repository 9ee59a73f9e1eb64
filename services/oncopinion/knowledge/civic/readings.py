"""An evidence item in plain words, with its direction."""

import re
from collections.abc import Mapping

_CLAIMS = {
    "Sensitivity/Response": "response to {}",
    "Resistance": "resistance to {}",
    "Reduced Sensitivity": "reduced sensitivity to {}",
    "Adverse Response": "an adverse response to {}",
    "Poor Outcome": "a worse outcome",
    "Better Outcome": "a better outcome",
    "Positive": "an association with this disease",
    "Negative": "a negative diagnostic finding (see its summary)",
    "Predisposition": "a predisposition to this disease",
    "Protectiveness": "protection from this disease",
    "Oncogenicity": "a role in causing cancer",
    "Gain of Function": "a gain of function",
    "Loss of Function": "a loss of function",
    "Unaltered Function": "unaltered function",
    "Dominant Negative": "a dominant negative effect",
    "Neomorphic": "a new function",
}
_JOINED_BY = {"Combination": " with ", "Substitutes": " or ", "Sequential": " and "}
_DIRECTIONS = {"Supports": "Evidence for", "Does Not Support": "Evidence against"}


def reading_of(row: Mapping[str, str]) -> str:
    claim, direction = _CLAIMS.get(row["significance"]), _DIRECTIONS.get(row["evidence_direction"])
    names = re.split(r",(?![ \d])", row["therapies"])
    therapies = _JOINED_BY.get(row["therapy_interaction_type"], ",").join(names)
    if row["therapy_interaction_type"] == "Sequential":  # The export does not keep their order.
        therapies += ", one after the other"
    if claim and direction:
        return f"{direction} {claim.format(therapies or 'a therapy')}"
    if (row["evidence_type"], direction) == ("Prognostic", _DIRECTIONS["Does Not Support"]):
        return "Evidence against a bearing on the outcome"
    return f"{row['evidence_type']} evidence{therapies and f' on {therapies}'}, with no conclusion"
