// The parts of the service that write no cgroup. The guests prove the rest.
#include <filesystem>
#include <fstream>

#include <gmock/gmock.h>
#include <poll.h>

#include "agent/inputs/node/usable_node.h"
#include "agent/service/backoff.h"
#include "agent/service/events/watcher.h"
#include "agent/service/metrics.h"
#include "support/support.h"
#include "topology/read_machine.h"

namespace coreward {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

Change item(Outcome outcome, const std::string& from = "50") {
  return {{Kind::kCpuWeight, "/a"}, "cpu.weight", from, "157", outcome, "why"};
}

class BackingOff : public testing::Test {
 protected:
  void repair(const std::string& from = "50") { backoff.learn({item(Outcome::kChanged, from)}, now += 100ms); }

  Backoff backoff;
  Backoff::Time now;
};

TEST_F(BackingOff, FromAFightDoublesAndEndsWhenTheOtherWriterStops) {
  for (int round = 1; round < Backoff::kRoundsOfAFight; ++round) repair();
  EXPECT_TRUE(backoff.postponed(now).empty());
  repair();
  EXPECT_EQ(backoff.contested().size(), 1U);
  EXPECT_EQ(backoff.postponed(now + 4s).size(), 1U);
  EXPECT_EQ(backoff.next_look(now), now + 5s);
  backoff.learn({item(Outcome::kHeld)}, now += 5s);
  repair();
  EXPECT_EQ(backoff.next_look(now), now + 10s);
  backoff.learn({}, now = *backoff.next_look(now + 10s));
  EXPECT_TRUE(backoff.contested().empty());
  EXPECT_EQ(backoff.next_look(now), std::nullopt);
}

TEST_F(BackingOff, CountsAWriteThatWasUndoneBeforeItCouldBeReadBack) {
  Change undone = item(Outcome::kFailed);
  undone.was_overwritten = true;
  for (int round = 0; round < Backoff::kRoundsOfAFight; round += 2) {
    repair();
    backoff.learn({undone}, now);
  }
  EXPECT_EQ(backoff.contested().size(), 1U);
}

TEST_F(BackingOff, IsNotForEditsThatDifferOrComeSeldom) {
  for (int round = 0; round < 100; ++round) repair(std::to_string(round));
  EXPECT_TRUE(backoff.contested().empty());
  for (int round = 0; round < 100; ++round, now += 10s) repair();
  EXPECT_TRUE(backoff.contested().empty());
}

TEST_F(BackingOff, FromAFailureDoublesUpToALimit) {
  for (const auto wait : {1s, 2s, 4s, 8s, 16s, 32s, 64s, 128s, 256s, 300s, 300s}) {
    backoff.learn({item(Outcome::kFailed)}, now);
    EXPECT_EQ(backoff.postponed(now).at({Kind::kCpuWeight, "/a"}), "why");
    ASSERT_EQ(backoff.next_look(now), now + wait);
    EXPECT_TRUE(backoff.postponed(now += wait).empty());
  }
  EXPECT_TRUE(backoff.contested().empty());
}

TEST(Metrics, KeepANameFromOutsideInsideItsLabel) {
  Metrics metrics;
  metrics.pools.shared = cpus("2-5");
  metrics.repairs[{"/a\"} 1\nb\\", "pids.max"}] = 3;
  EXPECT_THAT(format_metrics(metrics), HasSubstr("coreward_pool_cpus{pool=\"shared\"} 4\n"));
  EXPECT_THAT(format_metrics(metrics), HasSubstr(R"(coreward_repairs_total{cgroup="/a\"} 1\nb\\",file="pids.max"} 3)"));
}

TEST(Metrics, AreInSyncOnlyWhilePlacementThatIsWantedRunsAndItsAuditSucceeds) {
  Metrics metrics;
  metrics.in_sync = metrics.wants_placement = true;
  const auto expect = [&](const std::string& in_sync, const std::string& active) {
    EXPECT_THAT(format_metrics(metrics), HasSubstr("\ncoreward_in_sync " + in_sync));
    EXPECT_THAT(format_metrics(metrics), HasSubstr("\ncoreward_placement_active " + active));
  };
  expect("0", "0");
  metrics.placement.emplace().inactive = "no runtime";
  expect("0", "0");
  metrics.placement.emplace();
  expect("1", "1");
  metrics.containers_in_sync = false;
  expect("0", "1");
}

TEST(Metrics, GiveEachPinnedContainerOneSampleOfValidText) {
  Metrics metrics;
  metrics.nodes = regular_machine(2, 2, 2).nodes;
  metrics.placement.emplace();
  for (const auto& [uid, own] : {std::pair("old", "3"), std::pair("new", "4"), std::pair("shared", "")}) {
    metrics.placement->pods[uid] = {.facts = {uid, "default", "\xff"},
                                    .running = {{uid, {{uid, *own != 0 ? "app" : "web"}, cpus(own)}}}};
  }
  EXPECT_THAT(format_metrics(metrics),
              testing::EndsWith("gauge\ncoreward_container_cpus{namespace=\"default\",pod=\"\uFFFD\",container=\"app\","
                                "cpus=\"3-4\",nodes=\"0-1\"} 2\n"));
}

TEST(Watcher, FollowsAFileWhoseFoldersDoNotExistYet) {
  const TempTree tree;
  const std::set<std::string> paths{tree.path() + "/a/b/file", tree.path() + "/conf.d"};
  EventLoop loop = must(EventLoop::create());
  const std::unique_ptr<Watcher> owned = must(Watcher::create(loop, Watcher::Paths::kFiles, [] {}));
  Watcher& watcher = *owned;
  EXPECT_TRUE(must(watcher.watch(paths)));
  tree.write("/other", "");
  EXPECT_FALSE(watcher.drain());
  for (const char* path : {"/a/b/file", "/conf.d/any"}) {
    tree.write(path, "new");
    EXPECT_TRUE(watcher.drain());
    EXPECT_TRUE(must(watcher.watch(paths)));
    tree.write(path, "changed");
    EXPECT_TRUE(watcher.drain());
  }
  EXPECT_FALSE(must(watcher.watch(paths)));
  std::filesystem::remove_all(tree.path() + "/a");
  EXPECT_TRUE(watcher.drain());
  // A file system may give the new folder the old one's inode.
  tree.write("/a/b/file", "again");
  EXPECT_TRUE(must(watcher.watch(paths)));
  tree.write("/a/b/file", "changed");
  EXPECT_TRUE(watcher.drain());
}

TEST(Watcher, PollsWhileInotifyRefusesAPath) {
  for (const Watcher::Paths kind : {Watcher::Paths::kFiles, Watcher::Paths::kCgroups}) {
    const TempTree tree{{"/file", "1"}};
    std::filesystem::create_symlink("loop", tree.path() + "/loop");
    const std::set<std::string> paths{tree.path() + "/loop/file", tree.path() + "/file", tree.path() + "/new"};
    EventLoop loop = must(EventLoop::create());
    bool has_told = false;
    const std::unique_ptr<Watcher> owned = must(Watcher::create(loop, kind, [&] { has_told = true; }));
    Watcher& watcher = *owned;
    const auto tells = [&] {
      for (int events = 0; !has_told && events < 10'000 && loop.run_once(60s);) ++events;
      return std::exchange(has_told, false);
    };
    EXPECT_THAT(watcher.watch(paths).error().message, HasSubstr("polling"));
    EXPECT_TRUE(tells());
    // inotify does not report a write through another link, so only polling can see this one.
    tree.make_directory("/elsewhere");
    std::filesystem::create_hard_link(tree.path() + "/file", tree.path() + "/elsewhere/link");
    std::ofstream(tree.path() + "/elsewhere/link") << "22";
    EXPECT_TRUE(tells());
    std::filesystem::remove(tree.path() + "/loop");
    EXPECT_TRUE(must(watcher.watch(paths)));
    EXPECT_FALSE(must(watcher.watch(paths)));
  }
}

class LastGood : public testing::Test {
 protected:
  void write_toml(const std::string& text) const { tree.write("/etc/coreward/coreward.toml", text); }
  void write_kubelet(const std::string& text) const {
    tree.write("/var/lib/kubelet/config.yaml",
               "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n" + text);
  }
  Plan plan() {
    inputs = read_usable_node(tree.root(), {}, inputs, [](const Node& node) { return decide(node); });
    return must(decide(inputs.node.value(), {}, CgroupVersion::kV2)).in_force;
  }

  TempTree tree{{"/sys/devices/system/cpu/online", "0-7"}};
  UsableNode inputs;
};

TEST_F(LastGood, TomlStaysWhileTheKubeletsFilesAreStillFollowed) {
  write_toml("cpus.reserved = '0-1'");
  EXPECT_EQ(plan().pools.reserved, cpus("0-1"));
  write_kubelet("kubeReserved: {cpu: '3'}");
  for (const char* broken : {"cpus.reserved = ", "cpus.reserved = '9'"}) {
    write_toml(broken);
    EXPECT_EQ(plan().pools.reserved, cpus("0-1"));
    EXPECT_EQ(plan().allocatable.cpu_milli, 5000);
    EXPECT_THAT(inputs.fault.value().message, HasSubstr("coreward.toml"));
  }
  write_kubelet("kubeReserved: [");
  EXPECT_EQ(plan().allocatable.cpu_milli, 5000);
}

TEST_F(LastGood, ObservingHoldsEvenIfTheTomlWasNeverGood) {
  for (const char* broken : {"cpus.reserved = ", "cpus.reserved = '9'", "model = 1"}) {
    inputs = {};
    write_toml(std::string("mode = 'observe'\n").append(broken).c_str());
    plan();
    EXPECT_EQ(inputs.node->config.settings.own.mode.value, Mode::kObserve);
  }
}

TEST_F(LastGood, ObservingHoldsBesideADropInThatCannotBeRead) {
  write_toml("mode = 'observe'");
  tree.link("/etc/coreward/conf.d/a.toml", "/gone");
  plan();
  EXPECT_THAT(inputs.fault.value().message, HasSubstr("a.toml"));
  EXPECT_EQ(inputs.node->config.settings.own.mode.value, Mode::kObserve);
}

TEST(QuietMinute, SeesEachChangeOfTheMachineThatSendsNoEvent) {
  const TempTree tree{{"/sys/devices/system/cpu/online", "0-7"}};
  for (const auto& [path, text] : {std::pair("/proc/sys/kernel/pid_max", "5000"),
                                   {"/proc/meminfo", "MemTotal: 9000 kB"},
                                   {"/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages", "2"},
                                   {"/sys/devices/system/node/has_memory", "0-1"},
                                   {"/sys/devices/system/cpu/online", "0-6"}}) {
    const Machine known = must(read_machine(tree.root()));
    EXPECT_TRUE(is_unchanged(tree.root(), known)) << path;
    tree.write(path, text);
    EXPECT_FALSE(is_unchanged(tree.root(), known)) << path;
  }
}

TEST_F(LastGood, TomlYieldsOnceAKubeletRunsWithSettingsThatItDoesNotFit) {
  write_toml("cpus.reserved = '0-1'");
  plan();
  write_kubelet("cpuManagerPolicy: static\nreservedSystemCPUs: 2-3");
  EXPECT_EQ(plan().pools.reserved, cpus("0-1"));
  tree.write("/proc/50/stat", "50 (kubelet) S 1 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 1000 0 0");
  tree.write("/proc/50/status", "Uid: 0");
  EXPECT_EQ(plan().pools.reserved, cpus("2-3"));
}

TEST_F(LastGood, WithNoneOnlyWhatTheKubeletDemandsIsCreated) {
  write_toml("nonsense");
  write_kubelet("enforceNodeAllocatable: [pods, kube-reserved]\nkubeReserved: {cpu: '1'}\nkubeReservedCgroup: /kube");
  const Plan bare = plan();
  ASSERT_EQ(bare.cgroups.size(), 1U);
  EXPECT_EQ(bare.cgroups[0].name.path, "/kube.slice");
  EXPECT_TRUE(bare.values_of("/kube.slice").empty());
  EXPECT_FALSE(bare.restores_unlisted);
}

}  // namespace
}  // namespace coreward
