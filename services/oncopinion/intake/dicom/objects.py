"""One DICOM file: its attributes, and whether it is an image."""

import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pydicom import Dataset, dcmread, uid
from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_dataset, read_preamble
from pydicom.multival import MultiValue

from oncopinion.intake.archives import MAX_UNPACKED_BYTES, check_unpacked_size
from oncopinion.intake.formats import Source
from oncopinion.platform.dicom import silence_dicom_libraries
from oncopinion.platform.errors import MalformedDocumentError, OncopinionError

silence_dicom_libraries()

_PIXEL_DATA = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_UNDEFINED_LENGTH = 0xFFFFFFFF
_UID = re.compile(r"[0-9.]{1,64}")


@dataclass(frozen=True, eq=False)
class DicomObject:
    source: Source
    dataset: Dataset

    def text(self, keyword: str) -> str:
        return str(self.dataset.get(keyword) or "").strip(" \0")

    def values(self, keyword: str) -> list[Any]:
        return as_list(self.dataset.get(keyword))

    def identifier(self, keyword: str) -> str:
        value = self.text(keyword)
        return value if _UID.fullmatch(value) else ""

    def of_frame(self, frame: int, group: str, keyword: str) -> Any:
        """An enhanced object holds it in a functional group, the frame's own or a shared one."""
        own = self.dataset.get("PerFrameFunctionalGroupsSequence") or []
        shared = self.dataset.get("SharedFunctionalGroupsSequence") or []
        for groups in (*own[frame : frame + 1], *shared):
            for item in groups.get(group) or ():
                if item.get(keyword) is not None:
                    return item.get(keyword)
        return self.dataset.get(keyword)

    @property
    def sop_class(self) -> uid.UID:
        stated = self.dataset.file_meta.get("MediaStorageSOPClassUID")
        return uid.UID(self.identifier("SOPClassUID") or str(stated or ""))

    @property
    def modality(self) -> str:
        if self.sop_class.name.startswith("Ultrasound"):
            return "US"
        return re.sub("[^A-Z0-9]", "", self.text("Modality").upper())[:16]

    @property
    def shape(self) -> tuple[int, int, int]:
        frames = int(self.dataset.get("NumberOfFrames") or 1)
        return frames, int(self.dataset.Rows), int(self.dataset.Columns)

    @property
    def pixel_bytes(self) -> bytes:
        found = (self.dataset.get(keyword) for keyword in _PIXEL_DATA)
        return next(filter(None, found), b"")

    @property
    def reason_to_set_aside(self) -> str:
        known = self.sop_class.type == "SOP Class"
        if self.sop_class == uid.VLWholeSlideMicroscopyImageStorage:
            return "a whole-slide image, whose frames are tiles and not slices"
        if re.search("Image Storage|US Volume", self.sop_class.name) or (
            not known and self.pixel_bytes
        ):
            return ""
        return f"not an image: {self.sop_class.name if known else 'a private kind of object'}"

    @contextmanager
    def reading(self) -> Iterator[None]:
        with _reading(self.source):
            yield


def as_list(value: Any) -> list[Any]:
    if value is None or value == "":
        return []
    return list(value) if isinstance(value, MultiValue | list) else [value]


def read_object(source: Source) -> DicomObject:
    with _reading(source):
        _refuse_endless_inflation(source.content)
        dataset = dcmread(io.BytesIO(source.content), force=True)
        if not dataset.file_meta.get("TransferSyntaxUID"):
            implicit, little_endian = dataset.original_encoding
            explicit = uid.ExplicitVRLittleEndian if little_endian else uid.ExplicitVRBigEndian
            dataset.file_meta.TransferSyntaxUID = (
                uid.ImplicitVRLittleEndian if implicit else explicit
            )
        cut_short = not dataset or any(map(_is_cut_short, dataset.values()))
        found = DicomObject(source, dataset)
        is_image = not found.reason_to_set_aside
        if cut_short or not (found.sop_class or is_image) or (is_image and not found.pixel_bytes):
            raise MalformedDocumentError(
                f"{source.name} is a DICOM file that is cut short or has lost its pixels; "
                "export it again"
            )
        if is_image and min(found.shape) < 1:
            raise ValueError
        return found


@contextmanager
def _reading(source: Source) -> Iterator[None]:
    try:
        yield
    except OncopinionError:
        raise
    except Exception:  # pydicom converts a value at its first use, and fails in many ways.
        raise MalformedDocumentError(
            f"{source.name} is a DICOM file that is damaged or cut short; export it again"
        ) from None


def _is_cut_short(element: object) -> bool:
    return (
        isinstance(element, RawDataElement)
        and element.length != _UNDEFINED_LENGTH
        and len(element.value or b"") < element.length
    )


def _refuse_endless_inflation(content: bytes) -> None:
    file = io.BytesIO(content)
    read_preamble(file, force=True)
    meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        check_unpacked_size(len(inflater.decompress(file.read(), MAX_UNPACKED_BYTES + 1)))
