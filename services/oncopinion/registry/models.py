"""Model versions. MLflow holds them; the registry's database decides which are served."""

from importlib.resources import as_file, files
from pathlib import Path

import sqlalchemy as sql

from oncopinion.bundle.files import CHECKS, GRAPH, Bundle
from oncopinion.platform.blobs import BlobStore
from oncopinion.platform.settings import Settings
from oncopinion.platform.tracking import experiment_id, mlflow_client, mlflow_failures
from oncopinion.registry.audit import MODEL_DEPLOYED, AuditLog
from oncopinion.registry.database import Database, model_versions
from oncopinion.v1.opinion_pb2 import ModelVersion

_ACTOR = "registry"


class ModelStore:
    def __init__(self, settings: Settings, database: Database, log: AuditLog) -> None:
        self._settings = settings
        self._database = database
        self._log = log

    def deployments(self) -> list[ModelVersion]:
        """The version of each model that was deployed last."""
        query = sql.select(*model_versions.c[1:]).order_by(model_versions.c.sequence)
        with self._database.reading() as connection:
            latest = {
                row["name"]: ModelVersion(**row) for row in connection.execute(query).mappings()
            }
        return [latest[name] for name in sorted(latest)]

    def deploy_configured(self) -> None:
        """Deploy the shipped bundles, and in their place the site's own of the same name."""
        with as_file(files("oncopinion_models") / "reference") as shipped:
            folders = [*sorted(shipped.glob("*/")), *self._settings.bundles]
            bundles = {(b := Bundle.read(folder)).card.name: (b, folder) for folder in folders}
            served = {model.digest for model in self.deployments()}
            for bundle, folder in bundles.values():
                bundle.store(BlobStore(self._settings))
                if bundle.digest not in served:
                    self._deploy(bundle, folder)

    def _deploy(self, bundle: Bundle, folder: Path) -> None:
        # Loading ONNX takes time that a registry with nothing new to deploy need not spend.
        from oncopinion.bundle.operators import refuse_unsafe_operators
        from oncopinion.bundle.runtime import Graph

        refuse_unsafe_operators(bundle.files[GRAPH])
        graph = Graph(bundle.files[GRAPH], "cpu", self._settings.inference_threads)
        graph.check(bundle.files[CHECKS], self._settings.max_batch_size)
        with mlflow_failures():
            version = _register_in_mlflow(self._settings, bundle, folder)
        model = {"name": bundle.card.name, "version": version, "digest": bundle.digest}
        with self._database.writing() as connection:
            event = {"action": MODEL_DEPLOYED, "actor": _ACTOR, "model": model}
            (receipt,) = self._log.append(connection, [event])
            connection.execute(model_versions.insert().values(sequence=receipt.sequence, **model))


def _register_in_mlflow(settings: Settings, bundle: Bundle, folder: Path) -> str:
    client, card = mlflow_client(settings), bundle.card
    if not client.search_registered_models(f"name = '{card.name}'"):
        client.create_registered_model(card.name, description=card.intended_use)
    for version in client.search_model_versions(f"name = '{card.name}'"):
        if version.tags.get("digest") == bundle.digest:
            return str(version.version)
    run = client.create_run(experiment_id(client, settings, card.name), run_name="registration")
    for name in bundle.files:
        client.log_artifact(run.info.run_id, str(folder / name), "bundle")
    client.set_terminated(run.info.run_id)
    version = client.create_model_version(
        card.name,
        f"{run.info.artifact_uri}/bundle",
        run.info.run_id,
        tags={"digest": bundle.digest},
        description=card.notice,
    )
    return str(version.version)
