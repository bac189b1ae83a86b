"""The suite that the fake kernel passes, on a real kernel, libcgroup and systemd. It needs `--in .../kernel_test`."""
from node.case import NodeTest
from node.commands import run

# On v2, systemd may at any moment take from the root cgroup a controller that no unit uses.
USING_EVERY_CONTROLLER = ("systemd-run", "--quiet", "--scope", "--slice=job.slice", "--property=AllowedCPUs=0-7",
                          "--property=CPUWeight=100", "--property=MemoryAccounting=yes",
                          "--property=TasksAccounting=yes")


class Suite(NodeTest):
    def test_the_real_kernel_does_as_the_fake_one(self):
        self.assertRegex(run(*USING_EVERY_CONTROLLER, "./kernel_test", "--gtest_filter=*/real").stdout,
                         r"PASSED  \] [1-9]\d+ tests")
