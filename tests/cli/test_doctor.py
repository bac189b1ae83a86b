"""Each fault is built from what its reporters saw, on a node that is otherwise healthy."""
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from capture import CPU, KUBELET, TOML, fnv1a
from running_node import BOUND, CGROUPS, CPU_STATE, KERNEL_THREAD, PODS, RunningNode, stat_line, weight

ENFORCED = {"enforceNodeAllocatable": ["pods", "kube-reserved"], "kubeReserved": {"pid": "0"}}


class DoctorTest(RunningNode):
    def findings(self):
        result = self.coreward("doctor", "-o", "json", expect=None)
        findings = json.loads(result.stdout)["findings"]
        self.assertEqual(result.returncode, int(any(one["severity"] != "info" for one in findings)), result.stderr)
        for finding in findings:
            subprocess.run(["bash", "-n", "-c", finding["fix"]], check=True)
            self.assertRegex(finding["fix"], r"(?m)^[a-z]|delete the pod")
        return findings

    def assert_found(self, name, *parts, severity=None):
        found = [one for one in self.findings() if one["id"] == name]
        self.assertTrue(found, f"no {name}")
        text = "\n".join(line for one in found for line in (one["message"], *one["evidence"], one["fix"]))
        for part in parts:
            self.assertIn(part, text)
        self.assertIn(found[0]["severity"], [severity] if severity else ["warning", "error"])
        return text

    def assert_absent(self, name):
        self.assertEqual([one for one in self.findings() if one["id"] == name], [])

    def assert_healthy(self):
        self.assertEqual([one for one in self.findings() if one["severity"] != "info"], [])


class Healthy(DoctorTest):
    def test_a_stock_node_passes_every_check_and_each_is_documented(self):
        self.pod("web", 100, {"app": "0-7"}, guaranteed=False)
        report = self.report("doctor")
        self.assertEqual((report["findings"], set(report["checks"].values())), ([], {"passed"}))
        manual = (Path(__file__).parents[2] / "docs/troubleshooting.md").read_text()
        self.assertEqual([name for name in report["checks"] if f"`{name}`" not in manual], [])

    def test_so_does_a_static_policy_whose_pods_have_whole_cores(self):
        self.use_static_policy("0-1,4-7", {"uid-a": {"init": "2-3", "app": "2-3"}})
        self.pod("a", 2000, {"app": "2-3"})
        self.assert_healthy()

    def test_a_check_that_cannot_look_does_not_pass(self):
        self.use_static_policy("0-1,4-7", {"uid-a": {"app": "2-3"}})
        for folder in ("proc/1", "proc/500", "proc/600", "sys/fs"):
            shutil.rmtree(self.root / folder)
        (self.root / "proc/interrupts").unlink()
        checks = self.report("doctor")["checks"]
        for name in ("leaked-init-cpus", "intruder", "irq-on-pinned-cpu", "drift", "missing-controller", "near-limit"):
            self.assertEqual(checks[name], "not-checked", name)
        self.assertIn("could not look", self.coreward("doctor").stdout.splitlines()[0])

    def test_so_do_the_books_of_starlingxs_kubelet(self):
        self.write(f"{CPU}/isolated", "6-7")
        self.write("/etc/platform/platform.conf", "nodetype=worker")
        self.use_static_policy("2-5", {"uid-a": {"app": "0-1"}, "uid-b": {"app": "0-1"}}, reservedSystemCPUs="0-1,6-7")
        self.cgroup(PODS, {"cpu.weight": weight(4000)})
        for name in "ab":
            self.pod(name, 100, {"app": "0-1"}, guaranteed=False)
        self.assert_healthy()

    def test_a_kubelet_that_has_followed_its_runtime_is_no_mismatch(self):
        self.kubelet(cgroupDriver="cgroupfs")
        self.pod("web", 100, {"app": "0-7"})
        self.cgroup("/system.slice/kubepods-pod1.slice:cri-containerd:2", {"cgroup.procs": ""})
        self.assert_healthy()

    def test_the_books_are_sought_in_the_kubelets_root_dir(self):
        self.kubelet(cpuManagerPolicy="static", reservedSystemCPUs="0-1")
        self.write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--root-dir=/data")
        self.assertEqual(self.report("doctor", expect=1)["checks"]["intruder"], "not-checked")
        self.write("/data/cpu_manager_state", "{")
        self.assert_found("cpu-manager-checksum", "mv /data/cpu_manager_state ")

    def test_a_broken_toml_hides_no_other_fault(self):
        self.write(TOML, "cpus.reserve = 1")
        self.kubelet(cpuManagerPolicy="static", reservedSystemCPUs="0")
        self.assert_found("configuration-broken", "cpus.reserve")
        self.assert_found("stale-cpu-manager-state")


class KubeletState(DoctorTest):
    def test_the_checksum_of_every_layout(self):
        head = "(*state.CPUManagerCheckpoint){PolicyName:(string)static DefaultCPUSet:(string)0-5 Entries:"
        by_pod = "(map[string]map[string]string)map[p:map[a:6 b:7]]"
        whole = " PodEntries:(state.PodCPUAssignments)map[p:{CPUSet:(cpuset.CPUSet){elems:(map[int]struct {})" \
                "map[6:{} 7:{}]}}]"
        books = {"policyName": "static", "defaultCpuSet": "0-5", "entries": {"p": {"b": "7", "a": "6"}}}
        states = [{**books, **more, "checksum": fnv1a(f"{head}{maps} Checksum:(checksum.Checksum)0}}")}
                  for more, maps in (({"entries": {"id": "6-7"}}, "(map[string]string)map[id:6-7]"), ({}, by_pod),
                                     ({"podEntries": {"p": {"cpuSet": "6-7"}}}, by_pod + whole))]
        # These sums are real kubelets'.
        states += [{"policyName": "none", "defaultCpuSet": "", "checksum": 3242152201},
                   {"policyName": "static", "defaultCpuSet": "0-63", "checksum": 1058907510},
                   {"policyName": "static", "defaultCPUSet": "1-2", "podEntries": {"pod2": {"cpuSet": "7-9"}},
                    "entries": {"pod1": {"container1": "5-6", "container2": "3-4"}}, "checksum": 766259872},
                   {"data": '{"policyName":"none","defaultCPUSet":"4-6"}', "dataChecksum": 657950972}]
        for state in states:
            with self.subTest(state):
                self.write(CPU_STATE, json.dumps(state))
                self.assert_absent("cpu-manager-checksum")
                key = "dataChecksum" if "data" in state else "checksum"
                self.write(CPU_STATE, json.dumps(state | {key: state[key] + 1}))
                self.assert_found("cpu-manager-checksum", f"gives {state[key]}" if state[key] != 3242152201
                                  and "podEntries" not in state else "checksum")
        for text in ("", '{"policyName":', "[]", '{"entries": {"p": {"a": 1}}}', "[" * 100000):
            self.write(CPU_STATE, text)
            self.assert_found("cpu-manager-checksum", "cpu_manager_state.old")

    def test_what_the_next_start_will_refuse(self):
        for shared, entries, settings, cause in (
                ("0-3", {}, {}, "the kubelet will find 0-7"),
                ("0-7", {}, {"cpuManagerPolicy": "none"}, 'its policy is "static"'),
                ("0-7", {"uid-a": {"app": "2-3"}}, {}, "CPU 2-3 is both"),
                ("0-1,4-7", {}, {}, "accounts for the CPUs 0-1,4-7"),
                ("2-7", {"uid-a": {"app": "0-1"}}, {}, "a container holds it"),
                ("", {"uid-a": {"app": "2-7"}}, {}, "default set is empty"),
                ("0-7", {}, {"cpuManagerPolicyOptions": {"strict-cpu-reservation": "true"}}, "against strict")):
            with self.subTest(cause):
                self.use_static_policy(shared, entries, **settings)
                self.assert_found("stale-cpu-manager-state", cause, "systemctl stop kubelet.service")

    def test_a_leak_is_what_the_scheduler_does_not_count(self):
        self.use_static_policy("0-1,5-7", {"uid-a": {"init": "4", "app": "2-3"}})
        cgroups = self.pod("a", 2000, {"app": "2-3"})
        self.assert_found("leaked-init-cpus", "default/a", "CPU 4 is left", "container init has 4, and does not run")
        # The same books, where the stopped container is an app that waits for its restart.
        self.cgroup(cgroups[""], {"cpu.weight": weight(3000)})
        self.assert_absent("leaked-init-cpus")

    def test_pods_that_are_gone_or_share_a_cpu(self):
        self.use_static_policy("0-1,4-7", {"uid-a": {"app": "2-3"}, "uid-b": {"app": "3"}})
        self.assert_found("leaked-init-cpus", "CPU 2-3 to pods that are gone")
        self.assert_found("double-booked-cpus", "CPU 3")


class Cgroups(DoctorTest):
    def test_a_v1_slice_without_its_cpuset_folder(self):
        self.use_cgroup_v1(PODS, "/runtime.slice")
        self.kubelet(**ENFORCED, kubeReservedCgroup="/runtime")
        self.assert_absent("missing-reserved-cgroup")
        (self.root / "sys/fs/cgroup/cpuset/runtime.slice").rmdir()
        self.assert_found("missing-reserved-cgroup", "/sys/fs/cgroup/cpuset/runtime.slice is absent")

    def test_a_dash_means_nesting(self):
        self.kubelet(**ENFORCED, kubeReservedCgroup="/kube-reserved.slice")
        self.cgroup("/kube-reserved.slice")
        self.assert_found("missing-reserved-cgroup", "/kube.slice/kube-reserved.slice", "each dash")

    def test_a_doubled_suffix_a_service_and_a_daemon_elsewhere(self):
        self.cgroup("/podruntime.slice.slice")
        self.assert_found("cgroup-name", "/podruntime.slice.slice")
        self.kubelet(**ENFORCED, kubeReservedCgroup="/system.slice/kubelet.service")
        self.assert_found("cgroup-name", "kubelet.service.slice", severity="error")
        self.kubelet(kubeReservedCgroup="/runtime")
        self.process(600, "kubelet", "/runtime.slice/kubelet.service")
        self.assert_found("cgroup-name", "containerd (500) is in /system.slice", "systemctl restart containerd")

    def test_a_cpu_list_beside_a_reserved_cgroup(self):
        self.kubelet(systemReservedCgroup="/system")
        self.write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--reserved-cpus=0-1")
        self.assert_found("configuration-broken", "--reserved-cpus", "systemReservedCgroup")

    def test_a_controller_that_is_not_passed_down_or_not_there(self):
        self.cgroup(PODS, {"cgroup.controllers": "memory pids"})
        self.process(700, "rtkit-daemon", "/system.slice/rtkit.service", policy=2)
        self.assert_found("missing-controller", f"echo +cpuset >{CGROUPS}/cgroup.subtree_control", "AllowedCPUs=0-7",
                          "rtkit-daemon (700)")
        self.cgroup("", {"cgroup.controllers": "cpu"})
        self.write("/proc/cgroups", "cpu\t0\t9\t1\nmemory\t0\t9\t0\ncpuset\t3\t1\t1")
        self.assert_found("missing-controller", "disabled at boot", "bound to a v1", "not built")

    def test_drivers_that_disagree_loudly_or_quietly(self):
        self.kubelet(cgroupDriver="cgroupfs")
        self.assert_found("driver-mismatch", "config.toml:3: SystemdCgroup")
        self.kubelet()
        self.write("/etc/containerd/config.toml", "version = 2")
        self.assert_found("driver-mismatch", "has no SystemdCgroup")
        self.write("/etc/crio/crio.conf", '[crio.runtime]\ncgroup_manager = "cgroupfs"')
        self.assert_found("driver-mismatch", "crio.conf:2")
        self.cgroup("/system.slice/kubepods-burstable-pod1.slice:cri-containerd:2")
        self.assert_found("driver-mismatch", "outside the pods cgroup")

    def test_a_second_tree_and_more_mounts(self):
        self.use_cgroup_v1(f"{PODS}/kubepods-burstable.slice", "/kubepods/burstable")
        self.assert_found("duplicate-pods-cgroup", f"{CGROUPS}/cpu/kubepods ")
        self.assert_absent("duplicate-cgroup-mounts")
        with (self.root / "proc/self/mountinfo").open("a") as table:
            table.write(f"90 25 0:26 {PODS}/a.scope /run/c/rootfs/sys rw - cgroup cgroup rw,name=systemd\n")
        self.assert_found("duplicate-cgroup-mounts", "umount -- /run/c/rootfs/sys")

    def test_drift_from_the_kubelets_values_or_from_the_plan(self):
        self.cgroup(PODS, {"pids.max": 77000})
        self.assert_found("drift", "pids.max is 77000, and should be 127000", "systemctl restart kubelet")
        self.write(TOML, 'cpus.reserved = "0-1"')
        self.assert_found("drift", "/system.slice cpuset.cpus", "coreward apply")

    def test_a_limit_that_systemd_does_not_know(self):
        self.cgroup("/system.slice", {"memory.max": 6 << 30, "cpuset.cpus": "1-2"})
        self.write("/run/systemd/system.control/system.slice.d/50-AllowedCPUs.conf", "[Slice]\nAllowedCPUs=")
        self.assert_found("systemd-disagrees", f"MemoryMax={6 << 30}", "has no AllowedCPUs")
        self.write("/etc/systemd/system/system.slice.d/60-own.conf", "[Slice]\nAllowedCPUs=1-2\nMemoryMax=6G")
        self.assert_absent("systemd-disagrees")

    def test_of_a_slices_unit_files_only_the_highest_counts(self):
        self.cgroup("/system.slice", {"memory.max": 6 << 30})
        self.write("/usr/local/lib/systemd/system/system.slice", "[Slice]\nMemoryMax=6G")
        self.assert_absent("systemd-disagrees")
        self.write("/etc/systemd/system/system.slice", "[Slice]")
        self.assert_found("systemd-disagrees", "MemoryMax")

    def test_a_cpu_that_v1_never_gave_back(self):
        self.use_cgroup_v1(PODS)
        self.write(f"{CGROUPS}/cpuset{PODS}/cpuset.cpus", "0,2-7")
        self.assert_found("lost-cpus", "online CPU 1")


class Pools(DoctorTest):
    def test_offline_cpus_that_the_scheduler_counts_are_brought_back_and_none_is_reserved(self):
        self.write("/run/coreward/baseline.json", '{"version": 1, "cpus": "0-7", "counted": "", "kubelet_picked": ""}')
        os.remove(self.root / "proc/600/stat")
        self.write(f"{CPU}/online", "0-5")
        self.assertNotIn("reserved", self.assert_found("allocatable-exceeds-pools", "cpu7/online"))

    def test_with_no_reserved_pool_the_fix_reserves_a_whole_core_first(self):
        self.write(f"{CPU}/isolated", "7")
        for cpu in range(4):
            self.write(f"{CPU}/cpu{cpu}/topology/thread_siblings_list", "0-3")
        self.assert_found("allocatable-exceeds-pools", "reserved_count = 4", "/zz-cpus.reserved.toml", "render kubelet")

    def test_ordinary_pods_on_isolated_cpus(self):
        self.write(f"{CPU}/isolated", "5-7")
        self.use_static_policy("0-7", {})
        self.pod("web", 100, {"app": "0,2-7"}, guaranteed=False)
        self.assert_found("isolated-in-shared-pool", "default/web/app runs on 0,2-7", '"0-1,5-7"')
        self.assert_found("split-core", "isolated CPU 5", "kernel-args 4-7")
        self.assert_found("allocatable-exceeds-pools", "6000m")
        self.assert_found("pods-on-reserved-cpus", severity="info")
        self.write("/etc/kubernetes/ignore_isolcpus", "")
        self.assert_found("ignore-isolcpus", "5-7", severity="info")
        self.assert_healthy()

    def test_a_node_that_isolates_all_that_it_does_not_reserve(self):
        self.write(f"{CPU}/isolated", "2-7")
        self.use_static_policy("0-7", {})
        self.assert_absent("configuration-broken")
        self.assert_found("isolated-in-shared-pool", "touch /etc/kubernetes/ignore_isolcpus")

    def test_only_the_cpu_that_is_missed_is_brought_online(self):
        self.write(f"{CPU}/online", "0,2-5")
        self.write(TOML, 'cpus.reserved = "0-1"')
        self.assertEqual(re.findall(r"cpu\d", self.assert_found("reserved-offline")), ["cpu1"])

    def test_half_a_core_reserved(self):
        self.write(TOML, 'cpus.reserved = "0-2"')
        self.assert_found("split-core", "reserved CPU 2", 'cpus.reserved = "0-3"')

    def test_cores_of_different_sizes_under_the_static_policy(self):
        self.write(f"{CPU}/online", "0-6")
        self.assert_absent("uneven-cores")
        self.use_static_policy("0-6", {})
        self.assert_found("uneven-cores")

    def test_cpus_on_two_nodes_or_far_from_their_memory(self):
        self.use_static_policy("0-2,5", {"uid-a": {"app": "3-4"}, "uid-b": {"app": "6-7"}})
        self.pod("a", 2000, {"app": "3-4"})
        self.cgroup(self.pod("b", 2000, {"app": "6-7"})["app"], {"cpuset.mems": "0"})
        self.assert_found("numa-misaligned", "a/app has its CPUs 3-4 on the NUMA nodes 0-1", "its memory on node 0")

    def test_placement_that_is_not_happening(self):
        self.write(TOML, 'cpus.reserved = "0-1"\npods.placement = true')
        self.pod("escaped", 100, {"app": "0-7"})
        self.assert_found("placement-inactive", "the service is not running")
        self.assert_found("unplaced-containers", "default/escaped/app")
        self.use_static_policy("0-7", {})
        self.assert_found("placement-inactive", "static policy")


class Jitter(DoctorTest):
    def setUp(self):
        super().setUp()
        self.use_static_policy("0-5", {"uid-dpdk": {"app": "6-7"}})
        self.cgroups = self.pod("dpdk", 2000, {"app": "6-7"})

    def test_an_intruder_is_a_warning_only_if_it_can_move_and_did_run_there(self):
        self.process(20, "ksoftirqd/7", "/", "7", last_cpu=7, flags=KERNEL_THREAD | BOUND)
        self.write("/sys/devices/virtual/workqueue/cpumask", "ff")
        text = self.assert_found("intruder", "kubelet (600)", "workqueues may run on 6-7", "echo 3 >", severity="info")
        self.assertNotIn("ksoftirqd", text)
        self.assertNotIn("app (", text)
        self.process(800, "evil\x1b) $(x", "/system.slice/a.service", "0", threads=3)
        self.write("/proc/800/task/801/stat", stat_line(801, "worker", last_cpu=7))
        self.write("/proc/800/task/801/status", "Cpus_allowed_list:\t0-7")
        for vanished in ("proc/800/task/802", "proc/900"):
            (self.root / vanished).mkdir()
        self.assertNotIn("\x1b", self.assert_found("intruder", "(800) in /system.slice/a.service last ran on 7"))

    def test_kernel_threads_that_can_move(self):
        self.process(21, "kswapd0", "/", last_cpu=6, flags=KERNEL_THREAD)
        self.process(22, "kworker/u16:1", "/", last_cpu=7, flags=KERNEL_THREAD | BOUND)
        text = self.assert_found("intruder", "kswapd0 (21) of the kernel last ran on 6", "workqueue/cpumask")
        self.assertEqual(re.search(r"for pid in ([\d ]+)", text)[1], "21")

    def test_interrupts_likewise(self):
        self.interrupt(30, "nvme0q8", "7", fired_on=7)
        self.interrupt(31, "eth0-rx", "0-7", fired_on=2)
        self.assert_found("irq-on-pinned-cpu", "the kernel places it", severity="info")
        self.interrupt(32, "eth0-tx", "0-7", fired_on=6)
        self.process(300, "irqbalance", "/system.slice/irqbalance.service")
        self.assert_found("irq-on-pinned-cpu", "IRQ 32 (eth0-tx) fires on 6", "for irq in 31 32;", "irqbalance runs")

    def test_a_quota_on_the_container_or_its_pod(self):
        self.cgroup(self.cgroups["app"], {"cpu.max": "200000 100000", "cpu.stat": "nr_periods 9\nnr_throttled 0"})
        self.assert_found("throttled-exclusive", severity="info")
        self.cgroup(self.cgroups[""], {"cpu.max": "200000 100000", "cpu.stat": "nr_periods 3076\nnr_throttled 34"})
        self.assert_found("throttled-exclusive", "34 of 3076", "kubepods-poduid_dpdk.slice CPUQuota=")

    def test_an_affinity_that_containers_inherit(self):
        cgroup = self.pod("web", 100, {"app": "0-5"}, guaranteed=False)["app"]
        self.process(self.next_pid, "app", cgroup, "0-3")
        self.assert_absent("inherited-affinity")
        self.process(500, "containerd", "/system.slice/containerd.service", "0-3")
        self.assert_found("inherited-affinity", "has 0-3 of 0-5")


class Load(DoctorTest):
    def test_a_host_near_its_limits(self):
        for files, sign in (({"memory.max": 512 << 20, "memory.current": 503 << 20}, "503Mi of 512Mi"),
                            ({"memory.stat": f"inactive_file {200 << 20}"}, None),
                            ({"memory.events": "oom_kill 3"}, "3 times"),
                            ({"memory.pressure": "full avg10=30.00 avg60=20.00 avg300=1.00"}, "30% of the time"),
                            ({"pids.max": 100, "pids.current": 95}, "95 of 100 tasks")):
            self.cgroup("/system.slice", files)
            self.assert_found("near-limit", sign) if sign else self.assert_absent("near-limit")
        self.cgroup("/system.slice", {"pids.current": 1, "memory.pressure": "", "memory.current": 201 << 20})
        self.assert_found("near-limit", "was near", severity="info")

    def test_reserved_cpus_that_are_too_few(self):
        self.use_static_policy("0-7", {})
        self.cgroup("/system.slice", {"cpu.pressure": "some avg10=71.50 avg60=64.00 avg300=9.00 total=1"})
        self.assert_found("reserved-overloaded", "72% of the time")

    def test_a_reservation_that_the_weights_do_not_honour(self):
        self.make_machine(cores=4)
        self.kubelet(systemReserved={"cpu": "8"})
        self.cgroup("/system.slice", {"cpu.weight": 100})
        self.assert_found("host-outweighed", "against 313", "CPUWeight=313", severity="info")

    def test_a_file_that_the_command_line_names_must_exist(self):
        (self.root / KUBELET[1:]).unlink()
        self.coreward("doctor", "--kubelet-config", "/no/such.yaml", expect=2)
