"""The kubelet's and containerd's settings, as distributions and people wrap, copy and merge them."""
import json
import textwrap

from case_files import process
from test_finding_the_kubelet import HEADER, KubeletTest

K3S_DROP_INS = "/var/lib/rancher/k3s/agent/etc/kubelet.conf.d"


def reserving(gibibytes):
    return HEADER + f"kubeReserved: {{memory: {gibibytes}Gi}}\n"


class ReservationTest(KubeletTest):
    def reserved(self, *options):
        """The gibibytes of memory that the pods cgroup lacks."""
        [pods] = [one for one in self.report("plan", *options)["cgroups"] if one["role"] == "pods"]
        return (16384000 * 1024 - int(pods["files"]["memory.max"])) / 2**30


class UnitInUse(ReservationTest):
    """Each unit leads to another reservation."""

    UNITS = {"kubelet": "/usr/bin/kubelet --config=/etc/k.yaml", "k3s": "k3s server", "k3s-agent": "k3s agent",
             "k3s-edge": "k3s agent", "rke2-server": "rke2 server", "rke2-agent": "rke2 agent",
             "k0sworker": "k0s worker", "k0scontroller": "k0s controller --single"}

    def amount_of(self, name):
        return list(self.UNITS).index(name) + 1

    def install_all(self):
        self.start_afresh()
        self.write("/etc/k.yaml", reserving(1))
        self.write("/var/lib/k0s/kubelet-config.yaml", HEADER)
        for name, command in self.UNITS.items():
            flag = f"kube-reserved=memory={self.amount_of(name)}Gi"
            option = f"--{flag}" if name == "kubelet" else f"--kubelet-arg={flag}"
            if name.startswith("k0s"):
                option = f"--kubelet-extra-args=--{flag}"
            self.write(f"/usr/lib/systemd/system/{name}.service", f"[Service]\nExecStart={command} {option}")

    def link(self, path, target):
        link = self.root / "etc/systemd/system" / path
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)

    def enable(self, name):
        self.link(f"multi-user.target.wants/{name}.service", f"/lib/systemd/system/{name}.service")

    def test_the_enabled_one_counts(self):
        for name in self.UNITS:
            with self.subTest(name):
                self.install_all()
                self.enable(name)
                self.assertEqual(self.reserved(), self.amount_of(name))

    def test_one_that_runs_goes_before_one_that_is_enabled(self):
        self.install_all()
        self.enable("rke2-server")
        process(self.root, 700, ["/usr/local/bin/rke2", "agent"], "/system.slice/rke2-agent.service")
        self.assertEqual(self.reserved(), self.amount_of("rke2-agent"))

    def test_a_masked_one_never_counts(self):
        for name in self.UNITS:
            with self.subTest(name):
                self.install_all()
                for other in self.UNITS.keys() - {name}:
                    self.enable(other)
                    self.link(f"{other}.service", "/dev/null")
                self.assertEqual(self.reserved(), self.amount_of(name))


class K3s(ReservationTest):
    def start_with(self, *arguments):
        self.write("/etc/systemd/system/k3s.service", "[Service]\nExecStart=/usr/local/bin/k3s server")
        self.write("/etc/rancher/k3s/config.yaml", json.dumps({"kubelet-arg": arguments}))

    def test_originals_and_left_over_copies_are_read_in_the_order_of_their_names(self):
        self.start_with("config-dir=/etc/k.d/")
        self.write("/etc/k.d/a.conf", reserving(1))
        self.write(f"{K3S_DROP_INS}/20-cli-config-dir/a/z.conf", reserving(2))
        self.assertEqual(self.reserved(), 1)
        self.write(f"{K3S_DROP_INS}/20-cli-config-dir/b/a.conf", reserving(3))
        self.assertEqual(self.reserved(), 3)
        self.write("/etc/k.d/b/a.conf", reserving(4))
        self.assertEqual(self.reserved(), 4)
        self.start_with()
        self.assertEqual(self.reserved(), 3)

    def test_an_item_without_a_value_takes_the_next(self):
        self.write("/etc/k.yaml", reserving(1))
        self.start_with("config", "/etc/k.yaml", "fail-swap-on", "kube-reserved=memory=2Gi")
        self.assertEqual(self.reserved(), 1)
        self.assertRegex(self.warnings(), "^kubelet-ignores-key: .*this item is dropped")

    def test_a_dash_puts_a_value_first(self):
        self.start_with("kube-reserved=memory=1Gi", "kube-reserved-=memory=2Gi")
        self.assertEqual(self.reserved(), 1)

    def test_the_variable_names_the_file_before_the_option(self):
        self.write("/etc/systemd/system/k3s.service",
                   "[Service]\nEnvironment=K3S_CONFIG_FILE=/etc/a.yaml\nExecStart=/bin/k3s server -c /etc/b.yaml")
        self.write("/etc/a.yaml", "kubelet-arg: kube-reserved=memory=1Gi")
        self.write("/etc/b.yaml", "kubelet-arg: kube-reserved=memory=2Gi")
        self.assertEqual(self.reserved(), 1)


class Wrappers(ReservationTest):
    SETTINGS = {"kubeReserved": {"memory": "2Gi"}}
    CONFIG_MAP = {"kind": "ConfigMap", "data": {"kubelet": reserving(2)}}

    def reserved_by(self, content):
        self.write("/named", content if isinstance(content, str) else json.dumps(content))
        return self.reserved("--kubelet-config", "/named")

    def test_whole_settings_replace_the_nodes_file(self):
        self.configure_kubelet(systemReserved={"memory": "1Gi"})
        flags = "kind: JoinConfiguration\nnodeRegistration:\n  kubeletExtraArgs: %s\n---\n" + reserving(5)
        for content in ({"kubeletconfig": self.SETTINGS}, self.CONFIG_MAP,
                        {"kind": "List", "items": [{"kind": "ConfigMap", "data": {"a": "b"}}, self.CONFIG_MAP]},
                        "kind: ClusterConfiguration\n---\n" + reserving(2),
                        flags % "{kube-reserved: memory=2Gi}",
                        flags % "[{name: kube-reserved, value: memory=2Gi}]"):
            with self.subTest(content):
                self.assertEqual(self.reserved_by(content), 2)

    def test_changes_are_laid_over_the_nodes_settings(self):
        for content, key in (
                ({"kind": "KubeletConfig", "spec": {"kubeletConfig": self.SETTINGS}}, "spec.kubeletConfig"),
                ({"kind": "NodeConfig", "spec": {"kubelet": {"config": self.SETTINGS}}}, "spec.kubelet.config"),
                ({"kind": "NodeConfig", "spec": {"kubelet": {"flags": ["--kube-reserved=memory=2Gi"]}}}, ".flags"),
                ({"kind": "EC2NodeClass", "spec": {"kubelet": self.SETTINGS}}, "spec.kubelet"),
                ({"machine": {"kubelet": {"extraConfig": self.SETTINGS}}}, "machine.kubelet.extraConfig"),
                ({"kubelet": self.SETTINGS}, "kubelet")):
            with self.subTest(key):
                self.start_afresh()
                self.assertEqual(self.reserved_by(content), 2)
                self.assertIn(f"{key} holds only changes", self.coreward("plan", "--kubelet-config", "/named").stderr)
                self.configure_kubelet(systemReserved={"memory": "1Gi"}, kubeReserved={"memory": "7Gi"})
                self.assertEqual(self.reserved_by(content), 3)

    def test_an_error_in_a_config_map_has_its_line_in_the_file(self):
        self.write("/named", "kind: ConfigMap\ndata:\n  kubelet: |\n" + textwrap.indent(reserving("x"), "    "))
        refusal = self.coreward("plan", "--kubelet-config=/named", expect=2).stderr
        self.assertIn("/named:6: kubeReserved.memory", refusal)

    def test_the_settings_of_two_kubelets_are_refused(self):
        self.write("/named", json.dumps({"kind": "List", "items": [self.CONFIG_MAP] * 2}))
        self.assertIn("more than one kubelet", self.coreward("plan", "--kubelet-config=/named", expect=2).stderr)


def containerd_file(version, table=0, runtime="runc", systemd="true"):
    """`table` is the version whose name the CRI plugin's table has."""
    text = f"version = {version}\n" if version else ""
    if not table:
        return text
    name = ["cri", "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.runtime"][table - 1]
    prefix = f'plugins."{name}".containerd.runtimes.{runtime}'
    return text + f'[{prefix}]\nruntime_type = "io.containerd.runc.v2"\n[{prefix}.options]\nSystemdCgroup = {systemd}'


class Containerd(KubeletTest):
    """`containerd config dump` of 1.7.24 and 2.1.9 gave those two columns. That of 2.3 follows from its source."""

    def configure(self, release, main, imported=None, pattern="conf.d/*.toml", name="a.toml"):
        self.start_afresh()
        self.configure_kubelet(containerRuntimeEndpoint="unix:///run/containerd/containerd.sock")
        if release:
            self.write("/var/lib/dpkg/status", f"Package: containerd\nStatus: install ok installed\nVersion: {release}")
        self.write("/etc/containerd/config.toml", f'imports = ["{pattern}"]\n' + containerd_file(*main))
        if imported:
            self.write(f"/etc/containerd/conf.d/{name}", containerd_file(*imported))

    def takes_systemd(self):
        return "systemd" in [one["value"] for one in self.report("config")["settings"] if "runtime" in one["key"]]

    def test_each_release_merges_in_its_own_way(self):
        for main, imported, *by_release in (
                ((2, 2), None, True, True, True),
                ((0, 1), None, True, False, True),
                ((1, 2), None, False, False, True),
                ((0, 2), (2,), True, True, True),
                ((2, 2), (0,), True, True, True),
                ((2, 2), (1,), False, True, True),
                ((2, 2), (3,), None, False, True),
                ((2, 2), (2, 2, "nvidia", "false"), False, True, True),
                ((2, 2), (2, 3, "nvidia", "false"), True, False, True),
                ((3, 3), (2, 2, "runc", "false"), False, True, False),
                ((3, 3), (0, 3, "runc", "false"), None, False, False),
                ((3,), (2, 2), True, True, True)):
            for release, is_systemd in zip(("1.7.24~ds1-6", "2.1.9+ds1-5", "1:2.3.1-1"), by_release):
                if is_systemd is not None:
                    with self.subTest(main=main, imported=imported, release=release):
                        self.configure(release, main, imported)
                        self.assertEqual(self.takes_systemd(), is_systemd)

    def test_the_warning_names_the_file_that_decides(self):
        self.configure("2.2.0-1", (2, 2), (3,))
        self.assertRegex(self.warnings(), r"runtime-ignores-setting: .*config\.toml:3: .*a\.toml has version 3")

    def test_where_the_release_matters_and_is_unknown_so_is_the_driver(self):
        self.configure(None, (2, 2), (3,))
        self.assertIn("the runtime's cgroup driver is unknown", self.warnings())

    def test_imports_match_as_in_go(self):
        for pattern, name in (("*/a.toml", "a.toml"), ("conf.d/*.toml", ".a.toml")):
            self.configure("2.1.9-1", (2,), (2, 2), pattern, name)
            self.assertTrue(self.takes_systemd(), pattern)
        self.configure("2.1.9-1", (2,), (2, 2), "conf.d/?.toml")
        self.assertFalse(self.takes_systemd())
        self.assertIn("containerd will not start", self.warnings())
