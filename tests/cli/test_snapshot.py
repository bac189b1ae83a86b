import json
import tarfile
import tempfile
from pathlib import Path

from capture import KUBELET, SHARED, TOML, needs_shared
from running_node import CGROUPS, CPU_STATE, PODS, RunningNode

COMMANDS = ("topology", "config", "plan", "status", "doctor", "explain 1001", "explain cpu2", "explain a")
SECRET = "hunter2"


class Snapshot(RunningNode):
    def setUp(self):
        super().setUp()
        self.use_static_policy("0-1,5-7", {"uid-a": {"init": "4", "app": "2-3"}}, systemReserved={"memory": "1Gi"},
                               staticPodURLHeader={"Authorization": [SECRET]})
        self.cgroup(self.pod("a", 2000, {"app": "2-3"})["app"], {"memory.max": 32 << 20})
        self.interrupt(31, "eth0", "0-3", fired_on=2)
        self.write(TOML, f'# {SECRET}\nsystem_reserved.memory = "2Gi"  # {SECRET}')

    def answers(self):
        results = {command: self.coreward(*command.split(), expect=None) for command in COMMANDS}
        return {command: (result.returncode, result.stdout, result.stderr) for command, result in results.items()}

    def test_it_answers_as_the_node_does_and_so_does_its_own_snapshot(self):
        self.write("/proc/stat", "btime 1700000000")
        expected = self.answers()
        self.assertIn("leaked-init-cpus", expected["doctor"][1])
        self.assertIn("kubelet-pending", expected["status"][2])
        for _ in range(2):
            self.switch_to_snapshot()
            self.assertEqual(self.answers(), expected)

    def test_so_it_does_on_v1_and_with_a_broken_configuration(self):
        self.use_cgroup_v1(f"{PODS}/kubepods-burstable.slice")
        self.write(KUBELET, "kind: KubeletConfiguration\nreservedSystemCPUs: many")
        expected = self.answers()
        self.assertIn("configuration-broken", expected["doctor"][1])
        self.switch_to_snapshot()
        self.assertEqual(self.answers(), expected)

    def test_what_could_not_be_read_does_not_pass_in_the_snapshot(self):
        self.write("/etc/coreward/conf.d/a.toml", "\0")
        (self.root / CPU_STATE[1:]).unlink()
        (self.root / CPU_STATE[1:]).mkdir()
        self.switch_to_snapshot()
        checks = self.report("doctor", expect=1)["checks"]
        self.assertEqual((checks["configuration-broken"], checks["cpu-manager-checksum"]), ("found", "not-checked"))

    def test_an_unreadable_file_becomes_neither_absent_nor_empty(self):
        paths = ("run/coreward/record.json", "run/coreward/placement.json", "var/lib/kubelet/memory_manager_state",
                 "proc/cmdline", "proc/interrupts")
        for path in paths:
            self.write(path, "").unlink()
            (self.root / path).symlink_to(Path(path).name)
        self.switch_to_snapshot()
        self.assertEqual([path for path in paths if not (self.root / path).is_dir()], [])

    def test_it_keeps_the_memory_managers_state_and_the_boot_arguments_that_count(self):
        self.write("/var/lib/kubelet/memory_manager_state", '{"policyName":"None"}')
        kept = "cgroup_disable=memory isolcpus=domain,6-7 nohz-full=6-7 systemd.unified_cgroup_hierarchy=0"
        self.write("/proc/cmdline", f'root={SECRET} {kept} note="a cgroup_{SECRET} b" quiet')
        self.switch_to_snapshot()
        self.assertEqual((self.root / "proc/cmdline").read_text(), kept + "\n")
        self.assertEqual((self.root / "var/lib/kubelet/memory_manager_state").read_text(), '{"policyName":"None"}\n')
        self.assertEqual([*self.root.glob("proc/*/cmdline"), *self.root.glob("proc/*/environ")], [])

    def test_every_form_of_string_survives_and_no_comment_does(self):
        strings = (r'"a=\"#1"', r'"b=#2\\"', r"'c=#3\'", '"""\nd="#4\\\n  #5""""', "'''\ne='#6#7'''''", '"f=\'#8"')
        self.write(TOML, "quiet.keep_interrupts = [\n"
                   + "".join(f"{text}, # it's {SECRET}\n" for text in strings) + "]")
        expected = self.coreward("config").stdout
        self.assertRegex(expected, "#1.*#2.*#3.*#4#5.*#6.*#7.*#8")
        self.assertNotIn(SECRET, self.switch_to_snapshot())
        self.assertEqual(self.coreward("config").stdout, expected)
        self.write(TOML, f'mode = """never closed\n# {SECRET}')
        self.assertNotIn(SECRET, self.switch_to_snapshot())

    @needs_shared
    def test_a_released_snapshot_opens_whole(self):
        self.start_afresh()
        with tarfile.open(SHARED / "released/7e713b0/node.tar.gz") as archive:
            archive.extractall(self.root)
        status = self.report("status")
        self.assertEqual(status["warnings"], [])
        self.assertEqual({one["pod"]: one["pool"] for one in status["containers"]},
                         {"dns-node": "reserved", "iso-node": "isolated", "pinned-node": "exclusive",
                          "web-node": "shared"})
        self.assertEqual(self.report("doctor", expect=None)["checks"]["configuration-broken"], "passed")
        for command in ("topology", "config", "plan", "explain default/pinned-node"):
            self.assertEqual(self.coreward(*command.split()).stderr, "")

        # All that the released service had pinned and lifted is still known to be ours.
        stored = json.loads((self.root / "run/coreward/placement.json").read_text())["state"]
        self.write("/etc/coreward/conf.d/zz.toml", "pods.placement = false\nisolated.offer = false")
        undone = {(one["cgroup"], one["file"]): one["to"] for one in self.report("apply", "--dry-run")["changes"]
                  if one["note"] == "placement is off"}
        self.assertEqual(undone, {(one["path"], "cpuset.cpus"): "0-7" for one in stored["cgroups"]}
                         | {(one["path"], "cpu.max"): f"{one['milli']}m" for one in stored["lifted"]})

    @needs_shared
    def test_the_state_of_release_0_2_opens_whole(self):
        self.start_afresh()
        with tarfile.open(SHARED / "released/8935dbb/node.tar.gz") as archive:
            archive.extractall(self.root)
        for file in (SHARED / "released/8935dbb/state").iterdir():
            self.write(f"/run/coreward/{file.name}", file.read_text())
        status = self.report("status", expect=1)
        self.assertEqual([warning["id"] for warning in status["warnings"]], ["allocatable-exceeds-pools"])
        self.assertEqual({one["pod"]: one["cpus"] for one in status["containers"]},
                         {"pinned-node": "2-3", "shared-node": "4-5", "dns-node": "0-1"})
        # Only the items that have since joined the default are still to be set.
        states = {(one["setting"], one["state"]) for one in status["quiet"]["settings"]}
        self.assertIn(("resume-latency", "ok"), states)
        self.assertEqual({setting for setting, state in states if state != "ok"},
                         {"watchdog", "vmstat", "timers", "neighbour-probes"})

        self.write("/etc/coreward/conf.d/zz.toml", "quiet.enable = false")
        recorded = json.loads((self.root / "run/coreward/record.json").read_text())["tunables"]
        restored = {one["setting"] for one in self.report("apply", "--dry-run")["changes"] if "setting" in one}
        self.assertEqual(restored, {name for name, subjects in recorded.items()
                                    if any(one.get("written") for one in subjects.values())})

    def test_it_holds_no_secret(self):
        for path in ("/proc/600/environ", "/proc/600/cmdline", "/proc/cmdline", "/var/lib/kubelet/pki/kubelet.key"):
            self.write(path, SECRET)
        self.write("/etc/default/kubelet", f"TOKEN={SECRET}\nKUBELET_EXTRA_ARGS=--node-labels={SECRET}")
        self.write("/etc/systemd/system/kubelet.service.d/proxy.conf", f"[Service]\nEnvironment=PROXY={SECRET}")
        self.write("/etc/systemd/system/system.slice.d/a.conf", f"[Unit]\nDescription={SECRET}")
        self.write("/etc/containerd/config.toml", f'[plugins.cri.registry.configs.a.auth]\npassword = "{SECRET}"'
                   + f'\n["u:{SECRET}@host"]' * 2)
        content = self.switch_to_snapshot()
        for unwanted in (SECRET, "printed", "140737488"):
            self.assertNotIn(unwanted, content)
        self.assertIn("reservedSystemCPUs", content)

    def test_nothing_outside_the_root_is_read_through_it(self):
        outside = Path(self.enterContext(tempfile.TemporaryDirectory()), "pids.max")
        outside.write_text("424242\n")
        self.process(1001, "app", f"/../../../..{outside.parent}")
        for name, target in (("pids.max", outside), ("memory.max", "../" * 20 + str(outside)[1:])):
            link = self.root / f"{CGROUPS[1:]}{PODS}/{name}"
            link.unlink()
            link.symlink_to(target)
        self.assertNotIn("424242", str(self.answers()) + self.switch_to_snapshot())

    def test_the_first_format_opens_and_a_later_one_is_refused(self):
        settings = '{"kind": "KubeletConfiguration", "apiVersion": "v1", "reservedSystemCPUs": "2-3"}'
        self.write("/coreward-snapshot.json", json.dumps({
            "version": 1, "warnings": [], "runtime": {"driver": "systemd", "origin": "/r"},
            "kubelet": {"settings": settings, "files": ["/k"], "origins": {"reservedSystemCPUs": "/k:3"}}}))
        self.assertRegex(self.coreward("plan").stdout, r"reserved +2-3 .*from /k:3")
        self.write("/coreward-snapshot.json", '{"version": 2}')
        for command in ("topology", "doctor"):
            self.assertIn("a later coreward", self.coreward(command, expect=2).stderr)

    def test_only_a_regular_file_is_replaced(self):
        (self.root / "link").symlink_to(self.write("/precious", "kept"))
        self.coreward("snapshot", str(self.root / "link"), expect=2)
        self.assertEqual((self.root / "link").read_text(), "kept\n")
