"""doctor on what a real kernel has made of its arguments. Each class names those that its guest must boot with."""
import unittest
from pathlib import Path

from node import coreward
from node.commands import run

IDS = ("boot-argument-ignored", "boot-argument-pending", "clock-source")


def findings(*options):
    return [one for one in coreward.report(*options, "doctor", expect=None)["findings"] if one["id"] in IDS]


class Right(unittest.TestCase):
    """isolcpus=managed_irq,domain,6-7 nohz_full=6-N rcu_nocbs=4-7 irqaffinity=0-1 clocksource=tsc"""

    def assert_passed(self):
        checks = coreward.report("doctor", expect=None)["checks"]
        self.assertEqual((findings(), checks["boot-argument-ignored"], checks["clock-source"]),
                         ([], "passed", "passed"))

    def test_nothing_is_found(self):
        self.assert_passed()

    def test_what_was_changed_since_the_boot_is_found_and_its_fix_clears_it(self):
        for file, value, part in (("/proc/irq/default_smp_affinity", "ff", "may go to CPU 2-7"),
                                  ("/sys/devices/system/clocksource/clocksource0/current_clocksource", "acpi_pm",
                                   "in spite of the boot argument clocksource=tsc")):
            Path(file).write_text(value)
            [found] = findings()
            self.assertIn(part, found["message"])
            run("bash", "-ec", found["fix"])
            self.assert_passed()


class Wrong(unittest.TestCase):
    """nohz_full=0,4-5 isolcpus=nohz,domain,6-7 isolcpus=2-9000 rcu_nocb=4-5 irqaffinity=0, 7 tsc=unstable"""

    def test_each_is_named_also_on_a_snapshot(self):
        shown = [Path("/sys/devices/system/cpu", name).read_text().strip() for name in ("nohz_full", "isolated")]
        self.assertEqual(shown, ["4-5", ""])
        found = findings()
        causes = ("nohz_full=0,4-5 .* keeps the tick of CPU 0", "isolcpus=nohz,domain,6-7 .* those of nohz_full=0,4-5",
                  "isolcpus=2-9000 .* cannot read", "rcu_nocb=4-5 .* no argument of that name",
                  "irqaffinity=0, 7 .* a space", "tick never stops .* tsc=unstable")
        self.assertEqual(len(found), len(causes), found)
        for cause in causes:
            self.assertRegex("\n".join(one["message"] for one in found), cause)
        run("sh", "-ec", "mkdir /tmp/node && coreward snapshot - | tar -xzC /tmp/node")
        self.assertEqual(findings("--root", "/tmp/node"), found)
