#include "agent/service/plugin_keeper.h"

#include <unistd.h>

#include "agent/state/placement_file.h"
#include "agent/state/tuning_file.h"
#include "cgroupfs/state_file.h"
#include "topology/process.h"

namespace coreward {
namespace {

// Beside the static policy it runs only to read the pods' annotations.
bool is_wanted(const Node& node, const Decision& decision) {
  const Plan& plan = decision.in_force;
  const bool listens = plan.has_static_policy && decision.settings.own.quiet.allows_tuning();
  return plan.pods_cgroup && (plan.places_containers || listens) && !node.only_observes();
}

PlacerSettings settings_for(const Node& node, const Decision& decision) {
  const OwnSettings& own = decision.settings.own;
  PlacerSettings settings{.rules = make_placement_rules(node.machine, decision.in_force.pools, decision.settings),
                          .pods = own.pods,
                          .pods_cgroup = decision.in_force.pods_cgroup.value_or(CgroupName()),
                          .quiet = own.quiet,
                          .only_listens = !decision.in_force.places_containers,
                          .root = node.root};
  settings.rules.withheld = decision.withheld;
  if (!settings.rules.offered.empty() || (own.isolated.offers() && !node.machine.ignore_isolcpus))
    settings.isolated_resource = own.isolated.resource_name();
  return settings;
}

std::optional<CpuOwners> owners_in(const std::optional<Placement>& placement) {
  const Result<CpuOwners> owners = placement ? placement->owners() : CpuOwners();
  return owners ? std::optional(*owners) : std::nullopt;
}

}  // namespace

bool PluginKeeper::must_stop_for(const Node& node, const Decision& decision) const {
  const Plan& plan = decision.in_force;
  return plugin_ &&
         (!is_wanted(node, decision) || plan.pods_cgroup != pods_cgroup_ || plan.places_containers == only_listens_);
}

void PluginKeeper::steer(const Node& node, const Decision& decision) {
  if (!is_wanted(node, decision)) return;
  PlacerSettings settings = settings_for(node, decision);
  if (plugin_) return plugin_->reconfigure(std::move(settings));
  pods_cgroup_ = settings.pods_cgroup;
  only_listens_ = settings.only_listens;
  const Result<std::optional<Placement>> saved = only_listens_ ? std::nullopt : load_placement(node.root);
  if (!saved) reporter_.tell({"state-unusable", saved.error().message + "; rebuilding it from the runtime"});
  Result<std::unique_ptr<PluginLink>> started =
      events_.start_plugin(Placer(std::move(settings), make_cgroup_probe(node.root, node.hierarchy),
                                  saved.value_or(std::nullopt).value_or(Placement())));
  if (!started) return reporter_.condition(Part::kHost, {"service", started.error().message});
  plugin_ = *std::move(started);
}

void PluginKeeper::stop() {
  if (!plugin_) return;
  plugin_->stop();
  take_report();
  save();
  plugin_.reset();
  // Where the file could not take the last state, the next plan still needs it to undo the last replies.
  state_ = {.placement = placement_is_saved_ ? std::nullopt : std::move(state_.placement)};
  is_synchronized_ = false;
  generation_ = quiet_starts_ = confirmed_starts_ = 0;
  reporter_.metrics.placement.reset();
  reporter_.metrics.containers_in_sync = true;
}

PluginKeeper::News PluginKeeper::take_report() {
  if (!plugin_) state_ = {};
  PlacerReport report = plugin_ ? plugin_->take_report() : PlacerReport();
  if (!report.state) return {};
  for (Diagnostic& entry : report.log) reporter_.tell(std::move(entry));
  News news{.has_arrived = true, .needs_audit = report.needs_audit};
  quiet_starts_ = report.quiet_starts;
  is_synchronized_ = report.is_synchronized;
  if (is_synchronized_ && state_.tuning != report.tuning) {
    state_.tuning = std::move(report.tuning);
    news.owners_changed = true;
    tuning_is_saved_ = false;
  }
  const bool has_replied = std::exchange(generation_, report.generation) != report.generation;
  if (only_listens_ || (!has_replied && state_.placement == report.state)) return news;
  news.placement_changed = true;
  news.owners_changed =
      news.owners_changed || (is_synchronized_ && owners_in(state_.placement) != owners_in(report.state));
  state_.placement = reporter_.metrics.placement = std::move(report.state);
  placement_is_saved_ = false;
  return news;
}

void PluginKeeper::let_start() {
  if (plugin_ && has_waiting_start()) plugin_->confirm_quiet(confirmed_starts_ = quiet_starts_);
}

// Without these files a restart loses only the idle CPUs and a moment of tuning, so a failure stops nothing.
void PluginKeeper::save() {
  Result<void> outcome;
  if (state_.tuning && !tuning_is_saved_) {
    outcome = *state_.tuning == Tuning() ? kernel_.remove_path(kTuningFile)
                                         : save_state(kernel_, kTuningFile, format_tuning(*state_.tuning));
    tuning_is_saved_ = outcome.has_value();
  }
  if (plugin_ && state_.placement && !(placement_is_saved_ && kernel_.root().exists(kPlacementFile))) {
    Placement placement = *state_.placement;
    placement.pid = ::getpid();
    placement.start_ticks = read_process(kernel_.root(), placement.pid).value_or(Process()).start_ticks;
    const Result<void> saved = save_state(kernel_, kPlacementFile, format_placement(placement));
    placement_is_saved_ = saved.has_value();
    if (!saved) outcome = saved;
  }
  if (!std::exchange(save_failed_, !outcome) && !outcome) reporter_.tell({"state-not-saved", outcome.error().message});
}

}  // namespace coreward
