"""`doctor` and a real kubelet agree: what the one refuses, the other refuses, and on all else the kubelet starts."""
import re
import shutil
import socket
from pathlib import Path

from node import containerd, coreward, kubelet
from node.case import NodeTest
from node.commands import run, systemctl, write_file

CHECK = "kubelet-will-not-start"
STATIC = {"cpuManagerPolicy": "static", "reservedSystemCPUs": "0"}
ALIGNED = {"topologyManagerPolicy": "best-effort"}
CPU_OPTIONS = ("align-by-socket", "distribute-cpus-across-cores", "distribute-cpus-across-numa", "full-pcpus-only",
               "prefer-align-cpus-by-uncorecache", "strict-cpu-reservation")
TOPOLOGY_OPTIONS = {"max-allowable-numa-nodes": "12", "prefer-closest-numa-nodes": "true"}


def gates(**values):
    return {"featureGates": values}


def cpu_option(name, value="true"):
    return STATIC | {"cpuManagerPolicyOptions": {name: value}}


def soft(threshold, period="1m", signal="memory.available"):
    return {"evictionSoft": {signal: threshold}, "evictionSoftGracePeriod": {signal: period}}


# Each is the settings of the file, or the flags, or both.
REFUSED = [
    "--container-runtime=remote", "--max-pod=10", "--no-such-flag", "--feature-gates=NoSuchGate=true",
    "--feature-gates=MemoryQoS=yes", "--feature-gates=MemoryQoS", "--fail-swap-on=no", "--max-pods=many",
    "--node-labels=node-role.kubernetes.io/worker=", "--eviction-soft=memory.available<1Gi",
    "--node-labels=team=a/b", "--cloud-provider=aws", "--rotate-certificates=yes",
    {"clusterDNS": "192.0.2.2"}, {"podPidsLimit": "100"}, {"cpuCFSQuota": "false"}, {"fileCheckFrequency": 20},
    {"apiVersion": "kubelet.config.k8s.io/v1"},
    gates(DynamicKubeletConfig=False), gates(memoryQoS=True),
    cpu_option("full-pcups-only"), cpu_option("full-pcpus-only", "yes"), cpu_option("align-by-socket", "false"),
    cpu_option("align-by-socket") | gates(CPUManagerPolicyAlphaOptions=True)
    | {"topologyManagerPolicy": "single-numa-node"},
    {"cpuManagerPolicyOptions": {"full-pcpus-only": "true"}}, {"cpuManagerPolicy": "static"},
    {"cpuManagerPolicy": "Static"}, {"topologyManagerPolicy": "single-numa"}, {"topologyManagerScope": "node"},
    ALIGNED | {"topologyManagerPolicyOptions": {"prefer-close-nodes": "true"}},
    ALIGNED | {"topologyManagerPolicyOptions": {"max-allowable-numa-nodes": "4"}},
    ALIGNED | {"topologyManagerPolicyOptions": {"max-allowable-numa-nodes": 12}},
    {"evictionSoft": {"memory.available": "100Mi"}}, soft("100MB"), soft("120%"), soft("0"), soft("5%", "-1m"),
    soft("5%", "90"), soft("5%", signal="memory.free"), {"evictionHard": {"nodefs.inodesfree": "5%"}},
    {"evictionMinimumReclaim": {"memory.available": "0%"}}, {"evictionMinimumReclaim": {"nodefs.available": "-1Gi"}},
    {"memorySwap": {"swapBehavior": "limitedSwap"}},
    {"enforceNodeAllocatable": ["pods", "kube-reserved"]}, STATIC | {"systemReservedCgroup": "/system.slice"},
    {"systemCgroups": "/system.slice"}, {"kubeReserved": {"memory": "100Gi"}},
    {"imageGCHighThresholdPercent": 80}, {"imageGCLowThresholdPercent": -1}, {"imageMaximumGCAge": "7d"},
    {"imageMaximumGCAge": "1m"} | gates(ImageMaximumGCAge=True),
    {"maxParallelImagePulls": 2, "serializeImagePulls": True}, {"maxPods": "110"}, {"maxPods": -1}, {"port": 70000},
    {"containerLogMaxFiles": 1}, {"containerLogMaxSize": "10MB"}, {"hairpinMode": "veth"}, {"failSwapOn": "false"},
    {"shutdownGracePeriod": 30}, {"shutdownGracePeriod": "10s", "shutdownGracePeriodCriticalPods": "20s"},
    {"shutdownGracePeriod": "30s"} | gates(GracefulNodeShutdown=False), {"runtimeRequestTimeout": 0},
    {"cpuCFSQuotaPeriod": "2s"} | gates(CustomCPUCFSQuotaPeriod=True),
    {"serverTLSBootstrap": True} | gates(RotateKubeletServerCertificate=False),
]
ACCEPTED = [
    ({"evictionSoft": {"memory.available": "100Mi", "nodefs.available": "0%", "containerfs.available": "1.5%"},
      "evictionSoftGracePeriod": {"memory.available": "1m30s", "containerfs.available": "0", "pid.available": "1h"},
      "evictionMinimumReclaim": {"memory.available": "0Mi", "nodefs.available": "1%"},
      "topologyManagerPolicyOptions": {"unread-under-the-policy-none": "x"}, "memorySwap": {},
      "imageGCHighThresholdPercent": 100, "imageGCLowThresholdPercent": 0, "imageMaximumGCAge": "0s",
      "maxParallelImagePulls": 5, "containerLogMaxFiles": 2, "containerLogMaxSize": "50M", "hairpinMode": "none",
      "shutdownGracePeriod": "0s", "cpuCFSQuotaPeriod": "100ms", "nodeStatusMaxImages": -1, "eventRecordQPS": 0,
      "podPidsLimit": -1, "evictionMaxPodGracePeriod": -1, "clusterDNS": ["192.0.2.2"], "cpuCFSQuota": False},
     "--node-labels=node.kubernetes.io/a=b,topology.kubernetes.io/zone=c,example.com/d=e,f --oom-score-adj -999 "
     "--fail_swap_on=0 --feature-gates= -v=1"),
    (cpu_option("align-by-socket") | ALIGNED | gates(AllAlpha=False, CPUManagerPolicyAlphaOptions=False)
     | {"topologyManagerPolicyOptions": {"prefer-closest-numa-nodes": "T"}, "imageGCHighThresholdPercent": 50,
        "cpuCFSQuotaPeriod": "1s", "imageMaximumGCAge": "168h", "memorySwap": {"swapBehavior": "LimitedSwap"}},
     "--image-gc-low-threshold=40 --feature-gates=CPUManagerPolicyAlphaOptions=true,CustomCPUCFSQuotaPeriod=true "
     "--feature-gates ImageMaximumGCAge=true,NodeSwap=true"),
]
BY_RELEASE = [
    *(cpu_option(name) | more for name in CPU_OPTIONS for more in ({}, gates(CPUManagerPolicyBetaOptions=False))),
    *(cpu_option(name) | gates(CPUManagerPolicyAlphaOptions=True) for name in CPU_OPTIONS[1::3]),
    *(ALIGNED | {"topologyManagerPolicyOptions": {name: value}} | more for name, value in TOPOLOGY_OPTIONS.items()
      for more in ({}, gates(TopologyManagerPolicyBetaOptions=False))),
    cpu_option("full-pcpus-only") | gates(CPUManagerPolicyOptions=False),
    {"topologyManagerPolicyOptions": {"prefer-closest-numa-nodes": "true"}} | gates(TopologyManagerPolicyOptions=False),
    {"memorySwap": {"swapBehavior": "LimitedSwap"}},
    *({"memorySwap": {"swapBehavior": behavior}} | gates(NodeSwap=True) for behavior in ("NoSwap", "UnlimitedSwap")),
    {"imageMaximumGCAge": "24h"}, {"cpuCFSQuotaPeriod": "10ms"}, {"enableSystemLogQuery": True},
    {"cgroupsPerQOS": False, "enforceNodeAllocatable": ["none"]},
    {"enforceNodeAllocatable": ["system-reserved-compressible"], "systemReservedCgroup": "/system.slice",
     "systemReserved": {"cpu": "100m"}},
    f"--config-dir={kubelet.DROP_INS}",
]


def names_in(table):
    """The first column of one of the program's tables, whose source file is given to the guest."""
    return set(re.findall(r'(?m)^ +\{"([\w-]+)"', Path(table).read_text()))


def complaint(*flags):
    """It reads its flags and their gates before its file, so a file that is missing ends each run early."""
    return run("kubelet", "--config=/missing", *flags, expect=1).stderr


class RulesTest(NodeTest):
    def setUp(self):
        super().setUp()
        self.addCleanup(containerd.stop)
        containerd.start()
        self.addCleanup(systemctl, "reset-failed")
        self.addCleanup(kubelet.stop)
        self.addCleanup(shutil.rmtree, kubelet.DROP_INS, ignore_errors=True)
        kubelet.DROP_INS.mkdir(exist_ok=True)

    def refusals(self, settings, flags=""):
        kubelet.stop()
        kubelet.CPU_STATE.unlink(missing_ok=True)
        kubelet.configure(settings)
        write_file(kubelet.FLAGS, f"KUBELET_EXTRA_ARGS={flags}\n")
        report = coreward.report("doctor", expect=None)
        found = [one for one in report["findings"] if one["id"] in (CHECK, "configuration-broken")]
        if not found:
            self.assertEqual(report["checks"][CHECK], "passed", report["findings"])
        return found

    def assert_agree(self, trial, starts=None):
        settings, flags = trial if isinstance(trial, tuple) else ({}, trial) if isinstance(trial, str) else (trial, "")
        found = self.refusals(settings, flags)
        systemctl("reset-failed")
        try:
            kubelet.restart()
            failure = None
        except AssertionError as error:
            failure = str(error)[-600:]
        self.assertEqual(bool(found), bool(failure), failure or found)
        if starts is not None:
            self.assertEqual(not failure, starts, failure)
        return found


class Settings(RulesTest):
    def assert_all_agree(self, trials, starts=None):
        for trial in trials:
            with self.subTest(trial=trial):
                self.assert_agree(trial, starts)

    def test_what_every_release_refuses(self):
        self.assert_all_agree(REFUSED, starts=False)

    def test_what_every_release_accepts(self):
        self.assert_all_agree(ACCEPTED, starts=True)

    def test_what_depends_on_the_release(self):
        self.assert_all_agree(BY_RELEASE)

    def test_the_version_is_read_from_the_program(self):
        [finding] = self.refusals({}, "--network-plugin=cni")
        version = re.search(r"v(1\.\d+)\.", run("kubelet", "--version").stdout)[1]
        self.assertEqual(finding["evidence"], [f"the kubelet's version is {version}"])


class Tables(RulesTest):
    def refused_names(self, settings, flags=""):
        messages = [one["message"] for one in self.refusals(settings, flags)]
        return {kind: {re.search(r"(?:featureGates\.| )([\w-]+): (?:since|before|the kubelet)", message)[1]
                       for message in messages if kind in message} for kind in ("no such", "locked")}

    def test_the_flags(self):
        listed = set(re.findall(r"(?m)^ +(?:-\w, )?(--[\w-]+)", run("kubelet", "--help").stdout))
        flags = names_in("flag_table.cpp") | listed
        # Its help leaves out a few that are deprecated.
        unknown = {flag for flag in flags - listed if f"unknown flag: {flag}" in complaint(f"{flag}=1")}
        given = " ".join(f"{flag}=" for flag in sorted(flags - {"--config", "--reserved-memory"}))
        self.assertEqual(self.refused_names({}, given)["no such"], unknown)

    def test_the_gates(self):
        self.assert_agree({}, starts=True)
        with socket.create_connection(("127.0.0.1", 10255), timeout=60) as connection:
            connection.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
            with connection.makefile() as reply:
                rows = re.findall(r'kubernetes_feature_enabled\{name="(\w+)".*\} (\d)', reply.read())
        changed = {name: value == "0" for name, value in rows}
        unknown = names_in("gate_table.cpp") - set(changed)
        ours = self.refused_names(gates(**changed, **dict.fromkeys(unknown, True)))
        locked = set()
        # An older kubelet names only the first that is locked.
        while named := re.findall(r"cannot set feature gate (\w+)", complaint("--feature-gates=" + ",".join(
                f"{name}={value}" for name, value in changed.items() if name not in locked))):
            locked.update(named)
        self.assertEqual(ours, {"no such": unknown, "locked": locked})


class Host(RulesTest):
    def assert_fix_mends(self, settings):
        [finding] = self.assert_agree(settings, starts=False)
        run("bash", "-c", finding["fix"], expect=None)
        self.assert_agree(settings, starts=True)

    def test_swap(self):
        swap = Path("/swapfile")
        self.addCleanup(swap.unlink)
        self.addCleanup(run, "swapoff", "-a")
        swap.write_bytes(bytes(8 << 20))
        swap.chmod(0o600)
        run("mkswap", str(swap))
        run("swapon", str(swap))
        self.assert_agree({"failSwapOn": False}, starts=True)
        self.assert_fix_mends({})

    def test_each_protected_sysctl(self):
        self.addCleanup(Path("/etc/sysctl.d/zz-kubelet.conf").unlink, missing_ok=True)
        self.assert_agree({}, starts=True)
        for name, value in {"vm.overcommit_memory": 0, "vm.panic_on_oom": 1, "kernel.panic": 11,
                            "kernel.panic_on_oops": 0, "kernel.keys.root_maxkeys": 1000001,
                            "kernel.keys.root_maxbytes": 25000001}.items():
            with self.subTest(name=name):
                run("sysctl", "-w", f"{name}={value}")
                self.assert_fix_mends({"protectKernelDefaults": True})


class NineNumaNodes(RulesTest):
    def test_only_a_topology_policy_has_the_limit(self):
        self.assert_agree({}, starts=True)
        [finding] = self.assert_agree(ALIGNED, starts=False)
        self.assertIn("9 NUMA nodes", finding["message"])
        for most in ("8", "9"):
            self.assert_agree(ALIGNED | {"topologyManagerPolicyOptions": {"max-allowable-numa-nodes": most}},
                              starts=most == "9" and not kubelet.is_oldest())
