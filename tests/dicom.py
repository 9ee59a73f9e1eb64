"""Synthetic DICOM for tests."""

import io
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pydicom
from pydicom import Dataset, FileMetaDataset, uid

from oncopinion.intake.assays import Assays
from oncopinion.intake.reader import read_case
from oncopinion.v1.case_pb2 import Assay
from oncopinion_models.lesions.phantoms import phantom
from oncopinion_models.lesions.screens import PANEL_LEFT, PANEL_TOP, as_bytes, ultrasound_dataset

PYDICOM_FILES = Path(pydicom.__file__).parent / "data" / "test_files"
AXIAL = [1, 0, 0, 0, 1, 0]


def with_tags(dataset, **tags):
    for keyword, value in tags.items():
        if value is None:
            dataset.pop(keyword, None)
        else:
            setattr(dataset, keyword, value)
    return dataset


def ultrasound(scan=None, pixel_mm=0.1, **tags):
    scan = phantom(0)[0] if scan is None else scan
    return with_tags(ultrasound_dataset(scan, "synthetic", pixel_mm), **tags)


def in_color(dataset, paint):
    """`paint` changes the RGB screen in place."""
    screen = np.stack([dataset.pixel_array] * 3, axis=-1)
    paint(screen)
    dataset.set_pixel_data(screen, "RGB", 8)
    return dataset


def ct_slice(number, position, orientation=AXIAL, pixels=None, **tags):
    """Every stored value is the slice's number, unless `pixels` are given."""
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    pixels = np.full((4, 6), number, np.uint16) if pixels is None else pixels
    dataset.set_pixel_data(pixels, "MONOCHROME2", 12)
    usual = {
        "SOPClassUID": uid.CTImageStorage,
        "SOPInstanceUID": f"2.25.3.{number}",
        "StudyInstanceUID": "2.25.1",
        "SeriesInstanceUID": "2.25.2",
        "Modality": "CT",
        "PatientID": "synthetic",
        "InstanceNumber": number,
        "ImagePositionPatient": [round(float(mm), 5) for mm in position],
        "ImageOrientationPatient": [round(float(cosine), 7) for cosine in orientation],
        "PixelSpacing": [0.5, 0.75],
    }
    return with_tags(dataset, **usual | tags)


def on_screen(mask):
    """A scan's mask, placed as `ultrasound` places the scan."""
    return np.pad(mask, ((PANEL_TOP, 24), (PANEL_LEFT, 40)))


def outlined(view, dataset):
    outline = np.array([(pixel.x, pixel.y) for pixel in view.outline], np.int32)
    return cv2.fillPoly(np.zeros((dataset.Rows, dataset.Columns), np.uint8), [outline], 1)


def dice(first, second):
    return 2 * np.count_nonzero(first & second) / (first.sum() + second.sum())


def files(*datasets):
    return [as_bytes(one) if isinstance(one, Dataset) else one for one in datasets]


def zipped(members, method=zipfile.ZIP_DEFLATED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", method) as archive:
        for name, member in members.items():
            archive.writestr(name, *files(member))
    return content.getvalue()


def read(*datasets):
    """The case, and the pixels that would be stored for each of its images."""
    stored = []

    def store(pixels):
        stored.append(pixels)
        return str(len(stored) - 1)

    case = read_case(files(*datasets), Assay(), Assays({}), store=store).case
    return case, [stored[int(image.pixels)] if image.pixels else None for image in case.images]


def messages(case):
    return " | ".join(note.message for note in case.notes)
