"""What a bundle must pass before it is registered."""

from oncopinion.bundle.files import Bundle
from oncopinion.bundle.genomic.card import GRAPH, GenomicCard
from oncopinion.bundle.genomic.checks import run_checks
from oncopinion.bundle.lesions.loading import load_networks
from oncopinion.bundle.operators import refuse_unsafe_operators
from oncopinion.bundle.runtime import Graph
from oncopinion.platform.settings import Settings


def verify_bundle(bundle: Bundle, settings: Settings) -> None:
    for name, content in bundle.files.items():
        if name.endswith(".onnx"):
            refuse_unsafe_operators(content, bundle.files.keys())
    if isinstance(bundle.card, GenomicCard):
        graph = Graph(bundle.files[GRAPH], "cpu", settings.inference_threads)
        run_checks(bundle, graph, settings.max_batch_size)
    else:
        load_networks(bundle, "cpu", settings.inference_threads, int8=False)
