"""The guest's CPUs and capacity, and the kubelet's arithmetic, worked out without coreward."""
from pathlib import Path

from .commands import wait_for

MIB = 1 << 20
ALL_CPUS = "0-7"
IGNORE_ISOLCPUS = Path("/etc/kubernetes/ignore_isolcpus")
_CPU_FOLDER = Path("/sys/devices/system/cpu")


def parse_cpus(text: str) -> set[int]:
    ranges = (part.split("-") for part in text.strip().split(",") if part)
    return {cpu for bounds in ranges for cpu in range(int(bounds[0]), int(bounds[-1]) + 1)}


def memory_bytes() -> int:
    """MemTotal differs by a few pages from one boot to the next."""
    return int(Path("/proc/meminfo").read_text().partition("MemTotal:")[2].split()[0]) * 1024


def pid_limit() -> int:
    return min(int(Path("/proc/sys/kernel", name).read_text()) for name in ("pid_max", "threads-max"))


def shares(milli_cpus: int) -> int:
    return milli_cpus * 1024 // 1000


def weight(milli_cpus: int) -> int:
    return 1 + (shares(milli_cpus) - 2) * 9999 // 262142


def set_online(cpu: int, online: bool) -> None:
    (_CPU_FOLDER / f"cpu{cpu}/online").write_text(str(int(online)))
    # The kernel updates cpusets a moment after the write returns.
    root = next(path for path in (Path("/sys/fs/cgroup/cpuset.cpus.effective"),
                                  Path("/sys/fs/cgroup/cpuset/cpuset.effective_cpus")) if path.exists())
    wait_for(f"the root cpuset to follow CPU {cpu}", lambda: (cpu in parse_cpus(root.read_text())) == online)
