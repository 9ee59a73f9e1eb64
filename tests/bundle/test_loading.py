import onnx
import orjson
import pytest
from onnx import helper

from oncopinion.bundle.files import CHECKS, Bundle
from oncopinion.bundle.genomic.card import GRAPH
from oncopinion.bundle.genomic.checks import run_checks
from oncopinion.bundle.operators import refuse_unsafe_operators
from oncopinion.bundle.runtime import Graph
from oncopinion.platform.blobs import BlobStore, digest_of
from oncopinion.platform.errors import ConfigurationError, IntegrityError
from oncopinion.platform.settings import Settings


def test_one_changed_byte_in_the_store_is_found(shipped, tmp_path):
    blobs = BlobStore(Settings(home=tmp_path), "bundles")
    shipped.store(blobs)
    assert Bundle.fetch(blobs, shipped.digest) == shipped
    graph = tmp_path / "blobs/bundles" / digest_of(shipped.files[GRAPH]).removeprefix("sha256:")
    graph.write_bytes(graph.read_bytes()[:-1] + b"?")

    with pytest.raises(IntegrityError, match="has changed"):
        Bundle.fetch(blobs, shipped.digest)


@pytest.mark.parametrize("threads", [1, 2, 4])
def test_the_shipped_graph_gives_torchs_outputs_and_wrong_ones_are_noticed(shipped, threads):
    graph = Graph(shipped.files[GRAPH], "cpu", threads)
    for _ in range(20):
        run_checks(shipped, graph, 32)
    checks = orjson.loads(shipped.files[CHECKS])
    checks["tensors"]["pathway_contributions"]["values"][0] += 0.01

    with pytest.raises(IntegrityError, match="pathway_contributions"):
        run_checks(Bundle(shipped.files | {CHECKS: orjson.dumps(checks)}), graph, 32)


def test_scatter_with_a_reduction_is_refused_even_in_a_subgraph():
    scatter = helper.make_node("ScatterND", ["a", "b", "c"], ["d"], reduction="add")
    branch = helper.make_graph([scatter], "branch", [], [])
    choice = helper.make_node("If", ["x"], ["y"], then_branch=branch, else_branch=branch)
    model = onnx.ModelProto(graph=helper.make_graph([choice], "main", [], []))

    with pytest.raises(IntegrityError, match="ScatterND"):
        refuse_unsafe_operators(model.SerializeToString())


def test_cuda_is_used_or_refused_and_never_swapped_for_the_cpu(shipped):
    automatic = Graph(shipped.files[GRAPH], "auto", 1)

    if automatic.device == "cuda":
        run_checks(shipped, Graph(shipped.files[GRAPH], "cuda", 1), 32)
    else:
        with pytest.raises(ConfigurationError, match="cannot use a GPU"):
            Graph(shipped.files[GRAPH], "cuda", 1)


def test_a_bundle_trained_with_another_encoding_is_refused(shipped, monkeypatch):
    monkeypatch.setattr("oncopinion.bundle.steps.features._DAMPING_COUNT", 4)

    with pytest.raises(IntegrityError, match="features"):
        run_checks(shipped, Graph(shipped.files[GRAPH], "cpu", 1), 1)
