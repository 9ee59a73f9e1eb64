"""The GPU's code, run for real with ONNX Runtime's CPU provider in the place of CUDA's."""

import base64
import graphlib
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import cv2
import numpy as np
import onnx
import onnxruntime
import orjson
import pytest
from onnx.reference import ReferenceEvaluator

from oncopinion.bundle import gpu, halving, runtime
from oncopinion.bundle.files import CHECKS
from oncopinion.bundle.genomic.card import GRAPH, GraphOutputs
from oncopinion.bundle.genomic.checks import run_checks
from oncopinion.bundle.lesions.card import READER
from oncopinion.bundle.lesions.loading import load_networks
from oncopinion.bundle.runtime import Graph
from oncopinion.bundle.steps.encode import Encoder
from oncopinion.bundle.steps.looking import ReaderOutputs
from oncopinion.bundle.steps.views import working_picture
from oncopinion.platform.errors import ConfigurationError, IntegrityError
from oncopinion_models.genomic.check_cases import synthetic_cases
from tests.benchmarks import gpu as benchmark
from tests.governance.site import SCAN

CPU, CUDA = "CPUExecutionProvider", gpu.PROVIDER.name


def use(monkeypatch, *, driver, provider=CPU):
    monkeypatch.setattr(gpu, "PROVIDER", gpu.Provider(provider, "cpu", {}))
    monkeypatch.setattr(gpu, "_has_driver", lambda: driver)
    monkeypatch.setattr(gpu, "_problem", cache(gpu._problem.__wrapped__))


@pytest.fixture
def stand_in(monkeypatch):
    use(monkeypatch, driver=True)


@pytest.fixture(scope="module")
def small_arena():
    """The same kind of arena as a GPU has, of 4 MiB, for the sessions that ask for it."""
    kind = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = onnxruntime.OrtMemoryInfo("Cpu", kind, 0, onnxruntime.OrtMemType.DEFAULT)
    arena = onnxruntime.OrtArenaCfg({"max_mem": 4 << 20, "arena_extend_strategy": 0})
    onnxruntime.create_and_register_allocator(memory, arena)
    usual = runtime._options

    def options(threads):
        (made := usual(threads)).add_session_config_entry("session.use_env_allocators", "1")
        made.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
        return made

    return options


def patients(card, count):
    encoder = Encoder(card.encode)
    inputs = encoder.stack([encoder.encode(case) for case in synthetic_cases(card.encode, count)])
    return inputs | {"contrast": np.zeros((count, len(card.labels)), np.float32)}


def parsed(text):
    header = '<ir_version: 9, opset_import: ["": 20]> '
    return onnx.parser.parse_model(header + text).SerializeToString()


def test_bound_runs_give_the_plain_runs_outputs_on_threads_and_on_any_layout(shipped, stand_in):
    plain, bound = (Graph(shipped.files[GRAPH], device, 1) for device in ("cpu", "auto"))
    inputs = patients(shipped.card, 24)
    batches = [{name: t[::-step] for name, t in inputs.items()} for step in range(1, 25)]

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda batch: bound.run(GraphOutputs, batch), batches))

    assert bound.device == "cuda"
    for batch, outputs in zip(batches, found, strict=True):
        np.testing.assert_equal(outputs, plain.run(GraphOutputs, batch))


def test_heavy_operators_on_the_cpu_fail_a_load_and_arithmetic_on_shapes_does_not(shipped):
    def session(graph):
        return gpu.GpuSession(graph, onnxruntime.SessionOptions()).session

    with pytest.MonkeyPatch.context() as patch:
        use(patch, driver=True)
        heavy = session(shipped.files[GRAPH])
        light = session(
            parsed("g (float[n] x) => (int64[2] y) { s = Shape(x) y = Concat<axis=0>(s, s) }")
        )

    gpu.refuse_heavy_work_elsewhere(light, CUDA)
    with pytest.raises(ConfigurationError, match="MatMul on the CPU"):
        gpu.refuse_heavy_work_elsewhere(heavy, CUDA)


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_provider_that_silently_gives_way_to_the_cpu_is_no_gpu(monkeypatch, caplog):
    use(
        monkeypatch,
        driver=True,
        provider="CoreMLExecutionProvider" if onnxruntime.get_device() == "GPU" else CUDA,
    )

    assert gpu.chosen_device("auto") == "cpu"
    assert "there is a GPU, but it cannot be used" in caplog.text
    with pytest.raises(ConfigurationError, match="Conv, MatMul on the CPU"):
        gpu.chosen_device("cuda")


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_batch_is_split_until_it_fits(shipped, stand_in, small_arena, monkeypatch, device):
    inputs = patients(shipped.card, 101)
    expected = Graph(shipped.files[GRAPH], "cpu", 1).run(GraphOutputs, inputs)
    monkeypatch.setattr(runtime, "_options", small_arena)
    graph = Graph(shipped.files[GRAPH], device, 1)
    with pytest.raises(Exception, match="Available memory of"):
        graph._run(GraphOutputs._fields, inputs)

    for found, wanted in zip(graph.run(GraphOutputs, inputs), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4)


def test_one_case_that_does_not_fit_is_refused_and_other_errors_are_not_retried(
    small_arena, monkeypatch
):
    monkeypatch.setattr(runtime, "_options", small_arena)
    wide = "g (float[n, 1] x) => (float[n, m] logits) <int64[2] s = {1, 2000000}> "
    graph = Graph(parsed(wide + "{ logits = Expand(x, s) }"), "cpu", 1)
    outputs = namedtuple("Outputs", "logits")

    with pytest.raises(ConfigurationError, match="no memory"):
        graph.run(outputs, {"x": np.ones((3, 1), np.float32)})
    with pytest.raises(Exception, match="invalid dimensions"):
        graph.run(outputs, {"x": np.ones((3, 2), np.float32)})


def test_the_genomic_check_cases_do_not_allow_half_precision(shipped):
    halved = Graph(halving.in_float16(shipped.files[GRAPH], {}), "cpu", 1)

    with pytest.raises(IntegrityError, match="fails its check cases"):
        run_checks(shipped, halved, 1)


def rounding_every_result(graph):
    """The CPU provider has few float16 kernels, and would keep 32 bits between the others."""
    model = onnx.load_model_from_string(graph)
    makers = {name: node for node in model.graph.node for name in node.output}
    order = graphlib.TopologicalSorter({name: node.input for name, node in makers.items()})
    nodes = [makers[name] for name in order.static_order() if name in makers]
    model.graph.CopyFrom(
        onnx.helper.make_graph(
            nodes, "sorted", model.graph.input, model.graph.output, model.graph.initializer
        )
    )

    def in_halves(run):
        def rounded(*inputs, **named):
            halves = [getattr(one, "dtype", None) == np.float16 for one in inputs]
            wide = [
                one.astype("f4") if half else one for one, half in zip(inputs, halves, strict=True)
            ]
            return [one.astype("f2") if any(halves) else one for one in run(*wide, **named)]

        return rounded

    evaluator = ReferenceEvaluator(model)
    for node in evaluator.rt_nodes_:
        if node.op_type != "Cast":
            node.run = in_halves(node.run)
    return lambda inputs: ReaderOutputs(*evaluator.run(ReaderOutputs._fields, inputs))


def test_the_image_network_passes_a_check_case_with_every_result_in_16_bits(shipped_ultrasound):
    files, steps = shipped_ultrasound.files, shipped_ultrasound.card.steps
    read = rounding_every_result(halving.in_float16(files[READER], files))
    networks = load_networks(shipped_ultrasound, "cpu", 1, int8=True).networks._replace(read=read)
    case = orjson.loads(files[CHECKS])["cases"][1]
    scan = cv2.imdecode(
        np.frombuffer(base64.b64decode(case["png"]), np.uint8), cv2.IMREAD_GRAYSCALE
    )

    strangeness, (first, *_) = networks.read_frame(working_picture(scan, 1, steps.longest_side))

    assert strangeness == pytest.approx(case["outputs"]["strangeness"], abs=0.01)
    for name, found in first.decision._asdict().items():
        np.testing.assert_allclose(np.ravel(found), case["outputs"][name], atol=0.03)


def test_a_half_precision_graph_that_fails_gives_way(shipped_ultrasound, stand_in, monkeypatch):
    convert = partial(halving.convert_float_to_float16, max_finite_val=0.5)
    monkeypatch.setattr(halving, "convert_float_to_float16", convert)

    loaded = load_networks(shipped_ultrasound, "cuda", 1, int8=True, float16=True)

    assert (loaded.device, loaded.precision) == ("cuda", "float32")


def test_opinions_name_their_precision_and_replay_in_it(local_site, monkeypatch):
    with local_site.client(device="cpu") as client:
        opinions = [client.ask(SCAN)]
    use(monkeypatch, driver=True)
    with local_site.client() as client:
        opinions.append(client.ask(SCAN))

    with local_site.client(float16=False) as client:
        opinions.append(client.ask(SCAN))
        replays = [client.replay(opinion.id)[0] for opinion in opinions]

    assert [(one.first_run, one.this_run, list(one.differences)) for one in replays] == [
        (run, run, []) for run in ("cpu, int8", "cuda, float16", "cuda, float32")
    ]


def test_the_benchmark_compares_devices_and_refuses_to_run_on_one(monkeypatch):
    use(monkeypatch, driver=False)
    with pytest.raises(SystemExit, match=r"Nothing was measured.*no NVIDIA driver"):
        benchmark.main()
    use(monkeypatch, driver=True)

    rows = [*benchmark.genomic_rows((2,), 1), *benchmark.image_rows(1)]

    assert [row.device for row in rows[-2:]] == ["cuda, float32", "cuda, float16"]
    assert all(row.agrees for row in rows)
    assert rows[-1].difference > 0
