"""Model versions. MLflow holds them; the registry's database decides which are served."""

from importlib.resources import as_file, files
from pathlib import Path

import sqlalchemy as sql

from oncopinion.bundle.files import Bundle
from oncopinion.platform.blobs import BlobStore
from oncopinion.platform.errors import ConfigurationError
from oncopinion.platform.settings import Settings
from oncopinion.platform.tracking import experiment_id, mlflow_client, mlflow_failures
from oncopinion.registry.audit import MODEL_DEPLOYED, MODEL_RETIRED, AuditLog
from oncopinion.registry.database import Database, model_versions
from oncopinion.v1.opinion_pb2 import ModelVersion

_ACTOR = "registry"


class ModelStore:
    def __init__(self, settings: Settings, database: Database, log: AuditLog) -> None:
        self._settings = settings
        self._database = database
        self._log = log

    def deployments(self) -> list[ModelVersion]:
        query = sql.select(model_versions).order_by(model_versions.c.sequence)
        with self._database.reading() as connection:
            latest = {row.name: row for row in connection.execute(query)}
        return [
            ModelVersion(name=name, version=row.version, digest=row.digest)
            for name, row in sorted(latest.items())
            if not row.retired
        ]

    def deploy_configured(self) -> None:
        """Serve the shipped bundles and the site's, which replace shipped ones of the same name."""
        with as_file(files("oncopinion_models") / "reference") as shipped:
            folders = [*sorted(shipped.glob("*/")), *self._settings.bundles]
            bundles = {(b := Bundle.read(folder)).card.name: (b, folder) for folder in folders}
            served = self.deployments()
            for bundle, folder in bundles.values():
                bundle.store(BlobStore(self._settings))
                if all(bundle.digest != model.digest for model in served):
                    self._record(MODEL_DEPLOYED, self._register(bundle, folder))
        for model in served:
            if model.name not in bundles:
                self._record(MODEL_RETIRED, model)

    def require_configured(self) -> None:
        """For a process that must not change what another is serving."""
        served = {model.digest for model in self.deployments()}
        for folder in self._settings.bundles:
            if Bundle.read(folder).digest not in served:
                raise ConfigurationError(
                    f"{folder} cannot be deployed while another process uses this home folder"
                )

    def _register(self, bundle: Bundle, folder: Path) -> ModelVersion:
        # Loading ONNX takes time that a registry with nothing new to deploy need not spend.
        from oncopinion.bundle.verification import verify_bundle

        verify_bundle(bundle, self._settings)
        with mlflow_failures():
            version = _register_in_mlflow(self._settings, bundle, folder)
        return ModelVersion(name=bundle.card.name, version=version, digest=bundle.digest)

    def _record(self, action: str, version: ModelVersion) -> None:
        model = {"name": version.name, "version": version.version, "digest": version.digest}
        with self._database.writing() as connection:
            event = {"action": action, "actor": _ACTOR, "model": model}
            (receipt,) = self._log.append(connection, [event])
            row = {"sequence": receipt.sequence, "retired": action == MODEL_RETIRED, **model}
            connection.execute(model_versions.insert().values(row))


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
