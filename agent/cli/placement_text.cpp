#include <algorithm>
#include <tuple>
#include <utility>

#include <fmt/core.h>

#include "agent/cli/reports.h"
#include "agent/cli/terminal.h"

namespace coreward {
namespace {

Table with_heading() {
  Table table;
  table.row({{"pod", Colour::kDim}, {"container", Colour::kDim}, {"pool", Colour::kDim}, {"CPUs", Colour::kDim}, ""});
  return table;
}

Table::Cell cell_of(Pool pool) {
  return {std::string(name_of(pool)), pool == Pool::kExclusive  ? Colour::kGreen
                                      : pool == Pool::kIsolated ? Colour::kMagenta
                                      : pool == Pool::kReserved ? Colour::kYellow
                                                                : Colour::kPlain};
}

}  // namespace

std::string as_text(const PlacementState& state) {
  std::vector<std::tuple<std::string, std::string, Pool, std::string>> rows;
  for (const auto& [uid, pod] : state.pods) {
    for (const auto& [id, container] : pod.running) {
      rows.emplace_back(pod.facts.namespace_name + "/" + pod.facts.name, container.facts.name,
                        Ledger::pool_of(pod, container), state.cpus_of(pod, container).str());
    }
  }
  std::sort(rows.begin(), rows.end());
  Table table = rows.empty() ? Table() : with_heading();
  for (const auto& [pod, name, pool, cpus] : rows) table.row({pod, name, cell_of(pool), cpus});
  if (!rows.empty()) table.line("");
  table.line(state.inactive.empty() ? "Placing containers." : "Placing nothing: " + state.inactive + ".");
  if (!state.reserved.empty())
    table.line(fmt::format("Infrastructure pods request {}m of the reserved {}m.", state.infrastructure_milli(),
                           state.reserved.size() * 1000));
  if (state.unplaced > 0) table.line(counted(state.unplaced, "container") + " started while coreward was away.");
  return table.str();
}

std::string as_text(const Simulation& simulation) {
  if (simulation.pods.empty()) return "The manifests leave no pod on the node.\n";
  Table table = with_heading();
  std::vector<std::string> refusals;
  for (const PlacedPod& pod : simulation.pods) {
    std::string name = pod.namespace_name + "/" + pod.name;
    if (pod.error) refusals.push_back(fmt::format("{} does not fit: {}", name, *pod.error));
    const bool leaks = std::int64_t{pod.holds.size()} * 1000 > pod.request_milli;
    for (const PlacedContainer& container : pod.containers) {
      const std::string note = leaks && !name.empty() ? fmt::format("holds {}, and the scheduler counts {}m",
                                                                    pod.holds.str(), pod.request_milli)
                                                      : "";
      table.row({std::exchange(name, ""),
                 container.name,
                 cell_of(container.pool),
                 container.cpus.str(),
                 {note, Colour::kRed}});
    }
  }
  table.line("");
  for (const std::string& refusal : refusals) table.line(refusal, Colour::kRed);
  table.line(fmt::format("Pods that fit: {} of {}. Other containers share {}.",
                         simulation.pods.size() - refusals.size(), simulation.pods.size(),
                         simulation.shared.empty() ? "no CPU" : simulation.shared.str()));
  return table.str();
}

}  // namespace coreward
