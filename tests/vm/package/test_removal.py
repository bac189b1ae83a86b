"""Upgrades and removes coreward on a node that depends on it. Each class is one boot, and prepares the next."""
import shutil
import tempfile

from node import containerd, coreward, kubelet, migration, pods, service
from node.cgroups import KUBE_RESERVED
from node.commands import main_pid, run, systemctl, wait_for, write_file
from node.processes import allowed_cpus
from test_boot import BootTest

# On v1, even system.slice lacks some of the folders that the kubelet demands.
SETTINGS = {"enforceNodeAllocatable": ["pods", "kube-reserved", "system-reserved"],
            "kubeReserved": {"cpu": "1"}, "kubeReservedCgroup": KUBE_RESERVED.path,
            "systemReserved": {"cpu": "1"}, "systemReservedCgroup": "/system.slice"}


class WhilePodsArePinned(BootTest):
    def start_placing(self):
        coreward.configure()
        systemctl("start", "coreward")
        if not main_pid("kubelet"):
            kubelet.restart()
            pods.add("fast", "2")
        self.fast = pods.pid_of("fast")
        wait_for("the pod to be pinned", lambda: allowed_cpus(self.fast) == "2-3"
                 and pods.quotas(self.fast) == (False, False) and coreward.status(expect=None)["containers"])

    def assert_refused(self, *removal):
        process = service.pid()
        refused = run(*removal, expect=None)
        self.assertNotEqual(refused.returncode, 0)
        self.assertRegex(refused.stderr, "default/fast-node/app on 2-3.*`coreward migrate --to static`")
        self.assertEqual((service.pid(), service.show("UnitFileState")), (process, "enabled"))
        self.assert_run_on("2-3", self.fast)

    def assert_refused_until_reverted(self, *removal):
        self.start_placing()
        self.assert_refused(*removal)
        service.stop()
        self.assert_refused(*removal)
        coreward.revert()
        run(*removal)
        self.assertEqual(service.show("LoadState"), "not-found")

    def test_they_keep_their_cpus(self):
        kubelet.configure(SETTINGS)
        write_file(coreward.MIGRATION_CONFIG, "pods.placement = true\n")
        containerd.start()
        run("rpm", "--install", "--nodeps", "first.rpm")
        self.assert_refused_until_reverted("rpm", "--erase", "coreward")

        folder = self.enterContext(tempfile.TemporaryDirectory())
        run("tar", "-xzf", "first.tar.gz", "-C", folder, "--strip-components=1")
        run(f"{folder}/install")
        self.assert_refused_until_reverted("/usr/local/share/coreward/uninstall")
        migration.CGROUPS_DROP_IN.unlink()

        run("dpkg", "--force-confold", "--install", "first.deb")
        self.start_placing()
        self.assertIn("kubelet-file-edited", run("coreward", "doctor", expect=1).stdout)
        process = main_pid("kubelet")
        run("dpkg", "--force-confold", "--install", "first.deb")
        self.assertEqual((migration.UNIT_DROP_IN.exists(), main_pid("kubelet")), (True, process))
        self.start_placing()
        self.assertEqual([one for one in coreward.status(expect=None)["warnings"] if "kubelet" in one["id"]], [])

        self.assert_refused("dpkg", "--remove", "coreward")
        self.assertEqual(run("dpkg-query", "--show", "-f${db:Status-Status}", "coreward").stdout, "installed")
        # apt marks both packages for removal, as coreward is now, and begins with this one.
        run("dpkg", "--install", "isolcpus.deb")
        self.assert_refused("dpkg", "--remove", "coreward-isolcpus")
        self.assertEqual(systemctl("is-active", "coreward-isolcpus"), "active")
        self.assertFalse(migration.CGROUPS_DROP_IN.exists())
        coreward.report("migrate", "--to", "static")
        run("dpkg", "--purge", "coreward-isolcpus", "coreward")
        self.assertEqual((pods.pid_of("fast"), allowed_cpus(self.fast)), (self.fast, "2-3"))
        systemctl("add-wants", "multi-user.target", "containerd.service", "kubelet.service")


class StaticPolicyWithoutUs(BootTest):
    def test_the_kubelet_starts(self):
        self.assert_kubelet_healthy_at_the_first_try()
        self.assertEqual(migration.saved_policy(), "static")

    @classmethod
    def tearDownClass(cls):
        kubelet.stop()
        kubelet.CPU_STATE.unlink()
        shutil.rmtree(migration.DROP_IN.parent)


class NoPolicyAndNoFolder(BootTest):
    """Without the static policy the kubelet also writes the reserved cgroups' cpusets."""

    def test_the_kubelet_starts(self):
        self.assert_kubelet_healthy_at_the_first_try()
        self.assertEqual(migration.saved_policy(), "none")
