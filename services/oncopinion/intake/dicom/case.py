"""DICOM files as the images of one Case."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oncopinion.intake.dicom import anatomy, volumes
from oncopinion.intake.dicom.decoding import check_decoded_size, decode, reason_undecodable
from oncopinion.intake.dicom.headers import result_header
from oncopinion.intake.dicom.identity import Person, iso_date, read_person
from oncopinion.intake.dicom.objects import DicomObject, Known, read_object
from oncopinion.intake.dicom.ultrasound import read_ultrasound
from oncopinion.intake.dicom.values import real_values
from oncopinion.intake.formats import Source
from oncopinion.platform.errors import MalformedDocumentError
from oncopinion.v1 import case_pb2, image_pb2

StorePixels = Callable[[NDArray[Any]], str]


def read_dicom(
    sources: Sequence[Source],
    link: Callable[[Person], None],
    store: StorePixels | None,
    *,
    with_headers: bool,
) -> tuple[case_pb2.Case, dict[str, str]]:
    """`link` may refuse the patient, before any pixel is decoded or stored."""
    known: Known = {}
    objects = [read_object(source, known) for source in sources]
    notes: list[case_pb2.Note] = []
    link(read_person(objects, notes))
    images, undecodable = _images_among(objects, notes)
    check_decoded_size(images)
    read = _ImageReader(store or (lambda pixels: ""), notes).read(images)
    # A model must know that there was more to see.
    read += [(_order(found), _described(found)) for found in undecodable if found.modality == "US"]
    read.sort(key=lambda pair: pair[0])
    case = case_pb2.Case(
        studies=_studies(objects), images=[image for _, image in read], notes=notes
    )
    headers = {}
    for found in images if with_headers else ():
        with found.reading():
            headers[found.identifier("SOPInstanceUID")] = result_header(found)
    return case, headers


def _studies(objects: list[DicomObject]) -> list[image_pb2.Study]:
    dates: dict[str, str] = {}
    for found in objects:
        with found.reading():
            uid = found.identifier("StudyInstanceUID")
            if uid or not found.reason_to_set_aside:
                dates[uid] = dates.get(uid) or iso_date(found.text("StudyDate"))
    return [image_pb2.Study(uid=uid, date=dates[uid]) for uid in sorted(dates)] or [
        image_pb2.Study()
    ]


def _images_among(
    objects: list[DicomObject], notes: list[case_pb2.Note]
) -> tuple[list[DicomObject], list[DicomObject]]:
    """Those that can be decoded, and those that cannot."""
    images: dict[str, DicomObject] = {}
    undecodable = []
    for found in objects:
        with found.reading():
            reason = found.reason_to_set_aside or reason_undecodable(found.dataset)
            undecodable += [found] if reason and not found.reason_to_set_aside else []
            key = found.identifier("SOPInstanceUID") or found.source.name
            if not reason and (first := images.setdefault(key, found)) is not found:
                if not _same_pixels(first, found):
                    raise MalformedDocumentError(
                        f"{first.source.name} and {found.source.name} are different images with "
                        "one SOP Instance UID"
                    )
                reason = f"a second copy of {first.source.name}"
        if reason:
            kind = case_pb2.NOTE_KIND_LEFT_OUT
            notes.append(case_pb2.Note(kind=kind, source=found.source.name, message=reason))
    return list(images.values()), undecodable


def _same_pixels(first: DicomObject, second: DicomObject) -> bool:
    if first.pixel_bytes == second.pixel_bytes:
        return True
    check_decoded_size([first, second])
    return np.array_equal(decode(first), decode(second))


_Ordered = tuple[tuple[object, ...], image_pb2.Image]


class _ImageReader:
    def __init__(self, store: StorePixels, notes: list[case_pb2.Note]) -> None:
        self._store = store
        self._notes = notes
        # A multi-frame object is decoded once, and kept until its last slice is placed.
        self._decoded: dict[DicomObject, NDArray[Any]] = {}
        self._unplaced: Counter[DicomObject] = Counter()

    def read(self, objects: list[DicomObject]) -> list[_Ordered]:
        images, slices = [], []
        for found in objects:
            with found.reading():
                placed = [] if found.modality == "US" else volumes.slices_of(found)
                slices += placed
                self._unplaced[found] = len(placed)
                if not placed:
                    images.append((_order(found), self._picture(found)))
        for volume in volumes.stack(slices):
            first = volume.slices[0].source
            with first.reading():
                images.append((_order(first), self._volume(volume)))
        return images

    def _picture(self, found: DicomObject) -> image_pb2.Image:
        image, uid = _described(found), found.identifier("SOPInstanceUID")
        image.shape.extend(found.shape)
        for frame in range(found.shape[0]):
            image.frames.add(instance_uid=uid, number=frame + 1)
        values = real_values(found, decode(found))
        if found.modality != "US":
            _set_spacing(image, found, volumes.pixel_spacing(found))
            self._keep(image, found, values)
            if found.modality in ("CT", "MR", "PT"):
                self._caution(image, ["it has no place in the patient, so it is in no volume"])
            return image
        ultrasound = read_ultrasound(found, values)
        image.ultrasound_mode = ultrasound.mode
        image.min_value, image.max_value = float(values.min()), float(values.max())
        _set_spacing(image, found, ultrasound.spacing)
        self._caution(image, ultrasound.cautions)
        if ultrasound.field and ultrasound.scan is not None:
            image.field.CopyFrom(ultrasound.field)
            image.pixels = self._store(ultrasound.scan)
        return image

    def _volume(self, volume: volumes.Volume) -> image_pb2.Image:
        first = volume.slices[0]
        image = _described(first.source)
        image.shape.extend((len(volume.slices), *first.source.shape[1:]))
        image.placement.CopyFrom(volume.placement)
        _set_spacing(image, first.source, first.spacing)
        for one in volume.slices:
            uid = one.source.identifier("SOPInstanceUID")
            image.frames.add(instance_uid=uid, number=one.frame + 1, position=one.position.tolist())
        self._caution(image, [f"in its series, {caution}" for caution in volume.cautions])
        self._keep(image, first.source, self._stacked(volume.slices))
        return image

    def _stacked(self, slices: list[volumes.Slice]) -> NDArray[Any]:
        """Filled slice by slice, so that the volume is never held twice."""
        stacked = np.empty(0, np.bool_)
        for position, values in enumerate(map(self._values, slices)):
            if not position:
                stacked = np.empty((len(slices), *values.shape), values.dtype)
            stacked = stacked.astype(np.result_type(stacked, values), copy=False)
            stacked[position] = values
        return stacked

    def _values(self, one: volumes.Slice) -> NDArray[Any]:
        found = one.source
        if found not in self._decoded:
            with found.reading():
                self._decoded[found] = real_values(found, decode(found))
        self._unplaced[found] -= 1
        frames = self._decoded[found] if self._unplaced[found] else self._decoded.pop(found)
        values: NDArray[Any] = frames[one.frame]
        return values

    def _keep(self, image: image_pb2.Image, found: DicomObject, values: NDArray[Any]) -> None:
        image.field.width, image.field.height = image.shape[2], image.shape[1]
        image.min_value, image.max_value = float(np.nanmin(values)), float(np.nanmax(values))
        # A screen capture or a scanned form shows the patient's name.
        shows_text = found.text("BurnedInAnnotation").upper() == "YES"
        if not (shows_text or "Secondary Capture" in found.sop_class.name):
            image.pixels = self._store(values)

    def _caution(self, image: image_pb2.Image, messages: list[str]) -> None:
        self._notes += [
            case_pb2.Note(kind=case_pb2.NOTE_KIND_CAUTION, source=image.source, message=message)
            for message in messages
        ]


def _order(found: DicomObject) -> tuple[object, ...]:
    series, instance = (
        volumes.numbers(found.get(keyword), 1) for keyword in ("SeriesNumber", "InstanceNumber")
    )
    uids = [found.identifier(f"{level}InstanceUID") for level in ("Study", "Series", "SOP")]
    return uids[0], series, uids[1], instance, uids[2]


def _described(found: DicomObject) -> image_pb2.Image:
    return image_pb2.Image(
        modality=found.modality,
        body_part=anatomy.body_part(found),
        laterality=anatomy.laterality(found),
        clock_position=anatomy.clock_position(found),
        study_uid=found.identifier("StudyInstanceUID"),
        series_uid=found.identifier("SeriesInstanceUID"),
        source=found.source.name,
    )


def _set_spacing(image: image_pb2.Image, found: DicomObject, spacing: tuple[float, ...]) -> None:
    if spacing:
        image.spacing.row_mm, image.spacing.column_mm = spacing
    ratio = spacing or volumes.numbers(found.get("PixelAspectRatio"), 2)
    image.pixel_aspect = ratio[0] / ratio[1] if ratio and min(ratio) > 0 else 1
