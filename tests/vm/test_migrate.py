"""`coreward migrate`, on a node that is in use."""
import json
import os
import shutil
import subprocess
import threading
import unittest
from pathlib import Path

from node import api_server, coreward, kubelet, migration, noise, pods, service
from node.commands import main_pid, run, systemctl, wait_for, write_file
from node.migration import DROP_IN, JOURNAL, UNIT_DROP_IN, saved_policy
from node.placement_case import PlacementTest
from node.processes import allowed_cpus

NAMESPACE = "/api/v1/namespaces/default"
STATIC = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0-1"}
ONLY_STATIC = Path("/run/systemd/system/kubelet.service.d/only-static.conf")


def create(name, cpu):
    manifest = pods.manifest(name, cpu)
    manifest["spec"]["nodeName"] = "node"
    api_server.request("POST", f"{NAMESPACE}/pods", manifest)
    return pods.pid_of(name)


class MigrationTest(PlacementTest):
    def setUp(self):
        super().setUp()
        self.addCleanup(migration.remove_all)

    def start_static_node(self):
        """With a pod on 4-5, for which a fresh pick would be 2-3."""
        self.start()
        self.start_kubernetes()
        pods.add("gone", "2")
        pods.pid_of("gone")
        pods.add("fast", "2")
        self.fast = pods.pid_of("fast")
        pods.remove("gone")

    def assert_is_on(self, policy, cpus):
        self.assertEqual((saved_policy(), pods.pid_of("fast"), kubelet.is_healthy()), (policy, self.fast, True))
        self.assert_soon_run_on(cpus, self.fast)
        self.assertEqual(pods.quotas(self.fast), (False, False))
        self.assertEqual((coreward.MIGRATION_CONFIG.exists(), JOURNAL.exists()), (policy == "none", False))


@unittest.skipUnless(shutil.which("kube-apiserver"), "COREWARD_KUBELET brings no API server; use micromamba")
class ThereAndBack(MigrationTest):
    """In a guest with isolcpus=2-7, or with none."""

    def assert_nothing_restarted(self, running):
        self.assertEqual({name: pods.pid_of(name) for name in running}, running)
        # The kubelet reports a new pod some time after it has started it.
        wait_for("the pods' status", lambda: not api_server.request(
            "GET", f"{NAMESPACE}/pods?fieldSelector=status.phase=Pending")["items"], interval=1)
        listed = api_server.request("GET", f"{NAMESPACE}/pods")["items"]
        self.assertEqual({pod["metadata"]["name"]: (pod["status"]["phase"],
                                                    pod["status"]["containerStatuses"][0]["restartCount"])
                          for pod in listed if pod["metadata"]["name"] in running},
                         dict.fromkeys(running, ("Running", 0)))

    def test_no_pod_restarts_and_no_option_is_lost(self):
        is_isolated = coreward.report("topology")["isolated"] == "2-7"
        self.addCleanup(api_server.stop)
        api_server.start()
        kubelet.configure(STATIC | {"cpuManagerPolicyOptions": {"full-pcpus-only": "true"}})
        if is_isolated:
            kubelet.DROP_INS.mkdir(exist_ok=True)
            write_file(kubelet.FLAGS, f"{kubelet.FLAGS.read_text().strip()} --config-dir={kubelet.DROP_INS}\n")
        self.start_kubernetes()
        self.addCleanup(api_server.request, "DELETE", f"{NAMESPACE}/pods")
        create("gone", "2")
        running = {"fast": create("fast", "2"), "web": create("web", "100m")}
        # A fresh pick for "fast" would now be 2-3.
        api_server.request("DELETE", f"{NAMESPACE}/pods/gone")
        wait_for("the pod to go", lambda: "2-3" not in json.dumps(json.loads(kubelet.CPU_STATE.read_text())["entries"]))
        self.assert_run_on("4-5", running["fast"])

        service.install("coreward")
        self.addCleanup(service.stop)
        foreseen = coreward.report("migrate", "--to", "placement", "--dry-run")
        self.assertEqual((saved_policy(), coreward.STATE.exists(), JOURNAL.exists()), ("static", False, False))
        done = coreward.report("migrate", "--to", "placement")
        self.assertEqual((done["steps"], done["moves"], foreseen["moves"]), (foreseen["steps"], [], []))
        self.assertEqual(saved_policy(), "none")
        self.assert_run_on("4-5", running["fast"])
        self.assert_run_on("0-1" if is_isolated else "2-3,6-7", running["web"])
        self.assert_no_quota(running["fast"])
        running["new"] = create("new", "2")
        self.assertEqual(pods.first_cpus("new"), "2-3")
        self.assertEqual(api_server.request("GET", "/api/v1/nodes/node")["status"]["allocatable"]["cpu"], "6")
        self.assertEqual(coreward.status()["warnings"], [])
        self.assert_nothing_restarted(running)
        self.assertEqual(coreward.report("migrate", "--to", "placement")["steps"], [])

        before = {name: allowed_cpus(running[name]) for name in ("fast", "new")}
        done = coreward.report("migrate", "--to", "static")
        self.assertEqual((saved_policy(), done["warnings"]), ("static", []))
        after = {name: allowed_cpus(running[name]) for name in before}
        self.assertEqual(sorted(after.values()), ["2-3", "4-5"])
        self.assertEqual([(move["pod"], move["from"], move["to"]) for move in done["moves"]],
                         [(name, before[name], after[name]) for name in before if before[name] != after[name]])
        self.assert_run_on("0-1,6-7", running["web"])
        self.assertEqual([pods.quotas(running[name]) for name in before], [(False, False)] * 2)
        settings = {entry["key"]: entry["value"] for entry in coreward.report("config")["settings"]}
        self.assertEqual((settings["kubelet.cpuManagerPolicyOptions"], settings["pods.placement"]),
                         ("full-pcpus-only", "false"))
        self.assertFalse(coreward.MIGRATION_CONFIG.exists() or JOURNAL.exists())
        self.assertTrue(coreward.status()["in_sync"])
        self.assert_nothing_restarted(running)


class NoiseWatch(threading.Thread):
    """Looks at some of the kernel's masks 50 times a second, and notes each that includes a CPU of this process."""

    def __init__(self, pid):
        super().__init__(daemon=True)
        self.pid, self.looks, self.noisy, self.ended = pid, 0, set(), threading.Event()

    def run(self):
        while not self.ended.wait(0.02):
            cpus = os.sched_getaffinity(self.pid)
            masks = {file.name: int(file.read_text(), 16) for file in (noise.WORKQUEUES, noise.DEFAULT_AFFINITY)}
            masks["kthreadd"] = sum(1 << cpu for cpu in os.sched_getaffinity(2))
            if cpus == os.sched_getaffinity(self.pid):
                self.noisy |= {(name, cpu) for name, mask in masks.items() for cpu in cpus if mask >> cpu & 1}
                self.looks += 1


class OnAKubeadmNode(MigrationTest):
    """In a guest with no isolated CPUs. Its pod has to be quiet from start to end."""

    def assert_is_on(self, policy, cpus):
        super().assert_is_on(policy, cpus)
        looks = self.watch.looks
        wait_for("the watch to go on", lambda: self.watch.looks > looks)
        self.assertEqual(self.watch.noisy, set())

    def make_the_kubelet_loop(self):
        """As kubeadm's upgrade did to a node that release 0.2.0 had migrated."""
        migration.remove_drop_ins()
        systemctl("restart", "kubelet")
        wait_for("the kubelet to fail", lambda: "could not restore state from checkpoint" in run(
            "journalctl", "--unit=kubelet", f"--since=@{int(UNIT_DROP_IN.parent.stat().st_mtime)}").stdout,
            timeout=120, interval=1)

    def test_its_file_is_never_edited_and_a_kubelet_that_loops_is_mended(self):
        kubelet.configure(STATIC)
        original = kubelet.CONFIG.read_text()
        migration.start_kubelet_as_kubeadm_does()
        coreward.configure(None, quiet={"enable": True})
        self.addCleanup(run, "coreward", "revert", expect=None)
        self.start_static_node()
        wait_for("quiet", lambda: os.sched_getaffinity(2) == {0, 1, 2, 3, 6, 7} and coreward.status(None)["in_sync"])
        self.watch = NoiseWatch(self.fast)
        self.watch.start()
        self.addCleanup(self.watch.ended.set)

        coreward.report("migrate", "--to", "placement")
        self.assertEqual(kubelet.CONFIG.read_text(), original)
        kubelet.configure(STATIC | {"maxPods": 50})
        migration.start_kubelet_as_kubeadm_does()
        kubelet.restart()
        self.assert_is_on("none", "4-5")

        self.make_the_kubelet_loop()
        status = coreward.status(expect=None)
        self.assertEqual([(one["pod"], one["cpus"]) for one in status["containers"]], [("fast-node", "4-5")])
        self.assertIn("stale-cpu-manager-state", [one["id"] for one in status["warnings"]])
        self.assertIn("placing containers, exclusive 4-5", service.show("StatusText"))
        coreward.apply()
        (fix,) = [one["fix"] for one in coreward.report("doctor", expect=1)["findings"]
                  if one["id"] == "stale-cpu-manager-state"]
        run("sh", "-ec", fix, timeout=400)
        self.assert_is_on("none", "4-5")

        self.make_the_kubelet_loop()
        coreward.report("migrate", "--to", "static")
        self.assert_is_on("static", "2-3")
        wait_for("its earlier CPUs to be given back", lambda: {4, 5} < os.sched_getaffinity(2))

        kubelet.stop()
        refused = coreward.report("migrate", "--to", "static", expect=1)
        self.assertEqual([one["id"] for one in refused["blockers"]], ["kubelet-not-running"])
        kubelet.restart()


class WithTheOldestKubelet(MigrationTest):
    def test_it_gets_the_drop_in_unless_that_would_have_to_clear_an_option(self):
        kubelet.configure(STATIC | {"cpuManagerPolicyOptions": {"full-pcpus-only": "true"}})
        self.start_static_node()
        (blocker,) = coreward.report("migrate", "--to", "placement", expect=1)["blockers"]
        self.assertIn("before 1.32", blocker["message"])
        kubelet.configure(STATIC)
        kubelet.restart()
        coreward.report("migrate", "--to", "placement")
        self.assert_is_on("none", "4-5")


class WhenItGoesWrong(MigrationTest):
    def setUp(self):
        super().setUp()
        kubelet.configure(STATIC)
        self.start_static_node()

    def assert_is_on(self, policy, cpus, has_drop_ins=True):
        super().assert_is_on(policy, cpus)
        self.assertEqual([DROP_IN.exists(), UNIT_DROP_IN.exists(),
                          "--config-dir" in systemctl("show", "--property=ExecStart", "kubelet")], [has_drop_ins] * 3)

    def kill_at(self, to, call, path):
        """Runs it until it is about to make this system call, on this path if one is given."""
        result = subprocess.run(["strace", "--output=/dev/null", *([f"--trace-path={path}"] if path else []),
                                 f"--trace={call}",
                                 f"--inject={call}:signal=KILL:when=1", "coreward", "migrate", "--to", to],
                                capture_output=True, text=True, timeout=400, check=False)
        self.assertEqual(result.returncode, -9, result.stdout + result.stderr)

    def kill_while_the_kubelet_restarts(self, to):
        old = main_pid("kubelet")
        self.kill_at(to, "clock_nanosleep", None)
        wait_for("the kubelet to stop", lambda: main_pid("kubelet") != old)

    def test_a_kubelet_that_does_not_return_gets_everything_back(self):
        write_file(ONLY_STATIC, f"[Service]\nExecStartPre=/usr/bin/test ! -e {DROP_IN}\n")
        self.addCleanup(ONLY_STATIC.unlink)
        systemctl("daemon-reload")
        kubelet.restart()
        failed = json.loads(run("coreward", "migrate", "--to", "placement", "-o", "json", expect=3, timeout=400).stdout)
        self.assertRegex(failed["error"], "^the kubelet did not return.*everything was put back$")
        self.assert_is_on("static", "4-5", has_drop_ins=False)

    def test_killed_at_any_step_the_next_run_undoes_or_finishes_it(self):
        # Each change of a file ends with a sync of its folder.
        for folder in (JOURNAL.parent, coreward.MIGRATION_CONFIG.parent, kubelet.CPU_STATE.parent, DROP_IN.parent,
                       UNIT_DROP_IN.parent):
            with self.subTest(folder=folder):
                self.kill_at("placement", "fsync", folder)
                self.assertIn("migration-unfinished", run("coreward", "doctor", expect=1).stdout)
                coreward.report("migrate", "--to", "static")
                self.assert_is_on("static", "4-5", has_drop_ins=False)

        # With its files changed, with the kubelet restarting, and with all done but forgetting it.
        self.kill_at("placement", "fsync", UNIT_DROP_IN.parent)
        self.kill_while_the_kubelet_restarts("placement")
        self.kill_at("placement", "unlink", JOURNAL)
        restarted = main_pid("kubelet")
        self.assertEqual(coreward.report("migrate", "--to", "placement")["moves"], [])
        self.assertEqual(main_pid("kubelet"), restarted)
        self.assert_is_on("none", "4-5")

        self.kill_while_the_kubelet_restarts("static")
        self.kill_at("static", "fsync", coreward.MIGRATION_CONFIG.parent)
        (move,) = coreward.report("migrate", "--to", "static")["moves"]
        self.assertEqual((move["from"], move["to"]), ("4-5", "2-3"))
        self.assert_is_on("static", "2-3")

    def test_one_that_release_0_2_left_unfinished_is_undone_or_finished(self):
        original, state, process = kubelet.CONFIG.read_text(), kubelet.CPU_STATE.read_text(), main_pid("kubelet")
        edited = original.replace('"static"', '"none"')

        def leave_unfinished():
            write_file(JOURNAL, json.dumps({
                "version": 1, "to": "placement", "undoing": False, "kubelet_keys": 'cpuManagerPolicy: "none"',
                "toml": {"path": str(coreward.MIGRATION_CONFIG), "later": "pods.placement = true\n"},
                "kubelet_file": {"path": str(kubelet.CONFIG), "earlier": original, "later": edited},
                "cpu_state": {"path": str(kubelet.CPU_STATE), "earlier": state}, "kubelet_unit": "kubelet.service",
                "kubelet_pid": process, "was_static": True, "service_ran": True, "had_enforced": True,
                "kubelet_start_ticks": int(Path(f"/proc/{process}/stat").read_text().split()[21]), "containers": []}))
            write_file(coreward.MIGRATION_CONFIG, "pods.placement = true\n")
            kubelet.CPU_STATE.unlink()
            write_file(kubelet.CONFIG, edited)

        leave_unfinished()
        coreward.report("migrate", "--to", "static")
        self.assertEqual(kubelet.CONFIG.read_text(), original)
        self.assert_is_on("static", "4-5", has_drop_ins=False)

        leave_unfinished()
        kubelet.stop()
        kubelet.CPU_STATE.unlink(missing_ok=True)
        kubelet.restart()
        process = main_pid("kubelet")
        coreward.report("migrate", "--to", "placement")
        self.assertEqual(main_pid("kubelet"), process)
        self.assert_is_on("none", "4-5")

    def test_after_a_kill_the_kubelet_starts_again_and_a_foreign_edit_is_kept(self):
        state = kubelet.CPU_STATE.read_text()
        self.kill_at("placement", "fsync", UNIT_DROP_IN.parent)
        edited = DROP_IN.read_text()
        DROP_IN.write_text(edited + "\n")
        self.assertIn("changed by somebody else", run("coreward", "migrate", "--to", "placement", expect=3).stderr)
        self.assertEqual((DROP_IN.read_text(), saved_policy()), (edited + "\n", "static"))

        # The old kubelet has its checkpoint again, and the next one would refuse that.
        DROP_IN.write_text(edited)
        systemctl("daemon-reload")
        kubelet.stop()
        write_file(kubelet.CPU_STATE, state)
        systemctl("reload", "coreward")
        wait_for("the service to remove it", lambda: not kubelet.CPU_STATE.exists())
        kubelet.restart()
        coreward.report("migrate", "--to", "placement")
        self.assert_is_on("none", "4-5")
