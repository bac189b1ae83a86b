"""Real containers run where the rules say, by what they read in /proc/self/status."""
import ctypes
import os
import signal
from contextlib import contextmanager, nullcontext
from pathlib import Path

from node import coreward, kubelet, machine, pods, service
from node.cgroups import CPUS, DRIVER, PODS, SYSTEM_SLICE, WEIGHT
from node.commands import run, systemctl, wait_for, write_file
from node.placement_case import PlacementTest


@contextmanager
def systemd_stopped():
    """PID 1 ignores SIGSTOP, but not a debugger."""
    attach, detach, ptrace = 16, 17, ctypes.CDLL(None).ptrace
    assert ptrace(attach, 1, None, None) == 0
    os.waitpid(1, 0x40000000)  # __WALL
    try:
        yield
    finally:
        assert ptrace(detach, 1, None, None) == 0


class Placement(PlacementTest):
    def assert_an_offline_cpu_is_replaced(self, exclusive, shared):
        self.addCleanup(machine.set_online, 3, True)
        machine.set_online(3, False)
        self.assert_soon_run_on("2,4", exclusive)
        self.assert_soon_run_on("5", shared)
        machine.set_online(3, True)
        self.assert_soon_run_on("3,5", shared)
        self.assert_run_on("2,4", exclusive)

    def assert_drift_is_shown_and_repaired(self, pid, cpus):
        """The change is made in the cgroup that the process is in, which under crun is not the container's scope."""
        wait_for("the service to settle", lambda: run("coreward", "status", expect=None).returncode == 0)
        with service.kept_from_writing():
            pods.cgroup_of(pid).write(CPUS, "5")
            self.assertIn((cpus, "5"), coreward.files_in_state(coreward.status(expect=1), "drift").values())
        systemctl("reload", "coreward")
        self.assert_soon_run_on(cpus, pid)

    def assert_a_container_is_placed_while_the_worker_waits(self):
        """Under the systemd driver the runtime itself needs systemd, so there only the lock is held."""
        process = service.pid()
        with service.kept_from_writing(), systemd_stopped() if DRIVER == "cgroupfs" else nullcontext():
            os.kill(process, signal.SIGHUP)
            pods.add("rest", "5")
            self.assertEqual(pods.first_cpus("rest"), "1,4-7")
        self.assert_no_quota(pods.pid_of("rest"))
        self.assertEqual(coreward.report("status", expect=None)["placement"]["unplaced_starts"], 0)

    def test_each_pool_and_a_node_filled_exactly(self):
        write_file(machine.IGNORE_ISOLCPUS, "")
        self.start_node("0", {"reservedSystemCPUs": "0"})
        self.wait_until_placing()
        pods.add("dns", "2", namespace="kube-system")
        pods.add("web")
        self.assertEqual((pods.first_cpus("dns"), pods.first_cpus("web")), ("0", "1-7"))
        web = pods.pid_of("web")

        pods.add("leak", "2", init_cpu="1", look_at=web)
        self.assertEqual(pods.logged_cpus("leak", "init", lines=2), ["1", "2-7"])
        self.assertEqual(pods.logged_cpus("leak", lines=2), ["2-3", "1,4-7"])
        leak = pods.pid_of("leak")
        self.assertEqual((pods.quotas(leak), pods.quotas(web)), ((False, False), (True, True)))
        self.assert_run_on("0", *pods.pause_pids())
        checked = coreward.status()
        self.assertEqual({entry["pod"]: (entry["pool"], entry["cpus"]) for entry in checked["containers"]},
                         {"dns-node": ("reserved", "0"), "web-node": ("shared", "1,4-7"),
                          "leak-node": ("exclusive", "2-3")})
        self.assertEqual((checked["placement"]["infrastructure_milli"], checked["placement"]["reserved_milli"]),
                         (2000, 1000))
        self.assertEqual(service.metrics()['coreward_containers{pool="exclusive"}'], 1)

        systemctl("daemon-reload")
        os.kill(leak, signal.SIGKILL)
        self.assertEqual(pods.logged_cpus("leak", run=1)[0], "2-3")
        self.assert_no_quota(pods.pid_of("leak"))

        # The scheduler counts 2 of 7 CPUs for "leak". The static policy would hold 3, and refuse the last pod.
        pods.remove("dns")
        pods.remove("web")
        wait_for("the kubelet to let them go", lambda: set(kubelet.pod_reasons()) == {"leak-node"}, interval=0.5)
        self.assert_a_container_is_placed_while_the_worker_waits()

    def test_freed_cpus_reach_the_shared_containers_and_placement_can_end(self):
        self.start_node()
        self.wait_until_placing()
        self.assert_soon({PODS: {CPUS: "0-5"}, SYSTEM_SLICE: {WEIGHT: PODS.read(WEIGHT)}})
        pods.add("shared")
        pods.add("all", "4")
        self.assertEqual(pods.first_cpus("all"), "2-5")
        shared = pods.pid_of("shared")
        self.assert_soon_run_on("0-1", shared)
        self.assertIn("shared-pool-empty", [warning["id"] for warning in coreward.status()["warnings"]])
        ending = Path(f"/proc/{pods.pid_of('all')}")
        pods.remove("all")
        wait_for("the kubelet to end it", lambda: not ending.exists(), timeout=120, interval=0.3)
        self.assert_soon_run_on("2-5", shared)

        pods.add("half", "2", look_at=shared)
        self.assertEqual(pods.logged_cpus("half", lines=2), ["2-3", "4-5"])
        half = pods.pid_of("half")
        self.assert_run_on("4-5", shared)
        self.assert_an_offline_cpu_is_replaced(half, shared)
        self.assert_drift_is_shown_and_repaired(shared, "3,5")
        service.stop()
        coreward.revert()
        self.assert_run_on(machine.ALL_CPUS, shared, half, *pods.pause_pids())
        self.assertEqual(pods.quotas(half), (True, True))
