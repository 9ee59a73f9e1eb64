"""A site's reference cohorts. They are kept in the blob store, so that all replicas use one."""

import gzip
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import orjson

from oncopinion.bundle.omics.card import Input, Layer
from oncopinion.bundle.omics.scaling import Matrix, fit_scale
from oncopinion.knowledge.profiles import TITLES
from oncopinion.knowledge.scales import Floats
from oncopinion.platform.blobs import BlobStore, digest_of, open_shelf
from oncopinion.platform.errors import InputError
from oncopinion.platform.settings import Settings

FORMAT = 1
LEAST_TUMORS = 30
ANY_CANCER = "any"
_LOADS = "references"  # The shelf with an empty file for each load: its time, purpose and digest.
_CACHED = 16


def disease_of(cancer_types: Iterable[str]) -> str:
    return " or ".join(sorted(set(cancer_types))) or ANY_CANCER


def purpose(unit: str, disease: str) -> str:
    """A later cohort of the same purpose replaces an earlier one. The unit implies the layer."""
    return digest_of(f"{unit}|{disease}".encode())[-16:]


@dataclass(frozen=True)
class Reference:
    """Each gene's mean and spread on the log scale. No tumor's own values are kept."""

    layer: Layer
    unit: str
    disease: str
    tumors: int
    names: list[str]
    center: Floats
    spread: Floats

    @classmethod
    def fit(cls, layer: Layer, unit: str, disease: str, names: Sequence[str], logs: Matrix) -> Self:
        """`logs` is [tumors, names]. A gene that does not vary, or that few have, is left out."""
        logs = logs[sorted({row.tobytes(): n for n, row in enumerate(logs)}.values())]
        if len(logs) < LEAST_TUMORS:
            raise InputError(
                f"a reference cohort needs {LEAST_TUMORS} different tumors; this has {len(logs)}"
            )
        scale = fit_scale([Input(layer=layer, name=name) for name in names], logs)
        kept = np.isfinite(scale.spread) & (np.isfinite(logs).sum(axis=0) >= LEAST_TUMORS)
        if not kept.any():
            raise InputError(f"no gene varies, and is measured in {LEAST_TUMORS} tumors")
        center, spread = (np.round(row[kept].astype(np.float64), 7) for row in scale)
        return cls(
            layer, unit, disease, len(logs), [*np.array(names)[kept].tolist()], center, spread
        )

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @property
    def description(self) -> str:
        disease = "any cancer" if self.disease == ANY_CANCER else self.disease
        return f"{TITLES[self.layer]} in {self.unit} of {self.tumors:,} tumors ({disease})"


class References:
    def __init__(self, settings: Settings) -> None:
        self._blobs, self._loads = BlobStore(settings, "knowledge"), open_shelf(settings, _LOADS)
        self.get = lru_cache(_CACHED)(self._get)

    def add(self, reference: Reference, record: Callable[[str], None] = lambda digest: None) -> str:
        """It becomes the one in use. Earlier ones stay, for the opinions that name them.

        `record` is given its digest first, and stops it by raising.
        """
        fields = {name: getattr(reference, name) for name in Reference.__dataclass_fields__}
        stored = orjson.dumps({"format": FORMAT, **fields}, option=orjson.OPT_SERIALIZE_NUMPY)
        digest = self._blobs.put(gzip.compress(stored, 6, mtime=0))
        record(digest)
        its = purpose(reference.unit, reference.disease)
        self._loads.write(f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{its}-{digest[7:]}", b"")
        return digest

    def in_use(self) -> dict[str, str]:
        """Digests by purpose."""
        loads = (name.split("-") for name in sorted(self._loads.names()) if name[:1].isdigit())
        return {its: f"sha256:{digest}" for _, its, digest in loads}

    def copy_to(self, other: "References") -> None:
        for name in self._loads.names():
            if name[:1].isdigit():
                other._blobs.put(self._blobs.get(f"sha256:{name.rpartition('-')[2]}"))
                other._loads.write(name, b"")

    def _get(self, digest: str) -> Reference:
        stored = orjson.loads(gzip.decompress(self._blobs.get(digest)))
        del stored["format"]
        return Reference(**stored | {name: np.array(stored[name]) for name in ("center", "spread")})
