"""What `explain` and `doctor` say of pods and of the runtime, beside a real kubelet and containerd."""
import json
import re
import shutil
import tarfile
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from node import containerd, coreward, kubelet, pods, service
from node.cgroups import PODS, SYSTEMD_DRIVER, V2
from node.commands import run, systemctl, wait_for, write_file
from node.placement_case import PlacementTest
from test_doctor import STATIC, DoctorTest, faults

ALLOCATED = Path("/var/lib/kubelet/allocated_pods_state")
PACKAGES = Path("/var/lib/dpkg/status")
CRI = 'plugins."io.containerd.grpc.v1.cri"'


def add_pod(name, cpu, init_resources=None, annotations=None):
    pod = pods.manifest(name, cpu, init_cpu=None if init_resources is None else "1")
    pod["metadata"]["annotations"] = annotations
    for init in pod["spec"]["initContainers"]:
        init["resources"] = init_resources
    write_file(kubelet.MANIFESTS / f"{name}.json", json.dumps(pod))


def answers(subject, *options):
    """Of the container "app", by question."""
    found = coreward.report(*options, "explain", str(subject))["answers"]
    return {one["question"]: one for one in found if one["container"] == "app"}


@contextmanager
def as_if_from_an_api_server():
    """The pods run on, and the node has no manifest of theirs."""
    kubelet.stop()
    aside = kubelet.MANIFESTS.rename("/etc/kubernetes/aside")
    try:
        yield
    finally:
        aside.rename(kubelet.MANIFESTS)
        kubelet.restart()


class ExplainTest(PlacementTest, DoctorTest):
    def assert_answer(self, subject, question, answer, reason, part=""):
        def is_so():
            one = answers(subject).get(question, {})
            return (one.get("answer"), one.get("reason")) == (answer, reason) and part in one["why"]

        with suppress(AssertionError):
            wait_for("the answer", is_so, timeout=40, interval=2)
        self.assertTrue(is_so(), run("coreward", "explain", str(subject)).stdout)

    def assert_same_on_a_snapshot(self, *subjects):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        run("coreward", "snapshot", str(folder / "node.tar.gz"))
        with tarfile.open(folder / "node.tar.gz") as archive:
            archive.extractall(folder / "node")
        self.assertEqual(run("grep", "-rl", "WHO", str(folder / "node"), expect=1).stdout, "")
        for subject in subjects:
            self.assertEqual(answers(subject, "--root", str(folder / "node")), answers(subject))


class Pods(ExplainTest):
    def test_under_the_static_policy(self):
        kubelet.configure(STATIC)
        self.start_kubernetes()
        add_pod("dpdk", "2")
        add_pod("half", "1500m")
        add_pod("db", "1", init_resources={"limits": {"cpu": "1"}})
        dpdk, _, _ = map(pods.pid_of, ("dpdk", "half", "db"))
        add_pod("big", "6")
        wait_for("the rejection", lambda: kubelet.pod_reasons().get("big-node"), timeout=60, interval=1)
        self.assert_answer("big-node", "pinned", "no", "pool-used-up", "needs 6 exclusive CPUs, and 5 are free")
        self.assert_answer(dpdk, "pinned", "yes", "static-policy", pods.first_cpus("dpdk"))
        self.assert_answer("default/dpdk-node/app", "quiet", "no", "quiet-off")
        self.assert_answer(re.search(r"[0-9a-f]{64}", pods.cgroup_of(dpdk).path)[0][:12], "pinned", "yes",
                           "static-policy")
        self.assert_answer("db", "pinned", "no", "not-guaranteed", "init container init has no memory limit")
        self.assert_same_on_a_snapshot("db", "big", "half")
        pods.remove("big")
        with as_if_from_an_api_server():
            self.assert_answer("db-node", "pinned", "no", "not-guaranteed", "init container init has no memory limit")
            self.assert_answer("half-node", "pinned", "no", "fractional-request", "1500m")
            self.assert_same_on_a_snapshot("db-node", "half-node", "dpdk-node")
            # A kubelet before 1.33 has no such file.
            ALLOCATED.unlink()
            self.assert_answer("db-node", "pinned", "no", "not-guaranteed", "container init, which does not run")
            self.assert_answer("half-node", "pinned", "no", "fractional-request", "1500m")

    def test_under_placement(self):
        kubelet.configure({})
        coreward.configure("0-1", pods={"placement": True}, quiet={"enable": True, "tuning_namespaces": ["default"]},
                           cgroups={"also_pin": ["system.slice", "user.slice", "init.scope", "job.slice"]})
        self.addCleanup(run, "coreward", "revert", expect=None)
        self.start()
        self.start_kubernetes()
        self.wait_until_placing()
        add_pod("slip", "1", annotations={"cpu-c-state.crio.io": "disable"})
        add_pod("tuned", "1", annotations={"cpu-c-states.crio.io": "disable"})
        pods.pid_of("slip")
        pods.pid_of("tuned")
        self.assert_answer("tuned", "pinned", "yes", "placement", pods.first_cpus("tuned"))
        self.assert_answer("tuned", "quiet", "yes", "quiet")
        with as_if_from_an_api_server():
            # containerd has no pod_annotations here, and NRI gets the annotations all the same.
            self.assert_answer("slip-node", "tuned", "no", "misspelt-annotation", "cpu-c-state.crio.io")
            self.assert_answer("tuned-node", "tuned", "yes", "tuned")
            self.assert_same_on_a_snapshot("slip-node", "tuned-node")
        add_pod("big", "5")
        wait_for("the refusal", lambda: "container-refused" in self.warning_ids(), timeout=120, interval=1)
        self.assert_answer("big", "pinned", "no", "pool-used-up", "needs 5 exclusive CPUs, and 4 are free")
        pods.remove("big")

        service.stop()
        add_pod("late", "1")
        late = pods.pid_of("late")
        self.assert_answer(late, "pinned", "no", "started-while-away", "the service is not running")
        service.start()
        self.assert_answer(late, "pinned", "yes", "placed-late")


class Cgroups(ExplainTest):
    def test_a_pods_cpuset_that_lacks_what_the_static_policy_hands_out(self):
        kubelet.configure(STATIC)
        self.start_kubernetes()
        if V2:
            systemctl("set-property", "--runtime", "kubepods.slice", "AllowedCPUs=1-7")
            self.assertEqual(faults("pods-cpuset-narrowed"), [])
            systemctl("set-property", "--runtime", "kubepods.slice", "AllowedCPUs=6-7")
        else:
            for file in sorted(PODS.folder("cpuset").rglob("cpuset.cpus"), key=lambda path: -len(path.parts)):
                file.write_text("6-7")
        add_pod("dpdk", "1")
        if V2:
            self.assertEqual(pods.first_cpus("dpdk"), "6-7")
            self.assert_answer("dpdk", "pinned", "no", "cpuset-narrowed")
        else:
            wait_for("the refusal", lambda: re.search("cpuset.cpus.*permission denied", kubelet.log()), timeout=120,
                     interval=2)
        self.assert_mended_by_its_fix("pods-cpuset-narrowed")
        pods.pid_of("dpdk")
        self.assert_answer("dpdk", "pinned", "yes", "static-policy")

    def test_containers_of_a_runtime_with_the_other_driver(self):
        if not SYSTEMD_DRIVER:
            self.skipTest("with the other pair of drivers no container starts")
        kubelet.configure({})
        self.addCleanup(containerd.stop)
        containerd.start()
        right = containerd.CONFIG.read_text()
        write_file(containerd.CONFIG, right.replace("SystemdCgroup = true", "SystemdCgroup = false"))
        systemctl("restart", "containerd")
        write_file(containerd.CONFIG, right)
        self.addCleanup(kubelet.stop)
        kubelet.restart()
        add_pod("web", "200m")
        self.addCleanup(wait_for, "the pod to end", lambda: not faults("driver-mismatch"), timeout=120, interval=2)
        self.addCleanup(pods.remove, "web")
        [finding] = self.wait_for_fault("driver-mismatch")
        self.assertRegex(finding["evidence"][0], "web-node runs in .*:cri-containerd:")


class RuntimeSettings(ExplainTest):
    RUNC = f'[{CRI}.containerd.runtimes.runc]\nruntime_type = "io.containerd.runc.v2"\n'
    SETTINGS = (
        RUNC,
        f"[{CRI}]\nsystemd_cgroup = true\n{RUNC}",
        f"[{CRI}]\nsystemd_cgroup = false\n{RUNC}",
        f"[{CRI}.containerd]\nno_pivot = true\n{RUNC}",
        f'{RUNC}runtime_root = "/run/runc"\n',
        f'disabled_plugins = ["cri"]\n{RUNC}',
        f'disabled_plugins = ["io.containerd.grpc.v1.cri"]\n{RUNC}',
        f'[{CRI}.containerd]\ndefault_runtime_name = "nvidia"\n{RUNC}',
        RUNC.replace("runtimes.runc", "runtimes.nvidia"),
        f"[plugins.linux]\nshim_debug = true\n{RUNC}",
        f'disabled_plugins = ["aufs"]\n{RUNC}',
        f'imports = ["/etc/containerd/absent.toml"]\n{RUNC}',
        RUNC + RUNC,
        f"root = unquoted\n{RUNC}",
        f"{RUNC}[{CRI}.containerd.runtimes.nvidia.options]\nSystemdCgroup = true\n",
        f'[{CRI}.registry]\nconfig_path = "/etc/containerd/certs.d"\n[{CRI}.registry.mirrors]\n{RUNC}',
        f'[{CRI}.registry]\nconfig_path = "/etc/containerd/certs.d"\n[{CRI}.registry.mirrors."example.test"]\n'
        f'endpoint = ["http://localhost:1"]\n{RUNC}')

    def setUp(self):
        super().setUp()
        kubelet.configure({})
        # The guest's packages were unpacked, so dpkg knows none of them.
        if PACKAGES.exists():
            self.addCleanup(PACKAGES.write_text, PACKAGES.read_text())
        else:
            self.addCleanup(shutil.rmtree, PACKAGES.parent)
        self.version = re.search(r"\d+\.\d+\.\d+", run("containerd", "--version").stdout)[0]
        write_file(PACKAGES, f"Package: containerd\nStatus: install ok installed\nVersion: {self.version}\n")
        self.addCleanup(containerd.stop)
        containerd.start()

    def test_doctor_refuses_just_the_files_with_which_containerd_serves_no_kubelet(self):
        for text in self.SETTINGS:
            with self.subTest(text):
                write_file(containerd.CONFIG, "version = 2\n" + text)
                systemctl("reset-failed", "containerd")
                is_up = run("systemctl", "restart", "containerd", expect=None).returncode == 0
                plugins = run("ctr", "plugins", "ls").stdout if is_up else ""
                loads = bool(re.search(r"io.containerd.grpc.v1 +cri .* ok", plugins))
                self.assertEqual(not [one for one in faults() if one["id"] == "runtime-will-not-start"], loads)

    def test_only_containerd_2_knows_the_type_of_runc(self):
        text = containerd.CONFIG.read_text()
        write_file(containerd.CONFIG, text.replace('runtime_type = "io.containerd.runc.v2"', ""))
        systemctl("restart", "containerd")
        self.addCleanup(kubelet.stop)
        kubelet.restart()
        self.addCleanup(pods.remove_all)
        add_pod("web", "200m")
        wait_for("the pod to start or fail", lambda: pods.logs("web") or "CreatePodSandbox" in kubelet.log(),
                 timeout=120, interval=2)
        is_refused = bool([one for one in faults() if one["id"] == "runtime-handler-broken"])
        self.assertEqual((is_refused, not pods.logs("web")), (self.version.startswith("1."),) * 2)
