"""The runtime's settings, containers outside the pods cgroup, and that cgroup's cpuset."""
import shutil

from capture import KUBELET, TOML
from running_node import CGROUPS, PODS
from test_doctor import DoctorTest

CONFIG = "/etc/containerd/config.toml"
CRI = 'plugins."io.containerd.grpc.v1.cri"'
CRI_3 = 'plugins."io.containerd.cri.v1.runtime"'
ID = "ab" * 32


def handler(name, systemd=True, kind="io.containerd.runc.v2", table=CRI):
    return (f"[{table}.containerd.runtimes.{name}]\n" + (f'runtime_type = "{kind}"\n' if kind else "")
            + ("options.SystemdCgroup = true\n" if systemd else ""))


class Runtime(DoctorTest):
    def install(self, release):
        self.write("/var/lib/dpkg/status", f"Package: containerd\nStatus: install ok installed\nVersion: {release}")

    def test_each_handler_of_runcs_kind_needs_the_driver(self):
        for version, table in ((1, "plugins.cri"), (2, CRI), (3, CRI_3)):
            with self.subTest(version):
                self.install("1.7.24" if version < 3 else "2.1.0")
                others = (f"version = {version}\n" + handler("runc", table=table)
                          + handler("kata", False, "io.containerd.kata.v2", table)
                          + handler("runsc", False, "io.containerd.runsc.v1", table))
                self.write(CONFIG, others + handler("nvidia", False, table=table))
                self.assert_found("runtime-handler-broken", '"nvidia" has the cgroup driver cgroupfs',
                                  "SystemdCgroup = true")
                self.write(CONFIG, others + handler("nvidia", table=table))
                self.assert_healthy()

    def test_a_handler_from_an_import_and_on_a_snapshot(self):
        self.write(CONFIG, 'version = 3\nimports = ["conf.d/*.toml"]\n' + handler("runc", table=CRI_3))
        self.write("/etc/containerd/conf.d/gpu.toml", "version = 3\n" + handler("nvidia", False, table=CRI_3))
        self.switch_to_snapshot()
        self.assert_found("runtime-handler-broken", "conf.d/gpu.toml:2")

    def use_k3s(self, handlers):
        (self.root / KUBELET[1:]).unlink(missing_ok=True)
        shutil.rmtree(self.root / "proc/600", ignore_errors=True)
        self.write("/etc/systemd/system/k3s.service", "[Service]\nExecStart=/usr/local/bin/k3s server")
        self.write("/var/lib/rancher/k3s/agent/etc/containerd/config.toml", "version = 2\n" + handlers)

    def assert_starts(self):
        self.assertNotIn("runtime-will-not-start", self.diagnosis()["checks"])

    def test_a_handler_in_the_file_that_k3s_generates(self):
        self.use_k3s(handler("runc") + handler("nvidia", False))
        self.assert_found("runtime-handler-broken", "k3s/agent/etc/containerd/config.toml:5", "template")

    def test_the_pods_cgroup_tells_which_handler_is_wrong(self):
        for has_nvidia_systemd in (True, False):
            self.use_k3s(handler("runc", False) + handler("nvidia", has_nvidia_systemd))
            self.assert_found("driver-mismatch", "SystemdCgroup = true", "template")
            self.assertNotIn("runtime-handler-broken", self.diagnosis()["checks"])
        shutil.rmtree(self.root / f"{CGROUPS[1:]}{PODS}")
        self.use_k3s(handler("runc", False) + handler("nvidia"))
        self.assertNotIn("SystemdCgroup = ", self.assert_found("runtime-handler-broken", "fits the kubelet"))

    def test_containerd_2_has_overruled_the_kubelets_driver(self):
        self.install("2.1.4")
        self.write(CONFIG, "version = 3\n" + handler("runc", False, table=CRI_3) + handler("nvidia", table=CRI_3))
        shutil.rmtree(self.root / f"{CGROUPS[1:]}{PODS}")
        self.cgroup("/kubepods/burstable")
        self.assert_found("runtime-handler-broken", '"nvidia" has the cgroup driver systemd where pods use cgroupfs')

    def test_urunc_is_not_runc(self):
        self.write(CONFIG, "version = 2\n" + handler("runc") + handler("urunc", False, "io.containerd.urunc.v2"))
        self.assert_healthy()

    def test_short_names_of_plugins(self):
        for text, also_in_2 in (("[plugins.linux]\n", False), ("[plugins.cri.containerd]\n", False),
                                ('disabled_plugins = ["aufs"]\n', True), ('required_plugins = ["cri"]\n', True)):
            with self.subTest(text):
                self.write(CONFIG, "version = 2\n" + text + handler("runc"))
                self.install("1.7.24")
                self.assert_found("runtime-will-not-start", "config.toml:2", "short name")
                self.install("2.1.0")
                self.assertEqual("runtime-will-not-start" in self.diagnosis()["checks"], also_in_2)
                (self.root / "var/lib/dpkg/status").unlink()
                self.assert_found("runtime-will-not-start" if also_in_2 else "runtime-ignores-setting", "short name")

    def test_only_what_no_parser_takes_is_a_syntax_error(self):
        good = "version = 2\n" + handler("runc")
        for text in (handler("runc"), "a = hunter2", "a = nvidia", "a = True", 'a = "hunter2\nb = 1', "a = 1\na = 2",
                     "a: 1", "[a\nb = 1", 'a = ["b" "c"]', "- a b"):
            with self.subTest(text):
                self.write(CONFIG, good + text)
                self.assert_found("runtime-will-not-start", "not valid TOML")
                self.assertNotIn("hunter2", str(self.findings()))
        for text in ("a = {\nb = 1,\n}", 'a = "\\e"', "a = 010", f"[{CRI}.containerd.runtimes.runc.options]",
                     "a." * 70 + "a = 1"):
            with self.subTest(text):
                self.write(CONFIG, good + text)
                self.assert_starts()
        self.make_unreadable(CONFIG)
        self.assert_starts()

    def test_a_missing_import(self):
        self.write(CONFIG, 'version = 2\nimports = ["a.toml", "conf.d/*.toml"]\n' + handler("runc"))
        self.assert_found("runtime-will-not-start", "a.toml")
        self.write("/etc/containerd/a.toml", "")
        self.assert_healthy()

    def test_what_only_some_packages_refuse(self):
        mirrors = 'registry.mirrors."docker.io".endpoint = ["http://a"]\n'
        newest = "version = 3\n" + handler("runc", table=CRI_3)
        images = f'{newest}[plugins."io.containerd.cri.v1.images"]\n{mirrors}'
        for text, refuses, takes, part in (
                (newest, "1.7.24", "2.0.0", "version 3"),
                (newest.replace("= 3", "= 4"), "2.2.1", "2.3.0", "version 4"),
                (f"version = 2\n[{CRI}]\n{mirrors}" + handler("runc"), "2.2.1-0ubuntu1", "2.2.10", "mirrors"),
                (images, "2.2.0", "2.1.4", "mirrors")):
            with self.subTest(refuses):
                self.write(CONFIG, text)
                self.install(refuses)
                self.assert_found("runtime-will-not-start", part)
                self.install(takes)
                self.assert_healthy()
        self.install("2.2.0")
        self.write(CONFIG, images + 'registry.config_path = ""')
        self.assert_healthy()

    def test_the_hosts_file_counts_only_if_its_socket_is_the_kubelets(self):
        self.write(CONFIG, 'disabled_plugins = ["cri"]\n')
        self.kubelet(containerRuntimeEndpoint="unix:///var/run/containerd/containerd.sock")
        self.assert_found("runtime-will-not-start")
        self.kubelet(containerRuntimeEndpoint="unix:///run/k8s/containerd.sock")
        self.assertEqual([one for one in self.findings() if one["severity"] != "info"], [])
        self.write(CONFIG, 'disabled_plugins = ["cri"]\ngrpc.address = "/run/k8s/containerd.sock"')
        self.assert_found("runtime-will-not-start")

    def test_an_empty_folder_is_no_crio(self):
        self.write(CONFIG, 'disabled_plugins = ["cri"]')
        (self.root / "etc/crio/crio.conf.d").mkdir(parents=True)
        self.assert_found("runtime-will-not-start")
        self.write("/etc/crio/crio.conf.d/10-a.conf", "[crio]")
        self.assert_starts()

    def test_a_handler_without_a_type(self):
        self.write(CONFIG, "version = 2\n" + handler("runc") + handler("nvidia", kind=""))
        self.assert_found("runtime-handler-broken", '"nvidia" has no runtime_type')
        self.write(CONFIG, "version = 2\n" + handler("runc", kind=""))
        self.assert_healthy()
        self.install("1.7.24")
        self.assert_found("runtime-handler-broken", "so no pod can start")

    def test_what_keeps_the_cri_plugin_from_loading(self):
        registry = f'[{CRI}.registry]\nconfig_path = "/etc/containerd/certs.d"\n'
        for text, part, also_in_2 in (
                ('disabled_plugins = ["cri"]\n', "disabled_plugins", True),
                (f'[{CRI}.containerd]\ndefault_runtime_name = "nvidia"\n', 'default runtime "nvidia"', True),
                (f'{registry}mirrors."docker.io".endpoint = ["http://a"]\n', "mirrors", True),
                (f"{registry}configs.a.tls.insecure_skip_verify = true\n", "tls", False),
                (f"[{CRI}.containerd]\nno_pivot = true\n", "no_pivot", False),
                (f"[{CRI}]\nsystemd_cgroup = true\n", "systemd_cgroup", False)):
            with self.subTest(part):
                self.write(CONFIG, "version = 2\n" + text + handler("runc"))
                self.install("1.6.20")
                self.assert_found("runtime-will-not-start", part, severity="error")
                self.install("2.1.0")
                self.assertEqual("runtime-will-not-start" in self.diagnosis()["checks"], also_in_2)
        (self.root / "var/lib/dpkg/status").unlink()
        self.assert_found("runtime-ignores-setting", "systemd_cgroup", "containerd 1 does not load")

    def test_dockers_containerd_may_have_its_cri_plugin_off(self):
        self.write(CONFIG, 'disabled_plugins = ["cri"]')
        self.assert_found("runtime-will-not-start")
        self.kubelet(containerRuntimeEndpoint="unix:///run/cri-dockerd.sock")
        self.assertNotIn("runtime-will-not-start", self.diagnosis()["checks"])
        (self.root / KUBELET[1:]).unlink()
        self.assertNotIn("runtime-will-not-start", self.diagnosis()["checks"])

    def test_what_crio_does_not_start_with(self):
        self.kubelet(containerRuntimeEndpoint="unix:///run/crio/crio.sock")
        for text, part in (('conmon_cgroup = "system"', "the name of a slice"),
                           ('cgroup_manager = "cgroupfs"\nruntimes.crun.monitor_cgroup = "a.slice"', 'write "pod"'),
                           ("cgroup_manager = systemd", "not valid TOML"),
                           ('default_runtime = "nvidia"', "add its table")):
            self.write("/etc/crio/crio.conf.d/10-a.conf", "[crio.runtime]\n" + text)
            self.assert_found("runtime-will-not-start", part)
        self.write("/etc/crio/crio.conf.d/20-b.conf", '[crio.runtime.runtimes.nvidia]\nmonitor_cgroup = "pod"')
        self.assert_healthy()


class Strays(DoctorTest):
    def test_a_container_of_the_kubelets_is_found_at_any_depth(self):
        for path in (f"/k8s.io/{ID}", f"/system.slice/crio-{ID}.scope", f"/a/b/c/d/{ID}"):
            with self.subTest(path):
                self.setUp()
                self.cgroup(path, {"cgroup.procs": 7})
                self.assert_passed("container-outside-pods-cgroup")
                self.write(f"/var/log/containers/web_default_app-{ID}.log", "")
                self.assert_found("container-outside-pods-cgroup", f"default/web runs in {path}", "delete pod")
                self.cgroup(path, {"cgroup.procs": ""})
                self.assert_passed("container-outside-pods-cgroup")

    def test_by_its_process_or_by_its_pods_cgroup(self):
        self.write(f"/var/log/containers/web_default_app-{ID}.log", "")
        self.write("/var/log/pods/default_db_77/app/0.log", "")
        relative = f"/system.slice/containerd.service/kubepods/pod1/{ID}"
        self.cgroup(relative, {"cgroup.procs": 7})
        self.process(7, "app", relative)
        self.cgroup("/kubepods-burstable-pod77.slice", {"cgroup.procs": ""})
        self.cgroup("/kubepods-burstable-pod77.slice/1", {"cgroup.procs": 8})
        self.switch_to_snapshot()
        self.assert_found("container-outside-pods-cgroup", relative, "default/db runs in")

    def test_monitors_and_a_cluster_inside_a_container_are_none(self):
        self.write(f"/var/log/containers/web_default_app-{ID}.log", "")
        self.cgroup(f"/system.slice/crio-conmon-{ID}.scope", {"cgroup.procs": 7})
        self.cgroup(f"/system.slice/docker-{'c' * 64}.scope/kubepods-pod1.slice:cri-containerd:2", {"cgroup.procs": 8})
        self.assert_healthy()


class PodsCpuset(DoctorTest):
    def test_on_v2_only_the_reserved_cpus_may_be_left_out(self):
        self.use_static_policy("0-5", {"uid-a": {"app": "6-7"}})
        self.cgroup(PODS, {"cpuset.cpus": "2-7"})
        self.assert_passed("pods-cpuset-narrowed")
        self.cgroup(PODS, {"cpuset.cpus": "2-5"})
        self.write("/etc/systemd/system/kubepods.slice.d/cpus.conf", "[Slice]\nAllowedCPUs=2-5")
        self.assert_found("pods-cpuset-narrowed", "hands out CPU 6-7", "cpus.conf", "kubepods.slice AllowedCPUs=0-7")

    def test_a_qos_class_needs_only_the_shared_cpus(self):
        self.use_static_policy("0-5", {"uid-a": {"app": "6-7"}})
        self.cgroup(f"{PODS}/kubepods-burstable.slice", {"cpuset.cpus": "0-5"})
        self.assert_passed("pods-cpuset-narrowed")
        self.cgroup(f"{PODS}/kubepods-burstable.slice", {"cpuset.cpus": "0-3"})
        self.assert_found("pods-cpuset-narrowed", "kubepods-burstable.slice has cpuset.cpus 0-3")

    def test_one_pods_own_cgroup(self):
        self.use_static_policy("0-5", {"uid-a": {"app": "6-7"}})
        pod = self.pod("a", 2000, {"app": "6-7"})
        self.cgroup(pod[""], {"cpuset.cpus": "6-7"})
        self.assert_passed("pods-cpuset-narrowed")
        self.cgroup(pod[""], {"cpuset.cpus": "0-3"})
        self.cgroup(pod["app"], {"cpuset.cpus.effective": "0-3"})
        self.switch_to_snapshot()
        self.assert_found("pods-cpuset-narrowed", "poduid_a.slice has cpuset.cpus 0-3", "_a.slice AllowedCPUs=0-7")

    def test_on_v1_a_pod_keeps_the_cpuset_that_it_was_made_with(self):
        pod = f"{PODS}/kubepods-burstable.slice/kubepods-burstable-pod1.slice"
        self.use_static_policy("0-7", {})
        self.use_cgroup_v1(pod)
        self.write(f"{CGROUPS}/cpuset{pod}/cpuset.cpus", "2-7")
        self.assert_found("pods-cpuset-narrowed", "echo 0-7 >", "pod1.slice/cpuset.cpus", severity="error")
        self.write(f"{CGROUPS}/cpuset{pod}/cpuset.cpus", "0-7")
        self.assert_passed("pods-cpuset-narrowed")

    def test_a_partition_of_the_hosts_but_not_a_containers(self):
        self.use_static_policy("0-5", {"uid-a": {"app": "6-7"}})
        app = self.pod("a", 2000, {"app": "6-7"})["app"]
        self.cgroup(PODS, {"cpuset.cpus.effective": "0-5"})
        self.cgroup(app, {"cpuset.cpus.partition": "isolated"})
        self.assert_passed("pods-cpuset-narrowed")
        self.cgroup(app, {"cpuset.cpus.partition": "member", "cpuset.cpus.effective": "0-5"})
        self.cgroup("/rt.slice", {"cpuset.cpus": "6-7", "cpuset.cpus.partition": "isolated"})
        self.switch_to_snapshot()
        self.assert_found("pods-cpuset-narrowed", "/rt.slice is a cpuset partition", "echo member >")

    def test_what_coreward_narrows_is_no_fault(self):
        self.use_cgroup_v1(f"{PODS}/kubepods-burstable.slice")
        self.write(f"{CGROUPS}/cpuset{PODS}/cpuset.cpus", "2-7")
        self.write(TOML, 'cpus.reserved = "0-1"')
        self.assert_not_applicable("pods-cpuset-narrowed")
        self.use_static_policy("2-7", {}, cpuManagerPolicyOptions={"strict-cpu-reservation": "true"})
        self.assert_passed("pods-cpuset-narrowed")
