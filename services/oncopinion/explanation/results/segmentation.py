"""The outlines in one source frame as a DICOM SEG."""

import uuid

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes

from oncopinion.bundle.steps.outlines import filled
from oncopinion.explanation.frames import Shown
from oncopinion.explanation.results.common import RESEARCH, equipment, name_true_classes, stand_in
from oncopinion.v1.opinion_pb2 import Assessment, Opinion

_SERIES_NUMBER = 9001


def derived_uid(opinion: Opinion, *names: str) -> hd.UID:
    """The same for the same opinion, so that its files agree with each other."""
    return hd.UID.from_uuid(str(uuid.uuid5(uuid.UUID(opinion.id), "/".join(names))))


def segmentation(
    opinion: Opinion, assessment: Assessment, source: Dataset, shown: list[Shown], number: int
) -> hd.seg.Segmentation:
    model, names = assessment.model, [one.region.name for one in shown]
    frame = shown[0].view.frame.number
    masks = np.stack([filled(one.outline, (source.Rows, source.Columns)) for one in shown], axis=-1)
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
    seg = hd.seg.Segmentation(
        source_images=[stand_in(source)],
        pixel_array=masks[None],
        segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=segments,
        series_instance_uid=derived_uid(opinion, model.name, "SEG", source.StudyInstanceUID),
        series_number=_SERIES_NUMBER,
        series_description=f"AI outlines, {RESEARCH}",
        sop_instance_uid=derived_uid(opinion, model.name, "SEG", source.SOPInstanceUID, str(frame)),
        instance_number=number,
        content_label="LESIONS",
        content_description=f"AI outlines, {RESEARCH}",
        **equipment(assessment),
    )
    seg.PatientOrientation = source.get("PatientOrientation")
    name_true_classes(seg, [source])
    is_loop = "Multi-frame" in source.SOPClassUID.name or source.get("NumberOfFrames", 1) > 1
    for element in seg.iterall() if is_loop else ():
        if element.keyword == "SourceImageSequence":
            element.value[0].ReferencedFrameNumber = frame
    return seg
