"""The ways to give a fleet coreward, each with the real tool."""
import errno
import json
import os
import re
import shutil
from pathlib import Path

from node import coreward, migration, service
from node.case import NodeAssertions, NodeTest
from node.commands import run, systemctl, wait_for, write_file

SETTINGS = Path("/etc/coreward/conf.d/50-ansible.toml")


class Ansible(NodeTest):
    """Every host of the inventory is this guest, with settings of its own."""

    def play(self, expect, **hosts):
        for name, reserved in hosts.items():
            write_file(Path(f"/run/{name}.toml"), f'cpus.reserved = "{reserved}"\n')
        write_file(Path("/run/inventory"), "".join(f"{name} coreward_config=/run/{name}.toml\n" for name in hosts))
        variables = {"ansible_connection": "local", "ansible_python_interpreter": "/usr/bin/python3",
                     "ansible_become": False, "ansible_pipelining": True, "coreward_package": "/in/first.deb",
                     "coreward_settle": 1}
        log = run("env", "LC_ALL=C.UTF-8", "ansible-playbook", "--inventory=/run/inventory", "fleet/ansible/site.yml",
                  f"--extra-vars={json.dumps(variables)}", expect=expect, timeout=900).stdout
        return log, dict(re.findall(r"^(\w+) +: ok=\d+ +changed=(\d+)", log, re.MULTILINE))

    def test_it_goes_node_by_node_and_stops_at_the_first_bad_one(self):
        self.addCleanup(migration.remove_all)
        self.addCleanup(run, "dpkg", "--purge", "coreward")
        log, changes = self.play(2, first="0-99", never="0-1")
        self.assertEqual(list(changes), ["first"], log)
        self.assertEqual((run("systemctl", "is-enabled", "coreward", expect=1).stdout, list(SETTINGS.parent.iterdir())),
                         ("disabled\n", []))

        log, changes = self.play(2, good="0-1", same="0-1", wrong="0-7", never="2-3")
        self.assertEqual((sorted(changes), changes["same"]), (["good", "same", "wrong"], "0"), log)
        self.assertIn("cannot be reserved", log)
        self.assertEqual([file.read_text() for file in SETTINGS.parent.iterdir()], ['cpus.reserved = "0-1"\n'])
        self.assertTrue(coreward.status()["in_sync"])
        self.assert_run_on("0-1", service.pid())
        self.assertIn('"0-1,6-7"', migration.DROP_IN.read_text())


class CloudInit(NodeTest):
    def test_the_example_installs_and_enforces(self):
        self.addCleanup(migration.remove_all)
        self.addCleanup(run, "dpkg", "--purge", "coreward")
        seed = Path("/var/lib/cloud/seed/nocloud")
        write_file(seed / "meta-data", "instance-id: test\n")
        write_file(seed / "user-data", Path("fleet/cloud-init.yaml").read_text().replace(
            "https://example.com/coreward.deb", "file:///in/first.deb"))
        # Only the seed, so that it asks no metadata service.
        write_file(Path("/etc/cloud/cloud.cfg.d/99-test.cfg"), json.dumps({
            "datasource_list": ["NoCloud"], "network": {"config": "disabled"}, "cloud_init_modules": ["write-files"],
            "cloud_config_modules": ["runcmd"], "cloud_final_modules": ["scripts-user"]}))
        run("cloud-init", "schema", "--config-file", "fleet/cloud-init.yaml")
        for stage in (("init", "--local"), ("init",), ("modules", "--mode=config"), ("modules", "--mode=final")):
            run("cloud-init", *stage, timeout=300)
        self.assertEqual(coreward.status()["quiet"]["cpus"], "6-7")
        self.assert_run_on("0-1", service.pid())
        self.assertIn('"0-1,6-7"', migration.DROP_IN.read_text())
        self.assertIn("--config-dir", systemctl("show", "--property=ExecStart", "kubelet"))
        self.assertRegex(run("dpkg", "--remove", "coreward").stderr, f"{migration.DROP_IN}.*`coreward setup --undo`")


class InstallSysext(NodeAssertions):
    def test_the_steps_of_the_manual(self):
        self.assertIsNone(shutil.which("coreward"))
        run("modprobe", "--all", "loop", "squashfs", "overlay")
        run("sh", "-ec", """
            install -D -m 644 first.raw /etc/extensions/coreward.raw
            systemctl enable systemd-sysext
            systemd-sysext refresh
            cp /usr/lib/systemd/system/coreward.service /etc/systemd/system
            install -D -m 644 -t /etc/systemd/system-preset /usr/lib/systemd/system-preset/80-coreward.preset
            systemctl daemon-reload
            coreward setup""", timeout=300)
        # An image's first boot applies the presets, before it merges extensions.
        run("systemd-sysext", "unmerge")
        write_file(Path("/run/systemd/system-preset/99-default.preset"), "disable *\n")
        systemctl("preset", "coreward")
        # The guest has no udev to load them.
        write_file(Path("/etc/systemd/system/systemd-sysext.service.d/modules.conf"),
                   "[Service]\nExecStartPre=/sbin/modprobe --all loop squashfs overlay\n")


class BootWithSysext(NodeAssertions):
    def test_it_enforces_from_a_read_only_usr(self):
        with self.assertRaises(OSError) as refused:
            Path("/usr/bin/new").touch()
        self.assertEqual(refused.exception.errno, errno.EROFS)
        self.assertIn(b":bin_t:", os.getxattr("/usr/bin", "security.selinux"))
        wait_for("the service", lambda: service.show("ActiveState") == "active")
        self.assertEqual((service.show("NRestarts"), coreward.status()["in_sync"]), ("0", True))
        self.assert_run_on("0-1", service.pid())
        self.assertIn("kubelet.service", systemctl("show", "--property=Before", "coreward"))
