"""`doctor` begins with the answer: a failed kubelet, and each cause before its effects."""
import json
import shutil

import test_doctor
from capture import CPU, TOML
from running_node import CGROUPS, CPU_STATE, PODS

UNIT = "/coreward-kubelet-unit.json"


class CausesTest(test_doctor.DoctorTest):
    def order(self, *options):
        findings = self.report("doctor", *options, expect=1)["findings"]
        return [(one["id"], one["folded_under"]) for one in findings if one["severity"] != "info"]


class FailedKubelet(CausesTest):
    """A snapshot has the unit's state in a file. tests/vm/test_kubelet_failure.py asks a real systemd."""

    def fail_with(self, fatal, **fields):
        shutil.rmtree(self.root / "proc/600", ignore_errors=True)
        self.write(UNIT, json.dumps({"version": 1, "unit": "kubelet.service", "state": "failed", "restarts": 0,
                                     "fatal": fatal, "ending": []} | fields))

    def test_it_stands_first_with_a_message_that_we_do_not_know(self):
        self.write(TOML, "cpus.reserved = 99")
        self.fail_with("the moon is full", state="restarting", restarts=12, ending=["Failed with result 'exit-code'."])
        self.assertEqual(self.order(), [("kubelet-failed", None), ("configuration-broken", None)])
        self.assert_found("kubelet-failed", "kubelet.service keeps restarting: the moon is full", "12 times",
                          "'exit-code'", "journalctl --unit kubelet.service", severity="error")

    def test_a_known_message_has_its_fix(self):
        for fatal, advice in {
                "failed to run Kubelet: running with swap on is not supported": "swapoff",
                "validate service connection: validate CRI v1 runtime API for endpoint": "start containerd",
                "validate CRI v1 runtime API: unknown service runtime.v1.RuntimeService": "CRI plugin",
                "failed to load kubelet config file: failed to read kubelet config file": "kubeadm join",
                "unable to load bootstrap kubeconfig: no such file": "certificate has expired",
                "memoryQoS cannot be set when its feature gate is not enabled": "Switch that gate on",
                "inotify_add_watch /sys/fs/cgroup/x: no such file or directory": "journalctl",
                "inotify_add_watch /sys/fs/cgroup/x: no space left on device": "max_user_watches",
                "Failed to start cAdvisor: inotify_init: too many open files": "max_user_"}.items():
            with self.subTest(fatal):
                self.fail_with(fatal, unit="k3s.service")
                self.assertIn(advice, self.fix_of("kubelet-failed"))
                self.assertTrue(self.fix_of("kubelet-failed").endswith("\nsystemctl restart k3s.service"))

    def test_it_takes_the_fix_of_what_keeps_it_from_starting(self):
        self.use_static_policy("0-7", {})
        self.kubelet()
        self.fail_with("start cpu manager error: could not restore state from checkpoint")
        self.assertEqual(self.order()[:2], [("kubelet-failed", None), ("stale-cpu-manager-state", "kubelet-failed")])
        self.assertEqual(self.fix_of("kubelet-failed"),
                         "systemctl reset-failed kubelet.service\n" + self.fix_of("stale-cpu-manager-state"))
        text = self.coreward("doctor", expect=1).stdout
        self.assertRegex(text, r"(?m)^  Cause: .* \[stale-cpu-manager-state\]$")
        self.assertEqual(text.count(f"mv {CPU_STATE}"), 1)

    def test_its_text_stays_text(self):
        self.fail_with("\x1b[2J\nerror: forged $(reboot)", unit="$(reboot).service", ending=["a\nb"])
        text = self.coreward("doctor", expect=1).stdout
        self.assertIn(r"\x1b[2J\nerror: forged", text.replace(r"\x0a", r"\n"))
        self.assertNotIn("\nerror: forged", text)
        self.assertTrue(self.fix_of("kubelet-failed").endswith("restart '$(reboot).service'"))

    def test_one_that_is_only_stopped_is_information(self):
        self.fail_with("", state="stopped")
        self.assert_found("kubelet-stopped", "systemctl enable --now kubelet.service", severity="info")
        self.assert_passed("kubelet-failed")

    def test_a_state_that_is_not_told_is_unknown(self):
        self.assert_not_applicable("kubelet-failed")
        self.fail_with("", state="running")
        self.assert_passed("kubelet-failed")
        for text in ("{", '{"version": 2}', '{"version": 1, "unknown": "systemd hangs"}'):
            self.write(UNIT, text)
            self.assert_not_checked("kubelet-failed")
        (self.root / UNIT[1:]).unlink()
        self.assert_not_checked("kubelet-failed")


class Effects(CausesTest):
    def test_an_offline_cpu_explains_the_checkpoint(self):
        self.use_static_policy("0-7", {})
        self.write(f"{CPU}/present", "0-7")
        self.write(f"{CPU}/online", "0,2-7")
        order = self.order()
        self.assertEqual(order[0], ("kubelet-reserved-not-online", None))
        self.assertIn(("stale-cpu-manager-state", "kubelet-reserved-not-online"), order)

    def test_a_misspelt_key_stands_before_the_errors_that_it_causes(self):
        self.use_static_policy("0-7", {})
        self.configure_kubelet(cgroupdriver="systemd", cpuManagerPolicie="static", reservedSystemCPUs="0-1")
        shutil.rmtree(self.root / (CGROUPS + PODS)[1:])
        order = self.order()
        self.assertEqual(order[0], ("kubelet-ignores-key", None))
        self.assertIn(("stale-cpu-manager-state", "kubelet-ignores-key"), order)
        self.assertIn(("driver-mismatch", "kubelet-ignores-key"), order)
        self.assertNotIn(f"mv {CPU_STATE}", self.coreward("doctor", expect=1).stdout)

    def test_no_fix_restarts_a_kubelet_that_would_not_start(self):
        self.cgroup(PODS, {"cpu.weight": 100})
        self.assertEqual(self.fix_of("drift"), "systemctl restart kubelet.service")
        self.kubelet(evictionSoft={"memory.available": "1Gi"})
        self.assertEqual(self.order(), [("kubelet-will-not-start", None), ("drift", "kubelet-will-not-start")])

    def test_a_missing_irqaffinity_explains_interrupts_on_isolated_cpus(self):
        self.write(f"{CPU}/isolated", "6-7")
        self.write("/proc/cmdline", "isolcpus=6-7")
        self.write("/etc/default/grub", 'GRUB_CMDLINE_LINUX="isolcpus=6-7 irqaffinity=0-1"')
        self.interrupt(24, "eth0", "0-7", fired_on=6)
        self.assertIn(("irq-on-pinned-cpu", "boot-argument-pending"), self.order())

    def test_drift_explains_only_what_apply_mends(self):
        self.write(TOML, 'cpus.reserved = "0-1"')
        self.write(f"{CPU}/isolated", "6-7")
        self.cgroup(PODS, {"cpuset.cpus": "0-7", "cpuset.cpus.effective": "0-7"})
        self.process(700, "stray", "/stray", "7", last_cpu=7)
        order = self.order()
        self.assertEqual(order[order.index(("drift", None)) + 1], ("isolated-in-shared-pool", "drift"))
        self.assertIn(("intruder", None), order)
        self.assertRegex(self.coreward("doctor", expect=1).stdout, r"(?m)^  Effect: .* \[isolated-in-shared-pool\]$")
        self.assertIn(("isolated-in-shared-pool", None), self.order("--ignore", "drift"))

    def test_an_inactive_service_explains_unplaced_containers(self):
        self.use_placement({}, inactive="the runtime has hung up")
        self.pod("late", 100, {"app": "0-7"}, guaranteed=False)
        self.assertIn(("unplaced-containers", "placement-inactive"), self.order())

    def test_a_broken_file_explains_what_could_not_be_checked(self):
        self.write(TOML, "cpus.reserved = 99")
        self.make_unreadable("/proc/interrupts")
        self.write(f"{CPU}/isolated", "6-7")
        self.write(f"{CGROUPS}{PODS}/cpuset.cpus", "0-5")
        unchecked = {"interrupts" in one["message"]: one["folded_under"] for one in self.findings()
                     if one["id"] == "not-checked"}
        self.assertEqual(unchecked, {False: "configuration-broken", True: None})
