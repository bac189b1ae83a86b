"""`usage`, and how `init` goes by what it measures."""
import json
import tomllib

from capture import TOML
from running_node import CGROUPS, PODS, RunningNode

MI = 1 << 20
PEAKS = "/run/coreward/peaks.json"


class MeasuredNode(RunningNode):
    def setUp(self):
        super().setUp()
        self.use("/system.slice", 600, 300)
        self.use("/user.slice", 40, 10)
        self.use(PODS, 3000, 900)

    def use(self, cgroup, mebibytes, pids):
        self.cgroup(cgroup, {"memory.stat": f"anon {(mebibytes - 8) * MI}\nfile {4000 * MI}\nfile_mapped {8 * MI}",
                             "memory.current": (mebibytes + 4000) * MI, "pids.current": pids})

    def keep_peaks(self, host, cgroups=None):
        self.write(PEAKS, json.dumps({"version": 1, "host": host, "cgroups": cgroups or {}}))


class Usage(MeasuredNode):
    def cgroups(self):
        return {cgroup.pop("path"): cgroup for cgroup in self.report("usage")["cgroups"]}

    def test_without_the_service_it_shows_the_present_and_no_cache(self):
        self.kubelet(systemReserved={"memory": "200Mi", "cpu": "100m"}, kubeReserved={"memory": "300Mi", "pid": "500"})
        cgroups = self.cgroups()
        self.assertEqual([(path, one["role"]) for path, one in cgroups.items()],
                         [("/system.slice", "system-reserved"), ("/user.slice", "host"), (PODS, "pods")])
        self.assertEqual(cgroups["/system.slice"], {"role": "system-reserved",
                                                    "memory": {"reserved": 500 * MI, "used": 600 * MI, "peak": None},
                                                    "cpu": {"reserved": 100, "used": None, "peak": None},
                                                    "pids": {"reserved": 500, "used": 300, "peak": None}})
        self.assertEqual([cgroups[PODS][name]["reserved"] for name in ("memory", "cpu", "pids")],
                         [15400 * MI, 7900, 126500])
        self.assertEqual(self.report("usage")["recommended"], {"memory": 960 * MI, "cpu": None, "pids": 1000})
        self.assertRegex(self.coreward("usage").stdout, "more than is reserved: 640Mi of memory.\n.*\n.*the present")

    def test_it_recommends_by_the_peak(self):
        self.keep_peaks({"memory": 2048 * MI, "cpu": 410, "pids": 100}, {"/user.slice": {"memory": 1500 * MI}})
        self.assertEqual(self.report("usage")["recommended"], {"memory": 2688 * MI, "cpu": 600, "pids": 1000})
        self.assertEqual([one["memory"]["peak"] // MI for one in self.cgroups().values()], [600, 1500, 3000])
        self.keep_peaks({"memory": -1})
        report = self.report("usage")
        self.assertEqual((report["recommended"]["memory"], report["warnings"][0]["id"]), (960 * MI, "state-unusable"))

    def test_a_reservation_goes_to_its_cgroup_and_a_nested_one_counts_once(self):
        self.kubelet(kubeReserved={"memory": "1Gi"})
        self.use("/runtime.slice", 160, 50)
        self.use("/runtime.slice/kubelet.service", 100, 20)
        self.process(600, "kubelet", "/runtime.slice/kubelet.service")
        for settings, path in (("", "/runtime.slice"),
                               ('kube_reserved.cgroup = "/runtime.slice/kubelet.service"',
                                "/runtime.slice/kubelet.service")):
            self.write(TOML, settings)
            cgroup = self.cgroups()[path]
            self.assertEqual((cgroup["role"], cgroup["memory"]["reserved"]), ("kube-reserved", 1024 * MI))
            self.assertEqual(self.report("usage")["recommended"]["memory"], 1152 * MI)

    def test_two_reservations_that_name_one_cgroup_both_count_for_it(self):
        self.kubelet(kubeReserved={"memory": "1Gi"}, systemReserved={"memory": "512Mi"})
        self.use("/host.slice", 160, 50)
        self.write(TOML, 'kube_reserved.cgroup = "/host.slice"\nsystem_reserved.cgroup = "/host.slice"')
        self.assertEqual([self.cgroups()[path]["memory"]["reserved"] for path in ("/host.slice", "/system.slice")],
                         [1536 * MI, 0])

    def test_the_ids_that_the_pods_limit_leaves_count_as_reserved(self):
        self.cgroup(PODS, {"pids.max": 120000})
        self.assertEqual([one["pids"]["reserved"] for one in self.cgroups().values()], [7000, 0, 120000])

    def test_the_largest_pods_come_first_and_their_names_stay_text(self):
        for number in range(6):
            self.use(self.pod(f"web{number}", 100, {})[""], 100 + number, 5)
        self.use(self.pod("bomb\x1b", 100, {})[""], 10, 800)
        self.pod("new", 100, {})
        pods = self.report("usage")["pods"]
        self.assertEqual((pods[0], pods[-1]), ({"namespace": "default", "pod": "web5", "memory": 105 * MI, "pids": 5},
                                               {"namespace": "default", "pod": "new", "memory": None, "pids": None}))
        self.assertRegex(self.coreward("usage").stdout, r"default/web1 +101Mi +5\n +default/bomb\\\S+ +10Mi +800\n\n")

    def test_one_cgroup_that_cannot_be_read_leaves_the_sum_unknown(self):
        self.cgroup("/user.slice", {"memory.stat": "garbage"})
        report = self.report("usage")
        self.assertEqual(report["recommended"], {"memory": None, "cpu": None, "pids": 1000})
        self.assertIn("user.slice/memory.stat", report["warnings"][0]["message"])

    def test_v1_and_hybrid(self):
        self.use_cgroup_v1("/system.slice", PODS)
        self.write(f"{CGROUPS}/memory/system.slice/memory.stat",
                   f"rss 1\ntotal_cache {900 * MI}\ntotal_rss {90 * MI}\ntotal_mapped_file {10 * MI}")
        self.write(f"{CGROUPS}/pids/system.slice/pids.current", 700)
        self.assertEqual(self.report("usage")["recommended"], {"memory": 256 * MI, "cpu": None, "pids": 2000})
        self.write(f"{CGROUPS}/unified/system.slice/memory.pressure", "some total=9000000\nfull total=2500000")
        self.assertRegex(self.coreward("usage").stdout, r"/system.slice +0 +100Mi +- +2.5s\n")
        self.assertIn("does the floor's job", self.coreward("init").stdout.replace("\n# ", " "))


class Init(MeasuredNode):
    def init(self, *options):
        report = self.report("init", *options)
        self.said = report["content"].replace("\n# ", " ")
        self.warnings = [warning["id"] for warning in report["warnings"]]
        self.write(TOML, report["content"])
        self.coreward("render", "kubelet")
        return {f"{table}.{key}": value for table, values in tomllib.loads(report["content"]).items()
                for key, value in values.items()}

    def test_it_raises_a_reservation_that_the_daemons_exceed_and_says_what_it_measured(self):
        self.kubelet(kubeReserved={"memory": "50Mi"})
        self.assertEqual(self.init(), {"cpus.reserved": "0-1", "kube_reserved.memory": "960Mi",
                                       "system_reserved.pids": 6350})
        self.assertIn("just now, the host uses 640Mi of memory and 310 process ids", self.said)
        self.assertNotIn("floor", self.said)
        self.kubelet(kubeReserved={"memory": "900Mi", "pid": "1000"}, systemReserved={"memory": "60Mi"})
        self.assertEqual(self.init(), {"cpus.reserved": "0-1"})

    def test_a_peak_above_the_rules_of_thumb_raises_them(self):
        self.keep_peaks({"memory": 4096 * MI, "cpu": 2000, "pids": 4000})
        self.assertEqual(self.init(), {"cpus.reserved": "0-3", "system_reserved.memory": "3098Mi",
                                       "system_reserved.pids": 8000, "kube_reserved.memory": "2150Mi"})

    def test_it_leaves_pods_what_they_request_and_what_they_use(self):
        self.kubelet(systemReserved={"memory": "50Mi"})
        self.cgroup(self.pod("db", 1000, {"app": "0-7"})[""], {"memory.max": 15500 * MI})
        self.assertEqual((self.init()["system_reserved.memory"], self.warnings), ("400Mi", ["pods-leave-no-room"]))
        self.use(PODS, 15700, 126000)
        settings = self.init()
        self.assertEqual((settings["system_reserved.memory"], settings["system_reserved.pids"]), ("200Mi", 1000))

    def test_it_puts_no_new_limit_on_the_daemons(self):
        self.kubelet(systemReserved={"memory": "2Gi"}, systemReservedCgroup="/system.slice",
                     enforceNodeAllocatable=["pods", "system-reserved"])
        self.assertEqual(self.init(), {"cpus.reserved": "0-1", "kube_reserved.pids": 6350})

    def test_a_host_with_four_cpus_gets_an_amount(self):
        self.make_machine(sockets=1)
        settings = self.init()
        self.assertEqual((settings.get("cpus.reserved"), settings["system_reserved.cpu"]), (None, "200m"))
        self.keep_peaks({"cpu": 400})
        self.assertEqual(self.init()["system_reserved.cpu"], "500m")
        self.assertEqual(self.init("--for", "low-latency")["cpus.reserved"], "0-1")

    def test_another_measurement_of_the_same_settings_may_replace_the_file(self):
        for mebibytes in (600, 610):
            self.use("/system.slice", mebibytes, 300)
            self.coreward("init", "--output-dir", str(self.root / "out"))
        self.assertIn("650Mi", (self.root / "out/coreward.toml").read_text())
