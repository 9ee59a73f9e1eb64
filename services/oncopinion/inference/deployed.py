"""The models that this replica has loaded, kept in line with the registry."""

import asyncio
import logging
import time
from functools import lru_cache

from oncopinion.bundle.files import Bundle
from oncopinion.bundle.genomic.card import GenomicCard
from oncopinion.bundle.lesions.card import LesionCard
from oncopinion.bundle.omics.card import OmicsCard
from oncopinion.inference.genomic.model import GenomicModel
from oncopinion.inference.lesions.model import LesionModel
from oncopinion.inference.omics.model import OmicsModel
from oncopinion.inference.served import ServedModel
from oncopinion.platform import contracts, metrics
from oncopinion.platform.blobs import BlobStore
from oncopinion.platform.errors import as_typed
from oncopinion.platform.settings import Settings
from oncopinion.v1.opinion_pb2 import Assessment, ModelVersion
from oncopinion.v1.registry_pb2 import ListDeploymentsRequest

_log = logging.getLogger(__name__)
_RETRY_SECONDS = 15
_KEPT_FOR_REPLAYS = 2
_KINDS: dict[type, type[GenomicModel | LesionModel | OmicsModel]] = {
    GenomicCard: GenomicModel,
    LesionCard: LesionModel,
    OmicsCard: OmicsModel,
}


class Deployed:
    def __init__(self, settings: Settings, registry: contracts.Registry) -> None:
        self._settings, self._registry = settings, registry
        self._bundles = BlobStore(settings, "bundles")
        self.champions: dict[str, ServedModel] = {}
        self.shadows: dict[str, ServedModel] = {}
        self._failures: dict[str, tuple[float, str]] = {}
        self._published: set[tuple[str, str, str, str]] = set()
        self._refreshing = asyncio.Lock()
        self._for_replays = lru_cache(_KEPT_FOR_REPLAYS)(self._load)

    @property
    def problems(self) -> list[str]:
        return [problem for _, problem in self._failures.values()]

    async def refresh(self, *, starting: bool = False) -> None:
        """A new version is loaded before the old one is let go, and the swap is one assignment."""
        async with self._refreshing:
            wanted = await self._registry.ListDeployments(ListDeploymentsRequest())
            champions = {}
            for version in wanted.champions:
                old = self.champions.get(version.name)
                model = (
                    await (self._loaded(version) if starting else self._if_it_loads(version)) or old
                )
                if model and model.version.digest not in wanted.withdrawn:
                    champions[version.name] = model
            self.champions = champions
            shadows = {version.name: await self._if_it_loads(version) for version in wanted.shadows}
            self.shadows = {name: model for name, model in shadows.items() if model}
            digests = {version.digest for version in (*wanted.champions, *wanted.shadows)}
            self._failures = {d: failure for d, failure in self._failures.items() if d in digests}
            self._publish()

    async def as_in(self, assessment: Assessment) -> ServedModel:
        version, loaded = assessment.model, self.champions.get(assessment.model.name)
        ran = assessment.device, assessment.precision
        if (
            loaded
            and loaded.version == version
            and (loaded.blank.device, loaded.blank.precision) == ran
        ):
            return loaded
        names = version.name, version.version, version.digest
        return await asyncio.to_thread(self._for_replays, *names, ran)

    def _publish(self) -> None:
        blanks = [model.blank for model in self.champions.values()]
        loaded = {(b.model.name, b.model.version, b.device, b.precision) for b in blanks}
        for labels in self._published - loaded:
            metrics.MODEL_LOADED.remove(*labels)
        for labels in loaded:
            metrics.MODEL_LOADED.labels(*labels).set(1)
        metrics.LOAD_FAILURES.set(len(self._failures))
        self._published = loaded

    async def _loaded(self, version: ModelVersion) -> ServedModel:
        for model in (*self.champions.values(), *self.shadows.values()):
            if model.version == version:
                return model
        names = version.name, version.version, version.digest
        return await asyncio.to_thread(self._load, *names)

    async def _if_it_loads(self, version: ModelVersion) -> ServedModel | None:
        failure = self._failures.get(version.digest)
        if failure and time.monotonic() < failure[0]:
            return None
        try:
            model = await self._loaded(version)
        except Exception as error:
            problem = f"{version.name} version {version.version} does not load: {as_typed(error)}"
            self._failures[version.digest] = time.monotonic() + _RETRY_SECONDS, problem
            _log.error("%s", problem)
            return None
        self._failures.pop(version.digest, None)
        return model

    def _load(
        self, name: str, number: str, digest: str, ran: tuple[str, str] | None = None
    ) -> ServedModel:
        """`ran` is the device and precision of an assessment, to be matched where they can be."""
        settings = self._settings
        if ran:
            device = "cpu" if ran[0] == "cpu" else settings.device
            arithmetic = {"int8": ran[1] == "int8", "float16": ran[1] == "float16"}
            settings = settings.model_copy(update={"device": device, **arithmetic})
        bundle = Bundle.fetch(self._bundles, digest)
        kind = _KINDS[type(bundle.card)]
        version = ModelVersion(name=name, version=number, digest=digest)
        model = kind(version, bundle, settings)
        _log.info("%s version %s runs on %s", name, number, model.blank.device)
        return model
