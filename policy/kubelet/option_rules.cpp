#include <algorithm>
#include <array>
#include <utility>

#include <fmt/core.h>

#include "policy/kubelet/trial.h"
#include "policy/placement/pick_topology.h"
#include "topology/base/text.h"

// The policy options of the CPU manager and the topology manager. Each has a policy_options.go below
// https://github.com/kubernetes/kubernetes/tree/master/pkg/kubelet/cm.
namespace coreward {
namespace {

constexpr std::string_view kMostNodesOption = "max-allowable-numa-nodes";
constexpr int kUsualMostNodes = 8;

constexpr auto kCpuOptionRows = std::to_array<OptionRow>({
    // The name, and the releases that added it, made it beta and made it stable.
    {"align-by-socket"},
    {"distribute-cpus-across-cores", 31},
    {"distribute-cpus-across-numa", 0, 33},
    {"full-pcpus-only", 0, 0, 33},
    {"prefer-align-cpus-by-uncorecache", 32, 34, 36},
    {"strict-cpu-reservation", 32, 33, 35},
});

constexpr auto kTopologyOptionRows = std::to_array<OptionRow>({
    {kMostNodesOption, 31, 31, 35},
    {"prefer-closest-numa-nodes", 0, 0, 32},
});

// `gates` is what the names of the manager's gates start with.
void try_options(Trial& trial, const KubeletField& options, std::span<const OptionRow> rows, std::string_view gates) {
  for (const auto& [name, value] : options.entries) {
    const auto row = std::ranges::find(rows, name, &OptionRow::name);
    if (row == rows.end()) {
      const bool is_certain = trial.host.version ? trial.is_listed_in_full() : !trial.host.has_started;
      trial.refuse_unlisted({name, value.origin}, "policy option", trial.name_meant_by(name, rows), is_certain);
    } else if (trial.release < row->added) {
      trial.refuse(value.origin,
                   fmt::format("before 1.{} the kubelet has no such policy option, and exits", row->added),
                   "remove it, or upgrade the kubelet");
    } else if (name == kMostNodesOption && parse_integer<int>(value.value) < kUsualMostNodes) {
      trial.refuse(value.origin, fmt::format("the kubelet exits on {}", in_quotes(value.value)),
                   fmt::format("write a number from {} up", kUsualMostNodes));
    } else if (name != kMostNodesOption && !is_go_boolean(value.value)) {
      trial.refuse(value.origin, fmt::format("the kubelet exits on {}", in_quotes(value.value)),
                   R"(write "true" or "false")");
    } else if (trial.release < row->stable) {
      trial.refuse_unless_on(fmt::format("{}{}Options", gates, trial.release < row->beta ? "Alpha" : "Beta"),
                             value.origin);
    }
  }
}

void try_count_of_nodes(Trial& trial, const KubeletField& options) {
  const auto option = options.entries.find(std::string(kMostNodesOption));
  const bool is_set = option != options.entries.end();
  const std::size_t nodes = trial.machine.nodes.size();
  const int most = std::max(is_set ? parse_integer<int>(option->second.value).value_or(0) : 0, kUsualMostNodes);
  if (std::cmp_less_equal(nodes, most)) return;
  const int first = kTopologyOptionRows.front().added;
  const std::string raise =
      is_set ? fmt::format("raise it to {}", nodes)
             : trial.how_to_set(fmt::format(R"({}: "{}" below topologyManagerPolicyOptions)", kMostNodesOption, nodes),
                                fmt::format("--topology-manager-policy-options={}={}", kMostNodesOption, nodes));
  trial.refuse(
      is_set ? option->second.origin : trial.settings.topology_policy.origin,
      fmt::format("the machine has {} NUMA nodes, and with a topology policy the kubelet exits on more than {}", nodes,
                  most),
      trial.release < first ? fmt::format("set the policy to none, or upgrade to kubelet 1.{} and {}", first, raise)
                            : raise + ", or set the policy to none");
}

}  // namespace

bool was_alpha_cpu_option(std::string_view name) {
  const auto* const row = std::ranges::find(kCpuOptionRows, name, &OptionRow::name);
  return row != kCpuOptionRows.end() && row->beta > std::max(row->added, kOldestKubelet);
}

bool can_align_by_socket(const Machine& machine) {
  const PickTopology topology(machine, View::kKubelet);
  return topology.units(kSocket).size() <= topology.units(kNode).size();
}

void try_cpu_options(Trial& trial) {
  const KubeletField& options = trial.field("cpuManagerPolicyOptions");
  const KubeletField& cleared = trial.field(kClearedOptions);
  if (!trial.settings.static_policy.value) {
    // The reader warns of options that stand beside the policy none.
    if (cleared.entries.empty() || trial.release >= kFirstThatClearsOptions) return;
    return trial.refuse(
        cleared.origin,
        fmt::format("before 1.{} no drop-in can clear this, and without the static policy the kubelet exits on it",
                    kFirstThatClearsOptions),
        "take it out of that file");
  }
  if (options.entries.empty()) return;
  trial.refuse_unless_on("CPUManagerPolicyOptions", options.origin);
  try_options(trial, options, kCpuOptionRows, "CPUManagerPolicy");
  if (trial.settings.cpu_options.value.align_by_socket && !can_align_by_socket(trial.machine))
    trial.refuse(options.origin, "the kubelet refuses align-by-socket where sockets outnumber NUMA nodes",
                 "remove that option");
}

void try_topology_manager(Trial& trial) {
  const KubeletField& options = trial.field("topologyManagerPolicyOptions");
  if (!options.entries.empty()) trial.refuse_unless_on("TopologyManagerPolicyOptions", options.origin);
  // Under the policy none the kubelet does not look at the options.
  if (trial.settings.topology_policy.value == TopologyPolicy::kNone) return;
  try_options(trial, options, kTopologyOptionRows, "TopologyManagerPolicy");
  try_count_of_nodes(trial, options);
}

}  // namespace coreward
