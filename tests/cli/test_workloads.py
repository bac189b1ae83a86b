"""`simulate` counts the pods that a cluster would run, and refuses those that a node would."""
import json

from capture import DEVICES, TOML, CaptureTest, device_checkpoint

POD = """\
apiVersion: v1
kind: Pod
metadata: {name: db}
spec:
  containers:
  - name: app
    resources: {limits: {cpu: 2, memory: 1Gi}}
"""
CHART = "---\n# Source: db/templates/pod.yaml\n" + POD
RELEASE = f"""\
Release "db" does not exist. Installing it now.
NAME: db
LAST DEPLOYED: Mon Jan  5 10:00:00 2026
STATUS: pending-install
USER-SUPPLIED VALUES:
{{}}

COMPUTED VALUES:
kind: Deployment
HOOKS:
{CHART.replace("name: db", "name: hook")}
MANIFEST:
{CHART}
NOTES:
1. Get the URL by running: export A=$(kubectl get pods -o jsonpath="{{.items[0]}}")
---
{POD.replace("name: db", "name: example")}
"""


def spec(cpu="100m", memory="16Mi", ports=(), **more):
    return {"containers": [{"name": "c", "ports": ports, "resources": {"limits": {"cpu": cpu, "memory": memory}}}],
            **more}


def thing(kind, name, version="v1", metadata=None, **fields):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}


def pod(name, metadata=None, **fields):
    return thing("Pod", name, metadata=metadata, spec=spec(**fields))


def workload(name, replicas, kind="Deployment", version="apps/v1", metadata=None, **fields):
    count = {} if replicas is None else {"replicas": replicas}
    template = {"metadata": {"labels": {"app": name}}, "spec": spec(**fields)}
    return thing(kind, name, version, metadata, spec={"template": template, **count})


def owned_by(kind, name):
    return {"ownerReferences": [{"kind": kind, "name": name, "controller": True}]}


class WorkloadTest(CaptureTest):
    def setUp(self):
        super().setUp()
        self.make_machine()
        self.write(TOML, 'cpus.reserved = "0"')

    def simulate(self, *documents, options=()):
        """Returns, for each pod, the reason of its refusal or else the millicores that it requests."""
        texts = (text if isinstance(text, str) else json.dumps(text) for text in documents)
        result = self.coreward("simulate", "-o", "json", str(self.write("/pods.yaml", "\n---\n".join(texts))), *options,
                               expect=None)
        self.assertIn(result.returncode, (0, 1), result.stderr)
        self.result = json.loads(result.stdout)
        self.said = "\n".join(warning["message"] for warning in self.result["warnings"])
        self.assertEqual(result.returncode, any(entry["error"] for entry in self.result["pods"]))
        return {entry["name"]: entry["error"].partition(":")[0] if entry["error"] else entry["request_milli"]
                for entry in self.result["pods"]}

    def refusal(self, text):
        return self.coreward("simulate", str(self.write("/pods.yaml", text)), expect=2).stderr


class WhatToolsPrint(WorkloadTest):
    def test_messages_are_passed_over_before_and_after_the_manifests(self):
        for message in ("Pulled: registry.example/db:1\nDigest: sha256:0f", "Saving 2 charts\nDeleting outdated charts",
                        "WARNING: Kubernetes configuration file is group-readable. This is insecure. Location: /a",
                        "Warning: apps.openshift.io/v1 DeploymentConfig is deprecated in v4.14+",
                        "coalesce.go:286: warning: cannot overwrite table with non table for a.b (map[])",
                        "W0105 10:00:00.000000   12 warnings.go:70] unknown field: a", 'level=WARN msg="a: b"',
                        "2026/01/05 10:00:00 well-defined vars that were never replaced: A"):
            for manifest in (CHART, POD, json.dumps(pod("db", cpu=2)) + "\n"):
                with self.subTest(message=message, manifest=manifest):
                    self.assertEqual(self.simulate(f"{message}\n{manifest}{message}"), {"db": 2000})
                    self.assertEqual(self.said, "")

    def test_a_release_gives_its_hooks_and_manifests_but_not_its_values_or_notes(self):
        for text in (RELEASE, RELEASE.replace("\n", "\r\n"), RELEASE + RELEASE):
            self.assertEqual((self.simulate(text), self.said), ({"hook": 2000, "db": 2000}, ""))
        self.assertIn("pods.yaml:30: limits.cpu", self.refusal("cpu: x".join(RELEASE.rsplit("cpu: 2", 2)[:2])
                                                               + ", memory: 1Gi}}"))

    def test_an_error_or_other_text_is_named(self):
        self.assertRegex(self.refusal(CHART + "Error: no such chart"), 'pods.yaml:10: .*failed: "no such chart"')
        self.assertRegex(self.refusal("Fetched: db\n" + CHART), 'pods.yaml:1: .*Fetched.*no Kubernetes object')

    def test_a_template_of_openshift_is_filled_in(self):
        template = thing("Template", "t", "template.openshift.io/v1",
                         objects=[workload("${NAME}-web", "${{COUNT}}", cpu="${CPU}")],
                         parameters=[{"name": "NAME", "value": "a"}, {"name": "COUNT", "value": "2"},
                                     {"name": "CPU", "value": "1"}])
        self.assertEqual((self.simulate(template), self.said), ({"a-web-0": 1000, "a-web-1": 1000}, ""))
        del template["parameters"][2]["value"]
        self.assertEqual(self.simulate(template), {})
        self.assertRegex(self.said, 'Deployment "a-web" is left out.*oc process')


class Counting(WorkloadTest):
    def test_a_controller_does_not_count_beside_its_own_pods(self):
        items = [pod("web-1-a", owned_by("ReplicaSet", "web-1")), workload("web", 1), workload("other", 1),
                 workload("web-1", 1, "ReplicaSet", metadata=owned_by("Deployment", "web"))]
        self.assertEqual(list(self.simulate({"kind": "List", "items": items})), ["web-1-a", "other"])
        self.assertEqual(list(self.simulate({"kind": "List", "items": items[1:]})), ["other", "web-1"])

    def test_a_job_that_has_failed_runs_no_pod(self):
        for status, pods in (("True", []), ("False", ["a"])):
            job = workload("a", None, "Job", "batch/v1")
            job["status"] = {"conditions": [{"type": "Failed", "status": status}]}
            self.assertEqual(list(self.simulate(job)), pods)

    def test_an_autoscaler_bounds_the_replicas_even_from_a_later_file(self):
        target = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}}
        for scaler in (thing("HorizontalPodAutoscaler", "a", spec={"minReplicas": 3, "maxReplicas": 5, **target}),
                       thing("ScaledObject", "a", "keda.sh/v1alpha1",
                             spec={"minReplicaCount": 3, "maxReplicaCount": 5, **target})):
            later = [str(self.write("/scaler.json", json.dumps(scaler)))]
            self.assertEqual([len(self.simulate(workload("web", count), options=later)) for count in (None, 0, 4, 9)],
                             [3, 0, 4, 5])

    def test_custom_workloads_of_known_kinds(self):
        one = {"template": {"spec": spec()}}
        two = one | {"replicas": 2}
        job = {"name": "w", "replicas": 2, "template": {"spec": one | {"parallelism": 2}}}
        for version, kind, fields, names in (
                ("argoproj.io/v1alpha1", "Rollout", two, "a-0 a-1"),
                ("batch.volcano.sh/v1alpha1", "Job", {"tasks": [two | {"name": "w"}, one]}, "a-w-0 a-w-1 a-1"),
                ("kubeflow.org/v1", "PyTorchJob", {"pytorchReplicaSpecs": {"Master": one, "Worker": two}},
                 "a-Master a-Worker-0 a-Worker-1"),
                ("ray.io/v1", "RayCluster", {"headGroupSpec": one, "workerGroupSpecs": [two | {"groupName": "w"}]},
                 "a-headGroupSpec a-w-0 a-w-1"),
                ("jobset.x-k8s.io/v1alpha2", "JobSet", {"replicatedJobs": [job]}, "a-w-0 a-w-1 a-w-2 a-w-3")):
            with self.subTest(kind):
                self.assertEqual(list(self.simulate(thing(kind, "a", version, spec=fields))), names.split())

    def test_any_other_kind_that_starts_pods_is_named(self):
        for version, kind, fields in (
                ("monitoring.coreos.com/v1", "Prometheus", {"resources": {"requests": {"cpu": 2}}}),
                ("kafka.strimzi.io/v1beta2", "Kafka", {"kafka": {"replicas": 3}}),
                ("postgresql.cnpg.io/v1", "Cluster", {"instances": 3}),
                ("sparkoperator.k8s.io/v1beta2", "SparkApplication", {"image": "a", "driver": {"cores": 1}}),
                ("helm.toolkit.fluxcd.io/v2", "HelmRelease", {"chart": {}}),
                ("serving.knative.dev/v1", "Service", {"template": {"spec": spec()}})):
            with self.subTest(kind):
                self.assertEqual(self.simulate(thing(kind, "a", version, spec=fields)), {})
                self.assertIn(f'"{kind}" is not simulated', self.said)

    def test_a_limit_range_fills_in_and_bounds_the_containers_of_its_namespace(self):
        limits = [{"type": "Container", "default": {"cpu": 2, "memory": "1Gi"}, "max": {"cpu": 3}}]
        bare = {"containers": [{"name": "c"}]}
        self.assertEqual(self.simulate(thing("Pod", "a", spec=bare), pod("large", cpu=4), pod("own", cpu=1),
                                       thing("Pod", "elsewhere", metadata={"namespace": "b"}, spec=bare),
                                       thing("Pod", "running", spec=bare, status={"phase": "Running"}),
                                       thing("LimitRange", "r", spec={"limits": limits})),
                         {"a": 2000, "large": "Forbidden", "own": 1000, "elsewhere": 0, "running": 0})
        self.assertEqual(self.result["pods"][0]["containers"][0]["pool"], "exclusive")

    def test_the_overhead_comes_from_the_runtime_class(self):
        kata = thing("RuntimeClass", "kata", "node.k8s.io/v1", overhead={"podFixed": {"cpu": "250m"}})
        self.assertEqual((self.simulate(pod("a", runtimeClassName="kata"), kata), self.said), ({"a": 350}, ""))
        self.assertEqual(self.simulate(pod("a", runtimeClassName="kata")), {"a": 100})
        self.assertIn('overhead of "kata" is not counted', self.said)

    def test_pods_of_several_nodes_and_a_quota_draw_a_warning(self):
        self.simulate(pod("a", nodeName="one"), pod("b", nodeName="one"))
        self.assertEqual(self.said, "")
        self.simulate(pod("a", nodeName="one"), pod("b", nodeName="two"), thing("ResourceQuota", "q"))
        self.assertRegex(self.said, "ResourceQuota.*\n.*several nodes")


class VirtualMachines(WorkloadTest):
    def machine(self, domain, metadata=None, options=("--as", "kubelet")):
        instance = thing("VirtualMachineInstance", "vm", "kubevirt.io/v1", metadata,
                         spec={"domain": {"memory": {"guest": "1Gi"}} | domain})
        return self.simulate(instance, options=options)["vm"]

    def test_a_machine_asks_for_what_its_launcher_would(self):
        pinned = {"sockets": 2, "threads": 2, "dedicatedCpuPlacement": True}
        even = {"annotations": {"alpha.kubevirt.io/EmulatorThreadCompleteToEvenParity": ""}}
        self.assertEqual(self.machine({"cpu": pinned}), 4000)
        self.assertEqual(self.result["pods"][0]["containers"][0]["pool"], "exclusive")
        self.assertEqual(self.machine({"cpu": pinned | {"isolateEmulatorThread": True}}), 5000)
        self.assertEqual(self.machine({"cpu": pinned | {"isolateEmulatorThread": True}}, even), 6000)
        self.assertEqual(self.machine({"cpu": pinned | {"cores": 2}}), "UnexpectedAdmissionError")
        self.assertEqual(self.machine({"cpu": {"cores": 4.0, "dedicatedCPUPlacement": True}}), 400)
        self.assertIn("the nearest key that has is dedicatedCpuPlacement", self.said)
        self.assertEqual(self.machine({"memory": {"guest": "64Gi"}}), "OutOfmemory")
        self.assertEqual(self.machine({"memory": {"guest": "1Gi", "hugepages": {"pageSize": "1Gi"}}}),
                         "OutOfhugepages-1Gi")
        self.assertEqual(self.machine({"cpu": pinned}, options=()), "NodeAffinity")
        self.write(DEVICES, device_checkpoint(registered={"a.b/gpu": ["0"]}))
        self.assertEqual(self.machine({"devices": {"gpus": [{"deviceName": "a.b/gpu"}] * 2}}), "OutOfa.b/gpu")

    def test_only_machines_that_run_count(self):
        template = {"template": {"spec": {"domain": {"cpu": {"cores": 2}}}}}
        pool = {"replicas": 2, "virtualMachineTemplate": {"spec": template}}
        self.assertEqual(
            self.simulate(*(thing("VirtualMachine", name, "kubevirt.io/v1", spec=template | fields) for name, fields in
                            (("on", {"runStrategy": "Always"}), ("off", {"running": False}),
                             ("sized", {"instancetype": {"name": "u1.large"}}))),
                          thing("VirtualMachinePool", "pool", "pool.kubevirt.io/v1alpha1", spec=pool)),
            {"on": 200, "pool-0": 200, "pool-1": 200})
        self.assertRegex(self.said, '"off" is left out.*stopped.*\n.*"sized" is left out.*instancetype')


class Admission(WorkloadTest):
    def refused(self, *documents):
        return {name: result for name, result in self.simulate(*documents).items() if isinstance(result, str)}

    def test_the_kubelet_limits_the_number_of_pods(self):
        for settings, most in (({"maxPods": 9}, 9), ({"podsPerCore": 2}, 16), ({"podsPerCore": 2, "maxPods": 9}, 9),
                               ({"podsPerCore": 0}, 110), ({"podsPerCore": 3}, 24)):
            with self.subTest(settings):
                self.configure_kubelet(**settings)
                self.assertEqual(self.refused(workload("a", most + 1, cpu="1m")), {f"a-{most}": "OutOfpods"})
        self.switch_to_snapshot()
        self.assertEqual(self.refused(workload("a", 25)), {"a-24": "OutOfpods"})
        self.assertEqual(self.refused(workload("a", 24), workload("a", 23), pod("b")), {})

    def test_without_a_kubelet_its_default_is_only_a_warning(self):
        self.assertEqual(self.refused(workload("a", 111, cpu="1m")), {})
        self.assertIn("only 110 of these 111 pods", self.said)

    def test_a_host_port_has_one_holder(self):
        def port(**more):
            return [{"containerPort": 53, "hostPort": 53, **more}]

        self.assertEqual(self.refused(pod("a", ports=port(hostIP="10.0.0.1")), pod("b", ports=port(hostIP="10.0.0.2")),
                                      pod("all", ports=port()), pod("udp", ports=port(protocol="UDP")),
                                      workload("own", 2, ports=[{"containerPort": 80}]),
                                      workload("host", 2, ports=[{"containerPort": 80}], hostNetwork=True)),
                         {"all": "NodePorts", "host-1": "NodePorts"})
        self.assertEqual(self.refused(workload("a", 1, ports=port()), workload("a", 1, cpu=1, ports=port())), {})

    def test_a_required_anti_affinity_holds_both_ways(self):
        def apart(selector, **more):
            term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": selector, **more}
            return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}

        from_db = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["db"]}]}
        elsewhere = pod("elsewhere", {"namespace": "b", "labels": {"app": "db"}})
        self.assertEqual(self.refused(workload("web", 2, affinity=apart({"matchLabels": {"app": "web"}}))),
                         {"web-1": "InterPodAffinity"})
        self.assertEqual(self.refused(pod("a", affinity=apart(from_db)), workload("db", 1), elsewhere),
                         {"db": "InterPodAffinity"})
        self.assertEqual(self.refused(elsewhere, pod("a", affinity=apart(from_db, namespaceSelector={}))),
                         {"a": "InterPodAffinity"})
        self.assertEqual(self.refused(workload("db", 2, affinity=apart(from_db, topologyKey="rack"))), {})
        self.assertIn("podAntiAffinity is not simulated", self.said)

    def test_pods_for_windows(self):
        agent = workload("agent", None, "DaemonSet", nodeSelector={"kubernetes.io/os": "windows"})
        self.assertEqual(self.simulate(agent, pod("a", os={"name": "windows"})), {"a": "PodOSNotSupported"})

    def test_pinned_memory_must_fit_one_numa_node(self):
        for node in (0, 1):
            self.write(f"/sys/devices/system/node/node{node}/meminfo", f"Node {node} MemTotal:       8192000 kB")
        self.configure_kubelet(memoryManagerPolicy="Static", topologyManagerPolicy="single-numa-node",
                               reservedMemory=[{"numaNode": 0, "limits": {"memory": "100Mi"}}])
        self.assertEqual(self.refused(pod("large", memory="10Gi"), pod("small", memory="7Gi")),
                         {"large": "TopologyAffinityError"})
        self.assertIn("memory manager's choice", self.said)
