"""The explanation service. Each attribution names its bundle, so names and numbers always match."""

import asyncio
from functools import lru_cache
from typing import cast

from oncopinion.bundle.files import Bundle
from oncopinion.bundle.genomic.card import GenomicCard
from oncopinion.bundle.lesions.card import LesionCard
from oncopinion.explanation.pathways import PathwayExplainer
from oncopinion.explanation.regions import RegionExplainer
from oncopinion.platform.blobs import BlobStore
from oncopinion.platform.errors import to_failure
from oncopinion.platform.settings import Settings
from oncopinion.v1 import explanation_pb2 as pb

_CACHED_BUNDLES = 16


class ExplanationService:
    def __init__(self, settings: Settings) -> None:
        self._bundles, self._pixels = BlobStore(settings, "bundles"), BlobStore(settings, "pixels")
        self._explainer = lru_cache(_CACHED_BUNDLES)(self._load)
        self._seen: set[str] = set()

    async def Explain(self, request: pb.ExplainRequest) -> pb.ExplainResponse:
        response = pb.ExplainResponse()
        for attribution in request.items:
            try:
                if attribution.digest not in self._seen:  # The store may be far away.
                    await asyncio.to_thread(self._explainer, attribution.digest)
                    self._seen.add(attribution.digest)
                explanation = self._explainer(attribution.digest).explain(attribution)
                response.results.add(explanation=explanation)
            except Exception as error:
                response.results.add(failure=to_failure(error))
        return response

    async def Render(self, request: pb.RenderRequest) -> pb.RenderResponse:
        return await asyncio.to_thread(self._render, request)

    def _load(self, digest: str) -> PathwayExplainer | RegionExplainer:
        card = Bundle.fetch_card(self._bundles, digest)
        if isinstance(card, GenomicCard):
            return PathwayExplainer(card)
        return RegionExplainer(cast(LesionCard, card))

    def _render(self, request: pb.RenderRequest) -> pb.RenderResponse:
        # highdicom takes over a second to import.
        from oncopinion.explanation.results.files import result_files

        response = pb.RenderResponse()
        for assessment in request.opinion.assessments:
            explainer = self._explainer(assessment.model.digest)
            if assessment.HasField("prediction") and isinstance(explainer, RegionExplainer):
                part = explainer.card.applies_to.body_part
                response.files.extend(
                    result_files(request.opinion, assessment, part, request.headers, self._pixels)
                )
        return response
