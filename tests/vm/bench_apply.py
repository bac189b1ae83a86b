"""In a guest: a first `apply`, beside a script that makes the same settings with the driver's own tools."""
import statistics

from node import coreward, example, kubelet
from node.cgroups import DRIVER, SYSTEMD_DRIVER
from node.commands import run
from node.figures import report
from node.reset import reset_node

ROUNDS = 15
PROPERTIES = {"cpuset.cpus": "AllowedCPUs", "cpu.weight": "CPUWeight", "memory.max": "MemoryMax",
              "pids.max": "TasksMax"}


def configure() -> None:
    kubelet.configure(example.KUBELET_SETTINGS)
    coreward.configure(cgroups={"also_pin": []})


def peer_script() -> str:
    """With as few processes as the tools allow."""
    plan = coreward.planned_files()
    if SYSTEMD_DRIVER:
        lines = [f"systemctl set-property --runtime {cgroup.name} "
                 + " ".join(f"{PROPERTIES[name]}={value}" for name, value in files.items())
                 for cgroup, files in plan.items()]
        return "\n".join([*lines, "systemctl start " + " ".join(cgroup.name for cgroup in plan)])
    lines = ["cgset " + " ".join(f"-r {name}={value}" for name, value in files.items()) + f" {cgroup.path}"
             for cgroup, files in plan.items()]
    groups = " ".join(f"-g cpu,cpuset,memory,pids,hugetlb:{cgroup.path}" for cgroup in plan)
    return "\n".join([f"cgcreate {groups}", *lines])


def seconds_in_a_shell(script: str) -> float:
    """The shell times it, so that neither side is charged for Python starting that shell."""
    timed = f'began=$EPOCHREALTIME\n{{\n{script}\n}} >/dev/null\necho "$began $EPOCHREALTIME"'
    began, ended = map(float, run("bash", "-ec", timed).stdout.split())
    return ended - began


def main() -> None:
    configure()
    plan, scripts = coreward.planned_files(), ("coreward apply", peer_script())
    times: tuple[list[float], list[float]] = ([], [])
    for _ in range(ROUNDS):
        for script, seconds in zip(scripts, times):
            configure()
            seconds.append(seconds_in_a_shell(script))
            assert all(cgroup.read(name) == value for cgroup, files in plan.items() for name, value in files.items())
            reset_node()
    ours, theirs = statistics.median(times[0]), statistics.median(times[1])
    report(f"first `apply`, {DRIVER} driver", "`systemctl set-property`" if SYSTEMD_DRIVER else "`cgcreate`, `cgset`",
           ours, theirs, "s")
    if not SYSTEMD_DRIVER:
        starts = (seconds_in_a_shell("coreward --version") for _ in range(ROUNDS))
        report("of that, starting the program", "the same script", statistics.median(starts), theirs, "s")


if __name__ == "__main__":
    main()
