"""In place of a scheduler and a kubelet: runs the API server's pods in the image, as they say.

All pods share one loopback, so a component runs one pod at a time, and no network policy or
resource limit is enforced.
"""

import base64
import os
import re
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from grpc_health.v1 import health_pb2

from tests.deploy.chart import COMPONENT, container_of, run
from tests.deploy.containers import Container, scratch


def expanded(text, variables):
    """As Kubernetes reads a command or a variable's value."""
    return re.sub(r"\$\$|\$\((\w+)\)", lambda m: variables.get(m[1], m[0]) if m[1] else "$", text)


class Node:
    def __init__(self, cluster, image, folder):
        self._cluster, self._image, self._folder = cluster, image, folder
        self._pods, self.started, self.claims = {}, [], {}
        health = FileDescriptorSet()
        health_pb2.DESCRIPTOR.CopyToProto(health.file.add())
        (folder / "health.protoset").write_bytes(health.SerializeToString())

    def pod(self, component):
        """The latest."""
        return [pod for pod in self.started if pod.component == component][-1]

    def probe(self, probe):
        grpc = probe["grpc"]
        with suppress(ChildProcessError):
            return '"SERVING"' in run(
                *("grpcurl", "-plaintext", "-protoset", self._folder / "health.protoset"),
                *("-max-time", 5, "-d", f'{{"service": "{grpc.get("service", "")}"}}'),
                *(f"127.0.0.1:{grpc['port']}", "grpc.health.v1.Health/Check"),
            )

    @contextmanager
    def running(self):
        done = threading.Event()

        def work():
            while not done.wait(0.5):
                for pod in self._cluster.call("GET", "pods")["items"]:
                    self._tend(pod)

        (thread := threading.Thread(target=work)).start()
        try:
            yield self
        finally:
            done.set()
            thread.join()
            for pod in self.started:
                pod.container.kill()

    def _tend(self, stated):
        call, metadata = self._cluster.call, stated["metadata"]
        path, pod = f"pods/{metadata['name']}", self._pods.get(metadata["uid"])
        if not pod:
            component = metadata["labels"][COMPONENT]
            if not any(p.component == component and p.runs() for p in self.started):
                binding = {"metadata": {"name": metadata["name"]}, "target": {"name": "here"}}
                call("POST", f"{path}/binding", binding)
                pod = Pod(stated, self._cluster, self._image, self._folder, self.claims)
                self._pods[metadata["uid"]] = pod
                self.started.append(pod)
        elif not pod.runs():
            phase = "Failed" if pod.container.process.returncode else "Succeeded"
            if stated["status"]["phase"] != phase:
                print(metadata["name"], phase, pod.container.log)
                call("PATCH", f"{path}/status", _status(phase, "False"))
            if metadata.get("deletionGracePeriodSeconds"):
                call("DELETE", f"{path}?gracePeriodSeconds=0")
        elif "deletionTimestamp" in metadata:
            pod.stop()
        elif stated["status"]["phase"] == "Pending":
            probes = [pod.spec.get(f"{kind}Probe") for kind in ("startup", "readiness", "liveness")]
            if all(self.probe(probe) for probe in probes if probe):
                call("PATCH", f"{path}/status", _status("Running", "True"))


def _status(phase, ready):
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    conditions = [{"type": "Ready", "status": ready, "lastTransitionTime": now}]
    addresses = {"podIP": "127.0.0.1", "podIPs": [{"ip": "127.0.0.1"}]}
    return {"status": {"phase": phase, "conditions": conditions} | addresses}


class Pod:
    def __init__(self, stated, cluster, image, folder, claims):
        self._cluster, self._image, self._stated = cluster, image, stated["spec"]
        self.component, self.spec = stated["metadata"]["labels"][COMPONENT], container_of(stated)
        security, self._stopping = self._stated["securityContext"], None
        self._user = [security[key] for key in ("runAsUser", "runAsGroup", "fsGroup")]
        self._variables, self._folders = self._read_variables(), {}
        for volume in self._stated["volumes"]:
            own = scratch(folder)
            claim = volume.get("persistentVolumeClaim", {}).get("claimName")
            self._folders[volume["name"]] = claims.setdefault(claim, own) if claim else own
        self.project_volumes()
        self._mounts = {
            mount["mountPath"]: (
                self._folders[mount["name"]] / mount.get("subPath", ""),
                mount.get("readOnly", False),
            )
            for mount in self.spec["volumeMounts"]
        } | self._name_service(scratch(folder))
        self.container = self.start(*(expanded(w, self._variables) for w in self.spec["command"]))

    def start(self, *command):
        """Another process with this pod's variables and mounts."""
        return Container(self._image, command, self._variables, self._mounts, self._user)

    def runs(self):
        return self.container.process.poll() is None

    def stop(self):
        if not self._stopping:
            self._stopping = time.monotonic()
            self.container.terminate()
        elif time.monotonic() - self._stopping > self._stated["terminationGracePeriodSeconds"]:
            self.container.kill()

    def project_volumes(self):
        """As a kubelet does: each file is a link through `..data`, which is swapped at once."""
        for volume in self._stated["volumes"]:
            whole = volume.get("projected") or volume.get("secret") or volume.get("configMap")
            if not whole:
                continue
            folder, files = self._folders[volume["name"]], {}
            for source in whole.get("sources", [volume]):
                kind = "secret" if "secret" in source else "configMap"
                data = self._read(kind, source[kind].get("secretName") or source[kind]["name"])
                items = source[kind].get("items")
                files |= {one["path"]: data[one["key"]] for one in items} if items else data
            (new := Path(tempfile.mkdtemp(dir=folder, prefix=".."))).chmod(0o755)
            for name, content in files.items():
                (new / name).write_text(content)
                (new / name).chmod(whole["defaultMode"])
                os.chown(new / name, 0, self._user[2])
                with suppress(FileExistsError):
                    (folder / name).symlink_to(f"..data/{name}")
            (folder / "..next").symlink_to(new.name)
            (folder / "..next").replace(folder / "..data")

    def _read(self, kind, name):
        data = self._cluster.call("GET", f"{kind.lower()}s/{name}")["data"]
        return {k: base64.b64decode(v).decode() if kind == "secret" else v for k, v in data.items()}

    def _read_variables(self):
        variables = {}
        for source in self.spec.get("envFrom", ()):
            variables |= self._read("secret", source["secretRef"]["name"])
        for one in self.spec["env"]:
            if named := one.get("valueFrom", {}).get("secretKeyRef"):
                variables[one["name"]] = self._read("secret", named["name"])[named["key"]]
            else:
                variables[one["name"]] = expanded(one["value"], variables)
        return variables

    def _name_service(self, folder):
        services = self._cluster.call("GET", "services")["items"]
        names = [f"{one['metadata']['name']}.site.svc.cluster.local" for one in services]
        (folder / "hosts").write_text("".join(f"127.0.0.1 {n}\n" for n in ("localhost", *names)))
        (folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
        return {f"/etc/{file.name}": (file, True) for file in folder.iterdir()}
