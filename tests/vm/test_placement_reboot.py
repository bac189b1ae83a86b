"""After a reboot the runtime still lists the old sandboxes, and the pods are placed afresh."""
import os
from pathlib import Path

from node import containerd, coreward, kubelet, pods, service
from node.placement_case import PlacementTest


class Reboot(PlacementTest):
    def setUp(self):
        """Nothing is cleaned up: the second boot has to find what the first left."""

    def test_pods_are_placed_again(self):
        first_boot = os.environ["BOOT"] == "1"
        if first_boot:
            kubelet.configure({})
            coreward.configure(pods={"placement": True})
            pods.add("fast", "3")
        service.start()
        containerd.start()
        self.wait_until_placing()
        kubelet.restart()
        self.assertEqual(pods.logged_cpus("fast", run=0 if first_boot else 1)[0], "2-4")
        service.wait_for_metric('coreward_pool_cpus{pool="exclusive"}', 3)
        if first_boot:
            Path("/run/reboot-requested").touch()
