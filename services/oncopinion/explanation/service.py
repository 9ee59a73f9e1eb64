"""The explanation service. Each attribution names its bundle, so names and numbers always match."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import cast

import orjson

from oncopinion.bundle.files import Bundle
from oncopinion.bundle.genomic.card import GenomicCard
from oncopinion.bundle.lesions.card import LesionCard
from oncopinion.bundle.omics.card import OmicsCard
from oncopinion.explanation.evidence import Library
from oncopinion.explanation.omics import OmicsExplainer
from oncopinion.explanation.pathways import PathwayExplainer
from oncopinion.explanation.regions import RegionExplainer
from oncopinion.explanation.report.fhir import write_fhir
from oncopinion.platform.admission import count_as_heavy
from oncopinion.platform.blobs import BlobStore
from oncopinion.platform.errors import to_failure
from oncopinion.platform.settings import Settings
from oncopinion.platform.threads import in_pool
from oncopinion.v1 import explanation_pb2 as pb
from oncopinion.v1.evidence_pb2 import Evidence

_CACHED_BUNDLES = 16


class ExplanationService:
    def __init__(self, settings: Settings) -> None:
        self._bundles, self._pixels = BlobStore(settings, "bundles"), BlobStore(settings, "pixels")
        self._explainer = lru_cache(_CACHED_BUNDLES)(self._load)
        self._card = lru_cache(_CACHED_BUNDLES)(partial(Bundle.fetch_card, self._bundles))
        self._library = Library(settings)
        self._seen: set[str] = set()
        self._writers = ThreadPoolExecutor(settings.heavy_threads())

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
        count_as_heavy()
        return await in_pool(self._writers, self._render, request)

    async def FindEvidence(self, request: pb.FindEvidenceRequest) -> pb.FindEvidenceResponse:
        release = await self._library.in_use()
        return pb.FindEvidenceResponse(
            results=[release.match(case) if release else Evidence() for case in request.items]
        )

    async def WriteReport(self, request: pb.WriteReportRequest) -> pb.WriteReportResponse:
        return pb.WriteReportResponse(content=await in_pool(self._writers, self._write, request))

    def _write(self, request: pb.WriteReportRequest) -> bytes:
        opinion = request.opinion
        if request.format == pb.REPORT_FORMAT_FHIR:
            bundle = write_fhir(opinion, request.superseded, self._card)
            return orjson.dumps(bundle, option=orjson.OPT_INDENT_2)
        from oncopinion.explanation.report.html import write_html

        statements = (
            self._library.release(opinion.evidence.digest).statements
            if opinion.evidence.items
            else {}
        )
        return write_html(opinion, self._card, statements, self._pixels).encode()

    def _load(self, digest: str) -> PathwayExplainer | OmicsExplainer | RegionExplainer:
        card = self._card(digest)
        if isinstance(card, GenomicCard):
            return PathwayExplainer(card.attribution, len(card.encode.genes))
        if isinstance(card, OmicsCard):
            return OmicsExplainer(card)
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
