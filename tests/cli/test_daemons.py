"""A host daemon that is pinned outside the reserved CPUs keeps them."""
import json

from capture import TOML
from running_node import CGROUPS, RunningNode

UNITS = "/etc/systemd/system"
POD = """{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "big"},
          "spec": {"containers": [{"name": "app", "resources": {"limits": {"cpu": %d, "memory": "1Gi"}}}]}}"""


class Daemons(RunningNode):
    def setUp(self):
        super().setUp()
        self.kubelet(reservedSystemCPUs="0-1")
        self.cgroup("/system.slice", {"cpuset.cpus.effective": "0-7"})
        self.service(600, "kubelet")

    def service(self, pid, name, cpus="0-7", above="/system.slice"):
        self.cgroup(f"{above}/{name}.service", {"cgroup.procs": pid})
        self.process(pid, name, f"{above}/{name}.service", cpus)

    def daemons(self):
        return {daemon["unit"]: daemon["cpus"] for daemon in self.report("plan")["daemons"]}

    def cpusets(self):
        return {cgroup["path"]: cgroup["files"]["cpuset.cpus"] for cgroup in self.report("plan")["cgroups"]
                if cgroup["role"] != "pods"}

    def test_the_slice_gets_its_cpus_and_every_other_unit_only_the_reserved_ones(self):
        self.write(f"{UNITS}/ptp4l.service", "\ufeff[Service]\r\nEnvironment=KEY=hunter2\r\nCPUAffinity = 7\r")
        self.service(700, "ptp4l", "7")
        self.service(701, "getty@tty1", above="/system.slice/system-getty.slice")
        self.service(702, "narrow", "1")
        self.cgroup("/system.slice/narrow.service", {"cpuset.cpus": "1"})
        for _ in ("the node", "its snapshot"):
            self.assertEqual(self.cpusets(), {"/system.slice": "0-1,7", "/user.slice": "0-1", "/init.scope": "0-1",
                                              "/system.slice/kubelet.service": "0-1",
                                              "/system.slice/system-getty.slice": "0-1"})
            for command in (["plan"], ["apply", "--dry-run"]):
                self.assertRegex(self.coreward(*command).stdout, f"ptp4l.service +7 +{UNITS}/ptp4l.service:3: CPUAff")
            self.assertNotIn("hunter2", self.switch_to_snapshot())

    def test_each_way_in_which_a_units_files_pin_it_while_it_is_stopped(self):
        for name, text in {
                "/usr/lib/systemd/system/ovs-vswitchd.service": "CPUAffinity=2",
                f"{UNITS}/ovs-vswitchd.service.d/cpus.conf": "CPUAffinity=\nCPUAffinity=4\nCPUAffinity=5, 6",
                "/usr/lib/systemd/system/phc-sync@.service": "ExecStart=/bin/phc2sys",
                f"{UNITS}/phc-sync@eth0.service.d/cpus.conf": "AllowedCPUs=3",
                f"{UNITS}/near.service": "CPUAffinity=numa\nNUMAMask=1\nSlice=fast.slice",
                f"{UNITS}/inside.service": "CPUAffinity=1",
                f"{UNITS}/wide.service": "CPUAffinity=0-6",
                f"{UNITS}/commented.service": "#CPUAffinity=7",
                f"{UNITS}/absent.service.d/cpus.conf": "CPUAffinity=7",
                "/usr/lib/systemd/system/masked.service": "CPUAffinity=7"}.items():
            self.write(name, f"[Service]\n{text}")
        (self.root / f"{UNITS[1:]}/masked.service").symlink_to("/dev/null")
        self.assertEqual(self.daemons(),
                         {"ovs-vswitchd.service": "4-6", r"system-phc\x2dsync.slice": "3", "near.service": "4-7"})
        self.assertEqual(self.cpusets()["/system.slice"], "0-1,3-6")

    def test_a_thread_that_has_pinned_itself(self):
        self.service(700, "ovs-vswitchd")
        for thread, cpus in ((700, "0-7"), (701, "4"), (702, "6")):
            self.write(f"/proc/700/task/{thread}/status", f"Cpus_allowed_list:\t{cpus}")
        self.assertEqual(self.daemons(), {"ovs-vswitchd.service": "4,6"})

    def test_an_affinity_that_is_only_inherited_is_no_pin(self):
        self.service(700, "sshd", "2-3")
        self.assertEqual(self.daemons(), {"sshd.service": "2-3"})
        for file, text in (("/proc/1/status", "Cpus_allowed_list:\t2-3"), ("/proc/cmdline", "systemd.cpu_affinity=2,3"),
                           ("/etc/systemd/system.conf.d/00-tuned.conf", "[Manager]\nCPUAffinity=2 3"),
                           (f"{CGROUPS}/system.slice/cpuset.cpus.effective", "2-3")):
            with self.subTest(file):
                written = self.write(file, text)
                self.assertEqual((self.daemons(), self.cpusets()["/system.slice"]), ({}, "0-1"))
                written.unlink()

    def test_leave_alone_opens_the_slice_for_a_unit_that_is_yet_to_pin_itself(self):
        self.write(TOML, 'cgroups.leave_alone = ["ovs-*.service", "ptp4l"]')
        self.service(700, "ovs-vswitchd")
        self.service(701, "ptp4l")
        self.assertEqual(self.daemons(), {"ovs-vswitchd.service": "", "ptp4l.service": ""})
        self.assertEqual(self.cpusets(), {"/system.slice": "0-7", "/user.slice": "0-1", "/init.scope": "0-1",
                                          "/system.slice/kubelet.service": "0-1"})
        self.write(TOML, 'cgroups.leave_alone = ["a.service, b.service"]')
        self.assertIn("cgroups.leave_alone", self.coreward("plan", expect=2).stderr)

    def test_placement_gives_its_cpus_to_no_container(self):
        self.write(f"{UNITS}/ptp4l.service", "[Service]\nCPUAffinity=2")
        self.write(TOML, "pods.placement = true")
        placed = self.report("simulate", str(self.write("/pod.json", POD % 4)))
        self.assertEqual((placed["pods"][0]["containers"][0]["cpus"], placed["shared"]), ("4-7", "3"))
        self.coreward("simulate", str(self.write("/pod.json", POD % 6)), expect=1)

    def test_pods_are_never_left_without_cpus(self):
        self.write(TOML, "pods.placement = true")
        for name, cpus in (("one", "2-3"), ("other", "4-7")):
            self.write(f"{UNITS}/{name}.service", f"[Service]\nCPUAffinity={cpus}")
        placed = self.report("simulate", str(self.write("/pod.json", POD % 2)))
        self.assertEqual((placed["pods"][0]["containers"][0]["cpus"], placed["shared"]), ("4-5", "6-7"))
        self.assertIn("daemon-shares-cpus", [warning["id"] for warning in placed["warnings"]])

    def test_a_remembered_pin_ends_once_the_unit_has_run_long_without_it(self):
        self.write("/var/lib/coreward/daemons.json", json.dumps({"version": 1, "daemons": [
            {"cgroup": "/system.slice/ovs.service", "cpus": "7", "reason": "", "pins_itself": True}]}))
        self.service(700, "ovs")
        for seconds, expected in ((60, {"ovs.service": "7"}), (3600, {})):
            self.write("/proc/uptime", f"{seconds}.50 1.00")
            self.assertEqual(self.daemons(), expected)

    def test_instances_mounts_and_a_link_in_a_circle(self):
        self.write(f"{UNITS}/ptp@.service", "[Service]\nSlice=system.slice\nCPUAffinity=7")
        (self.root / f"{UNITS[1:]}/loop.service").symlink_to("loop.service")
        self.service(700, "ptp@eth0")
        self.cgroup("/system.slice/data.mount", {"cgroup.procs": 701})
        self.cgroup("/system.slice/boot.mount", {"cgroup.procs": ""})
        self.assertEqual({path for path in self.cpusets() if path.startswith("/system.slice/")},
                         {"/system.slice/kubelet.service", "/system.slice/data.mount"})

    def test_a_unit_that_we_had_confined_gets_the_cpuset_that_its_files_give_it_now(self):
        self.write("/etc/systemd/system.control/kubelet.service.d/50-AllowedCPUs.conf", "[Service]\nAllowedCPUs=6")
        self.write(f"{UNITS}/kubelet.service", "[Service]\nExecStart=kubelet --config /var/lib/kubelet/config.yaml")
        self.cgroup("/system.slice/kubelet.service", {"cpuset.cpus": "0-1"})
        self.write("/run/coreward/record.json", json.dumps({"version": 2, "cgroups": {"/system.slice/kubelet.service": {
            "role": "pinned", "unit": "kubelet.service", "files": {"cpuset.cpus": {"earlier": None}}}}}))
        self.assertEqual([change["to"] for change in self.report("apply", "--dry-run")["changes"]
                          if change["cgroup"].endswith("kubelet.service")], ["6"])

    def test_init_reserves_other_cpus_and_doctor_takes_it_for_no_intruder(self):
        self.kubelet()
        self.service(700, "ovs", "1")
        self.assertIn('reserved = "2-3"', self.coreward("init").stdout)
        self.make_machine(isolated="6-7")
        self.kubelet(reservedSystemCPUs="0-1")
        self.service(700, "ovs", "7")
        self.assertNotIn("ovs (700)", self.coreward("doctor", expect=None).stdout)

    def test_the_host_is_not_confined_where_that_could_do_harm(self):
        def held():
            report = self.report("status", expect=1)
            states = {cgroup["path"]: cgroup["files"].get("cpuset.cpus") for cgroup in report["cgroups"]}
            return states["/system.slice"]["note"]

        every_service = self.write(f"{UNITS}/service.d/cpus.conf", "[Service]\nCPUAffinity=4-7")
        self.assertIn("every service CPUAffinity=4-7", held())
        every_service.unlink()
        (self.root / f"{CGROUPS[1:]}/system.slice/odd.service/cgroup.procs").mkdir(parents=True)
        self.assertIn("odd.service/cgroup.procs", held())
