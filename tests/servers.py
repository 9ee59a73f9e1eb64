"""Real PostgreSQL, S3 and MLflow servers on loopback, as `.ci/run` installs them."""

import os
import shutil
import signal
import socket
import subprocess
import threading
import time
import uuid
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import boto3
import psycopg
import requests

QUIET = {
    "DO_NOT_TRACK": "1",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
}


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [one.getsockname()[1] for one in sockets]


def eventually(check, seconds=60, ignoring=()):
    """The first true result."""
    end = time.monotonic() + seconds
    while True:
        try:
            if result := check():
                return result
            assert time.monotonic() < end, "it never happened"
        except ignoring:
            if time.monotonic() > end:
                raise
        time.sleep(0.02)


@contextmanager
def running(command, folder, **environment):
    with (folder / "log").open("ab") as log:
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env=os.environ | QUIET | environment,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Postgres:
    def __init__(self, folder, *options):
        self._folder, (self.port,) = Path(folder), free_ports(1)
        self._options = " ".join([f"-h 127.0.0.1 -p {self.port} -k ''", *options])
        self._programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        self._as_user = ["runuser", "-u", "postgres", "--"] if os.geteuid() == 0 else []
        if self._as_user:
            shutil.chown(folder, "postgres")
        self._run("initdb", "-A", "trust", "-U", "postgres", "-E", "UTF8", "--no-sync")

    def _run(self, program, *arguments):
        command = [
            *self._as_user,
            self._programs / program,
            "-D",
            self._folder / "data",
            *arguments,
        ]
        subprocess.run(command, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        self._run("pg_ctl", "-l", self._folder / "log", "-w", "-o", self._options, "start")

    def crash(self):
        self._run("pg_ctl", "-m", "immediate", "stop")

    def pid(self):
        return int((self._folder / "data" / "postmaster.pid").read_text().split()[0])

    def url(self, name="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := f'd{uuid.uuid4().hex}')}")
        return self.url(name)


@contextmanager
def postgres(*options, within=None):
    with TemporaryDirectory(dir=within) as folder:
        server = Postgres(folder, *options)
        server.start()
        try:
            yield server
        finally:
            server.crash()


@contextmanager
def s3(folder):
    """The variables that lead boto3 to it. It has the bucket `site`."""
    port, *others = free_ports(8)
    parts = (
        "s3.port.grpc",
        *(f"{p}.port{g}" for p in ("master", "volume", "filer") for g in ("", ".grpc")),
    )
    command = [
        *("weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=1024", "-volume.max=30"),
        *("-s3", f"-s3.port={port}", "-s3.port.iceberg=0"),
        *("-filer.localSocket=f.sock", "-s3.localSocket=s.sock"),
        *(f"-{part}={number}" for part, number in zip(parts, others, strict=True)),
    ]
    variables = {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "testsecret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
    }
    with running(command, folder, **variables):
        keys = dict(
            zip(
                ("aws_access_key_id", "aws_secret_access_key", "region_name", "endpoint_url"),
                variables.values(),
                strict=True,
            )
        )
        eventually(
            lambda: socket.create_connection(("127.0.0.1", port)).close() or True, ignoring=OSError
        )
        eventually(
            lambda: boto3.client("s3", **keys).create_bucket(Bucket="site"), ignoring=Exception
        )
        yield variables


@contextmanager
def mlflow_server(folder, database_url, variables):
    """`full-mlflow` is the command of the whole `mlflow` package, in an environment of its own."""
    (port,) = free_ports(1)
    command = [
        *("full-mlflow", "server", "--host", "127.0.0.1", "--port", port, "--workers", 1),
        *("--backend-store-uri", database_url.replace("postgresql:", "postgresql+psycopg:")),
        *("--artifacts-destination", "s3://site/mlflow"),
    ]
    with running(command, folder, **variables):
        url = f"http://127.0.0.1:{port}"
        eventually(lambda: requests.get(f"{url}/health", timeout=5).ok, 120, ignoring=OSError)
        yield url


@contextmanager
def http_server(answer, tls=None):
    """`answer` gives a status, headers and a body."""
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
