"""The service beside a real kubelet."""
from node import containerd, coreward, example, kubelet, pods, service
from node.cgroups import CPUS, KUBE_RESERVED, PODS, WEIGHT, weight_of
from node.commands import wait_for
from node.service_case import ServiceTest


class BesideAKubelet(ServiceTest):
    def test_what_a_restart_widens_is_taken_back_and_new_settings_wait_for_it(self):
        kubelet.configure(example.KUBELET_SETTINGS)
        coreward.configure()
        self.start()
        self.addCleanup(containerd.stop)
        containerd.start()
        self.addCleanup(kubelet.stop)
        self.addCleanup(pods.remove_all)
        repairs = f'coreward_repairs_total{{cgroup="{PODS.path}",file="{CPUS}"}}'

        def restart_kubelet():
            before = service.metrics()[repairs]
            kubelet.restart()
            wait_for("the kubelet to widen the pods cgroup", lambda: service.metrics()[repairs] > before)
            self.assert_soon({PODS: {CPUS: "2-5"}, KUBE_RESERVED: {CPUS: "0-1"}})

        restart_kubelet()
        kubelet.configure(example.KUBELET_SETTINGS | {"kubeReserved": {"cpu": "900m", "memory": "100Mi", "pid": "738"}})
        wait_for("the change to be seen", lambda: "next start" in service.show("StatusText"))
        PODS.write(WEIGHT, "50")
        self.assert_soon({PODS: {WEIGHT: weight_of(7800)}})

        # The new kubelet creates these pods while it widens the cpuset and we narrow it.
        kubelet.stop()
        names = ("a", "b", "c")
        for name in names:
            pods.add(name)
        restart_kubelet()
        for name in names:
            pods.first_cpus(name)
        self.assert_soon_run_on("2-5", *pods.pids())
        self.assert_files({PODS: {WEIGHT: weight_of(7000)}})
        self.assertTrue(kubelet.is_healthy())
        fights = [entry["MESSAGE"] for entry in service.journal() if "another writer keeps" in entry["MESSAGE"]]
        self.assertEqual(fights, [], "a kubelet that starts is not a writer to back off from")
