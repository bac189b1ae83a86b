#include <cerrno>
#include <random>

#include "cgroupfs/irqbalance.h"
#include "quiet_node.h"

namespace coreward {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

struct Masks : testing::Test, QuietNode {};

TEST_F(Masks, AllMovesOffExclusiveCpusAndBack) {
  kernel.add_interrupt(24, "eth0");
  const int kswapd = kernel.add_kernel_thread("kswapd1", cpus("4-7"));
  const int rcu = kernel.add_kernel_thread("rcu_preempt", cpus("0-7"));
  const int follower = kernel.add_kernel_thread("irq/24-eth0", cpus("4"));
  kernel.put_file("/sys/class/net/eth0/queues/rx-0/rps_cpus", "3c");
  kernel.put_file("/sys/class/net/eth0/queues/rx-1/rps_cpus", "00");
  const auto all = [&] {
    return std::vector{irq(24),
                       value(Kind::kDefaultAffinity),
                       value(Kind::kWorkqueueCpus),
                       thread(kswapd),
                       thread(rcu),
                       thread(follower),
                       value(Kind::kRpsCpus, "eth0/queues/rx-0"),
                       value(Kind::kRpsCpus, "eth0/queues/rx-1")};
  };
  const std::vector<std::string> before = all();
  EXPECT_THAT(apply(), IsEmpty());
  EXPECT_FALSE(has_record());

  pin("4-7");
  EXPECT_THAT(all(), ElementsAre("0-3", "0-3", "0-3", "0-3", "0-3", "4", "2-3", ""));
  pin("4-5");
  EXPECT_THAT(all(), ElementsAre("0-3,6-7", "0-3,6-7", "0-3,6-7", "6-7", "0-3,6-7", "4", "2-3", ""));
  EXPECT_THAT(apply(), IsEmpty());
  pin("");
  EXPECT_EQ(all(), before);
  EXPECT_FALSE(has_record());
}

TEST_F(Masks, OnlyMasksThatChangeAreWritten) {
  kernel.add_interrupt(24, "near", cpus("0-1"));
  kernel.add_interrupt(25, "far", cpus("4-7"));
  pin("4");
  std::vector<std::string> written;
  kernel.before_change = [&](const std::string& path) {
    if (path.ends_with("_list")) written.push_back(path);
    return Result<void>();
  };
  pin("2,4");
  pin("2,4-5");
  EXPECT_THAT(written, ElementsAre("/proc/irq/25/smp_affinity_list"));
}

TEST_F(Masks, AnInterruptStaysOnItsDevicesNodeWhereItCan) {
  kernel.add_interrupt(24, "alone", cpus("4"), 1);
  kernel.add_interrupt(25, "straddling", cpus("3-4"), 1);
  kernel.add_interrupt(26, "anywhere", cpus("5"), 1);
  set_irq(26, "0-7");
  kernel.add_interrupt(27, "put-elsewhere", cpus("2-3"), 1);
  pin("2,4-5");
  EXPECT_THAT((std::vector{irq(24), irq(25), irq(26), irq(27)}), ElementsAre("6-7", "6-7", "6-7", "3"));
  EXPECT_THAT(apply(), IsEmpty());
  pin("4-7");
  EXPECT_THAT((std::vector{irq(24), irq(25), irq(26), irq(27)}), ElementsAre("0-3", "3", "0-3", "2-3"));
}

TEST_F(Masks, AnInterruptThatInheritedOurDefaultGetsTheEarlierOne) {
  kernel.add_interrupt(24, "chosen", cpus("0-3"));
  pin("4-7");
  kernel.add_interrupt(25, "seen");
  apply();
  pin("2,4-5");
  kernel.add_interrupt(26, "unseen");
  kernel.add_interrupt(27, "unseen-on-a-node", {}, 1);
  revert();
  EXPECT_THAT((std::vector{irq(24), irq(25), irq(26), irq(27)}), ElementsAre("0-3", "0-7", "0-7", "4-7"));
  EXPECT_FALSE(has_record());
}

TEST_F(Masks, ANeighboursMaskStaysUnlessItHasAQuietCpu) {
  kernel.add_interrupt(24, "eth0");
  pin("4-5");
  set_irq(24, "4");
  EXPECT_FALSE(in_sync(must(survey(node.root, node.hierarchy, whole_plan(), /*force=*/false))));
  apply();
  EXPECT_EQ(irq(24), "0-3,6-7");
  set_irq(24, "2-3");
  EXPECT_THAT(apply(), IsEmpty());
  pin("3-5");
  EXPECT_EQ(irq(24), "2");
  pin("");
  EXPECT_EQ(irq(24), "2-3");
}

TEST_F(Masks, WhenVectorsRunOutSharedCpusTakeTheRestAndThenItFails) {
  settings.housekeeping = {Housekeeping::kReserved, "toml"};
  kernel.vectors_per_cpu = 2;
  for (int number = 0; number < 9; ++number)
    kernel.add_interrupt(number, "queue", CpuSet{number < 8 ? 4 + number / 2 : 3});
  const std::vector<Change> items = pin("4-7");
  std::map<std::string, int> masks;
  for (int number = 0; number < 9; ++number) ++masks[irq(number)];
  EXPECT_EQ(masks, (std::map<std::string, int>{{"0-1", 4}, {"0-3", 4}, {"7", 1}}));
  const auto failure = std::ranges::find(items, Outcome::kFailed, &Change::outcome);
  ASSERT_NE(failure, items.end());
  EXPECT_THAT(failure->note, HasSubstr("no free interrupt vector"));
  EXPECT_EQ(apply().size(), 1U);
}

TEST_F(Masks, WhatTheKernelRefusesIsTriedOnceAndIsNoDrift) {
  kernel.add_interrupt(24, "unheard-of-queue", cpus("4"));
  kernel.managed_interrupts = {24};
  EXPECT_TRUE(in_sync(pin("4-5")));
  EXPECT_THAT(apply(), IsEmpty());
  EXPECT_EQ(plan().interrupts.at(0).wanted, std::nullopt);
  EXPECT_EQ(plan().unmoved.at(0).str(), "IRQ 24 (unheard-of-queue): the kernel refuses to move them");
  revert();
  EXPECT_FALSE(has_record());
}

TEST_F(Masks, TheLastOnlineCpuKeepsTheKernelsWork) {
  kernel.add_interrupt(24, "eth0");
  for (const int cpu : {0, 1}) kernel.set_online(cpu, false);
  pin("2-7");
  EXPECT_EQ(plan().housekeeping, cpus("2"));
  EXPECT_THAT(warning_ids(), ElementsAre("quiet-no-housekeeping"));
  EXPECT_EQ(kernel.harms, 0);
}

TEST_F(Masks, AMaskWhoseCpusAreOfflineWaitsForThem) {
  kernel.add_interrupt(24, "eth0", cpus("7"));
  pin("4-5");
  // The kernel gives such an interrupt every online CPU.
  kernel.set_online(7, false);
  set_irq(24, "0-6");
  EXPECT_TRUE(in_sync(apply()));
  EXPECT_EQ(irq(24), "0-3,6");
  kernel.set_online(7, true);
  apply();
  EXPECT_EQ(irq(24), "7");
  pin("7");
  kernel.set_online(7, false);
  EXPECT_TRUE(in_sync(revert()));
  EXPECT_EQ(irq(24), "0-6");
  EXPECT_EQ(kernel.harms, 0);
}

TEST_F(Masks, AFileThatIsUnreadableOrTurnedOffNeverBecomesAnEmptyMask) {
  const std::string rps = "/sys/class/net/eth0/queues/rx-0/rps_cpus";
  kernel.put_file(rps, "ff");
  pin("4-5");
  kernel.put_file("/sys/devices/virtual/workqueue/cpumask", "garbled");
  kernel.put_file(rps, "00");
  EXPECT_THAT(apply(), IsEmpty());
  kernel.put_file("/sys/devices/virtual/workqueue/cpumask", "cf");
  kernel.put_file(rps, "70");
  apply();
  EXPECT_EQ(value(Kind::kRpsCpus, "eth0/queues/rx-0"), "6");
  revert();
  EXPECT_EQ(value(Kind::kWorkqueueCpus), "0-7");
}

TEST_F(Masks, AKeptInterruptDoesNotKeepOurDefault) {
  settings.keep_interrupts = {{"ice-*"}, "toml"};
  kernel.add_interrupt(24, "ice-old", cpus("0-3"));
  pin("4-7");
  kernel.add_interrupt(25, "ice-new");
  apply();
  EXPECT_THAT((std::vector{irq(24), irq(25)}), ElementsAre("0-3", "0-7"));
  revert();
  EXPECT_THAT((std::vector{irq(24), irq(25)}), ElementsAre("0-3", "0-7"));
}

TEST_F(Masks, IrqbalanceIsToldEvenWhileItStillReportsOurEarlierBans) {
  irqbalance = {.pid = kernel.spawn(), .start_ticks = 1};
  bans = {.cpus = cpus("4-5")};
  pin("4-5");
  apply();
  revert();
  EXPECT_THAT(kernel.told_irqbalance, ElementsAre("settings cpus 4-5", "settings cpus NULL"));
}

TEST_F(Masks, WhileTheOwnersAreUnknownNoCpuIsGivenBack) {
  kernel.add_interrupt(24, "eth0");
  pin("4-5");
  owners = system_failure("cannot read cpu_manager_state");
  EXPECT_THAT(apply(), IsEmpty());
  EXPECT_THAT(warning_ids(), ElementsAre("quiet-unknown"));
  pin("");
  EXPECT_EQ(irq(24), "0-7");
}

TEST_F(Masks, AnItemThatLeavesTheListIsRestoredAlone) {
  kernel.add_interrupt(24, "eth0");
  kernel.put_file("/proc/sys/kernel/watchdog_cpumask", "0-7");
  kernel.put_file("/proc/sys/vm/stat_interval", "1");
  pin("4-5");
  settings.move = {{QuietItem::kWorkqueues, QuietItem::kWatchdog, QuietItem::kVmstat}, "toml"};
  apply();
  EXPECT_THAT(
      (std::vector{irq(24), value(Kind::kWorkqueueCpus), value(Kind::kWatchdogCpus), value(Kind::kStatInterval)}),
      ElementsAre("0-7", "0-3,6-7", "0-3,6-7", "60"));
  pin("");
  EXPECT_THAT((std::vector{value(Kind::kWatchdogCpus), value(Kind::kStatInterval)}), ElementsAre("0-7", "1"));
}

TEST_F(Masks, AnIntervalThatSomebodySetsAfterTheLastPassStays) {
  kernel.put_file("/proc/sys/vm/stat_interval", "1");
  settings.move = {{QuietItem::kVmstat}, "toml"};
  pin("4-5");
  kernel.put_file("/proc/sys/vm/stat_interval", "120");
  revert();
  EXPECT_EQ(value(Kind::kStatInterval), "120");
  EXPECT_FALSE(has_record());
}

TEST_F(Masks, ALongerIntervalThatSomebodySetsMeanwhileStays) {
  kernel.put_file("/proc/sys/vm/stat_interval", "1");
  settings.move = {{QuietItem::kVmstat}, "toml"};
  pin("4-5");
  for (const auto& [set, kept] : {std::pair("2", "60"), std::pair("120", "120")}) {
    kernel.put_file("/proc/sys/vm/stat_interval", set);
    apply();
    EXPECT_EQ(value(Kind::kStatInterval), kept);
  }
  revert();
  EXPECT_EQ(value(Kind::kStatInterval), "120");
}

TEST_F(Masks, ALongerIntervalThatIsTakenBackIsForgotten) {
  settings.move = {{QuietItem::kVmstat}, "toml"};
  for (const auto& [set, kept] : {std::pair("1", "60"), std::pair("120", "120"), std::pair("1", "60")}) {
    kernel.put_file("/proc/sys/vm/stat_interval", set);
    pin("4-5");
    EXPECT_EQ(value(Kind::kStatInterval), kept);
  }
  revert();
  EXPECT_EQ(value(Kind::kStatInterval), "1");
}

TEST_F(Masks, TimersMayMigrateWhileAnyQuietCpuIsTickless) {
  kernel.put_file("/proc/sys/kernel/timer_migration", "1");
  node.machine.nohz_full = cpus("4-5");
  settings.move = {{QuietItem::kTimers}, "toml"};
  for (const auto& [pinned, migrates] : {std::pair("4-5", "1"), std::pair("6-7", "0"), std::pair("4-6", "1")}) {
    pin(pinned);
    EXPECT_EQ(value(Kind::kTimerMigration), migrates) << pinned;
  }
}

TEST_F(Masks, AnIrqbalanceThatCannotBeReachedIsAWarningAndTheRestMoves) {
  kernel.add_interrupt(24, "eth0");
  irqbalance_fault = system_failure("irqbalance has no socket").value();
  pin("4-5");
  EXPECT_THAT(warning_ids(), ElementsAre("irqbalance-unreachable"));
  EXPECT_EQ(irq(24), "0-3,6-7");
}

TEST_F(Masks, IrqbalanceKeepsItsBansAndIsToldAgainAfterARestart) {
  settings.keep_interrupts = {{"ice-*"}, "toml"};
  kernel.add_interrupt(24, "ice-eth0-TxRx-0", cpus("4"));
  irqbalance = {.pid = kernel.spawn(), .start_ticks = 1};
  bans = {.cpus = cpus("7"), .interrupts = {9}};
  const auto told = [&] { return std::exchange(kernel.told_irqbalance, {}); };
  pin("4-5");
  EXPECT_THAT(told(), ElementsAre("settings cpus 4-5,7", "settings ban irqs 9 24"));
  EXPECT_EQ(irq(24), "4");

  // Its answer now has our own bans in it.
  bans = {.cpus = cpus("4-5,7"), .interrupts = {9, 24}};
  apply();
  pin("");
  pin("2");
  EXPECT_THAT(told(), ElementsAre("settings cpus NULL", "settings cpus 2,7"));

  kernel.end_task(irqbalance->pid);
  irqbalance = {.pid = kernel.spawn(), .start_ticks = 1};
  bans = {};
  apply();
  revert();
  EXPECT_THAT(told(),
              ElementsAre("settings cpus 2", "settings ban irqs 24", "settings cpus NULL", "settings ban irqs NONE"));
  EXPECT_FALSE(has_record());
}

TEST(Irqbalance, ItsSetupIsRead) {
  const IrqbalanceBans bans =
      must(parse_irqbalance_setup("SLEEP 10 IRQ 9 LOAD 0 DIFF 0 CLASS 0 BANNED 00000001,000000c0"));
  EXPECT_EQ(bans.cpus, cpus("6-7,32"));
  EXPECT_THAT(bans.interrupts, ElementsAre(9));
  EXPECT_FALSE(parse_irqbalance_setup(""));
}

TEST(QuietRecord, AKindOfALaterReleaseIsKept) {
  UndoLog record = must(parse_undo_log(
      R"({"version": 2, "cgroups": {}, "tunables": {"later": {"3": {"old": 1}}, "interrupt": {"24": {"earlier": "0-7"}}}})"));
  EXPECT_EQ(record.entries.size(), 1U);
  record.entries.clear();
  EXPECT_THAT(format_undo_log(record, CgroupVersion::kV2),
              testing::AllOf(HasSubstr("later"), testing::Not(HasSubstr("interrupt"))));
}

// Owners, devices and threads come and go, strangers write, and a pass fails or is killed at a write.
class QuietHistory : QuietNode {
 public:
  explicit QuietHistory(unsigned seed) : random_(seed) {}

  void run() {
    for (int number = 0; number < 4; ++number) add_device(some_cpus());
    for (int step = 0; step < 6 && !testing::Test::HasFailure(); ++step) {
      switch (random_() % 5) {
        case 0:
          add_device(std::nullopt);
          break;
        case 1:
          if (!owners->exclusive.empty())
            set_irq(static_cast<int>(random_() % 4), std::to_string(owners->exclusive.lowest()).c_str());
          break;
        default:
          owners = CpuOwners{.exclusive = some_cpus() - reserved};
      }
      settle();
      for (const auto& [id, start] : starts_)
        EXPECT_FALSE(cpus(value(id.kind, id.subject).c_str()).intersects(owners->exclusive)) << id.path();
      EXPECT_THAT(apply(), IsEmpty());
    }
    settings = {};
    settle();
    for (const auto& [id, start] : starts_) EXPECT_EQ(value(id.kind, id.subject), start) << id.path();
    EXPECT_FALSE(has_record());
    EXPECT_EQ(kernel.harms, 0);
  }

 private:
  struct Killed {};

  CpuSet some_cpus() { return *CpuSet::parse_mask(fmt::format("{:x}", 1 + random_() % 255)); }

  void add_device(const std::optional<CpuSet>& mask) {
    const int number = next_interrupt_++;
    kernel.add_interrupt(number, "device", mask, mask ? static_cast<int>(random_() % 3) - 1 : -1);
    starts_[{Kind::kInterruptAffinity, std::to_string(number)}] = mask ? mask->str() : "0-7";
    const CpuSet allowed = some_cpus();
    starts_[Resource::of_process(Kind::kThreadAffinity, kernel.add_kernel_thread("helper", allowed), 1)] =
        allowed.str();
  }

  void settle() {
    auto countdown = static_cast<int>(random_() % 16);
    const bool kills = random_() % 2 == 0;
    kernel.before_change = [&](const std::string& path) -> Result<void> {
      if (countdown-- != 0) return {};
      if (kills) throw Killed();
      // Without its record the enforcer goes on, and warns that `revert` will not know.
      return path == kRecordFile ? Result<void>() : system_failure("cannot change " + path, EROFS);
    };
    bool has_struck = true;
    try {
      has_struck = !in_sync(apply());
    } catch (const Killed&) {
      has_struck = true;
    }
    kernel.before_change = [](const std::string&) { return Result<void>(); };
    EXPECT_TRUE(!has_struck || in_sync(apply()));
  }

  std::mt19937 random_;
  int next_interrupt_ = 0;
  std::map<Resource, std::string> starts_{{{Kind::kDefaultAffinity}, "0-7"}, {{Kind::kWorkqueueCpus}, "0-7"}};
};

TEST(QuietSimulation, NoMaskHasAQuietCpuAndRevertRestoresEach) {
  for (unsigned seed = 0; seed < 150 && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    QuietHistory(seed).run();
  }
}

}  // namespace
}  // namespace coreward
