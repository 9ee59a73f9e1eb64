"""MLflow shows the registry's decisions, and makes none."""

from pathlib import Path

from oncopinion.bundle.files import Bundle
from oncopinion.platform.tracking import mlflow_client
from oncopinion.v1 import models_pb2 as pb
from tests.conftest import EXAMPLE
from tests.governance.site import NAME, mislabeled
from tests.servers import free_ports


def test_changes_made_in_mlflow_change_nothing_served_and_are_flagged(new_site, shipped, tmp_path):
    site = new_site()
    site.call(pb.ShadowVersionRequest(model=site.approved(mislabeled())))
    mlflow = mlflow_client(site.settings())

    def champion():
        version = mlflow.get_model_version_by_alias(NAME, "champion")
        files = mlflow.download_artifacts(version.run_id, "bundle", str(tmp_path))
        return version, Bundle.read(Path(files))

    first, its_bundle = champion()
    shadow = mlflow.get_model_version_by_alias(NAME, "shadow")
    assert first.tags["digest"] == its_bundle.digest == shipped.digest
    assert (str(shadow.version), shadow.tags["oncopinion.stage"]) == ("2", "shadow")
    assert round(mlflow.get_run(first.run_id).data.metrics["full panel/accuracy"], 3) == 0.759
    assert site.call(pb.CheckMlflowRequest()).flags == []

    mlflow.set_registered_model_alias(NAME, "champion", "2")
    mlflow.set_model_version_tag(NAME, "2", "oncopinion.approver", "someone else")
    mlflow.set_model_version_tag(NAME, "1", "digest", "another")
    mlflow.log_text(first.run_id, "{}", "bundle/card.json")
    mlflow.delete_registered_model("breast-ultrasound")

    with site.client() as client:
        assert client.ask(EXAMPLE).assessments[0].model.digest == shipped.digest
    flags = site.call(pb.CheckMlflowRequest()).flags
    for change in (
        "champion was moved to version 2",
        "someone else",
        "card.json of version 1",
        "breast-ultrasound",
    ):
        assert any(change in flag for flag in flags), change
    assert [record.reason for record in site.records(action="model.flag")] == flags
    assert (champion()[0].version, champion()[1], len(flags)) == (first.version, shipped, 6)
    assert site.call(pb.CheckMlflowRequest()).flags == []


def test_a_step_stands_while_mlflow_is_down_and_is_no_flag_later(local_site, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    down = f"http://user:secret@127.0.0.1:{free_ports(1)[0]}"
    model = local_site.approved(mislabeled())

    change = local_site.call(pb.PromoteVersionRequest(model=model), mlflow_uri=down).change

    assert change.version.stage == pb.STAGE_CHAMPION
    assert "MLflow is behind" in change.warnings[0]
    assert "secret" not in change.warnings[0]
    assert local_site.call(pb.CheckMlflowRequest()).flags == []
    assert (
        str(
            mlflow_client(local_site.settings())
            .get_model_version_by_alias(NAME, "champion")
            .version
        )
        == "2"
    )
