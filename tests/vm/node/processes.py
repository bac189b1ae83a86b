"""Real processes, in systemd services or straight in cgroups."""
import os
import signal
import subprocess
from pathlib import Path

from .cgroups import SYSTEM_SLICE, V2, Cgroup
from .commands import systemctl, wait_for, write_file

IDLE = "exec sleep infinity"
UNIT_FOLDER = Path("/run/systemd/system")

_services: list[str] = []
_children: list[subprocess.Popen[bytes]] = []


def allowed_cpus(pid: int) -> str:
    return Path(f"/proc/{pid}/status").read_text().partition("Cpus_allowed_list:")[2].split()[0]


def start_service(name: str, within: Cgroup = SYSTEM_SLICE, script: str = IDLE) -> int:
    """Starts a unit that has a file, as a distribution's would, and returns its first process."""
    write_file(UNIT_FOLDER / name, f"[Service]\nType=exec\nSlice={within.name}\nExecStart=/bin/sh -c '{script}'\n")
    _services.append(name)
    systemctl("start", name)
    members = Cgroup(f"{within.path}/{name}").folder("systemd") / "cgroup.procs"
    return min(map(int, members.read_text().split()))


def start_in(cgroup: Cgroup, script: str = IDLE) -> int:
    """Starts a process as a container runtime would, creating the cgroup. On v1 that includes the cpuset."""
    if cgroup.is_slice:
        pid = start_service(f"workload{len(_services)}.service", cgroup, script)
        if not V2:
            cgroup.create()
            (cgroup.folder("cpuset") / "cgroup.procs").write_text(str(pid))
        return pid
    cgroup.create()
    child = subprocess.Popen(["/bin/sh", "-c", script], start_new_session=True,
                             preexec_fn=lambda: cgroup.add(os.getpid()))
    _children.append(child)
    return child.pid


def _group_is_gone(leader: int) -> bool:
    try:
        os.killpg(leader, 0)
    except ProcessLookupError:
        return True
    return False


def stop_all() -> None:
    """Ends every process that this module started."""
    while _children:
        child = _children.pop()
        os.killpg(child.pid, signal.SIGKILL)
        child.wait(timeout=30)
        wait_for("a killed workload to be reaped", lambda: _group_is_gone(child.pid))
    if _services:
        systemctl("stop", *_services)
    while _services:
        (UNIT_FOLDER / _services.pop()).unlink()
