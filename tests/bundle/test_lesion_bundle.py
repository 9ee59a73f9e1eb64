import numpy as np
import onnx
import orjson
import pytest

from oncopinion.bundle.files import CHECKS, Bundle
from oncopinion.bundle.lesions.card import READER, READER_INT8, WEIGHTS
from oncopinion.bundle.lesions.loading import load_networks
from oncopinion.bundle.runtime import Graph
from oncopinion.bundle.steps.looking import ReaderOutputs
from oncopinion.bundle.steps.views import working_picture
from oncopinion.bundle.verification import verify_bundle
from oncopinion.platform.errors import IntegrityError
from oncopinion.platform.settings import Settings
from oncopinion_models.lesions.phantoms import phantom


def with_shuffled_weights(bundle):
    """The transformer's matrices. The heads that read it stay as they are."""
    weights, draw = np.frombuffer(bundle.files[WEIGHTS], np.int8).copy(), np.random.default_rng(0)
    for tensor in onnx.load_model_from_string(bundle.files[READER]).graph.initializer:
        if tensor.data_type == onnx.TensorProto.INT8:
            stored = onnx.external_data_helper.ExternalDataInfo(tensor)
            draw.shuffle(weights[stored.offset : stored.offset + stored.length])
    return Bundle(bundle.files | {WEIGHTS: weights.tobytes()})


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_both_graphs_give_torchs_outputs(shipped_ultrasound, precision, threads):
    loaded = load_networks(shipped_ultrasound, "cpu", threads, int8=precision == "int8")

    assert loaded.precision == precision


def test_wrong_outputs_are_noticed(shipped_ultrasound):
    checks = orjson.loads(shipped_ultrasound.files[CHECKS])
    checks["cases"][1]["outputs"]["probabilities"][0] += 0.1
    changed = Bundle(shipped_ultrasound.files | {CHECKS: orjson.dumps(checks)})

    for bundle in (changed, with_shuffled_weights(shipped_ultrasound)):
        with pytest.raises(IntegrityError, match="fails its check cases"):
            verify_bundle(bundle, Settings())


def test_a_faulty_int8_graph_gives_way_to_the_float_one(shipped_ultrasound, caplog):
    graph = onnx.load_model_from_string(shipped_ultrasound.files[READER_INT8])
    for node in graph.graph.node:
        if node.op_type == "MatMulInteger":
            del node.input[2]
    faulty = Bundle(shipped_ultrasound.files | {READER_INT8: graph.SerializeToString()})

    assert load_networks(faulty, "cpu", 1, int8=True).precision == "float32"
    assert "fails its check cases in int8" in caplog.text


def test_weights_outside_the_bundle_are_refused(shipped_ultrasound):
    graph = shipped_ultrasound.files[READER].replace(WEIGHTS.encode(), b"../weig.bin")

    with pytest.raises(IntegrityError, match="outside its bundle"):
        verify_bundle(Bundle(shipped_ultrasound.files | {READER: graph}), Settings())


def test_the_heat_map_changes_with_the_weights_even_when_the_outline_does_not(shipped_ultrasound):
    steps, networks = (
        shipped_ultrasound.card.steps,
        load_networks(shipped_ultrasound, "cpu", 1, int8=False).networks,
    )
    files = with_shuffled_weights(shipped_ultrasound).files
    shuffled = Graph(files[READER], "cpu", 1, {WEIGHTS: files[WEIGHTS]})
    correlations = []
    for seed in range(8):
        picture = working_picture(phantom(seed, lobed=seed % 2)[0], 1, steps.longest_side)
        finding, decision = networks.read_frame(picture)[1][0]
        view = {"view": finding.window.view(picture, steps.view_side)[None]}
        evidence = finding.tensors["evidence"].copy()
        evidence[1] = shuffled.run(ReaderOutputs, view).evidence[0]

        other = networks.judge(finding._replace(tensors=finding.tensors | {"evidence": evidence}))

        maps = decision.heat_map.ravel(), other.decision.heat_map.ravel()
        correlations.append(np.corrcoef(*maps)[0, 1])
    assert np.mean(correlations) < 0.7
