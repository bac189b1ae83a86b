"""Weights, memory limits and PID limits reach the kernel, and never squeeze what is running."""
from node import coreward, example, kubelet, machine, processes
from node.case import NodeTest
from node.cgroups import (CPUS, KUBE_RESERVED, MEMORY, MEMORY_USE, MEMS, PIDS, PODS, SYSTEM_RESERVED, SYSTEMD_DRIVER,
                          UNSET, V2, WEIGHT, Cgroup, weight_of)
from node.commands import systemctl, wait_for
from node.machine import ALL_CPUS, MIB

EVERY_LIMIT = ["cpuset", "cpu", "memory", "pids"]


def reserve_for_kube(cgroup: str = KUBE_RESERVED.path, **amounts: object) -> None:
    """Enforces 100m, and the memory and pids that are given."""
    coreward.configure(kube_reserved={"cgroup": cgroup, "cpu": "100m", "enforce": ["cpuset", "cpu", *amounts],
                                      **amounts})


class Limits(NodeTest):
    def test_the_kubelets_file_alone_gives_its_values_and_they_outlast_a_reload(self):
        kubelet.configure(example.KUBELET_SETTINGS)
        coreward.configure(reserved=None)
        coreward.apply()
        self.assert_files(example.LIMITS)
        self.assert_fit_for_the_kubelet(*example.LIMITS)
        systemctl("daemon-reload")
        self.assertTrue(coreward.status()["in_sync"])
        self.assert_files(example.LIMITS)
        self.assert_files({PODS: {CPUS: ALL_CPUS}})
        self.assert_fit_for_the_kubelet(*example.LIMITS)
        self.assertEqual(coreward.report("plan")["allocatable"],
                         {"cpu_milli": 7800, "memory_bytes": machine.memory_bytes() - 300 * MIB})

    def test_toml_alone_gives_limits_and_cpusets_and_they_outlast_a_reload(self):
        both = {"cpu": "100m", "memory": "100Mi", "enforce": EVERY_LIMIT}
        coreward.configure(kube_reserved={"cgroup": KUBE_RESERVED.path, "pids": 738, **both},
                           system_reserved={"cgroup": SYSTEM_RESERVED.path, "pids": 1000, **both})
        pinned = {CPUS: "0-1"} if V2 else {CPUS: "0-1", MEMS: "0-1"}
        expected = {cgroup: limits | pinned for cgroup, limits in example.LIMITS.items()}
        expected[PODS] |= {CPUS: "2-5", WEIGHT: "157" if V2 else "4096"}
        coreward.apply()
        self.assert_files(expected)
        systemctl("daemon-reload")
        self.assertTrue(coreward.status()["in_sync"])
        self.assert_files(expected)
        self.assert_fit_for_the_kubelet(*expected)

    def test_a_limit_dropped_from_the_configuration_is_restored(self):
        reserve_for_kube(memory="100Mi", pids=738)
        coreward.apply()
        self.assert_files({KUBE_RESERVED: example.LIMITS[KUBE_RESERVED]})
        reserve_for_kube()
        coreward.apply()
        self.assert_files({KUBE_RESERVED: UNSET | {WEIGHT: weight_of(100)}})

    def test_an_existing_service_can_be_the_reserved_cgroup(self):
        service = Cgroup("/system.slice/runtime.service")
        pid = processes.start_service(service.name)
        reserve_for_kube(service.path, memory="100Mi", pids=738)
        coreward.apply()
        self.assert_files({service: example.LIMITS[KUBE_RESERVED]})
        systemctl("daemon-reload")
        self.assertTrue(coreward.status()["in_sync"])
        self.assert_files({service: example.LIMITS[KUBE_RESERVED] | {CPUS: "0-1"}})
        self.assert_run_on("0-1", pid)

    if SYSTEMD_DRIVER:  # only this driver expands slice names
        def test_a_nested_slice_gets_and_keeps_every_controller(self):
            nested = Cgroup("/kube.slice/kube-reserved.slice")
            kubelet.configure(example.KUBELET_SETTINGS | {"kubeReservedCgroup": "/kube-reserved.slice"})
            coreward.configure(reserved=None)
            coreward.apply()
            self.assert_fit_for_the_kubelet(nested)
            systemctl("daemon-reload")
            self.assertTrue(coreward.status()["in_sync"])
            self.assert_fit_for_the_kubelet(nested)
            self.assert_files({nested: example.LIMITS[KUBE_RESERVED]})

    def test_apply_needs_no_dbus_daemon(self):
        self.addCleanup(systemctl, "start", "dbus.socket", "dbus.service")
        systemctl("stop", "dbus.socket", "dbus.service")
        kubelet.configure(example.KUBELET_SETTINGS)
        coreward.configure()
        coreward.apply()
        self.assert_files(example.LIMITS)
        self.assert_run_on("0-1", 1)
        self.assertEqual(systemctl("show", "--value", "--property=ActiveState", "dbus.service"), "inactive")


class LimitsBelowUse(NodeTest):
    def setUp(self):
        """Three processes in kube-reserved hold 32 MiB that cannot be reclaimed."""
        super().setUp()
        reserve_for_kube(memory="100Mi", pids=738)
        coreward.apply()
        processes.start_in(KUBE_RESERVED, "dd if=/dev/zero bs=32M count=1 | sleep infinity")
        wait_for("the workload to fill its buffer",
                 lambda: int(KUBE_RESERVED.read(MEMORY_USE)) > 32 * MIB and KUBE_RESERVED.read("pids.current") == "3")

    def assert_held_back(self, file, still, tasks="3"):
        outcomes = coreward.outcomes(coreward.apply(expect=1))
        self.assertEqual({key for key, outcome in outcomes.items() if outcome != "changed"}, {(KUBE_RESERVED, file)})
        self.assertEqual(outcomes[KUBE_RESERVED, file], "held")
        self.assert_files({KUBE_RESERVED: {file: still, "pids.current": tasks}})

    def test_a_memory_cap_is_held_back_and_the_rest_applied(self):
        reserve_for_kube(memory="32Mi", pids=500)
        self.assert_held_back(MEMORY, still=str(100 * MIB))
        self.assert_files({KUBE_RESERVED: {PIDS: "500"}})
        self.assertEqual(set(coreward.files_in_state(coreward.status(expect=1), "drift")), {(KUBE_RESERVED, MEMORY)})

    def test_a_memory_cap_within_a_tenth_of_use_needs_force(self):
        cap = int(KUBE_RESERVED.read(MEMORY_USE)) // MIB + 2
        reserve_for_kube(memory=f"{cap}Mi", pids=738)
        self.assert_held_back(MEMORY, still=str(100 * MIB))
        coreward.apply("--force")
        self.assert_files({KUBE_RESERVED: {MEMORY: str(cap * MIB)}})

    def test_a_pids_limit_is_held_back_unless_forced(self):
        # A limit below 100 is never planned.
        processes.start_in(KUBE_RESERVED, "for i in `seq 100`; do sleep infinity & done; exec sleep infinity")
        wait_for("the tasks to start", lambda: KUBE_RESERVED.read("pids.current") == "104", timeout=60)
        reserve_for_kube(memory="90Mi", pids=100)
        self.assert_held_back(PIDS, still="738", tasks="104")
        self.assert_files({KUBE_RESERVED: {MEMORY: str(90 * MIB)}})
        coreward.apply("--force")
        self.assert_files({KUBE_RESERVED: {PIDS: "100", "pids.current": "104"}})
