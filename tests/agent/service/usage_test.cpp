#include <fmt/core.h>
#include <gmock/gmock.h>

#include "agent/service/metrics.h"
#include "agent/service/usage_keeper.h"
#include "agent/state/peaks_file.h"
#include "support/fake_kernel.h"
#include "support/support.h"

namespace coreward {
namespace {

// The node is read from a folder, and the fake kernel takes the writes.
class KeepingPeaks : public testing::Test {
 protected:
  KeepingPeaks() {
    kernel.before_change = [this](const std::string& path) -> Result<void> {
      if (is_full) return system_failure("no space");
      saves += path == kPeaksFile ? 1 : 0;
      return {};
    };
  }

  void use(const std::string& cgroup, int bytes, int cpu_seconds = 0) const {
    tree.write("/sys/fs/cgroup" + cgroup + "/memory.stat", fmt::format("anon {}\nfile 999999\n", bytes));
    tree.write("/sys/fs/cgroup" + cgroup + "/cpu.stat", fmt::format("usage_usec {}000000\n", cpu_seconds));
  }
  const Usage& sample_after(int seconds) {
    const Node node = must(read_node(tree.root(), {}));
    keeper.sample(kernel, node, must(decide(node)), now += std::chrono::seconds(seconds));
    return keeper.usage().host;
  }
  Figures saved() const { return must(load_peaks(kernel.root())).value().host; }

  TempTree tree{{"/sys/devices/system/cpu/online", "0-7"},
                {"/sys/fs/cgroup/cgroup.controllers", "cpuset cpu memory pids"},
                {"/etc/coreward/coreward.toml", "system_reserved.memory = '1Gi'"}};
  FakeKernel kernel{CgroupVersion::kV2};
  UsageKeeper keeper;
  Instant now;
  int saves = 0;
  bool is_full = false;
};

TEST_F(KeepingPeaks, OfTheHostsSumAndSavesOnlyAClearRise) {
  use("/system.slice", 900);
  use("/user.slice", 100);
  use("/kubepods.slice", 5000);
  EXPECT_EQ(sample_after(0).used, Figures{.memory = 1000});
  use("/system.slice", 100, 30);
  use("/user.slice", 700, 6);
  EXPECT_EQ(sample_after(10).used, Figures{.memory = 1000});
  EXPECT_EQ(sample_after(50).used, (Figures{.memory = 800, .cpu = 600}));
  EXPECT_EQ(saved(), (Figures{.memory = 1000, .cpu = 600}));
  use("/system.slice", 340, 30);
  EXPECT_EQ(sample_after(60).peak.memory, 1040U);
  EXPECT_EQ(saves, 2);

  use("/system.slice", 360, 30);
  is_full = true;
  sample_after(60);
  EXPECT_FALSE(keeper.is_saved());
  use("/system.slice", 1, 0);
  is_full = false;
  EXPECT_EQ(sample_after(60).peak.cpu, 600U);
  EXPECT_EQ(saved().memory, 1060U);
}

TEST_F(KeepingPeaks, GoesOnFromTheFileOfVersion1AndSparesALaterOne) {
  use("/system.slice", 900);
  tree.write(kPeaksFile, R"({"version": 2})");
  EXPECT_EQ(sample_after(0).peak, Figures());
  EXPECT_EQ(saves, 0);
  tree.write(kPeaksFile, R"({"cgroups": {"/gone": {"pids": 3}}, "host": {"cpu": 70, "memory": 4000}, "version": 1})");
  EXPECT_EQ(sample_after(60).peak, (Figures{.memory = 4000, .cpu = 70}));
  EXPECT_THAT(must(load_peaks(kernel.root())).value().cgroups, testing::ElementsAre(testing::Key("/system.slice")));
}

TEST_F(KeepingPeaks, ExportsTheSumAndOnlyTheDaemonsStalls) {
  for (const std::string cgroup : {"/system.slice", "/anybody", "/kubepods.slice"}) {
    use(cgroup, 100);
    tree.write("/sys/fs/cgroup" + cgroup + "/memory.pressure", "some avg10=0 total=9\nfull avg10=0 total=1500000\n");
  }
  sample_after(0);
  Metrics metrics;
  metrics.usage = keeper.usage();
  const std::string text = format_metrics(metrics);
  EXPECT_THAT(text, testing::HasSubstr("\ncoreward_host_reserved{resource=\"memory\"} 1073741824\n"));
  EXPECT_THAT(text, testing::HasSubstr("gauge\ncoreward_host_used{resource=\"memory\"} 200\n#"));
  EXPECT_THAT(text, testing::EndsWith("counter\ncoreward_host_stalled_seconds_total{cgroup=\"/system.slice\","
                                      "resource=\"memory\"} 1.500000\n"));
}

}  // namespace
}  // namespace coreward
