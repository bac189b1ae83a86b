"""The base class for tests of placement, beside a real kubelet and containerd."""
from collections.abc import Mapping

from . import coreward, kubelet, pods, service
from .commands import wait_for
from .service_case import ServiceTest


class PlacementTest(ServiceTest):
    def start_node(self, reserved: str = "0-1", kubelet_settings: Mapping[str, object] | None = None) -> None:
        kubelet.configure(kubelet_settings or {})
        coreward.configure(reserved, pods={"placement": True})
        self.start()
        self.start_kubernetes()

    def wait_until_placing(self) -> None:
        wait_for("the plugin to connect", lambda: "placing containers" in service.show("StatusText"), interval=0.3)

    def assert_no_quota(self, pid: int) -> None:
        wait_for("the quotas to be lifted", lambda: pods.quotas(pid) == (False, False), timeout=20)
