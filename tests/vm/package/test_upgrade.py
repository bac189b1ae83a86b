"""An upgrade from the first release's packages, under running containers."""
import shutil
from pathlib import Path

from node import coreward, pods, service
from node.commands import run, systemctl, write_file
from node.machine import ALL_CPUS
from node.placement_case import PlacementTest

RELEASED = Path("released")
DROP_IN = coreward.CONFIG.parent / "conf.d/site.toml"


def released(pattern):
    return sorted(map(str, RELEASED.glob(pattern)))


def setUpModule():
    run("dpkg", "--install", *released("lib*.deb"), timeout=400)


class Upgrade:
    """The test that both formats must pass."""

    def test_it_keeps_the_configuration_the_state_and_every_containers_cpus(self):
        self.addCleanup(shutil.rmtree, coreward.CONFIG.parent, ignore_errors=True)
        self.addCleanup(run, *self.REMOVE)
        run(*self.INSTALL_RELEASED)
        self.assertEqual(run("coreward", "--version").stdout, "coreward 0.1.0\n")
        write_file(DROP_IN, 'pods.infra_namespaces = ["platform"]\n')
        self.start_node()
        self.wait_until_placing()
        pods.add("web")
        pods.add("dns", namespace="platform")
        pods.add("fast", "2")
        cpus = {pods.pid_of("web"): "4-5", pods.pid_of("dns"): "0-1", (fast := pods.pid_of("fast")): "2-3"}
        self.assert_no_quota(fast)
        for pid, expected in cpus.items():
            self.assert_soon_run_on(expected, pid)
        kept = {file: file.read_text() for file in (coreward.CONFIG, DROP_IN)}
        containers, process = coreward.status()["containers"], service.pid()

        run(*self.UPGRADE)
        self.assertNotEqual(run("coreward", "--version").stdout, "coreward 0.1.0\n")
        self.assertNotIn(service.pid(), (0, process))
        self.assertEqual(systemctl("is-active", "coreward-isolcpus"), "active")
        self.wait_until_placing()
        self.assertEqual({file: file.read_text() for file in kept}, kept)
        self.assertEqual(coreward.status()["containers"], containers)
        self.assertNotIn("state-unusable", self.warning_ids())
        for pid, expected in cpus.items():
            self.assert_run_on(expected, pid)

        # What the old service lifted and narrowed, the new program knows to give back.
        service.stop()
        coreward.revert()
        self.assert_run_on(ALL_CPUS, 1, *cpus)
        self.assertEqual(pods.quotas(fast), (True, True))


class Deb(Upgrade, PlacementTest):
    INSTALL_RELEASED = "dpkg", "--install", *released("coreward*.deb")
    UPGRADE = "dpkg", "--install", "first.deb", "isolcpus.deb"
    REMOVE = "dpkg", "--purge", "coreward-isolcpus", "coreward"


class Rpm(Upgrade, PlacementTest):
    # The guest's libraries are in dpkg's database, where rpm does not look.
    INSTALL_RELEASED = "rpm", "--install", "--nodeps", *released("*.rpm")
    UPGRADE = "rpm", "--upgrade", "--nodeps", "first.rpm", "isolcpus.rpm"
    REMOVE = "rpm", "--erase", "coreward-isolcpus", "coreward"
