#include "policy/placement/ledger.h"

#include <random>

#include <gmock/gmock.h>

#include "support/support.h"

namespace coreward {
namespace {

PlacementRules ground_of(const Machine& machine, const char* reserved, AllocationRules rules = {},
                         InitCpus init = InitCpus::kRepack) {
  return {PickTopology(machine, View::kActual), {cpus(reserved), machine.online - cpus(reserved), {}}, rules, init};
}

PodFacts guaranteed(const std::string& uid, std::int64_t cpu_count) {
  return {uid, "default", uid, true, false, cpu_count * 1000};
}

// The container's CPUs, or why it has none.
std::string start(Ledger& ledger, const PodFacts& pod, const std::string& name, std::int64_t milli,
                  const CpuSet& near = {}) {
  const Granted<void> started = ledger.start(pod, {name, name, milli, {.devices = near}});
  if (!started) return started.error().reason;
  const Ledger::Pod& entry = ledger.pods().at(pod.uid);
  return ledger.cpus_of(entry, entry.running.at(name)).str();
}

std::string exclusive(const Ledger& ledger, const std::string& uid, const std::string& id) {
  return ledger.pods().at(uid).running.at(id).exclusive.str();
}

TEST(Ledger, GivesInfrastructureTheReservedCpusAndNoOthers) {
  Ledger ledger(ground_of(regular_machine(1, 4, 2, Siblings::kFarApart), "0-1"));
  ledger.adopt(guaranteed("other", 4), {"c", "c", 4000}, cpus("2-3,6-7"));
  const PodFacts infra{"infra", "kube-system", "infra", true, true, 2200};
  for (int time = 0; time < 2; ++time) {
    EXPECT_EQ(start(ledger, infra, "small", 200), "0-1");
    EXPECT_EQ(start(ledger, infra, "whole", 2000), "0-1");
    EXPECT_EQ(ledger.free(), cpus("4-5"));
  }
}

TEST(Ledger, LosesNoInitContainersCpu) {
  for (const auto& [mode, holds] : {std::pair(InitCpus::kRepack, "1,11"), std::pair(InitCpus::kReuseFirst, "1,10")}) {
    Ledger ledger(ground_of(regular_machine(1, 10, 2, Siblings::kFarApart), "0", {}, mode));
    EXPECT_EQ(start(ledger, guaranteed("p", 2), "init", 1000), "10");
    ledger.stop("p", "init");
    EXPECT_EQ(start(ledger, guaranteed("p", 2), "app", 2000), holds);
    EXPECT_EQ(ledger.pods().at("p").held.str(), holds);
    EXPECT_EQ(ledger.free().size(), 17);
  }
}

TEST(Ledger, KeepsAStoppedContainersCpusForItsRestart) {
  Ledger ledger(ground_of(regular_machine(1, 4, 2), "0-1"));
  start(ledger, guaranteed("a", 2), "c", 2000);
  EXPECT_EQ(start(ledger, guaranteed("b", 2), "c", 2000), "4-5");
  ledger.stop("b", "c");
  ledger.remove_pod("a");
  EXPECT_EQ(ledger.free(), cpus("2-3,6-7"));
  EXPECT_EQ(start(ledger, guaranteed("b", 2), "c", 2000), "4-5");
}

TEST(Ledger, ReturnsIdleCpusThatASharedContainersRequestNeeds) {
  Ledger ledger(ground_of(regular_machine(1, 4, 2), "0-1"));
  EXPECT_EQ(start(ledger, guaranteed("p", 3), "init", 3000), "2-4");
  ledger.stop("p", "init");
  EXPECT_EQ(start(ledger, guaranteed("p", 3), "app", 500), "4-7");
}

TEST(Ledger, SendsSharedContainersToTheReservedCpusWhenNoneIsLeft) {
  Ledger ledger(ground_of(regular_machine(1, 2, 2), "0"));
  EXPECT_EQ(start(ledger, guaranteed("a", 3), "c", 3000), "1-3");
  EXPECT_EQ(start(ledger, guaranteed("b", 1), "c", 1000), "InsufficientCPUs");
  EXPECT_EQ(start(ledger, guaranteed("b", 1), "c", 999), "0");
}

TEST(Ledger, ResizesInPlace) {
  Ledger ledger(ground_of(regular_machine(1, 4, 2), "0-1"));
  start(ledger, guaranteed("a", 2), "c", 2000);
  start(ledger, guaranteed("p", 1), "c", 1000);
  ledger.remove_pod("a");
  const std::pair<int, const char*> steps[] = {{3000, "2-4"}, {2000, "2-3"}, {1500, ""}, {1000, "2"}};
  for (const auto& [milli, expected] : steps) {
    EXPECT_TRUE(ledger.resize("p", "c", milli));
    EXPECT_EQ(exclusive(ledger, "p", "c"), expected);
    EXPECT_EQ(ledger.pods().at("p").held.str(), expected);
  }
  EXPECT_FALSE(ledger.resize("p", "c", 7000));
  EXPECT_EQ(exclusive(ledger, "p", "c"), "2");
}

TEST(Ledger, MovesOnlyWhatLostACpuAndMakesUpAShortfallLater) {
  const Machine machine = regular_machine(1, 4, 2);
  Ledger ledger(ground_of(machine, "0-1"));
  for (const char* uid : {"a", "b", "c"}) start(ledger, guaranteed(uid, 2), "c", 2000);
  ledger.set_rules(ground_of(machine, "0,2"));
  EXPECT_EQ(exclusive(ledger, "a", "c"), "1,3");
  EXPECT_EQ(exclusive(ledger, "b", "c"), "4-5");
  ledger.set_rules(ground_of(machine, "0-2"));
  EXPECT_EQ(exclusive(ledger, "a", "c"), "3");
  ledger.remove_pod("c");
  EXPECT_EQ(exclusive(ledger, "a", "c"), "3,6");
}

TEST(Ledger, AlignsAsTheTopologyPolicySaysNearTheContainersMemory) {
  Ledger ledger(ground_of(regular_machine(3, 2, 2), "0", {{}, TopologyPolicy::kSingleNumaNode}));
  EXPECT_EQ(start(ledger, guaranteed("a", 2), "c", 2000, {2}), "8-9");
  EXPECT_EQ(start(ledger, guaranteed("b", 4), "c", 4000, {2}), "4-7");
  EXPECT_EQ(start(ledger, guaranteed("c", 4), "c", 4000), "TopologyAffinityError");
}

TEST(Ledger, UnderPodScopeKeepsAPodOnOneNode) {
  Ledger ledger(ground_of(regular_machine(2, 2, 2), "0-1", {{}, TopologyPolicy::kSingleNumaNode, TopologyScope::kPod}));
  EXPECT_EQ(start(ledger, guaranteed("p", 4), "a", 2000), "4-5");
  EXPECT_EQ(start(ledger, guaranteed("p", 4), "b", 2000), "6-7");
}

TEST(Ledger, GivesWholeCoresWhereCoresDiffer) {
  Machine machine = regular_machine(1, 4, 2);
  machine.online.erase(7);
  machine.cpus.pop_back();
  Ledger ledger(ground_of(machine, "0", {{.full_pcpus_only = true}}));
  EXPECT_EQ(start(ledger, guaranteed("a", 2), "c", 2000), "2-3");
  EXPECT_EQ(start(ledger, guaranteed("b", 3), "c", 3000), "4-6");
  EXPECT_EQ(start(ledger, guaranteed("c", 1), "c", 1000), "SMTAlignmentError");
}

// A scheduler and a kubelet, which admit, start, restart, resize and remove pods at random.
class Churn {
 public:
  explicit Churn(unsigned seed)
      : random_(seed),
        machine_(regular_machine(up_to(3), 1 + up_to(5), up_to(2))),
        plain_(seed % 3 != 0),
        ledger_(make_placement_rules()) {}

  void step() {
    const int roll = up_to(20);
    if (pods_.empty() || roll <= 5) return admit();
    const auto pod = std::next(pods_.begin(), up_to(static_cast<int>(pods_.size())) - 1);
    if (roll <= 15) return advance(pod->first, pod->second);
    if (roll == 16) return resize(pod->first, pod->second);
    // The sandbox stops: for good, or to be made again.
    ledger_.remove_pod(pod->first);
    pod->second.started = 0;
    if (roll > 17) pods_.erase(pod);
  }

  void check() const {
    CpuSet seen = ledger_.free();
    for (const auto& [uid, pod] : ledger_.pods()) {
      ASSERT_FALSE(seen.intersects(pod.held)) << "a CPU has two owners";
      seen |= pod.held;
      CpuSet used;
      for (const auto& [id, container] : pod.running) {
        ASSERT_TRUE(!used.intersects(container.exclusive) &&
                    container.exclusive.size() == pod.due(container.facts.request_milli));
        used |= container.exclusive;
      }
      ASSERT_TRUE(pod.held.includes(used));
      ASSERT_LE(pod.held.size() * 1000, pods_.at(uid).request()) << "it holds more than the scheduler counts";
    }
    ASSERT_EQ(seen, ledger_.rules().pools.shared);
  }

  void remove_all() {
    for (const auto& [uid, pod] : pods_) ledger_.remove_pod(uid);
  }
  const Ledger& ledger() const { return ledger_; }

 private:
  struct Container {
    bool is_init = false;
    int milli = 0;
  };
  struct Pod {
    std::vector<Container> containers;
    std::size_t started = 0;

    int request() const {
      int running = 0;
      int peak = 0;
      for (const Container& container : containers) {
        peak = std::max(peak, running + container.milli);
        running += container.is_init ? 0 : container.milli;
      }
      return peak;
    }
  };

  int up_to(int most) { return 1 + static_cast<int>(random_() % static_cast<unsigned>(most)); }
  int any_request() { return up_to(4) == 1 ? 300 * up_to(5) : 1000 * up_to(4); }
  PlacementRules make_placement_rules() {
    const int option = plain_ ? 1 + up_to(6) : up_to(2);
    return ground_of(machine_, "0",
                     {{option == 1, option == 2, option == 3, option == 4},
                      static_cast<TopologyPolicy>(up_to(plain_ ? 2 : 4) - 1),
                      static_cast<TopologyScope>(up_to(2) - 1)},
                     static_cast<InitCpus>(up_to(2) - 1));
  }
  bool is_schedulable() const {
    int total = 0;
    for (const auto& [uid, pod] : pods_) total += pod.request();
    return total <= 1000 * ledger_.rules().pools.shared.size();
  }

  void admit() {
    const std::string uid = std::to_string(admitted_++);
    Pod& pod = pods_[uid];
    for (int left = up_to(4); left > 0; --left) pod.containers.push_back({left > 1 && up_to(2) == 1, any_request()});
    if (!is_schedulable()) pods_.erase(uid);
  }

  // Starts the next container; or, once all run, restarts one.
  void advance(const std::string& uid, Pod& pod) {
    const bool restart = pod.started == pod.containers.size();
    const std::size_t index =
        restart ? static_cast<std::size_t>(up_to(static_cast<int>(pod.started)) - 1) : pod.started;
    const Container& container = pod.containers[index];
    if (restart && container.is_init) return;
    const std::string name = std::to_string(index);
    const std::string before = restart ? exclusive(ledger_, uid, name) : "";
    ledger_.stop(uid, name);
    const Granted<void> started =
        ledger_.start({uid, "default", uid, true, false, pod.request()}, {name, name, container.milli});
    ASSERT_TRUE(started || (!plain_ && !restart)) << started.error().str();
    if (restart) {
      ASSERT_EQ(exclusive(ledger_, uid, name), before);
    } else if (started) {
      if (container.is_init) ledger_.stop(uid, name);
      ++pod.started;
    }
  }

  void resize(const std::string& uid, Pod& pod) {
    if (pod.started < pod.containers.size()) return;
    int& milli = pod.containers.back().milli;
    const int before = std::exchange(milli, any_request());
    const bool admitted = is_schedulable();
    const bool resized = admitted && ledger_.resize(uid, std::to_string(pod.started - 1), milli);
    ASSERT_TRUE(resized || !admitted || !plain_);
    if (!resized) milli = before;
  }

  std::mt19937 random_;
  Machine machine_;
  bool plain_;  // no option or policy may refuse
  Ledger ledger_;
  std::map<std::string, Pod> pods_;
  int admitted_ = 0;
};

TEST(Ledger, KeepsItsBooksOverAHundredThousandEvents) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    Churn churn(seed);
    for (int event = 0; event < 500; ++event) {
      churn.step();
      churn.check();
      ASSERT_FALSE(HasFailure()) << "seed " << seed << ", event " << event;
    }
    if (seed % 10 == 0) {
      Churn replay(seed);
      for (int event = 0; event < 500; ++event) replay.step();
      ASSERT_TRUE(replay.ledger().pods() == churn.ledger().pods());
    }
    churn.remove_all();
    ASSERT_EQ(churn.ledger().free(), churn.ledger().rules().pools.shared);
  }
}

}  // namespace
}  // namespace coreward
