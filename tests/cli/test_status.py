import json
import os

from capture import TOML, CaptureTest, fnv1a

PODS = "/sys/fs/cgroup/kubepods.slice"
BOOT = 1_700_000_000
# As version 1 writes it. Every later release must still read this.
BASELINE_V1 = {"version": 1, "cpus": "0-7", "counted": "", "kubelet_picked": "", "memory_bytes": 16777216000,
               "pids": 127000, "kubelet": {"pid": 50, "start_ticks": 1000, "files": ["/var/lib/kubelet/config.yaml"],
                                           "started_with": json.dumps({"apiVersion": "kubelet.config.k8s.io/v1beta1",
                                                                       "kind": "KubeletConfiguration"})}}


class Status(CaptureTest):
    def setUp(self):
        """A node that is as a kubelet with no reservations leaves it."""
        super().setUp()
        self.make_machine()
        os.utime(self.configure_kubelet(), (BOOT, BOOT))
        for folder in ("/sys/fs/cgroup", PODS):
            self.write(f"{folder}/cgroup.controllers", "cpuset cpu io memory hugetlb pids")
        for name, value in (("cpuset.cpus", "0-7"), ("cpu.weight", 313), ("memory.max", 16777216000),
                            ("pids.max", 120650)):
            self.write(f"{PODS}/{name}", value)

    def start_kubelet(self, status="Uid:\t0\t0\t0\t0\nNSpid:\t50"):
        self.write("/proc/stat", f"btime {BOOT}")
        self.write("/proc/50/stat", "50 (kubelet) S 1 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 1000 0 0")
        self.write("/proc/50/status", status)

    def states(self, expect=0):
        files = self.report("status", expect=expect)["cgroups"][0]["files"]
        return {name: file["state"] for name, file in files.items() if file["state"] != "ok"}

    def test_drift_exits_1(self):
        self.assertIn("In sync.", self.coreward("status").stdout)
        self.write(f"{PODS}/cpu.weight", 50)
        self.assertEqual(self.states(expect=1), {"cpu.weight": "drift"})
        self.assertRegex(self.coreward("status", expect=1).stdout, r"cpu.weight +313 +50 +drift")

    def test_an_empty_value_is_called_so(self):
        self.write(TOML, 'cpus.reserved = "0"')
        self.write(f"{PODS}/cpuset.cpus", "")
        for command in ("status", "doctor"):
            self.assertIn("(empty)", self.coreward(command, expect=1).stdout)

    def test_an_empty_cpuset_is_drift_only_if_it_inherits_other_cpus(self):
        self.write(f"{PODS}/cpuset.cpus", "")
        self.write(f"{PODS}/cpuset.cpus.effective", "0-7")
        self.assertEqual(self.states(), {})
        self.assertEqual(self.report("apply", "--dry-run")["changes"], [])
        self.write(TOML, 'cpus.reserved = "0-1"')
        self.assertEqual(self.states(expect=1), {"cpuset.cpus": "drift"})
        self.assertIn(("/kubepods.slice", "2-7"),
                      [(one["cgroup"], one["to"]) for one in self.report("apply", "--dry-run")["changes"]])

    def test_cpus_that_a_valid_partition_below_has_are_not_lost(self):
        self.write(f"{PODS}/cpuset.cpus.effective", "0-5")
        self.write(f"{PODS}/pod.slice/c.scope/cpuset.cpus", "6-7")
        for kind, drift in (("root", False), ("isolated", False), ("member", True), ("root invalid (why)", True)):
            self.write(f"{PODS}/pod.slice/c.scope/cpuset.cpus.partition", kind)
            self.assertEqual(self.states(expect=int(drift)), {"cpuset.cpus": "drift"} if drift else {}, kind)
        self.write(f"{PODS}/pod.slice/c.scope/cpuset.cpus.partition", "root")
        self.write(f"{PODS}/pod.slice/c.scope/cpuset.cpus.exclusive.effective", "7")
        self.assertIn("only 0-5,7 is granted", self.coreward("status", expect=1).stdout)

    def test_a_limit_is_not_lowered_on_a_use_that_cannot_be_read(self):
        self.write(f"{PODS}/memory.max", "max")
        self.write(f"{PODS}/memory.current", "?")
        self.assertIn("memory.current", self.coreward("apply", "--dry-run", expect=3).stderr)

    def test_a_missing_controller_is_drift(self):
        self.write(f"{PODS}/cgroup.controllers", "cpuset cpu memory pids")
        self.assertIn("hugetlb", self.report("status", expect=1)["cgroups"][0]["controllers"]["wanted"])

    def test_a_change_under_a_running_kubelet_is_pending(self):
        self.configure_kubelet(kubeReserved={"cpu": "1"})
        self.assertEqual(self.states(expect=1), {"cpu.weight": "drift"})
        self.start_kubelet()
        self.assertEqual(self.states(), {"cpu.weight": "pending"})
        self.assertIn("pending until its next start", self.coreward("status").stdout)
        self.assertEqual(self.report("plan")["allocatable"]["cpu_milli"], 7000)

    def test_while_pending_drift_is_judged_by_what_the_kubelet_started_with(self):
        self.start_kubelet()
        self.write("/run/coreward/baseline.json", json.dumps(BASELINE_V1))
        self.configure_kubelet(kubeReserved={"cpu": "1"})
        self.write(f"{PODS}/pids.max", 5)
        self.assertEqual(self.states(expect=1), {"cpu.weight": "pending", "pids.max": "drift"})

    def test_a_users_or_a_pods_kubelet_is_not_the_nodes(self):
        for status, running in (("Uid:\t0\nNSpid:\t50", True), ("Uid:\t1000\nNSpid:\t50", False),
                                ("Uid:\t0\nNSpid:\t50\t7", False)):
            self.start_kubelet(status)
            self.assertEqual(self.report("status")["kubelet"], {"running": running, "pending": False})

    def test_damaged_state_draws_a_warning_and_stops_nothing(self):
        for name in ("baseline", "record"):
            self.write(f"/run/coreward/{name}.json", "{")
        self.assertEqual([warning["id"] for warning in self.report("status")["warnings"]], ["state-unusable"] * 2)

    def write_placement(self, **fields):
        state = {"pid": 50, "inactive": "", "reserved": "0", "free": "1-7", "unplaced": 0, "refused": 0, "pods": [],
                 "cgroups": [], **fields}
        text = json.dumps(state, sort_keys=True, separators=(",", ":"))
        self.write("/run/coreward/placement.json", json.dumps({"version": 1, "checksum": fnv1a(text), "state": state}))

    def test_containers_that_are_still_placed_after_placement_ended(self):
        container = {"path": "/kubepods.slice/c.scope", "unit": "c.scope"}
        self.write_placement(cgroups=[container], lifted=[container | {"milli": 2000}])
        self.write(f"{PODS}/c.scope/cpuset.cpus", "2-3")
        self.write(f"{PODS}/c.scope/cpu.max", "max 100000")
        self.assertEqual([(one["file"], one["to"]) for one in self.report("apply", "--dry-run")["changes"]],
                         [("cpuset.cpus", "0-7"), ("cpu.max", "2000m")])
        self.assertRegex(self.coreward("status", expect=1).stdout, r"c.scope(.|\n)*0-7 +2-3 +drift")

        other = {"path": "/kubepods.slice/d.scope", "unit": "d.scope"}
        self.write_placement(cgroups=[container, other], lifted=[container | {"milli": 2000}])
        self.write(f"{PODS}/d.scope/cpuset.cpus", "4")
        self.assertEqual([(one["path"], list(one["files"])) for one in self.report("status", expect=1)["cgroups"][1:]],
                         [(container["path"], ["cpuset.cpus", "cpu.max"]), (other["path"], ["cpuset.cpus"])])

        self.write("/run/coreward/placement.json", "{")
        self.assertIn("keep their CPUs", self.coreward("apply", "--dry-run").stderr)

    def test_on_v1_such_a_container_gets_what_the_pods_cgroup_will_have(self):
        os.remove(self.root / "sys/fs/cgroup/cgroup.controllers")
        self.write(TOML, 'cpus.reserved = "0-1"')
        self.write_placement(cgroups=[{"path": "/kubepods.slice/c.scope", "unit": "c.scope"}])
        self.write("/sys/fs/cgroup/cpuset/kubepods.slice/cpuset.cpus", "0-7")
        self.write("/sys/fs/cgroup/cpuset/kubepods.slice/c.scope/cpuset.cpus", "2-3")
        last = self.report("apply", "--dry-run")["changes"][-1]
        self.assertEqual((last["from"], last["to"]), ("2-3", "2-7"))

    def test_a_process_that_has_the_services_old_id_is_not_the_service(self):
        self.write(TOML, 'cpus.reserved = "0"\npods.placement = true')
        self.write("/proc/50/stat", "50 (a) S 1 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 1000 0 0")
        for ticks, active in ((1000, True), (999, False)):
            self.write_placement(start_ticks=ticks)
            self.assertEqual(self.report("status", expect=0 if active else 1)["placement"]["active"], active)

    def test_a_service_that_is_frozen_or_whose_state_is_damaged_is_not_in_sync(self):
        self.write(TOML, 'cpus.reserved = "0"\npods.placement = true')
        self.write_placement()
        self.write("/proc/50/cgroup", "0::/system.slice/coreward.service\n")
        for state, frozen, status in (("S", 0, 0), ("T", 0, 1), ("S", 1, 1)):
            self.write("/proc/50/stat", f"50 (a) {state} 1 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 1000 0 0")
            self.write("/sys/fs/cgroup/system.slice/coreward.service/cgroup.events", f"populated 1\nfrozen {frozen}\n")
            self.assertEqual("the service is frozen" in self.coreward("status", expect=status).stdout, bool(status))
            self.assertEqual("the service is frozen" in self.coreward("doctor", expect=None).stdout, bool(status))
        self.write("/run/coreward/placement.json", "{")
        self.assertFalse(self.report("status", expect=1)["placement"]["active"])

    def test_placement_that_is_on_and_does_not_run_is_not_in_sync(self):
        self.write(TOML, 'cpus.reserved = "0"\npods.placement = true')
        self.assertIn("Not in sync: placement is on", self.coreward("status", expect=1).stdout)
        self.write(TOML, 'mode = "observe"\ncpus.reserved = "0"\npods.placement = true')
        self.assertTrue(self.report("status")["in_sync"])
