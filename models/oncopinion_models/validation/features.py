"""Cases as tables for the controls."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from oncopinion.bundle.card import Card
from oncopinion.bundle.genomic.card import GenomicCard
from oncopinion.bundle.omics.card import OmicsCard
from oncopinion.bundle.steps.encode import EncodeStep
from oncopinion.bundle.steps.features import SEX, extract_features
from oncopinion.bundle.steps.findings import select_findings
from oncopinion.knowledge.profiles import profiles_of
from oncopinion.knowledge.scales import on_log_scale
from oncopinion.v1 import case_pb2 as pb
from oncopinion_models.validation import controls
from oncopinion_models.validation.outcomes import Array, Outcome
from oncopinion_models.validation.scoring import CLINICAL, as_numbers

Row = dict[str, float]
"""A feature that a row lacks is 0, unless its name begins with `_NUMBER`: then it is missing."""

_CLINICAL, _NUMBER = "clinical:", "#"
_LEAST_PATIENTS = 3


def measurements(card: Card, cases: Sequence[pb.Case]) -> list[Row]:
    """Of the genes that the model reads. An image gives none."""
    if isinstance(card, GenomicCard):
        return alterations(card.encode, cases)
    names = {one.name for one in card.inputs} if isinstance(card, OmicsCard) else set()
    rows = []
    for case in cases:
        row = {f"{v.gene} {v.kind}": 1.0 for v in select_findings(case, names).counted}
        for layer, profile in profiles_of(case).items():
            values = zip(profile.names, on_log_scale(profile.unit, profile.values), strict=True)
            row |= {f"{_NUMBER}{layer} {name}": value for name, value in values if name in names}
        rows.append(row)
    return rows


def alterations(step: EncodeStep, cases: Sequence[pb.Case]) -> list[Row]:
    hotspots = frozenset(step.hotspots)
    found = (
        extract_features(select_findings(case, step.genes).counted, case.patient.sex, hotspots)
        for case in cases
    )
    return [{name: x for name, x in row.items() if not name.startswith(f"{SEX}/")} for row in found]


def sexes(cases: Sequence[pb.Case]) -> Array:
    words = {pb.SEX_FEMALE: "female", pb.SEX_MALE: "male"}
    return np.array([words.get(case.patient.sex, "") for case in cases])


def recorded(cases: Sequence[pb.Case]) -> dict[str, Array]:
    """Sex, and the latest value of each characteristic."""
    latest = [
        {
            one.name: f"{one.number:g}" if one.HasField("number") else one.value
            for one in reversed(case.characteristics)
            if not one.disputed
        }
        for case in cases
    ]
    names = sorted({name for its in latest for name in its})
    columns = {name: np.array([its.get(name, "") for its in latest]) for name in names}
    return {name: its for name, its in ({"sex": sexes(cases)} | columns).items() if any(its)}


def with_covariates(rows: Sequence[Row], columns: Mapping[str, Array]) -> list[Row]:
    joined = [dict(row) for row in rows]
    for name, texts in columns.items():
        numbers = as_numbers(texts)
        for position in np.flatnonzero(texts != ""):
            if numbers is None:
                joined[position][f"{_CLINICAL}{name} {texts[position]}"] = 1
            else:
                joined[position][f"{_NUMBER}{_CLINICAL}{name}"] = numbers[position]
    return joined


def predict_controls(
    train: Sequence[Row], outcome: Outcome, test: Sequence[Row]
) -> dict[str, Array]:
    """Those that the features allow."""
    seen = Counter(name for row in train for name in row)
    names = sorted(name for name, count in seen.items() if count >= _LEAST_PATIENTS)
    is_clinical = np.array([name.removeprefix(_NUMBER).startswith(_CLINICAL) for name in names])
    if not names:
        return {}
    known, unknown = _table(train, names), _table(test, names)
    if is_clinical.all():
        return {CLINICAL: controls.fit_linear(known, outcome)(unknown)}
    return controls.predict_controls(known, is_clinical, outcome, unknown)


def _table(rows: Sequence[Row], names: Sequence[str]) -> Array:
    column = {name: position for position, name in enumerate(names)}
    absent = [np.nan if name.startswith(_NUMBER) else 0 for name in names]
    table = np.tile(np.array(absent, np.float32), (len(rows), 1))
    for cells, row in zip(table, rows, strict=True):
        present = [name for name in row if name in column]
        cells[[column[name] for name in present]] = [row[name] for name in present]
    return table
