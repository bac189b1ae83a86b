"""Taking over a node that is in use."""
from pathlib import Path

from node import coreward, kubelet, pods
from node.cgroups import Cgroup
from node.commands import run, systemctl, write_file
from node.placement_case import PlacementTest

MANAGEMENT = {"target.workload.openshift.io/management": '{"effect": "PreferredDuringScheduling"}'}
PINNING = Path("/etc/kubernetes/openshift-workload-pinning")
UNITS = Path("/run/systemd/system")


class FromOpenShift(PlacementTest):
    def test_its_pinning_file_and_annotation_with_the_daemons_in_the_rendered_slice(self):
        self.addCleanup(PINNING.unlink)
        write_file(PINNING, '{"management": {"cpuset": "2-3"}}')
        kubelet.configure({})
        coreward.configure(None, kube_reserved={"cgroup": "/runtime.slice"},
                           pods={"placement": True, "management_namespaces": ["openshift-*"]})
        for written in run("coreward", "render", "systemd", "--output-dir", str(UNITS)).stdout.split():
            self.addCleanup(Path(written).unlink)
        systemctl("daemon-reload")
        self.start()
        self.start_kubernetes()
        self.wait_until_placing()
        for name in ("kubelet", "containerd"):
            members = Cgroup(f"/runtime.slice/{name}.service").folder("systemd") / "cgroup.procs"
            self.assert_soon_run_on("2-3", *map(int, members.read_text().split()))

        pods.add("operator", "1", namespace="openshift-dns", claims=MANAGEMENT)
        pods.add("guest", claims=MANAGEMENT)
        self.assertEqual((pods.first_cpus("operator"), pods.first_cpus("guest")), ("2-3", "0-1,4-5"))
