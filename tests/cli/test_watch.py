"""What `explain --for` refuses. The watch itself needs a kernel, so test_watch in tests/vm has the rest."""
from running_node import RunningNode


class Watch(RunningNode):
    def test_a_watch_needs_a_duration_a_cpu_and_a_running_node(self):
        for subject, duration, cause in (("cpu2", "10", "with its unit"), ("cpu2", "2h", "from 10ms to 1h"),
                                         ("default/a", "1s", "names none"), ("600", "1s", "names none"),
                                         ("cpu2", "1s", "without --root")):
            self.assertIn(cause, self.coreward("explain", subject, "--for", duration, expect=2).stderr)
