"""Explained, audited second opinions for oncology."""

import os

# ONNX Runtime and MLflow report to their vendors unless told otherwise before their import.
os.environ.update(
    ORT_DISABLE_TELEMETRY="1",
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
)
# Without keys, the S3 client would ask the cloud's metadata address for some.
os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
