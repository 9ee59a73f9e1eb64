"""What registration refuses. A bundle is untrusted."""

import onnx
import orjson
import pytest
from onnx import helper

from oncopinion.bundle.card import Figure
from oncopinion.bundle.files import CARD, CHECKS, Bundle
from oncopinion.bundle.genomic.card import GRAPH
from oncopinion.client import Governance
from oncopinion.platform import errors
from oncopinion.platform.sections import PolicyRule
from oncopinion.registry.models.policy import hold_to_policy
from oncopinion.v1 import models_pb2 as pb
from tests.governance.site import NAME, variant


def with_graph(bundle, change):
    model = onnx.load_from_string(bundle.files[GRAPH])
    change(model.graph)
    return bundle.files | {GRAPH: model.SerializeToString()}


def weights_in(location):
    def change(graph):
        onnx.external_data_helper.set_external_data(graph.initializer[0], location)
        graph.initializer[0].ClearField("raw_data")

    return change


def scoring(accuracy, width=0.02):
    figure = Figure(value=accuracy, low=accuracy - width, high=accuracy + width, patients=500)
    return variant(validation={"full panel": {"accuracy": figure}})


def test_an_unsound_bundle_is_rejected_with_its_cause_and_gets_no_version(
    local_site, shipped, shipped_ultrasound
):
    def scan_with(**changes):
        card = shipped_ultrasound.card.model_copy(update=changes)
        return shipped_ultrasound.files | {CARD: card.model_dump_json().encode()}

    def fix_batch(graph):
        graph.input[0].type.tensor_type.shape.dim[0].dim_value = 32

    checks = orjson.loads(shipped.files[CHECKS])
    checks["tensors"]["logits"]["values"][0] += 0.1
    unsound = [
        (shipped.files | {"../../outside": b""}, "must be exactly"),
        ({GRAPH: b""}, "model card"),
        (shipped.files | {CARD: b"[" * 100_000}, "model card"),
        (variant(name="../x").files, "name"),
        (variant(validation={}).files, "no validation figures"),
        (variant(labels=[*shipped.card.labels, "Another"]).files, "does not fit"),
        (variant(labels=["Glioma"] * 22).files, "all different"),
        (
            variant(
                calibration=shipped.card.calibration.model_copy(update={"set_level": 90})
            ).files,
            "set_level",
        ),
        (scan_with(name=NAME), "another kind"),
        (scan_with(labels=["benign", "Malignant", "no-lesion"]), "must name"),
        (scan_with(descriptors={"shape": ["oval"]}), "does not fit"),
        (with_graph(shipped, fix_batch), "cannot be run"),
        (scoring(0.5).files, "clearly worse than the champion's 0.759"),
        (shipped.files | {CHECKS: orjson.dumps(checks)}, "fails its check cases"),
        (shipped.files | {CHECKS: b'{"cases": []}'}, "no check cases"),
        (shipped.files | {CHECKS: b"0"}, "cannot be run"),
        (with_graph(shipped, weights_in("../weights")), "outside its bundle"),
        (with_graph(shipped, weights_in(CARD)), "outside its bundle"),
        (with_graph(shipped, lambda g: g.node.append(helper.make_node("Loop", [], []))), "Loop"),
    ]

    with Governance(in_process=True, settings=local_site.settings()) as client:
        for files, cause in unsound:
            with pytest.raises(errors.BundleRejectedError, match=cause):
                client.call(pb.RegisterVersionRequest(files=files))

        assert len(client.call(pb.ListVersionsRequest(name=NAME)).versions) == 1
    assert len(local_site.records(action="model.reject")) == len(unsound)


def test_a_graph_that_takes_hours_is_given_up(local_site, shipped):
    def slow_down(graph):
        side = helper.make_tensor("side", onnx.TensorProto.INT64, [2], [3000, 3000])
        graph.initializer.append(side)
        graph.node.append(helper.make_node("ConstantOfShape", ["side"], ["m0"]))
        graph.node.extend(
            helper.make_node("MatMul", [f"m{n}"] * 2, [f"m{n + 1}"]) for n in range(5000)
        )
        graph.output.append(helper.make_tensor_value_info("m5000", onnx.TensorProto.FLOAT, None))

    with pytest.raises(errors.BundleRejectedError, match="take over 2 s"):
        local_site.call(
            pb.RegisterVersionRequest(files=with_graph(shipped, slow_down)), check_seconds=2
        )


def test_a_link_out_of_the_folder_is_not_followed(shipped, tmp_path):
    shipped.write(folder := tmp_path / "bundle")
    (folder / CHECKS).rename(tmp_path / "elsewhere")
    (folder / CHECKS).symlink_to(tmp_path / "elsewhere")

    with pytest.raises(errors.IntegrityError, match="within"):
        Bundle.read(folder)


@pytest.mark.parametrize(
    ("rule", "failure"),
    [
        ({"at_least": 0.74}, None),
        ({"at_least": 0.75}, "under 0.75"),
        ({"at_most": 0.7}, "over 0.7"),
        ({"below_champion_by": 0.02}, None),
        ({"below_champion_by": 0.01}, "below the champion's"),
        ({"above_champion_by": 0}, None),
        ({"least_patients": 501}, "fewer than 501"),
        ({"measure": "AUC"}, "not on the card"),
        ({"model": "another", "at_least": 1}, None),
    ],
)
def test_each_rule_of_a_policy(shipped, rule, failure):
    policy = [PolicyRule(**{"model": NAME, "patients": "full panel", "measure": "accuracy"} | rule)]

    if failure:
        with pytest.raises(errors.BundleRejectedError, match=failure):
            hold_to_policy(scoring(0.74).card, shipped.card, policy)
    else:
        assert "None of 1 figures" in hold_to_policy(scoring(0.74).card, shipped.card, policy)[1]


def test_approval_holds_a_version_to_the_policy_of_that_day(local_site):
    model = local_site.call(
        pb.RegisterVersionRequest(files=scoring(0.74).files)
    ).change.version.model
    stricter = [{"model": NAME, "patients": "full panel", "measure": "accuracy", "at_least": 0.8}]

    with pytest.raises(errors.BundleRejectedError, match=r"under 0\.8"):
        local_site.call(pb.ApproveVersionRequest(model=model), "approver", policy=stricter)


def test_promotion_holds_a_version_to_the_champion_of_that_day(local_site):
    modest, better = (local_site.approved(scoring(accuracy)) for accuracy in (0.76, 0.9))
    local_site.call(pb.PromoteVersionRequest(model=better))
    local_site.call(pb.RetireModelRequest(model=better))

    with pytest.raises(errors.BundleRejectedError, match="clearly worse"):
        local_site.call(pb.PromoteVersionRequest(model=modest))
