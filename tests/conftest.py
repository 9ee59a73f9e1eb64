import json
import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

from oncopinion.bundle.files import Bundle
from oncopinion.client import Client
from oncopinion.platform.settings import Settings

pytest_plugins = ["tests.sites"]

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
EXAMPLE = ROOT / "examples" / "synthetic-unknown-primary.json"
SHIPPED = ROOT / "models" / "oncopinion_models" / "reference" / "tumor-origin"
SHIPPED_ULTRASOUND = SHIPPED.with_name("breast-ultrasound")

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


def environment(home, **settings):
    named = {
        f"ONCOPINION_{name.upper()}": json.dumps(value)
        if isinstance(value, dict | list)
        else str(value)
        for name, value in settings.items()
    }
    return os.environ | {"ONCOPINION_HOME": str(home), "COLUMNS": "100"} | named


def run_cli(home, *arguments, **settings):
    command = [sys.executable, "-m", "oncopinion", *map(str, arguments)]
    return subprocess.run(
        command, env=environment(home, **settings), capture_output=True, text=True, timeout=600
    )


class RunningService:
    """`oncopinion serve` in a process of its own, on a free loopback port."""

    def __init__(self, home, name=None, **settings):
        settings = {f"{name or 'gateway'}_address": "127.0.0.1:0"} | settings
        command = [sys.executable, "-m", "oncopinion", "serve", *filter(None, [name])]
        self.home = home
        self.process = subprocess.Popen(
            command, env=environment(home, **settings), stderr=subprocess.PIPE, text=True
        )
        self.log = ""
        for line in self.process.stderr:
            self.log += line
            if found := re.search(r'CDS Hooks at ([^\s"]+)', line):
                self.url = found[1]
            if found := re.search(r"listening on (\S+);", line):
                self.address = found[1]
                self._reader = threading.Thread(target=self._read_log, daemon=True)
                self._reader.start()
                return
        raise RuntimeError(self.log)

    def _read_log(self):
        for line in self.process.stderr:
            self.log += line

    def client(self, **options):
        return Client(self.address, settings=Settings(home=self.home), **options)

    def stop(self):
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGCONT)
            self.process.terminate()
            self.process.wait(30)
            self._reader.join(5)
        return self.process.returncode

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


@contextmanager
def five_services(home, own=lambda name: {}, **settings):
    """`own` gives the settings that differ by service."""
    running, addresses = {}, {}
    try:
        for name in ("registry", "intake", "explanation", "inference", "gateway"):
            running[name] = RunningService(home, name, **settings | addresses | own(name))
            addresses[f"{name}_address"] = running[name].address
        yield running
    finally:
        for service in running.values():
            service.stop()


@pytest.fixture(autouse=True, scope="session")
def _no_settings_of_the_developer(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("ONCOPINION_")]:
            patch.delenv(name)
        patch.setenv("ONCOPINION_HOME", str(tmp_path_factory.mktemp("default-home")))
        yield


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with RunningService(tmp_path_factory.mktemp("home")) as service:
        yield service


@pytest.fixture(scope="session")
def client(server):
    with server.client() as connected:
        yield connected


@pytest.fixture(scope="session")
def shipped():
    return Bundle.read(SHIPPED)


@pytest.fixture(scope="session")
def shipped_ultrasound():
    return Bundle.read(SHIPPED_ULTRASOUND)


@pytest.fixture(scope="session")
def node_folder(tmp_path_factory):
    """The independent implementations that come from npm."""
    folder = tmp_path_factory.mktemp("node")
    medplum = [f"@medplum/{name}@4.5.2" for name in ("core", "definitions", "fhir-router")]
    packages = [*medplum, "fhir@4", "oidc-provider@8", "axe-core@4", "markdown-it@14"]
    subprocess.run(
        ["npm", "install", "--ignore-scripts", "--no-audit", "--prefix", folder, *packages],
        check=True,
    )
    return folder
