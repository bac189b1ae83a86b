"""Captures that are larger than any machine at hand."""
import json
import os
from pathlib import Path

CPU = "sys/devices/system/cpu"


class Tree:
    """Files with the same text are links to one, which keeps a large tree small."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.known: dict[str, str] = {}

    def write(self, path: str, content: object) -> None:
        file, text = f"{self.root}/{path}", f"{content}\n"
        os.makedirs(os.path.dirname(file), exist_ok=True)
        try:
            os.link(self.known[text], file)
        except (KeyError, OSError):
            Path(file).write_text(text)
            self.known[text] = file


def count(cpus: str) -> int:
    ranges = [part.split("-") for part in cpus.split(",") if part]
    return sum(int(ends[-1]) - int(ends[0]) + 1 for ends in ranges)


def make_machine(root: Path, cpus: int) -> None:
    """Two threads a core and up to 128 a socket, each set as both a list and a mask. The first core is reserved."""
    tree = Tree(root)
    socket_size = min(128, cpus // 2)

    def write_set(as_list: str, as_mask: str, cpu: int, size: int) -> None:
        first = cpu - cpu % size
        digits = f"{((1 << size) - 1) << first:0{cpus // 4}x}"
        tree.write(as_list, f"{first}-{first + size - 1}")
        tree.write(as_mask, ",".join(digits[at:at + 8] for at in range(0, len(digits), 8)))

    for name in ("online", "possible", "present"):
        tree.write(f"{CPU}/{name}", f"0-{cpus - 1}")
    tree.write(f"{CPU}/kernel_max", 8191)
    tree.write("proc/cpuinfo", "".join(f"processor\t: {cpu}\nvendor_id\t: GenuineIntel\n\n" for cpu in range(cpus)))
    tree.write("proc/meminfo", "MemTotal: 16384000 kB")
    tree.write("proc/sys/kernel/pid_max", 4194304)
    tree.write("etc/coreward/coreward.toml", 'cpus.reserved = "0-1"')
    for cpu in range(cpus):
        top, cache = f"{CPU}/cpu{cpu}/topology", f"{CPU}/cpu{cpu}/cache/index0"
        write_set(f"{top}/thread_siblings_list", f"{top}/thread_siblings", cpu, 2)
        write_set(f"{top}/core_siblings_list", f"{top}/core_siblings", cpu, socket_size)
        write_set(f"{cache}/shared_cpu_list", f"{cache}/shared_cpu_map", cpu, socket_size)
        for name, value in ((f"{top}/core_id", cpu % socket_size // 2), (f"{cache}/level", 3),
                            (f"{top}/physical_package_id", cpu // socket_size), (f"{cache}/type", "Unified"),
                            (f"{cache}/id", cpu // socket_size), (f"{cache}/size", "32768K")):
            tree.write(name, value)
        if cpu % socket_size == 0:
            node = f"sys/devices/system/node/node{cpu // socket_size}"
            write_set(f"{node}/cpulist", f"{node}/cpumap", cpu, socket_size)


def make_busy_node(root: Path, pods: int, threads_each: int) -> None:
    """The worst case for `doctor`: every thread may run on an exclusive CPU, and so is looked at closely."""
    make_machine(root, 64)
    tree = Tree(root)
    (root / "etc/coreward/coreward.toml").unlink()
    tree.write("var/lib/kubelet/config.yaml", json.dumps({
        "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "cgroupDriver": "cgroupfs",
        "cpuManagerPolicy": "static", "reservedSystemCPUs": "0-1"}))
    tree.write("var/lib/kubelet/cpu_manager_state",
               '{"policyName":"static","defaultCpuSet":"0-61","entries":{"0":{"app":"62-63"}}}')
    tree.write("sys/fs/cgroup/cgroup.controllers", "cpuset cpu memory pids")
    stat = f"1 (app) S{' 0' * 16} {threads_each}{' 0' * 32}"
    status = "Name:\tapp\n" + "Filler:\t0000000000000000\n" * 50 + "Cpus_allowed_list:\t0-63"
    for pod in range(pods):
        cgroup = f"/kubepods{'/burstable' if pod else ''}/pod{pod}/{pod:064}"
        tree.write(f"var/log/pods/default_p{pod}_{pod}/app/0.log", "")
        tree.write(f"var/log/containers/p{pod}_default_app-{pod:064}.log", "")
        tree.write(f"sys/fs/cgroup{cgroup}/cpuset.cpus", "0-63" if pod else "62-63")
        pid = 1 + pod * threads_each
        tree.write(f"proc/{pid}/cgroup", f"0::{cgroup}")
        for folder in (f"proc/{pid}", *(f"proc/{pid}/task/{pid + thread}" for thread in range(threads_each))):
            tree.write(f"{folder}/stat", stat)
            tree.write(f"{folder}/status", status)


def make_quiet_node(root: Path, interrupts: int) -> None:
    """A node of 64 CPUs, on whose two exclusive ones every interrupt may fire."""
    make_busy_node(root, 1, threads_each=1)
    tree = Tree(root)
    tree.write("etc/coreward/coreward.toml", "quiet.enable = true")
    rows = (f"{irq}: {' 0' * 64} PCI-MSI {irq}-edge ice-eth0-TxRx-{irq}" for irq in range(interrupts))
    tree.write("proc/interrupts", "\n".join([" ".join(f"CPU{cpu}" for cpu in range(64)), *rows]))
    for irq in range(interrupts):
        for name, value in (("smp_affinity_list", "0-63"), ("effective_affinity_list", irq % 64), ("node", irq % 2)):
            tree.write(f"proc/irq/{irq}/{name}", value)
