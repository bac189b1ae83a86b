import json
import re

from capture import SHARED, TOML, CaptureTest, needs_shared

EXAMPLE = {
    "enforceNodeAllocatable": ["pods", "kube-reserved", "system-reserved"],
    "kubeReserved": {"cpu": "100m", "memory": "100Mi", "pid": "738"}, "kubeReservedCgroup": "/kube-reserved",
    "systemReserved": {"cpu": "100m", "memory": "100Mi", "pid": "1000"}, "systemReservedCgroup": "/system",
    "evictionHard": {"memory.available": "100Mi"},
}


def expand(cpus):
    return [cpu for part in cpus.split(",") for cpu in range(int(part.split("-")[0]), int(part.split("-")[-1]) + 1)]


class Plan(CaptureTest):
    def setUp(self):
        super().setUp()
        self.make_machine()

    def test_the_example_on_v2(self):
        self.configure_kubelet(**EXAMPLE)
        plan = self.report("plan")
        self.assertEqual(plan["allocatable"], {"cpu_milli": 7800, "memory_bytes": 16462643200})
        self.assertEqual(plan["cgroups"], [
            {"role": "pods", "path": "/kubepods.slice",
             "files": {"cpuset.cpus": "0-7", "cpu.weight": "305", "memory.max": "16567500800", "pids.max": "125262"}},
            {"role": "kube-reserved", "path": "/kube.slice/kube-reserved.slice",
             "files": {"cpu.weight": "4", "memory.max": "104857600", "pids.max": "738"}},
            {"role": "system-reserved", "path": "/system.slice",
             "files": {"cpu.weight": "4", "memory.max": "104857600", "pids.max": "1000"}}])
        self.assertIn("8000m capacity - 100m kube - 100m system = 7800m = 7987 shares", self.coreward("plan").stdout)

    def test_the_example_on_v1_with_cgroupfs(self):
        self.configure_kubelet(**EXAMPLE, cgroupDriver="cgroupfs")
        self.assertEqual(self.report("plan", "--cgroup-version", "1")["cgroups"][0], {
            "role": "pods", "path": "/kubepods",
            "files": {"cpuset.cpus": "0-7", "cpuset.mems": "0-1", "cpu.shares": "7987",
                      "memory.limit_in_bytes": "16567500800", "pids.max": "125262"}})

    def test_the_driver_follows_the_best_evidence(self):
        self.assertEqual(self.report("plan")["driver"], "systemd")
        self.write("/proc/1/comm", "runit")
        self.assertEqual(self.report("plan")["driver"], "cgroupfs")
        self.configure_kubelet(cgroupDriver="systemd")
        self.assertEqual(self.report("plan")["driver"], "systemd")
        self.write("/etc/crio/crio.conf", '[crio.runtime]\ncgroup_manager = "cgroupfs"')
        self.assertEqual(self.report("plan")["driver"], "cgroupfs")
        self.write("/sys/fs/cgroup/kubepods.slice/kubepods-burstable.slice/cgroup.procs", "")
        self.assertEqual(self.report("plan")["driver"], "systemd")
        self.write(TOML, 'cgroups.driver = "cgroupfs"')
        plan = self.report("plan")
        self.assertEqual((plan["driver"], plan["warnings"][0]["id"]), ("cgroupfs", "driver-mismatch"))

    def test_config_shows_each_origin(self):
        self.write(TOML, '[cpus]\nreserved = "0-1"')
        self.configure_kubelet(**EXAMPLE)
        self.write("/etc/default/kubelet", 'KUBELET_EXTRA_ARGS="--kube-reserved=cpu=1"')
        settings = {entry["key"]: entry for entry in self.report("config")["settings"]}
        self.assertIn("coreward.toml:2", settings["cpus.reserved"]["origin"])
        self.assertEqual(settings["kubelet.kubeReserved.cpu"]["value"], "1")
        self.assertIn("/etc/default/kubelet", settings["kubelet.kubeReserved.cpu"]["origin"])

    def test_a_refusal_names_the_file_the_key_and_the_cause(self):
        for line, cause in (('cpus.reserved = "1-"', "not a CPU list"), ('cpus.reserved = "8"', "no CPU 8"),
                            ('cpus.reserved = "0-7"', "leaves pods no CPU"), ("cpus.reserved_count = 9", "exceed"),
                            ('kube_reserved.memory = "1GB"', "not a quantity"),
                            ('kube_reserved.memory = "1Ti"', "exceed the capacity"),
                            ('kube_reserved.cgroup = "/kubepods.slice"', "nests"),
                            ('kube_reserved.cgroup = "/../etc"', "escape"),
                            ('kube_reserved.cgroup = "/a b"', "systemd can use"),
                            ('kube_reserved.cgroup = "/a\\u001b[2J"', "control character")):
            with self.subTest(line):
                self.write(TOML, line)
                result = self.coreward("plan", "-o", "json", expect=2)
                self.assertEqual(result.stdout, "")
                self.assertNotIn("\x1b", result.stderr)
                for part in ("coreward.toml:1", line.split()[0], cause):
                    self.assertIn(part, result.stderr)

    def test_a_count_is_packed_or_spread_over_the_nodes(self):
        self.make_machine(cores=4, isolated="8-9")
        for count, packed, spread in ((2, "0-1", "0-1"), (4, "0-3", "0-1,10-11"), (7, "0-6", "0-3,10-12")):
            for flag, expected in (("false", packed), ("true", spread)):
                self.write(TOML, f"cpus = {{reserved_count = {count}, reserved_spread = {flag}}}")
                self.assertEqual(self.report("plan")["pools"]["reserved"], expected)

    def test_openshifts_pinning_file_ranks_between_our_toml_and_the_kubelet(self):
        def reserved():
            plan = self.report("plan")
            differences = [one["message"] for one in plan["warnings"] if one["id"] == "reserved-sources-differ"]
            return plan["pools"]["reserved"], [re.findall(r"(\S+) by /", message) for message in differences]

        self.make_machine(isolated="6-7")
        self.configure_kubelet(reservedSystemCPUs="0-1,6-7")
        pinning = "/etc/kubernetes/openshift-workload-pinning"
        for cpuset, expected in (("", ("0-1", [])), ("0,1", ("0-1", [])), ("2-3", ("2-3", [["2-3", "0-1,6-7"]]))):
            self.write(pinning, json.dumps({"management": {"cpuset": cpuset}}))
            self.assertEqual(reserved(), expected)
        self.write(TOML, 'cpus.reserved = "0-1"')
        self.assertEqual(reserved(), ("0-1", [["0-1", "2-3"]]))
        self.write(TOML, "")
        self.configure_kubelet(reservedSystemCPUs="0-1", cpuManagerPolicy="static")
        self.assertEqual(reserved(), ("0-1", [["0-1", "2-3"]]))
        for text in ('{"management": {"cpuset": "two"}}', '{"management": "0-1"}', "{"):
            self.write(pinning, text)
            self.assertIn(pinning, self.coreward("plan", expect=2).stderr)

    def test_bad_usage_exits_2(self):
        for arguments in ((), ("plna",), ("plan", "-o", "xml"), ("plan", "--cgroup-version", "3"),
                          ("plan", "--config", "/no/such.toml")):
            self.assertNotEqual(self.coreward(*arguments, expect=2).stderr, "")

    @needs_shared
    def test_every_real_kubelet_file_gives_a_plan(self):
        files = [file for file in SHARED.glob("kubelet-configs/*") if file.name != "INDEX.md"]
        plans = {file.name: self.report("plan", "--kubelet-config", str(file)) for file in files}
        self.assertEqual(plans["aks-default-kubelet.env"]["allocatable"],
                         {"cpu_milli": 7900, "memory_bytes": 16777216000 - ((1843 + 750) << 20)})
        self.assertEqual(plans["static-reserved-cpus.yaml"]["pools"]["reserved"], "1,3")
        self.assertEqual(plans["kubeadm-flags-no-qos.env"]["cgroups"], [])

    @needs_shared
    def test_the_static_policy_reserves_what_the_real_kubelet_did(self):
        recordings = json.loads((SHARED / "vectors/kubelet-picks.json").read_text())
        self.assertTrue(recordings)
        for recording in recordings:
            with self.subTest(machine=recording["machine"], kubelet=recording["kubelet"]):
                self.unpack(recording["machine"])
                self.configure_kubelet(cpuManagerPolicy="static", **recording["kubelet"])
                self.assertEqual(expand(self.report("plan")["pools"]["reserved"]), expand(recording["reserved"]))
