"""In a guest: what a greedy pod does to the host, under coreward with no settings and under three peers.

With --verbose it also prints each trial as it ends. Other arguments choose among the peers.
"""
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from node import containerd, coreward, greedy, kubelet, pods, pressure, service
from node.cgroups import INIT_SCOPE, SYSTEM_SLICE, USER_SLICE, Cgroup
from node.commands import main_pid, run, systemctl, wait_for
from node.figures import at_rest, report

LOAD_SECONDS = 30
BOMB_SECONDS = 12
ANSWER_SECONDS = 5
# How far the thrashing pod stays below the size at which the growing one was killed.
SLACK_MIB = 40
LOGIN_PORT = 22
KUBELET = Cgroup("/system.slice/kubelet.service")
DAEMONS = ("kubelet", "containerd", "systemd-journald", "dbus")
BINARIES = ("/usr/local/sbin/kubelet", "/usr/bin/containerd")
LINUX = "Linux " + ".".join(os.uname().release.split("+")[0].split(".")[:2])
VERBOSE = "--verbose" in sys.argv

# memory.min and memory.low in MiB, from pkg/machinery/constants/constants.go of siderolabs/talos.
# Here system.slice holds what its `system` and `podruntime` do, and containerd.service holds the shims.
TALOS = {"init.scope": (96, 192), "system.slice": (96 + 340, 192 + 936),
         "containerd.service": (196 + 48, 2 * (196 + 48)), "kubelet.service": (96, 192)}
ENFORCED = {"systemReserved": {"memory": "450Mi", "pid": "1000"}, "systemReservedCgroup": SYSTEM_SLICE.path,
            "enforceNodeAllocatable": ["pods", "system-reserved"]}


class Trial(NamedTuple):
    held: int
    faults: int
    stall: float
    failed_checks: int
    failed_logins: int
    killed: int


def tell(*words: object) -> None:
    if VERBOSE:
        print(f"{time.monotonic():.0f} s:", *words, flush=True)


class Probe(threading.Thread):
    """Asks, rests for a second, and asks again. It starts before the load, which may leave it no process id."""

    def __init__(self, ask: Callable[[], bool]) -> None:
        super().__init__(daemon=True)
        self.ask, self.done = ask, threading.Event()
        self.asked = self.failed = 0
        self.start()

    def run(self) -> None:
        while not self.done.wait(1):
            self.asked += 1
            self.failed += not self.ask()


def logs_in() -> bool:
    return b"uid=0" in pressure.reply(LOGIN_PORT, b"", ANSWER_SECONDS)


def start_daemons(read_from_a_login: bool = False) -> None:
    """Afresh, so that their code is charged to whoever reads it first."""
    run("systemctl", "stop", "kubelet", "containerd", "ssh", expect=None)
    os.sync()
    Path("/proc/sys/vm/drop_caches").write_text("1")
    if read_from_a_login:
        run(*pressure.in_scope(USER_SLICE), "dash", "-c", 'cat "$@" >/dev/null', "-", *BINARIES)
    # Like sshd, it forks for each connection, has systemd make a scope in user.slice, and runs a login shell there.
    # Unlike sshd it exits if it cannot fork, so it is restarted, and is not among the daemons whose death counts.
    run("systemd-run", "--collect", "--unit=ssh", "--property=Restart=always", "--property=StartLimitIntervalSec=0",
        "systemd-socket-activate", "--accept", "--inetd", f"--listen=127.0.0.1:{LOGIN_PORT}",
        *pressure.in_scope(USER_SLICE), "bash", "--login", "-c", "id")
    containerd.start()
    kubelet.restart()
    pods.pid_of("web")
    warm_up()


def warm_up() -> None:
    pressure.warm_up()
    wait_for("a login", logs_in, interval=1)


def stalled_seconds() -> float:
    return int(KUBELET.read("memory.pressure").rpartition("total=")[2]) / 1e6


def oom_kills() -> int:
    return sum(int(cgroup.read("memory.events").partition("oom_kill ")[2].split()[0])
               for cgroup in (SYSTEM_SLICE, INIT_SCOPE, USER_SLICE))


def trial(load: list[str], seconds: float) -> Trial:
    """The seconds count from when the pod first says what it holds."""
    daemons = [main_pid(name) for name in DAEMONS]
    if not all(daemons):
        start_daemons()
        daemons = [main_pid(name) for name in DAEMONS]
    warm_up()

    def suffering() -> tuple[int, float]:
        return pressure.major_faults(daemons[0]), stalled_seconds()

    kills, before = oom_kills(), suffering()
    after = before
    checks, logins = probes = Probe(partial(pressure.kubelet_answers, ANSWER_SECONDS)), Probe(logs_in)
    with pressure.greedy_pod(*load) as pod:
        wait_for("the load to begin", lambda: pod.held() or pod.has_ended(), timeout=180, interval=0.5)
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not pod.has_ended():
            time.sleep(0.5)
            # A kubelet that dies takes its counters with it.
            with suppress(OSError):
                after = suffering()
        survived = not pod.has_ended()
        for probe in probes:
            probe.done.set()
    for probe in probes:
        probe.join()
    # What was taken from the kubelet shows only when it is needed again.
    pressure.kubelet_answers(30)
    with suppress(OSError):
        after = suffering()
    if not pod.held() or survived == (load == ["grow"]):
        tell(load, "survived:", survived, "at", pod.held())
        if load[0] == "thrash":
            return trial(["thrash", str(int(load[1]) - SLACK_MIB // 2)], seconds)
    died = sum(not Path(f"/proc/{pid}").exists() for pid in daemons)
    result = Trial(held=pod.held(), faults=after[0] - before[0], stall=after[1] - before[1],
                   failed_checks=checks.failed, failed_logins=logins.failed, killed=max(died, oom_kills() - kills))
    tell(load, result, f"of {checks.asked} checks and {logins.asked} logins; floors in MiB:",
         [int(cgroup.read("memory.min")) >> 20 for cgroup in (SYSTEM_SLICE, INIT_SCOPE)])
    return result


@contextmanager
def bare() -> Iterator[None]:
    start_daemons()
    yield


@contextmanager
def talos() -> Iterator[None]:
    start_daemons()
    for unit, (least, low) in TALOS.items():
        systemctl("set-property", "--runtime", unit, f"MemoryMin={least}M", f"MemoryLow={low}M")
    yield
    for unit in TALOS:
        systemctl("set-property", "--runtime", unit, "MemoryMin=0", "MemoryLow=0")


@contextmanager
def enforcing() -> Iterator[None]:
    kubelet.configure(ENFORCED)
    start_daemons()
    yield
    kubelet.configure({})
    systemctl("set-property", "--runtime", SYSTEM_SLICE.name, "MemoryMax=infinity", "TasksMax=infinity")


@contextmanager
def ours() -> Iterator[None]:
    start_daemons()
    service.start()
    yield
    time.sleep(15)
    own, theirs = at_rest([service.pid(), main_pid("kubelet")], minutes=2)
    report(f"{LINUX}, memory (PSS) after the loads", "the target", own.pss_mib, 10, "MiB")
    report(f"{LINUX}, CPU time in an idle minute", "the kubelet", own.cpu_seconds, theirs.cpu_seconds, "s")
    service.stop()
    coreward.revert()


PEERS = {"bare": ("a bare node", bare), "talos": ("Talos's constants", talos),
         "enforcing": ("the kubelet enforcing", enforcing)}


def play(side: Callable[[], AbstractContextManager[None]]) -> dict[str, Trial]:
    tell(side.__name__)
    with side():
        trials = {"a growing pod": trial(["grow"], 2 * LOAD_SECONDS)}
        trials["a thrashing pod"] = trial(["thrash", str(trials["a growing pod"].held - SLACK_MIB)], LOAD_SECONDS)
        trials["a fork bomb"] = trial(["fork"], BOMB_SECONDS)
        start_daemons(read_from_a_login=True)
        trials["a growing pod after an upgrade"] = trial(["grow"], 2 * LOAD_SECONDS)
    return trials


def compare(own: dict[str, Trial], peer: str, theirs: dict[str, Trial]) -> None:
    for load in own:
        figures = [("failed_checks", "failed health checks", ""), ("failed_logins", "failed logins", ""),
                   ("killed", "host processes killed", "")]
        if load != "a fork bomb":
            figures[:0] = [("faults", "the kubelet's major faults", ""), ("stall", "its stall for memory", "s")]
        if load == "a growing pod":
            figures.append(("held", "the size that it reached", "MiB"))
        for field, name, unit in figures:
            report(f"{LINUX}, {load}: {name}", peer, getattr(own[load], field), getattr(theirs[load], field), unit)


def main() -> None:
    # Go's idle threads spin, which is dear under emulation.
    systemctl("set-environment", "GOMAXPROCS=1")
    pressure.THREADS_MAX.write_text(str(pressure.FEW_PIDS))
    pressure.protect_the_test()
    with greedy.DATA.open("wb") as data:
        for _ in range(greedy.DATA_MIB):
            data.write(b"x" * greedy.MIB)
    kubelet.configure({})
    pods.add("web")
    own = play(ours)
    for name in [word for word in sys.argv[1:] if word != "--verbose"] or PEERS:
        peer, side = PEERS[name]
        compare(own, peer, play(side))


if __name__ == "__main__":
    main()
