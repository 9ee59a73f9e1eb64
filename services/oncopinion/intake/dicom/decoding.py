"""Pixel data as stored values."""

import io
import os
import threading
from itertools import chain
from typing import Any

import loky
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.utils import iter_pixels, pixel_array

from oncopinion.intake.dicom.objects import DicomObject, read_object
from oncopinion.intake.formats import Source
from oncopinion.platform.errors import MalformedDocumentError, TooLargeError

MAX_DECODED_BYTES = 2 << 30
MAX_FRAME_PIXELS = 1 << 26
MAX_FRAMES = 100_000
_DECODING_SECONDS = 120
_IDLE_SECONDS = 600
_JPEG_LOSSY = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
_PLAIN = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian)
_OPTIONS = {
    "rows": "Rows",
    "columns": "Columns",
    "samples_per_pixel": "SamplesPerPixel",
    "bits_allocated": "BitsAllocated",
    "bits_stored": "BitsStored",
    "pixel_representation": "PixelRepresentation",
    "photometric_interpretation": "PhotometricInterpretation",
}
# A crash takes all the work in the worker with it, so it gets one file at a time.
_worker_in_use = threading.Lock()


def check_decoded_size(objects: list[DicomObject]) -> None:
    """From the headers, before any pixel is decoded."""
    size = count = 0
    for found in objects:
        with found.reading():
            frames, rows, columns = found.shape
            pixel_bytes = found.get("SamplesPerPixel") * max(found.get("BitsAllocated") // 8, 1)
        count += frames
        size += frames * rows * columns * pixel_bytes
        if rows * columns > MAX_FRAME_PIXELS or count > MAX_FRAMES or size > MAX_DECODED_BYTES:
            raise TooLargeError(
                f"the images are over {MAX_DECODED_BYTES >> 20} MiB decoded, {MAX_FRAMES:,} "
                f"frames, or {MAX_FRAME_PIXELS >> 20} megapixels a frame"
            )


def reason_undecodable(dataset: Dataset) -> str:
    syntax = uid.UID(dataset.file_meta.TransferSyntaxUID)
    if syntax in _JPEG_LOSSY and dataset.BitsStored > 8:
        return "12-bit lossy JPEG is not read; export the study uncompressed"
    try:
        get_decoder(syntax)
    except NotImplementedError:
        name = syntax.name if syntax.type else "a private transfer syntax"
        return f"{name} is not read; export the study uncompressed"
    return ""


def decode(found: DicomObject) -> NDArray[Any]:
    """[frames, rows, columns], with a last axis of 3 for color, which is always RGB."""
    syntax = found.dataset.file_meta.TransferSyntaxUID
    try:
        if syntax in (*uid.UncompressedTransferSyntaxes, uid.RLELossless):
            return _frames(found)
        return _in_worker(found.source)
    except Exception:  # Each codec fails in its own way.
        raise MalformedDocumentError(
            f"the pixels of {found.source.name} are damaged or cut short; export it again"
        ) from None


def _frames(found: DicomObject) -> NDArray[Any]:
    dataset, count = found.dataset, found.shape[0]
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in _JPEG_LOSSY:
        _check_jpeg_sizes(found)
    plugin = "pillow" if syntax in _JPEG_LOSSY else ""
    if found.get("SamplesPerPixel") == 1:
        values = _plain(found) if syntax in _PLAIN else pixel_array(dataset, decoding_plugin=plugin)
        return values.reshape(found.shape).astype(values.dtype.newbyteorder("="), copy=False)
    # Converting a whole loop to RGB at once takes many times its size.
    frames = iter_pixels(dataset, decoding_plugin=plugin)
    first = next(frames)
    shape = np.dtype((first.dtype.newbyteorder("="), first.shape))
    return np.fromiter(chain([first], frames), shape, count)


def _plain(found: DicomObject) -> NDArray[Any]:
    """From the bytes, so that the dataset keeps no copy of them."""
    stated = {option: found.get(keyword) for option, keyword in _OPTIONS.items()}
    options: dict[str, Any] = {name: value for name, value in stated.items() if value is not None}
    options |= {"number_of_frames": found.shape[0], "pixel_keyword": found.pixel_keyword}
    values, _ = get_decoder(uid.ExplicitVRLittleEndian).as_array(found.pixel_bytes, **options)
    return values


def _check_jpeg_sizes(found: DicomObject) -> None:
    """A frame of another shape with as many pixels would be scrambled without a word."""
    from PIL import Image

    count, rows, columns = found.shape
    for frame in generate_frames(bytes(found.pixel_bytes), number_of_frames=count):
        if Image.open(io.BytesIO(frame), formats=["JPEG"]).size != (columns, rows):
            raise ValueError


def _in_worker(source: Source) -> NDArray[Any]:
    """GDCM and other native codecs abort their process on some damaged files."""
    with _worker_in_use:
        worker = loky.get_reusable_executor(1, timeout=_IDLE_SECONDS, initializer=_mute)
        try:
            frames: NDArray[Any] = worker.submit(_read_frames, source).result(_DECODING_SECONDS)
        except TimeoutError:
            worker.shutdown(kill_workers=True)
            raise
    return frames


def _mute() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _read_frames(source: Source) -> NDArray[Any]:
    return _frames(read_object(source))
