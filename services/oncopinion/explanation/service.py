"""The explanation service. Each attribution names its bundle, so names and numbers always match."""

from functools import lru_cache

from oncopinion.bundle.files import Bundle
from oncopinion.explanation.pathways import PathwayExplainer
from oncopinion.platform.blobs import BlobStore
from oncopinion.platform.errors import to_failure
from oncopinion.platform.settings import Settings
from oncopinion.v1 import explanation_pb2 as pb

_CACHED_BUNDLES = 16


class ExplanationService:
    def __init__(self, settings: Settings) -> None:
        blobs = BlobStore(settings)
        self._explainer = lru_cache(_CACHED_BUNDLES)(
            lambda digest: PathwayExplainer(Bundle.fetch(blobs, digest).card)
        )

    async def Explain(self, request: pb.ExplainRequest) -> pb.ExplainResponse:
        response = pb.ExplainResponse()
        for attribution in request.items:
            try:
                explanation = self._explainer(attribution.digest).explain(attribution)
                response.results.add(explanation=explanation)
            except Exception as error:
                response.results.add(failure=to_failure(error))
        return response
