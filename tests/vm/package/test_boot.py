"""A node that boots with the DEB installed. Each class is one boot, and prepares the next."""
import json
import re
from pathlib import Path

from node import containerd, coreward, example, kubelet, processes, service
from node.case import NodeAssertions
from node.cgroups import CPUS, KUBE_RESERVED, PODS, SYSTEM_RESERVED
from node.commands import main_pid, run, systemctl, wait_for, write_file
from node.machine import ALL_CPUS

PROGRAM = Path("/usr/bin/coreward")
UNITS = Path("/etc/systemd/system")
SEEN_BEFORE_THE_KUBELET = Path("/run/seen-before-the-kubelet")
CPUSETS = {PODS: {CPUS: "2-5"}, KUBE_RESERVED: {CPUS: "0-1"}, SYSTEM_RESERVED: {CPUS: "0-1"}}
WANTED = {str(cgroup.file(name)): value
          for cgroup, limits in example.LIMITS.items() for name, value in (limits | CPUSETS[cgroup]).items()}


def journal(*matches):
    run("journalctl", "--sync")
    text = run("journalctl", "--boot", "--quiet", "--output=json", *matches).stdout
    return [json.loads(line) for line in text.splitlines()]


def seconds_after_boot(entry):
    return int(entry["__MONOTONIC_TIMESTAMP"]) / 1e6


class BootTest(NodeAssertions):
    def assert_kubelet_healthy_at_the_first_try(self):
        """Its unit has no Restart=, and nothing here starts it."""
        def settled():
            return systemctl("show", "--value", "--property=ActiveState", "kubelet") == "failed" or (
                kubelet.is_healthy() and "Starting Kubelet Plugin Manager" in kubelet.log())

        wait_for("the kubelet to start", settled, timeout=240, interval=1)
        self.assertTrue(kubelet.is_healthy(), kubelet.log()[-3000:])
        self.assertEqual(systemctl("show", "--value", "--property=NRestarts", "kubelet"), "0")


class Install(BootTest):
    def test_nothing_is_enforced_before_the_reboot(self):
        kubelet.configure(example.KUBELET_SETTINGS)
        run("dpkg", "--install", "first.deb")
        self.assertIn(run("coreward", "doctor", expect=None).returncode, (0, 1))
        # The example gives system-reserved a cgroup of its own, and the kubelet runs in system.slice.
        coreward.configure(cgroups={"also_pin": ["system.slice", "init.scope"]})
        self.assertEqual([cgroup for cgroup in example.LIMITS if cgroup.exists()], [])

        # Its first start writes the configuration that the next boots use.
        containerd.start()
        write_file(UNITS / "kubelet.service.d/witness.conf", f"""\
[Service]
ExecStartPre=-/bin/sh -c 'grep --with-filename "" {" ".join(WANTED)} >{SEEN_BEFORE_THE_KUBELET}'
""")
        systemctl("add-wants", "multi-user.target", "containerd.service", "kubelet.service")


class GoodConfiguration(BootTest):
    def test_the_limits_are_in_place_before_the_kubelet(self):
        self.assert_kubelet_healthy_at_the_first_try()
        seen = dict(line.split(":") for line in SEEN_BEFORE_THE_KUBELET.read_text().splitlines())
        self.assertEqual(seen, WANTED)

        ready = int(service.show("ActiveEnterTimestampMonotonic")) / 1e6
        began = int(service.show("ExecMainStartTimestampMonotonic")) / 1e6
        first_line = seconds_after_boot(journal("SYSLOG_IDENTIFIER=kubelet")[0])
        written_before = {(entry["COREWARD_CGROUP"], entry["COREWARD_FILE"])
                          for entry in journal("COREWARD_OUTCOME=changed") if seconds_after_boot(entry) < first_line}
        self.assertLessEqual({(cgroup.path, name) for cgroup, limits in example.LIMITS.items() for name in limits},
                             written_before)
        self.assertLess(ready, first_line)
        print(f"coreward began at {began:.1f} s, ready at {ready:.1f} s; the kubelet spoke at {first_line:.1f} s")

        wait_for("the widened cpusets' repair", lambda: run("coreward", "status", expect=None).returncode == 0)
        self.assert_files(example.LIMITS)
        self.assert_files(CPUSETS)
        self.assert_run_on("0-1", 1, main_pid("kubelet"))
        self.assertEqual(service.show("NRestarts"), "0")

    def test_the_unit_is_sandboxed(self):
        report = run("systemd-analyze", "security", "coreward.service").stdout
        exposure = float(re.search(r"Overall exposure level for coreward.service: ([\d.]+)", report)[1])
        print(f"exposure {exposure}")
        self.assertLess(exposure, 4)

    @classmethod
    def tearDownClass(cls):
        write_file(coreward.CONFIG, "[cpus\n")


class Removal(BootTest):
    def test_it_gives_the_cpus_back_and_leaves_nothing(self):
        self.assert_run_on("0-1", 1)
        said = run("dpkg", "--purge", "coreward")
        self.assertNotIn("revert failed", said.stderr)
        self.assertEqual(service.show("LoadState"), "not-found")
        self.assertEqual(PODS.effective_cpus(), ALL_CPUS)
        self.assert_run_on(ALL_CPUS, 1)
        self.assertEqual([path for path in (PROGRAM, coreward.CONFIG.parent, coreward.STATE) if path.exists()], [])
        self.assertTrue(kubelet.is_healthy())


class BrokenConfiguration(BootTest):
    def test_the_kubelet_starts_all_the_same(self):
        self.assert_kubelet_healthy_at_the_first_try()
        self.assertEqual((service.show("ActiveState"), service.show("NRestarts")), ("active", "0"))
        self.assertEqual(service.metrics()["coreward_config_valid"], 0)
        self.assertIn(str(coreward.CONFIG), service.show("StatusText"))

    def test_the_last_good_settings_have_outlasted_the_reboot(self):
        self.assertIn("keeping the last good settings", service.show("StatusText"))
        self.assert_files({PODS: CPUSETS[PODS]})
        self.assert_run_on("0-1", 1)

    @classmethod
    def tearDownClass(cls):
        # No coreward will make the reserved cgroups, so this kubelet enforces none.
        kubelet.configure({})
        write_file(UNITS / "coreward.service.d/hang.conf",
                   f"[Service]\nExecStart=\nExecStart=/bin/sh -c 'trap \"\" TERM; {processes.IDLE}'\n")


class HangingService(BootTest):
    def test_the_kubelet_starts_once_the_timeouts_have_passed(self):
        self.assert_kubelet_healthy_at_the_first_try()
        began = seconds_after_boot(journal("UNIT=coreward.service")[0])
        held_back = int(systemctl("show", "--value", "--property=InactiveExitTimestampMonotonic", "containerd")) / 1e6
        print(f"the runtime was held back for {held_back - began:.1f} s")
        self.assertTrue(20 < held_back - began < 40, held_back - began)
        self.assertNotEqual(service.show("NRestarts"), "0")
