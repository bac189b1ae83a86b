"""Taking over a node that is in use."""
from pathlib import Path

from node import coreward, kubelet, pods, service
from node.cgroups import Cgroup
from node.commands import run, systemctl, write_file
from node.placement_case import PlacementTest

MANAGEMENT = {"target.workload.openshift.io/management": '{"effect": "PreferredDuringScheduling"}'}
PINNING = Path("/etc/kubernetes/openshift-workload-pinning")
UNITS = Path("/run/systemd/system")


class FromTheStaticPolicy(PlacementTest):
    def test_running_containers_keep_their_exclusive_cpus(self):
        kubelet.configure({"cpuManagerPolicy": "static", "reservedSystemCPUs": "0-1,6-7"})
        self.start_kubernetes()
        for name, cpu, cpus in (("gone", "1", "2"), ("fast", "2", "4-5"), ("web", "100m", "0-1,3,6-7")):
            pods.add(name, cpu)
            self.assertEqual(pods.first_cpus(name), cpus)
        # A fresh pick for "fast" would now be 2-3.
        pods.remove("gone")
        fast, web = pods.pid_of("fast"), pods.pid_of("web")

        coreward.configure(pods={"placement": True})
        self.start()
        kubelet.use_rendered_drop_in()
        self.assertFalse(coreward.status()["containers"])
        kubelet.stop()
        kubelet.CPU_STATE.unlink()
        kubelet.restart()
        self.wait_until_placing()
        self.assert_soon_run_on("2-3", web)
        self.assert_run_on("4-5", fast)

        pods.add("new", "1")
        self.assertEqual(pods.first_cpus("new"), "2")
        self.assertEqual((pods.pid_of("fast"), pods.pid_of("web")), (fast, web))
        self.assert_run_on("4-5", fast)
        self.assert_no_quota(fast)
        self.assertEqual(service.metrics()["coreward_unplaced_starts_total"], 0)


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
