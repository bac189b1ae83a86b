"""What the kubelet and containerd tell a plugin in a misleading way, or not at all."""
import json
from pathlib import Path

from node import kubelet, pods, service
from node.commands import systemctl, wait_for, write_file
from node.placement_case import PlacementTest


class BesideContainerd(PlacementTest):
    def test_pod_level_cpus_are_held_once_and_freed_after_a_restart_of_containerd(self):
        self.start_node()
        self.wait_until_placing()
        pod = pods.manifest("router", "2")
        own = pod["spec"]["containers"][0]
        pod["spec"]["containers"].insert(0, own | {"name": "logger", "resources": {},
                                                   "env": [{"name": "WHO", "value": "logger/app"}]})
        amounts = {"cpu": "3", "memory": "96Mi"}
        pod["spec"]["resources"] = {"requests": amounts, "limits": amounts}
        write_file(kubelet.MANIFESTS / "router.json", json.dumps(pod))
        pods.add("web")
        self.assertEqual(pods.first_cpus("router"), "2-3")
        web = pods.pid_of("web")
        self.assert_soon_run_on("4-5", web, pods.pid_of("logger"))
        service.wait_for_metric('coreward_pool_cpus{pool="exclusive"}', 2)

        def connections():
            return sum(entry["MESSAGE"].startswith("placing containers for") for entry in service.journal())

        systemctl("restart", "containerd")
        wait_for("the plugin to connect again", lambda: connections() == 2, interval=1)
        ending = Path(f"/proc/{pods.pid_of('router')}")
        pods.remove("router")
        wait_for("the kubelet to end it", lambda: not ending.exists(), timeout=120, interval=0.3)
        self.assert_soon_run_on("2-5", web)
