"""What needs an API server: a resize in place, and a refusal in the pod's events."""
import shutil
import unittest

from node import api_server, pods
from node.cgroups import HAS_PARTITIONS, PODS
from node.commands import wait_for
from node.placement_case import PlacementTest

NAMESPACE = "/api/v1/namespaces/default"


def create(name, cpu):
    manifest = pods.manifest(name, cpu)
    manifest["spec"]["nodeName"] = "node"
    api_server.request("POST", f"{NAMESPACE}/pods", manifest)


@unittest.skipUnless(shutil.which("kube-apiserver"), "COREWARD_KUBELET brings no API server; use micromamba")
class WithAnApiServer(PlacementTest):
    def test_a_resize_in_place_and_a_refusal(self):
        self.addCleanup(api_server.stop)
        api_server.start()
        self.start_node()
        self.addCleanup(api_server.request, "DELETE", f"{NAMESPACE}/pods")
        self.wait_until_placing()
        create("web", "100m")
        create("grows", "1")
        web, grows = pods.pid_of("web"), pods.pid_of("grows")
        self.assert_run_on("2", grows)

        for cpu, own, shared in (("3", "2,4-5", "3"), ("2", "4-5", "2-3")):
            resources = {"requests": {"cpu": cpu}, "limits": {"cpu": cpu}}
            api_server.request("PATCH", f"{NAMESPACE}/pods/grows/resize",
                               {"spec": {"containers": [{"name": "app", "resources": resources}]}})

            def is_done():
                status = api_server.request("GET", f"{NAMESPACE}/pods/grows")["status"]
                requests = status.get("containerStatuses", [{}])[0].get("resources", {}).get("requests", {})
                return (requests.get("cpu") == cpu
                        and not any("Resize" in condition["type"] for condition in status["conditions"]))

            wait_for("the resize", is_done, timeout=180, interval=2)
            self.assert_soon_run_on(own, grows)
            self.assert_soon_run_on(shared, web)
            self.assert_no_quota(grows)
            if HAS_PARTITIONS:
                self.assert_soon({PODS: {"cpuset.cpus.exclusive": own},
                                  pods.container_of(grows): {"cpuset.cpus.partition": "root"}})

        create("large", "3")
        wait_for("the refusal among the events",
                 lambda: any("needs 3 exclusive CPUs, and 2 are free" in event["message"]
                             for event in api_server.request("GET", f"{NAMESPACE}/events")["items"]),
                 timeout=180, interval=2)
