"""What the read-only commands say of placed containers: moves, refusals and devices."""
from capture import DEVICES, TOML, device_checkpoint
from running_node import RunningNode


def moves(report, key="moves"):
    return [(move["pod"], move["from"], move["to"]) for move in report[key]]


class PlacedNode(RunningNode):
    def findings(self, wanted):
        report = self.report("doctor", expect=None)
        return [finding for finding in report["findings"] if finding["id"] == wanted]


class Moves(PlacedNode):
    def test_each_is_shown_before_it_happens(self):
        self.use_placement({"a": "2-3", "b": "4-5"})
        for settings, expected in (("", []),
                                   ('cpus.reserved = "0-3"', [("a", "2-3", "6-7")]),
                                   ('pods.infra_labels = ["app=b"]', [("b", "4-5", "0-1")])):
            self.write(TOML, f"pods.placement = true\npods.keep_exclusive = false\n{settings}")
            for command in (("plan",), ("apply", "--dry-run")):
                self.assertEqual(moves(self.report(*command)), expected, settings)
        self.assertRegex(self.coreward("apply", "--dry-run").stdout, "default/b/app +4-5 -> 0-1")
        self.write(TOML, "pods.keep_exclusive = false")
        self.assertEqual(moves(self.report("plan")), [("a", "2-3", "2-7"), ("b", "4-5", "2-7")])
        self.assertIn("default/a/app\n  cpuset.cpus", self.coreward("apply", "--dry-run").stdout)
        self.write("/run/coreward/placement.json", "{")
        self.assertIsNone(self.report("plan")["moves"])

    def test_by_default_the_change_waits(self):
        self.use_placement({"a": "2-3"}, 'cpus.reserved = "0-3"')
        status = self.report("status", expect=None)
        self.assertEqual((status["pools"]["reserved"], moves(status, "waiting")), ("0-1", [("a", "2-3", "4-5")]))
        self.assertIn("waits for these containers to end\n  default/a/app", self.coreward("status", expect=None).stdout)
        preview = self.report("apply", "--dry-run")
        self.assertEqual((preview["moves"], "0-3" in [change["to"] for change in preview["changes"]]), ([], False))
        self.assertEqual(self.report("plan")["pools"]["reserved"], "0-3")
        self.assertEqual(self.findings("change-waits")[0]["severity"], "info")
        self.write(TOML, 'pods.placement = true\ncpus.reserved = "0-1,4-5"')
        status = self.report("status", expect=None)
        self.assertEqual((status["pools"]["reserved"], status["waiting"]), ("0-1,4-5", []))

    def test_a_toml_that_has_lost_placement_waits_too_and_one_that_turns_it_off_does_not(self):
        self.use_placement({"a": "2-3"})
        for toml, moved, waiting in (("", 0, 1), ("pods.placement = false", 1, 0)):
            self.write(TOML, toml)
            preview = self.report("apply", "--dry-run")
            self.assertEqual((len(preview["moves"]), len(preview["waiting"])), (moved, waiting))
            self.assertEqual("placement is off" in [change["note"] for change in preview["changes"]], bool(moved))

    def test_alignment_is_required_under_a_strict_topology_policy_unless_the_toml_says_otherwise(self):
        for policy, toml, expected in (("best-effort", "", "preferred"), ("restricted", "", "required"),
                                       ("single-numa-node", "", "required"),
                                       ("restricted", 'pods.align = "preferred"', "preferred")):
            self.configure_kubelet(topologyManagerPolicy=policy)
            self.write(TOML, toml)
            self.assertRegex(self.coreward("config").stdout, rf"pods\.align +{expected}")

    def test_no_cpuset_changes_while_the_containers_are_unknown(self):
        self.use_placement({"a": "2-3"}, 'cpus.reserved = "0-3"')
        self.write("/run/coreward/placement.json", "{")
        self.assertNotIn("cpuset.cpus", [change["file"] for change in self.report("apply", "--dry-run")["changes"]])

    def test_isolated_cpus_stay_exclusive_for_as_long_as_they_are_held(self):
        self.make_machine(isolated="6-7")
        self.use_placement({"a": "6-7"}, "", shared_pool="2-5", isolated_pool="6-7")
        status = self.report("status", expect=None)
        self.assertEqual(moves(status, "waiting"), [("a", "6-7", "2-3")])
        self.assertEqual(status["cgroups"][0]["files"]["cpuset.cpus"]["wanted"], "0-7")
        self.assertEqual(self.findings("isolated-in-shared-pool"), [])


class Drift(PlacedNode):
    def test_a_container_is_judged_by_the_cpus_that_it_really_has(self):
        self.use_placement({"a": "2-3"})
        scope = next(self.root.glob("sys/fs/cgroup/kubepods.slice/*/*.scope"))
        path = f"/{scope.relative_to(self.root)}"

        def drift():
            return [(file["wanted"], file["actual"]) for one in self.report("status", expect=None)["cgroups"]
                    if one["path"].endswith(".scope") and "kubepods" in one["path"] for file in one["files"].values()]

        for effective, expected in (("2-3", []), ("2-4", [("2-3", "2-4")]), ("0-1,4-7", [("2-3", "0-1,4-7")])):
            self.write(f"{path}/cpuset.cpus.effective", effective)
            self.assertEqual(drift(), expected)
        # crun's subgroup is where the processes are, and where CRI-O makes its partition.
        (scope / "cgroup.procs").write_text("")
        for effective, expected in (("2-3", []), ("2", [("2-3", "2")])):
            self.write(f"{path}/container/cpuset.cpus.effective", effective)
            self.assertEqual(drift(), expected)


class Refusals(PlacedNode):
    def test_status_doctor_and_explain_show_one_and_its_names_stay_text(self):
        refused = {"namespace": "default", "pod": "big", "container": "\x1b[2J", "reason": "InsufficientCPUs",
                   "message": "it needs 9 exclusive CPUs"}
        self.use_placement({}, refusals=[refused | {"uid": "uid-big"}])
        self.pod("big", 9000, {})
        self.assertEqual(self.report("status", expect=None)["refused"], [refused])
        for command in (("status",), ("doctor",), ("explain", "big")):
            text = self.coreward(*command, expect=None).stdout
            self.assertRegex(text, r"\\x1b\[2J.*InsufficientCPUs.*it needs 9 exclusive CPUs")
            self.assertNotIn("\x1b", text)


class Devices(PlacedNode):
    def test_doctor_finds_a_container_away_from_its_device_under_either_policy(self):
        self.write(DEVICES, device_checkpoint({"uid-near": 1, "uid-far": 1, "uid-anywhere": -1, "uid-gone": 0}))
        held = {"far": "2-3", "near": "4-5", "anywhere": "6-7"}
        self.use_placement(held)
        expected = ["default/far/app runs on CPU 2-3, away from its devices on NUMA node 1"]
        self.assertEqual([finding["message"] for finding in self.findings("away-from-device")], expected)
        self.write(TOML, "")
        self.use_static_policy("0-1", {f"uid-{name}": {"app": cpus} for name, cpus in held.items()})
        self.assertNotIn("c2VjcmV0", self.switch_to_snapshot())
        self.assertEqual([finding["message"] for finding in self.findings("away-from-device")], expected)
        self.write(DEVICES, "")
        self.assertEqual(self.report("doctor", expect=None)["checks"]["away-from-device"], "not-checked")

    def test_topology_has_them_and_the_huge_pages_on_their_nodes(self):
        for address, code, node, name in (("0000:00:00.0", "060000", 0, ""), ("0000:00:1f.0", "088000", 0, ""),
                                          ("0000:01:00.0", "010802", -1, "nvme/nvme0"),
                                          ("0000:3b:00.0", "030200", 0, "drm/card1"),
                                          ("0000:af:00.0", "020000", 1, "virtio3/net/eth0"),
                                          ("0000:af:02.1", "020000", 1, "physfn")):
            for file, text in (("class", f"0x{code}"), ("numa_node", node), (f"{name}/uevent", "")):
                self.write(f"/sys/bus/pci/devices/{address}/{file}", text)
        self.write("/sys/devices/system/node/node1/hugepages/hugepages-1048576kB/nr_hugepages", 4)
        for _ in ("the node", "its snapshot"):
            report = self.report("topology")
            self.assertEqual([list(device.values()) for device in report["devices"]],
                             [["0000:00:1f.0", "other", [], 0], ["0000:01:00.0", "storage", ["nvme0"], None],
                              ["0000:3b:00.0", "gpu", ["card1"], 0], ["0000:af:00.0", "network", ["eth0"], 1],
                              ["0000:af:02.1", "network", [], 1]])
            self.assertEqual([node["huge_pages"] for node in report["nodes"]],
                             [[], [{"page_bytes": 1 << 30, "pages": 4}]])
            self.assertRegex(self.coreward("topology").stdout,
                             r"gpu .*card1\nsocket 1\n.*\n.*\n +huge pages +4 of 1Gi\n.* eth0\n.* 1 virtual function\n"
                             r"on no known node\n.* nvme0\n")
            self.switch_to_snapshot()
        self.write("/sys/bus/pci/devices/0000:3b:00.0/class", "?")
        self.assertIsNone(self.report("topology")["devices"])
