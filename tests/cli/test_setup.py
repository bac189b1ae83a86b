"""The checks and the steps of `setup` and its undo. The steps are taken in guests."""
import json
import shutil

from capture import KUBELET, TOML
from running_node import CPU_STATE, PODS, RunningNode
from test_migrate import FLAGS, KUBELET_DROP_IN, PLUGINS, UNIT, UNIT_DROP_IN, ids
from test_placement import moves

HEADER = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
CONTAINERD = "/etc/containerd/config.toml"
RECORD = "/var/lib/coreward/setup.json"
LOW_LATENCY = ("--for", "low-latency")
IN_SYNC = "wait until the node is in sync"


class SetupTest(RunningNode):
    def setUp(self):
        super().setUp()
        self.write("/run/nri/nri.sock", "")
        self.write(UNIT, f"[Service]\nEnvironmentFile=-{FLAGS}\nExecStart=/usr/bin/kubelet --config={KUBELET} $MORE")

    def check(self, *options, blockers=()):
        def contents():
            return {file: file.read_bytes() for file in self.root.rglob("*") if file.is_file()}

        before = contents()
        report = self.report("setup", "--dry-run", *options, expect=1 if blockers else 0)
        self.assertEqual((ids(report["blockers"]), contents()), (list(blockers), before))
        return report

    def steps(self, *options):
        return "\n".join(self.check(*options)["steps"])

    def blocker(self, name, *options):
        return self.check(*options, blockers=[name])["blockers"][0]["message"]

    def store(self, path, **fields):
        """A record or a journal."""
        nothing = {"path": ""}
        self.write(path, json.dumps({
            "version": 3, "purpose": "setup", "to": "nobody", "undoing": False, "kubelet_keys": "", "containers": [],
            "kubelet_unit": "kubelet.service", "runtime_unit": "", "kubelet_pid": 0, "kubelet_start_ticks": 0,
            "own_files": [], "slice_files": [], "folders": [], "service_ran": True, "had_enforced": True,
            "service_was_enabled": True,
            **dict.fromkeys(("toml", "kubelet_file", "unit_file", "cpu_state", "runtime_file", "boot_file"), nothing),
            "restarts_kubelet": False, "was_static": False, "discards_checkpoint": False,
            "way_back_ends_placement": False,
            **fields}))

    def written(self, path, text):
        return {"path": path, "later": self.write(path, text).read_text()}


class OnKubeadm(SetupTest):
    def test_a_stock_node_gets_the_toml_the_drop_ins_and_the_service(self):
        self.write("/usr/lib/systemd/system/coreward.service", "[Service]\nExecStart=/usr/bin/coreward run")
        self.write(TOML, "# Nothing is set.")
        report = self.check()
        toml, enable, start, kubelet, last = report["steps"]
        self.assertRegex(toml, f'^write {TOML}: cpus.reserved = "0-1", system_reserved.memory = ')
        self.assertEqual((enable, start, last), ("enable coreward.service", "start coreward.service", IN_SYNC))
        self.assertRegex(kubelet, f'^set reservedSystemCPUs: "0-1", kubeReserved: .* in {KUBELET_DROP_IN}; '
                                  f"give the kubelet --config-dir in {UNIT_DROP_IN}; restart kubelet.service$")
        self.assertEqual(report.keys(), self.report("migrate", "--to", "placement", "--dry-run", expect=None).keys())
        self.assertIsNone(report["to"])
        self.assertIn("without --root", self.coreward("setup", expect=2).stderr)

    def test_low_latency_pins_the_running_pods_also_by_a_snapshot(self):
        self.pod("fast", 2000, {"app": "0-7"})
        self.write(f"/sys/fs/cgroup{PODS}/kubepods-poduid_fast.slice/cri-containerd-{1001:064}.scope/cpu.max",
                   "200000 100000")
        for _ in ("the node", "its snapshot"):
            report = self.check(*LOW_LATENCY)
            self.assertEqual((report["to"], moves(report)), ("placement", [("fast", "0-7", "2-3")]))
            self.assertIn(KUBELET_DROP_IN, report["steps"][1])
            self.switch_to_snapshot()

    def test_only_what_differs_is_restarted(self):
        self.kubelet(reservedSystemCPUs="0-1", kubeReserved={"memory": "1Gi"})
        self.write(TOML, 'cpus.reserved = "0-1"\nkube_reserved.memory = "1024Mi"\npods.placement = true')
        self.assertEqual(self.steps(), "")
        self.assertIn("The node is set up already", self.coreward("setup", "--dry-run").stdout)
        self.write(TOML, 'kube_reserved.memory = "2Gi"')
        self.assertRegex(self.steps(), '^set kubeReserved: {"memory":"2Gi"} in .*restart kubelet.service')

    def test_settings_that_it_did_not_write_are_replaced_only_by_force(self):
        self.write(TOML, 'cpus.reserved = "0-3"')
        self.assertIn(TOML, self.blocker("file-edited", *LOW_LATENCY))
        self.assertIn('"0-1"', self.steps(*LOW_LATENCY, "--force"))
        self.write(TOML, '# From `coreward setup --for low-latency`.\ncpus.reserved = "0-3"')
        self.assertRegex(self.steps(*LOW_LATENCY), '^set reservedSystemCPUs: "0-3"')

    def test_bad_settings_are_an_error(self):
        for text, cause in (('cpus.reserved = "0-99"', "no CPU 8-99"), ("cpus.reservd = 1", "reservd")):
            self.write(TOML, text)
            self.assertIn(cause, self.coreward("setup", "--dry-run", expect=2).stderr)
        self.coreward("setup", "--undo", *LOW_LATENCY, "--dry-run", expect=2)

    def test_a_slice_is_written_and_its_reboot_named(self):
        self.write(TOML, 'kube_reserved.cgroup = "/runtime.slice"')
        report = self.check()
        self.assertRegex(report["steps"][0], "containerd.service.d/50-coreward.conf.*kubelet.service.d/50-coreward.conf"
                                             ".*/runtime.slice; restart kubelet.service")
        self.assertIn("reboot-needed", ids(report["warnings"]))
        self.process(500, "containerd", "/runtime.slice/containerd.service")
        self.process(600, "kubelet", "/runtime.slice/kubelet.service")
        self.assertEqual(self.steps(), "")

    def test_boot_arguments_go_to_the_systems_tool_and_never_over_those_of_others(self):
        def reboot(report):
            return [one["message"] for one in report["warnings"] if one["id"] == "reboot-needed"][0]

        self.assertRegex(reboot(self.check(*LOW_LATENCY)), "yourself.*nohz_full=2-7")
        for tool, file in (("grubby", "/etc/coreward/kernel-args"), ("update-grub", "/grub.d/90-coreward.cfg")):
            self.write(f"/usr/sbin/{tool}", "")
            report = self.check(*LOW_LATENCY)
            self.assertRegex(report["steps"][2], f"{file}: isolcpus=managed_irq,2-7 .* irqaffinity=0-1; run {tool}$")
            self.assertIn("only the next reboot", reboot(report))
        profile = self.write("/tuned.conf", "isolated_cores=4-7\nno_balance_cores=6-7")
        self.assertIn("domain,6-7", self.steps("--from", str(profile)))
        self.write("/proc/cmdline", "ro irqaffinity=0")
        self.assertNotIn("grub", self.steps(*LOW_LATENCY))

    def test_nri_is_turned_on_only_by_a_file_that_containerd_imports(self):
        (self.root / "run/nri/nri.sock").unlink()
        off = (self.root / CONTAINERD[1:]).read_text() + '[plugins."io.containerd.nri.v1.nri"]\ndisable = true'
        self.write(CONTAINERD, off)
        self.assertIn("disable = false", self.blocker("nri-unreachable", *LOW_LATENCY, "--force"))
        self.assertNotIn("containerd", self.steps())
        self.write(CONTAINERD, f'imports = ["/etc/containerd/conf.d/*.toml"]\n{off}')
        self.assertEqual(self.check(*LOW_LATENCY)["steps"][0], "write /etc/containerd/conf.d/zz-coreward.toml, which "
                                                               "enables NRI; restart containerd.service")
        self.write("/etc/containerd/conf.d/zzz.toml", off)
        self.blocker("nri-unreachable", *LOW_LATENCY)

    def test_before_it_has_joined_the_kubelet_gets_its_files_and_no_restart(self):
        for path in (KUBELET, CPU_STATE):
            (self.root / path[1:]).unlink()
        for path in ("proc/600", f"sys/fs/cgroup{PODS}"):
            shutil.rmtree(self.root / path)
        self.write(TOML, 'cpus.reserved_count = 2\nkube_reserved.memory = "1Gi"')
        self.assertIn("after the node has joined", json.dumps(self.check()["warnings"]))
        self.assertEqual(self.steps(), f'set reservedSystemCPUs: "0-1", kubeReservedCgroup: "", systemReservedCgroup: '
                                       f'"", enforceNodeAllocatable: ["pods"] in {KUBELET_DROP_IN}; '
                                       f"give the kubelet --config-dir in {UNIT_DROP_IN}\n{IN_SYNC}")


class Blockers(SetupTest):
    def test_a_pod_that_would_be_rejected(self):
        self.pod("large", 7000, {"app": "0-7"})
        self.write(TOML, 'cpus.reserved = "0-1"')
        self.assertIn("default/large", self.blocker("pod-not-admitted"))
        self.assertIn("pod-not-admitted", ids(self.check("--force")["warnings"]))

    def test_pods_that_use_more_than_their_new_limit(self):
        self.cgroup(PODS, {"memory.current": 14 << 30})
        self.write(TOML, 'system_reserved.memory = "4Gi"')
        self.assertIn("14Gi", self.blocker("pods-over-limit"))

    def test_a_container_that_would_lose_its_cpus_under_placement(self):
        self.use_placement({"a": "2-3"}, 'cpus.reserved = "0-3"')
        self.assertIn("default/a/app", self.blocker("container-moves"))
        self.write(TOML, 'pods.placement = true\ncpus.reserved = "0-1,6-7"')
        self.assertEqual(moves(self.check()), [])

    def test_the_static_policy_keeps_its_checkpoint_unless_it_holds_a_new_reserved_cpu(self):
        self.use_static_policy("0-5", {"uid-fast": {"app": "6-7"}})
        self.pod("fast", 2000, {"app": "6-7"})
        self.write(TOML, 'cpus.reserved = "0-3"')
        self.assertRegex(self.steps(), '^set reservedSystemCPUs: "0-3" .*zz-coreward.conf; restart')
        self.write(TOML, 'cpus.reserved = "0-1,6-7"')
        self.assertIn("default/fast/app", self.blocker("container-moves"))
        self.assertIn(f"remove {CPU_STATE}", self.steps("--force"))

    def test_placement_in_the_toml_ends_the_static_policy_as_a_migration_does(self):
        self.use_static_policy("0-5", {"uid-fast": {"app": "6-7"}}, cpuManagerPolicyOptions={"full-pcpus-only": "true"})
        self.pod("fast", 2000, {"app": "6-7"})
        self.write(TOML, "pods.placement = true")
        self.assertEqual(self.check()["steps"],
                         self.report("migrate", "--to", "placement", "--dry-run")["steps"] + [IN_SYNC])
        self.write(f"{PLUGINS}/kubevirt-kvm.sock", "")
        self.blocker("kubevirt-dedicated-cpus")

    def test_what_overrides_the_drop_in_is_named(self):
        self.write(TOML, 'cpus.reserved = "0-1"\nkube_reserved.memory = "1Gi"')
        for flags, culprit in (("--kube-reserved=memory=1Mi", "--kube-reserved"),
                               ("--config-dir=/etc/kubelet.d", "99-late.conf")):
            self.write(FLAGS, f"MORE={flags}")
            self.write("/etc/kubelet.d/99-late.conf", HEADER + "kubeReserved: {memory: 5Mi}")
            self.assertIn(culprit, self.blocker("cannot-change-setting", "--force"))

    def test_the_memory_manager_and_observe_mode(self):
        self.write(TOML, 'mode = "observe"')
        self.blocker("observe-mode", "--force")
        self.kubelet(memoryManagerPolicy="Static", reservedMemory=[{"numaNode": 0, "limits": {"memory": "100Mi"}}])
        self.write(TOML, 'kube_reserved.memory = "1Gi"')
        self.assertIn("memory manager", self.blocker("cannot-change-setting", "--force"))


class Distributions(SetupTest):
    def setUp(self):
        super().setUp()
        for path in (KUBELET, UNIT):
            (self.root / path[1:]).unlink()
        self.write(TOML, 'cpus.reserved = "0-1"')

    def test_eks_keeps_its_reserved_cgroups_and_gets_the_flag_only_if_it_lacks_it(self):
        config = "/etc/kubernetes/kubelet/config.json"
        self.write(config, json.dumps({
            "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "cgroupDriver": "systemd",
            "kubeReserved": {"cpu": "90m", "memory": "893Mi", "ephemeral-storage": "1Gi"},
            "kubeReservedCgroup": "/runtime", "systemReservedCgroup": "/system"}))
        self.write("/etc/systemd/system/kubelet.service", "[Service]\nEnvironmentFile=/etc/eks/kubelet/environment\n"
                                                          "ExecStart=/usr/bin/kubelet $NODEADM_KUBELET_ARGS")
        self.write("/etc/eks/kubelet/environment", f'NODEADM_KUBELET_ARGS="--config={config}"')
        toml, kubelet, _ = self.check()["steps"]
        self.assertEqual(toml, 'write /etc/coreward/conf.d/10-kubelet-cgroups.toml: kube_reserved.cgroup = "/runtime", '
                               'system_reserved.cgroup = "/system"')
        self.assertRegex(kubelet, f'kubeReservedCgroup: "", systemReservedCgroup: "" in {KUBELET_DROP_IN}; give ')
        self.write("/etc/eks/kubelet/environment", f'NODEADM_KUBELET_ARGS="--config={config} --config-dir={config}.d"')
        self.write(f"{config}.d/40-nodeadm.conf", HEADER + "maxPods: 58")
        self.assertIn(f"in {config}.d/50-coreward.conf; restart kubelet.service", self.steps())

    def test_k3s_and_rke2_get_it_in_their_own_folder_from_1_32(self):
        for program, name in (("k3s", "k3s-agent"), ("rke2", "kubelet")):
            with self.subTest(program):
                self.setUp()
                unit = f"{program}-agent.service"
                folder = f"/var/lib/rancher/{program}/agent/etc/kubelet.conf.d"
                self.write(f"/etc/systemd/system/{unit}", f"[Service]\nExecStart=/usr/local/bin/{program} agent")
                self.process(600, name, f"/system.slice/{unit}")
                self.write("/proc/600/cmdline", f"kubelet\0--config-dir={folder}" if program == "rke2" else "k3s agent")
                defaults = self.write(f"{folder}/00-{program}-defaults.conf", HEADER + "cgroupDriver: systemd")
                step = f'set reservedSystemCPUs: "0-1" in {folder}/50-coreward.conf; restart {unit}\n{IN_SYNC}'
                self.assertEqual(self.steps(), step)
                node = self.root
                self.switch_to_snapshot()
                self.assertEqual(self.steps(), step)
                self.root = node
                defaults.unlink()
                self.assertIn("kubelet-arg", self.blocker("unknown-distribution", "--force"))

    def test_elsewhere_it_says_what_to_set_and_goes_on_once_that_is_done(self):
        for config, unit in (("/run/k0s/kubelet/config.yaml", "k0sworker.service"),
                             ("/etc/kubernetes/kubelet.conf", "kubelet.service"),
                             ("/etc/kubernetes/kubelet/config", "kubelet.service")):
            with self.subTest(config):
                self.setUp()
                self.process(600, "kubelet", f"/system.slice/{unit}")
                self.write(config, HEADER + "cgroupDriver: systemd")
                self.assertIn('Give its kubelet reservedSystemCPUs: "0-1"',
                              self.blocker("unknown-distribution", "--force"))
                self.write(config, HEADER + "cgroupDriver: systemd\nreservedSystemCPUs: 0-1")
                self.assertEqual(self.steps(), "")


class AfterASetup(SetupTest):
    def setUp(self):
        super().setUp()
        self.use_placement({})
        self.kubelet()
        self.write(FLAGS, "MORE=--config-dir=/etc/kubernetes/kubelet.conf.d")
        toml = self.written(TOML, 'cpus.reserved = "0-1"\npods.placement = true\nkube_reserved.memory = "1Gi"')
        drop_in = self.written(KUBELET_DROP_IN, HEADER + 'reservedSystemCPUs: "0-1"\nkubeReserved: {memory: 1Gi}')
        self.changes = {"own_files": [toml], "kubelet_file": drop_in}
        self.store(RECORD, **self.changes, service_ran=False, had_enforced=False, service_was_enabled=False)

    def test_a_second_run_changes_nothing_and_a_key_that_leaves_the_toml_leaves_the_drop_in(self):
        self.assertEqual(self.steps(), "")
        self.write(TOML, 'cpus.reserved = "0-1"')
        self.assertRegex(self.steps(), f'^set reservedSystemCPUs: "0-1" in {KUBELET_DROP_IN}; restart')

    def test_the_undo_takes_each_step_back(self):
        self.assertEqual(self.check("--undo")["steps"], [
            f"remove {KUBELET_DROP_IN}; restart kubelet.service", f"remove {TOML}",
            "stop coreward.service, and revert what it has enforced", "disable coreward.service"])
        (self.root / RECORD[1:]).unlink()
        self.assertEqual(self.coreward("setup", "--undo", "--dry-run").stdout, "There is no setup to undo.\n")

    def test_the_undo_loses_no_edit_and_no_pinned_cpu_unless_forced(self):
        self.write(TOML, "broken")
        self.assertIn(TOML, self.blocker("file-edited", "--undo"))
        self.use_placement({"a": "2-3"})
        report = self.check("--undo", blockers=["file-edited", "container-moves"])
        self.assertEqual(moves(report), [("a", "2-3", "0-7")])
        self.check("--undo", "--force")

    def test_the_undo_leaves_nri_on_for_a_toml_that_stays(self):
        nri = self.written("/etc/containerd/conf.d/zz-coreward.toml", "version = 2")
        self.store(RECORD, kubelet_file=self.changes["kubelet_file"], runtime_file=nri,
                   runtime_unit="containerd.service")
        report = self.check("--undo")
        self.assertNotIn("containerd", "\n".join(report["steps"]))
        self.assertIn("setup-stays", ids(report["warnings"]))

    def test_a_runtime_that_requires_the_plugin_blocks_the_undo(self):
        self.write("/etc/containerd/conf.d/a.toml", 'required_plugins = ["coreward"]')
        self.assertIn("required_plugins", self.blocker("cannot-change-setting", "--undo", "--force"))

    def test_a_toml_that_fits_only_the_new_kubelet_does_not_block_the_undo(self):
        self.use_static_policy("0-7", {}, reservedSystemCPUs="0")
        self.write(TOML, 'cpus.reserved = "0-1"')
        self.store(RECORD, kubelet_file=self.changes["kubelet_file"])
        self.assertIn("setup-stays", ids(self.check("--undo")["warnings"]))

    def test_no_other_settings_pass_while_one_is_cut_off(self):
        self.store("/var/lib/coreward/migration.json", **self.changes)
        self.blocker("migration-unfinished", "--config", str(self.write("/new.toml", "")))

    def test_one_that_was_cut_off_is_finished_unless_the_undo_is_asked_for(self):
        self.store("/var/lib/coreward/migration.json", **self.changes, restarts_kubelet=True,
                   runtime_file={"path": "/etc/a", "later": "secret"}, runtime_unit="containerd.service")
        self.assertEqual(self.check()["steps"][-1], IN_SYNC)
        self.assertIn(f"undo: remove {TOML}", self.check("--undo")["steps"])
        self.assertNotIn("secret", self.switch_to_snapshot())
        fixes = {one["id"]: one["fix"] for one in self.report("doctor", expect=1)["findings"]}
        self.assertEqual(fixes["migration-unfinished"].splitlines()[-1], "coreward setup")

    def test_a_record_that_cannot_be_used_stops_it(self):
        for text, cause in (('{"version": 4}', "a later coreward"), ("{", RECORD)):
            self.write(RECORD, text)
            self.assertIn(cause, self.coreward("setup", "--undo", "--dry-run", expect=3).stderr)
