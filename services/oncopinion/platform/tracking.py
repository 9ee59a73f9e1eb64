"""MLflow, imported only when needed: it is slow to load and never on a request's path."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from oncopinion.platform.errors import UnavailableError
from oncopinion.platform.settings import Settings

if TYPE_CHECKING:
    from mlflow import MlflowClient


def mlflow_client(settings: Settings) -> "MlflowClient":
    # MLflow's own default retries for four minutes.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    uri = settings.mlflow_uri or f"sqlite:///{settings.private_home() / 'mlflow.db'}"
    return MlflowClient(uri, uri)


def experiment_id(client: "MlflowClient", settings: Settings, name: str) -> str:
    if experiment := client.get_experiment_by_name(name):
        return str(experiment.experiment_id)
    local = None if settings.mlflow_uri else (settings.private_home() / "mlflow").as_uri()
    return str(client.create_experiment(name, artifact_location=local))


@contextmanager
def mlflow_failures() -> Iterator[None]:
    from mlflow import MlflowException

    try:
        yield
    except MlflowException as error:
        raise UnavailableError(f"MLflow failed: {error.message}") from None
