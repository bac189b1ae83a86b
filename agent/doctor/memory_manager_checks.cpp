#include <algorithm>

#include <fmt/core.h>

#include "agent/doctor/checks.h"
#include "agent/doctor/fixes.h"
#include "policy/plan/budget.h"
#include "topology/base/text.h"

namespace coreward::checks {
namespace {

using Objections = std::vector<std::string>;

// The kubelet compares to the byte, so a rounded figure could hide the difference.
std::string exact_bytes(std::int64_t bytes) {
  const std::string rounded = human_bytes(static_cast<std::uint64_t>(bytes));
  return rounded.find('.') == std::string::npos ? rounded : std::to_string(bytes);
}

std::uint64_t reserved_on(const ReservedMemory& reserved, int node, const std::string& resource) {
  if (!reserved.contains(node) || !reserved.at(node).contains(resource)) return 0;
  return static_cast<std::uint64_t>(reserved.at(node).at(resource).value());
}

void compare_tables(int node, std::map<std::string, MemoryManagerState::Table> tables,
                    std::map<std::string, std::uint64_t> totals, const ReservedMemory& reserved,
                    Objections& objections) {
  // A size of huge page that one side does not list has no pages there.
  for (const auto& [resource, table] : tables) totals.try_emplace(resource);
  std::uint64_t huge_pages = 0;
  for (const auto& [resource, total] : totals) huge_pages += resource == "memory" ? 0 : total;
  for (const auto& [resource, total] : totals) {
    const MemoryManagerState::Table& table = tables[resource];
    const std::uint64_t withheld = reserved_on(reserved, node, resource);
    const std::uint64_t allocatable = total - withheld - (resource == "memory" ? huge_pages : 0);
    const std::string what = fmt::format("{} on NUMA node {}", printable(resource), node);
    if (table.total != total) {
      objections.push_back(fmt::format("it records {} bytes of {}, which now has {}", table.total, what, total));
    } else if (table.system_reserved != withheld) {
      objections.push_back(
          fmt::format("it reserves {} bytes of {}, and reservedMemory {}", table.system_reserved, what, withheld));
    } else if (table.allocatable != allocatable) {
      objections.push_back(fmt::format("it leaves pods {} bytes of {}, where the kubelet will find {}",
                                       table.allocatable, what, allocatable));
    }
  }
}

// The kubelet books each container's memory again, and expects to arrive at the same tables.
void compare_blocks(const MemoryManagerState& state, Objections& objections) {
  std::map<int, std::uint64_t> assignments;
  std::map<std::string, std::uint64_t> held;
  for (const MemoryManagerState::Block& block : state.blocks) {
    held[block.resource] += block.bytes;
    for (const int node : block.nodes) ++assignments[node];
  }
  for (const auto& [id, count] : assignments) {
    if (!state.nodes.contains(id))
      objections.push_back(fmt::format("a container holds memory on NUMA node {}, which it does not list", id));
  }
  std::map<std::string, std::uint64_t> booked;
  for (const auto& [id, node] : state.nodes) {
    if (node.assignments != assignments[id])
      objections.push_back(fmt::format("it counts {} on NUMA node {}, and lists {}",
                                       counted(node.assignments, "assignment"), id, assignments[id]));
    for (const auto& [resource, table] : node.tables) {
      booked[resource] += table.reserved;
      if (table.free + table.reserved != table.allocatable)
        objections.push_back(fmt::format("its figures for {} on NUMA node {} do not add up", printable(resource), id));
    }
  }
  for (const auto& [resource, bytes] : booked) {
    if (bytes != held[resource])
      objections.push_back(fmt::format("it books {} bytes of {}, and its containers hold {}", bytes,
                                       printable(resource), held[resource]));
  }
}

Result<Objections> objections_to_books(const MemoryManagerState& state, const Facts& facts) {
  if (state.damage) return Objections{*state.damage};
  TRY(facts.kubelet_is_known);
  const std::optional<KubeletSettings>& kubelet = facts.node.config.settings.kubelet;
  if (!kubelet) return system_failure("no kubelet configuration was found");
  const Setting<bool>& is_static = kubelet->static_memory_policy;
  if (const char* policy = is_static.value ? "Static" : "None"; state.policy != policy)
    return Objections{fmt::format("its policy is {}, and the kubelet's is \"{}\" ({})", in_quotes(state.policy), policy,
                                  is_static.origin)};
  Objections objections;
  if (!is_static.value) return objections;
  // The kubelet fills in a file that lists no node.
  if (!state.nodes.empty()) {
    const NumaMemory& memory = *TRY(seen(facts.numa_memory));
    for (const auto& [id, node] : state.nodes) {
      if (!memory.contains(id)) objections.push_back(fmt::format("it lists NUMA node {}, which the machine lacks", id));
    }
    for (const auto& [id, totals] : memory) {
      if (state.nodes.contains(id)) {
        compare_tables(id, state.nodes.at(id).tables, totals, kubelet->reserved_memory.value, objections);
      } else {
        objections.push_back(fmt::format("it lacks NUMA node {}", id));
      }
    }
  }
  compare_blocks(state, objections);
  return objections;
}

// The kubelet refuses a zero even under the policy None, which has no other use for the list.
Findings zero_in_unused_list(const Setting<ReservedMemory>& reserved) {
  for (const auto& [id, limits] : reserved.value) {
    for (const auto& [resource, amount] : limits) {
      if (amount != Quantity()) continue;
      return {{Severity::kError,
               fmt::format("the kubelet will not start with its reservedMemory ({}): it gives 0 for {} on NUMA node {}",
                           reserved.origin, printable(resource), id),
               {},
               fixes::comment("Remove that entry. This shows which file has each setting:") + "coreward config\n"}};
    }
  }
  return {};
}

}  // namespace

Verdict reserved_memory_mismatch(const Facts& facts) {
  const std::optional<KubeletSettings>& kubelet = facts.node.config.settings.kubelet;
  if (!kubelet) return {};
  if (!kubelet->static_memory_policy.value) return zero_in_unused_list(kubelet->reserved_memory);
  const Machine& machine = facts.node.machine;
  if (!machine.memory_bytes) return system_failure("/proc/meminfo gives no MemTotal");
  const Quantity withheld = memory_held_back(*kubelet, *machine.memory_bytes);
  Objections objections;
  Quantity listed;
  for (const auto& [id, limits] : kubelet->reserved_memory.value) {
    // A kernel without NUMA counts as having node 0.
    const auto is_it = [wanted = id](const NumaNode& node) { return node.id == wanted; };
    if (machine.nodes.empty() ? id != 0 : std::none_of(machine.nodes.begin(), machine.nodes.end(), is_it))
      objections.push_back(fmt::format("it names NUMA node {}, which the machine lacks", id));
    for (const auto& [resource, amount] : limits) {
      if (amount == Quantity()) {
        objections.push_back(fmt::format("it gives 0 for {} on NUMA node {}", printable(resource), id));
      } else if (resource == "memory") {
        listed = listed + amount;
      } else {
        objections.push_back(
            fmt::format("it reserves {}, which kubeReserved and systemReserved do not", printable(resource)));
      }
    }
  }
  const std::string due = exact_bytes(withheld.value());
  if (listed != withheld) {
    objections.push_back(
        fmt::format("it adds up to {}, and kubeReserved, systemReserved and the hard eviction threshold to {}",
                    exact_bytes(listed.value()), due));
  } else if (listed == Quantity()) {
    objections.emplace_back("it reserves no memory, and memoryManagerPolicy: Static needs some");
  }
  if (objections.empty()) return {};
  return Findings{
      {Severity::kError,
       fmt::format("the kubelet will not start with its reservedMemory ({}): {}", kubelet->reserved_memory.origin,
                   objections[0]),
       {objections.begin() + 1, objections.end()},
       fixes::comment(withheld == Quantity()
                          ? "Reserve memory in systemReserved, and as much in reservedMemory."
                          : "Make reservedMemory list only memory, on NUMA nodes that exist, " + due + " in all.") +
           fixes::comment("Then run doctor again, before a restart. This shows which file has each setting:") +
           "coreward config\n"}};
}

Verdict stale_memory_manager_state(const Facts& facts) {
  const std::optional<MemoryManagerState>& state = *TRY(seen(facts.memory_state));
  const std::string file = printable(facts.memory_state_file());
  if (!state) {
    const std::optional<KubeletSettings>& kubelet = facts.node.config.settings.kubelet;
    return kubelet && kubelet->static_memory_policy.value ? Verdict(system_failure("there is no " + file)) : Findings();
  }
  const Objections objections = TRY(objections_to_books(*state, facts));
  if (objections.empty()) return {};
  return Findings{{Severity::kError,
                   fmt::format("the kubelet's next start will refuse {}: {}", file, objections[0]),
                   {objections.begin() + 1, objections.end()},
                   fixes::discard_memory_state(facts)}};
}

}  // namespace coreward::checks
