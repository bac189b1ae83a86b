"""What the kernel was asked at boot, against what it shows. test_boot_arguments in tests/vm asks real kernels."""
import os
import subprocess

from capture import CPU, TOML
from running_node import KERNEL_THREAD
from test_doctor import DoctorTest

IGNORED, PENDING, CLOCK = "boot-argument-ignored", "boot-argument-pending", "clock-source"
CLOCKS = "/sys/devices/system/clocksource/clocksource0"
DEFAULT_MASK = "/proc/irq/default_smp_affinity"
GRUB = "/etc/default/grub"
RENDERED = "isolcpus=managed_irq,2-7 nohz_full=2-7 rcu_nocbs=2-7 irqaffinity=0-1"
SECRET = "hunter2"


class BootTest(DoctorTest):
    def boot(self, arguments, isolated="", nohz_full="(null)", mask="ff", clocks="tsc hpet acpi_pm"):
        """The first of the clocks is in use. A kernel that is built without nohz_full has None for it."""
        self.write("/proc/cmdline", f"ro password={SECRET} {arguments}")
        self.write(f"{CPU}/isolated", isolated)
        file = self.write(f"{CPU}/nohz_full", nohz_full)
        if nohz_full is None:
            file.unlink()
        self.write(DEFAULT_MASK, mask)
        self.write(f"{CLOCKS}/current_clocksource", clocks.split()[0])
        self.write(f"{CLOCKS}/available_clocksource", clocks)

    def build_kernel(self, *lines):
        self.write("/proc/sys/kernel/osrelease", "6.12.9")
        self.write("/boot/config-6.12.9", "\n".join([f'CONFIG_CMDLINE="{SECRET}"', *lines]))

    def about_the_boot(self):
        return [one for one in self.report("doctor", expect=None)["findings"] if one["id"] in (IGNORED, PENDING, CLOCK)]

    def assert_one(self, name, *parts, severity="warning"):
        [found] = self.about_the_boot()
        self.assertEqual((found["id"], found["severity"]), (name, severity), found)
        self.assertTrue(found["evidence"])
        subprocess.run(["bash", "-n", "-c", found["fix"]], check=True)
        for part in parts:
            self.assertIn(part, "\n".join([found["message"], *found["evidence"], found["fix"]]))

    def assert_same_on_a_snapshot(self):
        found, node = self.about_the_boot(), self.root
        self.assertNotIn(SECRET, self.switch_to_snapshot())
        self.assertEqual(self.about_the_boot(), found)
        self.root = node


class Lists(BootTest):
    def test_arguments_that_took_effect_raise_nothing(self):
        for arguments, shown in (
                (RENDERED, {"nohz_full": "2-7", "mask": "03"}),
                ("isolcpus=nohz,domain,4-N nohz-full=4,5,6,7, rcu_nocbs", {"isolated": "4-7", "nohz_full": "4-7"}),
                ('isolcpus="2-7:1/2" 3', {"isolated": "2,4,6"}),
                ("isolcpus=6-7 isolcpus=6,7 isolcpus=managed_irq,4-7 nohz_full=4-7",
                 {"isolated": "6-7", "nohz_full": "4-7"}),
                ("rcu_nocbs=all rcu_nocb_poll nohz=on tuned.isolcpus=1 nr_cpus=8 maxcpus=8 irqpoll -- single", {})):
            with self.subTest(arguments):
                self.boot(arguments, **shown)
                self.assertEqual(self.about_the_boot(), [])
                self.assert_passed(IGNORED)

    def test_each_slip_is_named_with_its_cause(self):
        for arguments, shown, cause in (
                ("nohz_full=7-2", {}, "runs backwards"),
                ("isolcpus=2-7,domain", {}, "flags go before"),
                ("nohz_full=2\u20137", {}, "pasted character"),
                ("rcu_nocbs=2;3", {}, "offloads every CPU"),
                ("isolcpus=2, 3", {"isolated": "2"}, "a space ends"),
                ("isolcpus=2-3 6-7", {"isolated": "2-3"}, "a space ends"),
                ("nohz_full = 2-7", {}, "a space ends"),
                ("isolcpus=", {}, "names no CPU"),
                ("isolcpus=2-15", {}, "no CPU 8-15"),
                ("isolcpus=2-15", {"isolated": "2-7"}, "no CPU 8-15"),
                ("rcu_nocbs=2-8", {}, "no CPU 8"),
                ("irqaffinity=0,8", {"mask": "01"}, "no CPU 8"),
                ("isolcpus=0-7", {"isolated": "1-7"}, "every CPU"),
                ("nohz_full=0-3", {"nohz_full": "1-3"}, "keeps the tick of CPU 0"),
                ("isolcpus=1-3 nohz_full=0-3", {"nohz_full": "1-3", "isolated": "1-3"}, "keeps the tick of CPU 0"),
                ("isolcpus=managed-irq,domain,2-7", {}, '"managed-irq" is no flag'),
                ("isolcpus=domian,managed_irq,2-7", {}, '"domian" is no flag'),
                ("nohz_full=2-3 isolcpus=nohz,domain,2-7", {"nohz_full": "2-3"}, "those of nohz_full=2-3"),
                ("isolcpus=nohz,domain,2-7 nohz_full=2-3", {"nohz_full": "2-7", "isolated": "2-7"}, "comes first"),
                ("isolcpus=2-3 isolcpus=6-7", {"isolated": "2-3"}, "those of isolcpus=2-3"),
                ("nohz_full=4 isolcpus=managed_irq,4 isolcpus=managed_irq,5", {"nohz_full": "4"}, "comes first"),
                ("irqaffinity=0 irqaffinity=0-1", {"mask": "03"}, "only the last"),
                ("-- nohz_full=2-7", {}, "after --"),
                ("isolcpu=2-7", {}, "Spell it isolcpus="),
                ("rcu_nocb=2-7", {}, "Spell it rcu_nocbs="),
                ("irq_affinity=0-1", {}, "Spell it irqaffinity="),
                ("nohz=full", {}, "Write nohz_full="),
                ("nohz=off nohz_full=2-7", {"nohz_full": "2-7"}, "nohz=off"),
                ("nohz_full=2-7", {}, "did not take it for CPU 2-7"),
                ("irqaffinity=0,6-7 isolcpus=6-7", {"isolated": "6-7", "mask": "c1"}, "List the other CPUs")):
            with self.subTest(arguments):
                self.boot(arguments, **shown)
                self.assert_one(IGNORED, cause)
                self.assert_same_on_a_snapshot()

    def test_what_may_be_meant_is_only_information(self):
        for arguments, shown, cause in (("isolcpus=nohz,2-7", {"nohz_full": "2-7"}, "domain is not among them"),
                                        ("nohz_full=all", {"nohz_full": "1-7"}, "every CPU"),
                                        ("irqaffinity=1", {"mask": "03"}, "adds CPU 0")):
            with self.subTest(arguments):
                self.boot(arguments, **shown)
                self.assert_one(IGNORED, cause, severity="info")

    def test_a_cpu_that_can_be_plugged_in_later_may_be_named(self):
        self.write(f"{CPU}/possible", "0-15")
        self.boot("isolcpus=6-N", isolated="6-15")
        self.assert_passed(IGNORED)


class Options(BootTest):
    def test_a_kernel_without_nohz_full(self):
        self.boot("nohz_full=2-7", nohz_full=None)
        self.assert_one(IGNORED, "built without CONFIG_NO_HZ_FULL", "nohz_full does not exist")
        self.assert_same_on_a_snapshot()
        self.boot("isolcpus=nohz,domain,2-7", nohz_full=None)
        self.build_kernel("# CONFIG_NO_HZ_FULL is not set", "CONFIG_CPU_ISOLATION=y")
        self.assert_one(IGNORED, "/boot/config-6.12.9 does not set CONFIG_NO_HZ_FULL")
        self.assert_same_on_a_snapshot()

    def test_a_kernel_without_cpu_isolation(self):
        self.boot("isolcpus=2-7", nohz_full=None)
        self.build_kernel("# CONFIG_CPU_ISOLATION is not set")
        self.assert_one(IGNORED, "built without CONFIG_CPU_ISOLATION")

    def test_offloaded_callbacks_are_told_by_the_threads_or_the_configuration(self):
        self.boot("rcu_nocbs=6-7", nohz_full=None)
        self.assert_not_checked(IGNORED)
        self.process(2, "kthreadd", "/", flags=KERNEL_THREAD)
        self.process(9, "rcuop/7", "/user.slice")
        self.assert_one(IGNORED, "built without CONFIG_RCU_NOCB_CPU", "no rcuo thread")
        self.process(10, "rcuop/6", "/", flags=KERNEL_THREAD)
        self.assert_one(IGNORED, "did not take it for CPU 7")
        self.process(11, "rcuop/7", "/", flags=KERNEL_THREAD)
        self.assert_passed(IGNORED)

    def test_a_configuration_that_does_not_mention_offloading(self):
        self.boot("rcu_nocbs=6-7", nohz_full=None)
        self.build_kernel("# CONFIG_NO_HZ_FULL is not set")
        self.assert_one(IGNORED, "does not set CONFIG_RCU_NOCB_CPU")
        self.build_kernel("# CONFIG_NO_HZ_FULL is not set", "CONFIG_RCU_NOCB_CPU=y")
        self.assert_passed(IGNORED)


class DefaultAffinity(BootTest):
    def test_a_widened_mask_is_found_and_its_fix_clears_it(self):
        self.boot("irqaffinity=0-1", mask="ff")
        self.assert_one(IGNORED, "may go to CPU 2-7")
        self.assert_same_on_a_snapshot()
        subprocess.run(["bash", "-ec", self.fix_of(IGNORED).replace("/proc/", f"{self.root}/proc/")], check=True)
        self.assert_passed(IGNORED)

    def test_a_narrowed_mask_is_no_fault_nor_one_that_is_chosen_by_whoever_is_in_charge(self):
        self.boot("irqaffinity=0-3", mask="03")
        self.assert_passed(IGNORED)
        self.boot("irqaffinity=0 nohz_full=4-7 tuned.non_isolcpus=0f", nohz_full="4-7", mask="0f")
        self.assert_passed(IGNORED)
        self.write(DEFAULT_MASK, "1f")
        self.assert_one(IGNORED, "may go to CPU 4")
        self.write(TOML, 'cpus.reserved = "0-1"\nquiet.enable = true')
        self.boot("irqaffinity=0", mask="03")
        self.assert_passed(IGNORED)

    def test_an_unreadable_mask_is_unknown(self):
        self.boot("irqaffinity=0-1")
        self.make_unreadable(DEFAULT_MASK)
        self.assert_not_checked(IGNORED)


class Clock(BootTest):
    def test_an_unstable_tsc_keeps_the_tick_on(self):
        for more, cause in (("", "has found the TSC unstable"), ("clocksource=tsc", "add tsc=reliable"),
                            ("tsc=unstable", "Remove tsc=unstable")):
            with self.subTest(more):
                self.boot(f"nohz_full=2-7 {more}", nohz_full="2-7", clocks="hpet acpi_pm")
                self.assert_one(CLOCK, "the tick never stops on the nohz_full CPUs 2-7", cause)
                self.assert_same_on_a_snapshot()

    def test_clocks_under_which_the_tick_can_stop(self):
        for clocks in ("tsc hpet", "kvm-clock hpet acpi_pm", "arch_sys_counter", "hyperv_clocksource_tsc_page", "xen"):
            with self.subTest(clocks):
                self.boot("nohz_full=2-7 tsc=reliable tsc=nowatchdog", nohz_full="2-7", clocks=clocks)
                self.assert_passed(CLOCK)
        self.boot("", clocks="hpet acpi_pm")
        self.assert_not_applicable(CLOCK)

    def test_a_slow_clock_beside_isolated_cpus_is_information(self):
        self.boot("isolcpus=6-7", isolated="6-7", clocks="hpet acpi_pm")
        self.assert_one(CLOCK, "the clock source is hpet", severity="info")
        self.make_unreadable(f"{CLOCKS}/available_clocksource")
        self.assert_not_checked(CLOCK)

    def test_another_clock_than_was_asked_for(self):
        for arguments, clocks, part, severity in (
                ("clocksource=tsc", "hpet acpi_pm", "add tsc=reliable", "warning"),
                ("tsc=nowatchdog", "acpi_pm", "in spite of the boot argument tsc=nowatchdog", "warning"),
                ("clocksource=kvmclock", "tsc kvm-clock", "Remove clocksource=kvmclock", "warning"),
                ("tsc=reliable,nowatchdog", "tsc", "a tsc= of its own", "warning"),
                ("clocksource=tsc", "arch_sys_counter", "does not offer", "info"),
                ("clocksource=tsc", "kvm-clock tsc", "echo tsc >", "warning")):
            with self.subTest(arguments):
                self.boot(arguments, clocks=clocks)
                self.assert_one(CLOCK, part, severity=severity)
        subprocess.run(["bash", "-ec", self.fix_of(CLOCK).replace("/sys/", f"{self.root}/sys/")], check=True)
        self.assert_passed(CLOCK)


class NextBoot(BootTest):
    def test_each_file_from_which_the_next_boot_gets_its_arguments(self):
        for path, text, tool in (
                (GRUB, f'GRUB_PASSWORD="${SECRET}"\nGRUB_CMDLINE_LINUX_DEFAULT="key={SECRET} isolcpus=6-7"',
                 "update-grub"),
                (f"{GRUB}.d/rt.cfg", "RT='isolcpus=6-7'\nexport GRUB_CMDLINE_LINUX=\"${GRUB_CMDLINE_LINUX} $RT\"",
                 "update-grub"),
                (GRUB, 'GRUB_CMDLINE_LINUX="isolcpus=6-7"\nGRUB_CMDLINE_LINUX+=" quiet"', "update-grub"),
                (GRUB, 'LIST=6-7 \nGRUB_CMDLINE_LINUX="quiet"\nGRUB_CMDLINE_LINUX+=" isolcpus=${LIST}"', "update-grub"),
                ("/etc/kernel/cmdline", f"# nohz_full=1\nroot={SECRET}\nisolcpus=6-7", "kernel-install"),
                ("/etc/tuned/bootcmdline", 'TUNED_BOOT_CMDLINE="skew_tick=1 isolcpus=6-7"', "restart tuned"),
                ("/etc/coreward/kernel-args", "# From `coreward setup`.\nisolcpus=6-7", "grubby")):
            with self.subTest(path):
                file = self.write(path, text)
                self.boot("isolcpus=7", isolated="7")
                self.assert_one(PENDING, f"without isolcpus=6-7, which {path} has", "has isolcpus=7, not", tool)
                self.assert_same_on_a_snapshot()
                self.boot("isolcpus=6-7", isolated="6-7")
                self.assert_passed(PENDING)
                file.unlink()

    def test_a_drop_in_that_forgets_the_earlier_value(self):
        self.boot("")
        self.write(GRUB, 'GRUB_CMDLINE_LINUX_DEFAULT="nohz_full=2-7"')
        self.write(f"{GRUB}.d/50-cloud.cfg", 'GRUB_CMDLINE_LINUX_DEFAULT="console=ttyS0"')
        self.assert_one(PENDING, "50-cloud.cfg sets that variable anew")
        self.assert_same_on_a_snapshot()
        self.write(f"{GRUB}.d/50-cloud.cfg", 'GRUB_CMDLINE_LINUX_DEFAULT="nohz_full=4-7"')
        self.boot("nohz_full=4-7", nohz_full="4-7")
        self.assert_passed(PENDING)

    def test_what_the_boot_loader_would_not_get_is_no_fault(self):
        self.boot("")
        self.write(GRUB, '#GRUB_CMDLINE_LINUX="isolcpus=1"\nUNUSED="isolcpus=2"\n'
                         'if false; then\n  GRUB_CMDLINE_LINUX="isolcpus=3"\nfi')
        self.write(f"{GRUB}.d/rt.cfg.bak", 'GRUB_CMDLINE_LINUX="isolcpus=4"')
        self.assert_not_applicable(PENDING)
        self.write(GRUB, 'GRUB_CMDLINE_LINUX="isolcpus=$(cat x)"')
        self.assert_not_checked(PENDING)
        self.make_unreadable(GRUB)
        self.assert_not_checked(PENDING)

    def test_setups_own_file_is_information_until_a_reboot_has_not_helped(self):
        self.boot("")
        self.write("/proc/stat", "btime 2000")
        file = self.write(f"{GRUB}.d/90-coreward.cfg", f'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX {RENDERED}"')
        for written, severity in ((3000, "info"), (1000, "warning")):
            os.utime(file, (written, written))
            self.assert_one(PENDING, RENDERED, severity=severity)
            self.assert_same_on_a_snapshot()

    def test_a_wrong_argument_is_traced_to_its_file(self):
        self.write(GRUB, 'GRUB_CMDLINE_LINUX="isolcpus=6, 7"')
        self.boot("isolcpus=6, 7", isolated="6")
        self.assert_one(IGNORED, f"It comes from {GRUB}")
