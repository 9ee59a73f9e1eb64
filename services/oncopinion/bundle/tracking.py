"""A bundle in an MLflow run."""

import re
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from oncopinion.bundle.files import Bundle

if TYPE_CHECKING:
    from mlflow import MlflowClient

BUNDLE_FOLDER = "bundle"


def log_bundle(client: "MlflowClient", run: str, bundle: Bundle) -> None:
    """With its validation figures. It ends the run."""
    from mlflow.entities import Metric

    values = {
        "/".join(map(_metric_name, (patients, measure))): figure.value
        for patients, figures in bundle.card.validation.items()
        for measure, figure in figures.items()
    }
    now = round(time.time() * 1000)
    client.log_batch(run, [Metric(key, value, now, 0) for key, value in values.items()])
    log_files(client, run, bundle)
    client.set_tag(run, "digest", bundle.digest)
    client.set_terminated(run)


def log_files(client: "MlflowClient", run: str, bundle: Bundle) -> None:
    with TemporaryDirectory() as folder:
        bundle.write(Path(folder))
        client.log_artifacts(run, folder, BUNDLE_FOLDER)


def _metric_name(text: str) -> str:
    return re.sub(r"[^\w -]", "", text)[:120] or "_"
