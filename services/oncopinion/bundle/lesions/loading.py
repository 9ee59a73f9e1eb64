"""A lesion bundle's graphs, loaded and held to their check cases."""

import base64
import logging
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np
import orjson
from numpy.typing import NDArray

from oncopinion.bundle.files import CHECKS, Bundle
from oncopinion.bundle.gpu import chosen_device
from oncopinion.bundle.lesions.card import DECIDER, READER, READER_INT8, WEIGHTS, LesionCard
from oncopinion.bundle.lesions.reading import Decision, Networks
from oncopinion.bundle.runtime import Graph
from oncopinion.bundle.steps.looking import ReaderOutputs
from oncopinion.bundle.steps.views import working_picture
from oncopinion.platform.errors import IntegrityError
from oncopinion.platform.settings import Device

_log = logging.getLogger(__name__)
# A last bit can move an outline by a pixel, so even float32 gets some room.
_TOLERANCE = {"float32": 0.03, "float16": 0.03, "int8": 0.25}


class Loaded(NamedTuple):
    networks: Networks
    device: str
    precision: str


def load_networks(
    bundle: Bundle, device: Device, threads: int, *, int8: bool, float16: bool = False
) -> Loaded:
    """`int8` is for a CPU, and `float16` for a GPU."""
    device = chosen_device(device)
    if float16 and device == "cuda":
        try:
            return _load(bundle, device, threads, "float16")
        except Exception as error:  # Unlike the bundle's own graphs, it may not even load.
            _log.warning("%s; trying float32", error)
    if int8 and device == "cpu":
        try:
            return _load(bundle, "cpu", threads, "int8")
        except IntegrityError as error:
            _log.warning("%s; trying float32", error)
    return _load(bundle, device, threads, "float32")


def pack_checks(scans: list[NDArray[np.uint8]], networks: Networks) -> bytes:
    cases = [
        {
            "png": base64.b64encode(cv2.imencode(".png", scan)[1].tobytes()).decode(),
            "outputs": _outputs(scan, networks),
        }
        for scan in scans
    ]
    return orjson.dumps({"cases": cases}, option=orjson.OPT_SERIALIZE_NUMPY)


def _load(bundle: Bundle, device: Device, threads: int, precision: str) -> Loaded:
    card, files = bundle.card_of(LesionCard), bundle.files
    graph, beside = files[READER_INT8 if precision == "int8" else READER], {WEIGHTS: files[WEIGHTS]}
    if precision == "float16":
        from oncopinion.bundle.halving import in_float16  # A CPU has no need of its imports.

        graph, beside = in_float16(graph, beside), {}
    reader = Graph(graph, device, threads, beside)
    decider = Graph(files[DECIDER], "cpu", 1)
    networks = Networks(
        card.steps, partial(reader.run, ReaderOutputs), partial(decider.run, Decision)
    )
    if not (cases := orjson.loads(files[CHECKS])["cases"]):
        raise IntegrityError(f"{card.name} has no check cases")
    for case in cases:
        png = np.frombuffer(base64.b64decode(case["png"]), np.uint8)
        scan = np.asarray(cv2.imdecode(png, cv2.IMREAD_GRAYSCALE), np.uint8)
        for name, found in _outputs(scan, networks).items():
            room = _TOLERANCE[precision]
            if name == "descriptors" and len(found) != sum(map(len, card.descriptors.values())):
                raise IntegrityError(f"the card of {card.name} does not fit its graph's {name}")
            if not np.allclose(found, case["outputs"][name], rtol=room / 2, atol=room):
                raise IntegrityError(
                    f"{card.name} fails its check cases in {precision} on {reader.device}: {name}"
                )
    return Loaded(networks, reader.device, precision)


def _outputs(scan: NDArray[np.uint8], networks: Networks) -> dict[str, Any]:
    picture = working_picture(scan, 1, networks.steps.longest_side)
    strangeness, ((finding, decision), *_) = networks.read_frame(picture)
    return {
        "strangeness": strangeness,
        "measured": finding.tensors["measured"],
        **{name: np.ravel(output) for name, output in decision._asdict().items()},
    }
