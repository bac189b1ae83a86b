"""`coreward run` notices every kind of change and repairs it, long before its one-minute safety net would."""
import os
import signal
import subprocess
import time
from pathlib import Path

from node import coreward, example, kubelet, machine, processes, service
from node.cgroups import (CPUS, KUBE_RESERVED, MEMORY, PIDS, PODS, ROOT, SYSTEM_SLICE, SYSTEMD_DRIVER, V2, WEIGHT,
                          Cgroup, weight_of)
from node.commands import run, systemctl, wait_for, write_file
from node.machine import IGNORE_ISOLCPUS, MIB
from node.figures import cpu_seconds
from node.service_case import ServiceTest

BURSTABLE = PODS.child("burstable")


class Drift(ServiceTest):
    def test_edits_are_repaired_logged_and_counted(self):
        coreward.configure(system_reserved={"cpu": "500m", "memory": "512Mi", "enforce": ["cpuset", "cpu", "memory"]})
        self.start()
        host = {SYSTEM_SLICE: {CPUS: "0-1", WEIGHT: weight_of(500), MEMORY: str(512 * MIB)}}
        self.assert_files(host)
        self.assertEqual(service.show("StatusText"), "In sync; reserved 0-1, shared 2-5, isolated 6-7")
        repairs = f'coreward_repairs_total{{cgroup="{PODS.path}",file="{WEIGHT}"}}'
        before = service.metrics()[repairs]

        pods = {name: PODS.read(name) for name in (WEIGHT, MEMORY, PIDS, CPUS)}
        for name, value in ((WEIGHT, "50"), (MEMORY, str(64 * MIB)), (PIDS, "500"), (CPUS, "0-7")):
            PODS.write(name, value)
            self.assert_soon({PODS: pods})
        # On v1 too: these make systemd ignore the properties that we use there.
        systemctl("set-property", "--runtime", "system.slice", "CPUWeight=900", "MemoryMax=1G", "AllowedCPUs=0-7")
        self.assert_soon(host)

        service.wait_for_metric(repairs, before + 1)
        service.wait_for_metric("coreward_in_sync", 1)
        self.assertEqual(service.metrics()['coreward_pool_cpus{pool="shared"}'], 4)
        self.assertAlmostEqual(service.metrics()["coreward_last_success_timestamp_seconds"], time.time(), delta=60)
        logged = [[entry.get(f"COREWARD_{key}") for key in ("CGROUP", "FILE", "FROM", "TO")]
                  for entry in service.journal()]
        self.assertIn([PODS.path, WEIGHT, "50", pods[WEIGHT]], logged)

    def test_a_lost_cgroup_or_controller_comes_back_also_after_systemd_restarts(self):
        kubelet.configure(example.KUBELET_SETTINGS)
        coreward.configure()
        pid = self.start()
        wanted = example.LIMITS | {KUBE_RESERVED: example.LIMITS[KUBE_RESERVED] | {CPUS: "0-1"}}
        for verb in ("daemon-reload", "daemon-reexec"):
            systemctl(verb)
            PODS.write(PIDS, "500")
            self.assert_soon(wanted)
        if SYSTEMD_DRIVER:
            systemctl("stop", KUBE_RESERVED.name)
            self.assert_soon(wanted)
        for controller in ("pids", "cpuset"):
            KUBE_RESERVED.folder(controller).rmdir()
            self.assert_soon(wanted)
            service.wait_for_metric("coreward_in_sync", 1)
        if V2:
            for cgroup in (PODS, SYSTEM_SLICE, ROOT):
                cgroup.write("cgroup.subtree_control", "-cpuset -hugetlb")
            self.assert_soon(wanted)
            self.assert_soon_run_on("0-1", 1)
        wait_for("every controller", lambda: run("coreward", "status", expect=None).returncode == 0, timeout=20)
        self.assert_fit_for_the_kubelet(*wanted)
        self.assertEqual(service.pid(), pid)

    def test_cpus_that_return_are_given_back_and_the_node_works_without_its_reserved_ones(self):
        coreward.configure(reserved="2-3")
        self.start()
        daemon, pod = processes.start_service("daemon.service"), processes.start_in(BURSTABLE)
        for cpu in (2, 3, 4):
            self.addCleanup(machine.set_online, cpu, True)
            machine.set_online(cpu, False)
        service.wait_for_metric('coreward_pool_cpus{pool="shared"}', 3)
        service.wait_for_metric("coreward_in_sync", 1)
        self.assertIn("reserved-offline", self.warning_ids())
        self.assertIn(0, machine.parse_cpus(processes.allowed_cpus(processes.start_service("late.service"))))
        self.assert_run_on("0-1,5", pod)
        self.assert_files({PODS: {WEIGHT: weight_of(4000)}})
        for cpu in (2, 3, 4):
            machine.set_online(cpu, True)
        self.assert_soon_run_on("2-3", 1, daemon)
        self.assert_soon_run_on("0-1,4-5", pod)

    if not V2:  # v2 gives a CPU back by itself
        def test_a_cgroup_that_the_kubelet_will_widen_gets_a_cpu_back(self):
            nested = "/kube.slice/kube-reserved.slice" if SYSTEMD_DRIVER else "/kube/reserved"
            kubelet.configure(example.KUBELET_SETTINGS | {"kubeReservedCgroup": nested})
            coreward.configure(reserved=None)
            self.start()
            self.addCleanup(machine.set_online, 3, True)
            machine.set_online(3, False)
            machine.set_online(3, True)
            self.assert_soon({Cgroup(nested): {CPUS: "0-7"}, PODS: {CPUS: "0-7"}})

    def test_it_backs_off_from_a_fight_and_returns_when_that_ends(self):
        coreward.configure()
        pid = self.start()
        wanted = PODS.read(PIDS)
        contested = f'coreward_contested{{cgroup="{PODS.path}",file="{PIDS}"}}'
        repairs = f'coreward_repairs_total{{cgroup="{PODS.path}",file="{PIDS}"}}'

        def fight_until(done):
            wait_for("the fight", lambda: PODS.write(PIDS, "500") or done(), interval=0.01)

        fight_until(lambda: contested in service.metrics())
        count, spent, began = service.metrics()[repairs], cpu_seconds(pid), time.monotonic()
        fight_until(lambda: time.monotonic() > began + 4)
        self.assertLessEqual(service.metrics()[repairs], count + 1)
        self.assertLess(cpu_seconds(pid) - spent, 2, "it spins")
        self.assertTrue(any("another writer" in entry["MESSAGE"] for entry in service.journal()))
        self.assert_soon({PODS: {PIDS: wanted}})
        wait_for("the fight to end", lambda: contested not in service.metrics(), timeout=40)


class Configuration(ServiceTest):
    def test_a_kubelet_whose_files_came_with_a_mount(self):
        coreward.configure()
        kubelet.CONFIG.parent.mkdir(parents=True, exist_ok=True)
        self.start()
        time.sleep(2)  # for the second look that follows a new watch
        run("mount", "-t", "tmpfs", "none", str(kubelet.CONFIG.parent))
        # The service may be reading a file there at that moment.
        self.addCleanup(run, "umount", "--lazy", str(kubelet.CONFIG.parent))
        kubelet.configure({"kubeReserved": {"cpu": "1"}})
        stand_in = processes.start_service("stand-in.service", script="printf kubelet >/proc/self/comm; sleep 999; :")
        wait_for("its name", lambda: Path(f"/proc/{stand_in}/comm").read_text() == "kubelet\n")
        PODS.write(CPUS, "0-7")
        self.assert_soon({PODS: {WEIGHT: weight_of(7000), CPUS: "2-5"}})

    def test_files_that_appear_change_or_break(self):
        self.start()
        self.assertIn("waiting", service.show("StatusText"))
        self.assertFalse(PODS.exists())
        kubelet.configure({"kubeReserved": {"cpu": "1"}})
        self.assert_soon({PODS: {WEIGHT: weight_of(7000), CPUS: "0-7"}})
        coreward.configure(reserved="0-1")
        self.assert_soon({PODS: {CPUS: "2-5"}})
        write_file(IGNORE_ISOLCPUS, "")
        self.assert_soon({PODS: {CPUS: "2-7"}})

        coreward.CONFIG.write_text('[cpus]\nreserved = "2-x"\n')
        service.wait_for_metric("coreward_config_valid", 0)
        self.assertRegex(service.show("StatusText"), "keeping the last good settings.*coreward.toml:2")
        PODS.write(CPUS, "0-7")
        kubelet.configure({"kubeReserved": {"cpu": "2"}})
        self.assert_soon({PODS: {WEIGHT: weight_of(6000), CPUS: "2-7"}})

        # Through a link that nothing watches, so that only the signal can tell.
        unwatched = coreward.CONFIG.parent.with_name("coreward-link")
        os.link(coreward.CONFIG, unwatched)
        self.addCleanup(unwatched.unlink)
        time.sleep(1)
        unwatched.write_text('[cpus]\nreserved = "2-3"\n')
        systemctl("reload", "coreward")
        self.assert_soon_run_on("2-3", 1)
        service.wait_for_metric("coreward_config_valid", 1)

    def test_a_broken_file_at_the_start_still_leaves_the_kubelet_its_cgroups(self):
        kubelet.configure(example.KUBELET_SETTINGS)
        write_file(coreward.CONFIG, "nonsense")
        self.start()
        self.assertIn("configuration-broken", self.warning_ids())
        self.assert_fit_for_the_kubelet(KUBE_RESERVED)
        self.assertFalse(PODS.exists())

    def test_the_last_good_settings_outlast_a_restart(self):
        coreward.configure()
        self.start()
        write_file(coreward.CONFIG, "[cpus\n")
        PODS.write(CPUS, "0-7")
        systemctl("restart", "coreward")
        self.assertIn("keeping the last good settings", service.show("StatusText"))
        self.assertEqual(service.metrics()["coreward_config_valid"], 0)
        PODS.write(CPUS, "0-7")
        self.assert_soon({PODS: {CPUS: "2-5"}})

    def start_stand_in(self, *flags):
        """A process that is named kubelet and has these flags, and that no unit file describes."""
        program = Path("/run/kubelet")
        write_file(program, "#!/bin/bash\nwhile sleep 999; do :; done\n")
        program.chmod(0o755)
        self.addCleanup(program.unlink, missing_ok=True)
        pid = processes.start_service("stand-in.service", script=f"exec {program} {' '.join(flags)}")
        wait_for("its name", lambda: Path(f"/proc/{pid}/comm").read_text() == "kubelet\n")

    def test_a_kubelet_that_only_its_process_describes(self):
        self.start_stand_in("--kube-reserved=cpu=1")
        coreward.configure(reserved=None)
        self.start()
        self.assert_soon({PODS: {WEIGHT: weight_of(7000)}})

    def test_a_kubelet_whose_file_the_sandbox_hides_keeps_its_cgroup(self):
        # The unit has a /dev of its own.
        hidden = Path("/dev/kubelet.yaml")
        kubelet.configure({"kubeReserved": {"cpu": "1"}})
        hidden.write_text(kubelet.CONFIG.read_text())
        self.addCleanup(hidden.unlink)
        kubelet.CONFIG.unlink()
        self.start_stand_in(f"--config={hidden}")
        coreward.configure()
        self.start()
        self.assertIn("kubelet-settings-unknown", self.warning_ids())
        self.assertFalse(PODS.exists())
        self.assertEqual(service.metrics()["coreward_in_sync"], 0)

    def test_it_follows_a_kubelet_that_builds_the_other_tree(self):
        kubelet.configure({})
        self.start()
        other = Cgroup("/kubepods" if SYSTEMD_DRIVER else "/kubepods.slice")
        weight = PODS.read(WEIGHT)
        if other.is_slice:
            systemctl("start", other.child("burstable").name)
        else:
            other.create()
            other.child("burstable").create()
        self.assert_soon({other: {WEIGHT: weight}})
        wait_for("our empty tree to go", lambda: not PODS.exists(), timeout=20)

    def test_observe_mode_reports_and_never_writes(self):
        coreward.configure()
        coreward.apply()
        coreward.configure(mode="observe")
        self.start()
        service.wait_for_metric("coreward_in_sync", 1)
        PODS.write(PIDS, "500")
        with self.assert_writes_nothing():
            service.wait_for_metric("coreward_in_sync", 0)
            self.assertIn("drift", {entry.get("COREWARD_OUTCOME") for entry in service.journal()})
        self.assert_files({PODS: {PIDS: "500"}})


class Lifecycle(ServiceTest):
    def test_commands_beside_it_and_a_stop(self):
        textfile = coreward.STATE / "collector/node.prom"
        coreward.configure(metrics={"textfile": str(textfile)})
        self.start()
        self.assertIn("coreward_in_sync 1\n", textfile.read_text())
        self.assertEqual(coreward.apply()["changes"], [])
        self.assertIn("stop", run("coreward", "revert", expect=2).stderr)
        self.assertIn("already", run("coreward", "run", expect=2).stderr)
        service.stop()
        self.assertEqual(service.show("Result"), "success")
        self.assert_run_on("0-1", 1)
        coreward.revert()
        self.assert_run_on("0-7", 1)

    def test_it_runs_in_the_foreground_where_there_is_no_systemd(self):
        write_file(coreward.CONFIG, '[cpus]\nreserved = "0-1"\n')
        hide_systemd = "mount -t tmpfs none /run/systemd && exec coreward run"
        pods = Cgroup("/kubepods")
        command = ["unshare", "--mount", "sh", "-c", hide_systemd]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as it:
            try:
                self.assert_soon({pods: {CPUS: "2-5", WEIGHT: weight_of(4000)}})
                pods.write(WEIGHT, "50")
                self.assert_soon({pods: {WEIGHT: weight_of(4000)}})
            finally:
                it.send_signal(signal.SIGTERM)
            self.assertIn(f"/kubepods {WEIGHT} changed from 50", it.communicate(timeout=30)[1])
        self.assertEqual(it.returncode, 0)
