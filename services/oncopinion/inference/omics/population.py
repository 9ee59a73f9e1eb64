"""Whether a patient is one of those whom an omics model is for."""

import re
from collections.abc import Iterator, Mapping

from oncopinion.bundle.omics.card import Exclusion, Layer, Scope
from oncopinion.bundle.omics.covariates import SEXES, Facts
from oncopinion.bundle.omics.encode import Encoded
from oncopinion.bundle.omics.references import Reference, disease_of
from oncopinion.inference.genomic.abstention import WRONG_SPECIMENS
from oncopinion.knowledge.cancer_types import diagnoses_of_the_test
from oncopinion.v1 import case_pb2
from oncopinion.v1 import opinion_pb2 as pb

OVEREXPRESSED = 1.5  # In standard deviations of the reference cohort.
_BLOOD = "Blood Cancer"
_OF_BLOOD = (case_pb2.SPECIMEN_KIND_BLOOD, case_pb2.SPECIMEN_KIND_BONE_MARROW)
_SPREAD = re.compile(
    r"(?<!non-)(?<!non )(?<!non)(?<!no )(?<!without )(?<!no distant )(?<!without distant )"
    r"metasta|\bmets\b|secondary|stage (iv|4)\b|\bC7[789]",
    re.IGNORECASE,
)
_DISTANT = re.compile(
    r"\b(liver|hepat|bone\b|osse|vertebr|lung|pulmon|pleur|brain|cerebr|periton|ascit|distant)",
    re.IGNORECASE,
)
_REGIONAL = re.compile(r"axill|sentinel|\bregional|\bC77\.?3", re.IGNORECASE)
_ADVANCED = re.compile("recurren|relaps|inflammatory|phyllodes", re.IGNORECASE)
_IN_SITU = re.compile(r"^(?!.*(?<!non-)(?<!non)(invasive|infiltrat)).*(in.situ|intraductal)", re.I)
_MALE = re.compile(r"\bmale\b|\bC50\.?\d2", re.IGNORECASE)
_STAGING = "stage", "clinical M", "pathologic M"


def types_of(diagnosis: case_pb2.Diagnosis) -> set[str]:
    is_of_blood = diagnosis.category == case_pb2.DIAGNOSIS_CATEGORY_BLOOD_CANCER
    return {_BLOOD} if is_of_blood else set(diagnosis.cancer_types)


def has_its_disease(scope: Scope, case: case_pb2.Case) -> bool:
    recorded = set().union(*map(types_of, diagnoses_of_the_test(case)))
    return not scope.cancer_types or not recorded.isdisjoint(scope.cancer_types)


def outside_population(scope: Scope, case: case_pb2.Case, facts: Facts) -> pb.Abstention | None:
    return next(_refusals(scope, case, facts), None)


def _refusals(scope: Scope, case: case_pb2.Case, facts: Facts) -> Iterator[pb.Abstention]:
    disease, own = disease_of(scope.cancer_types), set(scope.cancer_types)
    recorded = diagnoses_of_the_test(case) or case.diagnoses
    matches = has_its_disease(scope, case)
    others = [d for d in recorded if own.isdisjoint(types_of(d)) and (types_of(d) or not matches)]
    if own and others:
        yield pb.Abstention(
            reason=pb.ABSTENTION_REASON_OTHER_DISEASE,
            message=f"The model is for {disease} only, and the record {'also ' * matches}has "
            f"{others[0].display}. If the specimen is {disease}, giving that as the order's "
            "reason would lift this.",
        )
    if own and not case.diagnoses and facts.unread("diagnosis"):
        yield pb.Abstention(
            reason=pb.ABSTENTION_REASON_OTHER_DISEASE,
            message=f"The model is for {disease} only, and the diagnosis given is not recognized "
            "as that. If it is, spell it out.",
        )
    of_blood = case.specimen.kind in _OF_BLOOD and _BLOOD in own
    if not of_blood and (material := WRONG_SPECIMENS.get(case.specimen.kind)):
        yield pb.Abstention(
            reason=pb.ABSTENTION_REASON_UNSUPPORTED_SPECIMEN,
            message=f"The specimen is {material}. Results from tumor tissue would lift this.",
        )
    worded = any(_MALE.search(" ".join([d.display, *d.codes])) for d in case.diagnoses)
    if (
        scope.sex
        and (sex := SEXES.get(case.patient.sex, "male" * worded or scope.sex)) != scope.sex
    ):
        yield _outside(
            f"The patient is recorded as {sex}, and the model learned from {scope.sex} patients "
            "only. If the record does not give sex at birth, correct it."
        )
    if scope.not_metastatic and (sign := next(_signs_of_spread(case, facts), None)):
        yield _outside(f"The record shows metastatic disease ({sign}). {scope.not_metastatic}")
    if scope.not_metastatic and (sign := next(_signs_of_another_course(case, facts), None)):
        yield _outside(f"The record has {sign}. The model is for a first, early, invasive cancer.")
    decisive = [
        *(one.characteristic for one in scope.exclusions),
        *_STAGING * bool(scope.not_metastatic),
    ]
    for name in filter(facts.unread, decisive):
        yield pb.Abstention(
            reason=pb.ABSTENTION_REASON_MISSING_INPUT,
            message=f"The value of {name} on record is not understood, and may rule this model "
            "out. Give one plain value; `oncopinion inspect` shows what was read.",
        )
    for exclusion in scope.exclusions:
        if finding := _excluding(exclusion, case, facts):
            yield _outside(f"{finding}, and the model is not for such patients. {exclusion.reason}")


def _outside(message: str) -> pb.Abstention:
    return pb.Abstention(reason=pb.ABSTENTION_REASON_OUTSIDE_POPULATION, message=message)


def _signs_of_spread(case: case_pb2.Case, facts: Facts) -> Iterator[str]:
    """Regional lymph nodes are not distant spread."""
    for name, start in (("stage", "IV"), ("clinical M", "M1"), ("pathologic M", "M1")):
        yield from (f"{o.name} {o.value}" for o in facts.ever(name) if o.value.startswith(start))
    specimen = f"{case.specimen.description} {case.specimen.body_site}".strip()
    for name, text in ((d.display, " ".join([d.display, *d.codes])) for d in case.diagnoses):
        if _SPREAD.search(text) and (_DISTANT.search(text) or not _REGIONAL.search(text)):
            yield name
    coded = (d for d in case.diagnoses if d.category == case_pb2.DIAGNOSIS_CATEGORY_UNKNOWN_PRIMARY)
    yield from (d.display for d in coded if not _REGIONAL.search(" ".join([d.display, *d.codes])))
    own = " ".join(name for diagnosis in case.diagnoses for name in diagnosis.cancer_types).lower()
    elsewhere = (site := _DISTANT.search(specimen)) and site[0].lower() not in own
    if elsewhere or (_SPREAD.search(specimen) and not _REGIONAL.search(specimen)):
        yield f"the specimen: {specimen}"


def _signs_of_another_course(case: case_pb2.Case, facts: Facts) -> Iterator[str]:
    for name in ("stage", "clinical T", "pathologic T"):
        yield from (
            f"{o.name} {o.value}" for o in facts.ever(name) if o.value in ("0", "0is", "Tis", "T4d")
        )
    nodes = facts.latest("positive nodes")
    if nodes and not nodes.number and any(one.value == "IIIC" for one in facts.ever("stage")):
        yield "stage IIIC with no positive node, as after neoadjuvant therapy"
    if _ADVANCED.search(case.specimen.description):
        yield f"the specimen {case.specimen.description}"
    for diagnosis in case.diagnoses:
        if diagnosis.recurrent:
            yield "a recurrence"
        if _ADVANCED.search(diagnosis.display) or _IN_SITU.search(diagnosis.display):
            yield diagnosis.display


def _excluding(exclusion: Exclusion, case: case_pb2.Case, facts: Facts) -> str | None:
    """A later result settles an equivocal one, and no other."""
    name, excluded = exclusion.characteristic, {value.casefold() for value in exclusion.values}
    latest = facts.latest(name)
    for one in facts.ever(name):
        settled = one.value == "equivocal" and latest and latest.value != one.value
        if one.value.casefold() in excluded and not settled:
            return f"{name} is {one.value}"
    worded = re.compile(rf"\b{re.escape(name)}(/neu)?.?(\+|pos|ampl)", re.I)
    if "positive" in excluded and any(worded.search(d.display) for d in case.diagnoses):
        return f"The diagnosis says that {name} is positive"
    amplified = any(
        (variant.gene, variant.status) == (exclusion.gene, case_pb2.VARIANT_STATUS_PRESENT)
        and variant.copy_number_level == case_pb2.COPY_NUMBER_LEVEL_AMPLIFICATION
        for variant in case.variants
    )
    return f"{exclusion.gene} is amplified" if exclusion.gene and amplified else None


def overexpression(
    scope: Scope, encoded: Encoded, references: Mapping[Layer, Reference]
) -> pb.Abstention | None:
    """Where no result is on record, the gene's own expression may give it away."""
    reference = references.get("expression")
    for exclusion in scope.exclusions:
        name = exclusion.characteristic
        if not reference or exclusion.gene not in reference.positions or encoded.facts.latest(name):
            continue
        at = reference.positions[exclusion.gene]
        score = (encoded.scored["expression"][at] - reference.center[at]) / reference.spread[at]
        if score > OVEREXPRESSED:
            return _outside(
                f"{name} is not on record, and {exclusion.gene} is expressed {score:.1f} SD above "
                f"the reference cohort's mean. {exclusion.reason} A result on record would "
                "settle this."
            )
    return None


def assumptions(scope: Scope, case: case_pb2.Case, facts: Facts) -> Iterator[str]:
    if scope.cancer_types and not case.diagnoses:
        yield f"No diagnosis is recognized. This holds only for {disease_of(scope.cancer_types)}."
    for exclusion in scope.exclusions:
        if not facts.latest(name := exclusion.characteristic):
            yield f"{name} is not on record. This does not hold if it is {exclusion.values[0]}."
    staged = any(map(facts.ever, _STAGING))
    if not (scope.not_metastatic or scope.only_by_name) and any(_signs_of_spread(case, facts)):
        yield "The record shows metastatic disease. Check that the model is for such a specimen."
    if scope.not_metastatic and not staged:
        yield "No stage is on record. This does not hold if the cancer is metastatic."
