"""A read that fails is not taken for absence. A folder in place of a file fails to read, even for root."""
import json
import shutil

from capture import KUBELET, TOML
from running_node import CGROUPS, PODS, RunningNode

BASELINE = "/run/coreward/baseline.json"
RECORD = "/run/coreward/record.json"


class Unreadable(RunningNode):
    def setUp(self):
        super().setUp()
        self.cgroup(PODS, {"cpuset.cpus": "0-7"})

    def make_unreadable(self, path):
        (self.root / path[1:]).unlink(missing_ok=True)
        (self.root / path[1:]).mkdir(parents=True)

    def assert_unknown(self, path, name="node-unreadable"):
        status = self.report("status", expect=1)
        self.assertFalse(status["in_sync"])
        self.assertIn(path, "".join(one["message"] for one in status["warnings"] if one["id"] == name))
        self.assertIn("Not in sync", self.coreward("status", expect=1).stdout)

    def writes(self):
        return {(change["cgroup"], change["file"]) for change in self.report("apply", "--dry-run")["changes"]
                if change["outcome"] == "would-change"}

    def test_the_kubelets_process(self):
        for name in ("stat", "status", "cgroup"):
            with self.subTest(name):
                self.setUp()
                self.assertTrue(self.report("status")["kubelet"]["running"])
                self.make_unreadable(f"/proc/600/{name}")
                self.assert_unknown(f"/proc/600/{name}")
                # The kubelet may run with what the file said before.
                self.kubelet(kubeReserved={"memory": "1Gi"})
                self.assertEqual(self.writes(), set())
                self.assertIn("node-unreadable", self.report("doctor", expect=1)["checks"])

    def test_a_process_that_has_ended_is_absent(self):
        (self.root / "proc/600/stat").unlink()
        self.assertEqual(self.report("status")["warnings"], [])
        self.kubelet(kubeReserved={"memory": "1Gi"})
        self.assertEqual(self.writes(), {(PODS, "memory.max")})

    def test_another_process_does_not_matter_once_the_kubelet_is_found(self):
        self.make_unreadable("/proc/500/stat")
        self.assertEqual(self.report("status")["warnings"], [])
        self.assertEqual(self.report("doctor")["checks"]["inherited-affinity"], "not-checked")

    def test_without_its_files_the_kubelets_settings_are_unknown(self):
        (self.root / KUBELET[1:]).unlink()
        self.write(TOML, 'system_reserved.memory = "1Gi"')
        self.make_unreadable("/proc/600/stat")
        self.assert_unknown("/proc/600/stat", "kubelet-settings-unknown")
        self.assertEqual(self.writes(), set())

    def test_a_limit_is_not_undone_for_want_of_the_capacity(self):
        for path, file in (("/proc/meminfo", "memory.max"), ("/proc/sys/kernel/pid_max", "pids.max")):
            with self.subTest(path):
                self.setUp()
                shutil.rmtree(self.root / "proc/600")
                (self.root / KUBELET[1:]).unlink()
                self.write(TOML, "kube_reserved.cpu = 1")
                ours = {name: {"earlier": "max"} for name in ("memory.max", "pids.max")}
                self.write(RECORD, json.dumps({"version": 2, "cgroups": {
                    PODS: {"role": "pods", "unit": PODS[1:], "files": ours}}}))
                self.assertNotIn((PODS, file), self.writes())
                self.make_unreadable(path)
                self.assertNotIn((PODS, file), self.writes())
                self.assert_unknown(path)

    def test_the_baseline(self):
        weight, cpuset = (PODS, "cpu.weight"), ("/system.slice", "cpuset.cpus")
        self.cgroup(PODS, {"cpu.weight": 391})  # for ten CPUs, of which two have gone offline
        for settings, held in (('cpus.reserved = "0-1"', {weight}), ("cpus.reserved_count = 2", {weight, cpuset})):
            with self.subTest(settings):
                self.write(TOML, settings)
                self.write(BASELINE, "{")
                self.assertLessEqual({weight, cpuset}, self.writes())
                self.write(BASELINE, '{"version": 99}')
                self.assertEqual({weight, cpuset} - self.writes(), held)
                self.make_unreadable(BASELINE)
                self.assertEqual({weight, cpuset} - self.writes(), held)
                self.assert_unknown(BASELINE)
                (self.root / BASELINE[1:]).rmdir()

    def test_the_cpuset_of_a_unit(self):
        self.write(TOML, 'cpus.reserved = "0-1"\ncgroups.leave_alone = ["ptp4l"]')
        self.cgroup("/system.slice/cron.service", {"cgroup.procs": ""})
        self.cgroup("/system.slice/ptp4l.service", {"cgroup.procs": ""})
        self.assertIn(("/system.slice/cron.service", "cpuset.cpus"), self.writes())
        self.make_unreadable(f"{CGROUPS}/system.slice/ptp4l.service/cpuset.cpus")
        self.assert_unknown("ptp4l.service/cpuset.cpus")
        self.assertEqual({path for path, file in self.writes() if file == "cpuset.cpus"} - {PODS}, set())

    def test_whether_the_service_runs(self):
        self.use_placement({"a": "2-3"})
        pid = json.loads((self.root / "run/coreward/placement.json").read_text())["state"]["pid"]
        self.make_unreadable(f"/proc/{pid}/stat")
        self.assert_unknown(f"/proc/{pid}/stat")
        self.assertNotIn("the service is not running", self.coreward("status", expect=1).stderr)

    def test_whether_tuned_runs(self):
        for path in ("/proc/500/stat", "/proc/cmdline"):
            with self.subTest(path):
                self.setUp()
                self.use_static_policy("0-3,6-7", {"uid-a": {"app": "4-5"}})
                self.interrupt(24, "eth0", "0-7", fired_on=4)
                self.write(TOML, "quiet.enable = true")
                if path.endswith("stat"):
                    self.write("/etc/tuned/active_profile", "cpu-partitioning")
                self.assertIn(("/proc/irq/24", "smp_affinity_list"), self.writes())
                self.make_unreadable(path)
                self.assertNotIn(("/proc/irq/24", "smp_affinity_list"), self.writes())
                self.assert_unknown(path, "quiet-unknown")

    def test_the_cgroup_tree(self):
        for path in (f"{CGROUPS}/cgroup.controllers", "/proc/self/mountinfo"):
            with self.subTest(path):
                self.setUp()
                (self.root / CGROUPS[1:] / "cgroup.controllers").unlink()
                self.make_unreadable(path)
                for command in (["plan"], ["status"], ["apply", "--dry-run"]):
                    self.assertRegex(self.coreward(*command, expect=3).stderr, f"are unknown: cannot read .*{path}")
                checks = self.report("doctor", expect=1)["checks"]
                self.assertEqual([checks[name] for name in ("node-unreadable", "configuration-broken", "drift",
                                                            "missing-controller", "inherited-affinity")],
                                 ["found", "passed", "not-checked", "not-checked", "not-checked"])
                self.coreward("topology")
