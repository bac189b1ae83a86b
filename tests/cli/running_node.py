"""A capture of a node at work: cgroups, processes, pods and interrupts, as a kubeadm node has them."""
import json
import re
import shutil
from collections.abc import Mapping

from capture import TOML, CaptureTest, fnv1a

CGROUPS = "/sys/fs/cgroup"
CPU_STATE = "/var/lib/kubelet/cpu_manager_state"
PODS = "/kubepods.slice"
KERNEL_THREAD = 0x00200000
BOUND = 0x04000000
CONTROLLERS = "cpuset cpu memory pids"


def weight(milli: int) -> int:
    return 1 + (milli * 1024 // 1000 - 2) * 9999 // 262142


def stat_line(pid: int, name: str, last_cpu: int = 0, flags: int = 0, threads: int = 1, policy: int = 0) -> str:
    fields = ["S", *["0"] * 49]
    for position, value in {6: flags, 11: 5, 17: threads, 19: 100, 25: 140737488, 36: last_cpu, 38: policy}.items():
        fields[position] = str(value)
    return f"{pid} ({name}) {' '.join(fields)}"


class RunningNode(CaptureTest):
    def setUp(self) -> None:
        super().setUp()
        self.make_machine()
        self.kubelet()
        self.write("/etc/containerd/config.toml", 'version = 2\n[plugins."io.containerd.grpc.v1.cri".containerd'
                                                  ".runtimes.runc.options]\nSystemdCgroup = true")
        self.write(CPU_STATE, '{"policyName":"none","defaultCpuSet":"","checksum":1353318690}')
        (self.root / "run/systemd/transient").mkdir(parents=True)
        for path in ("", "/system.slice", PODS, f"{PODS}/kubepods-burstable.slice"):
            self.cgroup(path)
        self.cgroup(PODS, {"cpu.weight": weight(8000), "memory.max": 16777216000, "pids.max": 120650,
                           "memory.current": 1 << 30, "pids.current": 100})
        self.write("/proc/interrupts", " ".join(f"CPU{cpu}" for cpu in range(8)))
        self.process(1, "systemd", "/init.scope")
        self.process(500, "containerd", "/system.slice/containerd.service")
        self.process(600, "kubelet", "/system.slice/kubelet.service")
        self.next_pid = 1000

    def kubelet(self, **settings: object) -> None:
        settings.setdefault("cgroupDriver", "systemd")
        self.configure_kubelet(**settings)

    def use_static_policy(self, shared: str, entries: Mapping[str, object], **settings: object) -> None:
        """With 0-1 reserved. The kubelet takes a state file that has no checksum."""
        static: dict[str, object] = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0-1"}
        self.kubelet(**static | settings)
        self.cgroup(PODS, {"cpu.weight": weight(6000)})
        self.write(CPU_STATE, json.dumps({"policyName": "static", "defaultCpuSet": shared, "entries": entries}))

    def use_placement(self, held: Mapping[str, str], settings: str = "", **fields: object) -> None:
        """With 0-1 reserved, and a running pod for each entry of `held`, on those CPUs."""
        self.kubelet(reservedSystemCPUs="0-1")
        self.write(TOML, f"pods.placement = true\n{settings}")
        self.process(50, "coreward", "/system.slice/coreward.service")
        pods, containers = [], {}
        for name, cpus in held.items():
            first, last = map(int, cpus.split("-"))
            run = {"name": "app", "milli": (last - first + 1) * 1000, "cpus": cpus}
            cgroup = self.pod(name, (last - first + 1) * 1000, {"app": cpus})["app"]
            containers[f"{self.next_pid:064}"] = {"path": cgroup}
            pods.append({"uid": f"uid-{name}", "namespace": "default", "name": name, "guaranteed": True, "held": cpus,
                         "infrastructure": False, "milli": run["milli"], "peak": last - first + 1, "last_runs": [run],
                         "running": [run | {"id": f"{self.next_pid:064}", "nodes": ""}]})
        marks = [{"uid": f"uid-{name}", "labels": {"app": name}, "management": False} for name in held]
        state = {"pid": 50, "inactive": "", "reserved": "0-1", "shared_pool": "2-7", "unplaced": 0, "refused": 0,
                 "pods": pods, "sandboxes": {}, "containers": containers, "marks": marks, **fields}
        text = json.dumps(state, sort_keys=True, separators=(",", ":"))
        self.write("/run/coreward/placement.json", json.dumps({"version": 2, "checksum": fnv1a(text), "state": state}))

    def cgroup(self, path: str, files: Mapping[str, object] | None = None) -> None:
        defaults: dict[str, object] = {"cgroup.controllers": CONTROLLERS, "cpu.pressure": "some avg10=0.00 avg60=0.00"}
        for name, text in {**defaults, **(files or {})}.items():
            self.write(f"{CGROUPS}{path}/{name}", text)

    def use_cgroup_v1(self, *paths: str) -> None:
        shutil.rmtree(self.root / CGROUPS[1:])
        names = ("cpu", "cpuset", "memory", "pids", "systemd")
        self.write("/proc/self/mountinfo", "\n".join(
            f"30 25 0:26 / {CGROUPS}/{name} rw - cgroup cgroup rw,{name.replace('systemd', 'name=systemd')}"
            for name in names))
        for name in names:
            for path in paths:
                (self.root / f"{CGROUPS[1:]}/{name}{path}").mkdir(parents=True)

    def process(self, pid: int, name: str, cgroup: str, cpus: str = "0-7", **stat: int) -> None:
        self.write(f"/proc/{pid}/stat", stat_line(pid, name, **stat))
        self.write(f"/proc/{pid}/status", f"Name:\t{name}\nUid:\t0\t0\t0\t0\nCpus_allowed_list:\t{cpus}")
        self.write(f"/proc/{pid}/cgroup", f"0::{cgroup}")

    def pod(self, name: str, milli: int, containers: Mapping[str, str], guaranteed: bool = True) -> dict[str, str]:
        """Its uid is "uid-NAME". Returns the cgroup of each container, and of the pod as ""."""
        above = f"{PODS}/kubepods" if guaranteed else f"{PODS}/kubepods-burstable.slice/kubepods-burstable"
        cgroups = {"": f"{above}-poduid_{name}.slice"}
        self.cgroup(cgroups[""], {"cpu.weight": weight(milli)})
        self.write(f"/var/log/pods/default_{name}_uid-{name}/app/0.log", "what the pod printed")
        for container, cpus in containers.items():
            self.next_pid += 1
            self.write(f"/var/log/containers/{name}_default_{container}-{self.next_pid:064}.log", "what it printed")
            cgroups[container] = f"{cgroups['']}/cri-containerd-{self.next_pid:064}.scope"
            self.cgroup(cgroups[container], {"cpuset.cpus": cpus, "cgroup.procs": self.next_pid})
            self.process(self.next_pid, container, cgroups[container], cpus, last_cpu=int(re.split("[-,]", cpus)[0]))
        return cgroups

    def interrupt(self, number: int, device: str, cpus: str, fired_on: int) -> None:
        counts = " ".join("9" if cpu == fired_on else "0" for cpu in range(8))
        table = (self.root / "proc/interrupts").read_text()
        self.write("/proc/interrupts", f"{table} {number}: {counts} PCI-MSI 1-edge {device}")
        self.write(f"/proc/irq/{number}/smp_affinity_list", cpus)
