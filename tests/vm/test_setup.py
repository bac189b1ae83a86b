"""`coreward setup` and its undo, on a node that is in use."""
import json
import os
import shutil
import subprocess
from pathlib import Path

from node import containerd, coreward, kubelet, migration, noise, pods, service
from node.cgroups import DRIVER, INIT_SCOPE, SYSTEM_SLICE, Cgroup
from node.commands import main_pid, run, systemctl, wait_for, write_file
from node.migration import DROP_IN, JOURNAL, UNIT_DROP_IN, saved_policy
from node.placement_case import PlacementTest
from node.processes import allowed_cpus

RECORD = JOURNAL.with_name("setup.json")
NRI_DROP_IN = Path("/etc/containerd/conf.d/zz-coreward.toml")
GRUB_DROP_IN = Path("/etc/default/grub.d/90-coreward.cfg")
UPDATE_GRUB = Path("/usr/sbin/update-grub")
BOOT_LINE = Path("/var/lib/boot-line")
REFUSAL = Path("/run/systemd/system/kubelet.service.d/refusal.conf")
LOW_LATENCY = ("setup", "--for", "low-latency")
PODS = Cgroup("/kubepods.slice" if DRIVER == "systemd" else "/kubepods")


def files():
    """Every name, and every file's content, where a setup writes."""
    tops = ("coreward", "kubernetes", "containerd", "default", "systemd/system")
    paths = [path for top in tops for path in (Path("/etc", top), *Path("/etc", top).rglob("*")) if path.exists()]
    return {str(path): path.read_text() if path.is_file() else None
            for path in (*paths, kubelet.CONFIG, *JOURNAL.parent.glob("[ms]*.json"))}


def values():
    def read(cgroup, name):
        file = cgroup.folder("memory") / name
        return file.read_text() if file.exists() else None

    return {"limits": [read(PODS, name) for name in ("memory.max", "pids.max", "cpu.weight")],
            "floors": [read(cgroup, "memory.min") for cgroup in (SYSTEM_SLICE, INIT_SCOPE)],
            "masks": [file.read_text() for file in (noise.WORKQUEUES, noise.DEFAULT_AFFINITY)],
            "cpus": [allowed_cpus(pid) for pid in (1, 2, main_pid("kubelet"), main_pid("containerd"))],
            "service": [service.show(name) for name in ("ActiveState", "UnitFileState")]}


class SetupTest(PlacementTest):
    """In a guest with no isolated CPUs."""

    def setUp(self):
        super().setUp()
        self.addCleanup(migration.remove_all)

    def start_stock_node(self, **settings):
        kubelet.configure(settings)
        migration.start_kubelet_as_kubeadm_does()
        service.install("coreward")
        self.addCleanup(service.stop)
        self.start_kubernetes()
        pods.add("fast", "2")
        pods.add("web", "100m")
        self.running = {name: pods.pid_of(name) for name in ("fast", "web")}

    def kill_at(self, call, path, *command):
        """Runs it until it is about to make this system call on this path."""
        result = subprocess.run(["strace", "--output=/dev/null", f"--trace-path={path}", f"--trace={call}",
                                 f"--inject={call}:signal=KILL:when=1", "coreward", *command],
                                capture_output=True, text=True, timeout=400, check=False)
        self.assertEqual(result.returncode, -9, result.stdout + result.stderr)

    def assert_pods_run_on(self):
        kubelet.wait_until_started()
        wait_for("the kubelet's pods", lambda: len(kubelet.pod_reasons()) == len(self.running))
        self.assertEqual(set(kubelet.pod_reasons().values()), {None})
        self.assertEqual({name: pods.pid_of(name) for name in self.running}, self.running)

    def assert_is_set_up(self):
        self.assertTrue(coreward.status()["in_sync"])
        self.assert_run_on("0-1", 1, main_pid("kubelet"))
        self.assert_run_on("2-3", self.running["fast"])
        self.assertEqual((JOURNAL.exists(), RECORD.exists(), service.show("UnitFileState")), (False, True, "enabled"))
        self.assert_pods_run_on()

    def assert_is_as(self, before):
        self.assertEqual((files(), values()), before)
        self.assert_run_on("0-7", *self.running.values())
        self.assertEqual(pods.quotas(self.running["fast"]), (True, True))
        self.assert_pods_run_on()


class OnceAndBack(SetupTest):
    def test_pods_run_on_and_the_undo_restores_files_and_values(self):
        self.start_stock_node()
        before = files(), values()
        done = coreward.report(*LOW_LATENCY)
        self.assertEqual([(move["pod"], move["to"]) for move in done["moves"]], [("fast-node", "2-3")])
        self.assert_is_set_up()
        self.assertNotEqual(values()["limits"], before[1]["limits"])

        after = files(), main_pid("kubelet"), service.pid()
        self.assertEqual(coreward.report(*LOW_LATENCY)["steps"], [])
        self.assertEqual([one["id"] for one in coreward.report("setup", "--undo", expect=1)["blockers"]],
                         ["container-moves"])
        self.assertEqual((files(), main_pid("kubelet"), service.pid()), after)
        undone = coreward.report("setup", "--undo", "--force")
        self.assert_is_as(before)
        self.assertEqual([entry["MESSAGE"] for entry in service.journal_of_command("setup")
                          if entry["COREWARD_OUTCOME"] == "step"],
                         [f"setup: {step}" for step in done["steps"] + undone["steps"]])


class Neighbours(SetupTest):
    def test_it_turns_nri_on_and_gives_the_boot_loader_its_arguments_beside_a_running_service(self):
        self.start_stock_node()
        write_file(containerd.CONFIG, 'imports = ["conf.d/*.toml"]\n'
                   + containerd.CONFIG.read_text().replace("disable = false", "disable = true"))
        systemctl("restart", "containerd")
        # The guest has no boot loader. This reads the drop-ins as grub-mkconfig does.
        write_file(UPDATE_GRUB, f'#!/bin/sh\nfor x in {GRUB_DROP_IN.parent}/*.cfg; do [ ! -e "$x" ] || . "$x"; done\n'
                                f'echo $GRUB_CMDLINE_LINUX >{BOOT_LINE}\n')
        self.addCleanup(UPDATE_GRUB.unlink)
        UPDATE_GRUB.chmod(0o755)
        self.start()
        before = files()

        done = coreward.report(*LOW_LATENCY)
        self.assertIn("reboot-needed", [one["id"] for one in done["warnings"]])
        self.assertEqual(BOOT_LINE.read_text(),
                         "isolcpus=managed_irq,2-7 nohz_full=2-7 rcu_nocbs=2-7 irqaffinity=0-1\n")
        self.assertIn('"plugin_request_timeout" = "20s"', NRI_DROP_IN.read_text())
        self.assert_is_set_up()

        # A setting that does not concern the kubelet restarts nothing.
        daemons = main_pid("kubelet"), main_pid("containerd")
        write_file(Path("/etc/coreward/conf.d/more.toml"), 'quiet.housekeeping = "reserved"\n')
        self.assertEqual(coreward.report("setup")["steps"], [])
        self.assertEqual((main_pid("kubelet"), main_pid("containerd")), daemons)
        shutil.rmtree("/etc/coreward/conf.d")

        coreward.report("setup", "--undo", "--force")
        self.assertEqual((files(), BOOT_LINE.read_text()), (before, "\n"))
        self.assertIn(service.show("ActiveState"), ("active", "reloading"))
        self.assert_run_on("0-7", 1, *self.running.values())
        self.assert_pods_run_on()

    def test_a_toml_with_placement_takes_over_from_the_static_policy_and_the_undo_hands_back(self):
        self.start_stock_node(cpuManagerPolicy="static", reservedSystemCPUs="0-1")
        coreward.configure(pods={"placement": True}, system_reserved={"memory": "256Mi"})
        before = files()
        self.assertEqual((coreward.report("setup")["moves"], saved_policy()), ([], "none"))
        self.assert_is_set_up()
        coreward.report("setup", "--undo", "--force")
        self.assertEqual((files(), saved_policy()), (before, "static"))
        self.assert_soon_run_on("2-3", self.running["fast"])
        self.assert_pods_run_on()


class WhenItGoesWrong(SetupTest):
    def test_a_kubelet_that_does_not_return_gets_everything_back(self):
        self.start_stock_node()
        write_file(REFUSAL, f"[Service]\nExecStartPre=/usr/bin/test ! -e {DROP_IN}\n")
        self.addCleanup(REFUSAL.unlink)
        systemctl("daemon-reload")
        kubelet.restart()
        before = files(), values()
        failed = coreward.report(*LOW_LATENCY, expect=3)
        self.assertRegex(failed["error"], "^the kubelet did not return.*everything was put back$")
        self.assert_is_as(before)

    def test_killed_at_any_step_the_next_run_undoes_or_finishes_it(self):
        self.start_stock_node()
        before = files(), values()
        # Each change of a file ends with a sync of its folder.
        for folder in (JOURNAL.parent, coreward.CONFIG.parent, DROP_IN.parent, UNIT_DROP_IN.parent):
            with self.subTest(folder=folder):
                self.kill_at("fsync", folder, *LOW_LATENCY)
                self.assertIn("a setup runs now, or was cut off", run("coreward", "doctor", expect=1).stdout)
                coreward.report("setup", "--undo")
                self.assert_is_as(before)

        self.kill_at("fsync", UNIT_DROP_IN.parent, *LOW_LATENCY)
        coreward.report(*LOW_LATENCY)
        self.assert_is_set_up()

        self.kill_at("fsync", DROP_IN.parent, "setup", "--undo", "--force")
        self.kill_at("unlink", RECORD, "setup", "--undo", "--force")
        coreward.report("setup", "--undo", "--force")
        self.assert_is_as(before)


class PowerCut(SetupTest):
    def setUp(self):
        """Nothing is cleaned up: each boot has to find what the last one left."""

    def addCleanup(self, *arguments, **options):
        """As above."""

    def test_the_next_boot_finishes_it_and_an_undo_still_restores_all(self):
        saved = Path("/var/lib/before.json")
        if os.environ["BOOT"] == "1":
            self.start_stock_node()
            saved.write_text(json.dumps([files(), values()["masks"], values()["cpus"]]))
            self.kill_at("fsync", UNIT_DROP_IN.parent, *LOW_LATENCY)
            Path("/run/reboot-requested").touch()
            return
        wait_for("the service", lambda: service.show("ActiveState") == "active")
        self.start_kubernetes()
        self.running = {name: pods.pid_of(name) for name in ("fast", "web")}
        self.assertIn("finished now", str(coreward.report(*LOW_LATENCY)["warnings"]))
        self.assert_is_set_up()
        self.assertIn("coreward setup --undo", run("coreward", "before-removal", expect=2).stderr)
        coreward.report("setup", "--undo", "--force")
        self.assertEqual([files(), values()["masks"], values()["cpus"]], json.loads(saved.read_text()))
        self.assert_pods_run_on()
