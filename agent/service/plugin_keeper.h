#pragma once

#include <memory>
#include <optional>

#include "agent/inputs/node/read_inputs.h"
#include "agent/service/events.h"
#include "agent/service/reporter.h"

namespace coreward {

// Starts, steers and stops the NRI plugin, and does for it what a reply to the runtime must not wait for: it logs its
// lines and saves its state.
class PluginKeeper {
 public:
  // What a report has brought.
  struct News {
    bool has_arrived = false;
    bool placement_changed = false;
    bool owners_changed = false;  // or what their annotations ask for
    bool needs_audit = false;     // a cgroup has to change now, and no reply can carry that
  };

  PluginKeeper(Kernel& kernel, Events& events, Reporter& reporter);

  bool runs() const { return plugin_ != nullptr; }
  bool must_stop_for(const Node& node, const Decision& decision) const;
  // Starts it if the decision wants it, or hands the running one its settings.
  void steer(const Node& node, const Decision& decision);
  void stop();

  News take_report();
  void save();
  const PluginState& state() const { return state_; }
  // Whether it places, and has had the runtime's list.
  bool knows_containers() const { return state_.placement && is_synchronized_; }
  // Whether a reply has changed who runs where since the last report.
  bool has_overtaken() const { return plugin_ && plugin_->generation() != generation_; }
  // Whether a container waits for its CPUs to be quiet.
  bool has_waiting_start() const { return quiet_starts_ > confirmed_starts_; }
  void let_start();

 private:
  Placement recall(const Node& node);

  Kernel& kernel_;
  Events& events_;
  Reporter& reporter_;
  std::unique_ptr<PluginLink> plugin_;
  CgroupName pods_cgroup_;
  bool only_listens_ = false;
  bool placement_is_new_;  // it was turned on since it last ran, so nobody expects the running containers to be placed

  PluginState state_;
  bool is_synchronized_ = false;
  std::uint64_t generation_ = 0;
  std::uint64_t quiet_starts_ = 0;
  std::uint64_t confirmed_starts_ = 0;
  bool placement_is_saved_ = true;
  bool tuning_is_saved_ = true;
  std::optional<AnnotationsByPod> annotations_;
  bool annotations_are_saved_ = true;
  bool save_failed_ = false;
};

}  // namespace coreward
