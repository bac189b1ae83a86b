"""A real kubelet starts on what `render kubelet` prints."""
import shutil

from node import coreward, kubelet, machine, pods
from node.case import NodeTest
from node.commands import run, wait_for, write_file

STATIC = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0-1",
          "cpuManagerPolicyOptions": {"full-pcpus-only": "true"}}
MEMORY_MANAGER = {"memoryManagerPolicy": "Static", "kubeReserved": {"memory": "100Mi"},
                  "reservedMemory": [{"numaNode": 0, "limits": {"memory": "200Mi"}}]}


class Rendered(NodeTest):
    def start_on_it(self, settings, reserved="0-1", **tables):
        kubelet.configure(settings)
        coreward.configure(reserved, **tables)
        self.addCleanup(kubelet.CONFIG.with_name("memory_manager_state").unlink, missing_ok=True)
        self.addCleanup(shutil.rmtree, kubelet.DROP_INS, ignore_errors=True)
        kubelet.use_rendered_drop_in()
        self.start_kubernetes()
        self.assertTrue(kubelet.is_healthy())
        self.assertNotIn("differs-from-kubelet", run("coreward", "plan").stderr)

    def test_from_the_static_policy_and_under_the_memory_manager(self):
        self.start_on_it(STATIC | MEMORY_MANAGER, system_reserved={"memory": "256Mi"}, pods={"placement": True})
        pods.add("admitted")
        self.assertTrue(pods.first_cpus("admitted"))
        self.assertEqual([finding for finding in coreward.report("doctor", expect=None)["findings"]
                          if "memory-m" in finding["id"]], [])

    def test_the_pod_that_it_names_is_the_one_that_the_kubelet_rejects_and_init_leaves_room(self):
        self.addCleanup(shutil.rmtree, kubelet.DROP_INS, ignore_errors=True)
        write_file(machine.IGNORE_ISOLCPUS, "")
        kubelet.configure({})
        self.start_kubernetes()
        pods.add("large", "6500m")
        large = pods.pid_of("large")
        coreward.configure()
        self.assertIn("would reject default/large-node", run("coreward", "render", "kubelet", expect=1).stderr)
        forced = run("coreward", "render", "kubelet", "--force").stdout

        write_file(coreward.CONFIG, run("coreward", "init").stdout)
        kubelet.use_rendered_drop_in()
        kubelet.restart()
        self.assertEqual(coreward.report("plan")["allocatable"]["cpu_milli"], 7000)
        wait_for("its admission", lambda: "large-node" in kubelet.pod_reasons())
        self.assertEqual((kubelet.pod_reasons(), pods.pid_of("large")), ({"large-node": None}, large))

        write_file(kubelet.DROP_INS / "50-coreward.conf", forced)
        kubelet.restart()
        wait_for("its rejection", lambda: kubelet.pod_reasons().get("large-node"), interval=1)

    def test_with_a_reserved_cpu_offline(self):
        self.addCleanup(machine.set_online, 1, True)
        machine.set_online(1, False)
        self.start_on_it({})

    def test_without_qos_cgroups(self):
        self.start_on_it({"cgroupsPerQOS": False, "enforceNodeAllocatable": []})
