import json

from capture import DEVICES, SHARED, TOML, CaptureTest, device_checkpoint, needs_shared


def container(spec):
    """From "[init:|sidecar:]NAME=CPU[+ISOLATED]"."""
    kind, _, rest = spec.rpartition(":")
    name, cpu = rest.split("=")
    policy = {"restartPolicy": "Always"} if kind == "sidecar" else {}
    cpu, _, isolated = cpu.partition("+")
    devices = {"windriver.com/isolcpus": isolated} if isolated else {}
    return {"name": name, "resources": {"limits": {"cpu": cpu, "memory": "16Mi"} | devices}, **policy}


def pod(name, *specs, **metadata):
    return {"kind": "Pod", "metadata": {"name": name, **metadata},
            "spec": {"initContainers": [container(spec) for spec in specs if ":" in spec],
                     "containers": [container(spec) for spec in specs if ":" not in spec]}}


def removal(name):
    return {"kind": "Pod", "metadata": {"name": name, "deletionTimestamp": "2026-01-01T00:00:00Z"}}


def placed(result):
    return {entry["name"]: entry["error"].partition(":")[0] if entry["error"]
            else {one["name"]: one["cpus"] for one in entry["containers"]} for entry in result["pods"]}


class Simulate(CaptureTest):
    def setUp(self):
        super().setUp()
        self.make_machine()
        self.write(TOML, 'cpus.reserved = "0"')

    def manifest(self, *documents):
        texts = (text if isinstance(text, str) else json.dumps(text) for text in documents)
        return str(self.write("/pods.yaml", "\n---\n".join(texts)))

    def simulate(self, *documents, options=(), expect=0):
        return self.report("simulate", self.manifest(*documents), *options, expect=expect)

    def test_isolated_cpus_go_to_those_that_ask_for_the_resource(self):
        self.make_machine(isolated="4-7")
        self.assertIn("isolated.offer", self.simulate(pod("a", "app=1+1"), expect=1)["pods"][0]["error"])
        self.write(TOML, 'cpus.reserved = "0"\npods.placement = true\nisolated.offer = true')
        result = self.simulate(pod("gone", "app=1+4"), removal("gone"), pod("a", "init:init=1+1", "app=1+2"),
                               pod("b", "app=2+3"), pod("c", "app=2+1"), pod("d", "app=1+1", namespace="kube-system"),
                               pod("e", "app=2"), expect=1)
        self.assertEqual(placed(result), {"a": {"init": "4", "app": "4-5"}, "b": "OutOfwindriver.com/isolcpus",
                                          "c": {"app": "6"}, "d": {"app": "0"}, "e": {"app": "2-3"}})
        self.assertEqual((result["pods"][0]["holds"], result["pods"][0]["containers"][1]["pool"]), ("", "isolated"))
        self.assertIn("isolated-unused", [warning["id"] for warning in result["warnings"]])
        self.assertIn("whole number", self.coreward("simulate", self.manifest(pod("a", "app=1+0.5")), expect=2).stderr)

    def test_the_management_annotation_counts_only_where_it_is_allowed(self):
        self.write(TOML, 'cpus.reserved = "0"\npods.management_namespaces = ["openshift-*"]')
        marked = {"target.workload.openshift.io/management": '{"effect": "PreferredDuringScheduling"}'}
        result = self.simulate(pod("a", "app=100m", namespace="openshift-dns", annotations=marked),
                               pod("b", "app=100m", namespace="openshift-dns"),
                               pod("c", "app=100m", annotations=marked))
        self.assertEqual(placed(result), {"a": {"app": "0"}, "b": {"app": "1-7"}, "c": {"app": "1-7"}})

    def test_a_workload_is_replaced_only_by_one_of_its_own_kind(self):
        def workload(kind, replicas):
            return {"kind": kind, "metadata": {"name": "db"},
                    "spec": {"replicas": replicas, "template": pod("", "c=2")}}

        result = self.simulate(workload("Deployment", 3), workload("Deployment", 1), workload("StatefulSet", 1))
        self.assertEqual([entry["holds"] for entry in result["pods"]], ["2-3", "4-5"])

    def test_pods_that_fill_the_node_fit_where_the_static_policy_leaks(self):
        pods = pod("leak", "init:init=1", "app=2"), pod("rest", "app=5")
        result = self.simulate(*pods)
        self.assertEqual(placed(result), {"leak": {"init": "1", "app": "2-3"}, "rest": {"app": "1,4-7"}})
        self.assertEqual((result["pods"][0]["holds"], result["shared"]), ("2-3", "0"))
        stock = self.simulate(*pods, options=("--as", "kubelet"), expect=1)
        self.assertEqual((stock["pods"][0]["holds"], placed(stock)["rest"]), ("1-3", "UnexpectedAdmissionError"))
        text = self.coreward("simulate", "--as", "kubelet", self.manifest(*pods), expect=1).stdout
        self.assertIn("holds 1-3, and the scheduler counts 2000m", text)
        self.assertIn("default/rest does not fit", text)

    def test_each_kind_of_container_gets_its_pool(self):
        self.write(TOML, 'cpus.reserved = "0-1"\npods.infra_labels = ["tier=platform"]')
        burstable = pod("burstable", "c=1")
        del burstable["spec"]["containers"][0]["resources"]["limits"]["memory"]
        result = self.simulate(burstable, pod("dns", "c=2", namespace="kube-system"), pod("mixed", "a=1", "b=1500m"),
                               pod("labelled", "c=1", labels={"tier": "platform"}), pod("mixed", "a=1", "b=1500m"))
        self.assertEqual([(one["pool"], one["cpus"]) for entry in result["pods"] for one in entry["containers"]],
                         [("shared", "3-7"), ("reserved", "0-1"), ("exclusive", "2"), ("shared", "3-7"),
                          ("reserved", "0-1")])

    def test_a_pod_that_does_not_fit_takes_nothing(self):
        result = self.simulate(pod("big", "a=4", "b=4"), pod("huge", "c=100500m"), pod("fits", "c=7"), expect=1)
        self.assertEqual(placed(result), {"big": "InsufficientCPUs", "huge": "OutOfcpu", "fits": {"c": "1-7"}})

    def test_huge_pages_count_alone_and_in_sum(self):
        def asking(name, *specs, resource="hugepages-2Mi"):
            made = pod(name, *specs)
            for one in made["spec"]["initContainers"] + made["spec"]["containers"]:
                one["resources"]["limits"][resource] = "1Gi"
            return made

        self.write("/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages", 768)
        self.write("/sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages", 0)
        for who in ("coreward", "kubelet"):
            result = self.simulate(asking("two", "a=1", "b=1"), asking("sidecar", "sidecar:a=1", "b=1"),
                                   asking("large", "a=1", resource="hugepages-1Gi"), asking("init", "init:a=1", "b=1"),
                                   options=("--as", who), expect=1)
            self.assertEqual(placed(result), {"two": "OutOfhugepages-2Mi", "sidecar": "OutOfhugepages-2Mi",
                                              "large": "OutOfhugepages-1Gi", "init": {"a": "1", "b": "1"}})
            self.assertEqual(result["warnings"], [])
        result = self.simulate(asking("gone", "c=1"), removal("gone"), asking("a", "c=1"), asking("b", "c=1"), expect=1)
        self.assertEqual(placed(result), {"a": {"c": "1"}, "b": "OutOfhugepages-2Mi"})
        self.assertEqual(result["pods"][1]["remedy"], "give the node 512Mi more, or ask for at most 512Mi")

    def test_registered_devices_count_and_any_other_resource_is_named(self):
        def asking(name, count, resource="intel.com/vf"):
            made = pod(name, "app=100m")
            made["spec"]["containers"][0]["resources"]["limits"][resource] = count
            return made

        self.assertIn("intel.com/vf is not counted", self.simulate(asking("a", 999))["warnings"][0]["message"])
        self.write(DEVICES, device_checkpoint(registered={"intel.com/vf": ["a", "b", "c"]}))
        for who in ("coreward", "kubelet"):
            result = self.simulate(asking("many", 999), asking("a", 2), asking("b", 2), asking("c", 1),
                                   asking("d", 1, "x.org/y"), options=("--as", who), expect=1)
            self.assertEqual([entry["name"] for entry in result["pods"] if entry["error"]], ["many", "b"])
            self.assertIn("x.org/y is not counted", result["warnings"][0]["message"])
        self.write(DEVICES, "{")
        self.assertIn("who has which device", self.simulate(asking("a", 999))["warnings"][0]["message"])
        self.assertIn("whole number", self.coreward("simulate", self.manifest(asking("a", 0.5)), expect=2).stderr)

    def test_it_shows_the_nodes_and_what_is_free_on_each(self):
        self.configure_kubelet(topologyManagerPolicy="single-numa-node")
        documents = pod("a", "app=2"), pod("b", "app=2"), pod("c", "app=3"), pod("d", "app=100m")
        for who in ("coreward", "kubelet"):
            a, b, c, d = self.simulate(*documents, options=("--as", who), expect=1)["pods"]
            self.assertEqual([one["containers"][0]["nodes"] for one in (a, b, d)], ["0", "1", "0-1"])
            self.assertEqual(c["free"], [{"node": 0, "cpus": "1"}, {"node": 1, "cpus": "6-7"}])
        self.assertIn("  Free CPUs on node 0: 1 (1), node 1: 2 (6-7).\n"
                      "  To make it fit, free 1 more CPU on one NUMA node, or ask for at most 2.\n",
                      self.coreward("simulate", self.manifest(*documents), expect=1).stdout)

    def test_plain_pods_get_the_isolated_cpus_and_the_scheduler_counts_them(self):
        self.make_machine(isolated="2-7")
        settings = 'cpus.reserved = "0-1"\npods.placement = true\n'
        self.write(TOML, settings)
        self.assertIn("isolated.exclusive = true", self.coreward("plan", expect=2).stderr)
        self.write(TOML, settings + "isolated.exclusive = true\nisolated.offer = true")
        self.assertIn("turn one of them off", self.coreward("plan", expect=2).stderr)
        self.write(TOML, settings + "isolated.exclusive = true")
        result = self.simulate(pod("a", "app=4"), pod("web", "app=100m"))
        self.assertEqual((placed(result), result["warnings"]), ({"a": {"app": "4-7"}, "web": {"app": "0-1"}}, []))
        self.assertEqual(self.report("plan")["allocatable"]["cpu_milli"], 6000)
        self.assertIn('reservedSystemCPUs: "0-1"', self.coreward("render", "kubelet").stdout)
        self.configure_kubelet(reservedSystemCPUs="0-3")
        self.assertIn("keeps the scheduler from counting them", self.coreward("plan").stderr)

    def test_huge_pages_in_the_overhead_count(self):
        self.write("/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages", 2)
        made = pod("a", "c=1")
        made["spec"]["containers"][0]["resources"]["limits"]["hugepages-2Mi"] = "2Mi"
        for overhead, status, outcome in (("2Mi", 0, {"c": "1"}), ("4Mi", 1, "OutOfhugepages-2Mi")):
            made["spec"]["overhead"] = {"hugepages-2Mi": overhead}
            self.assertEqual(placed(self.simulate(made, expect=status)), {"a": outcome})

    def test_a_job_runs_no_more_pods_than_are_still_to_complete(self):
        for counts, status, pods in (({"parallelism": 4, "completions": 1}, {}, 1), ({"parallelism": 4}, {}, 4),
                                     ({"parallelism": 2, "completions": 9}, {}, 2), ({"completions": 9}, {}, 1),
                                     ({"parallelism": 4, "completions": 9}, {"succeeded": 7}, 2),
                                     ({"completions": 1}, {"succeeded": 2}, 0),
                                     ({"parallelism": 4}, {"succeeded": 1, "active": 3}, 3)):
            spec = {"template": {"spec": pod("a", "c=1")["spec"]}, **counts}
            job = {"kind": "Job", "metadata": {"name": "a"}, "spec": spec, "status": status}
            cron = {"kind": "CronJob", "metadata": {"name": "a"}, "spec": {"jobTemplate": {"spec": spec}}}
            for workload in (job,) if status else (job, cron):
                self.assertEqual(len(self.simulate(workload)["pods"]), pods, workload)

    def test_memory_that_is_unknown_is_not_taken_to_suffice(self):
        self.write("/proc/meminfo", "")
        self.assertIn("not-checked", [warning["id"] for warning in self.simulate(pod("a", "c=1"))["warnings"]])

    def test_with_ignore_isolcpus_a_container_holds_both_kinds(self):
        self.make_machine(isolated="6-7")
        self.assertEqual(placed(self.simulate(pod("a", "c=4"))), {"a": {"c": "2-5"}})
        self.write("/etc/kubernetes/ignore_isolcpus", "")
        self.assertEqual(placed(self.simulate(pod("a", "c=4"))), {"a": {"c": "4-7"}})

    def test_workloads_lists_and_other_objects(self):
        template = {"template": {"spec": pod("", "c=1")["spec"]}}
        done = pod("done", "c=7") | {"status": {"phase": "Succeeded"}}
        result = self.simulate(
            "kind: Service\nmetadata: {name: web}",
            {"kind": "Deployment", "metadata": {"name": "web"}, "spec": {"replicas": 2, **template}},
            {"kind": "CronJob", "metadata": {"name": "nightly"}, "spec": {"jobTemplate": {"spec": template}}},
            {"kind": "List", "items": [done, pod("gone", "c=1"), removal("gone")]})
        self.assertEqual(placed(result), {"web-0": {"c": "1"}, "web-1": {"c": "2"}, "nightly": {"c": "3"}})

    def test_a_name_stays_text(self):
        name = 'a"\x1b[2J\N{ROCKET}'
        self.assertEqual(list(placed(self.simulate(pod(name, "c=1")))), [name])
        self.assertNotIn("\x1b", self.coreward("simulate", self.manifest(pod(name, "c=1"))).stdout)

    def test_bad_input_is_refused_by_file_line_and_key(self):
        for document, cause in ((pod("a", "c=1x"), "pods.yaml:1: limits.cpu"), (pod("a"), "spec.containers"),
                                (pod("a", "c=1", "c=2"), "a name of its own"), ("just: text", "kind"),
                                ({"kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": {}}}, "a list"),
                                ("[" * 100_000, "deep"), ("", "empty"), ("kind: pod", "no kind"),
                                ({"kind": "Deployment", "metadata": {"name": "a"},
                                  "spec": {"replicas": 10**9, "template": pod("", "c=1")}}, "the limit is")):
            self.assertIn(cause, self.coreward("simulate", self.manifest(document), expect=2).stderr)
        self.write(TOML, "")
        self.assertIn("cpus.reserved", self.coreward("simulate", self.manifest(pod("a", "c=1")), expect=2).stderr)

    def replay(self, steps, options):
        """A removed pod is not listed, so this looks before each removal and at the end."""
        documents, expected = [], {}
        for step in [*steps, {"remove": None}]:
            if "add" in step:
                documents.append(pod(step["add"], *step["containers"]))
                expected[step["add"]] = step.get("cpus", step.get("refused"))
                continue
            refused = any(isinstance(outcome, str) for outcome in expected.values())
            if "add" in steps[len(documents) - 1]:
                self.assertEqual(placed(self.simulate(*documents, options=options, expect=int(refused))), expected)
            documents.append(removal(step["remove"]))
            expected.pop(step["remove"], None)

    @needs_shared
    def test_every_pick_equals_the_real_kubelets(self):
        recordings = json.loads((SHARED / "vectors/kubelet-picks.json").read_text())
        self.assertTrue(recordings)
        for recording in recordings:
            self.unpack(recording["machine"])
            self.configure_kubelet(cpuManagerPolicy="static", **recording["kubelet"])
            for who in ("kubelet",) if recording["init"] else ("kubelet", "coreward"):
                with self.subTest(who, machine=recording["machine"], kubelet=recording["kubelet"]):
                    self.replay(recording["steps"], ("--as", who))
