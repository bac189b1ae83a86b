"""In a guest: shows the kernel's files and real processes before and after `coreward apply`."""
import subprocess

from node import coreward, processes
from node.cgroups import CPUS, MEMORY, PIDS, PODS, SYSTEM_SLICE, WEIGHT


def observe(watched: dict[str, int]) -> dict[str, str]:
    files = [cgroup.file(name) for cgroup in (PODS, SYSTEM_SLICE) for name in (CPUS, WEIGHT, MEMORY, PIDS)]
    return ({str(file): file.read_text().strip() if file.exists() else "-" for file in files}
            | {f"Cpus_allowed_list of {name}": processes.allowed_cpus(pid) for name, pid in watched.items()})


def show(*command: str) -> None:
    print(f"\nguest# {' '.join(command)}", flush=True)
    subprocess.run(command, check=True, timeout=120)


def main() -> None:
    watched = {"systemd (PID 1)": 1, "a host service": processes.start_service("daemon.service"),
               "a process in the pods cgroup": processes.start_in(PODS.child("burstable"))}
    coreward.configure(system_reserved={"cpu": "500m", "memory": "512Mi", "pids": 1000,
                                        "enforce": ["cpuset", "cpu", "memory", "pids"]})
    before = observe(watched)
    show("cat", str(coreward.CONFIG))
    show("coreward", "topology")
    show("coreward", "apply")
    print(f"\n{'What the kernel says':<52}{'before':<12}after")
    for subject, value in observe(watched).items():
        print(f"{subject:<52}{before[subject]:<12}{value}")
    show("coreward", "apply")


if __name__ == "__main__":
    main()
