"""Base classes for the tests."""
import unittest
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from . import containerd, kubelet, pods, writes
from .cgroups import KUBELET_CONTROLLERS, Cgroup
from .processes import allowed_cpus
from .reset import reset_node


class NodeAssertions(unittest.TestCase):
    maxDiff = None

    def assert_files(self, expected: Mapping[Cgroup, Mapping[str, str]]) -> None:
        self.assertEqual(
            {cgroup.path: {name: cgroup.read(name) for name in files} for cgroup, files in expected.items()},
            {cgroup.path: dict(files) for cgroup, files in expected.items()})

    def assert_run_on(self, cpus: str, *pids: int) -> None:
        self.assertTrue(pids, "there is no process to look at")
        self.assertEqual({pid: allowed_cpus(pid) for pid in pids}, dict.fromkeys(pids, cpus))

    def assert_fit_for_the_kubelet(self, *cgroups: Cgroup) -> None:
        for cgroup in cgroups:
            self.assertEqual(KUBELET_CONTROLLERS - cgroup.controllers(), set(), f"missing in {cgroup.path}")

    @contextmanager
    def assert_writes_nothing(self) -> Iterator[None]:
        with writes.recorded() as written:
            yield
        self.assertEqual(written, set())


class NodeTest(NodeAssertions):
    """Each test starts on a node that coreward has never touched."""

    def setUp(self) -> None:
        self.addCleanup(reset_node)

    def start_kubernetes(self) -> None:
        self.addCleanup(containerd.stop)
        containerd.start()
        self.addCleanup(kubelet.stop)
        kubelet.restart()
        self.addCleanup(pods.remove_all)
