"""Real processes run on the CPUs of their pool."""
from node import coreward, machine, processes
from node.case import NodeTest
from node.cgroups import CPUS, INIT_SCOPE, PODS, SYSTEM_RESERVED, SYSTEM_SLICE, USER_SLICE, V2, WEIGHT, weight_of
from node.commands import systemctl, write_file
from node.machine import IGNORE_ISOLCPUS, parse_cpus

BURSTABLE = PODS.child("burstable")
KTHREADD = 2


def start_host_processes() -> list[int]:
    return [1, processes.start_service("daemon.service"), processes.start_service("login.service", USER_SLICE)]


class Pinning(NodeTest):
    def test_running_and_later_services_are_pinned(self):
        host = start_host_processes()
        self.assertGreater(parse_cpus(processes.allowed_cpus(host[-1])), {0, 1})
        kernel_thread_cpus = processes.allowed_cpus(KTHREADD)
        coreward.configure()
        coreward.apply()
        self.assert_files({cgroup: {CPUS: "0-1"} for cgroup in (SYSTEM_SLICE, USER_SLICE, INIT_SCOPE)})
        self.assert_run_on("0-1", *host, processes.start_service("late.service"))
        self.assertGreaterEqual(parse_cpus(processes.allowed_cpus(KTHREADD)), parse_cpus(kernel_thread_cpus))
        pod = processes.start_in(BURSTABLE)
        self.assert_run_on("2-5", pod)

        systemctl("daemon-reload")
        self.assert_run_on("0-1", *host, processes.start_service("later.service"))
        self.assert_run_on("2-5", pod)
        self.assertTrue(coreward.status()["in_sync"])

    def test_the_reserved_cpus_move_under_running_tasks(self):
        coreward.configure(reserved="0-1")
        coreward.apply()
        host, pod = start_host_processes(), processes.start_in(BURSTABLE)
        self.assert_run_on("0-1", *host)
        self.assert_run_on("2-5", pod)
        coreward.configure(reserved="2-3")
        coreward.apply()
        self.assert_files({PODS: {CPUS: "0-1,4-5"}, SYSTEM_SLICE: {CPUS: "2-3"}})
        self.assert_run_on("2-3", *host)
        self.assert_run_on("0-1,4-5", pod)

    def test_system_slice_is_pinned_beside_a_dedicated_cgroup_only_when_listed(self):
        daemon = processes.start_service("daemon.service")
        dedicated = {"cgroup": SYSTEM_RESERVED.path}
        coreward.configure(system_reserved=dedicated)
        coreward.apply()
        self.assert_files({SYSTEM_RESERVED: {CPUS: "0-1"}})
        self.assertGreater(parse_cpus(processes.allowed_cpus(daemon)), {0, 1})
        coreward.configure(system_reserved=dedicated, cgroups={"also_pin": ["system.slice", "init.scope"]})
        coreward.apply()
        self.assert_run_on("0-1", daemon)

    def test_ignore_isolcpus_gives_pods_the_isolated_cpus_and_takes_them_back(self):
        coreward.configure()
        coreward.apply()
        pod = processes.start_in(BURSTABLE)
        self.assert_run_on("2-5", pod)
        write_file(IGNORE_ISOLCPUS, "")
        coreward.apply()
        self.assert_files({PODS: {CPUS: "2-7", WEIGHT: weight_of(6000)}})
        self.assert_run_on("2-7", pod)
        IGNORE_ISOLCPUS.unlink()
        coreward.apply()
        self.assert_files({PODS: {CPUS: "2-5", WEIGHT: weight_of(4000)}})
        self.assert_run_on("2-5", pod)

    if not V2:  # on v2 the kernel narrows children itself
        def test_children_that_equalled_the_pods_cgroup_follow_it_and_narrower_ones_keep_what_they_can(self):
            coreward.configure(reserved="0-1")
            coreward.apply()
            deep, overlapping, untouched, evicted = BURSTABLE.child("a"), *(BURSTABLE.child(name) for name in "bcd")
            BURSTABLE.create()
            pids = {cgroup: processes.start_in(cgroup) for cgroup in (deep, overlapping, untouched, evicted)}
            for cgroup, cpus in ((overlapping, "3-4"), (untouched, "5"), (evicted, "2-3")):
                cgroup.write(CPUS, cpus)
            coreward.configure(reserved="2-3")
            coreward.apply()
            expected = {deep: "0-1,4-5", overlapping: "4", untouched: "5"}
            self.assert_files({cgroup: {CPUS: cpus} for cgroup, cpus in (expected | {BURSTABLE: "0-1,4-5"}).items()})
            for cgroup, cpus in expected.items():
                self.assert_run_on(cpus, pids[cgroup])
            self.assertLessEqual(parse_cpus(processes.allowed_cpus(pids[evicted])), {0, 1, 4, 5})

    def test_cpus_that_go_offline_and_return_change_no_weight(self):
        coreward.configure()
        coreward.apply()
        daemon, pod = processes.start_service("daemon.service"), processes.start_in(BURSTABLE)
        reserved_and_shared_cpu = (1, 3)
        for cpu in reserved_and_shared_cpu:
            self.addCleanup(machine.set_online, cpu, True)
            machine.set_online(cpu, False)
        coreward.apply()
        self.assert_files({PODS: {WEIGHT: weight_of(4000)}})
        self.assert_run_on("0", daemon)
        self.assert_run_on("2,4-5", pod)

        for cpu in reserved_and_shared_cpu:
            machine.set_online(cpu, True)
        coreward.apply()
        self.assert_files({PODS: {WEIGHT: weight_of(4000), CPUS: "2-5"}})
        self.assert_run_on("0-1", daemon)
        self.assert_run_on("2-5", pod)
