"""Units are read as systemd reads them, and what a wrapper hides is taken from the process or left alone."""
import os

from capture import KUBELET
from test_finding_the_kubelet import HEADER, SETTINGS, UNIT, WITH_RESERVATION, KubeletTest

START = f"[Service]\nExecStart=/usr/bin/kubelet --config={KUBELET}"
FLAG = "--kube-reserved=memory=1Gi"
DEFAULT = "/etc/default/kubelet"
WITH_FILE = f"{START} $KUBELET_EXTRA_ARGS\nEnvironmentFile={DEFAULT}"
DROP_IN = f"{UNIT}.d/20.conf"
UNITS = "/etc/systemd/system"
K3S_DEFAULTS = "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d/00-k3s-defaults.conf"
PODS = "/sys/fs/cgroup/kubepods.slice"


class Units(KubeletTest):
    def start_with(self, files):
        self.start_afresh()
        for path, text in files.items():
            self.write(path, text)

    def test_the_settings_are_found(self):
        for files in (
                {UNIT: f"{START} --config=%Y/%o.yaml", "/etc/os-release": "ID=debian",
                 f"{UNITS}/debian.yaml": SETTINGS},
                {UNIT: f"{START} $X", f"{UNITS}/service.d/a.conf": f"[Service]\nEnvironment=X={FLAG}"},
                {UNIT: f"[Service]\nExecStart=/bin/podman run -v /opt:/var/lib/kubelet k/kubelet:1 --config={KUBELET}",
                 "/opt/config.yaml": SETTINGS},
                {f"{UNITS}/k3s-edge.service": f"[Service]\nExecStart=/bin/k3s server --kubelet-arg={FLAG}"},
                {f"{UNITS}/snap.microk8s.daemon-kubelite.service": "[Service]",
                 "/var/snap/microk8s/current/args/kubelet": FLAG}):
            with self.subTest(files):
                self.start_with({KUBELET: HEADER, **files})
                self.assertEqual(self.pods_files()["memory.max"], WITH_RESERVATION)

    def test_the_settings_are_unknown(self):
        for files in (
                {UNIT: f"{START} --config=/etc/%a.yaml"},
                {UNIT: "[Service]\nExecStart=/bin/sh -c 'kubelet --reserved-cpus=$$(cat /cpus)'"},
                {f"{UNITS}/k3s.service": "[Service]\nExecStart=/opt/start-k3s.sh", K3S_DEFAULTS: HEADER},
                {"/etc/init.d/k3s": "", K3S_DEFAULTS: HEADER},
                {f"{UNITS}/k0sworker.service": "[Service]\nExecStart=/bin/k0s worker",
                 "/etc/rancher/k3s/config.yaml": "node-name: a"},
                {UNIT: f"{START} --config-dir=/etc/openshift/kubelet.conf.d", KUBELET: HEADER,
                 f"{UNITS}/kubelet-auto-node-size.service": "", "/etc/node-sizing.env": ""},
                {f"{PODS}/memory.max": "1073741824", f"{PODS}/kubepods-burstable.slice/cgroup.procs": ""}):
            with self.subTest(files):
                self.start_with(files)
                self.assertIn("kubelet-settings-unknown", self.warnings())
                self.assertEqual(self.pods_files(), {})

    def test_a_process_that_differs_counts_unless_its_unit_was_edited(self):
        for modified, is_pending in ((500, False), (5000, True)):
            with self.subTest(modified):
                self.start_with({KUBELET: HEADER, UNIT: START, "/proc/stat": "btime 1000"})
                os.utime(self.root / KUBELET[1:], (500, 500))
                os.utime(self.root / UNIT[1:], (modified, modified))
                self.run_process("kubelet", f"--config={KUBELET}", FLAG, cgroup="/system.slice/kubelet.service")
                self.assertEqual("kubelet-pending" in self.warnings(), is_pending)
                self.assertEqual(self.pods_files().get("memory.max") == WITH_RESERVATION, not is_pending)

    def test_slips_are_named_and_values_are_not(self):
        for files, said in (
                ({UNIT: f"{START}\n  --token=hunter2"}, "service:3: .*--token.* backslash"),
                ({UNIT: f"{START} \\ \n  --token=hunter2"}, "service:2: .*remove the space"),
                ({UNIT: f"{START} # hunter2"}, "service: a # "),
                ({DROP_IN: "Environment=A=hunter2"}, r"20.conf:1: .*\[Service\]"),
                ({DROP_IN: START}, "20.conf:2: .*empty ExecStart="),
                ({DEFAULT: "KUBELET_EXTRA_ARGS=--v=2\n--token=hunter2"}, "kubelet:2: .*--token"),
                ({DEFAULT: 'KUBELET_EXTRA_ARGS="--v=2" # hunter2'}, "kubelet:1: .*keeps the #"),
                ({DEFAULT: "KUBELET_EXTRA_ARG=--token=hunter2"}, "kubelet:1: .*write KUBELET_EXTRA_ARGS"),
                ({UNIT: f"{START} ${{A}}\nEnvironment='A=--v=2 --token=hunter2'"}, r"service:2: .*write \$A")):
            with self.subTest(said):
                self.start_with({KUBELET: HEADER, UNIT: WITH_FILE, DEFAULT: "", **files})
                self.assertRegex(self.warnings(), said)
                self.assertNotIn("hunter2", self.warnings())

    def test_a_shells_substitution_is_no_slip(self):
        self.start_with({KUBELET: HEADER,
                         UNIT: f"[Service]\nExecStart=/bin/sh -c 'kubelet --config={KUBELET} --node-ip=$$(cat /ip)'"})
        self.assertNotIn("kubelet-", self.warnings())
