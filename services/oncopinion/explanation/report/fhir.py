"""An opinion as a FHIR R4 transaction, labeled as in HL7's AI Transparency guide."""

import base64
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from oncopinion.bundle.card import Card, Description
from oncopinion.bundle.lesions.card import LesionCard
from oncopinion.platform.errors import InputError
from oncopinion.presentation import outcomes, words
from oncopinion.v1.case_pb2 import Patient
from oncopinion.v1.opinion_pb2 import Assessment, Opinion

Json = dict[str, Any]

_TERMS, _AI = (
    "http://terminology.hl7.org/CodeSystem",
    "http://hl7.org/fhir/uv/aitransparency/CodeSystem",
)
_AI_ASSERTED = {
    "system": f"{_TERMS}/v3-ObservationValue",
    "code": "AIAST",
    "display": "Artificial Intelligence asserted",
}
_RESULTS, _CODES, _TAGS = (f"urn:oncopinion:{kind}" for kind in ("result", "code", "provenance"))
_REPLACES = "http://hl7.org/fhir/StructureDefinition/diagnosticReport-replaces"
_UCUM = "http://unitsofmeasure.org"


def write_fhir(
    opinion: Opinion, superseded: Sequence[Opinion], card_of: Callable[[str], Card]
) -> Json:
    """What stands is created if absent, and what is withdrawn is overwritten.

    An old bundle that is posted late therefore brings nothing back.
    """
    entries: dict[str, Json] = {}
    for one in (*superseded, opinion):
        for assessment in one.assessments:
            written = _Resources(one, assessment, card_of(assessment.model.digest))
            entries |= {
                entry["fullUrl"]: entry
                for entry in written.entries(superseded if one is opinion else ())
            }
    return {"resourceType": "Bundle", "type": "transaction", "entry": _pruned([*entries.values()])}


class _Resources:
    def __init__(self, opinion: Opinion, assessment: Assessment, card: Card) -> None:
        self._opinion, self._assessment, self._card = opinion, assessment, card
        self._stem = f"{opinion.id}.{assessment.model.name}"
        self._model = assessment.model.digest.removeprefix("sha256:")
        self._of_the_report = not isinstance(card, LesionCard)
        amended = self._of_the_report and bool(opinion.superseded_by)
        self._withdrawn = amended or assessment.HasField("recall")
        self._time = opinion.create_time.ToJsonString()
        qualifications = words.qualifications(assessment.prediction)
        self._cautions = " ".join([*opinion.warnings, assessment.notice, *qualifications])
        self._common = {
            # No clinician has verified it.
            "status": "entered-in-error" if self._withdrawn else "preliminary",
            "subject": _subject(opinion.case.patient),
        }

    def entries(self, superseded: Sequence[Opinion]) -> Iterator[Json]:
        observations = dict(self._observations())
        risks = {f"{self._stem}.risk": self._risk(chances)} if (chances := self._chances()) else {}
        results = (
            observations | risks | {f"{self._stem}.report": self._report(observations, superseded)}
        )
        yield _entry(f"{self._model}.device", self._device())
        yield _entry(f"{self._model}.card", self._model_card())
        for name, resource in results.items():
            labeled = {"meta": {"security": [_AI_ASSERTED]}} | resource | self._common
            yield _entry(name, labeled, overwrites=self._withdrawn)
        yield self._provenance(list(results))

    def _observations(self) -> Iterator[tuple[str, Json]]:
        assessment, prediction = self._assessment, self._assessment.prediction
        explanation = assessment.explanation
        answer = self._observation(
            "answer", f"Answer of the research model {assessment.model.name}"
        )
        if not assessment.HasField("prediction"):
            reason = {"system": f"{_TERMS}/data-absent-reason", "code": "not-performed"}
            answer["dataAbsentReason"] = {"coding": [reason], "text": assessment.abstention.message}
        else:
            value, parts = self._value()
            answer["valueCodeableConcept"] = value | {"text": words.verdict(assessment)}
            answer["component"] = [
                *parts,
                *(
                    _part("reference", "Reference cohort", valueString=one.digest)
                    for one in assessment.references
                ),
                *(
                    _part(
                        "pathway",
                        f"Pathway that weighed {words.direction(p.contribution)} "
                        f"{words.contrast(explanation)}",
                        valueString=f"{p.name} ({p.id})"
                        + "; unstable" * (p.agreement < words.STABLE),
                    )
                    for p in explanation.pathways[: words.PATHWAYS]
                ),
            ]
            answer["note"] += [
                {"text": words.as_markdown(text)}
                for text in (explanation.summary, prediction.basis.summary)
            ]
        yield f"{self._stem}.answer", answer
        for number, region in enumerate(explanation.regions, start=1):
            size = {
                "value": round(region.size.longest_mm, 1),
                "unit": "mm",
                "system": _UCUM,
                "code": "mm",
            }
            lesion = self._observation("lesion", f"Lesion outlined by {assessment.model.name}")
            lesion["valueString"] = f"{words.lesion_title(region)}. {words.descriptors_of(region)}"
            lesion["component"] = [
                _part(
                    "probability",
                    "Probability of malignancy",
                    valueQuantity=_percent(region.view.malignant_probability),
                ),
                _part(
                    "instance",
                    "SOP Instance UID",
                    valueString=region.view.frame.instance_uid or "not stated",
                ),
                *[_part("longest-diameter", "Longest diameter", valueQuantity=size)]
                * region.HasField("size"),
            ]
            yield f"{self._stem}.lesion{number}", lesion

    def _value(self) -> tuple[Json, list[Json]]:
        """The answer's code, if it has one, and its numbers."""
        prediction = self._assessment.prediction
        survival, estimate = prediction.survival, prediction.estimate
        if prediction.HasField("survival"):
            horizon = {"value": survival.horizon_months, "unit": "months", "system": _UCUM}
            return {}, [
                _part("risk", f"Risk of {survival.event}", valueQuantity=_percent(survival.risk)),
                _part("horizon", "Within", valueQuantity=horizon | {"code": "mo"}),
            ]
        if prediction.HasField("estimate"):
            value, low, high = (
                {"value": float(f"{number:.4g}")}
                for number in (estimate.value, estimate.low, estimate.high)
            )
            return {}, [
                _part("estimate", estimate.name, valueQuantity=value),
                _part("interval", "90% interval", valueRange={"low": low, "high": high}),
            ]
        return self._label(prediction.classes[0].label), [
            _part(
                "probability",
                "Probability",
                valueQuantity=_percent(prediction.classes[0].probability),
            ),
            _part("confident", "Confident", valueBoolean=prediction.confident),
            *(
                _part("plausible", "Plausible answer", valueCodeableConcept=self._label(label))
                for label in prediction.plausible_labels
            ),
        ]

    def _observation(self, code: str, text: str) -> Json:
        return {
            "resourceType": "Observation",
            "code": _concept(code, text),
            "effectiveDateTime": self._time,
            "device": _to(f"{self._model}.device"),
            "note": [{"text": words.as_markdown(self._cautions)}],
        }

    def _label(self, label: str) -> Json:
        system = f"urn:oncopinion:label:{self._assessment.model.name}"
        return {"coding": [{"system": system, "code": " ".join(label.split())}], "text": label}

    def _chances(self) -> list[tuple[str, float]]:
        """The time is in the outcome's words, since `whenRange` is a range of ages."""
        prediction = self._assessment.prediction
        points = outcomes.milestones(prediction.survival) if prediction.survival.curve else ()
        risks = [(outcomes.within(prediction.survival, p.months), 1 - p.survival) for p in points]
        return risks + [(one.label, one.probability) for one in prediction.classes]

    def _risk(self, chances: list[tuple[str, float]]) -> Json:
        scale = "Probabilities are percentages, from 0 to 100."
        return {
            "resourceType": "RiskAssessment",
            "code": _concept("probabilities", f"Probabilities of {self._assessment.model.name}"),
            "occurrenceDateTime": self._time,
            "performer": _to(f"{self._model}.device"),
            "basis": self._sources(),
            "prediction": [
                {"outcome": self._label(label), "probabilityDecimal": _percent(chance)["value"]}
                for label, chance in chances
            ],
            "note": [{"text": words.as_markdown(f"{scale} {self._cautions}")}],
        }

    def _sources(self) -> list[Json]:
        """Logical references, since the receiving server may not hold them."""
        case = self._opinion.case
        if self._assessment.prediction.sides:
            uids = (f"urn:dicom:uid|urn:oid:{study.uid}" for study in case.studies if study.uid)
            return [{"type": "ImagingStudy", "identifier": _identifier(uid)} for uid in uids]
        names = (max(report.names, key=lambda name: "|" in name) for report in case.reports)
        return [
            {
                "type": "DiagnosticReport",
                **({"identifier": _identifier(name)} if "|" in name else {"display": name}),
            }
            for name in names
        ]

    def _report(self, observations: Json, superseded: Sequence[Opinion]) -> Json:
        assessment, name = self._assessment, self._assessment.model.name
        prediction = assessment.prediction
        conclusion = (
            self._cautions,
            f"{name}: {words.verdict(assessment)}.",
            assessment.abstention.message,
            prediction.plausible_labels and f"Plausible: {', '.join(prediction.plausible_labels)}.",
            prediction.recorded_diagnosis.summary,
            f"Opinion {self._opinion.id}.",
        )
        replaced = [
            o
            for o in superseded
            if self._of_the_report and any(one.model.name == name for one in o.assessments)
        ]
        return {
            "resourceType": "DiagnosticReport",
            "extension": [
                {"url": _REPLACES, "valueReference": _to(f"{o.id}.{name}.report")} for o in replaced
            ],
            "code": _concept("opinion", f"AI second opinion for research: {name}"),
            "effectiveDateTime": self._time,
            "issued": self._time,
            "result": [_to(result) for result in observations],
            "conclusion": " ".join(str(part) for part in conclusion if part),
        }

    def _device(self) -> Json:
        model = self._assessment.model
        return {
            "resourceType": "Device",
            "manufacturer": "Oncopinion",
            "deviceName": [{"name": model.name, "type": "model-name"}],
            "modelNumber": model.digest,
            "type": {
                "coding": [{"system": f"{_AI}/AIdeviceTypeCS", "code": "Artificial-Intelligence"}]
            },
            "version": [{"value": model.version}],
            "note": [{"text": words.as_markdown(self._card.notice)}],
        }

    def _model_card(self) -> Json:
        card = self._card.model_dump_json(
            include={*Description.model_fields, "labels", "validation", "scope"}
        )
        attachment = {
            "contentType": "application/json",
            "data": base64.b64encode(card.encode()).decode(),
        }
        return {
            "resourceType": "DocumentReference",
            "status": "current",
            "type": {"coding": [{"system": f"{_AI}/AIinputsCS", "code": "AIModelCard"}]},
            "description": f"The card of {self._card.name}",
            "content": [{"attachment": attachment}],
        }

    def _provenance(self, results: list[str]) -> Json:
        """It can have no identifier, so a tag names it."""
        role = {
            "coding": [{"system": f"{_AI}/AddedProvenanceCS", "code": "Artificial-Intelligence"}]
        }
        resource = {
            "resourceType": "Provenance",
            "meta": {"tag": [{"system": _TAGS, "code": self._stem}]},
            "target": [_to(name) for name in results],
            "recorded": self._time,
            "reason": [{"coding": [_AI_ASSERTED]}],
            "agent": [{"role": [role], "who": _to(f"{self._model}.device")}],
            "entity": [
                {"role": "derivation", "what": _to(f"{self._model}.card")},
                *({"role": "source", "what": source} for source in self._sources()),
            ],
        }
        request = {
            "method": "POST",
            "url": "Provenance",
            "ifNoneExist": f"_tag={_TAGS}|{self._stem}",
        }
        return {"fullUrl": _url(self._stem), "resource": resource, "request": request}


def _subject(patient: Patient) -> Json:
    """An id from DICOM or a file is not taken for a FHIR id, which could be someone else's."""
    if not (patient.id or patient.identifiers):
        raise InputError("FHIR needs a patient, and the case names none; ask again and name one")
    if patient.in_fhir and re.fullmatch(r"[A-Za-z0-9-][A-Za-z0-9.-]{0,63}", patient.id):
        return {"reference": f"Patient/{patient.id}"}
    return {
        "type": "Patient",
        "identifier": _identifier(next(iter(patient.identifiers), f"|{patient.id}")),
    }


def _identifier(name: str) -> Json:
    system, _, value = name.partition("|")
    return {"system": system if re.fullmatch(r"\w+:\S+", system) else "", "value": value}


def _entry(name: str, resource: Json, *, overwrites: bool = False) -> Json:
    kind, search = resource["resourceType"], f"identifier={_RESULTS}|{name}"
    request = (
        {"method": "PUT", "url": f"{kind}?{search}"}
        if overwrites
        else {"method": "POST", "url": kind, "ifNoneExist": search}
    )
    identified = (
        {"resourceType": kind} | resource | {"identifier": [{"system": _RESULTS, "value": name}]}
    )
    return {"fullUrl": _url(name), "resource": identified, "request": request}


def _url(name: str) -> str:
    return uuid.uuid5(uuid.NAMESPACE_URL, f"{_RESULTS}:{name}").urn


def _to(name: str) -> Json:
    return {"reference": _url(name)}


def _concept(code: str, text: str) -> Json:
    return {"coding": [{"system": _CODES, "code": code}], "text": text}


def _part(code: str, text: str, **value: object) -> Json:
    return {"code": _concept(code, text), **value}


def _percent(probability: float) -> Json:
    """A model is never certain."""
    value = min(max(round(100 * probability, 1), 0.1), 99.9)
    return {"value": value, "unit": "%", "system": _UCUM, "code": "%"}


def _pruned(element: Any) -> Any:
    """FHIR allows no empty element, and no control character."""
    if isinstance(element, dict):
        return {
            key: kept
            for key, value in element.items()
            if (kept := _pruned(value)) not in ("", [], {})
        }
    if isinstance(element, str):
        return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", " ", element).strip()
    return [*map(_pruned, element)] if isinstance(element, list) else element
