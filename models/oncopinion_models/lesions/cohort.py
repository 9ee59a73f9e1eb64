"""Labeled images with their masks, split by patient."""

import csv
import hashlib
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import cv2
import numpy as np
from numpy.typing import NDArray

from oncopinion.bundle.lesions.card import LABELS, NO_LESION
from oncopinion.platform.errors import InputError
from oncopinion_models.lesions.recipe import Data, Descriptor

UNKNOWN = -1


@dataclass(frozen=True, eq=False)
class Example:
    name: str
    scan: NDArray[np.uint8]
    mask: NDArray[np.uint8]
    label: int  # Position in `LABELS`.
    descriptors: list[int]  # Positions among each one's values, or `UNKNOWN`.
    pixel_mm: float | None
    birads: str
    lot: float  # From 0 to 1, the same for all images of a patient.
    patient: str = ""

    @property
    def has_lesion(self) -> bool:
        return LABELS[self.label] != NO_LESION


@dataclass(frozen=True)
class Split:
    training: list[Example]
    calibration: list[Example]
    tests: dict[str, list[Example]]
    unseen_site: list[Example]

    def require_every_label(self) -> None:
        for name, part in (("train", self.training), ("calibrate", self.calibration)):
            if len({example.label for example in part}) < len(LABELS):
                raise InputError(f"the images to {name} on must be benign, malignant and normal")

    def half_of_unseen_site(self, *, sealed: bool) -> list[Example]:
        """Choices are made on one half, so only the sealed half is a test in the strict sense."""
        return [example for example in self.unseen_site if (example.lot >= 0.5) == sealed]


def load_split(data: Data, root: Path) -> Split:
    unseen = read_cohort(root / data.unseen_site, data.descriptors) if data.unseen_site else []
    split = Split([], [], {}, unseen)
    for cohort in data.cohorts:
        tests = split.tests[cohort.folder.name] = []
        for example in read_cohort(root / cohort.folder, data.descriptors):
            share = cohort.test if example.has_lesion else cohort.test_without_lesion or cohort.test
            if example.lot >= 1 - share:
                tests.append(example)
            else:
                held_out = example.lot < cohort.calibration
                (split.calibration if held_out else split.training).append(example)
    return split


def read_cohort(folder: Path, descriptors: dict[str, Descriptor]) -> list[Example]:
    """Images whose duplicates carry other labels are left out."""
    try:
        with (folder / "labels.csv").open(encoding="utf-8-sig", newline="") as file:
            rows = [row for row in csv.DictReader(file) if row.get("label_conflict") != "1"]
        with zipfile.ZipFile(folder / "images.zip") as archive:
            files = {
                str(PurePosixPath(n).with_suffix("")): archive.read(n) for n in archive.namelist()
            }
        return [_example(folder.name, row, files, descriptors) for row in rows if row["id"]]
    except KeyError as error:
        raise InputError(f"{folder} lacks the column, label or image {error}") from None
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{folder} is not a cohort of images: {error}") from None


def _example(
    cohort: str, row: dict[str, str], files: dict[str, bytes], descriptors: dict[str, Descriptor]
) -> Example:
    scan, mask = (
        cv2.imdecode(np.frombuffer(files[f"{kind}/{row['id']}"], np.uint8), cv2.IMREAD_GRAYSCALE)
        for kind in ("images", "masks")
    )
    label = {"benign": 0, "malignant": 1, "normal": 2}[row["label"].strip().lower()]
    if scan is None or mask is None or scan.shape != mask.shape or mask.any() == (label == 2):
        raise ValueError(f"the mask of {row['id']} does not fit its image or its label")
    patient = row.get("patient_id") or row.get("dup_group") or row["id"]
    digest = int(hashlib.sha256(f"{cohort}/{patient}".encode()).hexdigest(), 16)
    return Example(
        name=f"{cohort}/{row['id']}",
        scan=np.asarray(scan, np.uint8),
        mask=(mask > 0).astype(np.uint8),
        label=label,
        descriptors=[_value(row.get(d.column, ""), d) for d in descriptors.values()],
        pixel_mm=float(row["pixel_mm"]) if row.get("pixel_mm") else None,
        birads=row.get("birads", ""),
        lot=(digest % 10 * 10 + digest // 10 % 10 + 0.5) / 100,
        patient=f"{cohort}/{patient}",
    )


def _value(cell: str, descriptor: Descriptor) -> int:
    words = [word for start, word in descriptor.words.items() if cell.lower().startswith(start)]
    return descriptor.values.index(words[0]) if words else UNKNOWN
