import base64
import json
import re

from capture import TOML, CaptureTest

# What OpenShift's Node Tuning Operator writes for a cluster that has no CPUs pinned yet.
UNPINNED = (
    "CnsKICAibWFuYWdlbWVudCI6IHsKICAgICJjcHVzZXQiOiAiIgogIH0KfQo=",
    "CltjcmlvLnJ1bnRpbWUud29ya2xvYWRzLm1hbmFnZW1lbnRdCmFjdGl2YXRpb25fYW5ub3RhdGlvbiA9ICJ0YXJnZXQud29ya2xvYWQub3BlbnNo"
    "aWZ0LmlvL21hbmFnZW1lbnQiCmFubm90YXRpb25fcHJlZml4ID0gInJlc291cmNlcy53b3JrbG9hZC5vcGVuc2hpZnQuaW8iCnJlc291cmNlcyA9"
    "IHsgImNwdXNoYXJlcyIgPSAwLCAiY3B1c2V0IiA9ICIiIH0K")


class Kubelet(CaptureTest):
    def test_the_rendered_drop_in_makes_a_kubelet_agree_with_the_toml(self):
        self.make_machine(isolated="6-7")
        self.write(TOML, 'cpus.reserved = "0-1"\npods.placement = true\n'
                         'system_reserved = {memory = "1.5Gi", pids = 1000, enforce = ["cpuset", "memory"]}')
        alone = self.report("plan")
        self.configure_kubelet(cpuManagerPolicy="static", reservedSystemCPUs="0-1", systemReserved={"memory": "1Gi"},
                               cpuManagerPolicyOptions={"strict-cpu-reservation": "true"})
        self.assertIn("render kubelet", self.coreward("plan").stderr)
        rendered = self.coreward("render", "kubelet").stdout
        self.write("/etc/kubelet.d/50-coreward.conf", rendered)
        self.write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--config-dir=/etc/kubelet.d")
        self.assertEqual(self.report("plan"), alone)
        self.assertEqual(self.coreward("render", "kubelet").stdout, rendered)

    def test_the_drop_in_alone_gives_the_same_plan(self):
        self.make_machine(isolated="6-7")
        self.write("/etc/kubernetes/ignore_isolcpus", "")
        self.configure_kubelet(cpuManagerPolicy="static", reservedSystemCPUs="0-1", kubeReserved={"memory": "1Gi"})
        drop_in = self.write("/drop-in.conf", self.coreward("render", "kubelet").stdout)
        self.assertIn('reservedSystemCPUs: "0-1"', drop_in.read_text())
        self.assertEqual(self.report("plan", "--kubelet-config", str(drop_in)), self.report("plan"))

    def test_it_leads_out_of_a_static_policy_that_the_toml_does_not_fit(self):
        self.make_machine()
        self.configure_kubelet(cpuManagerPolicy="static", kubeReserved={"cpu": "500m"})
        self.write(TOML, "cpus.reserved_count = 2")
        self.assertIn("is outside 0", self.coreward("render", "kubelet", expect=2).stderr)
        self.write(TOML, "cpus.reserved_count = 2\npods.placement = true")
        self.assertIn('reservedSystemCPUs: "0-1"', self.coreward("render", "kubelet").stdout)

    def test_it_refuses_what_the_kubelet_would_and_so_does_a_snapshot(self):
        managed = {"memoryManagerPolicy": "Static"}
        for settings, flags, said in (
                ({}, "--cpu-manager-policy-options=full-pcpus-only=true", "only the static policy"),
                (managed | {"reservedMemory": [{"numaNode": 5, "limits": {"memory": "100Mi"}}]}, "", "no NUMA node 5"),
                (managed | {"reservedMemory": [{"limits": {"memory": "100Mi", "hugepages-1Gi": "1Gi"}}]}, "", "huge"),
                ({"systemReserved": {"memory": "15900Mi"}}, "", "no memory")):
            with self.subTest(said):
                self.start_afresh()
                self.make_machine()
                self.configure_kubelet(**settings)
                self.write("/etc/default/kubelet", f"KUBELET_EXTRA_ARGS={flags}")
                self.assertIn(said, self.coreward("render", "kubelet", expect=2).stderr)
                self.switch_to_snapshot()
                self.assertIn(said, self.coreward("render", "kubelet", expect=2).stderr)

    def test_a_kubelet_that_enforces_nothing_stays_so(self):
        self.make_machine()
        self.configure_kubelet(enforceNodeAllocatable=[])
        self.assertIn("enforceNodeAllocatable: [none]", self.coreward("render", "kubelet").stdout)

    def test_it_names_the_state_file_in_the_root_dir_of_a_named_file(self):
        self.make_machine()
        self.write("/flags", "--root-dir=/data/kubelet --reserved-cpus=0")
        self.assertIn("delete /data/kubelet/cpu_manager_state",
                      self.coreward("render", "kubelet", "--kubelet-config", "/flags").stdout)


class OpenShift(CaptureTest):
    def render(self, status, *options, expect=0):
        file = self.write("/cluster.yaml", json.dumps({"kind": "Infrastructure", "status": status}))
        return self.coreward("render", "openshift", str(file), *options, expect=expect)

    def payloads(self, *options):
        documents = self.render({"cpuPartitioning": "AllNodes"}, *options).stdout.split("---\n")
        return {re.search(r"name: (.*)", text)[1]: tuple(re.findall(r"base64,(.*)", text)) for text in documents}

    def test_a_partitioned_cluster_gets_openshifts_own_payloads(self):
        self.assertEqual(self.payloads(), {f"01-{role}-cpu-partitioning": UNPINNED for role in ("master", "worker")})

    def test_reserved_cpus_come_in_later_machine_configs(self):
        for cpus in ("0", "10", "0-1", "0-1,52-53"):
            payloads = self.payloads("--reserved", cpus)
            pinned = tuple(base64.b64encode(base64.b64decode(text).replace(b'""', f'"{cpus}"'.encode())).decode()
                           for text in UNPINNED)
            self.assertEqual([payloads[name] for name in sorted(payloads)], [UNPINNED, UNPINNED, pinned, pinned])

    def test_any_other_cluster_gets_nothing(self):
        for status in ({"cpuPartitioning": "None"}, {}, None):
            self.assertEqual(self.render(status, "--reserved", "0-1").stdout, "")

    def test_bad_input_is_refused(self):
        self.assertIn("write AllNodes or None", self.render({"cpuPartitioning": "allnodes"}, expect=2).stderr)
        self.assertIn("--reserved", self.render({}, "--reserved", '0"', expect=2).stderr)
        self.assertIn("Infrastructure",
                      self.coreward("render", "openshift", str(self.write("/pod.yaml", "kind: Pod")), expect=2).stderr)


class Systemd(CaptureTest):
    def test_the_slice_is_the_kube_reserved_cgroup(self):
        self.make_machine()
        self.assertIn("kube_reserved.cgroup", self.coreward("render", "systemd", expect=2).stderr)
        self.write(TOML, 'kube_reserved.cgroup = "/system.slice/kubelet.service"')
        self.assertIn("only into a slice", self.coreward("render", "systemd", expect=2).stderr)
        self.write(TOML, 'kube_reserved.cgroup = "/kube-reserved"')
        self.coreward("render", "systemd", "--output-dir", str(self.root / "units"))
        self.assertIn("[Unit]", (self.root / "units/kube-reserved.slice").read_text())
        for service in ("kubelet", "containerd", "crio"):
            self.assertIn("[Service]\nSlice=kube-reserved.slice\n",
                          (self.root / f"units/{service}.service.d/50-coreward.conf").read_text())


class KernelArguments(CaptureTest):
    def test_interrupts_go_to_the_reserved_cpus_or_else_to_the_rest(self):
        self.make_machine()
        self.assertEqual(self.coreward("render", "kernel-args", "4-7").stdout,
                         "isolcpus=managed_irq,domain,4-7 nohz_full=4-7 rcu_nocbs=4-7 irqaffinity=0-3\n")
        self.write(TOML, "cpus.reserved_count = 2")
        self.assertIn("irqaffinity=0-1\n", self.coreward("render", "kernel-args", "--isolated", "4-7").stdout)

    def test_a_set_that_would_not_work_is_refused(self):
        self.make_machine()
        self.write(TOML, 'cpus.reserved = "0-1"')
        for cpus, cause in (("5-7", "add CPU 4"), ("0-7", "housekeeping"), ("6-9", "not online"), ("", "empty"),
                            ("0-1", "cpus.reserved"), ("2-7", "leaves pods no CPU")):
            self.assertIn(cause, self.coreward("render", "kernel-args", "--isolated", cpus, expect=2).stderr)
