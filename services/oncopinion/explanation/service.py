"""The explanation service. Each attribution names its bundle, so names and numbers always match."""

import asyncio
from functools import lru_cache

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
        self._blobs = BlobStore(settings)
        self._explainer = lru_cache(_CACHED_BUNDLES)(self._load)

    async def Explain(self, request: pb.ExplainRequest) -> pb.ExplainResponse:
        response = pb.ExplainResponse()
        for attribution in request.items:
            try:
                explanation = self._explainer(attribution.digest).explain(attribution)
                response.results.add(explanation=explanation)
            except Exception as error:
                response.results.add(failure=to_failure(error))
        return response

    async def Render(self, request: pb.RenderRequest) -> pb.RenderResponse:
        return await asyncio.to_thread(self._render, request)

    def _load(self, digest: str) -> PathwayExplainer | RegionExplainer:
        bundle = Bundle.fetch(self._blobs, digest)
        if isinstance(bundle.card, GenomicCard):
            return PathwayExplainer(bundle.card)
        return RegionExplainer(bundle.card_of(LesionCard))

    def _render(self, request: pb.RenderRequest) -> pb.RenderResponse:
        # highdicom takes over a second to import.
        from oncopinion.explanation.results.files import result_files

        response = pb.RenderResponse()
        for assessment in request.opinion.assessments:
            explainer = self._explainer(assessment.model.digest)
            if assessment.HasField("prediction") and isinstance(explainer, RegionExplainer):
                part = explainer.card.applies_to.body_part
                response.files.extend(
                    result_files(request.opinion, assessment, part, request.headers, self._blobs)
                )
        return response
