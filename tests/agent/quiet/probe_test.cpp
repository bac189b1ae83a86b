#include <unistd.h>

#include "agent/service/quiet_probe.h"
#include "quiet_node.h"

namespace coreward {
namespace {

// The idle service asks the probe once a minute, and makes a pass only if it has seen a change.
struct Probe : QuietNode, testing::Test {
  bool sees(const std::function<void()>& change) {
    pin("4-5");
    QuietProbe probe(node.root);
    probe.expect(whole_plan());
    change();
    return probe.sees_change(node.root, bound_threads);
  }

  std::set<int> bound_threads;
};

TEST_F(Probe, SeesEachDriftThatSendsNoEvent) {
  kernel.add_interrupt(24, "eth0");
  settings.move = {{QuietItem::kInterrupts, QuietItem::kWorkqueues}, "toml"};
  EXPECT_FALSE(sees([] {}));
  EXPECT_FALSE(sees([&] { set_irq(24, "6"); }));
  EXPECT_TRUE(sees([&] { set_irq(24, "4"); }));
  EXPECT_TRUE(sees([&] { must(kernel.write_attribute("/sys/devices/virtual/workqueue/cpumask", "ff")); }));
  EXPECT_TRUE(sees([&] { kernel.add_interrupt(25, "eth1"); }));
  EXPECT_TRUE(sees([&] { kernel.put_file("/proc/sys/net/ipv6/neigh/default/interval_probe_time_ms", "5000"); }));
}

TEST_F(Probe, SeesAThreadOnQuietCpusUnlessTheKernelRefusedToMoveIt) {
  settings.move = {{QuietItem::kKernelThreads}, "toml"};
  const int movable = kernel.add_kernel_thread("kswapd0", cpus("0-7"));
  const int refused = kernel.add_kernel_thread("stubborn", cpus("0-7"));
  kernel.before_change = [&](const std::string& path) -> Result<void> {
    if (path == fmt::format("/proc/{}/status", refused)) return system_failure("cannot move it", EINVAL);
    return {};
  };
  EXPECT_FALSE(sees([] {}));
  EXPECT_TRUE(sees([&] { must(kernel.set_affinity(movable, cpus("4"))); }));
}

TEST(KernelThreads, OneThatWorksForAPodIsNewOnlyOnce) {
  const TempTree tree{{"/proc/2/task/2/children", "32"},
                      {"/proc/32/stat", "32 (vhost-1001) S 2 0 0 0 -1 2097152 0 0 0 0 0 0 0 0 20 0 1 0 1000 0 0"},
                      {"/proc/32/status", "Cpus_allowed_list: 4-5"},
                      {"/proc/32/cgroup", "0::/kubepods/pod1/a"}};
  std::set<int> bound;
  EXPECT_TRUE(has_new_kernel_thread(tree.root(), bound, {}));
  EXPECT_THAT(must(read_movable_kernel_threads(tree.root(), bound)), testing::IsEmpty());
  EXPECT_FALSE(has_new_kernel_thread(tree.root(), bound, {}));
}

}  // namespace
}  // namespace coreward
