#include <algorithm>
#include <map>
#include <utility>

#include <fmt/core.h>

#include "agent/commands/reports.h"
#include "agent/commands/terminal.h"

namespace coreward {
namespace {

Table with_heading(const char* last = "") {
  Table table;
  table.row({{"pod", Colour::kDim},
             {"container", Colour::kDim},
             {"pool", Colour::kDim},
             {"CPUs", Colour::kDim},
             {last, Colour::kDim},
             ""});
  return table;
}

Table::Cell cell_of(Pool pool) {
  return {std::string(name_of(pool)), pool == Pool::kExclusive  ? Colour::kGreen
                                      : pool == Pool::kIsolated ? Colour::kMagenta
                                      : pool == Pool::kReserved ? Colour::kYellow
                                                                : Colour::kPlain};
}

// The replicas of a workload have the same reason, and it is given once.
void add_reasons_for_sharing(const Simulation& simulation, Table& table) {
  struct Group {
    std::string first;
    const Reason* reason;
    std::size_t others = 0;
  };
  std::vector<Group> groups;
  std::map<std::pair<std::string_view, std::string_view>, std::size_t> by_name_and_why;
  for (const PlacedPod& pod : simulation.pods) {
    for (const PlacedContainer& container : pod.containers) {
      if (!container.why_not_pinned || !container.seems_to_want_cpus) continue;
      const auto [known, is_new] =
          by_name_and_why.try_emplace({container.name, container.why_not_pinned->why}, groups.size());
      if (is_new)
        groups.push_back(
            {fmt::format("{}/{}/{}", pod.namespace_name, pod.name, container.name), &*container.why_not_pinned});
      if (!is_new) ++groups[known->second].others;
    }
  }
  for (const Group& group : groups) {
    const std::string subject = group.others == 0 ? "is" : fmt::format("and {} more are", group.others);
    table.line(fmt::format("{} {} not pinned: {}.", group.first, subject, group.reason->why), Colour::kYellow);
    table.line(fmt::format("  Fix: {}.", group.reason->remedy));
  }
}

}  // namespace

std::string as_text(const std::vector<ShownContainer>& containers) {
  if (containers.empty()) return "";
  const auto has_own_cpus = [](const ShownContainer& one) {
    return one.pool == Pool::kExclusive || one.pool == Pool::kIsolated;
  };
  std::multimap<std::pair<std::string, std::string>, const ShownContainer*> by_name;
  for (const ShownContainer& one : containers) by_name.insert({{one.namespace_name + "/" + one.pod, one.name}, &one});
  Table table = with_heading(std::ranges::any_of(containers, has_own_cpus) ? "guarded by" : "");
  for (const auto& [names, one] : by_name) {
    const Table::Cell unguarded{has_own_cpus(*one) ? "nothing" : "", Colour::kYellow};
    table.row({names.first, names.second, cell_of(one->pool), one->cpus.str(),
               one->guarded_by != nullptr ? Table::Cell(one->guarded_by) : unguarded});
  }
  return table.str();
}

std::string as_text(const Placement& state) {
  Table table;
  for (const RefusedContainer& refused : state.refusals)
    table.line(fmt::format("{} is refused: {}: {}.", refused.label(), refused.reason, refused.message), Colour::kRed);
  table.line(state.inactive.empty() ? "Placing containers." : "Placing nothing: " + state.inactive + ".");
  if (!state.reserved.empty())
    table.line(fmt::format("Infrastructure pods request {}m of the reserved {}m.", state.infrastructure_milli(),
                           state.reserved.size() * 1000));
  if (state.unplaced > 0) table.line(counted(state.unplaced, "container") + " started while coreward was away.");
  return table.str();
}

std::string as_text(const Moves& moves, const Moves& waits_for) {
  Table table;
  if (!moves.empty()) table.line("Running containers that move", Colour::kBold);
  for (const Move& move : moves)
    table.row({"  " + move.label(),
               {fmt::format("{} -> {}", move.from.shown(), move.to ? move.to->shown() : "what the kubelet picks"),
                Colour::kYellow}});
  if (!waits_for.empty()) table.line("A change of the settings waits for these containers to end", Colour::kBold);
  for (const Move& move : waits_for) table.row({"  " + move.label(), "on " + move.from.str()});
  return table.str();
}

std::string steps_as_text(const std::vector<std::string>& steps) {
  Table table;
  if (!steps.empty()) table.line("Steps", Colour::kBold);
  for (std::size_t i = 0; i < steps.size(); ++i) table.line(fmt::format("  {}. {}", i + 1, steps[i]));
  return table.str();
}

std::string as_text(const MigrationReport& report) {
  const std::string steps = report.steps == report.announced ? "" : steps_as_text(report.steps);
  Table blockers;
  if (!report.blockers.empty()) blockers.line("Blockers", Colour::kBold);
  for (const Diagnostic& blocker : report.blockers)
    blockers.line(fmt::format("  {}: {}", blocker.id, blocker.message), Colour::kRed);
  std::string text;
  for (const std::string& part : {steps, as_text(report.moves, {}), blockers.str()})
    text += part.empty() ? "" : part + "\n";
  const Purpose purpose = report.options.purpose;
  if (report.failure) return fmt::format("{}The {} failed.\n", text, name_of(purpose));
  if (!report.blockers.empty()) return text + "Nothing was changed.\n";
  const bool has_steps = !report.steps.empty();
  if (has_steps && report.options.dry_run)
    return fmt::format("{}Nothing blocks the {}; nothing was changed.\n", text, name_of(purpose));
  if (purpose == Purpose::kUndo) return text + (has_steps ? "The setup is undone.\n" : "There is no setup to undo.\n");
  if (purpose == Purpose::kSetup)
    return text + (has_steps ? "The node is set up, and in sync.\n" : "The node is set up already.\n");
  const char* owner = report.options.to == MigrationTarget::kStatic ? "The kubelet's static policy" : "coreward";
  return fmt::format("{}{} pins containers {}.\n", text, owner, has_steps ? "now" : "already");
}

std::string as_text(const Simulation& simulation) {
  if (simulation.pods.empty()) return "The manifests leave no pod on the node.\n";
  Table table = with_heading("nodes");
  std::vector<const PlacedPod*> refused;
  for (const PlacedPod& pod : simulation.pods) {
    std::string name = pod.namespace_name + "/" + pod.name;
    if (pod.refusal) refused.push_back(&pod);
    const bool leaks = std::int64_t{pod.holds.size()} * 1000 > pod.request_milli;
    for (const PlacedContainer& container : pod.containers) {
      const std::string note = leaks && !name.empty() ? fmt::format("holds {}, and the scheduler counts {}m",
                                                                    pod.holds.str(), pod.request_milli)
                                                      : "";
      table.row({std::exchange(name, ""),
                 container.name,
                 cell_of(container.pool),
                 container.cpus.str(),
                 container.nodes.str(),
                 {note, Colour::kRed}});
    }
  }
  table.line("");
  if (simulation.assumes_placement)
    table.line("Placement is off here, and this is what it would do. For the static policy, add `--as kubelet`.");
  add_reasons_for_sharing(simulation, table);
  for (const PlacedPod* pod : refused) {
    const Refusal& refusal = *pod->refusal;
    table.line(fmt::format("{}/{} does not fit: {}", pod->namespace_name, pod->name, refusal.str()), Colour::kRed);
    if (!refusal.free.empty()) table.line("  Free CPUs on " + refusal.free_text() + ".");
    if (!refusal.remedy.empty()) table.line("  To make it fit, " + refusal.remedy + ".");
  }
  table.line(fmt::format("Pods that fit: {} of {}. Other containers share {}.", simulation.pods.size() - refused.size(),
                         simulation.pods.size(), simulation.shared.empty() ? "no CPU" : simulation.shared.str()));
  return table.str();
}

}  // namespace coreward
