"""What the SEG, the SR and the pictures have in common."""

import io
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

from pydicom import DataElement, Dataset
from pydicom.uid import SecondaryCaptureImageStorage

from oncopinion.platform.dicom import silence_dicom_libraries
from oncopinion.v1.explanation_pb2 import ResultFile
from oncopinion.v1.opinion_pb2 import Assessment

silence_dicom_libraries()

RESEARCH = "research use only"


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
