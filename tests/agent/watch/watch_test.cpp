#include "agent/diagnose/watch/watch.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "agent/diagnose/facts/facts.h"
#include "agent/diagnose/watch/ranking.h"

namespace coreward {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Type = CpuEvent::Type;
using namespace std::chrono_literals;

CpuEvent switch_at(std::uint64_t time_ns, int from, int to) {
  return {.time_ns = time_ns, .thread = {from, from}, .other = {to, to}};
}

// "tid: total/longest/runs" of each thread that has run.
std::vector<std::string> times_of(RunTimes& times) {
  std::vector<std::string> lines;
  for (const WatchedThread& thread : times.threads()) {
    if (thread.time.runs > 0)
      lines.push_back(std::to_string(thread.id.tid) + ": " + std::to_string(thread.time.total_ns) + "/" +
                      std::to_string(thread.time.longest_ns) + "/" + std::to_string(thread.time.runs));
  }
  return lines;
}

TEST(RunTimes, ChargesEachStretchBetweenTheStartAndTheEnd) {
  RunTimes times(100);
  for (const CpuEvent& event : {switch_at(90, 5, 7), switch_at(130, 7, 0), switch_at(150, 0, 8), switch_at(155, 8, 7)})
    times.add(event);
  times.finish(200, {});
  EXPECT_THAT(times_of(times), ElementsAre("7: 75/45/2", "8: 5/5/1"));
  EXPECT_EQ(times.idle_ns(), 20U);
}

TEST(RunTimes, ATaskThatIsNeverSwitchedHasAllTheTime) {
  RunTimes times(100);
  EXPECT_FALSE(times.knows_who_runs());
  times.finish(200, {7, 7});
  EXPECT_THAT(times_of(times), ElementsAre("7: 100/100/1"));
}

TEST(RunTimes, AnEndingThreadKeepsItsLastRunAndItsIdMayBeUsedAgain) {
  RunTimes times(0);
  for (const CpuEvent& event :
       {switch_at(10, 0, 7), CpuEvent{.type = Type::kName, .thread = {7, 7}, .name = "true"},
        CpuEvent{.type = Type::kExit, .thread = {7, 7}, .other = {3, 3}},
        CpuEvent{.type = Type::kCgroup, .thread = {-1, -1}, .cgroup_id = 44}, switch_at(30, -1, 3),
        CpuEvent{.type = Type::kFork, .thread = {7, 7}, .other = {3, 3}}, switch_at(35, 3, 7)})
    times.add(event);
  times.finish(36, {});
  EXPECT_THAT(times_of(times), ElementsAre("7: 20/20/1", "3: 5/5/1", "7: 1/1/1"));
  const WatchedThread& first = times.threads().front();
  EXPECT_EQ(std::tuple(first.name, first.parent, first.cgroup_id), std::tuple("true", 3, 44U));
}

TEST(RunTimes, NobodyIsChargedForLostEvents) {
  RunTimes times(0);
  for (const CpuEvent& event : {switch_at(10, 0, 7), CpuEvent{.type = Type::kLost, .time_ns = 80}, switch_at(90, 8, 0)})
    times.add(event);
  EXPECT_THAT(times_of(times), ElementsAre("8: 10/10/1"));
  EXPECT_TRUE(times.has_lost_events());
}

TEST(Counters, RiseInTheColumnOfTheCpuWhereAnotherIsOffline) {
  const auto before =
      parse_counters("CPU0 CPU2\n 24: 1 4294967290 MSI eth0\n 25: 0 900 MSI a\nLOC: 5 5 Timer\nERR: 0", 2);
  const auto after =
      parse_counters("CPU0 CPU2\n 24: 9 4 MSI eth0\n 25: 0 3 MSI b\n 26: 0 70 MSI new\nLOC: 8 5 Timer\nERR: 7", 2);
  EXPECT_THAT(
      risen_between(*before, *after),
      ElementsAre(CpuCounter{"26", "MSI new", 70}, CpuCounter{"24", "MSI eth0", 10}, CpuCounter{"25", "MSI b", 3}));
  EXPECT_FALSE(parse_counters("CPU0 CPU2\n", 1));
}

TEST(WatchDuration, NeedsAUnitAndHasLimits) {
  EXPECT_EQ(parse_watch_duration("10ms"), 10ms);
  EXPECT_EQ(parse_watch_duration("1m30s"), 90s);
  EXPECT_EQ(parse_watch_duration("1.5 s"), 1500ms);
  EXPECT_EQ(parse_watch_duration("1h"), 1h);
  for (const char* wrong : {"", "10", "s", "-1s", "0s", "61m", "1.2.3s", "1e9s", "nan", "10d", "1m30"})
    EXPECT_FALSE(parse_watch_duration(wrong)) << wrong;
}

// CPU 0 is reserved, 1-2 are shared, and default/dpdk/app has CPU 3.
class Ranking : public testing::Test {
 protected:
  static constexpr const char* kApp = "/kubepods/pod1/app";

  Ranking() {
    facts_.node.machine.online = CpuSet::range(0, 3);
    facts_.pools.reserved = {0};
    facts_.exclusive = {3};
    facts_.decision = system_failure("there is no plan");
    facts_.pods_cgroup.path = "/kubepods";
    SeenContainer app;
    app.name = "app";
    app.cpus = {3};
    app.has_own_cpus = true;
    SeenPod& pod = facts_.pods->emplace_back();
    pod.namespace_name = "default";
    pod.name = "dpdk";
    pod.containers = {app};
    facts_.residents[kApp] = {0, 0};
    facts_.interrupts->push_back({.number = 24, .device = "eth0", .allowed = {3}});
    facts_.interrupts->push_back({.number = 25, .device = "nvme0q3", .allowed = {3}, .is_movable = false});
  }

  Process& add_process(int pid, const std::string& name, const std::string& cgroup) {
    const Process process{.pid = pid, .name = name};
    facts_.tasks->push_back(
        {.process = process, .cgroups = Membership::all_in(cgroup), .threads = {{process, CpuSet::range(0, 3)}}});
    return facts_.tasks->back().process;
  }

  WatchedThread& add_run(int pid, std::uint64_t microseconds) {
    return activity_.threads->emplace_back(
        WatchedThread{.id = {pid, pid}, .time = {microseconds * 1000, microseconds * 1000, 1}});
  }

  std::vector<std::string> column(std::string_view section_key, std::string_view key) {
    Explanation explanation;
    add_ranking(facts_, facts_, activity_, explanation);
    explanation.sections.push_back({"summary", "", {explanation.summary}});
    std::vector<std::string> cells;
    for (const Explanation::Section& section : explanation.sections) {
      for (const Explanation::Row& row : section.rows) {
        for (const auto& [name, value] : row) {
          if (section.key == section_key && name == key)
            cells.push_back(value.index() == 0 ? std::get<0>(value) : std::to_string(std::get<1>(value)));
        }
      }
    }
    return cells;
  }

  Facts facts_;
  CpuActivity activity_{.cpu = 3};
};

TEST_F(Ranking, SetsTheOwnerApartAndPutsTheHeaviestFirst) {
  Process& worker = add_process(9, "kworker/3:1", "");
  worker.is_kernel_thread = worker.is_bound = true;
  add_process(50, "scan\x1b[2J", "/agents.slice/scan.service/worker");
  add_process(60, "poll", kApp);
  add_run(9, 5);
  add_run(50, 40);
  add_run(60, 900);
  add_run(61, 7).cgroup = kApp;
  EXPECT_THAT(column("owner_tasks", "owner"), ElementsAre("default/dpdk/app", "default/dpdk/app"));
  EXPECT_THAT(column("tasks", "name"), ElementsAre("scan\\x1b[2J", "kworker/3:1"));
  EXPECT_THAT(column("tasks", "owner"), ElementsAre("scan.service", "the kernel"));
  EXPECT_THAT(column("tasks", "fix"), ElementsAre(HasSubstr("in 50; do taskset --all-tasks --pid --cpu-list 0 "),
                                                  HasSubstr("bound to this CPU")));
  EXPECT_THAT(column("summary", "owner_us"), ElementsAre("907"));
  EXPECT_THAT(column("summary", "others_us"), ElementsAre("45"));
}

TEST_F(Ranking, EndedTasksAreOneRowAndAreMovedThroughTheirParentOrUnit) {
  add_process(50, "sh", "/agents.slice/loop.service");
  for (const int pid : {70, 71, 72}) {
    WatchedThread& child = add_run(pid, 10);
    child.name = "true";
    child.parent = 50;
  }
  add_run(80, 20).cgroup = "/system.slice/backup.service";
  add_run(81, 1);
  EXPECT_THAT(column("tasks", "threads"), ElementsAre("3", "1", "1"));
  EXPECT_THAT(column("tasks", "pid"), ElementsAre("", "80", "81"));
  EXPECT_THAT(column("tasks", "owner"), ElementsAre("loop.service", "backup.service", ""));
  EXPECT_THAT(column("tasks", "fix"),
              ElementsAre(HasSubstr("for pid in 50;"), HasSubstr("backup.service"), HasSubstr("what starts it")));
}

TEST_F(Ranking, AThreadThatIsPinnedElsewhereStaysThere) {
  activity_.cpu = 0;
  add_process(50, "ovs-vswitchd", "/system.slice/ovs.service");
  facts_.tasks->back().threads.push_back({Process{.pid = 51, .name = "pmd"}, {3}});
  add_run(50, 10);
  EXPECT_THAT(column("tasks", "fix"), ElementsAre(HasSubstr("for thread in 50; do taskset --pid --cpu-list 1-2 ")));
}

TEST_F(Ranking, NothingIsSentToTheWatchedCpu) {
  activity_.cpu = 0;
  add_process(50, "sshd", "/system.slice/ssh.service");
  add_run(50, 10);
  activity_.interrupts = CpuCounters{{"24", "", 5}};
  EXPECT_THAT(column("tasks", "fix"), ElementsAre("taskset --all-tasks --pid --cpu-list 1-2 50"));
  EXPECT_THAT(column("interrupts", "fix"), ElementsAre("echo 1-2 >/proc/irq/24/smp_affinity_list"));
}

TEST_F(Ranking, InterruptsAreShownEvenWhereTheTasksAreUnknown) {
  activity_.threads = system_failure("refused");
  activity_.interrupts =
      CpuCounters{{"24", "MSI eth0", 9}, {"25", "MSI nvme0q3", 5}, {"LOC", "Local timer interrupts", 2}};
  activity_.softirqs = CpuCounters{{"NET_RX", "", 9}};
  EXPECT_THAT(column("summary", "tasks"), ElementsAre(""));
  EXPECT_THAT(column("interrupts", "owner"), ElementsAre("eth0", "nvme0q3", "Local timer interrupts"));
  EXPECT_THAT(column("interrupts", "fix"),
              ElementsAre(HasSubstr("for irq in 24; do echo 0 >"), HasSubstr("managed_irq"), HasSubstr("nohz_full=")));
  EXPECT_THAT(column("softirqs", "owner"), ElementsAre("the network"));
}

}  // namespace
}  // namespace coreward
