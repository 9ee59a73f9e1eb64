"""How a frame is read: look at all of it, outline what stands out, look closely, and measure."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oncopinion.bundle.lesions.card import Steps
from oncopinion.bundle.runtime import Tensors
from oncopinion.bundle.steps.measures import measure
from oncopinion.bundle.steps.outlines import Mask, as_one_body, candidates, zones_of
from oncopinion.bundle.steps.views import Picture, Window

_SURELY_NOT = -20.0
_SAME_LESION = 0.5


class ReaderOutputs(NamedTuple):
    outline: NDArray[np.float32]  # [batch, side, side], in logits.
    presence: NDArray[np.float32]  # [batch]: the logit that the view holds a lesion.
    # [batch, 1 + descriptor values, zones, cells, cells]: what a cell says, if it is in that zone.
    evidence: NDArray[np.float32]
    strangeness: NDArray[np.float32]  # [batch]: the distance from the training images.


Read = Callable[[Tensors], ReaderOutputs]


class Finding(NamedTuple):
    mask: Mask
    window: Window  # Of the view that the heat map covers.
    tensors: Tensors  # The decider's inputs, without the batch axis.


class Look(NamedTuple):
    strangeness: float
    findings: list[Finding]  # At least one, however faint.


def look_at(picture: Picture, steps: Steps, read: Read) -> Look:
    whole = Window.whole(picture)
    overview = _read_view(picture, whole, None, steps, read)
    logits = whole.back(overview.outline[0], picture.shape, _SURELY_NOT)
    findings: list[Finding] = []
    for rough in candidates(logits, steps.max_lesions):
        if any(_overlap(rough, found.mask) for found in findings):
            continue
        mask, window, close = rough, whole, overview
        if steps.close_view:
            window = Window.around(rough, steps.window_scale, steps.window_margin)
            close = _read_view(picture, window, rough, steps, read)
            redrawn = candidates(window.back(close.outline[0], picture.shape, _SURELY_NOT), 3)
            mask = max(redrawn, key=lambda other: np.count_nonzero(other & rough))
            mask = mask if (mask & rough).any() else rough
        mask = as_one_body(mask) if steps.shape_prior else mask
        if any(_overlap(mask, found.mask) for found in findings):
            continue
        cells = overview.evidence.shape[-1]
        views = (view.view(mask.astype(np.float32), steps.view_side) for view in (whole, window))
        # The whole view speaks for the first finding; at a new site it errs less than a close one.
        by_view = [0, *close.presence, 1] if findings else [*overview.presence, 0, 0]
        sureness = np.quantile(logits[rough > 0], 0.75)
        *measured, echogenicity = measure(picture, mask, [*steps.measures, "echogenicity"])
        tensors = {
            "evidence": np.concatenate([overview.evidence, close.evidence]),
            "zones": np.stack([zones_of(view, cells) for view in views]),
            "measured": np.array(measured),
            "presence": np.array([*by_view, sureness, echogenicity], np.float32),
        }
        findings.append(Finding(mask, window, tensors))
    return Look(float(overview.strangeness[0]), findings)


def _read_view(
    picture: Picture, window: Window, mask: Mask | None, steps: Steps, read: Read
) -> ReaderOutputs:
    """One view a run: int8 scales by the whole batch, so neighbors would change each other."""
    inputs = {"view": window.view(picture, steps.view_side)[None]}
    if steps.measures_as_input:
        unknown = np.zeros(len(steps.measures), np.float32)
        inputs["measured"] = (unknown if mask is None else measure(picture, mask, steps.measures))[
            None
        ]
    seen = read(inputs)
    if not steps.mirror:
        return seen
    other = read(inputs | {"view": np.ascontiguousarray(inputs["view"][..., ::-1])})
    other = other._replace(outline=other.outline[..., ::-1], evidence=other.evidence[..., ::-1])
    return ReaderOutputs(*((first + second) / 2 for first, second in zip(seen, other, strict=True)))


def _overlap(mask: Mask, other: Mask) -> bool:
    smaller = min(np.count_nonzero(mask), np.count_nonzero(other))
    return bool(np.count_nonzero(mask & other) > _SAME_LESION * smaller)
