"""In a guest: a node under the kubelet's static policy, and then the same node under coreward."""
import os
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from node import containerd, coreward, kubelet, pods, processes, service
from node.cgroups import PIDS, PODS, Cgroup
from node.commands import main_pid, systemctl, wait_for
from node.figures import at_rest, figure, report
from node.machine import parse_cpus

STARTS = 5
WATCH_SECONDS = 120
HOG_SECONDS = 20
# All start and stop together, since beside them an emulated guest gets little else done.
BUSY = "until [ -e /run/go ]; do sleep 2; done; while [ -e /run/go ]; do :; done; exec sleep infinity"


class Trial(NamedTuple):
    overlap: float
    repair: float
    share: float
    switches: float


def cgroup_of(pid: int) -> Cgroup:
    return Cgroup(Path(f"/proc/{pid}/cgroup").read_text().strip().partition("::")[2])


def seconds_of_overlap(name: str, shared: int) -> float:
    """From a new exclusive container's first instruction until a shared one has left its CPU."""
    pods.add(name, "1", look_at=shared)
    own, other = map(parse_cpus, pods.logged_cpus(name, lines=2))
    if not own & other:
        return 0
    wait_for("the shared container to move", lambda: not own & parse_cpus(processes.allowed_cpus(shared)))
    return time.time() - datetime.fromisoformat(pods.logs(name)[0].read_text().split()[0]).timestamp()


def remove_and_wait(name: str, shared: int) -> None:
    """The static policy widens a shared container in its periodic round, so this returns just after one."""
    narrow = processes.allowed_cpus(shared)
    pods.remove(name)
    wait_for("the shared container to widen", lambda: processes.allowed_cpus(shared) != narrow, timeout=120,
             interval=0.1)


def under_load(pinned: int, shared: int) -> tuple[float, float]:
    """A pinned loop's percentage of its CPU, and how often a second it is switched out.

    Each hog asks for a CPU of its own, as the workers of a thread-per-core program do, and gets it if its cpuset
    allows. Hogs that leave it to the kernel are kept off a busy CPU anyway.
    """
    loop = processes.start_in(cgroup_of(pinned), BUSY)
    for number in range(8):
        hogs = processes.start_in(cgroup_of(shared), BUSY), processes.start_service(f"hog{number}.service", script=BUSY)
        for hog in hogs:
            with suppress(OSError):
                os.sched_setaffinity(hog, {number})

    def counters() -> list[int]:
        running, waiting, _ = map(int, Path(f"/proc/{loop}/schedstat").read_text().split())
        return [running, waiting, figure(loop, "status", "nonvoluntary_ctxt_switches")]

    Path("/run/go").touch()
    time.sleep(5)
    before = counters()
    time.sleep(HOG_SECONDS)
    running, waiting, switches = (now - then for now, then in zip(counters(), before))
    Path("/run/go").unlink()
    processes.stop_all()
    return 100 * running / (running + waiting), switches / HOG_SECONDS


def seconds_until_repaired() -> float:
    wanted, began = PODS.read(PIDS), time.monotonic()
    PODS.write(PIDS, "7777")
    while PODS.read(PIDS) != wanted and time.monotonic() < began + WATCH_SECONDS:
        time.sleep(0.01)
    return time.monotonic() - began


def trial(side: str) -> Trial:
    kubelet.CPU_STATE.unlink(missing_ok=True)
    kubelet.restart()
    repair = seconds_until_repaired()
    pods.add(f"{side}-web")
    shared = pods.pid_of(f"{side}-web")
    # Its quota would keep it from hogging anything.
    for cgroup in (cgroup_of(shared), cgroup_of(shared).parent):
        systemctl("set-property", "--runtime", cgroup.name, "CPUQuota=")
    overlap = seconds_of_overlap(f"{side}0", shared)
    for number in range(1, STARTS):
        remove_and_wait(f"{side}{number - 1}", shared)
        overlap = max(overlap, seconds_of_overlap(f"{side}{number}", shared))
    wait_for("those pods to go", lambda: len(list(PODS.folder("pids").glob("*-pod*"))) == 2, timeout=120, interval=1)
    share, switches = under_load(pods.pid_of(f"{side}{STARTS - 1}"), shared)
    return Trial(overlap, repair, share, switches)


def compare_at_rest() -> None:
    time.sleep(15)
    ours, theirs = at_rest([service.pid(), main_pid("kubelet")], minutes=2)
    report("memory (PSS), with two pods", "the kubelet", ours.pss_mib, theirs.pss_mib, "MiB")
    report("CPU time in an idle minute", "the kubelet", ours.cpu_seconds, theirs.cpu_seconds, "s")
    report("wake-ups in an idle minute", "the kubelet", ours.wake_ups, theirs.wake_ups, "")


def main() -> None:
    # Go's idle threads spin, and would make a container's start outlast the static policy's period.
    systemctl("set-environment", "GOMAXPROCS=1")
    containerd.start()
    kubelet.configure({"cpuManagerPolicy": "static", "reservedSystemCPUs": "0-1"})
    theirs = trial("stock")
    pods.remove_all()
    kubelet.stop()
    kubelet.configure({"reservedSystemCPUs": "0-1"})
    coreward.configure(pods={"placement": True})
    service.start()
    ours = trial("ours")

    peer = "the static policy"
    report("a changed limit stays for", f"the kubelet, watched for {WATCH_SECONDS} s", ours.repair, theirs.repair, "s")
    report(f"a new exclusive CPU is still shared for, worst of {STARTS}", peer, ours.overlap, theirs.overlap, "s")
    report("a pinned loop's share of its CPU, under load", peer, ours.share, theirs.share, "%")
    report("its involuntary switches a second", peer, ours.switches, theirs.switches, "")
    compare_at_rest()


if __name__ == "__main__":
    main()
