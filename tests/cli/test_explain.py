from running_node import CPU_STATE, PODS, RunningNode


class Explain(RunningNode):
    def setUp(self):
        super().setUp()
        self.use_static_policy("0-1,5-7", {"uid-a": {"init": "4", "app": "2-3"}})
        self.cgroups = self.pod("a", 2000, {"app": "2-3"})
        self.cgroup(PODS, {"cpuset.cpus": "1-7"})
        self.cgroup(self.cgroups[""], {"memory.max": 64 << 20, "pids.max": 999999})
        self.cgroup(self.cgroups["app"], {"memory.max": 32 << 20, "cpu.max": "200000 100000"})

    def test_a_process_and_each_level_that_narrows_it(self):
        self.process(1001, "app", self.cgroups["app"], "3", last_cpu=3)
        found = self.report("explain", "1001")
        self.assertEqual([found[key] for key in ("pod", "container", "pool", "cpus", "last_cpu")],
                         ["default/a", "app", "exclusive", "3", 3])
        pod, app = self.cgroups[""], self.cgroups["app"]
        self.assertEqual([tuple(level.values()) for level in found["levels"]],
                         [("cpus", "0-7", "the machine"), ("cpus", "1-7", PODS), ("cpus", "2-3", app),
                          ("memory", "15.6Gi", PODS), ("memory", "64Mi", pod), ("memory", "32Mi", app),
                          ("pids", "120650", PODS), ("cpu quota", "2000m", app), ("cpus", "3", "its own affinity")])

    def test_a_pod_by_any_of_its_names(self):
        for name in ("a", "default/a", "uid-a", "pod:a"):
            self.assertEqual(self.report("explain", name)["containers"],
                             [{"name": "app", "cpus": "2-3", "pool": "exclusive", "quota": "2000m", "pid": 1001}])

    def test_a_cpu_its_owner_and_who_else_may_run_there(self):
        self.interrupt(31, "eth0", "0-3", fired_on=2)
        for words in (["cpu2"], ["cpu:2"], ["cpu", "2"], ["2"]):
            found = self.report("explain", *words)
            self.assertEqual((found["siblings"], found["pool"], found["owner"]), ("3", "exclusive", "default/a/app"))
        self.assertEqual([row["such_as"] for row in found["others"]],
                         ["systemd (1)", "containerd (500)", "kubelet (600)"])
        self.assertEqual(found["interrupts"], [{"irq": 31, "device": "eth0", "has_fired_here": "yes"}])
        self.assertEqual(self.report("explain", "cpu4")["owner"], "default/a/init, which does not run")
        self.assertRegex(self.coreward("explain", "cpu0").stdout, r"pool +reserved\nwhy .*reservedSystemCPUs")

    def test_a_partition_elsewhere_is_named_as_what_narrows_a_process(self):
        self.cgroup("/system.slice/kubelet.service", {"cpuset.cpus.effective": "0-1,4-7"})
        self.process(600, "kubelet", "/system.slice/kubelet.service", "0-1,4-7")
        self.assertEqual([(level["level"], level["value"]) for level in self.report("explain", "600")["levels"]],
                         [("the machine", "0-7"), ("a cpuset partition", "0-1,4-7")])

    def test_without_the_kubelets_books_no_cpu_is_called_shared(self):
        self.assertEqual(self.report("explain", "cpu6")["pool"], "shared")
        (self.root / CPU_STATE[1:]).unlink()
        found = self.report("explain", "cpu6")
        self.assertEqual((found["pool"], found["why"], found["warnings"][0]["id"]), (None, None, "not-checked"))

    def test_what_is_not_there_is_bad_usage(self):
        for subject, cause in (("99999", "no process"), ("cpu8", "choose from 0-7"), ("b", "no pod"), ("", "no pod")):
            self.assertIn(cause, self.coreward("explain", subject, expect=2).stderr)
