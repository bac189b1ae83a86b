"""Each fault is built from what its reporters saw, on a node that is otherwise healthy."""
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from capture import CPU, KUBELET, TOML, fnv1a
from running_node import BOUND, CGROUPS, CPU_STATE, KERNEL_THREAD, PODS, RunningNode, stat_line, weight

ENFORCED = {"enforceNodeAllocatable": ["pods", "kube-reserved"], "kubeReserved": {"pid": "0"}}


class DoctorTest(RunningNode):
    def diagnosis(self):
        """Every run is held to what is true of all: the exit status, the headline and `checks` follow the findings."""
        result = self.coreward("doctor", "-o", "json", expect=None)
        report = json.loads(result.stdout)
        faults = {one["id"] for one in report["findings"] if one["severity"] != "info"}
        self.assertEqual(result.returncode, int(bool(faults)), result.stderr)
        self.assertEqual({name for name, outcome in report["checks"].items() if outcome == "found"},
                         {one["id"] for one in report["findings"]} - {"not-checked"})
        headline = re.match(r"(?:No fault found|Found (.*?))\. (\d+) of (\d+) checks passed",
                            self.coreward("doctor", expect=result.returncode).stdout)
        self.assertEqual((set(re.findall(r"[\w-]+", headline[1] or "")), int(headline[2]), int(headline[3])),
                         (faults, list(report["checks"].values()).count("passed"), len(report["checks"])))
        for finding in report["findings"]:
            subprocess.run(["bash", "-n", "-c", finding["fix"]], check=True)
            self.assertRegex(finding["fix"], r"(?m)^[a-z]|delete the pod")
        return report

    def findings(self):
        return self.diagnosis()["findings"]

    def fix_of(self, name):
        [fix] = [one["fix"] for one in self.findings() if one["id"] == name]
        return fix

    def assert_found(self, name, *parts, severity=None):
        found = [one for one in self.findings() if one["id"] == name]
        self.assertTrue(found, f"no {name}")
        text = "\n".join(line for one in found for line in (one["message"], *one["evidence"], one["fix"]))
        for part in parts:
            self.assertIn(part, text)
        self.assertIn(found[0]["severity"], [severity] if severity else ["warning", "error"])
        return text

    def assert_passed(self, name):
        report = self.diagnosis()
        self.assertEqual(report["checks"][name], "passed", report["findings"])

    def assert_not_applicable(self, name):
        report = self.diagnosis()
        self.assertEqual(report["checks"][name], "not-applicable", report["findings"])

    def assert_not_checked(self, name):
        report = self.diagnosis()
        self.assertEqual(report["checks"][name], "not-checked", report["findings"])

    def assert_healthy(self):
        report = self.diagnosis()
        self.assertEqual([one for one in report["findings"] if one["severity"] != "info"], [])
        self.assertEqual([name for name, outcome in report["checks"].items() if outcome == "not-checked"], [])

    def make_unreadable(self, path):
        """Root reads a file of any mode, but nobody reads a folder as one."""
        (self.root / path[1:]).unlink(missing_ok=True)
        (self.root / path[1:]).mkdir(parents=True)


class Healthy(DoctorTest):
    def test_a_stock_node_has_no_finding_and_each_is_documented(self):
        self.pod("web", 100, {"app": "0-7"}, guaranteed=False)
        report = self.report("doctor")
        self.assertEqual((report["findings"], set(report["checks"].values())), ([], {"passed", "not-applicable"}))
        manual = (Path(__file__).parents[2] / "docs/troubleshooting.md").read_text()
        self.assertEqual([name for name in report["checks"] if f"`{name}`" not in manual], [])

    def test_a_machine_without_kubernetes_passes_only_what_it_has(self):
        for folder in ("var", "etc", "proc/500", "proc/600", CGROUPS[1:] + PODS):
            shutil.rmtree(self.root / folder, ignore_errors=True)
        report = self.diagnosis()
        self.assertEqual({name: outcome for name, outcome in report["checks"].items() if outcome != "not-applicable"},
                         {"missing-controller": "passed", "systemd-disagrees": "passed"})
        idle = len(report["checks"]) - 2
        self.assertIn(f"checks passed, {idle} had nothing to check.", self.coreward("doctor").stdout)
        self.assertIn(f'{{result="not-applicable"}} {idle}', self.coreward("doctor", "-o", "prometheus").stdout)

    def test_a_check_counts_once_the_node_has_its_subject(self):
        names = ("double-booked-cpus", "leaked-init-cpus", "uneven-cores", "split-core", "intruder",
                 "irq-on-pinned-cpu", "throttled-exclusive", "numa-misaligned", "inherited-affinity")
        before = self.diagnosis()["checks"]
        self.use_static_policy("0-1,4-7", {"uid-a": {"app": "2-3"}})
        self.pod("a", 2000, {"app": "2-3"})
        after = self.diagnosis()["checks"]
        self.assertEqual([name for name in names if before[name] != "not-applicable"], [])
        self.assertEqual([name for name in names if after[name] == "not-applicable"], [])
        self.assertEqual(after["container-refused"], "not-applicable")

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
        for name in ("lost-cpus", "unplaced-containers", "allocatable-exceeds-pools"):
            self.assert_not_checked(name)

    def test_a_kubelet_whose_settings_cannot_be_had_is_a_fault_and_blinds_what_depends_on_it(self):
        (self.root / KUBELET[1:]).unlink()
        self.assert_found("kubelet-settings-unknown", "Set kubelet.config")
        for name in ("stale-cpu-manager-state", "reserved-memory-mismatch", "missing-reserved-cgroup", "drift"):
            self.assert_not_checked(name)

    def test_what_cannot_be_read_is_not_taken_for_absent(self):
        self.use_static_policy("0-5", {"uid-a": {"app": "6-7"}})
        self.pod("a", 2000, {"app": "6-7"})
        self.interrupt(30, "eth0", "0", fired_on=0)
        for path, name in (("/proc/irq/30/smp_affinity_list", "irq-on-pinned-cpu"),
                           (f"{CGROUPS}{PODS}/memory.current", "near-limit"),
                           (f"{CGROUPS}/system.slice/memory.max", "systemd-disagrees"),
                           ("/var/lib/kubelet/memory_manager_state", "stale-memory-manager-state"),
                           ("/proc/1001/cgroup", "inherited-affinity")):
            with self.subTest(path):
                self.assertIn(self.diagnosis()["checks"][name], ("passed", "not-applicable"))
                self.make_unreadable(path)
                self.assert_not_checked(name)

    def test_isolated_cpus_are_not_all_that_may_be_pinned(self):
        self.write(f"{CPU}/isolated", "6-7")
        self.use_static_policy("0-7", {})
        self.assert_passed("irq-on-pinned-cpu")
        self.make_unreadable(CPU_STATE)
        self.assert_not_checked("irq-on-pinned-cpu")

    def test_a_warning_of_the_plan_counts_as_a_check_that_found_something(self):
        self.write("/run/coreward/baseline.json", "{")
        self.assertEqual(self.diagnosis()["checks"]["state-unusable"], "found")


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
                self.assert_passed("cpu-manager-checksum")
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

    def test_a_machine_that_has_grown_or_a_policy_that_has_changed_either_way(self):
        self.use_static_policy("0-3", {})
        self.assertEqual(self.fix_of("stale-cpu-manager-state").splitlines()[1:],
                         ["systemctl stop kubelet.service", f"mv {CPU_STATE} {CPU_STATE}.old",
                          "systemctl start kubelet.service"])
        self.write(f"{CPU}/online", "0-3")
        self.assert_passed("stale-cpu-manager-state")
        self.kubelet()
        self.assert_found("stale-cpu-manager-state", 'its policy is "static", and the kubelet\'s is "none"')
        self.write(CPU_STATE, '{"policyName":"none","defaultCpuSet":"","checksum":1353318690}')
        self.assert_passed("stale-cpu-manager-state")
        self.kubelet(cpuManagerPolicy="static", reservedSystemCPUs="0")
        self.assert_found("stale-cpu-manager-state", 'its policy is "none", and the kubelet\'s is "static"')

    def test_under_workload_partitioning_the_reserved_cpus_must_be_out_of_the_default_set(self):
        self.use_static_policy("0-7", {})
        self.write("/etc/kubernetes/openshift-workload-pinning", '{"management": {"cpuset": "0-1"}}')
        self.assert_found("stale-cpu-manager-state", "against workload partitioning")
        self.use_static_policy("2-7", {})
        self.assert_passed("stale-cpu-manager-state")
        self.assert_not_applicable("pods-on-reserved-cpus")

    def test_a_leak_is_what_the_scheduler_does_not_count(self):
        self.use_static_policy("0-1,5-7", {"uid-a": {"init": "4", "app": "2-3"}})
        cgroups = self.pod("a", 2000, {"app": "2-3"})
        self.assert_found("leaked-init-cpus", "default/a", "CPU 4 is left", "container init has 4, and does not run")
        # The same books, where the stopped container is an app that waits for its restart.
        self.cgroup(cgroups[""], {"cpu.weight": weight(3000)})
        self.assert_passed("leaked-init-cpus")

    def test_pods_that_are_gone_or_share_a_cpu(self):
        self.use_static_policy("0-1,4-7", {"uid-a": {"app": "2-3"}, "uid-b": {"app": "3"}})
        self.assert_found("leaked-init-cpus", "CPU 2-3 to pods that are gone")
        self.assert_found("double-booked-cpus", "CPU 3")


class Cgroups(DoctorTest):
    def test_a_v1_slice_without_its_cpuset_folder(self):
        self.use_cgroup_v1(PODS, "/runtime.slice")
        self.kubelet(**ENFORCED, kubeReservedCgroup="/runtime")
        self.assert_passed("missing-reserved-cgroup")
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

    def test_why_a_controller_is_in_no_list(self):
        self.cgroup("", {"cgroup.controllers": "cpuset cpu pids"})
        self.write("/proc/cgroups", "cpu\t0\t9\t1")
        for release, arguments, cause in (("6.12.1", "cgroup_disable=io,memory", "disabled at boot"),
                                          ("7.0-rc1", 'a="b c" cgroup-disable="memory"', "disabled at boot"),
                                          ("6.12.1", "cgroup_disable=memory cgroup_enable=memory", "does not tell"),
                                          ("6.12.1", 'a="b cgroup_disable=memory"', "does not tell"),
                                          ("6.12.1", "ro -- cgroup_disable=memory", "does not tell"),
                                          ("6.1.0-9-amd64", "ro", "not built")):
            with self.subTest(arguments):
                self.write("/proc/sys/kernel/osrelease", release)
                self.write("/proc/cmdline", arguments)
                self.assert_found("missing-controller", cause)

    def test_a_kubelet_that_may_refuse_cgroup_v1(self):
        self.kubelet(failCgroupV1=True)
        self.assert_passed("cgroup-v1-refused")
        self.use_cgroup_v1(PODS)
        self.assert_found("cgroup-v1-refused", "failCgroupV1 is true", severity="error")
        self.kubelet()
        self.assert_found("cgroup-v1-refused", "from 1.35", severity="info")
        self.kubelet(failCgroupV1=False)
        self.assert_passed("cgroup-v1-refused")

    def test_a_partition_that_the_kernel_has_refused(self):
        app = self.pod("a", 2000, {"app": "6-7"})["app"]
        self.cgroup(app, {"cpuset.cpus.partition": "isolated"})
        self.assert_passed("invalid-partition")
        self.cgroup(app, {"cpuset.cpus.partition": "isolated invalid (Parent is not a partition root)"})
        self.assert_found("invalid-partition", "default/a/app is isolated invalid (Parent", f"member >{CGROUPS}{app}/")

    def test_containers_outside_the_tree_prove_a_mismatch_whatever_the_files_say(self):
        self.assert_passed("driver-mismatch")
        stray = "/kubepods-burstable-pod1.slice:cri-containerd:2"
        self.cgroup(stray, {"cgroup.procs": 7})
        self.assert_found("driver-mismatch", stray, "SystemdCgroup = true", severity="error")
        self.cgroup(stray, {"cgroup.procs": ""})
        self.assert_passed("driver-mismatch")
        self.kubelet(cgroupDriver="cgroupfs")
        self.assert_found("driver-mismatch", "is cgroupfs and the runtime's is systemd", "SystemdCgroup = false",
                          severity="error")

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
        self.assert_passed("duplicate-cgroup-mounts")
        with (self.root / "proc/self/mountinfo").open("a") as table:
            table.write(f"90 25 0:26 {PODS}/a.scope /run/c/rootfs/sys rw - cgroup cgroup rw,name=systemd\n")
        self.assert_found("duplicate-cgroup-mounts", "umount -- /run/c/rootfs/sys")

    def test_drift_from_the_kubelets_values_or_from_the_plan(self):
        self.cgroup(PODS, {"pids.max": 127000})
        self.assert_passed("drift")
        self.cgroup(PODS, {"pids.max": 77000})
        self.assert_found("drift", "pids.max is 77000, and should be 127000", "systemctl restart kubelet")
        self.write(TOML, 'cpus.reserved = "0-1"')
        self.assert_found("drift", "/system.slice cpuset.cpus", "coreward apply")

    def test_a_limit_that_systemd_does_not_know(self):
        self.cgroup("/system.slice", {"memory.max": 6 << 30, "cpuset.cpus": "1-2"})
        self.write("/run/systemd/system.control/system.slice.d/50-AllowedCPUs.conf", "[Slice]\nAllowedCPUs=")
        self.assert_found("systemd-disagrees", f"MemoryMax={6 << 30}", "has no AllowedCPUs")
        self.write("/etc/systemd/system/system.slice.d/60-own.conf", "[Slice]\nAllowedCPUs=1-2\nMemoryMax=6G")
        self.assert_passed("systemd-disagrees")

    def test_of_a_slices_unit_files_only_the_highest_counts(self):
        self.cgroup("/system.slice", {"memory.max": 6 << 30})
        self.write("/usr/local/lib/systemd/system/system.slice", "[Slice]\nMemoryMax=6G")
        self.assert_passed("systemd-disagrees")
        self.write("/etc/systemd/system/system.slice", "[Slice]")
        self.assert_found("systemd-disagrees", "MemoryMax")

    def test_a_units_values_are_read_as_systemd_reads_them(self):
        unit = "/etc/systemd/system/system.slice.d/own.conf"
        for lines, file, same, other in (("MemoryMax=1.5G", "memory.max", 3 << 29, 1 << 30),
                                         ("MemoryMax = 1G 512M", "memory.max", 3 << 29, "max"),
                                         ("MemoryMax=5000", "memory.max", 4096, 8192),
                                         ("MemoryMax=12.5%", "memory.max", 2097152000, 1 << 31),
                                         ("MemoryMax=1G\nMemoryMax=infinity", "memory.max", "max", 1 << 30),
                                         ("MemoryMax=1G\nMemoryMax=2Gi", "memory.max", 1 << 30, 2 << 30),
                                         ("MemoryMax=1G\nMemoryLimit=2G", "memory.max", 1 << 30, 2 << 30),
                                         ("MemoryMax=\\\n# x\n 1G", "memory.max", 1 << 30, "max"),
                                         ("[Unit]\nMemoryMax=1G", "memory.max", "max", 1 << 30),
                                         ("TasksMax=10%", "pids.max", 12700, 10),
                                         ("CPUWeight=200", "cpu.weight", 200, 100),
                                         ("AllowedCPUs=0 1,4-5", "cpuset.cpus", "0-1,4-5", ""),
                                         ("AllowedCPUs=0\nAllowedCPUs=2", "cpuset.cpus", "0,2", "2"),
                                         ("AllowedCPUs=0\nAllowedCPUs=\nAllowedCPUs=2", "cpuset.cpus", "2", "0,2")):
            with self.subTest(lines):
                self.write(unit, f"[Slice]\n{lines}")
                self.cgroup("/system.slice", {file: same})
                self.assert_passed("systemd-disagrees")
                self.cgroup("/system.slice", {file: other})
                self.assert_found("systemd-disagrees", f"/system.slice {file} is")
            (self.root / f"{CGROUPS[1:]}/system.slice/{file}").unlink()

    def test_a_drop_in_for_a_prefix_of_the_name_or_for_every_slice(self):
        self.kubelet(kubeReservedCgroup="/kube-reserved.slice")
        self.cgroup("/kube.slice/kube-reserved.slice", {"memory.max": 1 << 30})
        self.write("/usr/lib/systemd/system/kube-.slice.d/a.conf", "[Slice]\nMemoryMax=1G")
        self.assert_passed("systemd-disagrees")
        self.write("/etc/systemd/system/kube-reserved.slice.d/a.conf", "[Slice]\nMemoryMax=2G")
        self.assert_found("systemd-disagrees", "kube-reserved.slice.d/a.conf says MemoryMax=2G")
        self.write("/etc/systemd/system/slice.d/b.conf", "[Slice]\nMemoryMax=1G")
        self.assertNotIn("kube-reserved", self.assert_found("systemd-disagrees", f"{PODS} memory.max"))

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
        self.assert_passed("configuration-broken")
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
        self.assert_not_applicable("uneven-cores")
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
        # So the fixes move things by hand. test_quiet has the fix that turns quiet CPUs on.
        self.write("/etc/coreward/conf.d/by-hand.toml", "quiet.move = []")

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

    def test_the_worker_of_an_ordered_workqueue_stays_after_the_fix_and_is_no_intruder(self):
        for pid, name in ((1, "systemd"), (500, "containerd"), (600, "kubelet")):
            self.process(pid, name, "/system.slice/a.service", "0-1")
        self.process(22, "kworker/u16:1", "/", last_cpu=7, flags=KERNEL_THREAD | BOUND)
        self.write("/sys/devices/virtual/workqueue/cpumask", "ff")
        self.assert_found("intruder", "kworker/u16:1")
        self.write("/sys/devices/virtual/workqueue/cpumask", "03")
        self.assert_passed("intruder")

    def test_conmon_in_the_pods_cgroup_is_an_intruder_even_on_its_own_pods_cpus(self):
        conmon = f"{self.cgroups['']}/crio-conmon-1.scope"
        self.cgroup(conmon, {"cgroup.procs": 900})
        self.process(900, "conmon", conmon, last_cpu=6)
        self.assert_found("intruder", "conmon (900) in default/dpdk last ran on 6", "infra_ctr_cpuset", "pid in 900;")
        self.assertIn("conmon (900)", [row["such_as"] for row in self.report("explain", "cpu6")["others"]])
        self.assertEqual([row["name"] for row in self.report("explain", "dpdk")["containers"]], ["app"])

    def test_a_sandbox_that_runs_its_pod_is_no_intruder_on_its_cpus_and_is_never_sent_to_the_reserved_ones(self):
        self.use_static_policy("0-3", {"uid-dpdk": {"app": "6-7"}, "uid-vm": {"app": "4-5"}})
        pod = self.pod("vm", 2000, {})[""]
        for name, child in (("qemu-system-x86", "/cri-containerd-9.scope"), ("cloud-hyperviso", "/kata_9"),
                            ("exe", "/cri-containerd-9.scope"), ("exe", "")):
            with self.subTest(name=name, child=child):
                self.cgroup(pod + child, {"cgroup.procs": 900})
                self.process(900, name, pod + child, "0-5", last_cpu=4)
                self.assertNotIn("(900)", self.assert_found("intruder", severity="info"))
                self.assert_passed("leaked-init-cpus")
                self.assertEqual(self.report("explain", "cpu4")["owner"], "default/vm/(sandbox)")
                self.process(900, name, pod + child, "0-7", last_cpu=6)
                self.assertNotIn("pid in", self.assert_found("intruder", "last ran on 6", "--cpu-list 2-5 900"))
        self.process(900, "qemu-system-x86", "/kata_overhead/9", last_cpu=6)
        self.assertNotIn("taskset", self.assert_found("intruder", "sandbox_cgroup_only"))

    def write_interrupts(self, sources, heading="CPU0 CPU6"):
        self.write("/proc/interrupts", "\n".join(
            [heading, *(f"{number}: 0 9 {source}" for number, source in enumerate(sources, 40)), "ERR: 0"]))
        for number in range(40, 40 + len(sources)):
            self.write(f"/proc/irq/{number}/smp_affinity_list", "0-7")

    def test_the_names_of_interrupts_on_each_architecture(self):
        devices = {"IO-APIC 16-fasteoi ehci_hcd:usb1, nvme0q1": "ehci_hcd:usb1, nvme0q1",
                   "IR-PCI-MSIX-0000:00:1f.6 0-edge PCIe PME, aerdrv": "PCIe PME, aerdrv",
                   "PCI-MSI 9-edge nvme0q0, nvme0q1": "nvme0q0, nvme0q1", "PCI-MSI-edge eth0 rx": "eth0 rx",
                   "Hyper-V PCIe MSI 7-edge mlx5_comp0": "mlx5_comp0", "xen-dyn -event blkif": "blkif",
                   "GICv3 33 Level uart-pl011": "uart-pl011", "ITS-MSI 3 Edge ACPI Ged": "ACPI Ged",
                   "XICS 4096 Edge RAS_EPOW": "RAS_EPOW", "XIVE-IRQ 17 Level -fasteoi ibmvscsi": "ibmvscsi",
                   "PCI-MSI 5-edge": "no device", "GICv3 40 Level": "no device", "": "no device"}
        self.write_interrupts(devices)
        self.assert_found("irq-on-pinned-cpu", *(f"IRQ {number} ({name}) fires on 6"
                                                 for number, name in enumerate(devices.values(), 40)))

    def test_an_interrupt_that_each_cpu_has_is_no_finding(self):
        self.write_interrupts(["GICv3 27 Level kvm guest vtimer", "GICv3 23 Level some-pmu", "XICS 2 Edge IPI",
                               "XIVE-IPI 0 Edge IPI-0", "RISC-V INTC 5 Edge riscv-timer", "xen-percpu -virq timer6"])
        self.assert_passed("irq-on-pinned-cpu")

    def test_a_kernel_that_says_which_interrupts_it_places_is_believed(self):
        self.write_interrupts(["PCI-MSI 1-edge some-raid", "PCI-MSI 2-edge hpsa0-msix0"])
        self.assert_found("irq-on-pinned-cpu", "for irq in 40;")
        (self.root / "proc/irq/40/smp_affinity_list").chmod(0o444)
        self.assert_found("irq-on-pinned-cpu", "for irq in 41;")
        self.write("/sys/kernel/debug/irq/irqs/41", "dstate: 0x1\n  IRQD_AFFINITY_MANAGED")
        self.assertNotIn("for irq", self.assert_found("irq-on-pinned-cpu", severity="info"))

    def test_the_live_mask_counts_and_each_owner_of_it_is_named(self):
        self.process(300, "irqbalance", "/system.slice/irqbalance.service", "0")
        self.process(301, "tuned", "/system.slice/tuned.service", "0")
        self.interrupt(32, "eth0", "0-5", fired_on=6)
        self.assert_passed("irq-on-pinned-cpu")
        self.write("/proc/irq/32/smp_affinity_list", "0-7")
        self.write("/proc/irq/32/effective_affinity_list", "2")
        self.assert_found("irq-on-pinned-cpu", "may fire on 6-7", severity="info")
        self.write("/proc/irq/32/effective_affinity_list", "6")
        self.assert_found("irq-on-pinned-cpu", "irqbalance runs", "tuned runs", "for irq in 32; do echo 0-1 >")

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
        self.assert_passed("inherited-affinity")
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
            if sign:
                self.assert_found("near-limit", sign)
            else:
                self.assert_passed("near-limit")
        self.cgroup("/system.slice", {"pids.current": 1, "memory.pressure": "", "memory.current": 201 << 20})
        self.assert_found("near-limit", "was near", severity="info")

    def test_a_reservation_that_has_become_a_cap_is_mended_where_it_is_set(self):
        self.cgroup("/system.slice", {"memory.max": 512 << 20, "memory.current": 503 << 20})
        self.assert_found("near-limit", "set-property --runtime -- system.slice MemoryMax=infinity")
        self.kubelet(enforceNodeAllocatable=["pods", "system-reserved"], systemReserved={"memory": "512Mi"},
                     systemReservedCgroup="/system")
        self.assertNotIn("set-property", self.assert_found("near-limit", "503Mi of 512Mi", "-compressible"))

    def test_reserved_cpus_that_are_too_few(self):
        self.use_static_policy("0-7", {})
        self.cgroup("/system.slice", {"cpu.pressure": "some avg10=71.50 avg60=64.00 avg300=9.00 total=1"})
        self.assert_found("reserved-overloaded", "72% of the time")

    def test_a_reservation_that_the_weights_do_not_honour(self):
        self.make_machine(cores=4)
        self.kubelet(systemReserved={"cpu": "8"})
        self.cgroup("/system.slice", {"cpu.weight": 100})
        self.assert_found("host-outweighed", "against 313", "CPUWeight=313", severity="info")
        self.cgroup("/system.slice", {"cpu.weight": 313})
        self.assert_passed("host-outweighed")

    def test_a_file_that_the_command_line_names_must_exist(self):
        (self.root / KUBELET[1:]).unlink()
        self.coreward("doctor", "--kubelet-config", "/no/such.yaml", expect=2)


class MemoryManager(DoctorTest):
    STATE = "/var/lib/kubelet/memory_manager_state"
    GIB = 1 << 30

    def setUp(self):
        """Two nodes of 8Gi. The first reserves 1Gi, and the second has two huge pages of that size."""
        super().setUp()
        for node, pages in enumerate((0, 2)):
            self.write(f"/sys/devices/system/node/node{node}/meminfo", f"Node {node} MemTotal: {8 << 20} kB")
            self.huge_pages(node, pages)
        self.reserve({0: {"memory": "1Gi"}})

    def huge_pages(self, node, pages):
        self.write(f"/sys/devices/system/node/node{node}/hugepages/hugepages-1048576kB/nr_hugepages", pages)

    def reserve(self, by_node, **settings):
        self.kubelet(**{"memoryManagerPolicy": "Static", "systemReserved": {"memory": "924Mi"}, **settings},
                     reservedMemory=[{"numaNode": node, "limits": limits} for node, limits in by_node.items()])

    def books(self):
        """With a container that holds 1Gi on the second node."""
        def table(total, system, allocatable, held=0):
            return {"total": total * self.GIB, "systemReserved": system * self.GIB, "reserved": held * self.GIB,
                    "allocatable": allocatable * self.GIB, "free": (allocatable - held) * self.GIB}
        tables = ((table(8, 1, 7), table(0, 0, 0)), (table(8, 0, 6, held=1), table(2, 0, 2)))
        return {"policyName": "Static",
                "entries": {"p": {"a": [{"numaAffinity": [1], "type": "memory", "size": self.GIB}]}},
                "machineState": {str(node): {"numberOfAssignments": node, "cells": [node],
                                             "memoryMap": {"memory": memory, "hugepages-1Gi": huge}}
                                 for node, (memory, huge) in enumerate(tables)}}

    def test_what_has_changed_since_the_books_were_written(self):
        self.assert_not_checked("stale-memory-manager-state")
        self.write(self.STATE, json.dumps(self.books()))
        self.assert_passed("stale-memory-manager-state")
        self.huge_pages(1, 1)
        self.assert_found("stale-memory-manager-state", "hugepages-1Gi on NUMA node 1", f"mv {self.STATE} ")
        self.huge_pages(1, 2)
        self.reserve({1: {"memory": "1Gi"}})
        self.assert_found("stale-memory-manager-state", "on NUMA node 0, and reservedMemory 0")
        self.kubelet()
        self.assert_found("stale-memory-manager-state", 'its policy is "Static"')
        self.reserve({0: {"memory": "1Gi"}})
        (self.root / "sys/devices/system/node/node1/meminfo").unlink()
        self.assert_not_checked("stale-memory-manager-state")
        shutil.rmtree(self.root / "sys/devices/system/node/node1")
        self.assert_found("stale-memory-manager-state", "NUMA node 1, which the machine lacks")

    def test_books_that_contradict_themselves(self):
        for change, cause in (({"entries": {}}, "counts 1 assignment on NUMA node 1, and lists 0"),
                              ({"machineState": {}}, "which it does not list")):
            self.write(self.STATE, json.dumps(self.books() | change))
            self.assert_found("stale-memory-manager-state", cause)

    def test_a_damaged_file_under_any_policy(self):
        self.kubelet()
        # This sum is a real kubelet's, and the next is from its tests.
        self.write(self.STATE, '{"policyName":"None","machineState":{},"checksum":4236770233}')
        self.assert_passed("stale-memory-manager-state")
        table = {"total": 2048, "systemReserved": 512, "allocatable": 1536, "reserved": 512, "free": 1024}
        summed = {"policyName": "static", "machineState": {"0": {"memoryMap": {"memory": table}, "cells": []}},
                  "entries": {"pod": {"container1": [{"numaAffinity": [0], "type": "memory", "size": 512}]}}}
        for text, cause in ((json.dumps(summed | {"checksum": 1}), "gives 4215593881"), ("", "not the JSON"),
                            ('{"policyName":"None","machineState":{"0":', "not the JSON"),
                            ('{"machineState":{"0":{"numberOfAssignments":"1"}}}', "not the JSON")):
            self.write(self.STATE, text)
            self.assert_found("stale-memory-manager-state", cause)

    def test_a_reservation_that_the_kubelet_refuses(self):
        self.reserve({0: {"memory": "1000Mi"}, 1: {"memory": "24Mi"}})
        self.assert_passed("reserved-memory-mismatch")
        for by_node, settings, cause in (
                ({0: {"memory": "924Mi"}}, {}, "adds up to 924Mi"), ({}, {}, "1Gi in all"),
                ({2: {"memory": "1Gi"}}, {}, "NUMA node 2"),
                ({0: {"memory": "1Gi", "hugepages-1Gi": "1Gi"}}, {}, "reserves hugepages-1Gi"),
                ({0: {"memory": "1Gi"}}, {"evictionHard": {"memory.available": "25%"}}, "threshold to 5163188224"),
                ({}, {"systemReserved": {}, "evictionHard": {"nodefs.available": "1%"}}, "reserves no memory")):
            with self.subTest(cause):
                self.reserve(by_node, **settings)
                self.assert_found("reserved-memory-mismatch", cause, severity="error")


class OutsideText(DoctorTest):
    SHELLS = (["dash"], ["bash", "--norc"], ["bash", "--norc", "-i"],
              ["bash", "--norc", "+O", "interactive_comments", "-i"], ["zsh", "-f", "-s"],
              ["zsh", "-f", "-i", "-s"], ["zsh", "-f", "-o", "interactive_comments", "-i", "-s"])

    def paste(self, shell, lines):
        """Into a shell that finds no program, in an empty folder. Returns what the lines have written there."""
        program = shutil.which(shell[0])
        if program is None:
            self.skipTest(f"needs {shell[0]}")
        with tempfile.TemporaryDirectory() as scratch:
            subprocess.run([program, *shell[1:]], input=f"{lines}\n".encode(), cwd=scratch, capture_output=True,
                           env={"PATH": scratch, "HOME": scratch, "HISTFILE": "", "LC_ALL": "C.UTF-8"},
                           start_new_session=True, timeout=60, check=False)
            return {file.name: file.read_bytes() for file in Path(scratch).iterdir()}

    def test_a_name_in_a_comment_is_inert(self):
        self.use_static_policy("0-5", {"uid-a": {"app": "6-7"}})
        for name in ("$(:>x)", "`:>x`", ";:>x;", "';:>x;'", '";:>x;"', "\\';:>x;#", "\n:>x\n", "!!;:>x", "|:>x"):
            self.process(800, name, "/system.slice/a.service", "7", last_cpu=7)
            comments = [line for one in self.findings() for line in one["fix"].splitlines() if line.startswith("#")]
            self.assertIn(":>x", "".join(comments))
            for shell in self.SHELLS:
                with self.subTest(name=name, shell=shell):
                    self.assertEqual(self.paste(shell, "\n".join([*comments, "echo >end"])), {"end": b"\n"})

    def test_a_path_in_a_command_reaches_it_byte_for_byte(self):
        self.use_cgroup_v1(PODS)
        table = self.root / "proc/self/mountinfo"
        mounts = table.read_bytes()
        for path in (b"/a b", b"/a\\040'\"$(:>x)!!", b"/a\tb\n`:>x`%s'", b"/a\x9b\xe2\x80\xae\r"):
            escaped = re.sub(rb"[ \t\n\\]", lambda found: b"\\%03o" % found[0][0], path)
            table.write_bytes(mounts + b"90 25 0:26 / " + escaped + b" rw - cgroup cgroup rw,memory\n")
            command = self.fix_of("duplicate-cgroup-mounts").splitlines()[-1]
            self.assertTrue(command.startswith("umount -- ") and command.isprintable(), command)
            for shell in self.SHELLS:
                with self.subTest(path=path, shell=shell):
                    self.assertEqual(self.paste(shell, command.replace("umount --", "printf %s >word", 1)),
                                     {"word": path})

    def test_controls_in_a_name_reach_no_terminal(self):
        self.use_static_policy("0-5", {"uid-a": {"app": "6-7"}})
        cgroups = self.pod("b\u202e\u200b", 100, {"app": "0-7"}, guaranteed=False)
        self.process(800, "NAME", cgroups["app"], last_cpu=7)
        stat = self.root / "proc/800/stat"
        stat.write_bytes(stat.read_bytes().replace(b"NAME", b"a\x9b\xc2\x9b\xe2\x81\xa6\xff"))
        for command in (["doctor"], ["explain", "800"], ["explain", "cpu7"]):
            for form in ("text", "json"):
                with self.subTest(command=command, form=form):
                    output = self.coreward(*command, "-o", form, expect=None).stdout.replace("\\\\", "\\")
                    self.assertTrue(output.isascii(), output)
                    self.assertIn(r"a\x9b\u009b\u2066\xff", output)
                    self.assertIn(r"default/b\u202e\u200b", output)
