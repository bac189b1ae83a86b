"""A node's files in a temporary folder, and the program run against it."""
import json
import os
import subprocess
import tarfile
import tempfile
import unittest
from pathlib import Path
from typing import Any

SHARED = Path(__file__).resolve().parents[3] / "shared"
needs_shared = unittest.skipUnless((SHARED / "topologies").is_dir(), "needs the real captures in ../shared")

TOML = "/etc/coreward/coreward.toml"
KUBELET = "/var/lib/kubelet/config.yaml"
CPU = "/sys/devices/system/cpu"
DEVICES = "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"


def fnv1a(text: str) -> int:
    value = 2166136261
    for byte in text.encode():
        value = (value ^ byte) * 16777619 % 2**32
    return value


def device_checkpoint(nodes: dict[str, int] | None = None, registered: dict[str, list[str]] | None = None) -> str:
    """The container "app" of each pod, by its uid, has one NIC on that node."""
    entries = [{"PodUID": uid, "ContainerName": "app", "ResourceName": "intel.com/vf", "DeviceIDs": {node: [uid]},
                "AllocResp": "c2VjcmV0"} for uid, node in (nodes or {}).items()]
    return json.dumps({"Data": {"PodDeviceEntries": entries or None, "RegisteredDevices": registered}, "Checksum": 1})


class CaptureTest(unittest.TestCase):
    maxDiff = None

    def setUp(self) -> None:
        self.start_afresh()

    def start_afresh(self) -> None:
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def write(self, path: str, text: object) -> Path:
        file = self.root / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{text}\n")
        return file

    def unpack(self, name: str) -> None:
        self.start_afresh()
        with tarfile.open(SHARED / f"topologies/{name}.tar.gz") as archive:
            archive.extractall(self.root)

    def make_machine(self, sockets: int = 2, cores: int = 2, isolated: str = "") -> None:
        """Two adjacent threads a core, a node and an L3 a socket, and 16,384,000 KiB of memory."""
        size = 2 * cores
        self.write(f"{CPU}/online", f"0-{sockets * size - 1}")
        self.write(f"{CPU}/isolated", isolated)
        for socket in range(sockets):
            first = socket * size
            siblings = f"{first}-{first + size - 1}"
            self.write(f"/sys/devices/system/node/node{socket}/cpulist", siblings)
            for cpu in range(first, first + size):
                for name, text in (("topology/thread_siblings_list", f"{cpu & ~1}-{cpu | 1}"),
                                   ("topology/core_siblings_list", siblings), ("topology/physical_package_id", socket),
                                   ("cache/index3/level", 3), ("cache/index3/shared_cpu_list", siblings)):
                    self.write(f"{CPU}/cpu{cpu}/{name}", text)
        self.write("/proc/meminfo", "MemTotal:       16384000 kB")
        self.write("/proc/sys/kernel/pid_max", 4194304)
        self.write("/proc/sys/kernel/threads-max", 127000)

    def configure_kubelet(self, **settings: object) -> Path:
        header = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
        return self.write(KUBELET, json.dumps(header | settings))

    def coreward(self, *arguments: str, expect: int | None = 0) -> subprocess.CompletedProcess[str]:
        result = subprocess.run([os.environ["COREWARD"], "--root", str(self.root), *arguments],
                                capture_output=True, text=True, timeout=120, check=False)
        if expect is not None:
            self.assertEqual(result.returncode, expect, result.stdout + result.stderr)
        return result

    def report(self, *arguments: str, expect: int | None = 0) -> Any:
        return json.loads(self.coreward(*arguments, "-o", "json", expect=expect).stdout)

    def switch_to_snapshot(self) -> str:
        """Returns all of its content."""
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.coreward("snapshot", str(folder / "node.tar.gz"))
        self.start_afresh()
        with tarfile.open(folder / "node.tar.gz") as archive:
            for member in archive:
                self.assertTrue((member.isfile() or member.isdir()) and ".." not in member.name, member.name)
            archive.extractall(self.root)
        return "".join(file.read_text() for file in self.root.rglob("*") if file.is_file())
