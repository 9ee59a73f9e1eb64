"""MLflow, imported only when needed: it is slow to load and never on a request's path."""

import logging
import os
import re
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
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    if not (uri := settings.mlflow_uri):
        home = settings.private_home()
        (home / "mlflow").mkdir(mode=0o700, exist_ok=True)
        (home / "mlflow.db").touch(mode=0o600)
        uri = f"sqlite:///{home / 'mlflow.db'}"
    return MlflowClient(uri, uri)


def experiment_id(client: "MlflowClient", settings: Settings, name: str) -> str:
    if experiment := client.get_experiment_by_name(name):
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)
    local = None if settings.mlflow_uri else (settings.private_home() / "mlflow").as_uri()
    return str(client.create_experiment(name, artifact_location=local))


@contextmanager
def mlflow_failures() -> Iterator[None]:
    from mlflow import MlflowException

    try:
        yield
    except MlflowException as error:
        # Its message quotes the address, with any password in it.
        message = re.sub(r"//[^/@\s]*@", "//", error.message)
        raise UnavailableError(f"MLflow failed: {message[:300]}") from None
