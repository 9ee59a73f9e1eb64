"""A shelf of files in S3. The endpoint and the keys come from boto3's own variables."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from oncopinion.platform.errors import ConfigurationError, UnavailableError

try:
    import boto3
    from botocore.config import Config
    from botocore.exceptions import BotoCoreError, ClientError
except ModuleNotFoundError:
    raise ConfigurationError("`blob_url` needs the package's `production` extra") from None

_CONFIG = Config(connect_timeout=5, read_timeout=30, retries={"mode": "standard"})


class Bucket:
    def __init__(self, url: str) -> None:
        self._bucket, _, folder = url.removeprefix("s3://").partition("/")
        self._prefix = f"{folder}/"
        self._client = boto3.Session().client("s3", config=_CONFIG)

    def write(self, name: str, *pieces: bytes | memoryview) -> None:
        with _failures():
            key, content = self._prefix + name, b"".join(pieces)
            self._client.put_object(Bucket=self._bucket, Key=key, Body=content)

    def read(self, name: str) -> bytes | None:
        with _failures(unless="NoSuchKey"):
            found = self._client.get_object(Bucket=self._bucket, Key=self._prefix + name)
            return found["Body"].read()
        return None

    def written(self, name: str) -> datetime | None:
        with _failures(unless="404"):
            found = self._client.head_object(Bucket=self._bucket, Key=self._prefix + name)
            return found["LastModified"]
        return None

    def delete(self, name: str) -> None:
        with _failures():
            self._client.delete_object(Bucket=self._bucket, Key=self._prefix + name)

    def names(self) -> Iterator[str]:
        pages = self._client.get_paginator("list_objects_v2")
        with _failures():
            for page in pages.paginate(Bucket=self._bucket, Prefix=self._prefix):
                yield from (o["Key"].removeprefix(self._prefix) for o in page.get("Contents", ()))


@contextmanager
def _failures(unless: str = "") -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        if not (isinstance(error, ClientError) and error.response["Error"].get("Code") == unless):
            raise UnavailableError(f"the blob store failed: {error}") from None
