"""Whether the kubelet would start, by its version. tests/vm/test_kubelet_rules.py asks real kubelets the same."""
import struct

from capture import KUBELET, SHARED, TOML, needs_shared
from test_doctor import DoctorTest

CHECK = "kubelet-will-not-start"
UNIT = "/usr/lib/systemd/system/kubelet.service"
FLAGS = "/etc/default/kubelet"
K3S_CONFIG = "/etc/rancher/k3s/config.yaml"
STATIC = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0-1"}
SYSCTLS = {"vm/overcommit_memory": 1, "vm/panic_on_oom": 0, "kernel/panic": 10, "kernel/panic_on_oops": 1,
           "kernel/keys/root_maxkeys": 1000000, "kernel/keys/root_maxbytes": 25000000}


def go_program(*stamps, distance=300_000):
    """An ELF file with these texts at that distance from the end of its read-only data, as Go's linker leaves them."""
    names = b"\0.rodata\0"
    data = b"\0" + b"".join(stamp.encode() + b"\0" for stamp in stamps) + b"\1" * distance
    header = b"\x7fELF\2\1\1".ljust(40, b"\0") + struct.pack("<QI6H", 64, 0, 64, 0, 0, 64, 2, 0)
    sections = [struct.pack("<I20xQQ24x", *one) for one in ((0, 192, len(names)), (1, 192 + len(names), len(data)))]
    return header + b"".join(sections) + names + data


class RulesTest(DoctorTest):
    """The kubelet is stopped."""

    def setUp(self):
        super().setUp()
        (self.root / "proc/600/stat").unlink()
        (self.root / "var/lib/kubelet/cpu_manager_state").unlink()
        self.write(UNIT, f"[Service]\nEnvironmentFile=-{FLAGS}\nExecStart=/usr/bin/kubelet --config={KUBELET} $ARGS")

    def install(self, minor):
        self.write("/var/lib/dpkg/status", f"Package: kubelet\nStatus: install ok installed\nVersion: 1.{minor}.2-1.1")

    def build(self, path, *stamps):
        self.write(path, "").write_bytes(go_program(*stamps))

    def flags(self, text):
        self.write(FLAGS, f'ARGS="{text}"')

    def outcome(self):
        return self.report("doctor", expect=None)["checks"][CHECK]

    def refusing(self):
        """The releases that would not start."""
        outcomes = {minor: self.install(minor) or self.outcome() for minor in range(29, 38)}
        self.assertNotIn("not-checked", outcomes.values())
        return [minor for minor, outcome in outcomes.items() if outcome == "found"]

    def swap_on(self, device="/swapfile file"):
        self.write("/proc/swaps", f"Filename Type Size Used Priority\n{device} 2097148 0 -2")


class ByRelease(RulesTest):
    def test_flags(self):
        for flag, releases in {"--network-plugin=cni": range(29, 38), "--keep-terminated-pod-volumes": range(31, 38),
                               "--pod-infra-container-image pause": range(35, 38), "--containerd=/s": [37],
                               "--fail-cgroupv1=false": [29, 30], "--config-dir=/etc": [29], "--node_ip=::1": [],
                               "--rotate-certificate": range(29, 38)}.items():
            with self.subTest(flag=flag):
                self.flags(flag)
                self.assertEqual(self.refusing(), list(releases))

    def test_gates_in_the_file_and_in_the_flag(self):
        for gate, value, releases in [("CPUManager", True, range(33, 38)), ("CPUManager", False, range(29, 38)),
                                      ("ImageVolume", True, [29, 30]), ("NodeSwap", False, range(34, 38))]:
            with self.subTest(gate=gate, value=value):
                self.kubelet(featureGates={gate: value})
                self.flags("--feature-gates=MemoryQoS=false")
                self.assertEqual(self.refusing(), list(releases))
                self.kubelet()
                self.flags(f"--feature-gates={gate}={value}")
                self.assertEqual(self.refusing(), list(releases))

    def test_options_and_values(self):
        strict = STATIC | {"cpuManagerPolicyOptions": {"strict-cpu-reservation": "true"}}
        for settings, releases in [(strict, range(29, 33)),
                                   (strict | {"featureGates": {"AllAlpha": True}}, range(29, 32)),
                                   (strict | {"featureGates": {"CPUManagerPolicyBetaOptions": False}}, range(29, 35)),
                                   ({"memorySwap": {"swapBehavior": "UnlimitedSwap"}}, range(29, 38)),
                                   ({"memorySwap": {"swapBehavior": "LimitedSwap"}}, [29]),
                                   ({"cpuCFSQuotaPeriod": "10ms"}, range(29, 36)), ({"runOnce": True}, range(32, 38))]:
            with self.subTest(settings=settings):
                self.kubelet(**settings)
                self.assertEqual(self.refusing(), list(releases))

    def test_cgroup_v1_is_an_error_from_1_35(self):
        self.use_cgroup_v1("")
        for minor, severity in ((34, "info"), (35, "error")):
            self.install(minor)
            self.assert_found("cgroup-v1-refused", "1.35", severity=severity)


class Version(RulesTest):
    def test_without_one_only_what_all_releases_refuse_is_found(self):
        self.assert_passed(CHECK)
        self.flags("--container-runtime=remote")
        self.assert_found(CHECK, f"{FLAGS}: --container-runtime: since 1.27", severity="error")
        self.process(600, "kubelet", "/system.slice/kubelet.service")
        self.assert_not_checked(CHECK)
        self.flags("--pod-infra-container-image=pause")
        self.assert_found("not-checked", "version is unknown", "since 1.35", severity="info")

    def test_outside_the_table_the_rules_are_unknown(self):
        self.flags("--container-runtime=remote")
        for minor, outcome in ((26, "not-checked"), (27, "found"), (38, "not-checked")):
            self.install(minor)
            self.assertEqual(self.outcome(), outcome)
        self.assert_found("not-checked", "those of 1.38 are unknown", severity="info")

    def test_the_program_outranks_the_package(self):
        self.install(34)
        self.flags("--pod-infra-container-image=pause")
        self.build("/usr/bin/kubelet", "v1.35.1", "v1.35.1")
        self.assert_found(CHECK, "the kubelet's version is 1.35")
        program = go_program("v1.35.1")
        for damaged in (program[:100], program[:1000], b"#!/bin/sh\n", program[:40] + b"\xff" * 24 + program[64:]):
            (self.root / "usr/bin/kubelet").write_bytes(damaged)
            self.assertEqual(self.outcome(), "passed")

    def test_a_name_that_no_table_has_is_refused_only_where_the_tables_are_whole(self):
        for change in (lambda: self.flags("--pod-sysctls=a=b"), lambda: self.flags("--feature-gates=OfTheVendor=true")):
            change()
            for stamp, outcome in {"v1.34.1": "found", "v1.34.1-gke.100": "not-checked",
                                   "v1.36.0": "not-checked"}.items():
                self.build("/usr/bin/kubelet", stamp)
                self.assertEqual(self.outcome(), outcome)


class Findings(RulesTest):
    def test_each_fix_names_the_place_and_following_it_clears_the_finding(self):
        self.install(34)
        align = STATIC | {"cpuManagerPolicyOptions": {"align-by-socket": "true"}}
        soft = {"evictionSoft": {"memory.available": "1Gi"}}
        for wrong, fix, right in [
            (align, f"CPUManagerPolicyAlphaOptions: true below featureGates in {KUBELET}",
             align | {"featureGates": {"CPUManagerPolicyAlphaOptions": True}}),
            (soft, f"memory.available: 1m30s below evictionSoftGracePeriod in {KUBELET}",
             soft | {"evictionSoftGracePeriod": {"memory.available": "1m30s"}}),
            ({"featureGates": {"MemoryQos": True}}, "featureGates.MemoryQos, and write MemoryQoS",
             {"featureGates": {"MemoryQoS": True}}),
            ({"imageGCHighThresholdPercent": 75}, "set imageGCLowThresholdPercent below",
             {"imageGCHighThresholdPercent": 75, "imageGCLowThresholdPercent": 74}),
            ({"maxPods": "200"}, "maxPods, and write it without quotes", {"maxPods": 200}),
            ({"imageMaximumGCAge": "7d"}, "24h", {"imageMaximumGCAge": "24h"}),
            ({"evictionMinimumReclaim": "5%"}, "on each line below it", {"evictionMinimumReclaim": {}}),
            ({"kubeReserved": {"pid": 1000}}, f"{KUBELET}:1", {"kubeReserved": {"pid": "1000"}}),
        ]:
            with self.subTest(wrong=wrong):
                self.kubelet(**wrong)
                self.assertIn(KUBELET, self.fix_of(CHECK))
                self.assertIn(fix, self.fix_of(CHECK))
                self.coreward("plan")
                self.kubelet(**right)
                self.assertEqual(self.outcome(), "passed")

    def test_a_plan_says_nothing_of_them(self):
        quiet = self.coreward("plan")
        self.kubelet(featureGates={"TTLAfterFinished": True}, evictionSoft=["x"], failSwapOn="no")
        self.flags("--logtostderr --eviction-soft-grace-period=1m")
        self.swap_on()
        self.assertEqual(self.outcome(), "found")
        plan = self.coreward("plan")
        self.assertEqual((plan.stdout, plan.stderr), (quiet.stdout, quiet.stderr))

    def test_swap(self):
        self.swap_on("/dev/zram0 partition")
        self.assert_found(CHECK, "zram-generator", f"failSwapOn: false in {KUBELET}", "swapoff -a")
        self.flags("--fail-swap-on=false")
        self.assert_passed(CHECK)
        self.flags("")
        self.make_unreadable("/proc/swaps")
        self.assert_not_checked(CHECK)

    def test_a_flag_that_only_the_process_shows_counts(self):
        self.swap_on()
        self.process(600, "kubelet", "/system.slice/kubelet.service")
        (self.root / "proc/600/cmdline").write_text(f"/usr/bin/kubelet\0--config={KUBELET}\0--fail-swap-on=false\0")
        self.assert_passed(CHECK)

    def test_each_protected_sysctl(self):
        self.flags("--protect-kernel-defaults")
        self.assert_not_checked(CHECK)
        for name, value in SYSCTLS.items():
            self.write(f"/proc/sys/{name}", value)
        for name, value in SYSCTLS.items():
            self.write(f"/proc/sys/{name}", value + 1)
            self.assert_found(CHECK, f"since {name.replace('/', '.')} is {value + 1} and not {value};")
            self.write(f"/proc/sys/{name}", value)
        self.assert_passed(CHECK)

    def test_a_snapshot_gives_the_same_answer_and_keeps_no_secret(self):
        self.build("/usr/bin/kubelet", "v1.31.0")
        self.kubelet(protectKernelDefaults=True, featureGates={"CSIMigration": True}, port="1")
        self.flags("--log-dir=/secret --node-labels=secret=secret,node-role.kubernetes.io/a=secret"
                   " --provider-id=secret")
        self.swap_on("/dev/mapper/secret partition")
        self.write("/proc/sys/vm/overcommit_memory", 0)
        found = [one for one in self.findings() if one["id"] == CHECK]
        self.assertEqual(len(found), 6)
        self.assertNotIn("secret", self.switch_to_snapshot())
        self.assertEqual([one for one in self.findings() if one["id"] == CHECK], found)


class Common(RulesTest):
    def setUp(self):
        super().setUp()
        self.install(31)

    def test_labels_and_the_cloud_provider(self):
        for flags, part in {"--node-labels=a=b/c": '"a" has no valid value',
                            "--cloud-provider=aws": "write external", "--rotate-certificates=yes": "true or"}.items():
            self.flags(flags)
            self.assert_found(CHECK, part)
        self.flags("--node-labels=gpu,a=,example.com/b=c.d_e --cloud-provider=external")
        self.assert_passed(CHECK)

    def test_types(self):
        for key, value in {"clusterDNS": "192.0.2.2", "podPidsLimit": "9", "fileCheckFrequency": 20,
                           "apiVersion": "kubelet.config.k8s.io/v1"}.items():
            self.kubelet(**{key: value})
            self.assert_found(CHECK, key)

    def test_a_boolean_after_a_space_is_not_taken_for_its_opposite(self):
        self.swap_on()
        self.flags("--fail-swap-on false")
        self.assertNotIn("swapoff", self.assert_found(CHECK, "--fail-swap-on=false"))

    def test_a_missing_folder_unless_the_unit_makes_it(self):
        self.flags("--config-dir=/etc/kubelet.d")
        self.assert_found(CHECK, '"/etc/kubelet.d" is missing')
        self.write(TOML, 'cpus.reserved = "0-1"')
        self.assertIn("reservedSystemCPUs", self.coreward("render", "kubelet").stdout)
        self.write(f"{UNIT}.d/folder.conf", "[Service]\nConfigurationDirectory=kubelet.d")
        self.assert_passed(CHECK)

    def test_a_missing_file_is_an_error_once_the_kubelet_has_run(self):
        self.write(f"{UNIT}.d/needs.conf", "[Service]\nEnvironmentFile=/etc/kubelet.env")
        self.assert_found(CHECK, '"/etc/kubelet.env" does not exist', "kubeadm join", severity="warning")
        self.write("/etc/kubelet.env", "")
        (self.root / KUBELET[1:]).unlink()
        self.write("/var/lib/kubelet/cpu_manager_state", '{"policyName":"none","defaultCpuSet":""}')
        self.assert_found(CHECK, f'"{KUBELET}" does not exist', "Restore", severity="error")


class Distributions(RulesTest):
    def use_rancher(self, program="k3s", options=""):
        for path in (UNIT, KUBELET):
            (self.root / path[1:]).unlink(missing_ok=True)
        unit = "k3s" if program == "k3s" else "rke2-server"
        self.write(f"/etc/systemd/system/{unit}.service",
                   f"[Service]\nExecStart=/usr/local/bin/{program} server {options}")

    def test_k3s_accepts_swap_and_has_some_of_the_kubelets_flags_itself(self):
        self.use_rancher(options="--node-ip=192.0.2.1 --kube-apiserver-arg --feature-gates=A=true --cluster-dns ::1")
        self.swap_on()
        self.assert_passed(CHECK)
        self.write(K3S_CONFIG, "kubelet-arg: [fail-swap-on=true]")
        self.assert_found(CHECK, f"{K3S_CONFIG}:1: --fail-swap-on")

    def test_the_version_of_k3s_is_not_that_of_its_tools_or_of_a_leftover_package(self):
        self.use_rancher(options="--kubelet-arg=keep-terminated-pod-volumes=true")
        self.install(30)
        self.assert_not_checked(CHECK)
        self.build("/usr/local/bin/k3s", "v1.7.23-k3s2", "v1.30.0-k3s1", "v1.31.4+k3s1")
        self.assert_found(CHECK, "--keep-terminated-pod-volumes: since 1.31")

    def test_a_flag_of_the_kubelet_among_the_options(self):
        self.use_rancher("rke2", "--max-pods=250")
        self.assert_found(CHECK, "rke2 has no such option", "--kubelet-arg=max-pods=VALUE")
        self.use_rancher("rke2", "--kubelet-arg=max-pods=250")
        self.assert_passed(CHECK)
        self.write("/etc/rancher/rke2/config.yaml", "system-reserved: cpu=1")
        self.assert_found("kubelet-ignores-key", "system-reserved=VALUE", "kubelet-arg")

    def test_the_files_of_rke2_count_while_its_kubelet_runs(self):
        self.use_rancher("rke2")
        self.build("/usr/local/bin/rke2", "v1.35.0+rke2r1")
        self.process(600, "kubelet", "/system.slice/rke2-server.service")
        (self.root / "proc/600/cmdline").write_text("kubelet\0--fail-swap-on=false\0")
        self.assert_passed(CHECK)
        self.write("/etc/rancher/rke2/config.yaml", "kubelet-arg: [log-file=/var/log/k.log, alsologtostderr=true]")
        self.assert_passed(CHECK)
        self.write("/etc/rancher/rke2/config.yaml", "kubelet-arg: [pod-infra-container-image=pause]")
        self.assert_found(CHECK, "config.yaml:1: --pod-infra-container-image: since 1.35")

    def test_options_that_become_settings_of_the_kubelet(self):
        self.use_rancher()
        self.write("/proc/sys/kernel/panic", 0)
        for text, part in {"protect-kernel-defaults: true": "kernel.panic is 0", "profile: cis": "kernel.panic is 0",
                           "node-label: [node-role.kubernetes.io/worker=true]": "kubectl label"}.items():
            self.write(K3S_CONFIG, text)
            self.assert_found(CHECK, f"{K3S_CONFIG}:1", part)

    def test_openshift_has_gates_of_its_own(self):
        self.build("/usr/bin/kubelet", "v1.31.6")
        self.kubelet(featureGates={"AdminNetworkPolicy": True, "CSIMigrationAWS": False})
        self.write("/etc/kubernetes/kubelet.conf", (self.root / KUBELET[1:]).read_text())
        self.write(UNIT, "[Service]\nExecStart=/usr/bin/kubelet --config=/etc/kubernetes/kubelet.conf "
                         "--node-labels=node-role.kubernetes.io/worker")
        self.assert_passed(CHECK)

    @needs_shared
    def test_real_files_raise_no_alarm_beside_their_running_kubelet(self):
        self.process(600, "kubelet", "/system.slice/kubelet.service")
        for name, value in SYSCTLS.items():
            self.write(f"/proc/sys/{name}", value)
        for file in sorted(set((SHARED / "kubelet-configs").iterdir()) - {SHARED / "kubelet-configs/INDEX.md"}):
            with self.subTest(file=file.name):
                report = self.report("--kubelet-config", str(file), "doctor", expect=None)
                self.assertEqual([one for one in report["findings"] if one["id"] == CHECK], [])


class Writing(RulesTest):
    def run_kubelet(self):
        self.process(600, "kubelet", "/system.slice/kubelet.service")
        self.write("/run/nri/nri.sock", "")

    def blockers(self, *command):
        return [(one["id"], one["message"]) for one in self.report(*command, "--dry-run", expect=None)["blockers"]]

    def test_render_refuses_a_drop_in_that_this_release_would_exit_on(self):
        self.write(TOML, "pods.placement = true")
        self.kubelet(**STATIC, cpuManagerPolicyOptions={"full-pcpus-only": "true"})
        self.install(31)
        self.assertIn("before 1.32 no drop-in can clear this",
                      self.coreward("render", "kubelet", "--force", expect=2).stderr)
        self.install(32)
        self.assertIn("cpuManagerPolicyOptions: null", self.coreward("render", "kubelet").stdout)

    def test_render_warns_against_a_restart_that_would_fail_anyway(self):
        self.swap_on()
        self.assertIn("swap", self.coreward("render", "kubelet", expect=1).stderr)
        self.assertIn("cgroupDriver", self.coreward("render", "kubelet", "--force").stdout)

    def test_setup_and_migrate_do_not_restart_a_kubelet_that_would_not_return(self):
        self.run_kubelet()
        self.kubelet(**STATIC)
        self.install(34)
        for command in (("setup",), ("migrate", "--to", "placement")):
            self.write("/proc/swaps", "Filename")
            self.assertEqual(self.blockers(*command), [])
            self.swap_on()
            [(name, message)] = self.blockers(*command, "--force")
            self.assertEqual((name, "swap" in message), (CHECK, True))

    def test_migrate_does_not_write_an_option_that_this_release_lacks(self):
        self.run_kubelet()
        self.use_placement({}, 'pods.options = ["prefer-align-cpus-by-uncorecache"]')
        self.install(31)
        [(name, message)] = self.blockers("migrate", "--to", "static")
        self.assertEqual((name, "before 1.32 the kubelet has no such policy option" in message), (CHECK, True))
        self.install(32)
        self.assertEqual(self.blockers("migrate", "--to", "static"), [])
