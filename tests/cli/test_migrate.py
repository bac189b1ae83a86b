"""The checks of `migrate`. Its steps are taken in guests."""
import json
import shutil

from capture import KUBELET, TOML
from running_node import CPU_STATE, RunningNode
from test_placement import moves

DROP_IN = "/etc/coreward/conf.d/90-placement.toml"
FLAGS = "/etc/default/kubelet"
KUBELET_DROP_IN = "/etc/kubernetes/kubelet.conf.d/50-coreward.conf"
UNIT = "/usr/lib/systemd/system/kubelet.service"
UNIT_DROP_IN = "/etc/systemd/system/kubelet.service.d/zz-coreward.conf"
NVIDIA = "/etc/nvidia-container-runtime/config.toml"
PLUGINS = "/var/lib/kubelet/device-plugins"


def ids(entries):
    return [entry["id"] for entry in entries]


class MigrationTest(RunningNode):
    def check(self, to, *options, blockers=()):
        before = {file: file.read_bytes() for file in self.root.rglob("*") if file.is_file()}
        report = self.report("migrate", "--to", to, "--dry-run", *options, expect=1 if blockers else 0)
        self.assertEqual(ids(report["blockers"]), list(blockers))
        self.assertEqual({file: file.read_bytes() for file in self.root.rglob("*") if file.is_file()}, before)
        return report


class ToPlacement(MigrationTest):
    def setUp(self):
        super().setUp()
        self.write("/run/nri/nri.sock", "")
        self.static()
        self.pod("fast", 2000, {"app": "6-7"})
        self.pod("web", 1500, {"app": "0-5"}, guaranteed=False)

    def static(self, **settings):
        self.use_static_policy("0-5", {"uid-fast": {"app": "6-7", "init": "6"}}, **settings)

    def test_it_carries_the_options_over_and_moves_nothing(self):
        self.make_machine(isolated="2-7")
        self.static(cpuManagerPolicyOptions={"full-pcpus-only": "true", "align-by-socket": "true"},
                    featureGates={"CPUManagerPolicyAlphaOptions": True}, topologyManagerPolicy="restricted")
        for _ in ("the node", "its snapshot"):
            report = self.check("placement")
            self.assertEqual(report["steps"][0],
                             f'write {DROP_IN}: isolated.exclusive = true, '
                             'pods.options = ["full-pcpus-only","align-by-socket"], pods.placement = true')
            self.assertIn(f"in {KUBELET_DROP_IN}; give the kubelet --config-dir in {UNIT_DROP_IN};", report["steps"][1])
            self.assertEqual(report["moves"], [])
            self.switch_to_snapshot()
        self.assertIn("without --root", self.coreward("migrate", "--to", "placement", expect=2).stderr)

    def test_it_lists_what_would_move_and_refuses_that_under_keep_exclusive(self):
        self.write(TOML, 'pods.infra_namespaces = ["default"]')
        self.assertEqual(moves(self.check("placement")), [("fast", "6-7", "0-1")])
        self.write(TOML, 'pods.infra_namespaces = ["default"]\npods.keep_exclusive = true')
        self.check("placement", blockers=["container-moves"])

    def test_it_refuses_where_a_running_pod_would_not_be_admitted(self):
        self.make_machine(isolated="5-7")
        self.write(TOML, "isolated.exclusive = false")
        report = self.check("placement", blockers=["pod-not-admitted"])
        self.assertRegex(report["blockers"][0]["message"], "reject default/fast.* would be 3000m")
        self.assertEqual(moves(report), [("fast", "6-7", "2-3")])
        self.make_machine(isolated="2-7")
        self.check("placement", "--force", blockers=["no-plan"])

    def test_no_force_helps_without_nri_or_in_observe_mode(self):
        self.write(TOML, 'mode = "observe"')
        self.check("placement", "--force", blockers=["observe-mode"])
        self.write(TOML, "")
        (self.root / "run/nri/nri.sock").unlink()
        self.assertIn("not-checked", ids(self.check("placement")["warnings"]))
        self.switch_to_snapshot()
        (self.root / "run/nri").mkdir()
        self.check("placement", "--force", blockers=["nri-unreachable"])

    def test_it_names_what_overrides_the_files_that_it_writes(self):
        for path, text, culprit in (
                (FLAGS, "KUBELET_EXTRA_ARGS=--cpu-manager-policy=static", "--cpu-manager-policy"),
                ("/etc/coreward/conf.d/99-off.toml", "pods.placement = false", "99-off.toml:1"),
                ("/etc/kubelet.d/99-on.conf", (self.root / KUBELET[1:]).read_text(), "99-on.conf:1")):
            self.write(FLAGS, "KUBELET_EXTRA_ARGS=--config-dir=/etc/kubelet.d")
            file = self.write(path, text)
            report = self.check("placement", blockers=["cannot-change-setting"])
            self.assertIn(culprit, report["blockers"][0]["message"])
            file.unlink()
        self.assertIn("/etc/kubelet.d/50-coreward.conf", self.check("placement")["steps"][1])

    def test_any_command_line_gets_the_flag_or_is_named(self):
        self.write(FLAGS, f"ALL=--config={KUBELET} --v=2")
        for start in (f"/usr/bin/kubelet --config {KUBELET} $MORE", "/usr/bin/kubelet $ALL", "/opt/start.sh $ALL",
                      f"/usr/bin/nice -n 1 /usr/bin/kubelet \\\n  --config={KUBELET}",
                      "/bin/sh -c 'exec kubelet $ALL'"):
            with self.subTest(start):
                self.write(UNIT, f"[Service]\nEnvironmentFile={FLAGS}\nExecStart={start}")
                self.assertIn(UNIT_DROP_IN, self.check("placement")["steps"][1])
        unread = self.write("/etc/kubernetes/kubelet.conf.d/10-old.conf", "maxPods: 1")
        self.assertIn("10-old.conf",
                      self.check("placement", blockers=["cannot-change-setting"])["blockers"][0]["message"])
        unread.unlink()
        self.write(UNIT_DROP_IN.replace("zz-coreward", "zzz"), "[Service]\nExecStart=\nExecStart=/usr/bin/kubelet $ALL")
        self.assertIn("give it that flag",
                      self.check("placement", blockers=["cannot-change-setting"])["blockers"][0]["message"])

    def test_what_placement_breaks_blocks_it_and_is_a_finding_of_doctor(self):
        for name, path, text, is_proof in (
                ("kubevirt-dedicated-cpus", f"{PLUGINS}/kubevirt-kvm.sock", "", True),
                ("kubevirt-dedicated-cpus", "/run/kubevirt/sockets/x", "", False),
                ("nvidia-legacy-hook", NVIDIA, '[nvidia-container-runtime]\r\nmode = "legacy"\r\nx = "secret"', True),
                ("nvidia-legacy-hook", f"{PLUGINS}/nvidia-gpu.sock", "", False),
                ("ovn-pinning", "/var/lib/ovn-ic/etc/openvswitch/enable_dynamic_cpu_affinity", "x", True)):
            with self.subTest(path):
                self.setUp()
                self.write(path, text)
                self.assertEqual(self.report("doctor", expect=None)["checks"][name], "not-applicable")
                self.write(TOML, "pods.placement = true")
                self.assertNotIn("secret", self.switch_to_snapshot())
                self.check("placement", blockers=[name] if is_proof else [])
                self.assertIn(name, ids(self.check("placement", "--force")["warnings"]))
                found = {one["id"]: one["severity"] for one in self.report("doctor", expect=1)["findings"]}
                self.assertEqual(found[name], "error" if is_proof else "warning")
        self.setUp()
        self.write(f"{PLUGINS}/nvidia-gpu.sock", "")
        self.write(NVIDIA, '[nvidia-container-runtime]\nmode = "cdi"')
        self.assertNotIn("nvidia-legacy-hook", ids(self.check("placement")["warnings"]))

    def test_an_exporter_blocks_it_until_it_reads_our_socket(self):
        name = "exporter-on-kubelet-socket"
        self.process(70, "nfd-topology-up", "/system.slice/nfd.service")
        self.write("/proc/70/cmdline", "nfd-topology-updater")
        self.check("placement", blockers=[name])
        self.write(TOML, 'pod_resources.socket = "/run/coreward/pod-resources/kubelet.sock"')
        self.check("placement", blockers=[name])
        self.write("/proc/70/cmdline", "nfd-topology-updater\0-podresources-socket=/host/kubelet.sock")
        for mounted in ("/", "/var/lib/kubelet/pod-resources", "/pod-resources/kubelet.sock"):
            self.write("/proc/70/mountinfo", f"9 1 8:1 {mounted} /host rw - ext4 /dev/sda1 rw")
            self.assertIn(name, ids(self.check("placement")["warnings"]))
        self.write("/proc/70/mountinfo", "9 1 0:25 /coreward/pod-resources /host rw - tmpfs tmpfs rw")
        self.assertNotIn(name, ids(self.check("placement")["warnings"]))

    def test_without_the_cgroups_it_goes_by_the_checkpoint_and_says_so(self):
        shutil.rmtree(self.root / "sys/fs/cgroup")
        self.assertIn("not-checked", ids(self.check("placement")["warnings"]))

    def test_one_that_was_cut_off_is_finished_only_if_the_kubelet_has_switched(self):
        later = (self.root / KUBELET[1:]).read_text()
        self.write("/var/lib/coreward/migration.json", json.dumps({
            "version": 1, "to": "placement", "undoing": False, "toml": {"path": DROP_IN, "later": "a = 1"},
            "kubelet_file": {"path": KUBELET, "earlier": "secret", "later": later}, "kubelet_pid": 600,
            "kubelet_keys": "",
            "cpu_state": {"path": CPU_STATE}, "kubelet_unit": "kubelet.service", "kubelet_start_ticks": 1,
            "was_static": True, "service_ran": True, "had_enforced": True, "containers": []}))
        self.assertEqual(self.check("placement")["steps"][0], f"write {DROP_IN}: a = 1")
        self.assertEqual(self.check("static")["steps"][1], f"undo: remove {DROP_IN}")
        self.kubelet()
        self.assertEqual(self.check("placement")["steps"][1], f"undo: remove {DROP_IN}")
        self.assertNotIn("secret", self.switch_to_snapshot())
        self.assertIn("migration-unfinished", ids(self.report("doctor", expect=1)["findings"]))

    def test_it_asks_before_pods_get_reserved_cpus_or_shared_ones_lose_all_theirs(self):
        self.make_machine(isolated="4-7")
        self.static(reservedSystemCPUs="0-1,4-5")
        self.assertIn('reservedSystemCPUs: "0-1"',
                      self.check("placement", blockers=["reserved-cpus-released"])["steps"][1])
        self.make_machine(isolated="2-7")
        self.static(cpuManagerPolicyOptions={"strict-cpu-reservation": "true"})
        self.pod("batch", 100, {"app": "2-5"}, guaranteed=False)
        self.assertEqual(moves(self.check("placement", blockers=["shared-pool-empty"])), [("batch", "2-5", "0-1")])

    def test_the_operators_own_settings_outlast_it(self):
        self.make_machine(isolated="2-7")
        self.static(cpuManagerPolicyOptions={"full-pcpus-only": "true"})
        self.write(TOML, 'pods.placement = true\nisolated.exclusive = true\npods.options = ["align-by-socket"]')
        self.write(DROP_IN, "pods.placement = false\nisolated.exclusive = false")
        self.assertEqual(self.check("placement")["steps"][0],
                         f'write {DROP_IN}: pods.options = ["full-pcpus-only","align-by-socket"]')
        self.write(DROP_IN, "pods.keep_exclusive = true")
        self.check("placement", blockers=["cannot-change-setting"])


class MigratedEarlier(MigrationTest):
    def setUp(self):
        super().setUp()
        self.write("/run/nri/nri.sock", "")
        self.write(UNIT, f"[Service]\nExecStart=/usr/bin/kubelet --config={KUBELET}")
        self.use_placement({"a": "4-5"})
        self.write(TOML, "")
        self.write(DROP_IN, "pods.placement = true")

    def fixes(self):
        return {one["id"]: one["fix"].splitlines()[-1] for one in self.report("doctor", expect=None)["findings"]}

    def test_doctor_names_it_and_migrate_mends_it_without_a_restart(self):
        self.assertEqual(self.fixes()["kubelet-file-edited"], "coreward migrate --to placement")
        self.assertEqual(self.check("placement")["steps"], [
            f'set cpuManagerPolicy: "none", reservedSystemCPUs: "0-1" in {KUBELET_DROP_IN}; '
            f"give the kubelet --config-dir in {UNIT_DROP_IN}"])

    def test_without_its_toml_the_quotes_of_the_edit_tell(self):
        (self.root / DROP_IN[1:]).rename(self.root / TOML[1:])
        for policy, was_migrated in (("none", False), ('"none"', True)):
            self.write(KUBELET, "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
                                f"cpuManagerPolicy: {policy}\nreservedSystemCPUs: 0-1")
            self.assertEqual("kubelet-file-edited" in self.fixes(), was_migrated)

    def test_a_copy_of_the_command_line_is_kept_up_to_date(self):
        self.write(UNIT_DROP_IN, f"[Service]\nExecStart=\nExecStart=/bin/kubelet --config={KUBELET} "
                                 "--config-dir=/etc/kubernetes/kubelet.conf.d")
        self.assertEqual(self.fixes()["kubelet-unit-changed"], "coreward migrate --to placement")
        self.assertIn(UNIT_DROP_IN, self.check("placement")["steps"][0])

    def test_our_flag_gives_way_to_one_that_the_administrator_adds(self):
        self.write(UNIT, f"[Service]\nExecStart=/usr/bin/kubelet --config={KUBELET} $KUBELET_EXTRA_ARGS\n"
                         "Environment=KUBELET_EXTRA_ARGS=--config-dir=/etc/kubelet.d")
        self.write(UNIT_DROP_IN, "[Service]\nExecStart=\nExecStart=/usr/bin/kubelet "
                                 f"--config-dir=/etc/kubernetes/kubelet.conf.d --config={KUBELET} $KUBELET_EXTRA_ARGS")
        (self.root / "etc/kubelet.d").mkdir()
        self.assertRegex(self.check("placement")["steps"][0],
                         f"in /etc/kubelet.d/50-coreward.conf; remove {UNIT_DROP_IN}")

    def test_once_the_kubelet_refuses_its_checkpoint_placement_goes_on_and_both_ways_mend_it(self):
        self.kubelet(cpuManagerPolicy="static", reservedSystemCPUs="0-1")
        for _ in ("while it is about to exit", "between two starts"):
            status = self.report("status", expect=None)
            self.assertEqual([one["cpus"] for one in status["containers"]], ["4-5"])
            self.assertIn("stale-cpu-manager-state", ids(status["warnings"]))
            self.assertEqual(self.fixes()["stale-cpu-manager-state"], "coreward migrate --to placement")
            for to, policy in (("placement", "none"), ("static", "static")):
                self.assertRegex(" ".join(self.check(to)["steps"]),
                                 f'cpuManagerPolicy: "{policy}".*restart kubelet.service')
            shutil.rmtree(self.root / "proc/600", ignore_errors=True)

    def test_that_holds_too_if_our_toml_does_not_fit_the_static_policy(self):
        self.write(TOML, 'cpus.reserved = "0-1"')
        self.kubelet(cpuManagerPolicy="static", kubeReserved={"cpu": "1"})
        self.assertEqual([one["cpus"] for one in self.report("status", expect=None)["containers"]], ["4-5"])
        self.assertIn('"none", reservedSystemCPUs: "0-1"', " ".join(self.check("placement")["steps"]))


class ToStatic(MigrationTest):
    def test_the_kubelet_goes_first_and_every_exclusive_container_may_move(self):
        self.use_placement({"a": "4-5"}, 'pods.options = ["full-pcpus-only"]')
        report = self.check("static")
        self.assertIn('cpuManagerPolicy: "static", cpuManagerPolicyOptions: {"full-pcpus-only":"true"}',
                      report["steps"][0])
        self.assertEqual((report["steps"][-1], moves(report)),
                         (f"write {DROP_IN}: pods.placement = false", [("a", "4-5", None)]))
        self.write("/run/nri/nri.sock", "")
        self.assertEqual(self.check("placement")["steps"], [])

    def test_it_refuses_where_the_static_policy_would_reject_a_pod(self):
        self.use_placement({"a": "2-4"}, 'pods.options = ["full-pcpus-only"]')
        report = self.check("static", blockers=["pod-not-admitted"])
        self.assertRegex(report["blockers"][0]["message"], "default/a.*SMTAlignmentError")
