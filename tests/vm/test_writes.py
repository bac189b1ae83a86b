"""coreward writes what differs and nothing else; inotify is the witness."""
from node import coreward, example, kubelet, processes, writes
from node.case import NodeTest
from node.cgroups import CPUS, PIDS, PODS, SYSTEM_SLICE, WEIGHT, weight_of
from node.commands import run, write_file


class Writes(NodeTest):
    def test_a_second_apply_writes_nothing(self):
        kubelet.configure(example.KUBELET_SETTINGS)
        coreward.configure(cgroups={"also_pin": ["system.slice", "user.slice", "init.scope"]})
        processes.start_service("daemon.service")
        with writes.recorded() as written:
            first = coreward.apply()
        self.assertIn(str(PODS.folder("pids")), written, "the witness is blind")
        self.assertEqual(set(coreward.outcomes(first).values()), {"changed"})
        self.assert_files(example.LIMITS)
        with self.assert_writes_nothing():
            self.assertEqual(coreward.apply()["changes"], [])

    def test_a_dry_run_writes_nothing_and_foretells_the_changes(self):
        coreward.configure()
        with self.assert_writes_nothing():
            dry_run = coreward.apply("--dry-run")
        self.assertTrue(dry_run["dry_run"])
        self.assertEqual(set(coreward.outcomes(dry_run).values()), {"would-change"})
        foretold = {(change["cgroup"], change["file"]): change["to"] for change in dry_run["changes"]}
        self.assertEqual(foretold[PODS.path, WEIGHT], weight_of(4000))
        self.assertEqual(foretold[SYSTEM_SLICE.path, CPUS], "0-1")

    def test_a_bad_configuration_exits_2_and_writes_nothing(self):
        coreward.configure()
        coreward.apply()
        # Each of these would also move the reserved CPUs, were any of it applied.
        faults = {
            "2-x": {"reserved": "2-x"},
            "isolated": {"reserved": "5-6"},
            "1GB": {"reserved": "2-3", "system_reserved": {"memory": "1GB"}},
            "memory": {"reserved": "2-3", "system_reserved": {"memory": "1Ti"}},
            "kubepods": {"reserved": "2-3", "kube_reserved": {"cgroup": PODS.child("daemons").path}},
        }
        with self.assert_writes_nothing():
            for cause, settings in faults.items():
                with self.subTest(cause):
                    coreward.configure(**settings)
                    self.assertIn(cause, run("coreward", "apply", expect=2).stderr)
            coreward.configure(reserved="2-3")
            write_file(kubelet.CONFIG, "kubeReserved: {cpu: [\n")
            self.assertIn(str(kubelet.CONFIG), run("coreward", "apply", expect=2).stderr)

    def test_commands_that_write_refuse_another_root(self):
        coreward.configure()
        coreward.apply()
        coreward.configure(reserved="2-3")
        # The same machine by another name, so that only the option can be the reason.
        same_machine = "/"
        with self.assert_writes_nothing():
            for command in ("apply", "run", "revert"):
                self.assertIn("--root", run("coreward", command, "--root", same_machine, expect=2).stderr)

    def test_observe_mode_reports_drift_and_never_writes(self):
        coreward.configure(mode="observe")
        with self.assert_writes_nothing():
            coreward.apply(expect=1)
            coreward.apply("--force", expect=1)
            self.assertFalse(coreward.status(expect=1)["in_sync"])

    def test_status_finds_a_hand_edit_and_apply_repairs_it(self):
        kubelet.configure(example.KUBELET_SETTINGS)
        coreward.configure()
        coreward.apply()
        self.assertTrue(coreward.status()["in_sync"])
        wanted = example.LIMITS[PODS] | {CPUS: "2-5"}
        edits = {WEIGHT: "50", PIDS: "500", CPUS: "2-7"}
        with writes.recorded() as written:
            for name, value in edits.items():
                PODS.write(name, value)
        self.assertEqual(len(written), len(edits), "the witness is blind")

        with self.assert_writes_nothing():
            checked = coreward.status(expect=1)
        self.assertFalse(checked["in_sync"])
        self.assertEqual(coreward.files_in_state(checked, "drift"),
                         {(PODS, name): (wanted[name], value) for name, value in edits.items()})
        self.assertEqual(coreward.outcomes(coreward.apply()), {(PODS, name): "changed" for name in edits})
        self.assert_files({PODS: wanted})
