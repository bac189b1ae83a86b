"""In a guest: where containers start while the service is away or restarts, beside the static policy.

It installs the package /in/first.deb, which tests/vm/package/make-fixture makes.
"""
import argparse
import json
import os
import select
import signal
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import count, cycle
from pathlib import Path
from typing import NamedTuple

import cri
import nri_relay
from node import containerd, coreward, kubelet, pods, service
from node.commands import main_pid, run, systemctl, wait_for, write_file
from node.figures import report
from node.machine import parse_cpus
from node.processes import allowed_cpus

PACKAGE = "/in/first.deb"
RESERVED = "0-1"
DEADLINE_SECONDS = 2
UPGRADE_EVERY = 5
# A sandbox costs the emulator several times as much as a container.
CONTAINERS_IN_A_POD = 22
PRINT_CPUS = ("grep", "Cpus_allowed_list", "/proc/self/status")
QOS_CLASSES = {"Guaranteed": {"limits": {"cpu": "10m", "memory": "24Mi"}},
               "Burstable": {"requests": {"cpu": "10m"}},
               "BestEffort": {}}
UNPLACED = "coreward_unplaced_starts_total"
STAY_AWAY = Path("/run/systemd/system/coreward.service.d/stay-away.conf")
LINUX = "Linux " + ".".join(os.uname().release.split(".")[:2])

numbers = count()
# The CPUs that each container had at its first instruction, by its QoS class.
Starts = dict[str, list[set[int]]]


class Restarts(NamedTuple):
    starts: list[set[int]]
    missed: int  # creations that the plugin did not answer, or the service's own count if that is higher
    longest_waits: list[float]  # of each restart that a request met


def run_kubelets_pod(qos_class: str, containers: int) -> list[set[int]]:
    name = f"passing{next(numbers)}"
    names = [f"c{number}" for number in range(containers)]
    manifest = pods.manifest(name)
    manifest["spec"] |= {"restartPolicy": "OnFailure", "containers": [
        {"name": one, "image": containerd.IMAGE, "imagePullPolicy": "Never", "resources": QOS_CLASSES[qos_class],
         "command": PRINT_CPUS} for one in names]}
    write_file(kubelet.MANIFESTS / f"{name}.json", json.dumps(manifest))

    # A start that fails in the runtime leaves an empty log, and is tried again.
    def logged(container: str) -> str:
        return "".join(log.read_text() for attempt in range(3) for log in pods.logs(name, container, attempt))

    seen = [parse_cpus(wait_for(f"{name}/{one} to start", partial(logged, one), 240, 0.5).split()[-1]) for one in names]
    pods.remove(name)
    return seen


def make_cri_pod(qos_class: str, is_exclusive: bool = False) -> cri.Pod:
    milli_cpus = 1000 if is_exclusive else 0 if qos_class == "BestEffort" else 10
    return cri.Pod(f"passing{next(numbers)}", qos_class, milli_cpus)


def run_cri_pod(qos_class: str, containers: int, is_exclusive: bool = False) -> list[set[int]]:
    pod = make_cri_pod(qos_class, is_exclusive)
    command = ("sh", "-c", " ".join(PRINT_CPUS) + "; exec sleep 999") if is_exclusive else PRINT_CPUS
    names = [f"c{number}" for number in range(containers)]
    for name in names:
        pod.create(name, *command)
        pod.start(name)
    seen = [parse_cpus(pod.last_word_of(name)) for name in names]
    pod.remove()
    return seen


def start_of_each_class(run_pod: Callable[[str, int], list[set[int]]], containers: int) -> Starts:
    sizes = [min(CONTAINERS_IN_A_POD, containers - done) for done in range(0, containers, CONTAINERS_IN_A_POD)]
    return {name: [cpus for size in sizes for cpus in run_pod(name, size)] for name in QOS_CLASSES}


@contextmanager
def paused_kubelet() -> Iterator[None]:
    pid = main_pid("kubelet")
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@contextmanager
def node_with_an_owner(name: str, policy: str) -> Iterator[set[int]]:
    """Gives the CPUs of a pod that has two for itself throughout."""
    # Under a quota of 10m, a start would take minutes.
    kubelet.configure({"cpuManagerPolicy": policy, "reservedSystemCPUs": RESERVED, "cpuCFSQuota": False})
    kubelet.CPU_STATE.unlink(missing_ok=True)
    if policy == "none":
        coreward.configure(RESERVED, pods={"placement": True})
        service.start()
    kubelet.restart()
    if policy == "none":
        wait_until_in_sync()
    pods.add(name, "2")
    owner = pods.pid_of(name)
    owned = parse_cpus(allowed_cpus(owner))
    assert len(owned) == 2, f"the owner runs on {owned}"
    yield owned
    assert parse_cpus(allowed_cpus(owner)) == owned, f"the owner has moved from {owned} to {allowed_cpus(owner)}"
    pods.remove_all()
    kubelet.stop()


def wait_until_in_sync() -> None:
    wait_for("the service to be in sync", lambda: service.metrics().get("coreward_in_sync") == 1, timeout=180,
             interval=0.3)


def starts_while_away(containers: int) -> Starts:
    """A third of them for each way of being away. systemd is told not to end the absence."""
    ways = (["stop"], ["kill", "--signal=KILL"], ["kill", "--signal=STOP"])
    write_file(STAY_AWAY, "[Service]\nRestart=no\nWatchdogSec=0\n")
    systemctl("daemon-reload")
    systemctl("restart", "coreward")
    starts: Starts = {name: [] for name in QOS_CLASSES}
    for number, way in enumerate(ways):
        wait_until_in_sync()
        systemctl(*way, "coreward")
        away = service.show("InvocationID")
        # The kubelet starts the first of each class, and so writes the QoS cgroups as it does for every new pod.
        first = start_of_each_class(run_kubelets_pod, 1)
        with paused_kubelet():
            others = start_of_each_class(run_cri_pod, len(range(number, containers, len(ways))) - 1)
        for name, seen in starts.items():
            seen += first[name] + others[name]
        assert service.show("InvocationID") == away, "the service has come back too early"
        if service.pid():
            systemctl("kill", "--signal=KILL", "coreward")
        if number == len(ways) - 1:
            STAY_AWAY.unlink()
            systemctl("daemon-reload")
        systemctl("restart", "coreward")
    return starts


def create_during(command: tuple[str, ...], pod: cri.Pod, pause: float) -> list[str]:
    """Creates one container after another while the command restarts the service, so that some meet any gap.

    An upgrade takes long to get to the restart, so there is a pause between them for as long as the old process lives.
    """
    old = os.pidfd_open(service.pid())
    created = []
    with ThreadPoolExecutor() as pool:
        restart = pool.submit(run, *command, timeout=400)
        while not restart.done():
            select.select([old], [], [], pause)
            created.append(f"c{next(numbers)}")
            pod.create(created[-1], *PRINT_CPUS)
        restart.result()
    assert select.select([old], [], [], 0)[0], "the service has not restarted"
    os.close(old)
    return created


def starts_during_restarts(restarts: int, relay: nri_relay.Relay) -> Restarts:
    """Each pod lasts for a few restarts. Meanwhile the one before it goes, and an exclusive one comes and goes."""
    wait_until_in_sync()
    counted_before = service.metrics()[UNPLACED]
    cri.creations.clear()
    began: list[float] = []
    starts: list[set[int]] = []
    with paused_kubelet(), ThreadPoolExecutor(1) as beside:
        exclusive, removals = [], []
        for first, qos_class in zip(range(0, restarts, UPGRADE_EVERY), cycle(QOS_CLASSES)):
            pod = make_cri_pod(qos_class)
            exclusive.append(beside.submit(run_cri_pod, "Guaranteed", 1, is_exclusive=True))
            for number in range(first + 1, min(first + UPGRADE_EVERY, restarts) + 1):
                began.append(time.monotonic())
                created = (create_during(("systemctl", "restart", "coreward"), pod, 0) if number % UPGRADE_EVERY
                           else create_during(("dpkg", "--install", PACKAGE), pod, 5))
                for name in created:
                    pod.start(name)
                starts += [parse_cpus(pod.last_word_of(name)) for name in created]
            removals.append(beside.submit(pod.remove))
        starts += [cpus for job in exclusive for cpus in job.result()]
        for job in removals:
            job.result()
    wait_until_in_sync()
    waits = [wait for wait in relay.waits() if wait.ended > began[0]]
    unanswered = len(cri.creations) - sum(wait.is_answered_creation for wait in waits)
    met = ([wait.seconds for wait in waits if start <= wait.ended < end]
           for start, end in zip(began, [*began[1:], time.monotonic()]))
    return Restarts(starts, max(unanswered, int(service.metrics()[UNPLACED] - counted_before)),
                    [max(seconds) for seconds in met if seconds])


def count_on(cpus: set[int], starts: list[set[int]]) -> int:
    return sum(bool(cpus & seen) for seen in starts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=200, help="of each QoS class, while the service is away")
    parser.add_argument("--static-starts", type=int, default=22, help="of each class, which the kubelet must make")
    parser.add_argument("--restarts", type=int, default=50, help=f"every {UPGRADE_EVERY}th is a package upgrade")
    options = parser.parse_args()
    static_starts = options.static_starts

    # Go's idle threads spin, which is dear under emulation.
    systemctl("set-environment", "GOMAXPROCS=1")
    run("dpkg", "--install", PACKAGE)
    containerd.start()
    peer = "the static policy, of"
    with node_with_an_owner("stock", "static") as owned:
        theirs = {name: count_on(owned, seen)
                  for name, seen in start_of_each_class(run_kubelets_pod, static_starts).items()}

    with nri_relay.Relay() as relay, node_with_an_owner("ours", "none") as owned:
        if options.starts:
            for name, seen in starts_while_away(options.starts).items():
                report(f"{LINUX}: {name} starts on an exclusive CPU while the service is away, of {len(seen)}",
                       f"{peer} {static_starts}", count_on(owned, seen), theirs[name], "")
        if options.restarts:
            restarts = starts_during_restarts(options.restarts, relay)
            during = f"in {options.restarts} restarts and upgrades"
            # A container that nobody has placed may use the reserved CPUs, whatever keeps it off the exclusive ones.
            unplaced = max(count_on(owned | parse_cpus(RESERVED), restarts.starts), restarts.missed)
            report(f"{LINUX}: unplaced starts {during}, of {len(restarts.starts)}",
                   f"{peer} {len(QOS_CLASSES) * static_starts}", unplaced, sum(theirs.values()), "")
            for work, seconds in ((f"the runtime's longest wait {during}", max(restarts.longest_waits)),
                                  ("its longest wait in the median one", statistics.median(restarts.longest_waits))):
                report(f"{LINUX}: {work}", "the runtime's deadline", seconds, DEADLINE_SECONDS, "s")


if __name__ == "__main__":
    main()
