"""Calls to one of the hospital's servers. None leaves its origin or outlasts the caller."""

import logging
import time
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any, Self
from urllib.parse import urljoin

import orjson
import requests
from urllib3.exceptions import HTTPError, InvalidHeader
from urllib3.util import Retry, parse_url

from oncopinion.intake.archives import MAX_UNPACKED_BYTES
from oncopinion.platform import calls
from oncopinion.platform.errors import (
    ConfigurationError,
    DeadlineExceededError,
    RemoteError,
    TooLargeError,
    UnavailableError,
)
from oncopinion.platform.sections import ServerSettings

# Its warnings quote addresses, which hold patients' ids.
logging.getLogger("urllib3").setLevel(logging.CRITICAL)

_ATTEMPTS, _REDIRECTS = 5, 5
_FIRST_PAUSE_SECONDS = 0.2
_SECONDS_WITHOUT_A_CALLER = 600
_SILENT_SECONDS = 120
_TRANSIENT = (408, 429, 500, 502, 503, 504)
_CHUNK_BYTES = 1 << 20

Authorize = Callable[[bool], str]  # The header's value; True asks for a new one.


class Server:
    def __init__(self, name: str, settings: ServerSettings, url: str | None = None) -> None:
        self.name, self.base = name, (url or str(settings.url)).rstrip("/")
        self.authorize: Authorize | None = None
        if path := settings.authorization_file if url is None else None:
            self.authorize = lambda renew: _header_in(path)
        self._received = 0
        left = calls.time_left()
        self._end = time.monotonic() + (_SECONDS_WITHOUT_A_CALLER if left is None else left)
        self._session = requests.Session()
        self._session.trust_env = False  # No proxy and no `.netrc` sees these calls.
        if settings.ca_file:
            read_secret(settings.ca_file)
            self._session.verify = str(settings.ca_file.expanduser())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._session.close()

    def holds(self, url: str) -> bool:
        try:
            return _origin(url) == _origin(self.base)
        except ValueError:
            return False

    def send(
        self,
        url: str,
        headers: Mapping[str, str],
        *,
        query: Mapping[str, str] | None = None,
        body: Callable[[], Any] | None = None,
    ) -> requests.Response:
        """A POST if there is a body, which is made anew for each attempt."""
        renew = False
        for attempt in range(_ATTEMPTS):
            pause, sent = _FIRST_PAUSE_SECONDS * 2**attempt, dict(headers)
            if self.authorize:
                sent["Authorization"], renew = self.authorize(renew), False
            try:
                response = self._followed(url, sent, query, body)
            except requests.exceptions.SSLError:
                raise RemoteError(
                    f"{self.name}'s certificate is not trusted; see `ca_file`"
                ) from None
            except requests.RequestException:
                problem = "cannot be reached"
            else:
                status = response.status_code
                renew = status == HTTPStatus.UNAUTHORIZED and attempt == 0
                if not (status in _TRANSIENT or (renew and self.authorize)):
                    return response
                problem, pause = f"answers {status}", max(pause, _asked_pause(response))
                response.close()
            if pause >= self._time_left() or attempt + 1 == _ATTEMPTS:
                break
            time.sleep(pause)
        raise UnavailableError(f"{self.name} {problem}")

    def chunks(self, response: requests.Response, limit: int) -> Iterator[bytes]:
        """`limit` holds for all that this server has sent."""
        with self._reading(response):
            while chunk := response.raw.read1(_CHUNK_BYTES, decode_content=True):
                self._time_left()
                self._received += len(chunk)
                if self._received > limit:
                    raise TooLargeError(f"{self.name} sends over {limit >> 20} MiB")
                yield chunk

    def json(self, response: requests.Response) -> Any:
        try:
            return orjson.loads(
                b"".join(self.chunks(response, MAX_UNPACKED_BYTES)).removeprefix(BOM_UTF8)
            )
        except orjson.JSONDecodeError:
            raise RemoteError(f"{self.name} did not answer in JSON") from None

    @contextmanager
    def _reading(self, response: requests.Response) -> Iterator[None]:
        with response:
            # The body of a refusal may quote patient data, so only its status is passed on.
            if response.status_code != HTTPStatus.OK:
                raise RemoteError(f"{self.name} answers {response.status_code}")
            try:
                yield
            except HTTPError:
                raise UnavailableError(f"{self.name} broke off its answer") from None

    def _followed(
        self,
        url: str,
        headers: dict[str, str],
        query: Mapping[str, str] | None,
        body: Callable[[], Any] | None,
    ) -> requests.Response:
        for _ in range(_REDIRECTS):
            if not self.holds(url):
                raise RemoteError(f"{self.name} points to another address, which is not followed")
            response = self._session.request(
                "POST" if body else "GET",
                url,
                params=query,
                data=body and body(),
                headers=headers,
                timeout=min(self._time_left(), _SILENT_SECONDS),
                allow_redirects=False,
                stream=True,
            )
            if not response.is_redirect:
                return response
            response.close()
            url, query = urljoin(response.url, response.headers["Location"]), None
        raise RemoteError(f"{self.name} redirects without end")

    def _time_left(self) -> float:
        if (left := self._end - time.monotonic()) <= 0:
            raise DeadlineExceededError(f"{self.name} did not answer in time")
        return left


def read_secret(path: Path) -> bytes:
    try:
        return path.expanduser().read_bytes()
    except OSError as error:
        raise ConfigurationError(f"cannot read {path}: {error.strerror}") from None


def _header_in(path: Path) -> str:
    value = "".join(read_secret(path).decode("utf-8-sig", "replace").strip().splitlines())
    if not (value.isascii() and value.isprintable()):
        raise ConfigurationError(f"{path} is not a header's value in UTF-8")
    return value


def _origin(url: str) -> tuple[object, ...]:
    """By the parser that will make the call."""
    parts = parse_url(url)
    return (
        parts.scheme,
        parts.auth,
        parts.host,
        parts.port or (443 if parts.scheme == "https" else 80),
    )


def _asked_pause(response: requests.Response) -> float:
    try:
        return Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except InvalidHeader:
        return 0
