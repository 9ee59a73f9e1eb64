"""An opinion as one page for a tumor board."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from jinja2 import Template

from oncopinion.bundle.card import Card
from oncopinion.explanation.report.validation import Row, record_on_such_answers
from oncopinion.knowledge.civic.terms import PATHOGENIC
from oncopinion.knowledge.naming import name_variant
from oncopinion.platform.blobs import BlobStore
from oncopinion.presentation import words
from oncopinion.presentation.pages import templates
from oncopinion.v1 import case_pb2 as pb
from oncopinion.v1.opinion_pb2 import Assessment, Opinion

if TYPE_CHECKING:
    from oncopinion.explanation.report.pictures import Picture

_LISTED, _EVIDENCE_SHOWN, _ON_THE_FIRST_SCREEN, _FACTS = 60, 5, 4, 10
_WEIGHTY = (pb.NOTE_KIND_CONFLICT, pb.NOTE_KIND_CAUTION)

_Lines = list[tuple[str, bool]]  # Each with whether it is a result, and not the lack of one.


class _Model(NamedTuple):
    position: int
    assessment: Assessment
    card: Card
    record: list[Row]
    pictures: list["Picture"]
    more_pictures: int


@cache
def _template() -> Template:
    environment = templates(__package__)
    environment.filters["marker"] = lambda one: f"{one.name} {words.marker(one)}"
    return environment.get_template("report.html")


def write_html(
    opinion: Opinion,
    card_of: Callable[[str], Card],
    statements: Mapping[int, str],
    pixels: BlobStore,
) -> str:
    case, unused, models = opinion.case, words.unused_findings(opinion), []
    for position, assessment in enumerate(opinion.assessments):
        card = card_of(assessment.model.digest)
        pictures: tuple[list[Picture], int] = [], 0
        if assessment.prediction.sides:
            from oncopinion.explanation.report.pictures import pictures_of

            pictures = pictures_of(case, assessment, pixels)
        record = record_on_such_answers(card, assessment.prediction)
        models.append(_Model(position, assessment, card, record, *pictures))
    evidence = defaultdict(list)
    for item in words.foremost(opinion.evidence):
        evidence[words.some(list(item.alterations))].append(item)
    return _template().render(
        opinion=opinion,
        models=models,
        is_genomic=words.is_sequenced(case),
        reads_images=any(one.prediction.sides for one in opinion.assessments),
        record=list(_record(opinion)),
        findings=[
            (name_variant(variant), variant, words.remarks_on(variant, unused.get(position)))
            for position, variant in words.counted_first(case, unused)[:_LISTED]
        ],
        notes=sorted(case.notes, key=lambda note: note.kind not in _WEIGHTY),
        cautions=sum(note.kind in _WEIGHTY for note in case.notes),
        evidence=evidence,
        unmatched=_unmatched(opinion),
        statements=statements,
        listed=_LISTED,
        shown=_EVIDENCE_SHOWN,
    )


def _unmatched(opinion: Opinion) -> list[str]:
    matched = {
        name.partition(" (")[0] for item in opinion.evidence.items for name in item.alterations
    }
    found = (v for v in opinion.case.variants if v.status == pb.VARIANT_STATUS_PRESENT)
    return [name for name in dict.fromkeys(map(name_variant, found)) if name not in matched]


def _record(opinion: Opinion) -> Iterator[tuple[str, _Lines]]:
    case = opinion.case
    diagnoses = [
        d.display + " (past)" * d.past for d in sorted(case.diagnoses, key=lambda d: d.past)
    ]
    yield "Diagnosis", _lines(diagnoses, "None recorded")
    if case.characteristics and words.read_by(opinion, "clinical"):
        latest = {one.name: one for one in reversed(case.characteristics)}
        facts = [f"{name} {one.value}" for name, one in reversed(latest.items())]
        yield "Clinical facts", [(words.some(facts, _FACTS), True)]
    for name, title in (("TMB", "Tumor mutational burden"), ("MSI", "Microsatellite instability")):
        stated = [words.marker(one) for one in case.characteristics if one.name == name]
        if stated or words.is_sequenced(case):
            yield title, _lines(stated, "Not reported")
    if words.is_sequenced(case):
        yield "Pathogenic germline findings", _germline(case)


def _germline(case: pb.Case) -> _Lines:
    inherited = [
        variant
        for variant in case.variants
        if (variant.origin, variant.status)
        == (pb.VARIANT_ORIGIN_GERMLINE, pb.VARIANT_STATUS_PRESENT)
    ]
    pathogenic = [
        f"{name_variant(v)} ({words.significance(v)})"
        for v in inherited
        if v.significance in PATHOGENIC
    ]
    lines = [(line, True) for line in dict.fromkeys(pathogenic)]
    lines = lines or [("None reported, which does not exclude one", False)]
    if unclassified := [name_variant(variant) for variant in inherited if not variant.significance]:
        lines.append((f"Germline, with no classification: {words.some(unclassified)}", True))
    return lines


def _lines(stated: list[str], otherwise: str) -> _Lines:
    distinct = list(dict.fromkeys(stated))
    lines = [(line, True) for line in distinct[:_ON_THE_FIRST_SCREEN]]
    if (more := len(distinct) - _ON_THE_FIRST_SCREEN) > 0:
        lines.append((f"and {more} more", False))
    return lines or [(otherwise, False)]
