#include "agent/service/reporter.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include <fmt/core.h>

#include "agent/service/apply/journal.h"
#include "policy/plan/unknown.h"

namespace coreward {
namespace {

std::string details_of(const Node& node, const Decision& decision, const Changes& contested) {
  const Pools& pools = decision.in_force.pools;
  std::string text =
      contested.empty() ? "" : fmt::format("; another writer keeps changing {} back", contested.front().file);
  if (node.only_observes()) text += " (observing only)";
  text += fmt::format("; reserved {}, shared {}, isolated {}", pools.reserved.shown(), pools.shared.shown(),
                      pools.isolated.shown());
  if (const Moves& waits_for = decision.waits_for; !waits_for.empty())
    text += fmt::format("; a change waits for {}",
                        waits_for.size() == 1 ? waits_for[0].label() : counted(waits_for.size(), "container"));
  return decision.pending ? text + "; a change waits for the kubelet's next start" : text;
}

}  // namespace

bool is_passing(const Plan& plan, const Change& change) {
  const Cgroup* const cgroup = change.part == Part::kHost ? plan.cgroup(change.resource.subject) : nullptr;
  return cgroup != nullptr && cgroup->is_beside_daemon && plan.version == CgroupVersion::kV2;
}

void Reporter::condition(Part part, Diagnostic entry) {
  still_true_.insert(entry.message);
  if (conditions_.try_emplace(entry.message, part).second) tell(std::move(entry));
}

// No label stands for a container, an interrupt or a passing unit, since those would make series without end.
void Reporter::take_change(const Plan& plan, const Change& change) {
  const bool has_failed = change.outcome == Outcome::kFailed;
  if (change.outcome != Outcome::kChanged && !has_failed) return;
  const std::string& cgroup = change.resource.subject;
  if (is_for_partitions(change.resource.kind) && !plan.keeps_cpus_quiet()) {
    if (has_failed) ++metrics.errors[{levels_of(cgroup).front(), change.file}];
  } else if (change.is_quiet()) {
    ++(has_failed ? metrics.quiet.errors : metrics.quiet.changes)[change.resource.kind];
  } else if (change.part == Part::kHost) {
    ++(has_failed ? metrics.errors
                  : metrics.repairs)[{is_passing(plan, change) ? parent_of(cgroup) : cgroup, change.file}];
  }
}

void Reporter::take(const Node& node, const Decision& decision, const Enforced& enforced) {
  const Plan& plan = decision.in_force;
  if (plan.parts.empty()) return;
  if (plan.covers(Part::kQuiet)) take_quiet(node, plan, enforced.changes);
  for (Diagnostic& entry : entries_for_changed(enforced.changes)) tell(std::move(entry));
  for (const Change& change : enforced.changes) {
    take_change(plan, change);
    if (is_left_undone(change)) condition(change.part, entry_for(change));
  }
  for (const Diagnostic& warning : enforced.warnings) condition(*plan.parts.begin(), warning);
  for (const Diagnostics* warnings : {&decision.warnings, &plan.warnings}) {
    for (const Diagnostic& warning : *warnings) condition(Part::kHost, warning);
  }
}

void Reporter::take_quiet(const Node& node, const Plan& plan, const Changes& changes) {
  const QuietCpus none;
  const QuietCpus& quiet = plan.quiet ? *plan.quiet : none;
  metrics.quiet.is_enabled = node.own().quiet.is_enabled();
  metrics.quiet.in_sync = quiet.is_complete && std::ranges::none_of(changes, [](const Change& one) {
                            return one.is_quiet() && one.is_drift();
                          });
  if (std::exchange(metrics.quiet.cpus, quiet.cpus) != quiet.cpus)
    tell({.message = quiet.headline(), .severity = Severity::kInfo});
  metrics.quiet.unmoved.clear();
  for (const Unmoved& unmoved : quiet.unmoved) {
    condition(Part::kQuiet, {.message = "on quiet CPUs stay " + unmoved.str(), .severity = Severity::kInfo});
    metrics.quiet.unmoved[unmoved.reason] += unmoved.names.size();
  }
  for (const Diagnostic& warning : quiet.warnings) condition(Part::kQuiet, warning);
}

void Reporter::take_host(const Node& node, const Decision& decision, const Enforced& enforced, const Changes& contested,
                         bool could_not_read) {
  const Plan& plan = decision.in_force;
  const auto drift = std::ranges::find_if(enforced.changes,
                                          [](const Change& one) { return one.part == Part::kHost && one.is_drift(); });
  const bool has_unknown = tells_of_unknown(decision.warnings) || tells_of_unknown(plan.warnings);
  metrics.pools = plan.pools;
  metrics.nodes = node.machine.nodes;
  metrics.contested.clear();
  for (const Change& change : contested) metrics.contested.emplace_back(change.resource.subject, change.file);
  metrics.in_sync = drift == enforced.changes.end() && !node.essentials_only && !could_not_read && !has_unknown;
  if (metrics.in_sync) metrics.last_success = events_.seconds_since_1970();
  usage_.sample(kernel_, node, decision, events_.now());
  metrics.usage = usage_.usage();
  if (!usage_.is_saved()) condition(Part::kHost, {"state-not-saved", usage_.is_saved().error().message});

  trouble_.reset();
  details_.clear();
  if (plan.kubelet_is_unknown) {
    trouble_ = "The kubelet's settings are unknown, so its cgroups are left alone";
  } else if (plan.cgroups.empty() && !node.own().quiet.is_enabled()) {
    trouble_ = "Nothing to enforce; waiting for a configuration";
  } else {
    if (has_unknown) trouble_ = "Not in sync: a part of the node cannot be read";
    if (drift != enforced.changes.end())
      trouble_ = fmt::format("Not in sync: {} {}", drift->resource.subject, drift->file);
    details_ = details_of(node, decision, contested);
  }
}

void Reporter::fail(const Parts& parts, const Error& error) {
  condition(*parts.begin(), {.message = error.message, .severity = Severity::kError});
  if (parts.contains(Part::kContainers)) metrics.containers_in_sync = false;
  if (parts.contains(Part::kQuiet)) metrics.quiet.in_sync = false;
  if (!parts.contains(Part::kHost)) return;
  metrics.in_sync = false;
  trouble_ = "Cannot enforce: " + error.message;
  details_.clear();
}

void Reporter::take_configuration(const UsableNode& usable) {
  const std::optional<Node>& node = usable.node;
  metrics.last_pass = events_.seconds_since_1970();
  metrics.config_valid = !usable.fault || usable.fault->fault != Fault::kInput;
  metrics.wants_placement = node && node->own().pods.places() && !node->only_observes();
  metrics.in_sync = metrics.in_sync && node;
  metrics_file_ = node && node->own().metrics_file ? node->own().metrics_file->value : kDefaultMetricsFile;
  if (!usable.fault) return;
  const std::string& fault = usable.fault->message;
  const char* const kept = node && !node->essentials_only ? "keeping the last good settings" : "no limit is enforced";
  condition(Part::kHost, metrics.config_valid ? Diagnostic{kNodeUnreadable, fault}
                                              : Diagnostic{"configuration-broken", fmt::format("{}; {}", fault, kept),
                                                           Severity::kError});
  trouble_ = metrics.config_valid ? "Not in sync: " + fault : fmt::format("Broken configuration, {}: {}", kept, fault);
  details_.clear();
}

void Reporter::end_pass(const Parts& parts) {
  std::erase_if(conditions_,
                [&](const auto& entry) { return parts.contains(entry.second) && !still_true_.contains(entry.first); });
  still_true_.clear();
}

void Reporter::publish() {
  write_metrics(format_metrics(metrics));
  send_log();
  if (std::string line = printable(status()); line != shown_status_)
    events_.show_status(shown_status_ = std::move(line));
}

void Reporter::send_log() {
  for (const Diagnostic& entry : std::exchange(unsent_, {})) events_.log(entry);
}

void Reporter::publish_stop() {
  write_metrics(as_stopped(format_metrics(metrics)));
  send_log();
}

std::string Reporter::status() const {
  const std::optional<Placement>& placement = metrics.placement;
  const QuietMetrics& quiet = metrics.quiet;
  // While quiet CPUs are off, their part has only the partitions.
  const bool in_sync = metrics.placement_in_sync() && (quiet.is_enabled || quiet.in_sync);
  std::string text = trouble_.value_or(in_sync ? "In sync" : "Not in sync") + details_;
  if (quiet.is_enabled) text += fmt::format("; quiet {}{}", quiet.cpus.shown(), quiet.in_sync ? "" : ", not in sync");
  if (!placement) return metrics.wants_placement ? text + "; placing nothing" : text;
  if (!placement->inactive.empty()) return fmt::format("{}; placing nothing: {}", text, placement->inactive);
  return fmt::format("{}; placing containers, exclusive {}", text, placement->exclusive().shown());
}

void Reporter::write_metrics(std::string text) {
  const std::string& file = metrics_file_;
  if (file != written_file_) {
    // A collector would go on serving the old file's figures.
    if (!written_file_.empty()) (void)kernel_.remove_path(written_file_);
    written_file_ = file;
    written_metrics_.clear();
  }
  if (file.empty() || text == written_metrics_) return;
  const auto write = [&] { return kernel_.replace_file(file, text); };
  Result<void> written = kernel_.make_folder(parent_of(file)).and_then(write);
  // On a full disk the old figures would go on looking healthy. Removing them may also make room for the new ones.
  if (!written && written.error().error_number == ENOSPC) written = kernel_.remove_path(file).and_then(write);
  written_metrics_ = written ? std::move(text) : "";
  if (!std::exchange(metrics_failed_, !written) && !written)
    tell({"metrics-not-written", written.error().message + "; see metrics.textfile"});
}

}  // namespace coreward
