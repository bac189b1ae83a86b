"""The memory floors and the pids limit that a node gets with no settings."""
import json
import shutil

from capture import KUBELET as KUBELET_FILE
from capture import TOML
from running_node import CGROUPS, PODS, RunningNode

MI = 1 << 20
SYSTEM = "/system.slice"
KUBELET = f"{SYSTEM}/kubelet.service"
RECORD = "/run/coreward/record.json"


class ProtectedNode(RunningNode):
    """It has 16000Mi, of which the host needs 400."""

    def setUp(self):
        super().setUp()
        self.mount("rw,nsdelegate,memory_recursiveprot")
        self.leave_available(8000)
        self.need(SYSTEM, 400)
        self.daemon(1, "systemd", "/init.scope", 10)
        self.daemon(500, "containerd", f"{SYSTEM}/containerd.service", 200)
        self.daemon(600, "kubelet", KUBELET, 100)

    def mount(self, options):
        self.write("/proc/self/mountinfo", f"30 25 0:26 / {CGROUPS} rw - cgroup2 cgroup2 {options}")

    def leave_available(self, mebibytes):
        self.write("/proc/meminfo", f"MemTotal: {16000 * 1024} kB\nMemAvailable: {mebibytes * 1024} kB")

    def need(self, cgroup, mebibytes, floor=0):
        self.cgroup(cgroup, {"memory.stat": f"anon {(mebibytes - 8) * MI}\nfile {4000 * MI}\nfile_mapped {8 * MI}",
                             "memory.min": floor * MI})

    def daemon(self, pid, name, cgroup, mebibytes):
        self.process(pid, name, cgroup)
        self.need(cgroup, mebibytes)
        self.cgroup(cgroup, {"cgroup.procs": pid})

    def have_set(self, floor, need, earlier=0):
        self.need(SYSTEM, need, floor)
        self.record({SYSTEM: ("system-reserved", floor, earlier)})

    def record(self, floors):
        self.write(RECORD, json.dumps({"version": 2, "cgroups": {
            path: {"role": role, "unit": path.rpartition("/")[2],
                   "files": {"memory.min": {"earlier": str(earlier * MI), "followed": [str(floor * MI)]}}}
            for path, (role, floor, earlier) in floors.items()}}))

    def planned(self, file):
        return {cgroup["path"]: int(cgroup["files"][file]) for cgroup in self.report("plan")["cgroups"]
                if file in cgroup["files"]}

    def make_unreadable(self, path):
        (self.root / path[1:]).unlink(missing_ok=True)
        (self.root / path[1:]).mkdir()

    def floors(self):
        return {path: floor / MI for path, floor in self.planned("memory.min").items()}

    def status_of_floor(self):
        cgroups = self.report("status", expect=None)["cgroups"]
        return next(cgroup["files"].get("memory.min") for cgroup in cgroups if cgroup["path"] == SYSTEM)


class Floors(ProtectedNode):
    def test_they_go_by_need_and_not_by_cache(self):
        self.assertEqual(self.floors(), {SYSTEM: 512, "/init.scope": 32})

    def test_a_larger_reservation_is_the_floor(self):
        self.kubelet(systemReserved={"memory": "500Mi"}, kubeReserved={"memory": "1Gi"})
        self.assertEqual(self.floors()[SYSTEM], 1524)

    def test_they_are_where_the_daemons_are(self):
        self.kubelet(kubeReserved={"memory": "1Gi"})
        self.need("/runtime.slice", 100)
        self.daemon(600, "kubelet", "/runtime.slice/kubelet.service", 100)
        self.daemon(700, "sshd", "/remote.slice/ssh.service", 10)
        self.need("/remote.slice", 10)
        self.daemon(701, "sshd", "/user.slice/user-0.slice/session-1.scope", 10)
        self.need("/user.slice", 500)
        self.daemon(702, "nginx", "/web.slice", 500)
        self.daemon(703, "containerd", f"{PODS}/kubepods-burstable.slice", 500)
        floors = self.floors()
        self.assertEqual(set(floors), {SYSTEM, "/init.scope", "/runtime.slice", "/remote.slice"})
        self.assertEqual(floors[SYSTEM] + floors["/runtime.slice"], 1024 + 512)

    def test_a_large_reservation_leaves_the_others_their_need(self):
        self.kubelet(systemReserved={"memory": "5000Mi"})
        self.need("/runtime.slice", 100)
        self.daemon(600, "kubelet", "/runtime.slice/kubelet.service", 100)
        self.assertEqual(self.floors(), {SYSTEM: 5000 - 160, "/runtime.slice": 128, "/init.scope": 32})

    def test_a_leak_yields_to_a_new_daemon_even_under_pressure(self):
        self.have_set(3968, 12000)
        self.leave_available(300)
        self.need("/runtime.slice", 100)
        self.daemon(600, "kubelet", "/runtime.slice/kubelet.service", 100)
        self.assertEqual(self.floors(), {SYSTEM: 4000 - 160, "/runtime.slice": 128, "/init.scope": 32})

    def test_a_floor_waits_for_a_daemon_that_is_down(self):
        self.need("/kube.slice", 10, floor=256)
        self.record({"/kube.slice": ("kube-reserved", 256, 0), "/gone.slice/ssh.service": ("host", 32, 0)})
        shutil.rmtree(self.root / "proc/600")
        self.leave_available(300)
        self.assertEqual(self.floors(), {SYSTEM: 512, "/kube.slice": 256, "/init.scope": 32})
        self.write(TOML, 'kube_reserved.memory_min = "1Gi"')
        self.assertEqual(self.floors(), {SYSTEM: 512, "/kube.slice": 1024, "/init.scope": 32})

    def test_the_sshd_of_a_container_gets_none(self):
        self.need("/docker", 3000)
        self.daemon(700, "sshd", "/docker/abc", 3000)
        self.write("/proc/700/status", "NSpid:\t700\t1")
        self.assertNotIn("/docker", self.floors())

    def test_code_that_is_charged_elsewhere_has_room(self):
        self.write("/proc/600/status", f"Uid:\t0\t0\t0\t0\nRssFile:\t{108 * 1024} kB")
        self.assertEqual(self.floors()[SYSTEM], 640)

    def test_mapped_shared_memory_counts_once(self):
        self.cgroup(SYSTEM, {"memory.stat": f"anon {300 * MI}\nshmem {2000 * MI}\nfile_mapped {2050 * MI}"})
        self.assertEqual(self.floors()[SYSTEM], 3328)

    def test_zero_removes_them_beside_a_kubelet_whose_settings_are_unknown(self):
        self.have_set(512, 400)
        (self.root / KUBELET_FILE[1:]).unlink()
        self.write(TOML, "system_reserved.memory_min = 0")
        self.assertEqual(self.status_of_floor()["wanted"], "0")

    def test_without_recursive_protection_each_daemon_needs_its_own(self):
        self.mount("rw,nsdelegate")
        self.assertEqual(self.floors(),
                         {SYSTEM: 512, "/init.scope": 32, KUBELET: 128, f"{SYSTEM}/containerd.service": 256})

    def test_a_cgroup_that_holds_the_pods_too_only_passes_a_floor_on(self):
        self.kubelet(cgroupRoot="/kubelet")
        self.need("/kubelet.slice", 9000)
        self.daemon(600, "kubelet", "/kubelet.slice/kubelet.service", 100)
        floors = self.floors()
        self.assertEqual((floors["/kubelet.slice"], floors["/kubelet.slice/kubelet.service"]), (128, 128))

    def test_a_leak_gets_a_quarter_less_what_the_others_need(self):
        self.need(SYSTEM, 12000)
        self.assertEqual(self.floors(), {SYSTEM: 4000 - 32, "/init.scope": 32})

    def test_it_follows_the_need_in_steps_and_that_is_no_drift(self):
        for need, floor in ((450, 512), (300, 512), (500, 640), (200, 256)):
            self.have_set(512, need)
            self.assertEqual(self.floors()[SYSTEM], floor, need)
            self.assertEqual(self.status_of_floor()["state"], "ok" if floor == 512 else "pending")
        self.need(SYSTEM, 400, floor=0)
        self.assertEqual(self.status_of_floor()["state"], "drift")

    def test_it_never_falls_under_pressure(self):
        self.have_set(512, 100)
        self.leave_available(500)
        self.assertEqual(self.floors()[SYSTEM], 512)
        self.leave_available(8000)
        self.assertEqual(self.floors()[SYSTEM], 128)
        self.cgroup(SYSTEM, {"memory.pressure": "some avg10=0.00 avg60=0.00 avg300=1.20 total=1\nfull avg300=0.00"})
        self.assertEqual(self.floors()[SYSTEM], 512)

    def test_it_does_not_fall_while_the_kubelet_restarts(self):
        self.have_set(512, 100)
        shutil.rmtree(self.root / "proc/600")
        self.assertEqual(self.floors()[SYSTEM], 512)

    def test_a_higher_floor_of_somebody_else_stays(self):
        self.need(SYSTEM, 400, floor=300)
        self.assertEqual(self.floors()[SYSTEM], 512)
        for was_set_before in (False, True):
            if was_set_before:
                self.have_set(512, 400)
            self.need(SYSTEM, 400, floor=2000)
            self.assertNotIn(SYSTEM, self.floors())
            self.assertNotIn(f"{2000 * MI}", self.coreward("status", expect=None).stdout)
        self.have_set(512, 100, earlier=300)
        self.assertEqual(self.status_of_floor()["wanted"], str(300 * MI))

    def test_a_quantity_fixes_it_and_zero_turns_it_off(self):
        for settings, floors in (
                ('system_reserved.memory_min = "auto"', {SYSTEM: 512, "/init.scope": 32}),
                ('system_reserved.memory_min = "100Mi"', {SYSTEM: 100, "/init.scope": 32}),
                ("system_reserved.memory_min = 0", {}),
                ('system_reserved.memory_min = 0\nkube_reserved.memory_min = "auto"', {SYSTEM: 512}),
                ('system_reserved.memory_min = 0\nkube_reserved = {memory_min = "1Gi", cgroup = "/a.slice/a-b.slice"}',
                 {"/a.slice": 1024, "/a.slice/a-b.slice": 1024})):
            self.write(TOML, settings)
            self.assertEqual(self.floors(), floors, settings)

    def test_a_value_that_cannot_be_is_refused(self):
        for key, value in (("memory_min", '"lots"'), ("memory_min", '"17Gi"'), ("memory_min", '"-1Gi"'),
                           ("memory_min", "true"), ("memory_min", "512"), ("pids", '"auto"'), ("pids", "200000")):
            self.write(TOML, f"system_reserved.{key} = {value}")
            self.assertIn(f"system_reserved.{key}", self.coreward("plan", expect=2).stderr, value)

    def test_an_unreadable_need_leaves_the_floors_alone(self):
        self.have_set(512, 400)
        self.make_unreadable(f"{CGROUPS}{SYSTEM}/memory.stat")
        report = self.report("status", expect=1)
        self.assertIn("node-unreadable", [warning["id"] for warning in report["warnings"]])
        self.assertNotIn("memory.min", json.dumps(report["cgroups"]))

    def test_an_unreadable_pressure_lets_no_floor_fall(self):
        self.have_set(1024, 400)
        self.assertEqual(self.floors()[SYSTEM], 512)
        self.make_unreadable(f"{CGROUPS}{SYSTEM}/memory.pressure")
        report = self.report("status", expect=1)
        self.assertIn("node-unreadable", [warning["id"] for warning in report["warnings"]])
        self.assertNotIn("memory.min", json.dumps(report["cgroups"]))

    def test_a_snapshot_gives_the_same_floors_and_use(self):
        floors, usage = self.floors(), self.report("usage")["cgroups"]
        self.switch_to_snapshot()
        self.assertEqual((self.floors(), self.report("usage")["cgroups"]), (floors, usage))

    def test_plan_says_that_v1_has_none(self):
        self.use_cgroup_v1(SYSTEM, PODS)
        self.assertEqual(self.floors(), {})
        self.assertIn("cgroup v1 has no memory floor", self.coreward("plan").stdout)


class ProcessIds(ProtectedNode):
    def limit(self):
        return self.planned("pids.max")[PODS]

    def test_the_host_keeps_a_twentieth_and_at_least_a_thousand(self):
        self.assertEqual(self.limit(), 127000 - 6350)
        self.write("/proc/sys/kernel/threads-max", "8000")
        self.assertEqual(self.limit(), 7000)

    def test_a_reservation_takes_the_place_of_that(self):
        for settings, limit in (("system_reserved.pids = 0", 127000), ("kube_reserved.pids = 500", 126500)):
            self.write(TOML, settings)
            self.assertEqual((self.limit(), self.report("plan")["warnings"]), (limit, []))
        self.kubelet(systemReserved={"pid": "300"})
        self.assertEqual(self.limit(), 126700)

    def test_it_is_never_below_what_is_in_use(self):
        self.cgroup(PODS, {"pids.current": 124000, "pids.max": 127000})
        self.assertEqual(self.limit(), 125000)
        self.cgroup(PODS, {"pids.current": 125000, "pids.max": 125000})
        self.assertEqual(self.limit(), 125000)
        self.cgroup(PODS, {"pids.current": 120650, "pids.max": 120650})
        self.assertEqual(self.limit(), 120650)

    def test_a_host_that_uses_more_than_its_share_keeps_room(self):
        self.write("/proc/sys/kernel/threads-max", "32768")
        for host, present, limit in ((300, 32768, 31130), (1900, 31130, 29768), (1400, 29768, 29768),
                                     (300, 29768, 31130), (20000, 31130, 24576)):
            self.write("/proc/loadavg", f"0.10 0.20 0.30 2/{host + 100} 6789")
            self.cgroup(PODS, {"pids.max": present})
            self.assertEqual(self.limit(), limit, host)

    def outcome(self):
        changes = self.report("apply", "--dry-run", expect=None)["changes"]
        return next((change["outcome"] for change in changes if change["file"] == "pids.max"), None)

    def test_pods_that_cannot_be_counted_are_not_the_host(self):
        self.write("/proc/loadavg", "0.10 0.20 0.30 2/40300 6789")
        self.cgroup(PODS, {"pids.current": 40000, "pids.max": 120650})
        self.assertEqual(self.limit(), 120650)
        (self.root / f"{CGROUPS[1:]}{PODS}/pids.current").unlink()
        self.assertEqual((self.limit(), self.report("plan")["warnings"]), (120650, []))
        self.make_unreadable(f"{CGROUPS}{PODS}/pids.current")
        self.assertEqual(self.limit(), 120650)
        self.assertEqual([warning["id"] for warning in self.report("plan")["warnings"]], ["node-unreadable"])
        self.cgroup(PODS, {"pids.max": 118000})
        self.assertIn("pids.current", self.coreward("apply", "--dry-run", expect=3).stderr)

    def test_a_host_that_cannot_be_counted_keeps_its_room(self):
        self.make_unreadable("/proc/loadavg")
        for present, outcome in ((118000, "held"), (127000, "would-change")):
            self.cgroup(PODS, {"pids.max": present})
            self.assertEqual(self.outcome(), outcome)
        self.assertEqual([warning["id"] for warning in self.report("plan")["warnings"]], ["node-unreadable"])
