import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest


@contextmanager
def _serving(answer, tls):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            asked.append(self)
            status, headers, body = answer(self)
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}"
        try:
            yield SimpleNamespace(url=url, asked=asked)
        finally:
            server.shutdown()


@pytest.fixture
def serve():
    """Starts a server on loopback. Its function gives a status, headers and a body."""
    with ExitStack() as stack:
        yield lambda answer, tls=None: stack.enter_context(_serving(answer, tls))


@pytest.fixture
def elsewhere(serve):
    """A server that must never be called."""
    server = serve(lambda request: (200, {}, b"{}"))
    yield server
    assert server.asked == []
