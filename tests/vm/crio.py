"""Stands in for CRI-O 1.36 with crun, as it was seen to behave on cgroup v2 under the systemd driver.

The processes, scopes and partitions are real. Each pod is Guaranteed, and has one container, which is named "app".
"""
import socket
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field as attribute
from pathlib import Path

import nri
from node.cgroups import CPUS, PODS, Cgroup
from node.commands import systemctl, wait_for
from node.machine import parse_cpus
from nri import field, nested

CREATED, RUNNING = 1, 3
EXCLUSIVE = "cpuset.cpus.exclusive"
PARTITION = "cpuset.cpus.partition"


def _resources(milli: int, cpus: str = "") -> bytes:
    return field(2, nested((1, 1), milli * 1024 // 1000) + field(6, cpus))


@dataclass
class Pod:
    name: str
    milli: int
    annotations: Mapping[str, str] = attribute(default_factory=dict)
    runtime_class: str = ""
    cpus: str = ""
    pid: int = 0

    @property
    def cgroup(self) -> Cgroup:
        return PODS.child(f"pod{self.name}")

    def scope(self, name: str) -> Cgroup:
        return Cgroup(f"{self.cgroup.path}/crio-{name}.scope")

    @property
    def subgroup(self) -> Cgroup:
        """Where crun keeps the container's processes."""
        return Cgroup(f"{self.scope(self.name).path}/container")

    def sandbox(self) -> bytes:
        linux = (field(2, _resources(self.milli)) + field(3, self.cgroup.name)
                 + field(4, f"{self.cgroup.name}:crio:{self.name}pause"))
        return (field(1, f"{self.name}pause") + field(2, self.name) + field(3, self.name) + field(4, "default")
                + b"".join(field(6, field(1, key) + field(2, value)) for key, value in self.annotations.items())
                + field(7, self.runtime_class) + field(8, linux))

    def container(self, state: int) -> bytes:
        linux = field(3, _resources(self.milli, self.cpus)) + field(5, f"{self.cgroup.name}:crio:{self.name}")
        names = field(1, self.name) + field(2, f"{self.name}pause") + field(3, "app")
        return names + field(4, state) + field(11, linux)


class Crio:
    def __init__(self) -> None:
        # A kubelet makes these before any pod, and coreward knows the pods cgroup by them.
        systemctl("start", "kubepods-burstable.slice", "kubepods-besteffort.slice")
        self.pods: dict[str, Pod] = {}
        self.processes: dict[Cgroup, subprocess.Popen[bytes]] = {}
        self.peer: nri.Peer | None = None
        Path(nri.SOCKET).parent.mkdir(exist_ok=True)
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.settimeout(40)
        self.listener.bind(nri.SOCKET)
        self.listener.listen()

    def close(self) -> None:
        self.hang_up()
        self.listener.close()
        Path(nri.SOCKET).unlink()
        for scope in list(self.processes):
            self._end(scope)

    def hang_up(self) -> None:
        if self.peer:
            self.replies.close()
            self.peer.connection.close()

    def configure_plugin(self) -> None:
        self.hang_up()
        self.peer = nri.Peer(self.listener.accept()[0])
        self.peer.connection.settimeout(40)
        self.replies = self.peer.messages()
        self._call("Configure", field(2, "cri-o") + field(3, "1.36.3"))

    def accept_plugin(self) -> None:
        self.configure_plugin()
        listed = b"".join(field(1, pod.sandbox()) + (field(2, pod.container(RUNNING)) if pod.pid else b"")
                          for pod in self.pods.values())
        self._update(nri.find((1,), self._call("Synchronize", listed)))

    def run_sandbox(self, pod: Pod, with_pause: bool = False) -> Pod:
        """It has no process, unless the pod shares its process namespace."""
        self.pods[pod.name] = pod
        systemctl("start", pod.cgroup.name)
        for name in (f"{pod.name}pause", f"conmon-{pod.name}pause") if with_pause else ():
            self._spawn(pod.scope(name))
        self._event("RunPodSandbox", pod)
        return pod

    def begin_creation(self, pod: Pod) -> None:
        """If it fails from here on, no event tells."""
        pod.cpus = ""
        reply = self._event("CreateContainer", pod)
        pod.cpus = nri.find((1, 6, 2, 2, 6), reply)[0].decode()
        self._update(nri.find((2,), reply))

    def finish_creation_and_start(self, pod: Pod) -> None:
        pod.pid = self._spawn(pod.scope(pod.name), f"--property=AllowedCPUs={pod.cpus}")
        pod.subgroup.create()
        pod.subgroup.add(pod.pid)
        pod.subgroup.parent.write("cgroup.subtree_control", "+cpuset +cpu")
        pod.subgroup.write(CPUS, pod.cpus)
        self._event("StartContainer", pod, CREATED)
        if pod.runtime_class and pod.annotations.get("cpu-load-balancing.crio.io") == "disable":
            for cgroup in (PODS, pod.cgroup, pod.subgroup.parent, pod.subgroup):
                cgroup.write(EXCLUSIVE, ",".join(map(str, parse_cpus(cgroup.read(EXCLUSIVE)) | parse_cpus(pod.cpus))))
            pod.subgroup.write(PARTITION, "isolated")

    def run(self, pod: Pod) -> Pod:
        self.run_sandbox(pod)
        self.begin_creation(pod)
        self.finish_creation_and_start(pod)
        return pod

    def resize(self, pod: Pod, milli: int) -> None:
        """A partition does not follow."""
        self._update(nri.find((1,), self._event("UpdateContainer", pod, RUNNING, field(3, _resources(milli)))))

    def stop_container(self, pod: Pod) -> None:
        self._end(pod.scope(pod.name))
        pod.pid = 0
        self._update(nri.find((1,), self._event("StopContainer", pod)))

    def _call(self, method: str, payload: bytes) -> bytes:
        assert self.peer
        self.peer.call(nri.RUNTIME_CALLS, method, payload)
        response = next(self.replies)[1]
        assert not nri.find((1,), response), response
        return b"".join(nri.find((2,), response))

    def _event(self, method: str, pod: Pod, state: int = 0, more: bytes = b"") -> bytes:
        return self._call(method, field(1, pod.sandbox()) + field(2, pod.container(state)) + more)

    def _update(self, updates: list[bytes]) -> None:
        """One for a container that is still being created is dropped."""
        for update in updates:
            pod = self.pods[nri.find((1,), update)[0].decode()]
            if pod.pid:
                pod.cpus = nri.find((2, 1, 2, 6), update)[0].decode()
                systemctl("set-property", "--runtime", pod.subgroup.parent.name, f"AllowedCPUs={pod.cpus}")
                pod.subgroup.write(CPUS, pod.cpus)

    def _spawn(self, scope: Cgroup, *options: str) -> int:
        process = self.processes[scope] = subprocess.Popen(
            ["systemd-run", "--quiet", "--scope", f"--unit={scope.name}", f"--slice={scope.parent.name}",
             "--property=Delegate=yes", *options, "sleep", "infinity"])
        wait_for("its scope", lambda: Path(f"/proc/{process.pid}/comm").read_text() == "sleep\n")
        return process.pid

    def _end(self, scope: Cgroup) -> None:
        process = self.processes.pop(scope)
        process.kill()
        process.wait()
        with suppress(AssertionError):  # systemd may have removed the unit already
            systemctl("stop", scope.name)
