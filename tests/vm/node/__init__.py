"""Helpers for tests that run as root inside a throwaway guest."""
import os

# They rewrite cgroups and stop units, which would wreck a real machine.
if not os.path.exists("/etc/systemd/system/job.service") or "COREWARD_TEST_DRIVER" not in os.environ:
    raise ImportError("these helpers run in a guest only: use tests/vm/run")
