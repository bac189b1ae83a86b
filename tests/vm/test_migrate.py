"""`coreward migrate`, on a node that is in use."""
import json
import shutil
import subprocess
import unittest
from pathlib import Path

from node import api_server, coreward, kubelet, pods, service
from node.commands import main_pid, run, systemctl, wait_for, write_file
from node.placement_case import PlacementTest
from node.processes import allowed_cpus

NAMESPACE = "/api/v1/namespaces/default"
JOURNAL = Path("/var/lib/coreward/migration.json")
STATIC = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0-1"}
ONLY_STATIC = Path("/run/systemd/system/kubelet.service.d/only-static.conf")


def create(name, cpu):
    manifest = pods.manifest(name, cpu)
    manifest["spec"]["nodeName"] = "node"
    api_server.request("POST", f"{NAMESPACE}/pods", manifest)
    return pods.pid_of(name)


def saved_policy():
    return json.loads(kubelet.CPU_STATE.read_text())["policyName"]


@unittest.skipUnless(shutil.which("kube-apiserver"), "COREWARD_KUBELET brings no API server; use micromamba")
class ThereAndBack(PlacementTest):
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
        self.assertEqual((saved_policy(), coreward.STATE.exists(), JOURNAL.parent.exists()), ("static", False, False))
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
        self.assertEqual((saved_policy(), [one for one in done["warnings"] if one["id"] != "kubelet-file-edited"]),
                         ("static", []))
        after = {name: allowed_cpus(running[name]) for name in before}
        self.assertEqual(sorted(after.values()), ["2-3", "4-5"])
        self.assertEqual([(move["pod"], move["from"], move["to"]) for move in done["moves"]],
                         [(name, before[name], after[name]) for name in before if before[name] != after[name]])
        self.assert_run_on("0-1,6-7", running["web"])
        self.assertEqual([pods.quotas(running[name]) for name in before], [(False, False)] * 2)
        settings = {entry["key"]: entry["value"] for entry in coreward.report("config")["settings"]}
        self.assertEqual((settings["kubelet.cpuManagerPolicyOptions"], settings["pods.placement"]),
                         ("full-pcpus-only", "false"))
        self.assertFalse(coreward.MIGRATION_CONFIG.exists() or JOURNAL.parent.exists())
        self.assertTrue(coreward.status()["in_sync"])
        self.assert_nothing_restarted(running)


class WhenItGoesWrong(PlacementTest):
    def setUp(self):
        super().setUp()
        kubelet.configure(STATIC)
        kubelet.CONFIG.chmod(0o600)
        self.original = kubelet.CONFIG.read_text()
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
        self.assertEqual((coreward.MIGRATION_CONFIG.exists(), JOURNAL.exists(), kubelet.CONFIG.stat().st_mode & 0o777),
                         (policy == "none", False, 0o600))

    def kill_at(self, to, call, path, count=1):
        """Runs it until it is about to make this system call, on this path if one is given."""
        result = subprocess.run(["strace", "--output=/dev/null", *([f"--trace-path={path}"] if path else []),
                                 f"--trace={call}",
                                 f"--inject={call}:signal=KILL:when={count}", "coreward", "migrate", "--to", to],
                                capture_output=True, text=True, timeout=400, check=False)
        self.assertEqual(result.returncode, -9, result.stdout + result.stderr)

    def kill_while_the_kubelet_restarts(self, to):
        old = main_pid("kubelet")
        self.kill_at(to, "clock_nanosleep", None)
        wait_for("the kubelet to stop", lambda: main_pid("kubelet") != old)

    def test_a_kubelet_that_does_not_return_gets_everything_back(self):
        write_file(ONLY_STATIC, f'[Service]\nExecStartPre=/bin/grep -q "cpuManagerPolicy.: .static" {kubelet.CONFIG}\n')
        self.addCleanup(ONLY_STATIC.unlink)
        systemctl("daemon-reload")
        kubelet.restart()
        failed = json.loads(run("coreward", "migrate", "--to", "placement", "-o", "json", expect=3, timeout=400).stdout)
        self.assertRegex(failed["error"], "^the kubelet did not return.*everything was put back$")
        self.assertEqual(kubelet.CONFIG.read_text(), self.original)
        self.assert_is_on("static", "4-5")

    def test_killed_at_any_step_the_next_run_undoes_or_finishes_it(self):
        # Each change of a file ends with a sync of its folder.
        for folder, count in ((JOURNAL.parent, 1), (coreward.MIGRATION_CONFIG.parent, 1), (kubelet.CONFIG.parent, 1),
                              (kubelet.CONFIG.parent, 2)):
            with self.subTest(folder=folder, count=count):
                self.kill_at("placement", "fsync", folder, count)
                self.assertIn("migration-unfinished", run("coreward", "doctor", expect=1).stdout)
                coreward.report("migrate", "--to", "static")
                self.assertEqual(kubelet.CONFIG.read_text(), self.original)
                self.assert_is_on("static", "4-5")

        # With its file changed, with the kubelet restarting, and with all done but forgetting it.
        self.kill_at("placement", "fsync", kubelet.CONFIG.parent, 2)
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

    def test_after_a_kill_the_kubelet_starts_again_and_a_foreign_edit_is_kept(self):
        state = kubelet.CPU_STATE.read_text()
        self.kill_at("placement", "fsync", kubelet.CONFIG.parent, 2)
        edited = kubelet.CONFIG.read_text()
        kubelet.CONFIG.write_text(edited + "\n")
        self.assertIn("changed by somebody else", run("coreward", "migrate", "--to", "placement", expect=3).stderr)
        self.assertEqual((kubelet.CONFIG.read_text(), saved_policy()), (edited + "\n", "static"))

        # The old kubelet has its checkpoint again, and the next one would refuse that.
        kubelet.CONFIG.write_text(edited)
        kubelet.stop()
        write_file(kubelet.CPU_STATE, state)
        systemctl("reload", "coreward")
        wait_for("the service to remove it", lambda: not kubelet.CPU_STATE.exists())
        kubelet.restart()
        coreward.report("migrate", "--to", "placement")
        self.assert_is_on("none", "4-5")
