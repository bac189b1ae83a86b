"""A kubelet is found by its files or its process, and one whose settings cannot be had is left alone."""
import json

from capture import KUBELET, TOML, CaptureTest
from case_files import process

HEADER = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
SETTINGS = HEADER + "kubeReserved: {memory: 1Gi}\n"
WITH_RESERVATION = str(16384000 * 1024 - 2**30)
UNIT = "/etc/systemd/system/kubelet.service"


class KubeletTest(CaptureTest):
    def start_afresh(self):
        super().start_afresh()
        self.make_machine()
        self.write("/sys/fs/cgroup/cgroup.controllers", "cpuset cpu memory pids")
        self.write(TOML, 'cpus.reserved = "0-1"')

    def run_process(self, *command, pid=900, cgroup="/system.slice/some.service", **details):
        process(self.root, pid, list(command), cgroup, **details)

    def pods_files(self):
        return next((entry["files"] for entry in self.report("plan")["cgroups"] if entry["role"] == "pods"), {})

    def warnings(self):
        return "\n".join(f"{warning['id']}: {warning['message']}" for warning in self.report("plan")["warnings"])


class Finding(KubeletTest):
    def test_by_the_files_of_a_unit(self):
        for unit, path in (
                ("ExecStart=/opt/bin/kubelet --config=%E/k/%N.yaml", "/etc/k/kubelet.yaml"),
                ("ExecStart=/opt/bin/kubelet --config=%S/k/100%%.yaml", "/var/lib/k/100%.yaml"),
                (r"ExecStart=/opt/bin/kubelet --config=/etc/my\x20k.yaml", "/etc/my k.yaml")):
            with self.subTest(unit):
                self.start_afresh()
                self.write(UNIT, f"[Service]\n{unit}")
                self.write(path, SETTINGS)
                self.assertEqual(self.pods_files()["memory.max"], WITH_RESERVATION)

    def test_k3s_with_another_data_folder(self):
        for lines in ("ExecStart=/usr/local/bin/k3s server --data-dir /data",
                      "ExecStart=/usr/local/bin/k3s agent -d=/data",
                      "Environment=K3S_DATA_DIR=/data\nExecStart=/usr/local/bin/k3s server"):
            with self.subTest(lines):
                self.start_afresh()
                self.write("/etc/systemd/system/k3s.service", f"[Service]\n{lines}")
                self.write("/data/agent/etc/kubelet.conf.d/00-k3s-defaults.conf", SETTINGS)
                self.assertEqual(self.pods_files()["memory.max"], WITH_RESERVATION)

    def test_by_its_process_with_a_path_from_its_own_folder(self):
        self.write("/srv/k/config.yaml", SETTINGS)
        self.run_process("/srv/bin/kubelet", "--config", "config.yaml", cwd="/srv/k")
        self.assertEqual(self.pods_files()["memory.max"], WITH_RESERVATION)

    def test_in_a_container_as_rke1_runs_it(self):
        self.run_process("kubelet", "--kube-reserved=memory=1Gi", cgroup=f"/system.slice/docker-{'a' * 64}.scope")
        self.assertEqual(self.pods_files()["memory.max"], WITH_RESERVATION)

    def test_a_pods_process_of_that_name_is_not_the_nodes_kubelet(self):
        alone = self.pods_files()
        self.run_process("kubelet", "--kube-reserved=memory=1Gi", cgroup="/kubepods/burstable/pod1/abc")
        self.assertEqual(self.pods_files(), alone)


class Unknown(KubeletTest):
    def assert_left_alone(self):
        self.assertEqual(self.pods_files(), {})
        self.assertIn("kubelet-settings-unknown", self.warnings())
        self.assertEqual(self.report("plan")["allocatable"], {"cpu_milli": None, "memory_bytes": None})
        changes = self.report("apply", "--dry-run")["changes"]
        self.assertEqual([change for change in changes if "kubepods" in change["cgroup"]], [])
        self.assertEqual(self.coreward("render", "kubelet", expect=2).stdout, "")

    def test_its_file_is_out_of_sight(self):
        self.run_process("kubelet", "--config=/only/in/its/container.yaml")
        self.assert_left_alone()

    def test_its_command_line_cannot_be_read(self):
        self.run_process("kubelet")
        (self.root / "proc/900/cmdline").unlink()
        (self.root / "proc/900/cmdline").mkdir()
        self.assert_left_alone()

    def test_a_snapshot_says_the_same(self):
        self.run_process("kubelet", "--config=/only/in/its/container.yaml")
        self.switch_to_snapshot()
        self.assert_left_alone()

    def test_naming_its_file_ends_that(self):
        self.run_process("kubelet", "--config=/only/in/its/container.yaml")
        self.write("/copy.yaml", SETTINGS)
        planned = json.dumps(self.report("plan", "--kubelet-config", "/copy.yaml"))
        self.assertIn(WITH_RESERVATION, planned)
        self.assertNotIn("kubelet-settings-unknown", planned)


class Slips(KubeletTest):
    def test_among_the_flags(self):
        for flags, said in (("\u2013kube-reserved=memory=1Gi", "en dash"),
                            ("--v=2\u00a0--kube-reserved=memory=1Gi", "no-break space"),
                            ("--kube-reserved=cpu=1, memory=1Gi", "stands alone"),
                            ("--kube-reserverd=memory=1Gi", "write --kube-reserved"),
                            ("-kube-reserved=memory=1Gi", "write --kube-reserved"),
                            ("--kube-reserved=memory=1Gi\u00a0--v=2", "no-break space"),
                            ("--fail-swap-on false", "write --fail-swap-on=false"),
                            ("-- reserved-cpus=0", "reserved-cpus.* stands alone"),
                            ("--node-ip=192.0.2.1--reserved-cpus=0", "--reserved-cpus is part of the value")):
            with self.subTest(flags):
                self.start_afresh()
                self.write(KUBELET, HEADER)
                self.write("/etc/default/kubelet", f'KUBELET_EXTRA_ARGS="{flags}"')
                result = self.coreward("plan", expect=None)
                self.assertRegex(result.stdout + result.stderr, f"/etc/default/kubelet.*{said}")

    def test_the_value_of_a_flag_that_is_not_ours_is_never_cited(self):
        for flags in ("--manifest-url-header=X-Token: hunter2", "--reserved-cpus=0\u00a0--token=hunter2"):
            with self.subTest(flags):
                self.start_afresh()
                self.write(KUBELET, HEADER)
                self.write("/etc/default/kubelet", f'KUBELET_EXTRA_ARGS="{flags}"')
                content = self.switch_to_snapshot()
                self.assertRegex(content, "stands alone|no-break space")
                self.assertNotIn("hunter2", content)

    def test_in_its_file(self):
        for lines, said in (("reservedSystemCpus: '0'", ":3: .*write reservedSystemCPUs"),
                            ("kube-reserved: {memory: 1Gi}", ":3: .*write kubeReserved"),
                            ("logging:\n  cpuManagerPolicy: static", ":4: .*move it to the top level"),
                            ("systemReserved:\nmemory: 1Gi", ":4: .*indent it"),
                            ("featureGates: {A: 'true'}", ":3: featureGates.A"),
                            ("reservedMemory: [{numanode: 1, limits: {memory: 1Gi}}]", ":3: .*write numaNode"),
                            (f"---\n{SETTINGS}", ":4: .*only the first document"),
                            ("reservedSystemCPUs: 0", ":3: .*needs text there"),
                            ("cgroupsPerQOS: 'true'", ":3: .*without quotes"),
                            ("kubeReserved: {cpu: '1'}\nkubeReserved: {memory: 1Gi}", ":4: .*repeats the key"),
                            ("kubeReserved:\n\u00a0\u00a0memory: 1Gi", ":4: .*no-break space")):
            with self.subTest(lines):
                self.write(KUBELET, HEADER + lines)
                self.assertRegex(self.warnings(), said)

    def test_a_drop_in_with_the_wrong_ending(self):
        self.write(KUBELET, HEADER)
        self.write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--config-dir=/etc/k.d")
        self.write("/etc/k.d/50.yaml", SETTINGS)
        self.assertRegex(self.warnings(), "50.yaml: .*end in .conf")

    def test_in_the_file_of_k3s(self):
        self.write("/etc/rancher/k3s/config.yaml", "kubelet-args:\n- kube-reserved=memory=1Gi")
        self.assertRegex(self.warnings(), "config.yaml:1: .*write kubelet-arg")

    def test_in_our_own_file(self):
        self.write(TOML, 'cpus.reserved = "0\u20131"')
        self.assertRegex(self.coreward("plan", expect=2).stderr, ":1: .*en dash")
