from contextlib import ExitStack

import pytest

from tests.servers import http_server


@pytest.fixture
def serve():
    """Starts a server on loopback. Its function gives a status, headers and a body."""
    with ExitStack() as stack:
        yield lambda answer, tls=None: stack.enter_context(http_server(answer, tls))


@pytest.fixture
def elsewhere(serve):
    """A server that must never be called."""
    server = serve(lambda request: (200, {}, b"{}"))
    yield server
    assert server.asked == []
