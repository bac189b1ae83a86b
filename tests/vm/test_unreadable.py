"""The service takes a read that fails for unknown, undoes nothing, and recovers when the read works again."""
from contextlib import contextmanager
from pathlib import Path

from node import coreward, service
from node.cgroups import CPUS, MEMORY, PODS, SYSTEM_SLICE
from node.commands import run, systemctl
from node.service_case import ServiceTest

IN_SYNC = "coreward_in_sync"


class Unreadable(ServiceTest):
    @contextmanager
    def unreadable(self, path):
        """A socket cannot be opened. Only the service sees this mount."""
        inside = ("nsenter", "--mount", "--target", str(service.pid()))
        run(*inside, "mount", "--bind", "/run/systemd/private", path)
        try:
            systemctl("reload", "coreward")
            yield
        finally:
            run(*inside, "umount", path)

    def test_nothing_is_undone_and_the_node_is_not_in_sync(self):
        coreward.configure(system_reserved={"memory": "100Mi"})
        self.start()
        kept = {PODS: {CPUS: "2-5", MEMORY: PODS.read(MEMORY)}, SYSTEM_SLICE: {CPUS: "0-1"}}
        self.assertEqual(kept[PODS][MEMORY], coreward.planned_files()[PODS][MEMORY])
        controllers = "/sys/fs/cgroup/cgroup.controllers"
        for path in ("/proc/1/stat", "/proc/meminfo",
                     controllers if Path(controllers).exists() else f"/proc/{service.pid()}/mountinfo"):
            with self.subTest(path):
                service.wait_for_metric(IN_SYNC, 1)
                with self.unreadable(path):
                    service.wait_for_metric(IN_SYNC, 0)
                    self.assert_files(kept)
                    self.assertEqual(service.metrics()["coreward_config_valid"], 1)
                    self.assertTrue(any(entry.get("COREWARD_WARNING_ID") == "node-unreadable"
                                        and Path(path).name in entry["MESSAGE"] for entry in service.journal()))
                service.wait_for_metric(IN_SYNC, 1)
                self.assert_files(kept)
