"""The kernel's cgroup files, wherever this guest's hierarchy and driver put them."""
import os
from dataclasses import dataclass
from pathlib import Path

from . import machine

MOUNT = Path("/sys/fs/cgroup")
V2 = (MOUNT / "cgroup.controllers").exists()
KERNEL = tuple(map(int, os.uname().release.split(".")[:2]))
HAS_PARTITIONS = V2 and KERNEL >= (6, 11)
DRIVER = os.environ["COREWARD_TEST_DRIVER"]
SYSTEMD_DRIVER = DRIVER == "systemd"
HIERARCHIES = [MOUNT] if V2 else [path for path in MOUNT.iterdir() if not path.is_symlink()]
KUBELET_CONTROLLERS = {"cpu", "cpuset", "memory", "hugetlb", "pids"} | (set() if V2 else {"cpuacct", "systemd"})

CPUS = "cpuset.cpus"
MEMS = "cpuset.mems"
PIDS = "pids.max"
WEIGHT = "cpu.weight" if V2 else "cpu.shares"
MEMORY = "memory.max" if V2 else "memory.limit_in_bytes"
MEMORY_USE = "memory.current" if V2 else "memory.usage_in_bytes"
WEIGHT_PROPERTY = "CPUWeight" if V2 else "CPUShares"
UNSET = {WEIGHT: "100" if V2 else "1024", MEMORY: "max" if V2 else "9223372036854771712", PIDS: "max"}


def weight_of(milli_cpus: int) -> str:
    """What WEIGHT holds for so much CPU."""
    return str(machine.weight(milli_cpus) if V2 else machine.shares(milli_cpus))


@dataclass(frozen=True)
class Cgroup:
    path: str

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> "Cgroup":
        return Cgroup(self.path.rpartition("/")[0])

    @property
    def is_slice(self) -> bool:
        return self.path.endswith(".slice")

    def child(self, name: str) -> "Cgroup":
        """Named as the kubelet would name it."""
        leaf = f"{self.name.removesuffix('.slice')}-{name}.slice" if self.is_slice else name
        return Cgroup(f"{self.path}/{leaf}")

    def folder(self, controller: str) -> Path:
        return Path(f"{MOUNT if V2 else MOUNT / controller}{self.path}")

    def folders(self) -> list[Path]:
        """One for each hierarchy, whether it exists or not."""
        return [Path(f"{hierarchy}{self.path}") for hierarchy in HIERARCHIES]

    def exists(self) -> bool:
        return any(folder.exists() for folder in self.folders())

    def file(self, name: str) -> Path:
        return self.folder(name.partition(".")[0]) / name

    def read(self, name: str) -> str:
        return self.file(name).read_text().strip()

    def write(self, name: str, value: str) -> None:
        self.file(name).write_text(value)

    def limit(self, name: str) -> str:
        """Like read, but a cgroup that lacks the controller has no limit."""
        assert self.exists(), f"{self.path} is gone"
        return self.read(name) if self.file(name).exists() else UNSET[name]

    def effective_cpus(self) -> str:
        """The CPUs that the kernel grants, through the nearest ancestor that has a cpuset."""
        assert self.exists(), f"{self.path} is gone"
        name = "cpuset.cpus.effective" if V2 else "cpuset.effective_cpus"
        return self.read(name) if self.file(name).exists() else self.parent.effective_cpus()

    def controllers(self) -> set[str]:
        if V2:
            return set(self.read("cgroup.controllers").split())
        return {name for name in KUBELET_CONTROLLERS if self.folder(name).is_dir()}

    def create(self) -> None:
        """By hand, in every hierarchy; on v1 with the parent's cpuset, as the kubelet and runc do."""
        for folder in self.folders():
            folder.mkdir(parents=True, exist_ok=True)
        if not V2:
            for name in (CPUS, MEMS):
                self.write(name, self.read(name) or self.parent.read(name))

    def add(self, pid: int) -> None:
        for folder in self.folders():
            if folder.exists():
                (folder / "cgroup.procs").write_text(str(pid))

    def remove(self) -> None:
        """With all below it; it must hold no process."""
        for folder in self.folders():
            remove_tree(folder)


def remove_tree(top: Path) -> None:
    for folder, _, _ in os.walk(top, topdown=False):
        os.rmdir(folder)


def _top_level(name: str) -> Cgroup:
    return Cgroup(f"/{name.replace('-', '_')}.slice" if SYSTEMD_DRIVER else f"/{name}")


ROOT = Cgroup("")
PODS = _top_level("kubepods")
KUBE_RESERVED = _top_level("kube-reserved")
SYSTEM_RESERVED = _top_level("system-reserved")
SYSTEM_SLICE = Cgroup("/system.slice")
USER_SLICE = Cgroup("/user.slice")
INIT_SCOPE = Cgroup("/init.scope")
