"""The kernel's work as /proc shows it, read without coreward, and the load that makes it busy."""
import os
import socket
import struct
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from . import processes
from .commands import run, wait_for
from .machine import parse_cpus

WORKQUEUES = Path("/sys/devices/virtual/workqueue/cpumask")
DEFAULT_AFFINITY = Path("/proc/irq/default_smp_affinity")
RPS = Path("/sys/class/net/eth0/queues/rx-0/rps_cpus")
FAR_NIC = "0000:05:01.0"
_KERNEL_THREAD, _BOUND = 0x00200000, 0x04000000


class Interrupt(NamedTuple):
    number: int
    name: str
    counts: dict[int, int]

    @property
    def is_movable(self) -> bool:
        return "-req." not in self.name and self.name not in ("timer", "cascade")

    @property
    def file(self) -> Path:
        return Path(f"/proc/irq/{self.number}/smp_affinity_list")


class KernelThread(NamedTuple):
    pid: int
    name: str
    is_bound: bool


def interrupts() -> list[Interrupt]:
    heading, *rows = (line.split() for line in Path("/proc/interrupts").read_text().splitlines())
    cpus = [int(column[3:]) for column in heading]
    return [Interrupt(int(row[0][:-1]), row[-1], dict(zip(cpus, map(int, row[1:1 + len(cpus)]))))
            for row in rows if row[0][0].isdigit()]


def kernel_threads() -> list[KernelThread]:
    threads = []
    for pid in ("2", *Path("/proc/2/task/2/children").read_text().split()):
        with suppress(OSError):
            name, _, rest = Path(f"/proc/{pid}/stat").read_text().partition("(")[2].rpartition(")")
            flags = int(rest.split()[6])
            if flags & _KERNEL_THREAD:
                threads.append(KernelThread(int(pid), name, bool(flags & _BOUND)))
    return threads


def _cpus_of_mask(file: Path) -> set[int]:
    mask = int(file.read_text().replace(",", ""), 16)
    return {cpu for cpu in range(mask.bit_length()) if mask >> cpu & 1}


def masks() -> dict[str, set[int]]:
    """Of all that can be moved."""
    found = {file.name: _cpus_of_mask(file) for file in (DEFAULT_AFFINITY, WORKQUEUES, RPS)}
    for interrupt in interrupts():
        with suppress(OSError):
            if interrupt.is_movable:
                found[f"IRQ {interrupt.number} {interrupt.name}"] = parse_cpus(interrupt.file.read_text())
    for thread in kernel_threads():
        with suppress(OSError):
            if not thread.is_bound and not thread.name.startswith("irq/"):
                found[f"{thread.name} {thread.pid}"] = os.sched_getaffinity(thread.pid)
    return found


def on(cpus: set[int]) -> dict[str, set[int]]:
    return {name: mask for name, mask in masks().items() if mask & cpus}


def connect_nics() -> None:
    """eth1 goes into a namespace of its own, so that packets between the two really cross the wire."""
    if Path("/run/netns/far").exists():
        return
    run("modprobe", "virtio_net")
    wait_for("both NICs", Path("/sys/class/net/eth1").exists)
    for command in ("netns add far", "link set eth1 netns far", "address add 198.51.100.1/24 dev eth0",
                    "link set eth0 up", "-n far address add 198.51.100.2/24 dev eth1", "-n far link set eth1 up"):
        run("ip", *command.split())


def start_load() -> None:
    """Disk, network and forks, from services of the host."""
    for number in range(2):
        processes.start_service(f"disk{number}.service", script=f"while :; do dd if=/dev/zero of=/var/load{number} "
                                                                "bs=64k count=64 conv=fsync status=none; done")
        processes.start_service(f"forks{number}.service", script="while :; do /bin/true; done")
    processes.start_service("packets.service", script="exec busybox ping -q -i 0.01 -s 1400 198.51.100.2")


def irqbalance_bans() -> set[int] | None:
    """Nothing while it has no socket."""
    for path in Path("/run/irqbalance").glob("*.sock"):
        with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(path))
            connection.sendmsg([b"setup"], [(socket.SOL_SOCKET, socket.SCM_CREDENTIALS,
                                             struct.pack("3i", os.getpid(), 0, 0))])
            mask = int(connection.recv(65536).split()[-1].replace(b",", b""), 16)
            return {cpu for cpu in range(mask.bit_length()) if mask >> cpu & 1}
    return None
