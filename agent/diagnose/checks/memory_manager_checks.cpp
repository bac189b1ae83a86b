
#include <fmt/core.h>

#include "agent/diagnose/checks/checks.h"
#include "policy/plan/budget.h"
#include "topology/base/text.h"

namespace coreward::checks {
namespace {

using Errors = std::vector<std::string>;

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
                    std::map<std::string, std::uint64_t> totals, const ReservedMemory& reserved, Errors& errors) {
  // A size of huge page that one side does not list has no pages there.
  for (const auto& [resource, table] : tables) totals.try_emplace(resource);
  std::uint64_t huge_pages = 0;
  for (const auto& [resource, total] : totals) huge_pages += resource == "memory" ? 0 : total;
  for (const auto& [resource, total] : totals) {
    const MemoryManagerState::Table& table = tables[resource];
    const std::uint64_t set_aside = reserved_on(reserved, node, resource);
    const std::uint64_t allocatable = total - set_aside - (resource == "memory" ? huge_pages : 0);
    const std::string what = fmt::format("{} on NUMA node {}", printable(resource), node);
    if (table.total != total) {
      errors.push_back(fmt::format("it records {} bytes of {}, which now has {}", table.total, what, total));
    } else if (table.system_reserved != set_aside) {
      errors.push_back(
          fmt::format("it reserves {} bytes of {}, and reservedMemory {}", table.system_reserved, what, set_aside));
    } else if (table.allocatable != allocatable) {
      errors.push_back(fmt::format("it leaves pods {} bytes of {}, where the kubelet will find {}", table.allocatable,
                                   what, allocatable));
    }
  }
}

// The kubelet rebuilds its tables from the containers' blocks, and refuses the checkpoint if they differ.
void compare_blocks(const MemoryManagerState& state, Errors& errors) {
  std::map<int, std::uint64_t> assignments;
  std::map<std::string, std::uint64_t> held;
  for (const MemoryManagerState::Block& block : state.blocks) {
    held[block.resource] += block.bytes;
    for (const int node : block.nodes) ++assignments[node];
  }
  for (const auto& [id, count] : assignments) {
    if (!state.nodes.contains(id))
      errors.push_back(fmt::format("a container holds memory on NUMA node {}, which it does not list", id));
  }
  std::map<std::string, std::uint64_t> allocated;
  for (const auto& [id, node] : state.nodes) {
    if (node.assignments != assignments[id])
      errors.push_back(fmt::format("it counts {} on NUMA node {}, and lists {}",
                                   counted(node.assignments, "assignment"), id, assignments[id]));
    for (const auto& [resource, table] : node.tables) {
      allocated[resource] += table.reserved;
      if (table.free + table.reserved != table.allocatable)
        errors.push_back(fmt::format("its figures for {} on NUMA node {} do not add up", printable(resource), id));
    }
  }
  for (const auto& [resource, bytes] : allocated) {
    if (bytes != held[resource])
      errors.push_back(fmt::format("it books {} bytes of {}, and its containers hold {}", bytes, printable(resource),
                                   held[resource]));
  }
}

// Repeats the Static policy's validateState. See
// https://github.com/kubernetes/kubernetes/blob/master/pkg/kubelet/cm/memorymanager/policy_static.go.
Result<Errors> validate_memory_state(const MemoryManagerState& state, const Facts& facts) {
  if (state.damage) return Errors{*state.damage};
  TRY(facts.kubelet_is_known);
  const std::optional<KubeletSettings>& kubelet = facts.node.config.settings.kubelet;
  if (!kubelet) return system_failure("no kubelet configuration was found");
  const Setting<bool>& is_static = kubelet->static_memory_policy;
  if (const char* policy = is_static.value ? "Static" : "None"; state.policy != policy)
    return Errors{fmt::format("its policy is {}, and the kubelet's is \"{}\" ({})", in_quotes(state.policy), policy,
                              is_static.origin)};
  Errors errors;
  if (!is_static.value) return errors;
  // The kubelet accepts a checkpoint that lists no NUMA node, and fills it in.
  if (!state.nodes.empty()) {
    const NumaMemory& memory = *TRY(seen(facts.numa_memory));
    for (const auto& [id, node] : state.nodes) {
      if (!memory.contains(id)) errors.push_back(fmt::format("it lists NUMA node {}, which the machine lacks", id));
    }
    for (const auto& [id, totals] : memory) {
      if (state.nodes.contains(id)) {
        compare_tables(id, state.nodes.at(id).tables, totals, kubelet->reserved_memory.value, errors);
      } else {
        errors.push_back(fmt::format("it lacks NUMA node {}", id));
      }
    }
  }
  compare_blocks(state, errors);
  return errors;
}

// The kubelet refuses an amount of 0 even under the policy None, which otherwise ignores reservedMemory.
Errors first_zero_in(const ReservedMemory& reserved) {
  for (const auto& [id, limits] : reserved) {
    for (const auto& [resource, amount] : limits) {
      if (amount == Quantity()) return {fmt::format("it gives 0 for {} on NUMA node {}", printable(resource), id)};
    }
  }
  return {};
}

}  // namespace

Verdict reserved_memory_mismatch(const Facts& facts) {
  const std::optional<KubeletSettings>& kubelet = facts.node.config.settings.kubelet;
  if (!kubelet) return {};
  const std::string what =
      fmt::format("the kubelet will not start with its reservedMemory ({})", kubelet->reserved_memory.origin);
  if (!kubelet->static_memory_policy.value)
    return startup_error(what, first_zero_in(kubelet->reserved_memory.value),
                         fixes::show_config("Remove that entry. "));
  const Machine& machine = facts.node.machine;
  if (!machine.memory_bytes) return system_failure("/proc/meminfo gives no MemTotal");
  const Quantity set_aside = required_reserved_memory(*kubelet, *machine.memory_bytes);
  Errors errors;
  Quantity listed;
  for (const auto& [id, limits] : kubelet->reserved_memory.value) {
    if (!machine.has_node(id)) errors.push_back(fmt::format("it names NUMA node {}, which the machine lacks", id));
    for (const auto& [resource, amount] : limits) {
      if (amount == Quantity()) {
        errors.push_back(fmt::format("it gives 0 for {} on NUMA node {}", printable(resource), id));
      } else if (resource == "memory") {
        listed = listed + amount;
      } else {
        errors.push_back(
            fmt::format("it reserves {}, which kubeReserved and systemReserved do not", printable(resource)));
      }
    }
  }
  const std::string required = exact_bytes(set_aside.value());
  if (listed != set_aside) {
    errors.push_back(
        fmt::format("it adds up to {}, and kubeReserved, systemReserved and the hard eviction threshold to {}",
                    exact_bytes(listed.value()), required));
  } else if (listed == Quantity()) {
    errors.emplace_back("it reserves no memory, and memoryManagerPolicy: Static needs some");
  }
  const std::string advice =
      set_aside == Quantity()
          ? "Reserve memory in systemReserved, and as much in reservedMemory."
          : "Make reservedMemory list only memory, on NUMA nodes that exist, " + required + " in all.";
  return startup_error(what, errors, comment(advice) + fixes::show_config("Then run doctor again, before a restart. "));
}

Verdict stale_memory_manager_state(const Facts& facts) {
  const std::optional<MemoryManagerState>& state = *TRY(seen(facts.memory_state));
  const std::string file = printable(facts.memory_state_file());
  if (!state) {
    const std::optional<KubeletSettings>& kubelet = facts.node.config.settings.kubelet;
    return kubelet && kubelet->static_memory_policy.value ? Verdict(system_failure("there is no " + file))
                                                          : Diagnostics();
  }
  const Errors errors = TRY(validate_memory_state(*state, facts));
  return startup_error("the kubelet's next start will refuse " + file, errors, fixes::discard_memory_state(facts));
}

}  // namespace coreward::checks
