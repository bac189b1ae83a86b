#include "agent/service/plugin_keeper.h"

#include <tuple>

#include <unistd.h>

#include "agent/inputs/config/own_config.h"
#include "agent/state/annotations_file.h"
#include "agent/state/last_good.h"
#include "agent/state/placement_file.h"
#include "agent/state/tuning_file.h"
#include "cgroupfs/container_files.h"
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
                          .root = node.root,
                          .makes_partitions = decision.in_force.makes_partitions};
  settings.rules.withheld = decision.withheld;
  if (!settings.rules.offered.empty() || (own.isolated.offers() && !node.machine.ignore_isolcpus))
    settings.isolated_resource = own.isolated.resource_name();
  return settings;
}

// All that quiet CPUs and partitions go by.
auto owners_in(const std::optional<Placement>& placement) {
  const Result<CpuOwners> owners = placement ? placement->owners() : CpuOwners();
  return std::tuple(owners ? std::optional(*owners) : std::nullopt,
                    placement ? placement->exclusive_cgroups() : ExclusiveCgroups(),
                    placement && placement->inactive.empty());
}

bool asks_for_placement(const OwnSettings& own) { return own.pods.places() && own.mode.value == Mode::kEnforce; }

// The last good settings outlast a reboot and a lost placement.json. What cannot be read excuses no container.
bool placement_was_off(const Root& root) {
  const Result<std::optional<std::vector<TextFile>>> files = load_last_good(root);
  if (!files || !*files) return files.has_value();
  const Result<OwnSettings> own = parse_own_settings(**files);
  return own && !asks_for_placement(*own);
}

}  // namespace

PluginKeeper::PluginKeeper(Kernel& kernel, Events& events, Reporter& reporter)
    : kernel_(kernel), events_(events), reporter_(reporter), placement_is_new_(placement_was_off(kernel.root())) {}

// What the plugin starts from.
Placement PluginKeeper::recall(const Node& node) {
  const bool is_new = std::exchange(placement_is_new_, false);
  const Result<std::optional<Placement>> saved = load_placement(node.root);
  if (!saved) reporter_.tell({"state-unusable", saved.error().message + "; rebuilding it from the runtime"});
  if (!saved || !*saved)
    return {.is_first_start =
                is_new && saved && count_threads(node.root, node.hierarchy, pods_cgroup_.path) != std::size_t{0}};
  // The plugin may place containers late, and we may die before that is logged. This mark makes the next run count
  // them.
  if (Placement marked = **saved; marked.inactive.empty() && !marked.version1_undo) {
    marked.inactive = "connecting to the runtime";
    (void)save_state(kernel_, kPlacementFile, format_placement(marked));
  }
  reporter_.metrics.unplaced = {(*saved)->unplaced, (*saved)->last_unplaced_at};
  return **saved;
}

bool PluginKeeper::must_stop_for(const Node& node, const Decision& decision) const {
  const Plan& plan = decision.in_force;
  return plugin_ &&
         (!is_wanted(node, decision) || plan.pods_cgroup != pods_cgroup_ || plan.places_containers == only_listens_);
}

void PluginKeeper::steer(const Node& node, const Decision& decision) {
  if (!asks_for_placement(node.own())) placement_is_new_ = true;
  if (!is_wanted(node, decision)) return;
  PlacerSettings settings = settings_for(node, decision);
  if (plugin_) return plugin_->reconfigure(std::move(settings));
  pods_cgroup_ = settings.pods_cgroup;
  only_listens_ = settings.only_listens;
  Result<std::unique_ptr<PluginLink>> started = events_.start_plugin(Placer(
      std::move(settings), make_cgroup_probe(node.root, node.hierarchy), only_listens_ ? Placement() : recall(node)));
  if (!started) return reporter_.condition(Part::kHost, {"service", started.error().message});
  plugin_ = *std::move(started);
}

void PluginKeeper::stop() {
  if (!plugin_) return;
  plugin_->stop();
  take_report();
  save();
  plugin_.reset();
  annotations_.reset();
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
  if (is_synchronized_ && annotations_ != report.annotations) {
    annotations_ = std::move(report.annotations);
    annotations_are_saved_ = false;
  }
  const bool has_replied = std::exchange(generation_, report.generation) != report.generation;
  if (only_listens_ || (!has_replied && state_.placement == report.state)) return news;
  news.placement_changed = true;
  news.owners_changed =
      news.owners_changed || (is_synchronized_ && owners_in(state_.placement) != owners_in(report.state));
  // Once the state says that a container is counted, no later run logs it.
  if (report.state->unplaced > reporter_.metrics.unplaced.value_or(UnplacedStarts()).count) reporter_.send_log();
  reporter_.metrics.unplaced = {report.state->unplaced, report.state->last_unplaced_at};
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
  if (annotations_ && !annotations_are_saved_) {
    const Result<void> saved = annotations_->empty()
                                   ? kernel_.remove_path(kAnnotationsFile)
                                   : save_state(kernel_, kAnnotationsFile, format_annotations(*annotations_));
    annotations_are_saved_ = saved.has_value();
    if (!saved) outcome = saved;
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
