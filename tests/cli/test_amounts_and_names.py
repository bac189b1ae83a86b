"""An amount or a name that is valid, and cannot be what was meant, is never taken in silence."""
import json

from capture import TOML, CaptureTest

GI, MI = 2**30, 2**20
ON_SYSTEM_SLICE = {"systemReservedCgroup": "/system.slice", "enforceNodeAllocatable": ["pods", "system-reserved"]}


class PlanTest(CaptureTest):
    def start_afresh(self):
        super().start_afresh()
        self.make_machine()
        self.write("/sys/fs/cgroup/cgroup.controllers", "cpuset cpu memory pids")

    def files_of(self, path):
        return next((one["files"] for one in self.report("plan")["cgroups"] if one["path"] == path), {})

    def warned(self, name):
        return "\n".join(one["message"] for one in self.report("plan")["warnings"] if one["id"] == name)

    def refusal(self, toml):
        self.write(TOML, toml)
        return self.coreward("plan", expect=2).stderr


class Amounts(PlanTest):
    def test_our_memory_without_its_unit_is_refused(self):
        for table in ("system_reserved", "kube_reserved"):
            for amount in ("2", '"512"', '"512k"', '"1000Ki"', "16384"):
                with self.subTest(table=table, amount=amount):
                    self.assertRegex(self.refusal(f"{table}.memory = {amount}"), rf"{table}\.memory: .*512Mi")

    def test_cpu_without_its_unit(self):
        self.assertRegex(self.refusal("system_reserved.cpu = 500"), r'system_reserved\.cpu: .*"500m"')
        self.start_afresh()
        self.make_machine(cores=32)
        self.write(TOML, "system_reserved.cpu = 100")
        self.assertRegex(self.warned("implausible-amount"), r'system_reserved\.cpu: .*"100m"')
        self.write(TOML, 'cpus.reserved = "0-99"')
        self.assertEqual(self.warned("implausible-amount"), "")

    def test_a_limit_of_ours_that_no_daemon_can_live_in_is_not_planned(self):
        for key, small, enough, file in (("memory", '"2Mi"', '"32Mi"', "memory.max"), ("pids", 10, 100, "pids.max"),
                                         ("cpu", '"2m"', '"10m"', "cpu.weight")):
            with self.subTest(key):
                toml = f'[system_reserved]\nenforce = ["{key}"]\n{key} = '
                self.write(TOML, f"{toml}{small}")
                self.assertNotIn(file, self.files_of("/system.slice"))
                self.assertIn(f"system_reserved.{key}", self.warned("implausible-amount"))
                self.write(TOML, f"{toml}{enough}")
                self.assertIn(file, self.files_of("/system.slice"))
                self.assertEqual(self.report("plan")["warnings"], [])

    def test_such_a_limit_of_the_kubelet_is_left_to_it_and_the_rest_is_enforced(self):
        self.configure_kubelet(systemReserved={"cpu": "1", "memory": "512", "pid": "5"}, **ON_SYSTEM_SLICE)
        self.assertEqual(self.files_of("/system.slice"), {"cpu.weight": "39"})
        self.assertEqual(self.files_of("/kubepods.slice")["pids.max"], "126995")
        self.assertRegex(self.warned("implausible-amount"), r"(?s)systemReserved\.memory.*systemReserved\.pid")

    def test_the_kubelets_other_amounts(self):
        for settings, key in (({"kubeReserved": {"memory": "2"}}, "kubeReserved.memory"),
                              ({"kubeReserved": {"ephemeral-storage": "10"}}, "kubeReserved.ephemeral-storage"),
                              ({"evictionHard": {"memory.available": "500m"}}, "evictionHard.memory.available"),
                              ({"evictionHard": {"nodefs.available": "0.1"}}, "evictionHard.nodefs.available"),
                              ({"evictionHard": {"nodefs.inodesFree": "5"}}, "evictionHard.nodefs.inodesFree"),
                              ({"reservedMemory": [{"numaNode": 0, "limits": {"memory": "1124"}}]}, "reservedMemory")):
            with self.subTest(key):
                self.configure_kubelet(**settings)
                self.assertIn(key, self.warned("implausible-amount"))
        # This is how Kubernetes itself prints 1.2Gi.
        self.configure_kubelet(kubeReserved={"memory": "1288490188800m"}, evictionHard={"nodefs.inodesFree": "5%"})
        self.assertEqual(self.report("plan")["warnings"], [])
        self.write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--system-reserved=memory=512")
        self.assertIn("--system-reserved memory", self.warned("implausible-amount"))

    def test_pids_that_leave_the_pods_none_stop_nothing_else_as_they_do_not_stop_the_kubelet(self):
        for pids in ("126990", "1M"):
            with self.subTest(pids):
                self.configure_kubelet(kubeReserved={"pid": pids})
                self.assertEqual(set(self.files_of("/kubepods.slice")), {"cpu.weight", "cpuset.cpus", "memory.max"})
                self.assertIn("reserve less", self.warned("implausible-amount"))


class Nesting(PlanTest):
    def nest(self, outer, inner, cgroup="/system.slice/kubelet.service"):
        self.write(TOML, f'[system_reserved]\n{outer}\n[kube_reserved]\ncgroup = "{cgroup}"\n{inner}')

    def test_our_outer_limit_makes_room_for_both(self):
        for key, small, large, file, both in (("memory", '"500Mi"', '"2Gi"', "memory.max", 500 * MI + 2 * GI),
                                              ("pids", 1000, 1000, "pids.max", 2000)):
            for inner_enforces in (f'enforce = ["{key}"]', ""):
                with self.subTest(key=key, inner=inner_enforces):
                    self.nest(f'{key} = {small}\nenforce = ["{key}"]', f"{key} = {large}\n{inner_enforces}")
                    self.assertEqual(self.files_of("/system.slice")[file], str(both))
                    self.assertIn(f"kube_reserved.{key}", self.warned("reservation-does-not-fit"))

    def test_so_does_one_cgroup_that_has_both_reservations(self):
        self.nest('memory = "2Gi"\nenforce = ["memory"]', 'memory = "1Gi"\nenforce = ["memory"]', "/system.slice")
        self.assertEqual(self.files_of("/system.slice")["memory.max"], str(3 * GI))

    def test_a_limit_with_room_or_beside_it_stays(self):
        for outer, cgroup in (("3Gi", "/system.slice/kubelet.service"), ("1Gi", "/runtime.slice")):
            self.nest(f'memory = "{outer}"\nenforce = ["memory"]', 'memory = "2Gi"\nenforce = ["memory"]', cgroup)
            self.assertEqual(self.files_of("/system.slice")["memory.max"], str(int(outer[0]) * GI))
            self.assertEqual(self.report("plan")["warnings"], [])

    def test_the_kubelets_outer_limit_is_not_fought(self):
        self.configure_kubelet(systemReserved={"memory": "1Gi"}, kubeReserved={"memory": "2Gi"},
                               kubeReservedCgroup="/system-kube.slice", **ON_SYSTEM_SLICE)
        self.assertEqual(self.files_of("/system.slice")["memory.max"], str(GI))
        self.assertRegex(self.warned("reservation-does-not-fit"), r"kubeReserved\.memory.*systemReserved\.memory")

    def test_the_pods_cgroup_may_not_lie_in_a_limited_or_pinned_one(self):
        self.configure_kubelet(cgroupRoot="/system", cgroupDriver="systemd")
        self.assertIn("nests with the pods cgroup", self.refusal('cpus.reserved = "0-1"'))


class Names(PlanTest):
    NAMESPACES = (["kube-system,monitoring", "a b", "Kube-System", "kube_system", "a.b", "a;b", "-a", "a-", "a" * 64],
                  ["kube-system", "openshift-*", "*", "9"])
    ITEMS = {
        "pods.infra_namespaces": NAMESPACES,
        "pods.management_namespaces": NAMESPACES,
        "quiet.tuning_namespaces": NAMESPACES,
        "pods.infra_labels": (["app=a,b", "a,b=c", "app!=a", "app='a'", "app=*", "Example.com/a=b", "a/b/c=d"],
                              ["example.com/Role=Infra_1.x", "infra="]),
        "cgroups.also_pin": (["user.slice,init.scope", "a b", "User.slice", "a.Service", "ovs-*.service"],
                             ["user.slice", "NetworkManager.service"]),
        "quiet.keep_interrupts": (["ice-*,mlx5*", "ice-* mlx5*", "eth0|eth1", "^ice", "ice-.*", "24", "{a,b}"],
                                  ["ice-*", "PCIe PME", "eth[0,1]-*", "*"]),
        "doctor.ignore": (["drift,split-core", "drift split-core", "Drift", "split_core"], ["split-core"]),
    }

    def test_an_item_that_can_never_match_is_refused(self):
        for key, (wrong, right) in self.ITEMS.items():
            for item in wrong:
                with self.subTest(key=key, item=item):
                    self.assertIn(f"coreward.toml:1: {key}: ", self.refusal(f"{key} = {json.dumps([*right, item])}"))
            self.write(TOML, f"{key} = {json.dumps(right)}")
            self.coreward("plan")
