#pragma once

#include <set>
#include <string>

#include "agent/inputs/node/inputs.h"
#include "agent/service/apply/apply.h"
#include "agent/service/backoff.h"
#include "agent/service/metrics.h"
#include "agent/service/reporter.h"

namespace coreward {

struct PlacementInputs {
  Pools pools;
  Settings settings;
  CgroupName pods_cgroup;
  bool only_listens = false;  // the plugin places nothing, and reads the pods' annotations
  CpuSet withheld{};

  bool operator==(const PlacementInputs& other) const {
    return pools == other.pools && settings.own.pods == other.settings.own.pods &&
           settings.own.isolated == other.settings.own.isolated && settings.kubelet == other.settings.kubelet &&
           settings.own.quiet == other.settings.own.quiet && pods_cgroup == other.pods_cgroup &&
           only_listens == other.only_listens && withheld == other.withheld;
  }
};

// One pass after another, and what is remembered between them. It knows nothing of events.
class Reconciler {
 public:
  using Time = Backoff::Time;

  explicit Reconciler(ConfigOverrides overrides) : overrides_(std::move(overrides)) {}

  // `inputs_changed` says that something is known to have changed, so that earlier trouble is no reason to wait.
  void reread(bool inputs_changed);
  // False too while a file is broken, or the last pass failed.
  bool machine_is_unchanged() const;
  // `returned` are the CPUs that have lately come online. `before_writing` is called where containers are or were
  // placed.
  void pass(const CpuSet& returned, const std::function<void()>& before_writing);

  // What placement works with, by the last decision; nothing while that is off.
  const std::optional<PlacementInputs>& placement_inputs() const { return placement_inputs_; }
  // Whether the end of a container may let a change go ahead.
  bool waits_for_containers() const { return is_waiting_; }
  bool has_plan() const { return has_plan_ && inputs_.node; }
  bool record_has_tunables() const { return record_has_tunables_; }
  // These two are valid only once there is a plan.
  const NodePlan& plan() const { return plan_; }
  const Node& node() const { return *inputs_.node; }
  void publish(std::optional<PlacementState> placement, bool containers_in_sync);
  void publish(const QuietMetrics& quiet);

  const std::set<std::string>& watched_files() const { return inputs_.watched; }
  const std::set<std::string>& watched_cgroups() const { return watched_cgroups_; }
  std::optional<Time> next_look(Time now) const;
  const std::optional<KubeletRun>& kubelet() const { return kubelet_; }
  bool is_fighting() const { return !metrics_.contested.empty(); }
  std::string status() const;
  // Something wrong with the service itself, to be said once.
  void complain(const Error& error) { complaints_.push_back({"service", error.message}); }

 private:
  Result<Applied> apply(const Node& node, const CpuSet& returned, Time now);
  void take_in(const Node& node, const Applied& applied, Time now);
  void adopt(const Decision& decision);
  void keep_good_settings();
  void write_metrics(Diagnostics& warnings);

  ConfigOverrides overrides_;
  Inputs inputs_;
  bool inputs_changed_ = true;
  bool pass_failed_ = false;
  bool was_reread_ = false;
  bool has_plan_ = false;
  bool is_waiting_ = false;
  bool record_has_tunables_ = false;
  std::optional<KubeletRun> kubelet_;
  std::optional<PlacementInputs> placement_inputs_;
  NodePlan plan_;
  Backoff backoff_;
  Metrics metrics_;
  std::string last_good_;
  std::string metrics_file_;
  std::string metrics_text_;
  Reporter reporter_;
  Diagnostics complaints_;
  std::set<std::string> watched_cgroups_;
  std::string status_;
};

}  // namespace coreward
