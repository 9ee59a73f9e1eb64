"""The image, and processes confined to it as a container runtime would confine them."""

import ctypes
import json
import os
import shlex
import signal
import ssl
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.conftest import ROOT
from tests.deploy.chart import run

_NEW_NETWORK = 0x40000000


@contextmanager
def private_network():
    """This thread, and all that it starts, has a loopback of its own and nothing else."""
    libc = ctypes.CDLL(None)
    with Path("/proc/thread-self/ns/net").open() as before:
        assert libc.unshare(_NEW_NETWORK) == 0
        try:
            run("ip", "link", "set", "lo", "up")
            # No outgoing connection may take a port that a service is about to bind.
            Path("/proc/sys/net/ipv4/ip_local_port_range").write_text("32768 49999")
            yield
        finally:
            assert libc.setns(before.fileno(), _NEW_NETWORK) == 0


class Image:
    def __init__(self, root, config):
        self.root, self.config = root, config
        self.variables = dict(entry.split("=", 1) for entry in config["Env"])


@contextmanager
def built_image(folder):
    """Its base is a minimal Debian from the packages, so that no registry is needed."""
    storage = ["--root", folder / "root", "--runroot", folder / "run", "--storage-driver=overlay"]
    archive, trusted = folder / "base.tar", "/etc/ssl/builder.crt"
    mirror = "deb http://deb.debian.org/debian bookworm main"

    def buildah(*arguments):
        return run("buildah", *storage, *arguments, cwd=ROOT, env=variables).strip()

    # In memory: on a disk, writing and deleting the layers takes longer than the rest.
    run("mount", "-t", "tmpfs", "-o", "mode=700", "tmpfs", folder)
    variables = os.environ | {"TMPDIR": str(folder)}
    try:
        run("mmdebstrap", "--variant=apt", "bookworm", archive, mirror)
        buildah("add", base := buildah("from", "scratch"), archive, "/")
        # The package index may be behind a proxy that this machine trusts.
        buildah("copy", base, ssl.get_default_verify_paths().cafile, trusted)
        buildah("config", f"--env=SSL_CERT_FILE={trusted}", f"--env=PIP_CERT={trusted}", base)
        buildah("commit", "--rm", base, "localhost/base")
        buildah(
            *("bud", "--isolation=chroot", "--pull-never", "--build-arg=BASE=localhost/base"),
            *("--file=deploy/Dockerfile", "--tag=localhost/oncopinion", "."),
        )
        described = json.loads(buildah("inspect", "--type=image", "localhost/oncopinion"))
        root = buildah("mount", buildah("from", "--pull-never", "localhost/oncopinion"))
        yield Image(Path(root), described["OCIv1"]["config"])
    finally:
        run("umount", "--lazy", folder)


class Container:
    """Process 1 of its own, without capabilities, on a read-only root.

    `mounts` has a source, and whether it is read-only, for each path.
    """

    def __init__(self, image, command, variables, mounts, user=None):
        root, (uid, gid, *groups) = image.root, user or image.config["User"].split(":")
        devices = {f"/dev/{n}": (Path("/dev", n), False) for n in ("null", "random", "urandom")}
        steps = [["mount", "--bind", root, root]]
        for path, (source, read_only) in sorted((devices | mounts).items()):
            target = f"{root}{path}"
            steps += [
                ["mkdir", "-p", target] if source.is_dir() else ["touch", target],
                ["mount", "--bind", *["-r"] * read_only, source, target],
            ]
        for kind, path in (("proc", "proc"), ("sysfs", "sys"), ("tmpfs", "dev/shm")):
            steps.append(["mount", "--mkdir", "-t", kind, kind, root / path])
        steps += [
            ["mount", "-o", "remount,bind,ro", root],
            [
                *("exec", "chroot", root, "setpriv", "--no-new-privs", "--bounding-set=-all"),
                *(f"--reuid={uid}", f"--regid={gid}", f"--groups={(groups or [gid])[0]}"),
                *("env", "-i", "-C", image.config["WorkingDir"], "HOME=/tmp"),
                *(f"{name}={value}" for name, value in (image.variables | variables).items()),
                *command,
            ],
        ]
        script = " && ".join(shlex.join(map(str, step)) for step in steps)
        self._output, self._errors = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            ["unshare", "--mount", "--pid", "--kill-child", "sh", "-c", script],
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._errors,
        )

    @property
    def log(self):
        return _content(self._errors) + _content(self._output)

    def output(self):
        """Once it has ended well."""
        if self.process.wait(120):
            raise ChildProcessError(self.log)
        return _content(self._output)

    def terminate(self, number=signal.SIGTERM):
        pid = self.process.pid
        with suppress(FileNotFoundError, ProcessLookupError):
            for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
                os.kill(int(child), number)

    def kill(self):
        if self.process.poll() is None:
            self.terminate(signal.SIGKILL)  # A change of user has undone `--kill-child`.
        self.process.kill()
        self.process.wait()


def _content(file):
    return os.pread(file.fileno(), 1 << 24, 0).decode()


def scratch(parent):
    """A new folder that any user can write to."""
    (folder := Path(tempfile.mkdtemp(dir=parent))).chmod(0o777)
    return folder
