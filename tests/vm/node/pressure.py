"""A pod that takes the node's memory or its process ids, and what the kubelet suffers meanwhile. For cgroup v2."""
import itertools
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .cgroups import PODS, Cgroup
from .commands import systemctl, wait_for

THREADS_MAX = Path("/proc/sys/kernel/threads-max")
# A machine's own tens of thousands would take an emulator too long to use up.
FEW_PIDS = 3000
BEST_EFFORT = PODS.child("besteffort")

_numbers = itertools.count()


class GreedyPod:
    """Stands in for a BestEffort pod: it has such a pod's place and OOM score, and the kubelet cannot evict it."""

    def __init__(self, *load: str) -> None:
        name = f"greedy{next(_numbers)}.scope"
        self._cgroup = Cgroup(f"{BEST_EFFORT.path}/{name}")
        self._output = Path("/run", name)
        with self._output.open("w") as output:
            self.process = subprocess.Popen(
                [*in_scope(BEST_EFFORT), f"--unit={name}", "--property=TasksMax=infinity",
                 "choom", "-n", "1000", "--", "python3", "-m", "node.greedy", *load], stdout=output)

    def held(self) -> int:
        """MiB or processes; 0 until it has said."""
        return int(["0", *self._output.read_text().split()][-1])

    def has_ended(self) -> bool:
        return self.process.poll() is not None

    def end(self) -> None:
        """Needs no new process, since there may be no id for one."""
        with suppress(OSError):
            self._cgroup.write("cgroup.kill", "1")
        self.process.kill()
        self.process.wait(timeout=120)
        wait_for("the greedy pod to go", lambda: not self._cgroup.exists(), timeout=120, interval=0.3)


@contextmanager
def greedy_pod(*load: str) -> Iterator[GreedyPod]:
    pod = GreedyPod(*load)
    try:
        yield pod
    finally:
        pod.end()


def in_scope(parent: Cgroup) -> list[str]:
    """A prefix for a command."""
    return ["systemd-run", "--quiet", "--collect", "--scope", f"--slice={parent.name}"]


def protect_the_test() -> None:
    """Or it would measure its own stalls."""
    systemctl("set-property", "--runtime", "job.slice", "MemoryMin=48M")


def reply(port: int, request: bytes, seconds: float) -> bytes:
    """Empty if it is refused or late."""
    deadline, received = time.monotonic() + seconds, b""
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=seconds) as connection:
        connection.sendall(request)
        while (left := deadline - time.monotonic()) > 0:
            connection.settimeout(left)
            if not (part := connection.recv(65536)):
                return received
            received += part
    return b""


def kubelet_answers(seconds: float) -> bool:
    """Its health check, and the figures that a metrics server asks for."""
    deadline = time.monotonic() + seconds
    return all(b" 200 " in reply(port, b"GET %s HTTP/1.0\r\n\r\n" % path, max(deadline - time.monotonic(), 0.001))[:16]
               for port, path in ((10248, b"/healthz"), (10255, b"/stats/summary?only_cpu_and_memory=true")))


def warm_up() -> None:
    """Has the kubelet read the code that answers, so that a later fault means that it was taken away."""
    for _ in range(2):
        wait_for("the kubelet's figures", lambda: kubelet_answers(30), timeout=120, interval=1)


def major_faults(pid: int) -> int:
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[9])
