"""When something beneath coreward fails, the node keeps working and the log says why."""
import os
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

from node import coreward, example, kubelet, machine, processes, service
from node.cgroups import CPUS, KUBE_RESERVED, PIDS, PODS, SYSTEM_SLICE, WEIGHT, weight_of
from node.commands import run, systemctl, wait_for, write_file
from node.service_case import ServiceTest

DIVIDED = {PODS: {CPUS: "2-5", WEIGHT: weight_of(4000)}, SYSTEM_SLICE: {CPUS: "0-1"}}


class FaultTest(ServiceTest):
    def setUp(self):
        super().setUp()
        coreward.configure()

    def assert_logged(self, text):
        wait_for(f"{text!r} in the log", lambda: any(text in entry["MESSAGE"] for entry in service.journal()))


class Faults(FaultTest):
    def mount(self, *arguments):
        run("mount", *arguments)
        self.addCleanup(run, "umount", "--lazy", arguments[-1])

    def assert_nothing_changes(self, cause):
        applied = coreward.apply(expect=3)
        self.assertIn(cause, next(one["message"] for one in applied["warnings"] if one["id"] == "state-not-saved"))
        self.assertEqual(set(coreward.outcomes(applied).values()), {"failed"})
        self.assertFalse(PODS.exists())
        self.assertGreater(machine.parse_cpus(processes.allowed_cpus(1)), {0, 1})

    def fill_run(self):
        ballast = Path("/run/ballast")
        self.addCleanup(ballast.unlink, missing_ok=True)
        self.assertIn("No space left", run("dd", "if=/dev/zero", f"of={ballast}", "bs=64k", expect=1).stderr)
        return ballast

    def test_with_a_full_run_only_what_is_recorded_is_written_and_the_service_backs_off(self):
        process = self.start()
        self.assert_soon(DIVIDED)
        ballast = self.fill_run()
        coreward.configure(system_reserved={"pids": 5000, "enforce": ["cpuset", "pids"]})
        wait_for("the refusal", lambda: "Not in sync" in service.show("StatusText"))
        self.assertEqual(SYSTEM_SLICE.limit(PIDS), "max")
        self.assertFalse(service.METRICS.exists() and service.metrics()["coreward_in_sync"])
        PODS.write(CPUS, "2-6")
        self.assert_soon(DIVIDED)

        # A service that tried again and again would make thousands of reads in this time.
        def reads():
            return int(Path(f"/proc/{process}/io").read_text().partition("syscr:")[2].split()[0])

        time.sleep(5)
        before = reads()
        time.sleep(5)
        self.assertLess(reads() - before, 1000)

        ballast.unlink()
        systemctl("reload", "coreward")
        self.assert_soon({SYSTEM_SLICE: {PIDS: "5000"}})
        service.stop()
        coreward.revert()
        self.assertEqual((SYSTEM_SLICE.limit(PIDS), processes.allowed_cpus(1)), ("max", machine.ALL_CPUS))

    def test_a_full_state_disk(self):
        coreward.STATE.mkdir()
        self.mount("-t", "tmpfs", "-o", "size=4k", "tmpfs", str(coreward.STATE))
        (coreward.STATE / "ballast").write_bytes(b"x" * 4096)
        self.assert_nothing_changes("No space left on device")

    def test_with_a_read_only_state_disk_the_kubelet_still_gets_its_cgroups(self):
        coreward.STATE.mkdir()
        self.mount("-t", "tmpfs", "-o", "ro", "tmpfs", str(coreward.STATE))
        self.assert_nothing_changes("Read-only file system")
        kubelet.configure(example.KUBELET_SETTINGS)
        coreward.apply(expect=3)
        self.assert_fit_for_the_kubelet(KUBE_RESERVED)

    def test_removal_is_refused_while_the_runtime_requires_the_plugin(self):
        file = Path("/etc/containerd/conf.d/validator.toml")
        self.addCleanup(file.unlink)
        write_file(file, 'required_plugins = [\n  "coreward",\n]\n')
        self.assertIn(str(file), run("coreward", "before-removal", expect=2).stderr)
        write_file(file, 'required_plugins = ["other"]  # and once coreward\n')
        run("coreward", "before-removal")

    def test_a_systemd_that_does_not_answer(self):
        # Only the service sees this socket, which takes connections and says nothing.
        silent = self.enterContext(socket.socket(socket.AF_UNIX))
        silent.bind("/run/silent")
        self.addCleanup(Path("/run/silent").unlink)
        silent.listen()
        service.install("coreward")
        drop_in = Path("/run/systemd/system/coreward.service.d/silent.conf")
        drop_in.parent.mkdir(exist_ok=True)
        drop_in.write_text("[Service]\nBindPaths=/run/silent:/run/systemd/private\n")
        self.addCleanup(drop_in.unlink, missing_ok=True)
        systemctl("daemon-reload")
        self.start()
        self.assertEqual((service.show("ActiveState"), service.show("NRestarts")), ("active", "0"))
        self.assert_logged("cannot reach systemd")
        self.assert_run_on(machine.ALL_CPUS if PODS.is_slice else "0-1", processes.start_service("daemon.service"))

        drop_in.unlink()
        systemctl("daemon-reload")
        systemctl("restart", "coreward")
        self.assert_soon(DIVIDED)

    def test_cgroups_that_vanish_in_mid_apply(self):
        done = threading.Event()

        def keep_removing():
            while not done.wait(0.001):
                with suppress(OSError):
                    PODS.remove()

        remover = threading.Thread(target=keep_removing)
        remover.start()
        try:
            results = []
            # Only some runs lose the race.
            while len(results) < 12 or (len(results) < 150 and not any(result.returncode for result in results)):
                results.append(run("coreward", "apply", expect=None))
        finally:
            done.set()
            remover.join()
        self.assertEqual({result.returncode for result in results} - {0}, {3})
        for result in results:
            self.assertEqual("failed: " in result.stdout, result.returncode == 3, result.stdout + result.stderr)
        coreward.apply()
        self.assert_files(DIVIDED)

    def test_a_hotplug_storm(self):
        process = self.start()
        own_cpus = os.sched_getaffinity(0)
        daemon, pod = processes.start_service("daemon.service"), processes.start_in(PODS.child("burstable"))
        for turn, online in enumerate("01" * 6):
            for cpu in (1, 3, 4, 7):
                Path(f"/sys/devices/system/cpu/cpu{cpu}/online").write_text(online)
            if turn == 0:
                wait_for("the warning", lambda: "reserved-offline" in self.warning_ids())
        self.assert_soon(DIVIDED)
        self.assert_soon_run_on("2-5", pod)
        self.assert_soon_run_on("0-1", daemon)
        time.sleep(2)
        coreward.status()
        self.assertEqual(service.pid(), process)
        # This process is outside the confined slices. Offline CPUs must not make it pass for a pinned daemon.
        self.assertEqual(own_cpus - os.sched_getaffinity(0), set())
        self.assertEqual([entry["MESSAGE"] for entry in service.journal() if "0-2,5" in entry["MESSAGE"]], [])


class DisabledController(FaultTest):
    """In a guest booted with cgroup_disable=pids."""

    def test_the_other_limits_are_enforced(self):
        self.assertEqual([(change["file"], change["outcome"]) for change in coreward.apply(expect=3)["changes"]
                          if change["outcome"] != "changed"], [(PIDS, "failed")])
        self.assert_files(DIVIDED)
        self.start()
        self.assert_logged("cgroup_disable=")
        self.assertIn("it was disabled at boot", run("coreward", "doctor", expect=1).stdout)
