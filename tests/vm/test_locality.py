"""Devices, refusals, moves and PodResources. No CPU is isolated; node 0 has CPUs 0-3, and node 1 has 4-7."""
import json
import os
from pathlib import Path

import kubelet_apis
from node import coreward, kubelet, pods, service
from node.commands import run, systemctl, wait_for, write_file
from node.placement_case import PlacementTest

NIC = "example.com/nic"
CHECKPOINT = Path("/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint")
SOCKET = "/run/coreward/pod-resources/kubelet.sock"


def findings(wanted):
    return [one["message"] for one in coreward.report("doctor", expect=None)["findings"] if one["id"] == wanted]


def moves(report, key="moves"):
    return [(move["pod"], move["from"], move["to"]) for move in report[key]]


class DeviceTest(PlacementTest):
    def offer_devices(self, count):
        CHECKPOINT.unlink(missing_ok=True)
        plugin = kubelet_apis.DevicePlugin(NIC, {f"vf{number}": 1 for number in range(count)})
        self.addCleanup(plugin.stop)
        wait_for("the kubelet to list them", lambda: CHECKPOINT.exists() and NIC in CHECKPOINT.read_text())


class Locality(DeviceTest):
    def test_a_container_runs_beside_its_device_or_is_seen_to_be_refused(self):
        self.start_node()
        self.wait_until_placing()
        self.offer_devices(4)
        for name, cpu, cpus in (("first", "2", "4-5"), ("second", "2", "6-7"), ("away", "1", "2")):
            pods.add(name, cpu, resources={NIC: "1"})
            self.assertEqual(pods.first_cpus(name), cpus)
        pods.pid_of("away")
        self.assertEqual(findings("away-from-device"),
                         ["default/away-node/app runs on CPU 2, away from its devices on NUMA node 1"])

        coreward.configure(pods={"placement": True, "align": "required"})
        systemctl("reload", "coreward")
        pods.add("strict", "1", resources={NIC: "1"})
        (refused,) = wait_for("the refusal", lambda: coreward.report("status", expect=None)["refused"], timeout=120)
        self.assertEqual((refused["pod"], refused["container"], refused["reason"]),
                         ("strict-node", "app", "TopologyAffinityError"))
        self.assertIn("node 0: 1 (3), node 1: 0; free 1 more CPU on NUMA node 1", refused["message"])
        self.assertIn(refused["message"], findings("container-refused")[0])
        self.assertEqual(coreward.report("explain", "default/strict-node")["refused"][0]["message"], refused["message"])
        pods.remove("first")
        self.assertEqual(pods.first_cpus("strict"), "4")
        wait_for("the refusal to go", lambda: not coreward.report("status", expect=None)["refused"])

        write_file(Path("/run/many.json"), json.dumps(pods.manifest("many", resources={NIC: "999"})))
        self.assertIn("the node has 4", coreward.report("simulate", "/run/many.json", expect=1)["pods"][0]["error"])

    def test_topology_shows_the_nics_and_the_huge_pages_on_their_nodes(self):
        run("modprobe", "virtio_net")
        pages = Path("/sys/devices/system/node/node1/hugepages/hugepages-2048kB/nr_hugepages")
        self.addCleanup(pages.write_text, "0")
        pages.write_text("3")
        topology = coreward.report("topology")
        nics = [device for device in topology["devices"] if device["kind"] == "network"]
        self.assertEqual([(nic["names"], nic["node"]) for nic in nics][1:], [(["eth1"], 1)])
        self.assertEqual([node["huge_pages"] for node in topology["nodes"]],
                         [[{"page_bytes": 2 << 20, "pages": count}] for count in (0, 3)])


class Moves(PlacementTest):
    def test_a_move_is_shown_before_and_logged_after_or_waits_for_its_container(self):
        self.start_node()
        self.wait_until_placing()
        pods.add("fast", "2")
        fast = pods.pid_of("fast")
        self.assert_run_on("2-3", fast)
        write_file(Path("/run/new.toml"), 'cpus.reserved = "2-3"\npods = {placement = true, keep_exclusive = false}')
        self.assertEqual(moves(coreward.apply("--dry-run", "--config", "/run/new.toml")), [("fast-node", "2-3", "0-1")])
        coreward.configure("2-3", pods={"placement": True, "keep_exclusive": False})
        self.assert_soon_run_on("0-1", fast)
        wait_for("the move in the journal", lambda: any(
            entry["MESSAGE"] == "default/fast-node/app moves from CPUs 2-3 to 0-1" for entry in service.journal()))

        coreward.configure("0-1,4-5", pods={"placement": True})
        wait_for("the change to wait", lambda: "waits for default/fast-node/app" in service.show("StatusText"))
        status = coreward.status()
        self.assertEqual(status["pools"]["reserved"], "2-3")
        self.assertEqual(moves(status, "waiting"), [("fast-node", "0-1", "2-3")])
        # It would get 4-5, if those were not about to be reserved.
        pods.add("later", "2")
        self.assertEqual(pods.first_cpus("later"), "6-7")
        service.stop()
        service.start()
        self.wait_until_placing()
        self.assert_run_on("0-1", fast)
        self.assert_run_on("2-3", service.pid())
        pods.remove("fast")
        self.assert_soon_run_on("0-1,4-5", service.pid())
        self.assert_run_on("6-7", pods.pid_of("later"))
        self.assertEqual(coreward.report("status", expect=None)["waiting"], [])

        service.stop()
        reverted = run("coreward", "revert").stdout
        self.assertIn("default/later-node/app\n", reverted)
        self.assertNotIn("kubepods-pod", reverted)
        self.assertFalse(service.METRICS.exists())


class PodResources(DeviceTest):
    def answers_for_the_same_pods(self):
        self.offer_devices(1)
        pods.add("web", "100m")
        pods.add("fast", "2")
        for name in ("web", "fast"):
            pods.pid_of(name)
        pods.add("packets", "3", resources={NIC: "1"})
        pods.pid_of("packets")
        return [kubelet_apis.pod_resources(socket, "packets-node") for socket in (kubelet_apis.KUBELET_SOCKET, SOCKET)]

    def test_the_answers_equal_those_of_the_static_policy(self):
        kubelet.configure({"cpuManagerPolicy": "static", "reservedSystemCPUs": "0-1"})
        coreward.configure(pod_resources={"socket": SOCKET})
        self.start()
        service.install("coreward-isolcpus")
        self.addCleanup(systemctl, "stop", "coreward-isolcpus")
        systemctl("start", "coreward-isolcpus")
        self.start_kubernetes()
        static, relayed = self.answers_for_the_same_pods()
        self.assertEqual((static["list"]["default/fast-node/app"][3], static["allocatable"][2]),
                         ([2, 3], [2, 3, 4, 5, 6, 7]))
        self.assertIn(NIC.encode(), static["get"]["default/packets-node/app"][2][0])
        self.assertEqual(relayed, static)
        self.assertEqual(os.stat(SOCKET).st_mode & 0o077, 0)

        pods.remove_all()
        coreward.report("migrate", "--to", "placement")
        blind, placed = self.answers_for_the_same_pods()
        self.assertNotIn(2, blind["allocatable"])
        self.assertEqual(placed, static)

        coreward.configure(pod_resources={"socket": kubelet_apis.KUBELET_SOCKET})
        wait_for("a refusal", lambda: "the kubelet's own socket" in systemctl(
            "show", "--value", "--property=StatusText", "coreward-isolcpus"))
        self.assertEqual(kubelet_apis.pod_resources(kubelet_apis.KUBELET_SOCKET, "packets-node"), blind)
