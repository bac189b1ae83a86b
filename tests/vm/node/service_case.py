"""The base class for tests of the service, whose work is done a moment later."""
from collections.abc import Mapping
from contextlib import suppress

from . import processes, service
from .case import NodeTest
from .cgroups import Cgroup
from .commands import wait_for

# Well under the minute after which the service would look by itself.
PATIENCE = 30


class ServiceTest(NodeTest):
    def start(self) -> int:
        self.addCleanup(service.stop)
        return service.start()

    def assert_soon(self, expected: Mapping[Cgroup, Mapping[str, str]]) -> None:
        def in_place() -> bool:
            with suppress(OSError):
                return all(cgroup.read(name) == value
                           for cgroup, files in expected.items() for name, value in files.items())
            return False

        try:
            wait_for("a repair", in_place, timeout=PATIENCE)
        except AssertionError:
            self.assert_files(expected)
            raise

    def assert_soon_run_on(self, cpus: str, *pids: int) -> None:
        with suppress(AssertionError):
            wait_for("a move", lambda: set(map(processes.allowed_cpus, pids)) == {cpus}, timeout=PATIENCE)
        self.assert_run_on(cpus, *pids)

    def warning_ids(self) -> set[str | None]:
        return {entry.get("COREWARD_WARNING_ID") for entry in service.journal()}
