// What the service tells of its own absence, and of the containers that started meanwhile.
#include <utility>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "agent/service/after_stop.h"
#include "agent/state/placement_file.h"
#include "simulation/runtime.h"
#include "support/support.h"

namespace coreward {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::StartsWith;

class Absence : public testing::Test {
 protected:
  Absence() {
    kernel.put_file("/proc/meminfo", "MemTotal: 16777216 kB\nMemAvailable: 8000000 kB\n");
    kernel.put_file("/proc/sys/kernel/pid_max", "30000");
    kernel.put_file("/proc/sys/kernel/threads-max", "60000");
    configure("pods.placement = true");
  }

  void configure(const std::string& lines) {
    kernel.put_file("/etc/coreward/coreward.toml", "cpus.reserved = '0-1'\ncgroups.driver = 'systemd'\n" + lines);
  }
  // Without a `stop` before it, this is the start after a crash.
  void start() {
    service.start();
    service.run_for(5s);
  }
  std::string metric(const std::string& name, const std::string& file = kDefaultMetricsFile) const {
    const std::string text = must(kernel.root().read(file));
    const std::string key = "\ncoreward_" + name + " ";
    const std::size_t found = text.find(key);
    if (found == std::string::npos) return "absent";
    return text.substr(found + key.size(), text.find('\n', found + 1) - found - key.size());
  }
  std::vector<std::string> logged_as_unplaced() const {
    std::vector<std::string> containers;
    for (const Diagnostic& entry : service.journal) {
      if (entry.id == "unplaced-start") containers.push_back(entry.message.substr(0, entry.message.find(' ')));
    }
    return containers;
  }
  void expect_unplaced(const std::vector<std::string>& containers) const {
    EXPECT_EQ(logged_as_unplaced(), containers);
    EXPECT_EQ(metric("unplaced_starts_total"), std::to_string(containers.size()));
    EXPECT_THAT(metric("last_unplaced_start_timestamp_seconds"),
                testing::MatchesRegex(containers.empty() ? "0" : "[1-9][0-9]{9}"));
  }
  void start_a_pod_while_stopped() {
    start();
    service.stop();
    runtime.start_pod(2000);
  }

  FakeKernel kernel{CgroupVersion::kV2};
  SimulatedService service{kernel};
  SimulatedRuntime runtime{kernel, service, CgroupDriver::kSystemd};
};

TEST_F(Absence, AnUnplacedStartIsPutRightAtOnceAndOutlastsStopsAndCrashes) {
  start_a_pod_while_stopped();
  service.start();
  service.run_for(0s);
  EXPECT_EQ(kernel.cpus_of(runtime.pods.at("p1").app().task), cpus("2-3"));
  EXPECT_EQ(kernel.cpus_of(runtime.pods.at("p1").pause), cpus("0-1"));
  expect_unplaced({"default/p1/app"});
  service.stop();
  expect_unplaced({"default/p1/app"});
  for (int starts = 0; starts < 2; ++starts) {
    start();
    expect_unplaced({"default/p1/app"});
  }
}

TEST_F(Absence, AContainerThatTheRuntimeGoesOnListingWithoutCpusCountsOnce) {
  start_a_pod_while_stopped();
  start();
  runtime.pods.at("p1").containers.back().listed.cpus.clear();
  runtime.set_up(true);
  runtime.pods.at("p1").containers.back().listed.cpus.clear();
  service.stop();
  start();
  expect_unplaced({"default/p1/app"});
}

TEST_F(Absence, AReplyThatCameTooLateCountsThoughTheLedgerHasTheContainer) {
  start();
  runtime.start_pod(2000);
  runtime.pods.at("p1").containers.back().listed.cpus.clear();
  runtime.set_up(true);
  service.run_for(5s);
  expect_unplaced({"default/p1/app"});
}

TEST_F(Absence, ACrashBetweenTheReplyAndTheJournalHidesNothing) {
  start();
  runtime.start_pod(1000);
  service.stop();
  runtime.start_pod(2000);
  // The plugin has its list while the first pass is still under way.
  const auto synchronize = std::exchange(service.on_plugin, [] {});
  bool has_struck = false;
  kernel.before_read = [&](const std::string&) -> Result<void> {
    if (service.placer() == nullptr || std::exchange(has_struck, true)) return {};
    synchronize();
    throw Killed();
  };
  start();
  ASSERT_FALSE(service.runs());
  ASSERT_EQ(runtime.pods.at("p2").containers.back().listed.cpus, "3-4");
  ASSERT_THAT(logged_as_unplaced(), testing::IsEmpty());
  service.on_plugin = synchronize;
  start();
  expect_unplaced({"default/p2/app"});
}

TEST_F(Absence, AContainerThatWasPlacedJustBeforeACrashDoesNotCount) {
  start();
  runtime.start_pod(2000);
  start();
  expect_unplaced({});
}

TEST_F(Absence, ALostStateFileExcusesNothing) {
  start_a_pod_while_stopped();
  must(kernel.remove_path(kPlacementFile));
  start();
  expect_unplaced({"default/p1/app"});
}

TEST_F(Absence, WhileTheRuntimeIsGoneTheNodeIsNotInSync) {
  start();
  EXPECT_EQ(metric("in_sync"), "1");
  EXPECT_THAT(service.status, StartsWith("In sync"));
  runtime.set_up(false);
  service.run_for(0s);
  EXPECT_EQ(metric("in_sync"), "0");
  EXPECT_THAT(service.status, StartsWith("Not in sync"));
  runtime.start_pod(2000);
  runtime.set_up(true);
  service.run_for(5s);
  EXPECT_EQ(metric("in_sync"), "1");
  expect_unplaced({"default/p1/app"});
}

TEST_F(Absence, ContainersThatAreOlderThanPlacementAreNoFault) {
  configure("");
  start();
  runtime.start_pod(2000);
  // NRI is turned on only later, and the service restarts before that.
  runtime.set_up(false);
  configure("pods.placement = true");
  service.run_for(5s);
  service.stop();
  start();
  runtime.set_up(true);
  service.run_for(5s);
  EXPECT_EQ(kernel.cpus_of(runtime.pods.at("p1").app().task), cpus("2-3"));
  expect_unplaced({});

  service.stop();
  runtime.start_pod(1000);
  start();
  expect_unplaced({"default/p2/app"});
}

TEST_F(Absence, TheFirstStartOnAnEmptyNodeExcusesNothing) {
  runtime.set_up(false);
  start();
  runtime.start_pod(2000);
  runtime.set_up(true);
  service.run_for(5s);
  expect_unplaced({"default/p1/app"});
}

TEST_F(Absence, AStoppedServiceLeavesNoHealthyMetricsAlsoWithoutPlacement) {
  configure("");
  start();
  EXPECT_EQ(metric("in_sync"), "1");
  service.stop();
  EXPECT_EQ(metric("in_sync"), "0");
}

TEST_F(Absence, TheMetricsOfAKilledServiceAreMarkedWhereverTheyAre) {
  const std::string file = "/var/lib/exporter/ours.prom";
  configure(fmt::format("pods.placement = true\nmetrics.textfile = '{}'", file));
  start_a_pod_while_stopped();
  start();
  EXPECT_EQ(metric("in_sync", file) + metric("placement_active", file), "11");
  configure("[broken");
  must(mark_metrics_stopped(kernel));
  EXPECT_EQ(metric("in_sync", file) + metric("placement_active", file), "00");
  EXPECT_EQ(metric("unplaced_starts_total", file), "1");
  EXPECT_FALSE(kernel.root().exists(kDefaultMetricsFile));
}

TEST_F(Absence, MetricsThatCannotBeMarkedAreRemoved) {
  start();
  int changes = 0;
  kernel.before_change = [&](const std::string&) { return ++changes == 1 ? system_failure("full") : Result<void>(); };
  must(mark_metrics_stopped(kernel));
  EXPECT_FALSE(kernel.root().exists(kDefaultMetricsFile));
}

TEST_F(Absence, TheTimeOfTheLastPassMovesOnWhileTheNodeIsNotInSync) {
  configure("[broken");
  start();
  const std::int64_t first = std::stoll(metric("last_pass_timestamp_seconds"));
  service.run_for(10min);
  EXPECT_EQ(metric("in_sync"), "0");
  EXPECT_GE(std::stoll(metric("last_pass_timestamp_seconds")), first + 540);
}

}  // namespace
}  // namespace coreward
