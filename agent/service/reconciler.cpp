#include "agent/service/reconciler.h"

#include <algorithm>
#include <cerrno>
#include <ctime>

#include <fmt/core.h>

#include "agent/state/last_good.h"
#include "cgroupfs/files.h"
#include "cgroupfs/state_file.h"
#include "policy/plan/unknown.h"
#include "topology/base/text.h"
#include "topology/read_machine.h"

namespace coreward {
namespace {

constexpr std::chrono::seconds kRetryAfterFailedPass{5};
constexpr std::string_view kInSync = "In sync";

bool observes(const Node& node) { return node.config.settings.own.mode.value == Mode::kObserve; }

// Whether a read of /proc or /sys failed. No event tells when it works again.
bool could_not_read(const Inputs& inputs) {
  if (inputs.fault && inputs.fault->fault == Fault::kSystem) return true;
  return inputs.node &&
         (tells_of_unknown(inputs.node->config.warnings) || !inputs.node->machine.unreadable_capacity.empty());
}

// Every path whose change could put the node out of step with the plan.
std::set<std::string> cgroup_paths(const Node& node, const NodePlan& plan) {
  const Hierarchy& hierarchy = node.hierarchy;
  std::set<std::string> paths;
  const auto add_folders = [&](const std::string& cgroup) {
    for (std::string& folder : hierarchy.folders(cgroup)) paths.insert(std::move(folder));
  };
  for (const CgroupPlan& cgroup : plan.cgroups) {
    add_folders(cgroup.name.path);
    for (const WantedValue& want : cgroup.wants) {
      if (hierarchy.has(want.file->controller)) paths.insert(hierarchy.path(*want.file, cgroup.name.path));
    }
    if (hierarchy.is_v1()) continue;
    // A controller's files come and go with no event of their own.
    for (const std::string& level : levels_of(cgroup.name.path))
      paths.insert(hierarchy.folder(Controller::kCpu, parent_of(level)) + "/cgroup.subtree_control");
  }
  for (const std::string& slice : plan.open_slices) {
    if (hierarchy.is_v1() && !hierarchy.has(Controller::kSystemd)) break;
    // The empty name stands for any. On v1 a unit has to be looked at again once its first process is in it.
    const std::string folder = hierarchy.folder(Controller::kSystemd, slice);
    paths.insert(folder + "/");
    for (const std::string& unit : hierarchy.is_v1() ? node.root.subdirectories(folder) : std::vector<std::string>())
      paths.insert(fmt::format("{}/{}/cgroup.procs", folder, unit));
  }
  // A kubelet may turn out to use the other driver.
  for (const CgroupName& pods : possible_pods_cgroups(node.config.settings.cgroup_root()))
    add_folders(burstable_path(pods));
  return paths;
}

std::string summary(const Node& node, const Applied& applied, const Metrics& metrics) {
  if (applied.decision.in_force.kubelet_is_unknown)
    return "The kubelet's settings are unknown, so its cgroups are left alone";
  if (applied.decision.in_force.cgroups.empty() && !node.config.settings.own.quiet.is_enabled())
    return "Nothing to enforce; waiting for a configuration";
  const std::vector<Difference>& items = applied.enforced.items;
  const auto drift = std::ranges::find_if(items, [](const Difference& item) { return item.is_drift(); });
  std::string text =
      drift == items.end() ? std::string(kInSync) : fmt::format("Not in sync: {} {}", drift->cgroup, drift->file);
  if (drift == items.end() && tells_of_unknown(applied.enforced.warnings))
    text = "Not in sync: a part of the node cannot be read";
  if (!metrics.contested.empty())
    text += "; another writer keeps changing " + metrics.contested.front().second + " back";
  if (observes(node)) text += " (observing only)";
  const Pools& pools = metrics.pools;
  text += fmt::format("; reserved {}, shared {}, isolated {}", pools.reserved.shown(), pools.shared.shown(),
                      pools.isolated.shown());
  if (const Moves& waits_for = applied.decision.waits_for; !waits_for.empty())
    text += fmt::format("; a change waits for {}",
                        waits_for.size() == 1 ? waits_for[0].label() : counted(waits_for.size(), "container"));
  return applied.decision.pending ? text + "; a change waits for the kubelet's next start" : text;
}

}  // namespace

void Reconciler::reread(bool inputs_changed) {
  inputs_ = read_inputs(Root(), overrides_, inputs_);
  if (inputs_.node) inputs_.node->own_placement = &metrics_.placement;
  was_reread_ = true;
  inputs_changed_ = inputs_changed_ || inputs_changed;
  if (!inputs_.fault) return keep_good_settings();
  // Release 0.2.0 kept them only until a reboot.
  const Result<std::string> kept = Root().read(kLastGoodFile);
  if (kept && !Root().exists(kLastingGoodFile) && load_last_good(Root())) (void)save_last_good(*kept);
}

void Reconciler::keep_good_settings() {
  std::string text = format_last_good(inputs_.node->config.own_files);
  if (text == last_good_ && Root().exists(kLastGoodFile)) return;
  const Result<void> saved = save_last_good(text);
  if (!saved) return complaints_.push_back({"state-not-saved", saved.error().message});
  last_good_ = std::move(text);
}

bool Reconciler::machine_is_unchanged() const {
  return inputs_.node && !inputs_.fault && !pass_failed_ && is_unchanged(Root(), inputs_.node->machine);
}

void Reconciler::pass(const CpuSet& returned, const std::function<void()>& before_writing) {
  const Time now = std::chrono::steady_clock::now();
  // The kubelet's settings, and what is safe to fall back on, depend on the kubelet that runs.
  const std::optional<KubeletRun> known = inputs_.node ? inputs_.node->config.kubelet_run : std::nullopt;
  const Result<std::optional<KubeletRun>> found = search_for_kubelet(Root(), known);
  if (inputs_.fault || could_not_read(inputs_) || !found || *found != known) reread(/*inputs_changed=*/false);
  if (inputs_changed_) backoff_.forget();

  Diagnostics warnings = std::exchange(complaints_, {});
  const bool config_is_broken = inputs_.fault && inputs_.fault->fault == Fault::kInput;
  metrics_.config_valid = !config_is_broken;
  metrics_.in_sync = false;
  metrics_.wants_placement =
      inputs_.node && inputs_.node->config.settings.own.pods.places() && !observes(*inputs_.node);
  pass_failed_ = could_not_read(inputs_);
  status_ = "Nothing is enforced";
  if (inputs_.node) {
    const bool may_place = placement_inputs_ || inputs_.node->config.settings.own.pods.places();
    if (std::exchange(was_reread_, false) && may_place) {
      if (const Result<Decision> decision = decide(*inputs_.node)) adopt(*decision);
      before_writing();
    }
    const Result<Applied> applied = apply(*inputs_.node, returned, now);
    if (applied) {
      take_in(*inputs_.node, *applied, std::chrono::steady_clock::now());
      warnings.insert(warnings.end(), applied->enforced.warnings.begin(), applied->enforced.warnings.end());
    } else {
      pass_failed_ = true;
      reporter_.condition(Severity::kError, applied.error().message);
      status_ = "Cannot enforce: " + applied.error().message;
    }
  }
  if (inputs_.fault && !config_is_broken) {
    warnings.push_back({kNodeUnreadable, inputs_.fault->message});
    status_ = "Not in sync: " + inputs_.fault->message;
  }
  if (config_is_broken) {
    const char* kept =
        inputs_.node && !inputs_.node->essentials_only ? "keeping the last good settings" : "no limit is enforced";
    reporter_.condition(Severity::kError, fmt::format("{}; {}", inputs_.fault->message, kept),
                        {{"WARNING_ID", "configuration-broken"}});
    status_ = fmt::format("Broken configuration, {}: {}", kept, inputs_.fault->message);
  }
  write_metrics(warnings);
  for (const Diagnostic& warning : warnings) reporter_.warning(warning);
  reporter_.end_pass();
}

Result<Applied> Reconciler::apply(const Node& node, const CpuSet& returned, Time now) {
  if (observes(node)) return observe_plan(node);
  // systemd's copy of a value is only asked for after the inputs have changed: a change to it shows in the file anyway.
  return apply_plan(
      node,
      {.force = false, .ask_systemd = inputs_changed_, .postponed = backoff_.postponed(now), .returned = returned});
}

void Reconciler::take_in(const Node& node, const Applied& applied, Time now) {
  const std::vector<Difference>& items = applied.enforced.items;
  inputs_changed_ = false;
  // A kubelet widens cpusets at every start. That is no fight, however often it starts.
  if (std::exchange(kubelet_, applied.decision.kubelet_baseline.kubelet) != applied.decision.kubelet_baseline.kubelet)
    backoff_.forget();
  // Units beside a pinned daemon come and go under ever new names. Confining one is no fight, and counts for its slice.
  std::vector<Difference> may_be_fought_over;
  for (const Difference& item : items) {
    reporter_.item(item);
    const CgroupPlan* cgroup = applied.decision.in_force.find(item.cgroup);
    const bool is_passing = cgroup != nullptr && cgroup->is_beside_daemon && !node.hierarchy.is_v1();
    const DifferenceKey key{is_passing ? parent_of(item.cgroup) : item.cgroup, item.file};
    if (item.state == State::kChanged) ++metrics_.repairs[key];
    if (item.state == State::kFailed) ++metrics_.errors[key];
    if (!is_passing || item.state != State::kChanged) may_be_fought_over.push_back(item);
  }
  if (!observes(node)) backoff_.learn(may_be_fought_over, now);
  metrics_.pools = applied.decision.in_force.pools;
  metrics_.nodes = node.machine.nodes;
  metrics_.contested = backoff_.contested();
  metrics_.in_sync = in_sync(items) && !node.essentials_only && !could_not_read(inputs_) &&
                     !tells_of_unknown(applied.enforced.warnings);
  if (metrics_.in_sync) metrics_.last_success = std::time(nullptr);
  watched_cgroups_ = cgroup_paths(node, applied.decision.in_force);
  status_ = summary(node, applied, metrics_);
  record_has_tunables_ = applied.enforced.record_has_tunables;
  adopt(applied.decision);
}

void Reconciler::adopt(const Decision& decision) {
  plan_ = decision.in_force;
  placement_inputs_.reset();
  has_plan_ = true;
  is_waiting_ = !decision.withheld.empty() || !decision.waits_for.empty();
  const bool listens = plan_.has_static_policy && plan_.pods_cgroup && decision.settings.own.quiet.allows_tuning();
  if ((!plan_.places_containers && !listens) || observes(*inputs_.node)) return;
  placement_inputs_ = {.pools = plan_.pools,
                       .settings = decision.settings,
                       .pods_cgroup = *plan_.pods_cgroup,
                       .only_listens = !plan_.places_containers,
                       .withheld = decision.withheld};
}

void Reconciler::publish(const QuietMetrics& quiet) {
  metrics_.quiet = quiet;
  publish(metrics_.placement, metrics_.containers_in_sync);
}

void Reconciler::publish(std::optional<PlacementState> placement, bool containers_in_sync) {
  metrics_.containers_in_sync = containers_in_sync;
  metrics_.placement = std::move(placement);
  Diagnostics said_at_the_next_pass;
  write_metrics(said_at_the_next_pass);
}

std::string Reconciler::status() const {
  const std::optional<PlacementState>& placement = metrics_.placement;
  std::string text = status_;
  if (!metrics_.placement_in_sync() && text.starts_with(kInSync)) text.replace(0, kInSync.size(), "Not in sync");
  if (const QuietMetrics& quiet = metrics_.quiet; quiet.is_enabled)
    text += fmt::format("; quiet {}{}", quiet.cpus.shown(), quiet.in_sync ? "" : ", not in sync");
  if (!placement) return metrics_.wants_placement ? text + "; placing nothing" : text;
  if (!placement->inactive.empty()) return fmt::format("{}; placing nothing: {}", text, placement->inactive);
  return fmt::format("{}; placing containers, exclusive {}", text, placement->exclusive().shown());
}

void Reconciler::write_metrics(Diagnostics& warnings) {
  const MaybeSetting<std::string> setting =
      inputs_.node ? inputs_.node->config.settings.own.metrics_file : std::nullopt;
  const std::string file = setting ? setting->value : kDefaultMetricsFile;
  if (file != metrics_file_) {
    // A collector would go on serving the old file's figures.
    if (!metrics_file_.empty()) (void)remove_path(metrics_file_);
    metrics_file_ = file;
    metrics_text_.clear();
  }
  std::string text = format_metrics(metrics_);
  if (file.empty() || text == metrics_text_) return;
  const auto write = [&] { return replace_file(file, text); };
  Result<void> written = make_folder(parent_of(file)).and_then(write);
  // On a full disk the old figures would go on looking healthy. Removing them may also make room for the new ones.
  if (!written && written.error().error_number == ENOSPC) written = remove_path(file).and_then(write);
  if (written) {
    metrics_text_ = std::move(text);
  } else {
    metrics_text_.clear();
    warnings.push_back({"metrics-not-written", written.error().message + "; see metrics.textfile"});
  }
}

std::optional<Reconciler::Time> Reconciler::next_look(Time now) const {
  return pass_failed_ ? now + kRetryAfterFailedPass : backoff_.next_look(now);
}

}  // namespace coreward
