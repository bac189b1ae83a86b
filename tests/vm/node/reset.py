"""Returns the guest to how it booted. It does not rely on `revert`, so that one failure does not cause others."""
import shutil
from contextlib import suppress
from pathlib import Path

from . import coreward, kubelet, pods, processes
from .cgroups import HIERARCHIES, INIT_SCOPE, ROOT, SYSTEM_SLICE, USER_SLICE, V2, Cgroup, remove_tree
from .commands import systemctl
from .machine import IGNORE_ISOLCPUS

_PERMANENT = {SYSTEM_SLICE, INIT_SCOPE, Cgroup("/job.slice")}


def _dissolve_v1_cpusets() -> None:
    top = ROOT.folder("cpuset")
    for members in top.glob("*/**/cgroup.procs"):
        for pid in members.read_text().split():
            with suppress(ProcessLookupError):
                (top / "cgroup.procs").write_text(pid)
    for folder in top.iterdir():
        remove_tree(folder)


def _added_cgroups() -> set[Cgroup]:
    return {Cgroup(f"/{path.name}") for top in HIERARCHIES for path in top.iterdir() if path.is_dir()} - _PERMANENT


def reset_node() -> None:
    processes.stop_all()
    for file in (coreward.CONFIG, coreward.MIGRATION_CONFIG, kubelet.CONFIG, kubelet.FLAGS, kubelet.CPU_STATE,
                 IGNORE_ISOLCPUS, *kubelet.DROP_INS.glob("*")):
        file.unlink(missing_ok=True)
    pods.forget_logs()
    if not V2:
        _dissolve_v1_cpusets()
    added = _added_cgroups()
    systemctl("stop", *{cgroup.name for cgroup in added | {USER_SLICE} if cgroup.is_slice})
    for cgroup in added:
        cgroup.remove()
    for folder in (coreward.STATE, coreward.LASTING_STATE, coreward.DROP_INS,
                   Path("/run/systemd/transient/init.scope.d")):
        with suppress(FileNotFoundError):
            shutil.rmtree(folder)
    systemctl("daemon-reload")
    if V2:
        for cgroup in (SYSTEM_SLICE, ROOT):
            cgroup.write("cgroup.subtree_control", "-cpuset -hugetlb")
