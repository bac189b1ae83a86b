"""A host that is short of memory, CPU or process ids, on each kind of cgroup tree and under each driver."""
import os
import shutil
import subprocess

import test_doctor
from running_node import CGROUPS, PODS, weight

MI = 1 << 20
KUBELET_UNIT = "/system.slice/kubelet.service"
RUNTIME_UNIT = "/system.slice/containerd.service"
V1_NAMES = {"memory.max": "memory.limit_in_bytes", "memory.current": "memory.usage_in_bytes"}


def pressure(percent):
    return "\n".join(f"{kind} avg10={percent}.00 avg60={percent}.00 avg300=0.00 total=1" for kind in ("some", "full"))


class Host(test_doctor.DoctorTest):
    layout = "v2"
    pods = PODS

    def setUp(self):
        super().setUp()
        self.available(8000)
        self.uses("/system.slice", heap=300, tasks=200)

    def put(self, path, files):
        """Takes the names of v2, and writes each file where this layout has it."""
        for name, text in files.items():
            if self.layout == "v2":
                self.write(f"{CGROUPS}{path}/{name}", text)
            elif not name.endswith(".pressure"):
                self.write(f"{CGROUPS}/{name.split('.')[0]}{path}/{V1_NAMES.get(name, name)}", text)
            elif self.layout == "hybrid":
                self.write(f"{CGROUPS}/unified{path}/{name}", text)

    def uses(self, path, heap=1, cache=0, tasks=1):
        """In mebibytes. The cache is active, so only the need leaves it out."""
        self.put(path, {"memory.current": (heap + cache) * MI, "pids.current": tasks, "cpuset.cpus": "",
                        "memory.stat": f"{'anon' if self.layout == 'v2' else 'total_rss'} {heap * MI}"})

    def killed(self, path, times):
        self.put(path, {"memory.events" if self.layout == "v2" else "memory.oom_control": f"oom_kill {times}"})

    def available(self, mebibytes, more=""):
        self.write("/proc/meminfo", f"MemTotal: 16384000 kB\nMemAvailable: {mebibytes * 1024} kB\n{more}")

    def add_pod(self, name, **use):
        path = f"{PODS}/kubepods-poduid_{name}.slice" if self.pods == PODS else f"{self.pods}/poduid-{name}"
        self.write(f"/var/log/pods/default_{name}_uid-{name}/app/0.log", "")
        self.uses(path, **use)
        return path

    def assert_snapshot_agrees(self):
        expected = self.findings()
        self.switch_to_snapshot()
        self.assertEqual(self.findings(), expected)


class OnV2(Host):
    def test_a_full_machine_names_who_has_the_memory(self):
        self.assert_passed("host-short-of-memory")
        self.available(137)
        self.uses("/system.slice", heap=1863, cache=50)
        self.uses(RUNTIME_UNIT, heap=1700)
        self.uses(KUBELET_UNIT, heap=100)
        self.uses(self.pods, heap=14000)
        self.add_pod("hog", heap=13000)
        self.add_pod("web", heap=100)
        text = self.assert_found("host-short-of-memory", "137Mi of 15.6Gi is available", "and none is reserved",
                                 f"{RUNTIME_UNIT} needs 1.7Gi", "default/hog needs 12.7Gi", "to 1863Mi or more")
        self.assertNotRegex(text, "default/web|kubelet.service|huge")
        self.assert_snapshot_agrees()

    def test_a_kill_by_the_machine_is_remembered_and_one_by_a_limit_is_that_limits(self):
        self.killed(KUBELET_UNIT, 3)
        self.assert_found("host-short-of-memory", "was short", f"3 times in {KUBELET_UNIT}", severity="info")
        self.put(KUBELET_UNIT, {"memory.max": 200 * MI})
        self.uses(KUBELET_UNIT, heap=190)
        shutil.rmtree(self.root / "proc/600")
        self.assert_passed("host-short-of-memory")
        self.assert_found("near-limit", "190Mi of 200Mi", "3 times", "-- kubelet.service MemoryMax=infinity")

    def test_the_need_counts_against_the_reservation_and_cache_does_not(self):
        self.assert_not_applicable("reservation-exceeded")
        self.kubelet(kubeReserved={"memory": "400Mi"}, systemReserved={"memory": "100Mi"})
        self.uses("/runtime.slice", heap=300, cache=4000)
        self.assert_passed("reservation-exceeded")
        self.uses("/runtime.slice", heap=301)
        self.uses("/runtime.slice/crio.service", heap=290)
        self.assert_found("reservation-exceeded", "needs 601Mi of memory, and 500Mi is reserved", "to 601Mi or more",
                          "/runtime.slice/crio.service needs 290Mi")
        self.kubelet(kubeReserved={"memory": "601Mi"})
        self.assert_passed("reservation-exceeded")

    def test_a_pod_that_takes_the_process_ids(self):
        self.uses(self.pods, tasks=120000)
        self.add_pod("leaky", tasks=119000)
        for name in ("near-limit", "host-short-of-pids"):
            text = self.assert_found(name, "default/leaky has 119000 tasks", "podPidsLimit")
            self.assertNotRegex(text, "reserve less|TasksMax")

    def test_a_daemon_that_takes_the_process_ids(self):
        self.assert_passed("host-short-of-pids")
        self.uses("/system.slice", tasks=110000)
        self.uses("/system.slice/agent.service", tasks=109800)
        self.write("/proc/loadavg", "0.10 0.20 0.30 2/115000 6789")
        text = self.assert_found("host-short-of-pids", "115000 of 127000", "agent.service has 109800 tasks")
        self.assertNotIn("podPidsLimit", text)
        self.assert_snapshot_agrees()

    def test_a_task_limit_at_any_level_above_a_daemon(self):
        self.process(700, "k3s-server", "/edge.slice/node.service")
        for path in ("/edge.slice", "/edge.slice/node.service", RUNTIME_UNIT):
            self.put(path, {"pids.max": 4915, "pids.current": 4913, "pids.events": "max 812"})
            self.assert_found("near-limit", f"{path} is near its pids limit: it has 4913 of 4915", "812 forks",
                              f"-- {os.path.basename(path)} TasksMax=infinity", severity="warning")
            self.put(path, {"pids.max": "max"})
            self.assert_passed("near-limit")

    def test_another_unit_may_live_at_its_limit_until_it_is_refused(self):
        self.put("/system.slice/haveged.service", {"pids.max": 1, "pids.current": 1, "pids.events": "max 0"})
        self.assert_passed("near-limit")
        self.put("/system.slice/haveged.service", {"pids.events": "max 2"})
        self.assert_found("near-limit", "haveged.service", "2 forks")

    def test_a_daemon_that_its_quota_throttles(self):
        quota = {"cpu.max": "20000 100000"} if self.layout == "v2" else {"cpu.cfs_quota_us": 20000}
        self.put(KUBELET_UNIT, quota | {"cpu.stat": "nr_periods 100\nnr_throttled 2"})
        self.assert_passed("near-limit")
        self.put(KUBELET_UNIT, {"cpu.stat": "nr_periods 100\nnr_throttled 60"})
        self.assert_found("near-limit", "200m has throttled it in 60 of 100", "-- kubelet.service CPUQuota=")

    def test_daemons_that_wait_with_nothing_reserved(self):
        self.process(600, "kubelet", "/runtime.slice/kubelet.service")
        self.uses("/runtime.slice")
        self.put("/runtime.slice", {"cpu.pressure": pressure(80), "memory.pressure": pressure(30)})
        if self.layout == "v1":
            return self.assert_not_checked("reserved-overloaded")
        self.assert_found("reserved-overloaded", "/runtime.slice waits for a CPU 80% of the time")
        self.assert_found("host-short-of-memory", "/runtime.slice waits for memory 30% of the time")
        self.assert_snapshot_agrees()

    def test_what_cannot_be_read_is_not_checked(self):
        self.kubelet(kubeReserved={"memory": "1Gi"})
        self.make_unreadable(f"{CGROUPS}{'' if self.layout == 'v2' else '/memory'}{KUBELET_UNIT}/memory.stat")
        for _ in range(2):
            for name in ("host-short-of-memory", "reservation-exceeded", "near-limit"):
                self.assert_not_checked(name)
            self.switch_to_snapshot()


class OnV1UnderCgroupfs(OnV2):
    layout = "v1"
    pods = "/kubepods"

    def setUp(self):
        super().setUp()
        self.use_cgroup_v1("/system.slice", f"{self.pods}/burstable")
        if self.layout == "hybrid":
            self.write(f"{CGROUPS}/unified/cgroup.controllers", "")
        self.uses("/system.slice", heap=300, tasks=200)
        self.uses(self.pods, heap=1024, tasks=100)
        self.put(self.pods, {"memory.max": 16777216000, "pids.max": 127000})

    def test_a_kill_counts_for_the_limit_of_the_slice_above(self):
        self.put("/system.slice", {"memory.max": 400 * MI})
        self.killed(KUBELET_UNIT, 2)
        self.assert_found("near-limit", "/system.slice is near", "2 times", "MemoryLimit=infinity", "MemoryMax=")

    def kubelet(self, **settings):
        super().kubelet(cgroupDriver="systemd" if self.pods == PODS else "cgroupfs", **settings)


class OnHybrid(OnV1UnderCgroupfs):
    layout = "hybrid"
    pods = PODS


class Causes(Host):
    def test_a_pod_or_a_unit_at_its_own_limit_is_no_shortage_of_the_host(self):
        stalled = {"memory.pressure": pressure(60), "cpu.pressure": pressure(60), "memory.events": "oom 4\noom_kill 4"}
        for path in (PODS, self.add_pod("hog", heap=100), "/system.slice", "/system.slice/backup.service"):
            self.put(path, stalled)
        self.put("/system.slice/backup.service", {"memory.max": 100 * MI, "memory.current": 70 * MI,
                                                  "cpu.max": "10000 100000",
                                                  "cpu.stat": "nr_periods 9\nnr_throttled 9"})
        self.assert_healthy()

    def test_a_daemon_that_waits_far_below_its_limit_is_short_of_the_machines_memory(self):
        self.put(KUBELET_UNIT, {"memory.max": 4096 * MI, "memory.pressure": pressure(30)})
        self.uses(KUBELET_UNIT, heap=100)
        self.assert_passed("near-limit")
        self.assert_found("host-short-of-memory", f"{KUBELET_UNIT} waits for memory")
        self.put(KUBELET_UNIT, {"memory.high": 100 * MI})
        self.assert_passed("host-short-of-memory")
        self.assert_found("near-limit", "100Mi of 100Mi", "-- kubelet.service MemoryHigh=infinity")

    def test_huge_pages_and_the_kernels_own_memory(self):
        self.kubelet(kubeReserved={"memory": "1Gi"})
        self.available(60, f"Hugetlb: {8 << 20} kB\nSUnreclaim: {2 << 20} kB")
        self.uses(PODS, heap=5000)
        self.assert_found("host-short-of-memory", "8Gi is in huge pages", "2Gi is in the kernel's slab",
                          f"to {16000 - 60 - 8192 - 5000}Mi or more")

    def test_the_pod_with_the_most_cpu_time_is_named(self):
        self.put("/system.slice", {"cpu.pressure": pressure(80)})
        self.put(self.add_pod("busy"), {"cpu.stat": "usage_usec 900000000"})
        self.assert_found("reserved-overloaded", "default/busy has had 900 s of CPU time")

    def test_thresholds_for_the_disks_drop_the_one_for_memory(self):
        self.kubelet(evictionHard={"nodefs.available": "3%"})
        self.assert_found("no-memory-eviction", "memory.available", "config.yaml", severity="info")
        self.kubelet(evictionHard={"nodefs.available": "3%"}, mergeDefaultEvictionSettings=True)
        self.assert_passed("no-memory-eviction")

    def test_a_container_with_a_lower_task_limit_than_its_pod(self):
        cgroups = self.pod("java", 100, {"app": "0-7"}, guaranteed=False)
        self.put(cgroups["app"], {"pids.max": 9830, "pids.current": 9830, "pids.events": "max 31"})
        self.put(cgroups[""], {"pids.max": 9830})
        self.assert_passed("near-limit")
        self.assertEqual(self.report("explain", "java")["container_levels"], [])
        self.put(cgroups[""], {"pids.max": 65535})
        self.switch_to_snapshot()
        self.assert_found("near-limit", "default/java/app is near its pids limit", "31 forks", "TasksMax=infinity")
        self.assertEqual(self.report("explain", "java")["container_levels"],
                         [{"container": "app", "limit": "pids", "value": "9830", "level": cgroups["app"]}])

    def test_a_healthy_node_with_a_reservation_has_no_finding(self):
        self.kubelet(kubeReserved={"memory": "1Gi", "cpu": "100m"})
        self.put(PODS, {"memory.max": 16777216000 - 1024 * MI, "cpu.weight": weight(7900)})
        self.assertEqual(self.findings(), [])


class CodeOutsideTheFloor(Host):
    def setUp(self):
        super().setUp()
        self.put("/system.slice", {"memory.min": 256 * MI})
        self.maps(600, 60)
        self.put(KUBELET_UNIT, {"memory.stat": f"file {MI}\nfile_mapped {MI}"})

    def maps(self, pid, mebibytes):
        self.write(f"/proc/{pid}/status", f"Uid:\t0\t0\t0\t0\nRssFile:\t{mebibytes * 1024} kB\nCpus_allowed_list:\t0-7")

    def test_it_is_found_until_the_daemon_has_read_its_binary_itself(self):
        self.switch_to_snapshot()
        self.assert_found("code-outside-floor", "kubelet (600)", "memory.min of /system.slice", "maps 60Mi", "only 1Mi")
        self.put(KUBELET_UNIT, {"memory.stat": f"file {50 * MI}"})
        self.assert_passed("code-outside-floor")

    def test_the_fix_drops_the_binary_while_the_daemon_is_stopped(self):
        stubs = 'readlink() { echo "/bin/kubelet (deleted)"; }; systemctl() { echo "$@"; }; dd() { echo "$@"; }\n'
        done = subprocess.run(["sh", "-c", stubs + self.fix_of("code-outside-floor")], capture_output=True, text=True)
        self.assertEqual(done.stdout.splitlines(), ["stop -- kubelet.service", "if=/bin/kubelet iflag=nocache count=0",
                                                    "start -- kubelet.service"])

    def test_shared_libraries_are_no_fault(self):
        self.maps(600, 8)
        self.assert_passed("code-outside-floor")

    def test_code_that_stayed_in_the_slice_at_a_restart_is_under_its_floor(self):
        self.put("/system.slice", {"memory.stat": f"file_mapped {55 * MI}"})
        self.assert_passed("code-outside-floor")
        self.put("/system.slice/other.service", {"memory.stat": f"file_mapped {50 * MI}"})
        self.assert_found("code-outside-floor")

    def test_it_takes_a_floor_and_the_figures(self):
        self.put(KUBELET_UNIT, {"memory.stat": ""})
        self.assert_not_checked("code-outside-floor")
        self.put("/system.slice", {"memory.min": 0})
        self.assert_not_applicable("code-outside-floor")
