"""coreward agrees with a real kubelet, and prepares a node on which it starts."""
import time

from node import containerd, coreward, example, kubelet, pods
from node.case import NodeAssertions, NodeTest
from node.cgroups import (CPUS, KUBE_RESERVED, KUBELET_CONTROLLERS, MEMORY, PIDS, PODS, ROOT, SYSTEM_RESERVED,
                          SYSTEMD_DRIVER, V2, WEIGHT, weight_of)
from node.commands import systemctl, wait_for
from node.machine import ALL_CPUS, MIB
from node.reset import reset_node


def wait_for_the_pods_cgroup() -> None:
    """The kubelet writes it in the background; with policy none, that write widens the cpuset from 1.32 on."""
    if kubelet.is_oldest():
        time.sleep(5)
        return
    wait_for("the kubelet to write the pods cgroup", lambda: PODS.read(CPUS) == ALL_CPUS)


def restart_kubelet() -> None:
    kubelet.restart()
    wait_for_the_pods_cgroup()


class AfterApply(NodeAssertions):
    """One kubelet serves all these tests, since a start takes long. Its name sorts first, to get the fresh boot."""

    @classmethod
    def setUpClass(cls):
        if any(cgroup.exists() for cgroup in example.LIMITS):
            raise AssertionError("the kubelet's cgroups exist before apply")
        cls.addClassCleanup(reset_node)
        kubelet.configure(example.KUBELET_SETTINGS)
        coreward.configure()
        coreward.apply()
        cls.addClassCleanup(containerd.stop)
        containerd.start()
        cls.addClassCleanup(kubelet.stop)
        restart_kubelet()

    def test_a_change_to_the_kubelets_file_is_pending_until_it_restarts(self):
        coreward.apply()
        self.assertEqual(coreward.status()["kubelet"]["pending"], False)
        self.addCleanup(restart_kubelet)
        self.addCleanup(kubelet.configure, example.KUBELET_SETTINGS)
        kubelet.configure(example.KUBELET_SETTINGS | {"kubeReserved": {"cpu": "500m", "memory": "200Mi", "pid": "800"}})

        checked = coreward.status()
        self.assertEqual((checked["kubelet"]["running"], checked["kubelet"]["pending"]), (True, True))
        waiting = {(cgroup, name) for cgroup in (PODS, KUBE_RESERVED) for name in (WEIGHT, MEMORY, PIDS)}
        self.assertEqual(set(coreward.files_in_state(checked, "pending")), waiting)
        self.assertEqual(coreward.outcomes(coreward.apply()), dict.fromkeys(waiting, "pending"))
        self.assert_files(example.LIMITS)

        restart_kubelet()
        self.assert_files({KUBE_RESERVED: {WEIGHT: weight_of(500), MEMORY: str(200 * MIB), PIDS: "800"}})
        self.assertEqual({name for _, name in coreward.outcomes(coreward.apply())},
                         set() if kubelet.is_oldest() else {CPUS})
        self.assertEqual(coreward.status()["kubelet"]["pending"], False)

    def test_a_pod_runs_on_the_shared_cpus_only(self):
        coreward.apply()
        self.addCleanup(pods.remove_all)
        pods.add("plain")
        self.assertEqual(pods.first_cpus("plain"), "2-5")
        self.assert_run_on("2-5", *pods.pids())

    def test_it_is_healthy_and_stays_so_after_a_reload_and_a_restart(self):
        self.assertTrue(kubelet.is_healthy())
        coreward.apply()
        systemctl("daemon-reload")
        restart_kubelet()
        self.assertTrue(kubelet.is_healthy())
        self.assert_files(example.LIMITS)
        widened = set() if kubelet.is_oldest() else {(cgroup, CPUS) for cgroup in example.LIMITS}
        self.assertEqual(set(coreward.files_in_state(coreward.status(expect=int(bool(widened))), "drift")), widened)


class WithoutApply(NodeTest):
    def create_reserved_cgroups_by_hand(self):
        if SYSTEMD_DRIVER:
            systemctl("start", KUBE_RESERVED.name, SYSTEM_RESERVED.name)
            # Else systemd takes the cpuset controller away again.
            systemctl("set-property", "--runtime", KUBE_RESERVED.name, f"AllowedCPUs={ALL_CPUS}")
        if V2:
            ROOT.write("cgroup.subtree_control", " ".join(f"+{name}" for name in KUBELET_CONTROLLERS))
        KUBE_RESERVED.create()
        SYSTEM_RESERVED.create()

    def test_it_starts_with_the_rendered_drop_in_and_then_agrees_with_the_toml(self):
        coreward.configure(system_reserved={"memory": "256Mi", "pids": 1000}, pods={"placement": True})
        wanted = {name: value for name, value in coreward.planned_files()[PODS].items() if name != CPUS}
        # These reserved cgroups do not exist, so the kubelet would exit if the drop-in left them in force.
        kubelet.configure(example.KUBELET_SETTINGS | {"kubeReserved": {"cpu": "100m"}})
        kubelet.use_rendered_drop_in()
        self.start_kubernetes()
        wait_for_the_pods_cgroup()
        self.assert_files({PODS: wanted})

    def test_what_the_kubelet_writes_equals_the_plan(self):
        # The floors are the only values of this plan that the kubelet does not write.
        coreward.configure(reserved=None, system_reserved={"memory_min": 0})
        kubelet.configure(example.KUBELET_SETTINGS)
        self.create_reserved_cgroups_by_hand()
        self.start_kubernetes()
        wait_for_the_pods_cgroup()
        self.assert_files(example.LIMITS)

        plan = coreward.planned_files()
        self.assertEqual(set(plan), set(example.LIMITS))
        for cgroup, limits in example.LIMITS.items():
            self.assertLessEqual(set(limits), set(plan[cgroup]), cgroup.path)
        self.assert_files(plan)
        self.assertTrue(coreward.status()["in_sync"])
