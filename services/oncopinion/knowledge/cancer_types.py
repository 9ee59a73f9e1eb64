"""Diagnosis codes and words as cancer types, by the model-labelled rules in `cancer_types.toml`.

A code or a phrase gives tags for a site and a histology. The first rule whose tags are all present
gives the types.
"""

import re
import tomllib
from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from oncopinion.v1 import case_pb2 as pb

Coding = tuple[str, str, str]  # System, code, display.

_MORPHOLOGY = re.compile(r"M?-?([89]\d{3})/(\d)\d?")
_ICD_10 = re.compile(r"[CD]\d[\dA]\.?\w*")
_CATEGORIES = {
    "Blood Cancer": pb.DIAGNOSIS_CATEGORY_BLOOD_CANCER,
    "Unknown Primary": pb.DIAGNOSIS_CATEGORY_UNKNOWN_PRIMARY,
}


class Classification(NamedTuple):
    category: pb.DiagnosisCategory.ValueType
    types: tuple[str, ...] = ()


class _Tables:
    def __init__(self, source: dict[str, Any]) -> None:
        self.icd_10, self.snomed, self.oncotree = (
            {code: meaning for meaning, codes in source[name].items() for code in codes.split()}
            for name in ("icd-10", "snomed", "oncotree")
        )
        self.morphology = {
            code: tag
            for tag, spans in source["icd-o-morphology"].items()
            for span in spans.split()
            for code in range(int(span[:4]), int(span[-4:]) + 1)
        }
        self.words = {tag: re.compile(p, re.IGNORECASE) for tag, p in source["words"].items()}
        self.histologies = set(source["icd-o-morphology"]) - {"kidney"}
        self.rules = [(set(tags.split("+")), types) for tags, types in source["rules"].items()]


@cache
def _tables() -> _Tables:
    return _Tables(tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")))


def cancer_types() -> set[str]:
    """All that a model can be for."""
    named = {name for _, types in _tables().rules for name in types}
    return {*named, *_tables().oncotree.values()} - {"Unknown Primary"}


@lru_cache(maxsize=4096)
def classify_diagnosis(
    codings: tuple[Coding, ...], texts: tuple[str, ...]
) -> Classification | None:
    """None if the concept is not a cancer. Beside a recognized code, words add only histology."""
    tables = _tables()
    tags: set[str] = set()
    phrases = list(texts)
    # ICD-O's behavior 6 says that its topography is the site of a metastasis.
    metastatic = any(code.endswith("/6") for _, code, _ in codings)
    for system, code, display in codings:
        if "oncotree" in system.lower():
            if name := tables.oncotree.get(code.upper()):
                return _classification([name])
            tags.add("cancer")
        coded = _tags_of_code(system.lower(), code.upper())
        if metastatic and "icd-o" in system.lower() and "/" not in code:
            coded = {"secondary"}
        tags |= coded
        if not coded:
            phrases.append(display)
    worded = set().union(*map(_tags_of_words, phrases))
    has_site = bool(tags - {"cancer"} - tables.histologies)
    tags |= worded & tables.histologies if has_site else worded
    if not tags:
        return None
    types = next((types for needed, types in tables.rules if needed <= tags), None)
    return _classification(types) if types else Classification(pb.DIAGNOSIS_CATEGORY_UNSPECIFIED)


def _tags_of_words(phrase: str) -> set[str]:
    patterns = _tables().words
    phrase = patterns["denied"].sub("", phrase[:300])
    if patterns["not a diagnosis"].search(phrase) or not (
        patterns["cancer"].search(phrase) or patterns["blood"].search(phrase)
    ):
        return set()
    # The organs after "metastatic to" are not where the cancer began.
    origin, *spread = patterns["secondary"].split(phrase, maxsplit=1)
    tags = {tag for tag, pattern in patterns.items() if pattern.search(origin)}
    if spread:
        tags |= {"secondary"} | {
            t for t in ("blood", "unknown primary") if patterns[t].search(phrase)
        }
    return tags


def _tags_of_code(system: str, code: str) -> set[str]:
    tables = _tables()
    if "snomed" in system:
        return set(tables.snomed[code].split("+")) if code in tables.snomed else set()
    if morphology := _MORPHOLOGY.fullmatch(code):
        tag = tables.morphology.get(int(morphology[1]), "cancer")
        malignant = morphology[2] in "369" or tag in ("blood", "gist", "glioma")
        return {tag} if malignant else set()
    is_icd = not system or "icd" in system or "2.16.840.1.113883.6." in system
    if is_icd and _ICD_10.fullmatch(code):
        plain = code.replace(".", "")
        for length in range(len(plain), 2, -1):
            if found := tables.icd_10.get(plain[:length]):
                return set(found.split("+"))
        return {"cancer"} if code[0] == "C" else set()
    return set()


def _classification(types: list[str]) -> Classification:
    if category := _CATEGORIES.get(types[0]):
        return Classification(category)
    return Classification(pb.DIAGNOSIS_CATEGORY_SOLID_TUMOR, tuple(types))


def diagnoses_of_the_test(case: pb.Case) -> Sequence[pb.Diagnosis]:
    """Those given with the test, if they name a primary; otherwise all that are not past."""
    direct = [d for d in case.diagnoses if d.source != pb.DIAGNOSIS_SOURCE_CONDITION]
    if any(diagnosis.cancer_types for diagnosis in direct):
        return direct
    return [d for d in case.diagnoses if d in direct or not d.past]


def classify_text(text: str) -> Classification | None:
    """What someone typed: words, or a code of ICD-10 or ICD-O."""
    return classify_diagnosis((("", text, text),), ())
