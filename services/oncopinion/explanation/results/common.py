"""What the SEG, the SR and the pictures have in common."""

import io
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydicom import DataElement, Dataset
from pydicom.uid import SecondaryCaptureImageStorage

from oncopinion.platform.dicom import silence_dicom_libraries
from oncopinion.v1.explanation_pb2 import ResultFile
from oncopinion.v1.opinion_pb2 import Assessment
from oncopinion.v1.region_pb2 import Region, View

silence_dicom_libraries()

RESEARCH = "research use only"


class Shown(NamedTuple):
    """A lesion in one frame."""

    region: Region
    view: View

    @property
    def decides(self) -> bool:
        return self.view == self.region.view

    @property
    def outline(self) -> NDArray[np.int32]:
        return np.array([(pixel.x, pixel.y) for pixel in self.view.outline], np.int32)


def key_frames(assessment: Assessment) -> dict[tuple[int, int], list[Shown]]:
    """By image and frame number. Each lesion has one frame in each image that shows it."""
    frames: dict[tuple[int, int], list[Shown]] = {}
    for region in assessment.explanation.regions:
        views = reversed([region.view, *region.other_views])
        for position, view in {view.image_index: view for view in views}.items():
            frames.setdefault((position, view.frame.number), []).append(Shown(region, view))
    return dict(sorted(frames.items()))


def stand_in(source: Dataset) -> Dataset:
    """highdicom takes only classes that it knows, and one frame of an image with no geometry."""
    still = Dataset(
        {e.tag: e for e in source if e.keyword not in ("NumberOfFrames", "SOPClassUID")}
    )
    still.SOPClassUID = SecondaryCaptureImageStorage
    return still


def name_true_classes(result: Dataset, sources: Iterable[Dataset]) -> None:
    classes = {source.SOPInstanceUID: source.SOPClassUID for source in sources}

    def put_right(item: Dataset, element: DataElement) -> None:
        if element.keyword == "ReferencedSOPClassUID":
            element.value = classes.get(item.ReferencedSOPInstanceUID, element.value)

    result.walk(put_right)


def equipment(assessment: Assessment) -> dict[str, Any]:
    return {
        "manufacturer": "Oncopinion",
        "manufacturer_model_name": assessment.model.name[:64],
        "software_versions": version("oncopinion"),
        "device_serial_number": assessment.model.digest.removeprefix("sha256:")[:16],
        "specific_character_set": "ISO_IR 192",
    }


def as_file(dataset: Dataset, name: str) -> ResultFile:
    content = io.BytesIO()
    dataset.save_as(content, enforce_file_format=True)
    return ResultFile(name=name, media_type="application/dicom", content=content.getvalue())
