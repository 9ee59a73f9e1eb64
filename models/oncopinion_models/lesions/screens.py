"""A scan as the DICOM file that a scanner would send, with a text panel around it."""

import io

import cv2
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, FileMetaDataset, uid

PANEL_LEFT, PANEL_TOP = 96, 48


def ultrasound_dataset(scans: NDArray[np.uint8], name: str, pixel_mm: float | None) -> Dataset:
    """`scans` is one frame or a loop. Without `pixel_mm`, no tag says where the scan is."""
    frames = scans.reshape(-1, *scans.shape[-2:])
    screens = np.pad(frames, ((0, 0), (PANEL_TOP, 24), (PANEL_LEFT, 40)))
    for screen in screens:
        screen[:26] = 40
        cv2.putText(
            screen, "NOT A CLINICAL RECORD", (6, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255,)
        )
        for row, line in enumerate(("L12-5", "Gain 54", "DR 65", "32 Hz")):
            cv2.putText(screen, line, (6, 70 + 18 * row), cv2.FONT_HERSHEY_SIMPLEX, 0.4, (220,))
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    loop = scans.ndim == 3
    dataset.SOPClassUID = (
        uid.UltrasoundMultiFrameImageStorage if loop else uid.UltrasoundImageStorage
    )
    for level in ("Study", "Series"):
        setattr(dataset, f"{level}InstanceUID", uid.generate_uid(entropy_srcs=[name, level]))
    dataset.Modality, dataset.PatientID = "US", name
    dataset.set_pixel_data(screens if loop else screens[0], "MONOCHROME2", 8)
    dataset.SOPInstanceUID = uid.generate_uid(entropy_srcs=[name, scans.tobytes().hex()])
    if pixel_mm:
        region = Dataset()
        region.RegionSpatialFormat = region.RegionDataType = 1
        region.RegionFlags = 0
        region.RegionLocationMinX0, region.RegionLocationMinY0 = PANEL_LEFT, PANEL_TOP
        region.RegionLocationMaxX1 = PANEL_LEFT + frames.shape[2] - 1
        region.RegionLocationMaxY1 = PANEL_TOP + frames.shape[1] - 1
        region.PhysicalUnitsXDirection = region.PhysicalUnitsYDirection = 3
        region.PhysicalDeltaX = region.PhysicalDeltaY = pixel_mm / 10
        dataset.SequenceOfUltrasoundRegions = [region]
    return dataset


def as_bytes(dataset: Dataset) -> bytes:
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()
