"""The outlines in one source image as a DICOM SEG."""

import uuid

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes

from oncopinion.bundle.steps.outlines import filled
from oncopinion.explanation.results.common import RESEARCH, Shown, equipment
from oncopinion.v1.opinion_pb2 import Assessment, Opinion

_SERIES_NUMBER = 9001


def derived_uid(opinion: Opinion, *names: str) -> hd.UID:
    """The same for the same opinion, so that its files agree with each other."""
    return hd.UID.from_uuid(str(uuid.uuid5(uuid.UUID(opinion.id), "/".join(names))))


def segmentation(
    opinion: Opinion, assessment: Assessment, source: Dataset, shown: list[Shown], number: int
) -> hd.seg.Segmentation:
    model, names = assessment.model, list(dict.fromkeys(one.region.name for one in shown))
    labels = np.zeros((int(source.get("NumberOfFrames", 1)), source.Rows, source.Columns), np.uint8)
    # Where outlines touch, the more suspicious lesion keeps the pixel.
    for one in reversed(shown):
        frame = labels[one.view.frame.number - 1]
        frame[filled(one.outline, frame.shape) > 0] = names.index(one.region.name) + 1
    algorithm = hd.AlgorithmIdentificationSequence(
        name=model.name, version=model.version, family=codes.DCM.ArtificialIntelligence
    )
    segments = [
        hd.seg.SegmentDescription(
            segment_number=position,
            segment_label=name,
            segmented_property_category=codes.SCT.MorphologicallyAbnormalStructure,
            segmented_property_type=codes.SCT.Lesion,
            algorithm_type=hd.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
            algorithm_identification=algorithm,
            tracking_id=name,
            tracking_uid=derived_uid(opinion, model.name, name),
        )
        for position, name in enumerate(names, start=1)
    ]
    return hd.seg.Segmentation(
        source_images=[source],
        pixel_array=labels,
        segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=segments,
        series_instance_uid=derived_uid(opinion, model.name, "SEG", source.StudyInstanceUID),
        series_number=_SERIES_NUMBER,
        series_description=f"AI outlines, {RESEARCH}",
        sop_instance_uid=derived_uid(opinion, model.name, "SEG", source.SOPInstanceUID, ""),
        instance_number=number,
        content_label="LESIONS",
        content_description=f"AI outlines, {RESEARCH}",
        **equipment(assessment),
    )
