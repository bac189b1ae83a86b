#include "agent/commands/init/init.h"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "agent/commands/init/other_tools.h"
#include "agent/diagnose/facts/pod_requests.h"
#include "agent/diagnose/usage/usage.h"
#include "agent/inputs/config/own_config.h"
#include "agent/inputs/formats/spelling.h"
#include "agent/inputs/node/host_units.h"
#include "agent/inputs/node/neighbours.h"
#include "agent/state/peaks_file.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

// A reason may cite a file's name, so it is made printable: a line break would end the comment.
std::string as_comment(std::string_view text, std::string_view first_prefix = "# ") {
  constexpr std::size_t kWidth = 100;
  const std::string safe = printable(text);
  std::string lines;
  std::string line(first_prefix);
  for (const std::string_view word : words(safe)) {
    if (line.size() > first_prefix.size() && line.size() + word.size() > kWidth) {
      lines.append(trim(line)).append("\n");
      line = "#" + std::string(first_prefix.size() - 1, ' ');
    }
    line.append(word).append(" ");
  }
  return lines.append(trim(line)).append("\n");
}

std::string as_toml(const Proposal& proposal) {
  std::string text;
  for (const std::string& note : proposal.notes) text += as_comment(note);
  std::string table;
  for (const Proposal::Entry& entry : proposal.entries) {
    const std::size_t dot = entry.key.find('.');
    if (std::exchange(table, entry.key.substr(0, dot)) != entry.key.substr(0, dot))
      text += fmt::format("\n[{}]\n", table);
    text += as_comment(entry.reason);
    if (!entry.value.empty()) text += fmt::format("{} = {}\n", entry.key.substr(dot + 1), entry.value);
  }
  if (!proposal.not_carried_over.empty()) text += "\n# Not carried over:\n";
  for (const std::string& setting : proposal.not_carried_over) text += as_comment(setting, "# - ");
  return text;
}

std::string next_commands(const std::optional<BootCpus>& boot) {
  std::string text = "\n# Next:\n#   coreward setup --dry-run    # the steps to these settings\n#   coreward setup\n";
  if (boot && boot->keeps_load_balancing)
    text += fmt::format(
        "#   coreward render kernel-args --no-domain {}    # optional, to boot with; stops the timer tick\n",
        boot->cpus.str());
  if (boot && !boot->keeps_load_balancing)
    text += fmt::format("#   coreward render kernel-args {}    # to boot with; no load is balanced there\n",
                        boot->cpus.str());
  return text + "#   coreward doctor\n";
}

// An affinity that has the first CPU keeps a daemon with the rest of the host, and is no reason to reserve others.
Result<CpuSet> cpus_of_daemons(const Node& node) {
  const HostUnits units = TRY(read_host_units(node, {}));
  CpuSet cpus;
  for (const HostDaemon& affinity : units.affinities) {
    if (!affinity.cpus.contains(node.machine.online.lowest())) cpus |= affinity.cpus;
  }
  return cpus;
}

// Nothing on a node without pods.
Result<std::optional<Headroom>> read_headroom(const Node& node, const Result<Decision>& decision,
                                              const Usage& of_pods) {
  const std::vector<PodRequest> pods =
      TRY(blame("the settings have to leave room for the running pods", read_pod_requests(node)));
  if (pods.empty()) return std::optional<Headroom>();
  if (!decision) return Failure(decision.error());
  const Allocatable& allocatable = decision->next.allocatable;
  Headroom headroom = headroom_of(pods, allocatable);
  // Pods may use more than they request, and the kernel would kill some if their limit fell below that.
  if (allocatable.memory_bytes && of_pods.used.memory) {
    const std::int64_t unused = *allocatable.memory_bytes - static_cast<std::int64_t>(*of_pods.used.memory);
    headroom.memory_bytes = std::clamp<std::int64_t>(unused, 0, headroom.memory_bytes);
  }
  return std::optional(headroom);
}

}  // namespace

Result<InitialConfig> initial_config(const Node& node, bool for_low_latency, const std::optional<TextFile>& from) {
  const Settings& settings = node.config.settings;
  if (settings.unknown_kubelet)
    return bad_input(*settings.unknown_kubelet +
                     "; the settings have to fit the kubelet's, so name its file with --kubelet-config");
  Intent intent = from ? TRY(read_other_tool(*from, node)) : Intent{.low_latency = for_low_latency};
  // A tool whose file is converted is about to be turned off.
  if (!from && for_low_latency) intent.left_to = TRY(find_neighbours(node.root, node.config));
  intent.of_daemons = TRY(cpus_of_daemons(node));
  const Result<Decision> present = decide(node);
  if (present) intent.usage = measure_usage(node, *present).value_or(NodeUsage());
  intent.peaks = load_peaks(node.root).value_or(std::nullopt).value_or(Peaks());
  intent.headroom = TRY(read_headroom(node, present, intent.usage.pods()));
  intent.has_floors = !node.hierarchy.is_v1();
  const int max_pods = intent.max_pods.value_or(node.config.max_pods.value_or(kDefaultMaxPods));
  const Proposal proposal = propose(node.machine, settings, max_pods, intent);
  const std::string body = as_toml(proposal);
  InitialConfig config{.toml = "# From `coreward init`. Save it as /etc/coreward/coreward.toml.\n" + body +
                               next_commands(proposal.boot_cpus),
                       .settings = body,
                       .boot_cpus = proposal.boot_cpus,
                       .warnings = proposal.warnings};
  config.warnings.insert(config.warnings.end(), intent.usage.warnings.begin(), intent.usage.warnings.end());
  for (const std::string& setting : proposal.not_carried_over) config.warnings.push_back({"not-carried-over", setting});

  // A profile may be meant for another machine than this one.
  Node configured = node;
  configured.config.settings.own = TRY(parse_own_settings({{"coreward.toml", config.toml}}));
  if (const Result<Decision> decision = decide(configured); !decision)
    config.warnings.push_back({"configuration", "these settings do not fit this node: " + decision.error().message});
  return config;
}

}  // namespace coreward
