"""Observations and Conditions that characterize a tumor."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial

from oncopinion.intake import marker_values as read
from oncopinion.intake.characteristics import agree
from oncopinion.intake.fhir.diagnoses import condition_diagnosis
from oncopinion.intake.fhir.elements import (
    SHAPE_ERRORS,
    Json,
    as_list,
    codes,
    codings,
    extensions,
    words,
)
from oncopinion.intake.fhir.expression import EXPRESSION
from oncopinion.intake.fhir.record import Record, Resource
from oncopinion.intake.fhir.regions import REGION_STUDIED
from oncopinion.intake.fhir.variants import VARIANT
from oncopinion.intake.findings import as_number
from oncopinion.intake.marker_values import Reader, Said, Value
from oncopinion.v1 import case_pb2 as pb

OF_THE_SPECIMEN = ("TMB", "MSI")
_T, _N, _M = (partial(read.category, letter) for letter in "TNM")
# A name, its reader, and its codes. A concept with none of them is looked up by its words.
_KINDS: tuple[tuple[str, Reader, str], ...] = (
    ("TMB", read.burden, "94076-7 text:tmb text:tumormutationalburden text:tumormutationburden"),
    (
        "MSI",
        read.instability,
        "81695-9 62862-8 text:msi text:microsatelliteinstability text:msistatus",
    ),
    ("ER", read.receptor, "85337-4 40556-3 16112-5"),
    ("ER", read.percent_of_cells, "85329-1 14228-1"),
    ("PR", read.receptor, "85339-0 40557-1 16113-3"),
    ("PR", read.percent_of_cells, "85325-9 14230-7"),
    ("HER2", read.her2_stain, "48676-1 85319-2 18474-7"),
    ("HER2", read.her2_ratio, "85318-4 31150-6 49683-6"),
    ("recurrence score", read.count, "509910"),
    ("stage", read.stage, "399390009 21914-7"),
    ("clinical stage", read.stage, "21908-9 399537006"),
    ("pathologic stage", read.stage, "21902-2 399588009"),
    ("clinical T", _T, "21905-5 399504009"),
    ("clinical N", _N, "21906-3 399534004"),
    ("clinical M", _M, "21907-1 399387003"),
    ("pathologic T", _T, "21899-0 384625004"),
    ("pathologic N", _N, "21900-6 371494008"),
    ("pathologic M", _M, "21901-4 371497001"),
    ("grade", read.grade, "C18000 33732-9"),
    ("Nottingham grade", read.numbered_grade, "44648-4"),
    ("ISUP grade group", read.grade_group, "385377005"),
    ("Gleason score", read.gleason, "385377005"),
    ("tumor size", read.size, "21889-1 33728-7"),
    ("nodes examined", read.count, "21894-1 92833-3"),
    ("positive nodes", read.count, "21893-3"),
    ("positive sentinel nodes", read.count, "92832-5"),
    ("nodes with macrometastases", read.count, "85343-2"),
    ("nodes with micrometastases", read.count, "85344-0"),
)
_READERS = {
    code: [(name, reader) for name, reader, its in _KINDS if code in its.split()]
    for _, _, listed in _KINDS
    for code in listed.split()
}
_OLDEST_YEARS = 130


def marker_observations(record: Record) -> list[Resource]:
    """With those that hold a marker as a component, or name it only in their text."""
    found = []
    for resource in record.by_type["Observation"]:
        body = resource.body
        with suppress(*SHAPE_ERRORS):
            is_genomic = not {VARIANT, REGION_STUDIED, EXPRESSION}.isdisjoint(codes(body["code"]))
            parts = () if is_genomic else (body, *body.get("component", ()))
            if any(map(_readers, parts)):
                found.append(resource)
    return found


def _readers(element: Json) -> list[tuple[str, Reader]]:
    concept = element.get("code")
    keys = [code for code in codes(concept) if code in _READERS] or map(_text_key, words(concept))
    return list(dict.fromkeys(pair for key in keys for pair in _READERS.get(key, ())))


@lru_cache(maxsize=4096)
def _text_key(text: str) -> str:
    return "text:" + re.sub(r"\(.*|[^a-z0-9]", "", text[:100].lower())


def read_observation(record: Record, resource: Resource, date: str) -> list[pb.Characteristic]:
    body, found, unread = resource.body, [], []
    focus = record.follow(resource, "focus", "Condition")
    diagnosis = condition_diagnosis(focus[0]) if focus else None
    for element in (body, *body.get("component", ())):
        for name, reader in _readers(element):
            if "dataAbsentReason" not in element and (value := reader(_said(element))):
                found.append(_made(name, value, date, resource, diagnosis))
            elif any(key.startswith("value") for key in element):
                unread.append(name)
    if not found:
        record.note(pb.NOTE_KIND_LEFT_OUT, resource, "its value is missing or not understood")
        record.notes[-1].unread = next(iter(unread), "")
    return found


def read_conditions(
    record: Record, observed: list[pb.Characteristic], birth_dates: Iterable[str]
) -> Iterator[pb.Characteristic]:
    """A Condition's stage only repeats that of an Observation which it cites."""
    born = max(birth_dates, key=len, default="")
    by_source = {one.source: one for one in observed if one.name.endswith("stage")}
    for condition in record.by_type["Condition"]:
        with record.reading(condition):
            diagnosis = condition_diagnosis(condition)
            if not diagnosis:
                continue
            body, onset = condition.body, _onset(condition.body)
            for staging in as_list(body.get("stage")):
                value = read.stage(_said({"valueCodeableConcept": staging.get("summary")}))
                links = (
                    record.resolve(condition, link, "Observation")
                    for link in staging.get("assessment", ())
                )
                cited = [by_source[link.name] for link in links if link and link.name in by_source]
                if value and not cited:
                    yield _made(_stage_name(staging), value, onset, condition, diagnosis)
                elif not (value or cited) and staging.get("summary"):
                    record.note(pb.NOTE_KIND_LEFT_OUT, condition, "its stage is not understood")
                    record.notes[-1].unread = "stage"
                elif value and not any(agree(value.text, one.value) for one in cited):
                    message = (
                        f"its stage is {value.text}, but {cited[0].source}, which it cites and "
                        f"which is used, says {cited[0].value}"
                    )
                    record.note(pb.NOTE_KIND_CONFLICT, condition, message)
            is_primary = diagnosis.category != pb.DIAGNOSIS_CATEGORY_UNKNOWN_PRIMARY
            if (is_primary or not _is_secondary(body)) and (age := _age(body, born, onset)):
                yield _made("age at diagnosis", age, onset, condition, diagnosis)


def _is_secondary(condition: Json) -> bool:
    terms = " ".join(words(condition.get("code")) + codes(condition.get("code")))
    return bool(re.search(r"secondary|metasta|\bC7[789]", terms, re.IGNORECASE))


def _stage_name(staging: Json) -> str:
    kind = staging.get("type")
    named = [name for code in codes(kind) for name, _ in _READERS.get(code, ())]
    worded = re.findall("clinical|pathologic", " ".join(words(kind)).lower())
    return next(
        iter([n for n in named if n.endswith("stage")] + [f"{w} stage" for w in worded]), "stage"
    )


def _said(element: Json) -> Said:
    amount = element.get("valueQuantity") or {"value": element.get("valueInteger")}
    concept = element.get("valueCodeableConcept") or {"text": element.get("valueString")}
    if "valueBoolean" in element:
        concept = {"text": "positive" if element["valueBoolean"] else "negative"}
    # AJCC's own codes are its words. A local code may look like a number and be none.
    ajcc = [c for c in codings(concept) if "cancerstaging" in c.get("system", "cancerstaging")]
    return Said(
        codes(concept),
        words(concept) or codes({"coding": ajcc}),
        as_number(amount.get("value")),
        amount.get("comparator", ""),
        " ".join(str(amount[key]) for key in ("code", "unit") if key in amount),
    )


def _onset(condition: Json) -> str:
    """Not the date of recording, which may be years later."""
    asserted = [one.get("valueDateTime") for one in extensions(condition, "condition-assertedDate")]
    onset = condition.get("onsetDateTime") or condition.get("onsetPeriod", {}).get("start")
    return str(onset or next(iter(asserted), None) or "")[:10]


def _age(condition: Json, born: str, onset: str) -> Value | None:
    """A range, where a partial date leaves two ages possible."""
    stated = condition.get("onsetAge", {})
    if str(stated.get("code") or stated.get("unit")).lower() in ("a", "yr", "year", "years"):
        least = most = math.floor(as_number(stated.get("value")))
    elif all(re.fullmatch(r"\d{4}(-\d\d){0,2}", text) for text in (born, onset)):
        (first_born, last_born), (first, last) = (
            [f"{text}{padding[len(text) - 4 :]}" for padding in ("-01-01", "-12-31")]
            for text in (born, onset)
        )
        least, most = (
            int(end[:4]) - int(start[:4]) - (end[4:] < start[4:])
            for start, end in ((last_born, first), (first_born, last))
        )
    else:
        return None
    if not 0 <= most < _OLDEST_YEARS:
        return None
    exact = max(least, 0) == most
    return Value(f"{most} years", most, "years") if exact else Value(f"{least} to {most} years")


def _made(
    name: str, value: Value, date: str, source: Resource, diagnosis: pb.Diagnosis | None
) -> pb.Characteristic:
    return pb.Characteristic(
        name=name,
        value=value.text,
        number=value.number,
        unit=value.unit if value.number is not None else "",
        date=date,
        source=source.name,
        diagnosis=diagnosis.display if diagnosis else "",
    )
