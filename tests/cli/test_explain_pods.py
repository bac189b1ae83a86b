"""Why a container is or is not pinned, quiet and tuned."""
import json

from capture import KUBELET, TOML
from running_node import CPU_STATE, RunningNode, weight
from test_simulate import pod as manifest

ANNOTATIONS = "/run/coreward/annotations.json"
QUIET = 'quiet.enable = true\nquiet.tuning_namespaces = ["default"]'
EXACT = {"cpu": "2", "memory": "1Gi"}
NO_LIMITS = {"cpu.max": "max 100000", "memory.max": "max"}


class AnswerTest(RunningNode):
    def answers(self, subject, container="app"):
        return {one["question"]: one for one in self.report("explain", subject)["answers"]
                if one["container"] == container}

    def assert_answer(self, subject, question, answer, reason, *parts, container="app"):
        """A snapshot has to agree, and to leave the environment out."""
        found = self.answers(subject, container)
        one = found[question]
        self.assertEqual((one["answer"], one["reason"]), (answer, reason), one)
        for part in parts:
            self.assertIn(part, f"{one['why']} {one['remedy']}")
        node = self.root
        self.assertNotIn("hunter2", self.switch_to_snapshot())
        self.assertEqual(self.answers(subject, container), found)
        self.root = node

    def static_pod(self, name, *containers, **metadata):
        pod = manifest(name, *containers, **metadata)
        pod["spec"]["containers"][0]["env"] = [{"name": "PASSWORD", "value": "hunter2"}]
        self.write(f"/etc/kubernetes/manifests/{name}.json", json.dumps(pod))

    def bundle(self, shares, annotations=None):
        """Of the container that was made last."""
        self.write(f"/run/containerd/io.containerd.runtime.v2.task/k8s.io/{self.next_pid:064}/config.json",
                   json.dumps({"process": {"env": ["PASSWORD=hunter2"]}, "annotations": annotations or {},
                               "linux": {"resources": {"cpu": {"shares": shares}}}}))

    def allocate(self, uid, entry):
        self.write("/var/lib/kubelet/allocated_pods_state",
                   json.dumps({"data": json.dumps({"entries": {uid: entry}}), "checksum": 1}))


class UnderTheStaticPolicy(AnswerTest):
    def setUp(self):
        super().setUp()
        self.use_static_policy("0-5", {"uid-a": {"app": "6-7"}})
        self.pinned = self.pod("a", 2000, {"app": "6-7"})

    def burstable(self, **files):
        cgroups = self.pod("db", 2000, {"app": "0-5"}, guaranteed=False)
        limits = {"cpu.max": "200000 100000", "memory.max": 1 << 30}
        for name, cgroup in cgroups.items():
            self.cgroup(cgroup, limits | files.get(name or "pod", {}))

    def test_the_answer_comes_first_by_any_name_of_the_container(self):
        self.interrupt(31, "eth0", "0-7", fired_on=6)
        for name in ("a", "default/a/app", "a/app", "1001", f"containerd://{1001:064}", f"{1001:064}"[:-1]):
            self.assertRegex(self.coreward("explain", name).stdout,
                             "^default/a/app is pinned: the kubelet's static policy gave it CPU 6-7.\n"
                             "default/a/app is not quiet: quiet CPUs are off.*\n  Fix: set quiet.enable = true")
        self.assertIn("it has: app", self.coreward("explain", "a/web", expect=2).stderr)
        self.pod("b", 100, {"app": "0-5"})
        self.assertIn("fits default/a/app", self.coreward("explain", "pod:0000", expect=2).stderr)

    def test_without_a_policy_that_is_the_reason_and_the_pods_own_fault_follows(self):
        self.kubelet()
        self.write(CPU_STATE, '{"policyName":"none","defaultCpuSet":""}')
        self.burstable(app={"memory.max": "max"})
        self.assert_answer("db", "pinned", "no", "no-cpu-policy", "migrate", "Burstable", "app has no memory limit")
        self.kubelet(cpuManagerPolicy="static", reservedSystemCPUs="0-1")
        self.cgroup(self.pod("b", 1000, {"app": "0-7"})["app"], {"cpu.max": "100000 100000"})
        self.assert_answer("b", "pinned", "no", "static-policy-not-in-force")

    def test_the_cgroups_show_a_missing_limit(self):
        self.burstable(app={"cpu.max": "max 100000"})
        self.assert_answer("db", "pinned", "no", "not-guaranteed", "Burstable", "container app has no CPU limit")
        self.kubelet(cpuManagerPolicy="static", reservedSystemCPUs="0-1", cpuCFSQuota=False)
        self.assert_answer("db", "pinned", "no", "not-guaranteed", "does not show which container")

    def test_an_init_container_leaves_its_log_and_its_mark_on_the_pods_limits(self):
        self.burstable(pod={"cpu.max": "max 100000", "memory.max": "max"})
        self.write("/var/log/pods/default_db_uid-db/setup/0.log", "")
        self.assert_answer("db", "pinned", "no", "not-guaranteed", "container setup, which does not run",
                           "no CPU limit and no memory limit")
        self.allocate("uid-db", {"ContainerResources": {"app": {"limits": EXACT, "requests": EXACT}}})
        self.assert_answer("db", "pinned", "no", "not-guaranteed", "init container setup has no CPU limit")

    def test_a_request_below_its_limit_by_each_source(self):
        self.burstable(pod={"cpu.weight": weight(1000)})
        self.assert_answer("db", "pinned", "no", "not-guaranteed", "container app requests less CPU than its limit")
        self.write(f"/proc/{self.next_pid}/oom_score_adj", 990)
        self.assert_answer("db", "pinned", "no", "not-guaranteed", "less memory than its limit of 1Gi")
        self.bundle(512)
        self.assert_answer("db", "pinned", "no", "not-guaranteed", "requests 500m of CPU, with a limit of 2000m")
        self.allocate("uid-db", {"ContainerResources": {
            "app": {"limits": EXACT, "requests": EXACT},
            "proxy": {"limits": EXACT, "requests": EXACT | {"memory": "64Mi"}}}})
        self.assert_answer("db", "pinned", "no", "not-guaranteed", "container proxy requests 64Mi of memory")

    def test_a_guaranteed_pod_that_shares(self):
        app = self.pod("b", 1500, {"app": "0-5"})["app"]
        self.assert_answer("b", "pinned", "no", "unknown")
        self.cgroup(app, {"cpu.max": "150000 100000"})
        self.assert_answer("b", "pinned", "no", "fractional-request", "1500m", "such as 2")
        self.assert_answer("b", "quiet", "no", "not-pinned")
        self.cgroup(app, {"cpu.max": "200000 100000"})
        self.assert_answer("b", "pinned", "no", "started-before-policy", "recreate the pod")
        self.allocate("uid-b", {"ContainerResources": {"app": {}}})
        self.assert_answer("b", "pinned", "no", "pod-level-resources")

    def test_what_cannot_be_read_is_unknown(self):
        self.cgroup(self.pod("b", 2000, {"app": "0-5"})["app"], {"cpu.max": "200000 100000"})
        (self.root / CPU_STATE[1:]).unlink()
        self.assert_answer("b", "pinned", None, "unknown", "cpu_manager_state")
        self.assert_answer("b", "quiet", None, "unknown")

    def test_a_container_that_is_not_on_its_cpus(self):
        self.cgroup(self.pinned["app"], {"cpuset.cpus.effective": "2-5"})
        self.assert_answer("a", "pinned", "no", "cpuset-narrowed", "6-7", "2-5")
        self.cgroup(self.pinned["app"], {"cpuset.cpus": "2-5"})
        self.assert_answer("a", "pinned", "no", "cpuset-overwritten")

    def test_the_checkpoint_has_cpus_for_it_that_it_cannot_use(self):
        self.cgroup(self.pinned["app"], {"cpuset.cpus": "", "cpu.max": "200000 100000"})
        self.assert_answer("a", "pinned", "no", "cpuset-missing", "6-7")
        self.cgroup(self.pinned["app"], {"cpuset.cpus": "6-7", "cpuset.cpus.effective": "6"})
        self.write("/sys/devices/system/cpu/online", "0-6")
        self.assert_answer("a", "pinned", "partly", "cpu-offline", "CPU 7 is offline")

    def test_without_a_name_its_entry_in_the_checkpoint_is_unknown(self):
        (self.root / f"var/log/containers/a_default_app-{1001:064}.log").unlink()
        self.cgroup(self.pinned["app"], {"cpuset.cpus": "0-7", "cpu.max": "200000 100000"})
        self.assert_answer("a", "pinned", None, "unknown", "given CPU 6-7", container="0" * 12)

    def test_the_kubelets_flags_count(self):
        self.write("/etc/systemd/system/kubelet.service", f"[Service]\nExecStart=/usr/bin/kubelet --config={KUBELET} "
                                                          "--cpu-cfs-quota=false --pod-manifest-path=/etc/kubelet.d")
        self.burstable(app={"cpu.max": "max 100000"})
        self.assert_answer("db", "pinned", "no", "not-guaranteed", "does not show which container")
        self.write("/etc/kubelet.d/big.json", json.dumps(manifest("big", "app=5")))
        self.assert_answer("big", "pinned", "no", "pool-used-up")

    def test_an_ephemeral_container_is_blamed_for_nothing(self):
        cgroups = self.pod("db", 1000, {"a-shell": "0-5", "app": "0-5"}, guaranteed=False)
        for name, cgroup in cgroups.items():
            self.cgroup(cgroup, NO_LIMITS if name == "a-shell" else {"cpu.max": "200000 100000", "memory.max": 1 << 30})
        self.write("/var/log/pods/default_db_uid-db/debugger-ended/0.log", "")
        self.assert_answer("db", "pinned", "no", "not-guaranteed", "since container app requests less CPU")
        self.assert_answer("db", "pinned", "no", "ephemeral-container", container="a-shell")
        self.cgroup(self.pod("a", 2000, {"shell": "0-5"})["shell"], NO_LIMITS)
        self.assert_answer("a", "pinned", "no", "ephemeral-container", container="shell")

    def test_a_container_between_two_crashes(self):
        self.pod("a", 2000, {"proxy": "0-5"})
        self.cgroup(self.pinned["app"], {"cgroup.procs": ""})
        self.assert_answer("default/a/app", "pinned", "no", "not-running", "keeps CPU 6-7")

    def test_a_pod_in_the_tree_of_the_earlier_driver(self):
        self.write("/var/log/pods/default_old_77/app/0.log", "")
        self.write(f"/var/log/containers/old_default_app-{'ab' * 32}.log", "")
        self.cgroup(f"/kubepods/burstable/pod77/{'ab' * 32}", {"cgroup.procs": 9})
        self.assert_answer("old", "pinned", "no", "outside-pods-cgroup", "/kubepods/burstable/pod77")

    def test_with_quiet_cpus_off_it_looks_at_what_may_run_there(self):
        self.interrupt(31, "eth0", "6", fired_on=6)
        self.assert_answer("a", "quiet", "no", "quiet-off", "IRQ 31 (eth0)")
        self.write("/proc/irq/31/smp_affinity_list", "0-1")
        self.assert_answer("a", "quiet", "partly", "other-processes")
        for pid, name in ((1, "systemd"), (500, "containerd"), (600, "kubelet")):
            self.process(pid, name, f"/system.slice/{name}.service", "0-1")
        self.assert_answer("a", "quiet", None, "unknown", "cpumask")
        self.write("/sys/devices/virtual/workqueue/cpumask", "ff")
        self.assert_answer("a", "quiet", "no", "quiet-off", "workqueues")
        self.write("/sys/devices/virtual/workqueue/cpumask", "03")
        self.assert_answer("a", "quiet", "yes", "quiet")

    def test_only_drift_on_its_own_cpus_counts(self):
        self.use_static_policy("0-3", {"uid-a": {"app": "6-7"}, "uid-b": {"app": "4-5"}})
        self.pod("b", 2000, {"app": "4-5"})
        self.write(TOML, "quiet.enable = true")
        self.interrupt(31, "eth0", "4", fired_on=4)
        self.assert_answer("b", "quiet", "no", "not-applied", "IRQ 31 (eth0)")
        self.assert_answer("a", "quiet", "partly", "other-processes")
        self.assertNotIn("tuned", self.answers("a"))

    def test_a_pod_that_was_rejected_or_runs_elsewhere(self):
        self.assertIn("4 CPUs left", self.coreward("explain", "big", expect=2).stderr)
        self.static_pod("big", "app=5")
        self.assert_answer("default/big-node1", "pinned", "no", "pool-used-up", "needs 5", "at most 4")
        self.static_pod("big", "app=3")
        self.assert_answer("big", "pinned", "no", "not-running")
        self.kubelet(cpuManagerPolicy="static", reservedSystemCPUs="0-1",
                     cpuManagerPolicyOptions={"full-pcpus-only": "true"})
        self.assert_answer("big", "pinned", "no", "refused", "SMTAlignmentError")
        self.write("/var/log/pods/default_web_77/app/0.log", "")
        self.cgroup("/system.slice/kubepods-pod77.slice:cri-containerd:1", {"cgroup.procs": 9})
        self.assert_answer("web", "pinned", "no", "outside-pods-cgroup", container=None)

    def test_a_static_pods_annotations(self):
        for annotations, settings, reason, part in (
                ({"cpu-load-balance.crio.io": "disable"}, QUIET, "misspelt-annotation", "cpu-load-balancing.crio.io"),
                ({"crio.io/cpu-c-states": "hunter2"}, QUIET, "misspelt-annotation", "write cpu-c-states.crio.io"),
                ({"cpu-c-states.crio.io": "disabled"}, QUIET, "misspelt-annotation", '"disabled" is not "disable"'),
                ({"cpu-c-states.crio.io/ap": "disable"}, QUIET, "misspelt-annotation", "names no container"),
                ({"cpu-c-states.crio.io": "disable"}, "quiet.enable = true", "annotation-not-allowed", "namespaces"),
                ({"cpu-c-states.crio.io": "disable"}, QUIET, "annotation-not-received", "service is not running")):
            with self.subTest(annotations):
                self.write(TOML, settings)
                self.static_pod("a", "app=2", annotations=annotations)
                self.assert_answer("a", "tuned", "no", reason, part)

    def test_crio_drops_what_it_does_not_allow(self):
        app = self.root / f"sys/fs/cgroup{self.pinned['app']}"
        app.rename(str(app).replace("cri-containerd-", "crio-"))
        self.write(TOML, QUIET)
        self.write("/run/nri/nri.sock", "")
        self.process(50, "coreward", "/system.slice/coreward.service")
        self.assert_answer("a", "tuned", "no", "annotation-dropped", "allows none")
        self.write("/etc/crio/crio.conf",
                   '[crio.runtime.runtimes.fast]\nallowed_annotations = ["cpu-c-states.crio.io"]')
        self.assertNotIn("tuned", self.answers("a"))
        self.static_pod("a", "app=2", annotations={"cpu-freq-governor.crio.io": "performance"})
        self.assert_answer("a", "tuned", "no", "annotation-dropped", "cpu-freq-governor", "allowed_annotations")

    def test_what_keeps_a_pinned_container_from_being_quiet(self):
        self.write(TOML, "quiet.enable = true")
        self.interrupt(31, "eth0", "0-7", fired_on=6)
        self.assert_answer("a", "quiet", "no", "not-applied", "coreward apply")
        self.write(TOML, 'quiet.enable = true\nquiet.keep_interrupts = ["eth*"]')
        self.assert_answer("a", "quiet", "partly", "not-moved", "IRQ 31")
        self.write(TOML, 'quiet.enable = true\nquiet.move = ["workqueues"]')
        self.assert_answer("a", "quiet", "partly", "not-moved", "leaves out interrupts")
        self.write(TOML, "quiet.enable = true")
        self.write("/proc/irq/31/smp_affinity_list", "0-1")
        self.assert_answer("a", "quiet", "partly", "other-processes", "3 in all", "systemd (1)")
        for pid, name in ((1, "systemd"), (500, "containerd"), (600, "kubelet")):
            self.process(pid, name, f"/system.slice/{name}.service", "0-1")
        self.assert_answer("a", "quiet", "yes", "quiet")
        self.write("/proc/cmdline", "tuned.non_isolcpus=3")
        self.assert_answer("a", "quiet", "partly", "left-to-neighbour", "TuneD")


class UnderPlacement(AnswerTest):
    def test_placed_or_not(self):
        self.use_placement({"a": "2-3"})
        self.assert_answer("a", "pinned", "yes", "placement", "CPU 2-3")
        self.cgroup(self.pod("b", 1000, {"app": "0-7"})["app"], {"cpu.max": "100000 100000"})
        self.assert_answer("b", "pinned", "no", "started-while-away", "systemctl restart coreward")
        self.write(TOML, 'pods.placement = true\npods.infra_namespaces = ["default"]')
        self.assert_answer("b", "pinned", "no", "infrastructure-pod")

    def test_one_that_was_placed_only_after_its_start(self):
        self.use_placement({"a": "2-3"}, placed_late=[f"{1001:064}"])
        self.assert_answer("a", "pinned", "yes", "placed-late", "restart it")

    def test_a_refused_container_has_no_cgroup(self):
        self.use_placement({"a": "2-7"}, refusals=[{
            "uid": "uid-b", "namespace": "default", "pod": "b", "container": "app", "reason": "InsufficientCPUs",
            "message": "it needs 2 exclusive CPUs, and 0 are free"}])
        self.assert_answer("default/b/app", "pinned", "no", "pool-used-up", "0 are free")

    def test_the_service_has_seen_a_misspelt_annotation(self):
        self.use_placement({"a": "2-3"}, QUIET)
        self.assertNotIn("tuned", self.answers("a"))
        self.write(ANNOTATIONS, '{"version": 1, "pods": {"uid-a": {"cpu-c-state.crio.io\\u001b": ""}}}')
        self.assert_answer("a", "tuned", "no", "misspelt-annotation", "write cpu-c-states.crio.io")
        self.assertNotIn("\x1b", self.coreward("explain", "a").stdout)
        self.write(ANNOTATIONS, "{")
        self.assertIsNone(self.answers("a")["tuned"]["answer"])


class Simulate(AnswerTest):
    def simulate(self, pod, *options):
        self.kubelet(reservedSystemCPUs="0-1")
        file = str(self.write("/pods.json", json.dumps(pod)))
        self.text = self.coreward("simulate", *options, file)
        return {one["name"]: one for one in self.report("simulate", *options, file)["pods"][0]["containers"]}

    def assert_reason(self, pod, reason, part, options=((), ("--as", "kubelet"))):
        for words in options:
            app = self.simulate(pod, *words)["app"]
            self.assertEqual(app["reason"], reason)
            self.assertIn(part, app["why"])
            self.assertIn(f"/app is not pinned: {app['why']}.\n  Fix: {app['remedy']}.", self.text.stdout)

    def test_each_reason_under_both_policies(self):
        self.assert_reason(manifest("p", "app=1500m"), "fractional-request", "1500m")
        self.assert_reason(manifest("p", "app=500m"), "fractional-request", "500m")
        pod = manifest("p", "sidecar:proxy=1", "app=2")
        pod["spec"]["initContainers"][0]["resources"]["requests"] = {"cpu": "100m"}
        self.assert_reason(pod, "not-guaranteed", "sidecar proxy requests 100m of CPU, with a limit of 1000m")
        pod = manifest("p", "app=2")
        pod["spec"]["resources"] = {"limits": EXACT}
        self.assert_reason(pod, "pod-level-resources", "static policy", [("--as", "kubelet")])
        self.assert_reason(manifest("p", "app=2", namespace="kube-system"), "infrastructure-pod", "reserved", [()])

    def test_it_says_when_placement_is_only_supposed(self):
        for settings, options, is_said in (("", (), True), ("", ("--as", "kubelet"), False),
                                           ("pods.placement = true", (), False)):
            self.write(TOML, settings)
            self.simulate(manifest("p", "app=2"), *options)
            self.assertEqual("Placement is off here" in self.text.stdout, is_said)

    def test_a_virtual_machine_has_no_containers_to_edit(self):
        machine = {"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachineInstance", "metadata": {"name": "vm"},
                   "spec": {"domain": {"resources": {"requests": EXACT}}}}
        self.assertIn("dedicatedCpuPlacement: true", self.simulate(machine)["compute"]["remedy"])

    def test_a_container_that_shares_on_purpose_gets_no_line(self):
        found = self.simulate(manifest("p", "app=2", "helper=100m"))
        self.assertEqual((found["app"]["reason"], found["helper"]["reason"]), (None, "fractional-request"))
        self.assertNotIn("not pinned", self.text.stdout)

    def test_annotations_that_would_have_no_effect(self):
        for annotations, part in (({"cpu-loadbalancing.crio.io": "disable"}, "write cpu-load-balancing.crio.io"),
                                  ({"cpu-load-balancing.crio.io": "off"}, 'is not "disable"'),
                                  ({"cpu-c-states.crio.io/app": "disable"}, "quiet.tuning_namespaces")):
            self.simulate(manifest("p", "app=2", annotations=annotations))
            self.assertIn(part, self.text.stderr)
        self.write(TOML, QUIET)
        self.simulate(manifest("p", "app=2", annotations={"cpu-c-states.crio.io": "disable",
                                                          "cpu-shared.crio.io": "enable"}))
        self.assertNotIn("tuning-refused", self.text.stderr)
