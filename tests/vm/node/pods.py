"""Pods, on the host's network. They are static ones, unless a test hands `manifest` to an API server."""
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .cgroups import PODS, V2, Cgroup
from .commands import run, wait_for, write_file
from .containerd import IMAGE
from .kubelet import MANIFESTS

ISOLATED_RESOURCE = "windriver.com/isolcpus"
_LOGS = Path("/var/log/pods")


def manifest(name: str, cpu: str = "200m", namespace: str = "default", init_cpu: str | None = None,
             look_at: int | None = None, isolated: int = 0, claims: Mapping[str, str] | None = None,
             resources: Mapping[str, str] | None = None) -> dict[str, Any]:
    """A Guaranteed pod. Its containers first log their own CPUs, and then those of the host's process `look_at`.

    `claims` become annotations, and variables too where their names allow.
    """
    devices = ({ISOLATED_RESOURCE: str(isolated)} if isolated else {}) | dict(resources or {})

    def container(container_name: str, request: str, then: str) -> Mapping[str, object]:
        other = f"/proc/{look_at}/status" if look_at else ""
        return {"name": container_name, "image": IMAGE, "imagePullPolicy": "Never",
                "command": ["sh", "-c", f"grep -h Cpus_allowed_list /proc/self/status {other}; {then}"],
                "env": [{"name": key, "value": value}
                        for key, value in {"WHO": f"{name}/{container_name}", **(claims or {})}.items()
                        if "/" not in key],
                "resources": {"limits": {"cpu": request, "memory": "32Mi"} | devices}}

    return {"apiVersion": "v1", "kind": "Pod",
            "metadata": {"name": name, "namespace": namespace, "annotations": claims},
            "spec": {"hostNetwork": True, "hostPID": look_at is not None, "terminationGracePeriodSeconds": 0,
                     "initContainers": [container("init", init_cpu, "exit")] if init_cpu else [],
                     "containers": [container("app", cpu, "exec sleep 999999")]}}


def add(name: str, cpu: str = "200m", **details: Any) -> None:
    write_file(MANIFESTS / f"{name}.json", json.dumps(manifest(name, cpu, **details)))


def remove(name: str) -> None:
    (MANIFESTS / f"{name}.json").unlink()


def logs(name: str, container: str = "app", run: int = 0) -> list[Path]:
    """Empty until the container has started."""
    return [log for pod in (name, f"{name}-node") for log in _LOGS.glob(f"*_{pod}_*/{container}/{run}.log")]


def forget_logs() -> None:
    """A later pod of the same name would seem to have written them."""
    for log in _LOGS.glob("*/*/*.log"):
        log.unlink()


def logged_cpus(name: str, container: str = "app", lines: int = 1, run: int = 0) -> list[str]:
    """What the container itself read when it started."""
    def logged() -> list[str] | None:
        found = [line.split()[-1] for log in logs(name, container, run) for line in log.read_text().splitlines()]
        return found if len(found) >= lines else None

    return wait_for(f"pod {name} to start", logged, timeout=240, interval=0.3)


def first_cpus(name: str, container: str = "app") -> str:
    return logged_cpus(name, container)[0]


def pids() -> list[int]:
    """Of every process in every pod, pause containers included."""
    found: list[int] = []
    for members in PODS.folder("pids").rglob("cgroup.procs"):
        found += map(int, members.read_text().split())
    return found


def variable(pid: int, name: str) -> str:
    return Path(f"/proc/{pid}/environ").read_text().partition(f"{name}=")[2].partition("\0")[0]


def _sleepers() -> dict[int, str]:
    """Each container that has settled, with its name; a pause container has none."""
    found = {}
    for pid in pids():
        if Path(f"/proc/{pid}/comm").read_text() == "sleep\n":
            found[pid] = variable(pid, "WHO")
    return found


def pid_of(name: str) -> int:
    def find() -> int | None:
        try:
            return next((pid for pid, who in _sleepers().items() if who == f"{name}/app"), None)
        except OSError:  # another pod has just ended
            return None

    return wait_for(f"pod {name} to run", find, timeout=240, interval=0.3)


def pause_pids() -> list[int]:
    return [pid for pid, who in _sleepers().items() if not who]


def cgroup_of(pid: int) -> Cgroup:
    lines = (line.split(":", 2) for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines())
    return Cgroup(next(path for _, names, path in lines if V2 or "cpu" in names.split(",")))


def container_of(pid: int) -> Cgroup:
    """crun keeps the processes in a child of the container's scope."""
    own = cgroup_of(pid)
    return own.parent if own.parent.path.endswith(".scope") else own


def quotas(pid: int) -> tuple[bool, bool]:
    """Whether the container of this process, and its pod, have a CPU quota."""
    own, container = cgroup_of(pid), container_of(pid)

    def has_quota(cgroup: Cgroup) -> bool:
        return cgroup.read("cpu.max" if V2 else "cpu.cfs_quota_us").split()[0] not in ("max", "-1")

    return has_quota(own) or has_quota(container), has_quota(container.parent)


def remove_all() -> None:
    for file in MANIFESTS.iterdir():
        file.unlink()
    counter = PODS.file("pids.current")
    try:
        wait_for("the pods to end", lambda: not counter.exists() or counter.read_text() == "0\n",
                 timeout=120, interval=0.3)
    except AssertionError as late:
        log = run("journalctl", "--unit=kubelet", "--unit=containerd", "--lines=40", "--output=cat").stdout
        raise AssertionError(f"{late}; {pids()} are left, and the last messages are:\n{log}") from None
