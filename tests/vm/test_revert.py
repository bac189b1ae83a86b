"""`revert` leaves the node as the kubelet alone would have it."""
import json
import shutil

from node import coreward, example, kubelet, processes, service
from node.case import NodeTest
from node.cgroups import (CPUS, INIT_SCOPE, KUBE_RESERVED, MEMORY, PIDS, PODS, SYSTEM_SLICE, UNSET, USER_SLICE, V2,
                          WEIGHT, WEIGHT_PROPERTY, Cgroup, weight_of)
from node.commands import run, systemctl, write_file
from node.machine import ALL_CPUS, MIB

LIMITED_HOST = {"cpu": "500m", "memory": "512Mi", "pids": 1000, "enforce": ["cpuset", "cpu", "memory", "pids"]}
RECORD = coreward.STATE / "record.json"
HOST_LIMITS = {WEIGHT: weight_of(500), MEMORY: str(512 * MIB), PIDS: "1000"}


def limits_of(cgroup):
    return {name: cgroup.limit(name) for name in UNSET}


class Revert(NodeTest):
    def test_the_journal_has_each_change_of_apply_and_revert(self):
        coreward.configure(system_reserved=LIMITED_HOST)
        for command, values in (("apply", ("max", "1000")), ("revert", ("1000", "max"))):
            earlier = len(service.journal_of_command(command))
            coreward.apply("--dry-run")
            changes = [one for one in coreward.report(command)["changes"] if one["outcome"] == "changed"]
            entries = service.journal_of_command(command)[earlier:]
            self.assertEqual(len(entries), len(changes))
            self.assertEqual([(one["COREWARD_FROM"], one["COREWARD_TO"]) for one in entries
                              if (one["COREWARD_CGROUP"], one["COREWARD_FILE"]) == (SYSTEM_SLICE.path, PIDS)], [values])

    def test_earlier_values_return_and_cpusets_widen(self):
        daemon = processes.start_service("daemon.service")
        # The record must keep the values from before the first apply, not from before the last.
        coreward.configure(reserved="2-3", system_reserved=LIMITED_HOST | {"pids": 900})
        coreward.apply()
        coreward.configure(system_reserved=LIMITED_HOST)
        coreward.apply()
        pod = processes.start_in(PODS.child("burstable"))
        self.assert_files({SYSTEM_SLICE: HOST_LIMITS})
        self.assert_run_on("0-1", 1, daemon)

        coreward.revert()
        self.assertTrue(PODS.exists())
        self.assertEqual([limits_of(SYSTEM_SLICE), limits_of(PODS)], [UNSET, UNSET])
        for cgroup in (PODS, SYSTEM_SLICE, USER_SLICE, INIT_SCOPE):
            self.assertEqual(cgroup.effective_cpus(), ALL_CPUS, cgroup.path)
        self.assert_run_on(ALL_CPUS, 1, daemon, pod)
        self.assertEqual(list(coreward.DROP_INS.glob("*/*")), [])
        with self.assert_writes_nothing():
            self.assertEqual(coreward.revert()["changes"], [])

        systemctl("daemon-reload")
        self.assert_run_on(ALL_CPUS, 1, daemon, pod, processes.start_service("late.service"))
        self.assertEqual([limits_of(SYSTEM_SLICE), limits_of(PODS)], [UNSET, UNSET])

    def test_with_a_damaged_record_what_the_plan_shows_to_be_ours_is_undone(self):
        daemon = processes.start_service("daemon.service")
        coreward.configure(system_reserved=LIMITED_HOST)
        coreward.apply()
        self.assert_run_on("0-1", 1, daemon)
        truncated = RECORD.read_text()[:200]
        RECORD.write_text(truncated)

        self.assertIn("state-unusable", [warning["id"] for warning in coreward.revert()["warnings"]])
        self.assertEqual((coreward.STATE / "record.json.damaged").read_text(), truncated)
        self.assert_run_on(ALL_CPUS, 1, daemon)
        self.assertEqual([limits_of(SYSTEM_SLICE), limits_of(PODS)], [UNSET, UNSET])

    def test_with_a_damaged_record_and_other_settings_what_is_left_is_named(self):
        coreward.configure(system_reserved=LIMITED_HOST)
        coreward.apply()
        coreward.configure()
        RECORD.write_text("\0\0\0")

        outcomes = coreward.outcomes(coreward.report("revert", expect=3))
        self.assert_run_on(ALL_CPUS, 1)
        self.assertLessEqual({(SYSTEM_SLICE, name) for name in HOST_LIMITS},
                             {file for file, outcome in outcomes.items() if outcome == "failed"})
        self.assert_files({SYSTEM_SLICE: HOST_LIMITS})

    def test_a_later_releases_files_are_never_written_over(self):
        coreward.configure()
        coreward.apply()
        later = {file: json.dumps(json.loads(file.read_text()) | {"version": 99})
                 for file in (RECORD, coreward.STATE / "baseline.json")}
        for file, text in later.items():
            file.write_text(text)
        coreward.configure("2-3")
        self.assertIn("later coreward", json.dumps(coreward.apply(expect=3)["changes"]))
        self.assertIn("later coreward", run("coreward", "revert", expect=3).stderr)
        self.assert_run_on("0-1", 1)
        self.assertEqual({file: file.read_text() for file in later}, later)

    def test_a_units_own_limits_and_a_narrow_parent_are_as_before(self):
        parent, child = Cgroup("/host.slice"), Cgroup("/host.slice/host-daemons.slice")
        unit = processes.UNIT_FOLDER / child.name
        self.addCleanup(unit.unlink)
        write_file(unit, "[Slice]\nMemoryMax=2G\nCPUWeight=300\n")
        processes.start_service("daemon.service", child)
        if not V2:
            parent.create()
            parent.write(CPUS, "4-5")

        def state():
            return (limits_of(child), parent.effective_cpus(),
                    systemctl("show", "--property=MemoryMax,CPUWeight", child.name))

        before = state()
        coreward.configure(kube_reserved=LIMITED_HOST | {"cgroup": child.path})
        for _ in range(2):
            coreward.apply()
            self.assert_files({child: HOST_LIMITS | {CPUS: "0-1"}})
        coreward.revert()
        self.assertEqual(state(), before)
        systemctl("daemon-reload")
        self.assertEqual((state(), list(coreward.DROP_INS.glob("*/*")), RECORD.exists()), (before, [], False))

    def test_values_that_the_kubelet_also_writes_stay(self):
        kubelet.configure(example.KUBELET_SETTINGS)
        coreward.configure()
        coreward.apply()
        self.assertEqual(KUBE_RESERVED.effective_cpus(), "0-1")
        coreward.revert()
        self.assert_files(example.LIMITS)
        self.assertEqual({cgroup.effective_cpus() for cgroup in example.LIMITS}, {ALL_CPUS})
        systemctl("daemon-reload")
        self.assert_files(example.LIMITS)

    def test_an_administrators_settings_survive(self):
        by_hand = processes.UNIT_FOLDER / "system.slice.d/10-administrator.conf"
        self.addCleanup(shutil.rmtree, by_hand.parent)
        write_file(by_hand, f"[Slice]\n{WEIGHT_PROPERTY}=50\n")
        systemctl("daemon-reload")
        # systemd keeps these two in the folder that holds coreward's; the first is one that coreward overwrites.
        systemctl("set-property", "--runtime", "system.slice", "TasksMax=5000")
        systemctl("set-property", "--runtime", "init.scope", "TasksMax=4000")
        administrators = {SYSTEM_SLICE: {WEIGHT: "50", PIDS: "5000"}, INIT_SCOPE: {PIDS: "4000"}}
        drop_ins = set(coreward.DROP_INS.glob("*/*"))

        coreward.configure(system_reserved=LIMITED_HOST)
        coreward.apply()
        self.assert_files({SYSTEM_SLICE: HOST_LIMITS})
        coreward.revert()
        self.assert_files(administrators)
        self.assertEqual(set(coreward.DROP_INS.glob("*/*")), drop_ins)
        systemctl("daemon-reload")
        self.assertEqual(systemctl("show", "--value", f"--property={WEIGHT_PROPERTY}", "system.slice"), "50")
        self.assert_files(administrators)
