"""An assessment of images as a TID 1500 measurement report."""

import hashlib
import re
import uuid
from typing import Any

import highdicom as hd
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from oncopinion.explanation.frames import Shown
from oncopinion.explanation.results.common import RESEARCH, equipment, name_true_classes, stand_in
from oncopinion.explanation.results.segmentation import derived_uid
from oncopinion.v1 import image_pb2
from oncopinion.v1.opinion_pb2 import Assessment, Opinion

_SERIES_NUMBER = 9002
_SCHEME = "99ONCOPINION"
_PERCENT = Code("%", "UCUM", "percent")
_SIDES = {image_pb2.LATERALITY_LEFT: codes.SCT.Left, image_pb2.LATERALITY_RIGHT: codes.SCT.Right}
_SITES = {"BREAST": codes.SCT.Breast}
_PROCEDURE = Code("363679005", "SCT", "Imaging procedure")


def report(
    opinion: Opinion,
    assessment: Assessment,
    body_part: str,
    sources: list[Dataset],
    segmented: list[tuple[Shown, hd.seg.Segmentation]],
) -> Dataset:
    """It is filed with the first source. `segmented` has a view of each lesion in that study."""
    model, study = assessment.model, sources[0].StudyInstanceUID
    stand_ins = [*map(stand_in, sources)]
    device = hd.sr.DeviceObserverIdentifyingAttributes(
        uid=hd.UID.from_uuid(str(uuid.uuid5(uuid.NAMESPACE_OID, model.digest))),
        name="Oncopinion",
        model_name=model.name,
    )
    groups: list[Any] = [
        _overall(opinion, assessment, stand_ins),
        *(_lesion(opinion, assessment, body_part, *pair) for pair in segmented),
    ]
    content = hd.sr.MeasurementReport(
        observation_context=hd.sr.ObservationContext(
            observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)
        ),
        procedure_reported=_PROCEDURE,
        imaging_measurements=groups,
        title=codes.DCM.ImagingMeasurementReport,
    )
    document = hd.sr.Comprehensive3DSR(
        evidence=[*stand_ins, *{seg.SOPInstanceUID: seg for _, seg in segmented}.values()],
        content=content,
        series_instance_uid=derived_uid(opinion, model.name, "SR", study),
        series_number=_SERIES_NUMBER,
        series_description=f"AI opinion, {RESEARCH}",
        sop_instance_uid=derived_uid(opinion, model.name, "SR", study, ""),
        instance_number=1,
        is_complete=True,
        **equipment(assessment),
    )
    name_true_classes(document, sources)
    scheme = Dataset()
    scheme.CodingSchemeDesignator, scheme.CodingSchemeName = _SCHEME, "Oncopinion's own terms"
    document.CodingSchemeIdentificationSequence = [scheme]
    return document


def _term(words: str) -> Code:
    """A code value has 16 characters at most."""
    value = re.sub("[^A-Z]+", "-", words.upper())
    if len(value) > 16:
        value = f"{value[:11]}-{hashlib.sha256(words.encode()).hexdigest()[:4].upper()}"
    return Code(value, _SCHEME, words[:64])


def _percent(name: Code, probability: float) -> hd.sr.Measurement:
    return hd.sr.Measurement(name, min(max(round(100 * probability, 1), 0.1), 99.9), _PERCENT)


def _identity(opinion: Opinion, assessment: Assessment, name: str) -> dict[str, Any]:
    model = assessment.model
    return {
        "tracking_identifier": hd.sr.TrackingIdentifier(
            derived_uid(opinion, model.name, name), name
        ),
        "algorithm_id": hd.sr.AlgorithmIdentification(model.name, model.version, [model.digest]),
    }


def _overall(
    opinion: Opinion, assessment: Assessment, sources: list[Dataset]
) -> hd.sr.MeasurementsAndQualitativeEvaluations:
    prediction = assessment.prediction
    group = hd.sr.MeasurementsAndQualitativeEvaluations(
        measurements=[
            _percent(_term(f"Probability of {entry.label}"), entry.probability)
            for entry in prediction.classes
        ],
        qualitative_evaluations=[
            hd.sr.QualitativeEvaluation(_term("Plausible answer"), _term(label))
            for label in prediction.plausible_labels
        ],
        source_images=[*map(hd.sr.SourceImageForMeasurementGroup.from_source_image, sources)],
        **_identity(opinion, assessment, "overall"),
    )
    for text in (assessment.notice, prediction.basis.summary, f"Opinion {opinion.id}"):
        group[0].ContentSequence.append(
            hd.sr.TextContentItem(codes.DCM.Comment, text, hd.sr.RelationshipTypeValues.CONTAINS)
        )
    return group


def _lesion(
    opinion: Opinion, assessment: Assessment, body_part: str, shown: Shown, seg: hd.seg.Segmentation
) -> hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations:
    region, size = shown.region, shown.region.size
    measurements = [_percent(codes.DCM.ProbabilityOfCancer, shown.view.malignant_probability)]
    if region.HasField("size"):
        measurements += [
            hd.sr.Measurement(name, round(value, 1), unit)
            for name, value, unit in (
                (codes.SCT.LongAxis, size.longest_mm, codes.UCUM.Millimeter),
                (codes.SCT.Width, size.width_mm, codes.UCUM.Millimeter),
                (codes.DCM.Height, size.height_mm, codes.UCUM.Millimeter),
                (codes.SCT.Area, size.area_mm2, codes.UCUM.SquareMillimeter),
            )
        ]
    site = _SITES.get(body_part) or _term(body_part.lower())
    # A planar group names both a frame and a segment, which validators refuse.
    return hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        referenced_segment=_segment(shown, seg),
        finding_type=codes.SCT.Lesion,
        finding_sites=[hd.sr.FindingSite(site, _SIDES.get(region.laterality))],
        measurements=measurements,
        qualitative_evaluations=[
            hd.sr.QualitativeEvaluation(_term(descriptor.name), _term(descriptor.value))
            for descriptor in region.descriptors
        ],
        **_identity(opinion, assessment, region.name),
    )


def _segment(shown: Shown, seg: hd.seg.Segmentation) -> hd.sr.ReferencedSegment:
    (number,) = seg.get_segment_numbers(segment_label=shown.region.name)
    (source,) = seg.SourceImageSequence
    frame = source.get("ReferencedFrameNumber")
    image = hd.sr.SourceImageForSegmentation(
        source.ReferencedSOPClassUID, source.ReferencedSOPInstanceUID, frame and [frame]
    )
    return hd.sr.ReferencedSegment(
        seg.SOPClassUID, seg.SOPInstanceUID, number, source_images=[image]
    )
