"""One DICOM file: its attributes, and whether it is an image."""

import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from pydicom import Dataset, dcmread, uid
from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_dataset, read_preamble
from pydicom.multival import MultiValue
from pydicom.tag import Tag

from oncopinion.intake.archives import MAX_UNPACKED_BYTES, check_unpacked_size
from oncopinion.intake.formats import Source
from oncopinion.platform.dicom import silence_dicom_libraries
from oncopinion.platform.errors import MalformedDocumentError, OncopinionError

silence_dicom_libraries()

_PIXEL_DATA = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_UNDEFINED_LENGTH = 0xFFFFFFFF
_UID = re.compile(r"[0-9.]{1,64}")
_DEFERRED_BYTES = 1 << 16
_tag = cache(Tag)

Known = dict[tuple[object, ...], Any]  # Converted values, shared by one submission's objects.


@dataclass(frozen=True, eq=False)
class DicomObject:
    source: Source
    dataset: Dataset
    known: Known

    def get(self, keyword: str) -> Any:
        """Converting a value is pydicom's slowest step, and a series repeats most of its own."""
        element = self.dataset.get_item(_tag(keyword), keep_deferred=True)
        if not isinstance(element, RawDataElement):
            return element and element.value
        if (
            not isinstance(element.value, bytes)
            or element.VR in ("SQ", "UN")
            or "Sequence" in keyword
        ):
            return self.dataset[element.tag].value
        key = keyword, element.VR, element.value, element.is_little_endian, self._character_set
        if key not in self.known:
            self.known[key] = self.dataset[element.tag].value
        return self.known[key]

    @cached_property
    def _character_set(self) -> str:
        return str(self.dataset.original_character_set)

    def text(self, keyword: str) -> str:
        return "\\".join(map(str, self.values(keyword))).strip(" \0")

    def values(self, keyword: str) -> list[Any]:
        return as_list(self.get(keyword))

    def identifier(self, keyword: str) -> str:
        value = self.text(keyword)
        return value if _UID.fullmatch(value) else ""

    def of_frame(self, frame: int, group: str, keyword: str) -> Any:
        """An enhanced object holds it in a functional group, the frame's own or a shared one."""
        own = self.get("PerFrameFunctionalGroupsSequence") or []
        shared = self.get("SharedFunctionalGroupsSequence") or []
        for groups in (*own[frame : frame + 1], *shared):
            for item in groups.get(group) or ():
                if item.get(keyword) is not None:
                    return item.get(keyword)
        return self.get(keyword)

    @cached_property
    def sop_class(self) -> uid.UID:
        meta = self.dataset.file_meta
        return uid.UID(self.identifier("SOPClassUID") or meta.get("MediaStorageSOPClassUID") or "")

    @cached_property
    def modality(self) -> str:
        if self.sop_class.name.startswith("Ultrasound"):
            return "US"
        return re.sub("[^A-Z0-9]", "", self.text("Modality").upper())[:16]

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        frames = int(self.get("NumberOfFrames") or 1)
        return frames, int(self.get("Rows")), int(self.get("Columns"))

    @cached_property
    def pixel_keyword(self) -> str:
        return next((keyword for keyword in _PIXEL_DATA if _tag(keyword) in self.dataset), "")

    @cached_property
    def pixel_bytes(self) -> bytes | memoryview:
        """Large plain pixels stay in the file's own bytes."""
        element = self.pixel_keyword and self.dataset.get_item(
            self.pixel_keyword, keep_deferred=True
        )
        if (
            isinstance(element, RawDataElement)
            and element.value is None
            and element.length != _UNDEFINED_LENGTH
        ):
            return memoryview(self.source.content)[element.value_tell :][: element.length]
        return (self.dataset[element.tag].value if element else None) or b""

    @cached_property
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


def read_object(source: Source, known: Known | None = None) -> DicomObject:
    with _reading(source):
        deferred = None if _is_deflated(source.content) else _DEFERRED_BYTES
        dataset = dcmread(io.BytesIO(source.content), deferred, force=True)
        if not dataset.file_meta.get("TransferSyntaxUID"):
            implicit, little_endian = dataset.original_encoding
            explicit = uid.ExplicitVRLittleEndian if little_endian else uid.ExplicitVRBigEndian
            dataset.file_meta.TransferSyntaxUID = (
                uid.ImplicitVRLittleEndian if implicit else explicit
            )
        cut_short = not dataset or _is_cut_short(dataset, source.content)
        found = DicomObject(source, dataset, {} if known is None else known)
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


def _is_cut_short(dataset: Dataset, content: bytes) -> bool:
    return any(
        element.length
        > (len(content) - element.value_tell if element.value is None else len(element.value))
        for element in dataset.values()
        if isinstance(element, RawDataElement) and element.length != _UNDEFINED_LENGTH
    )


def _is_deflated(content: bytes) -> bool:
    """Refuses one that inflates past the limit."""
    file = io.BytesIO(content)
    read_preamble(file, force=True)
    meta = read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)
    deflated = meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian
    if deflated:
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        check_unpacked_size(len(inflater.decompress(file.read(), MAX_UNPACKED_BYTES + 1)))
    return bool(deflated)
