"""What installing, upgrading and removing each package does to a node."""
import fcntl
import shutil
import tempfile
from pathlib import Path

from node import coreward, example, kubelet, migration, service
from node.cgroups import CPUS, PIDS, PODS
from node.commands import run, systemctl, wait_for, write_file
from node.machine import ALL_CPUS
from node.service_case import ServiceTest

PROGRAM = Path("/usr/bin/coreward")


def output_of(*command):
    result = run(*command)
    return result.stdout + result.stderr


def leftovers():
    return set(run("find", "/etc", "/usr", "/var/lib", "/run/coreward", "-path", "*coreward*",
                   expect=None).stdout.splitlines())


class Lifecycle:
    """The tests that both formats must pass."""

    def setUp(self):
        super().setUp()
        self.addCleanup(shutil.rmtree, coreward.CONFIG.parent, ignore_errors=True)
        self.addCleanup(migration.remove_all)
        self.addCleanup(self.purge_if_installed)
        self.said_at_install = self.install("first")

    def start_enforcing(self):
        kubelet.configure(example.KUBELET_SETTINGS)
        coreward.configure()
        systemctl("start", "coreward")
        self.assert_enforced()

    def assert_enforced(self):
        self.assert_files(example.LIMITS)
        self.assert_files({PODS: {CPUS: "2-5"}})
        self.assert_run_on("0-1", 1)

    def assert_unit(self, unit_file_state, active_state):
        self.assertEqual((service.show("UnitFileState"), service.show("ActiveState")), (unit_file_state, active_state))

    def assert_gone(self):
        self.assertFalse(PROGRAM.exists())
        self.assertEqual((service.show("LoadState"), service.show("ActiveState")), ("not-found", "inactive"))

    def test_install_enables_it_without_starting_and_it_then_waits_for_a_kubelet(self):
        self.assert_unit("enabled", "inactive")
        self.assertIn("coreward plan", self.said_at_install)
        self.assertIn("systemctl start coreward", self.said_at_install)
        for file in ("man/man8/coreward.8.gz", "man/man5/coreward.toml.5.gz", "bash-completion/completions/coreward"):
            self.assertTrue(Path("/usr/share", file).is_file(), file)
        run("systemd-analyze", "verify", "--man=no", "coreward.service")

        systemctl("start", "coreward")
        self.assertFalse(PODS.exists())
        kubelet.configure(example.KUBELET_SETTINGS)
        self.assert_soon(example.LIMITS)

    def test_the_sandboxed_service_repairs_reloads_and_writes_metrics_below_var(self):
        self.start_enforcing()
        PODS.write(PIDS, "77")
        self.assert_soon(example.LIMITS)

        metrics = Path("/var/lib/node.prom")
        self.addCleanup(metrics.unlink, missing_ok=True)
        write_file(coreward.CONFIG.parent / "conf.d/metrics.toml", f'metrics.textfile = "{metrics}"\n')
        process = service.pid()
        systemctl("reload", "coreward")
        wait_for("the metrics", metrics.exists)
        self.assertIn("coreward_in_sync 1\n", metrics.read_text())
        self.assertEqual(metrics.stat().st_mode & 0o777, 0o644)
        self.assertEqual(service.pid(), process)

    def test_an_upgrade_restarts_it_and_keeps_the_limits_and_the_configuration(self):
        self.start_enforcing()
        process, edited = service.pid(), coreward.CONFIG.read_text()
        record = (coreward.STATE / "record.json").read_text()
        said = self.install("next")
        self.assert_unit("enabled", "active")
        self.assertNotEqual(service.pid(), process)
        self.assertEqual(Path(f"/proc/{service.pid()}/exe").readlink(), PROGRAM)
        self.assertNotIn("not started", said)
        self.assertEqual(coreward.CONFIG.read_text(), edited)
        self.assert_enforced()
        # After a revert, the new process would have had something to change.
        self.assertEqual([entry["MESSAGE"] for entry in service.journal() if "COREWARD_OUTCOME" in entry], [])
        self.assertEqual((coreward.STATE / "record.json").read_text(), record)

    def test_the_device_plugins_package_starts_it_and_takes_it_away(self):
        def state():
            return systemctl("show", "--value", "--property=ActiveState", "coreward-isolcpus")

        run(*self.INSTALL_PLUGIN)
        self.assertEqual((state(), systemctl("is-enabled", "coreward-isolcpus")), ("active", "enabled"))
        run(*self.REMOVE_PLUGIN)
        self.assertEqual((state(), PROGRAM.exists()), ("inactive", True))

    def test_an_upgrade_leaves_it_stopped(self):
        self.start_enforcing()
        service.stop()
        self.install("next")
        self.assert_unit("enabled", "inactive")
        self.assert_enforced()

    def test_an_upgrade_gives_a_node_that_was_migrated_earlier_the_drop_ins(self):
        kubelet.configure({"cpuManagerPolicy": "none", "reservedSystemCPUs": "0-1"})
        write_file(coreward.MIGRATION_CONFIG, "pods.placement = true\n")
        self.install("next")
        self.assertIn("--config-dir", systemctl("show", "--property=ExecStart", "kubelet"))
        kubelet.configure({"cpuManagerPolicy": "static", "kubeReserved": {"cpu": "1"}})
        settings = {entry["key"]: entry["value"] for entry in coreward.report("config")["settings"]}
        self.assertEqual((settings["kubelet.cpuManagerPolicy"], settings["kubelet.reservedSystemCPUs"]),
                         ("none", "0-1"))

    def test_an_upgrade_leaves_it_disabled(self):
        systemctl("disable", "coreward")
        self.install("next")
        self.assert_unit("disabled", "inactive")

    def test_removal_stops_it_reverts_and_leaves_the_kubelets_cgroups_to_systemd(self):
        self.start_enforcing()
        said = self.remove()
        self.assert_gone()
        self.assertIn(str(migration.CGROUPS_DROP_IN), said)
        self.assertNotIn("kubelet-needs-cgroup", said)
        self.assertIn(str(migration.CGROUPS_DROP_IN), systemctl("show", "--property=DropInPaths", "kubelet"))
        self.assertNotIn("revert failed", said)
        self.assertEqual(PODS.effective_cpus(), ALL_CPUS)
        self.assert_run_on(ALL_CPUS, 1)

    def test_removal_succeeds_when_revert_fails(self):
        self.start_enforcing()
        service.stop()
        # As a `coreward run` that was started by hand would hold it.
        fcntl.flock(self.enterContext((coreward.STATE / "service.lock").open()), fcntl.LOCK_EX)
        self.assertIn("revert failed", self.remove())
        self.assert_gone()
        self.assert_enforced()


class Deb(Lifecycle, ServiceTest):
    INSTALL_PLUGIN = "dpkg", "--install", "isolcpus.deb"
    REMOVE_PLUGIN = "dpkg", "--purge", "coreward-isolcpus"

    def install(self, name):
        said = output_of("dpkg", "--install", f"{name}.deb")
        self.assertEqual(run("dpkg-query", "--show", "--showformat=${Version}\n", "coreward").stdout,
                         run("dpkg-deb", "--field", f"{name}.deb", "Version").stdout)
        return said

    def remove(self):
        return output_of("dpkg", "--remove", "coreward")

    def purge_if_installed(self):
        run("dpkg", "--purge", "coreward")

    def test_removal_keeps_the_configuration_and_purge_leaves_nothing(self):
        self.start_enforcing()
        write_file(coreward.CONFIG.parent / "conf.d/site.toml", 'mode = "enforce"\n')
        self.remove()
        self.assertIn(str(coreward.CONFIG), leftovers())
        self.purge_if_installed()
        self.assertEqual(leftovers(), set())


class Rpm(Lifecycle, ServiceTest):
    INSTALL_PLUGIN = "rpm", "--install", "--nodeps", "isolcpus.rpm"
    REMOVE_PLUGIN = "rpm", "--erase", "coreward-isolcpus"

    def install(self, name):
        # The guest's libraries are in dpkg's database, where rpm does not look.
        said = output_of("rpm", "--upgrade", "--nodeps", f"{name}.rpm")
        self.assertNotIn("scriptlet failed", said)
        self.assertEqual(run("rpm", "--query", "coreward").stdout,
                         run("rpm", "--query", "--package", f"{name}.rpm").stdout)
        return said

    def remove(self):
        said = output_of("rpm", "--erase", "coreward")
        self.assertNotIn("scriptlet failed", said)
        return said

    def purge_if_installed(self):
        if PROGRAM.exists():
            self.remove()

    def test_it_names_its_libraries_and_protects_its_configuration(self):
        self.assertIn("libsystemd.so.0", run("rpm", "--query", "--requires", "coreward").stdout)
        flags = run("rpm", "--query", "--queryformat", "[%{FILENAMES} %{FILEFLAGS:fflags}\n]", "coreward").stdout
        self.assertIn(f"{coreward.CONFIG} cn", flags.splitlines())

    def test_erasing_leaves_only_the_edited_configuration(self):
        self.start_enforcing()
        self.remove()
        self.assertEqual(leftovers(), {str(coreward.CONFIG.parent), f"{coreward.CONFIG}.rpmsave"})


class Tarball(ServiceTest):
    def setUp(self):
        super().setUp()
        self.addCleanup(shutil.rmtree, coreward.CONFIG.parent, ignore_errors=True)
        folder = self.enterContext(tempfile.TemporaryDirectory())
        run("tar", "-xzf", "first.tar.gz", "-C", folder, "--strip-components=1")
        self.script = f"{folder}/install"

    def test_it_installs_enforces_upgrades_and_is_removed(self):
        self.assertIn("coreward plan", output_of(self.script))
        self.assertEqual((service.show("UnitFileState"), service.show("ActiveState")), ("enabled", "inactive"))
        for file in ("man/man8/coreward.8", "doc/coreward/install.md", "doc/coreward/THIRD-PARTY.txt"):
            self.assertTrue(Path("/usr/local/share", file).is_file(), file)
        coreward.configure()
        edited = coreward.CONFIG.read_text()
        systemctl("start", "coreward", "coreward-isolcpus")
        self.assert_run_on("0-1", 1)

        process = service.pid()
        run(self.script)
        self.assertNotIn(service.pid(), (0, process))
        self.assert_run_on("0-1", 1)

        run("/usr/local/share/coreward/uninstall")
        self.assertEqual(service.show("LoadState"), "not-found")
        self.assert_run_on(ALL_CPUS, 1)
        self.assertEqual(leftovers(), {str(coreward.CONFIG.parent), str(coreward.CONFIG)})
        self.assertEqual(coreward.CONFIG.read_text(), edited)

    def test_with_a_read_only_usr_it_goes_below_another_prefix(self):
        run("mount", "--bind", "--options=ro", "/usr", "/usr")
        self.addCleanup(run, "umount", "--lazy", "/usr")
        self.assertIn("--prefix /opt", run(self.script, expect=2).stderr)
        run(self.script, "--prefix", "/opt")
        systemctl("start", "coreward")
        self.assertEqual(Path(f"/proc/{service.pid()}/exe").readlink(), Path("/opt/bin/coreward"))
        run("/opt/share/coreward/uninstall")
        self.assertEqual(leftovers() | set(Path("/opt").rglob("*coreward*")), set())

    def test_it_does_not_shadow_a_package(self):
        self.addCleanup(run, "dpkg", "--purge", "coreward")
        run("dpkg", "--install", "first.deb")
        before = leftovers()
        self.assertIn("belongs to a package", run(self.script, expect=2).stderr)
        self.assertEqual(leftovers(), before)
