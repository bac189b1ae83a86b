"""The suite that the fake kernel passes, on a real kernel, libcgroup and systemd. It needs `--in .../kernel_test`."""
from node.case import NodeTest
from node.commands import run


class Suite(NodeTest):
    def test_the_real_kernel_does_as_the_fake_one(self):
        self.assertRegex(run("./kernel_test", "--gtest_filter=*/real").stdout, r"PASSED  \] [1-9]\d+ tests")
