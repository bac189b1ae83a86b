"""Static pods, on the host's network."""
import json
from pathlib import Path

from .cgroups import PODS
from .commands import wait_for, write_file
from .containerd import IMAGE
from .kubelet import MANIFESTS

_LOGS = Path("/var/log/pods")


def add(name: str, cpu: str = "200m") -> None:
    """A Guaranteed pod with one container, which logs the CPUs that it starts on."""
    container = {"name": "app", "image": IMAGE, "imagePullPolicy": "Never",
                 "command": ["sh", "-c", "grep Cpus_allowed_list /proc/self/status; exec sleep 999999"],
                 "resources": {"limits": {"cpu": cpu, "memory": "32Mi"}}}
    write_file(MANIFESTS / f"{name}.json", json.dumps({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default"},
        "spec": {"hostNetwork": True, "terminationGracePeriodSeconds": 0, "containers": [container]}}))


def first_cpus(name: str) -> str:
    """What the container itself read when it started."""
    def logged() -> list[str]:
        return [cpus for log in _LOGS.glob(f"default_{name}-node_*/app/0.log")
                for cpus in log.read_text().partition("Cpus_allowed_list:")[2].split()]

    return wait_for(f"pod {name} to start", logged, timeout=240, interval=0.3)[0]


def pids() -> list[int]:
    """Of every process in every pod, pause containers included."""
    found: list[int] = []
    for members in PODS.folder("pids").rglob("cgroup.procs"):
        found += map(int, members.read_text().split())
    return found


def remove_all() -> None:
    for manifest in MANIFESTS.iterdir():
        manifest.unlink()
    counter = PODS.file("pids.current")
    wait_for("the pods to end", lambda: counter.read_text() == "0\n", timeout=120, interval=0.3)
