#pragma once

#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "simulation/runtime.h"

namespace coreward {

// How often each event and fault was really reached, by its name.
using Tally = std::map<std::string, int>;

// The names that a run of many histories has to reach.
std::vector<std::string> names_to_reach();

// One seeded life of a node, from its boot to `revert`. It fails the test that runs it where a rule is broken.
class History {
 public:
  // With `kill_at`, the only fault is a kill at the service's write of that number.
  History(unsigned seed, Tally& tally, std::optional<int> kill_at = std::nullopt);

  void run();
  int writes() const { return writes_; }

 private:
  enum class Trouble { kNone, kFailedWrites, kFailedReads, kFullDisk, kKill };

  bool chance(unsigned one_in) { return random_() % one_in == 0; }
  template <class Items>
  auto& one_of(Items& items) {
    return *std::next(items.begin(), static_cast<std::ptrdiff_t>(random_() % items.size()));
  }
  void count(const std::string& name);

  void boot();
  void step();
  void act();
  void change_need();
  void write_settings();
  void break_settings();
  void change_pods();
  void set_online(int cpu, bool online);
  void write_as_a_neighbour();
  void add_device(const std::optional<CpuSet>& mask);
  Result<void> before_change(const std::string& path);
  Result<void> before_read(const std::string& path);
  bool is_picked(const std::string& path) const;

  std::map<std::string, CpuSet> exclusive_cpus() const;
  std::vector<std::string> broken_promises() const;
  void check_nobody_intrudes();
  bool says_it_is_in_sync() const;
  void check_has_converged();
  std::vector<std::string> describe_host() const;
  void check_revert();

  std::mt19937 random_;
  Tally& tally_;
  const std::optional<int> kill_at_;
  const CgroupDriver driver_;
  const Linux release_;
  FakeKernel kernel_;
  SimulatedService service_{kernel_};
  SimulatedRuntime runtime_{kernel_, service_, driver_};
  std::string story_;

  // What the last good TOML says.
  std::string toml_;
  CpuSet reserved_;
  bool places_ = false;
  bool is_quiet_ = false;
  bool confines_host_ = false;
  bool has_partitions_ = false;

  Trouble trouble_ = Trouble::kNone;
  std::size_t salt_ = 0;
  int next_kill_ = -1;
  int writes_ = 0;
  std::vector<int> host_tasks_;
  std::map<Resource, Value> first_masks_;
  std::set<Resource> inherited_masks_;
  CpuSet were_offline_;
  std::vector<std::string> first_host_;
  std::map<std::string, CpuSet> must_stay_;  // the CPUs of the containers that nothing has given a reason to move
  std::map<std::string, CpuSet> guarded_;    // those of them that were kept from others when all was last in sync
};

}  // namespace coreward
