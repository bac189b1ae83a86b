"""In a guest: what disturbs a pinned CPU under the static policy, under coreward, and under TuneD.

It needs `--system tuned --kubelet --nics --watchdog --steady`. Emulated times mean nothing, so it counts.
"""
import os
import time
from contextlib import suppress
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from node import containerd, coreward, kubelet, noise, pods, processes, service
from node.commands import main_pid, run, systemctl, wait_for, write_file
from node.figures import figure, report
from node.machine import parse_cpus

# The pod's CPUs are the socket that `--steady` keeps running. Periodic work sits on some CPU since the boot, so each of
# them has its turn.
PINNED = {4, 5, 6, 7}
SECONDS = 60


class Noise(NamedTuple):
    """Each is a count a minute, but for the last."""
    interrupts: float
    thread_runs: float
    switches: float
    most_switches: float
    idle_cpus_without_interrupts: float


class RunCounter:
    """Counts, by the kernel's tracer, how often an unbound worker or a movable kernel thread gets one of the CPUs."""
    FOLDER = Path("/sys/kernel/tracing")

    def __init__(self, cpus: set[int]) -> None:
        if not (self.FOLDER / "trace").exists():
            run("mount", "-t", "tracefs", "tracefs", str(self.FOLDER))
        (self.FOLDER / "tracing_cpumask").write_text(f"{sum(1 << cpu for cpu in cpus):x}")
        movable = [f"next_pid == {thread.pid}" for thread in noise.kernel_threads() if not thread.is_bound]
        event = self.FOLDER / "events/sched/sched_switch"
        (event / "filter").write_text(" || ".join(['next_comm ~ "kworker/u*"', *movable]))
        (event / "enable").write_text("1")
        (self.FOLDER / "trace").write_text("")

    def count(self) -> int:
        (self.FOLDER / "events/sched/sched_switch/enable").write_text("0")
        return int((self.FOLDER / "trace").read_text().partition("entries-written: ")[2].split()[0].split("/")[1])


def one_run(name: str, cpu: int, confines: bool) -> tuple[int, int, int]:
    """A new pod owns four CPUs, and spins on one of them."""
    pods.add(name, "4")
    cpus, pid = parse_cpus(pods.first_cpus(name)), pods.pid_of(name)
    assert cpus == PINNED, cpus
    spinner = processes.start_in(pods.cgroup_of(pid), "while :; do :; done")
    os.sched_setaffinity(spinner, {cpu})
    noise.start_load()
    time.sleep(8)
    # A side that failed to start its work would flatter the others.
    for mover in (2, main_pid("forks0")):
        assert os.sched_getaffinity(mover).isdisjoint(cpus) == confines, (name, mover)

    def counters() -> tuple[int, int]:
        return (sum(interrupt.counts[own] for interrupt in noise.interrupts() for own in cpus),
                figure(spinner, "status", "nonvoluntary_ctxt_switches"))

    before, runs = counters(), RunCounter(cpus)
    time.sleep(SECONDS)
    after, run_count = counters(), runs.count()
    processes.stop_all()
    pods.remove_all()
    return after[0] - before[0], run_count, after[1] - before[1]


def idle_cpus_without_interrupts() -> int:
    def count() -> int:
        return len((set(range(8)) - noise.masks()[noise.DEFAULT_AFFINITY.name]) | (noise.irqbalance_bans() or set()))

    # The static policy frees a pod's CPUs in its next round, and irqbalance answers after its own.
    with suppress(AssertionError):
        wait_for("the CPUs to return", lambda: count() == 0, timeout=30, interval=1)
    return count()


def restart_kubelet(policy: str) -> None:
    kubelet.stop()
    kubelet.CPU_STATE.unlink(missing_ok=True)
    kubelet.configure({"cpuManagerPolicy": policy, "reservedSystemCPUs": "0-1"})
    kubelet.restart()


def trial(name: str, confines: bool = True) -> Noise:
    restart_kubelet("static")
    runs = [[count * 60 / SECONDS for count in one_run(f"{name}{cpu}", cpu, confines)] for cpu in sorted(PINNED)]
    interrupts, thread_runs, switches = zip(*runs)
    return Noise(mean(interrupts), mean(thread_runs), mean(switches), max(switches), idle_cpus_without_interrupts())


def seconds_until_quiet(name: str) -> float:
    """From a new container's first instruction, at which it reads kthreadd's CPUs.

    Each call needs a new name, since the kubelet may take a second pod of one name for a restart of the first.
    """
    pods.add(name, "2", look_at=2)
    own, kthreadd = map(parse_cpus, pods.logged_cpus(name, lines=2))
    wait_for("quiet", lambda: not noise.on(own))
    return time.time() - pods.logs(name)[0].stat().st_mtime if own & kthreadd else 0


def configure(places: bool) -> None:
    coreward.configure(None, pods={"placement": places}, quiet={"enable": True})


def start_tuned() -> None:
    """As its manual has it, but for the boot arguments."""
    write_file(Path("/etc/tuned/cpu-partitioning-variables.conf"), "isolated_cores=2-7\n")
    write_file(Path("/etc/tuned/active_profile"), "cpu-partitioning\n")
    write_file(Path("/etc/tuned/profile_mode"), "manual\n")
    # It tells irqbalance through this file, which Debian's unit does not read.
    write_file(Path("/etc/default/irqbalance"), "IRQBALANCE_BANNED_CPULIST=2-7\n")
    systemctl("restart", "irqbalance")
    Path("/var/lib/tuned").mkdir(exist_ok=True)
    run("systemd-run", "--quiet", "--unit=tuned-daemon", "tuned", "--no-dbus", "--log")
    log = Path("/var/log/tuned/tuned.log")
    wait_for("TuneD", lambda: log.exists() and "'cpu-partitioning' applied" in log.read_text(), timeout=300, interval=1)
    assert "failed to initialize" not in log.read_text(), log.read_text()
    systemctl("daemon-reexec")
    # Linux 6.1 forgets the affinity that TuneD gives the daemons whenever a cpuset changes. This stands in for it.
    systemctl("set-property", "--runtime", "system.slice", "AllowedCPUs=0-1")
    systemctl("restart", "containerd")


def main() -> None:
    # The benchmark itself stays off the pinned CPUs on every side.
    os.sched_setaffinity(0, {0, 1})
    systemctl("set-environment", "GOMAXPROCS=1")
    noise.connect_nics()
    systemctl("start", "irqbalance")
    containerd.start()
    static = trial("stock", confines=False)

    configure(places=False)
    service.start()
    ours = trial("ours")
    report("until a new container's CPUs are quiet, static policy", "the target", seconds_until_quiet("one"), 1, "s")
    pods.remove_all()
    configure(places=True)
    restart_kubelet("none")
    report("until a new container's CPUs are quiet, placing", "the same", seconds_until_quiet("two"), 1, "s")
    pods.remove_all()
    service.stop()
    coreward.revert()

    start_tuned()
    tuned = trial("tuned")
    for work, field in (("device interrupts a minute on pinned CPUs", 0),
                        ("runs a minute of unbound workers and movable kernel threads there", 1),
                        ("involuntary switches a minute of a spinning task", 2),
                        ("those switches on the worst of the four CPUs", 3),
                        ("CPUs kept from interrupts while no pod is pinned", 4)):
        report(work, "the static policy", ours[field], static[field], "")
        report("the same", "TuneD", ours[field], tuned[field], "")


if __name__ == "__main__":
    main()
