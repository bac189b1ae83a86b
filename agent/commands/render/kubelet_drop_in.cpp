#include <algorithm>
#include <iterator>

#include <fmt/core.h>

#include "agent/commands/render/render.h"
#include "agent/diagnose/facts/pod_requests.h"
#include "agent/inputs/formats/slips.h"
#include "agent/inputs/kubelet/kubelet_config.h"
#include "agent/inputs/kubelet/kubelet_fields.h"
#include "agent/inputs/kubelet/kubelet_json.h"
#include "agent/inputs/kubelet/setting_names.h"
#include "agent/inputs/node/kubelet_start.h"
#include "policy/plan/budget.h"
#include "policy/plan/plan_cgroups.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr const char* kHeader =
    R"(# From `coreward render kubelet`. Save it as 50-coreward.conf in the folder that the kubelet's --config-dir names.
# If the kubelet has run with the static CPU policy, delete {}. Then restart it.
# A flag of the kubelet overrides this file. For kubelet 1.29, k0s and MicroShift, put these settings into their own file.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
)";

std::string amounts_field(std::string_view field, const Amounts& ours, const Amounts& theirs) {
  std::string lines;
  for (const auto& [name, member] : kKubeletAmountNames) {
    if (const MaybeSetting<Quantity>& amount = ours.*member ? ours.*member : theirs.*member)
      lines += fmt::format("  {}: \"{}\"\n", name, amount->value.str());
  }
  return lines.empty() ? "" : fmt::format("{}:\n{}", field, lines);
}

// The kubelet refuses reservedSystemCPUs together with a reserved cgroup, so the drop-in clears those cgroups.
std::string without_reserved_cgroups(const Settings& settings, Diagnostics& warnings) {
  const KubeletSettings kubelet = settings.kubelet.value_or(KubeletSettings());
  const auto warn_if_lost = [&](const KubeletReservation& theirs, const OwnReservation& ours, const char* table) {
    if (!theirs.cgroup || (ours.cgroup && (ours.enforce || theirs.enforcement.value == Enforcement::kNone))) return;
    warnings.push_back(
        {"differs-from-kubelet",
         fmt::format("this drop-in clears {}; to keep that cgroup's limits, set {}.cgroup and {}.enforce",
                     theirs.cgroup->origin, table, table)});
  };
  warn_if_lost(kubelet.kube_reserved, settings.own.kube_reserved, "kube_reserved");
  warn_if_lost(kubelet.system_reserved, settings.own.system_reserved, "system_reserved");
  std::string cleared = "kubeReservedCgroup: \"\"\nsystemReservedCgroup: \"\"\n";
  if (!kubelet.cgroups_per_qos.value) return cleared;
  return fmt::format("{}enforceNodeAllocatable: [{}]\n", cleared, kubelet.enforce_pods.value ? "pods" : "none");
}

// The isolated CPUs are listed too, so that the scheduler does not count them, unless they are all that pods have.
Result<CpuSet> cpus_to_reserve(const Pools& pools, const KubeletSettings& kubelet, bool stays_static) {
  if (!pools.shared.empty()) return pools.reserved | pools.isolated;
  if (stays_static)
    return pools.reserved | (kubelet.reserved_cpus ? kubelet.reserved_cpus->value & pools.isolated : CpuSet());
  return bad_input(
      fmt::format("every CPU is reserved ({}) or isolated ({}), so this drop-in would leave pods none; keep the "
                  "static policy, set isolated.exclusive = true, take some CPUs out of isolcpus, or create "
                  "/etc/kubernetes/ignore_isolcpus",
                  pools.reserved.str(), pools.isolated.shown()));
}

// The kubelet refuses a list that has an offline CPU.
Result<void> warn_of_offline_cpus(const Node& node, const Plan& plan, Diagnostics& warnings) {
  const Machine& machine = node.machine;
  for (const Diagnostic& warning : plan.warnings) {
    if (warning.id != "reserved-offline") continue;
    if (plan.pools.reserved.empty()) return bad_input(warning.message + "; bring it online, and render again");
    warnings.push_back({warning.id, warning.message + "; render again when it is back, or pods will be given it"});
  }
  if (const CpuSet offline = (machine.isolated_online_or_not() & machine.present) - machine.online;
      !offline.empty() && !node.config.settings.own.isolated.is_exclusive()) {
    warnings.push_back(
        {"reserved-offline", fmt::format("isolated CPU {} is offline and left out; render again when it is "
                                         "back, or the scheduler will count it",
                                         offline.str())});
  }
  return {};
}

Quantity memory_in(const ReservedMemory& reserved) {
  Quantity total;
  for (const auto& [node, limits] : reserved)
    total = total + (limits.contains("memory") ? limits.at("memory") : Quantity());
  return total;
}

// Changes the first node so that reservedMemory adds up to `total`. The other nodes are cleared if they have too much.
std::string reserved_memory_field(ReservedMemory reserved, Quantity total, int first_node) {
  const int node = reserved.empty() ? first_node : reserved.begin()->first;
  reserved[node].erase("memory");
  if (memory_in(reserved) >= total) {
    for (auto& [other, limits] : reserved) limits.erase("memory");
  }
  const Quantity rest = total - memory_in(reserved);
  reserved[node]["memory"] = rest;
  std::string yaml =
      "# The memory manager needs this to equal the reservations and the eviction threshold.\nreservedMemory:\n";
  for (const auto& [id, limits] : reserved) {
    if (!limits.empty()) yaml += fmt::format("- numaNode: {}\n  limits:\n", id);
    for (const auto& [resource, amount] : limits) yaml += fmt::format("    {}: \"{}\"\n", resource, amount.str());
  }
  return yaml;
}

Result<void> check_memory_manager(const KubeletSettings& kubelet, const Machine& machine) {
  if (!kubelet.static_memory_policy.value || !machine.memory_bytes) return {};
  const auto& [reserved, origin] = kubelet.reserved_memory;
  const Quantity total = required_reserved_memory(kubelet, *machine.memory_bytes);
  if (total == Quantity() || memory_in(reserved) != total) {
    return bad_input(
        fmt::format("{}: the memory manager needs reservedMemory to be more than 0 and to add up to {}, and it "
                    "is {}; change it",
                    origin, total.str(), memory_in(reserved).str()));
  }
  for (const auto& [id, limits] : reserved) {
    if (!machine.has_node(id))
      return bad_input(fmt::format("{}: the machine has no NUMA node {}; remove that entry", origin, id));
    if (limits.size() > limits.count("memory"))
      return bad_input(origin +
                       ": it reserves huge pages, which kubeReserved and systemReserved cannot match; remove them");
  }
  for (const NumaNode& node : machine.nodes) {
    if (!node.memory_bytes || !reserved.contains(node.id)) continue;
    if (const Quantity amount = memory_in({{node.id, reserved.at(node.id)}});
        static_cast<std::uint64_t>(amount.value()) > *node.memory_bytes)
      return bad_input(fmt::format("{}: NUMA node {} has less memory than {}; spread reservedMemory over the nodes",
                                   origin, node.id, amount.str()));
  }
  return {};
}

// The settings that the kubelet would have with this drop-in and these flags.
Result<KubeletSettings> settings_with(const Config& config, const std::string& yaml,
                                      const std::vector<KubeletFlag>& flags) {
  KubeletSettings defaults;
  defaults.memory_eviction.value = kDefaultEviction;
  return with_drop_in(config.settings.kubelet.value_or(defaults), {kDropInName, yaml}, flags);
}

// Runs the same checks on the drop-in as on the kubelet's own files, and returns the plan that the node would then
// have.
Result<Plan> plan_with_drop_in(const Node& node, const Decision& decision, const std::string& yaml) {
  const Machine& machine = node.machine;
  Settings settings = node.config.settings;
  const KubeletSettings& kubelet =
      settings.kubelet.emplace(TRY(settings_with(node.config, yaml, node.config.kubelet_flags)));
  if (kubelet.reserved_cpus && !machine.online.includes(kubelet.reserved_cpus->value)) {
    return bad_input(fmt::format("{}: CPU {} is not online; bring it online, or take it off that list",
                                 kubelet.reserved_cpus->origin, (kubelet.reserved_cpus->value - machine.online).str()));
  }
  TRY(check_memory_manager(kubelet, machine));
  for (const KubeletFlag& flag : node.config.kubelet_flags) {
    if (flag.name == "--cpu-manager-policy-options" && !flag.value.empty() && !kubelet.static_policy.value)
      return bad_input(flag.origin + ": only the static policy takes options; remove that flag");
  }
  const Platform platform{node.hierarchy.version(), {decision.driver.value, systemd_is_init(node.root)}};
  Plan plan = TRY(plan_cgroups(machine, settings, platform, Baseline::of(machine)));
  if (plan.allocatable.memory_bytes == 0)
    return bad_input("the reservations, the eviction threshold and the huge pages leave pods no memory; reserve less");
  return plan;
}

void warn_of_overriding_flags(const Config& config, const std::string& yaml, Diagnostics& warnings) {
  const Result<KubeletSettings> intended = settings_with(config, yaml, {});
  std::map<std::string, std::vector<KubeletFlag>> by_name;
  for (const KubeletFlag& flag : config.kubelet_flags) by_name[flag.name].push_back(flag);
  for (const auto& [name, repeats] : by_name) {
    const Result<KubeletSettings> actual = settings_with(config, yaml, repeats);
    if (intended && (!actual || *actual != *intended))
      warnings.push_back({"differs-from-kubelet", repeats.back().origin + " overrides this drop-in; remove that flag"});
  }
}

Result<std::string> cpu_fields(const Node& node, const Plan& plan, const KubeletSettings& kubelet, bool stays_static,
                               Diagnostics& warnings) {
  const Pools& pools = plan.pools;
  TRY(warn_of_offline_cpus(node, plan, warnings));
  if (!pools.reserved.empty()) {
    const bool counts_isolated = node.config.settings.own.isolated.is_exclusive();
    const CpuSet listed = counts_isolated ? pools.reserved : TRY(cpus_to_reserve(pools, kubelet, stays_static));
    return fmt::format("reservedSystemCPUs: \"{}\"\n", listed.str()) +
           without_reserved_cgroups(node.config.settings, warnings);
  }
  if (!pools.isolated.empty()) {
    warnings.push_back({"allocatable-exceeds-pools",
                        fmt::format("with no reserved CPU, pods run on the isolated CPUs {} and the scheduler counts "
                                    "them; set cpus.reserved or cpus.reserved_count, and render again",
                                    pools.isolated.str())});
  }
  return "";
}

// Empty unless the memory manager is on. The field is written even if it is unchanged, so that rendering again after
// the drop-in is installed gives the same bytes.
std::string memory_manager_fields(const Node& node, const std::string& yaml, Diagnostics& warnings) {
  const Result<KubeletSettings> kubelet = settings_with(node.config, yaml, node.config.kubelet_flags);
  if (!kubelet || !kubelet->static_memory_policy.value || !node.machine.memory_bytes) return "";
  const Quantity total = required_reserved_memory(*kubelet, *node.machine.memory_bytes);
  if (memory_in(kubelet->reserved_memory.value) != total) {
    warnings.push_back(
        {"differs-from-kubelet", fmt::format("this drop-in changes reservedMemory, so delete {}/memory_manager_state "
                                             "before you restart the kubelet",
                                             printable(node.config.kubelet_folder))});
  }
  return reserved_memory_field(kubelet->reserved_memory.value, total, node.machine.memory_nodes.lowest());
}

// Fails on what the drop-in would make the kubelet refuse. Returns what it refuses with or without the drop-in.
Result<Diagnostics> refusals_with_drop_in(Node node, const std::string& yaml) {
  Config& config = node.config;
  look_at_next_start(node.root, config);
  if (!config.kubelet_start || !config.kubelet_host) return {};
  KubeletFields fields(config.kubelet_start->fields);
  Diagnostics ignored;
  TRY(fields.merge_drop_ins({{kDropInName, yaml}}, ignored));
  TRY(fields.apply_flags(config.kubelet_flags));
  KubeletStart start = *config.kubelet_start;
  start.fields = fields.checked();
  // Saving the drop-in makes that folder.
  std::erase_if(start.malformed, [](const std::string& fault) { return has_part(fault, ": --config-dir: "); });
  // As the header says, an older kubelet gets these settings in its own file, where they replace the options.
  if (const auto& version = config.kubelet_host->version; version && version->minor < kFirstWithBetaConfigDir)
    start.fields.erase(std::string(kClearedOptions));
  const KubeletSettings settings = TRY(settings_with(config, yaml, config.kubelet_flags));
  const StartOutlook outlook = outlook_after_change(node, start, settings);
  if (!outlook.added.empty()) return bad_input(outlook.added.front().message());
  Diagnostics blockers;
  for (const KubeletRefusal& refusal : outlook.staying) blockers.push_back({kKubeletWillNotStart, refusal.message()});
  return blockers;
}

}  // namespace

Result<Rendering> render_kubelet(const Node& node, const Decision& decision) {
  const Settings& settings = node.config.settings;
  if (const std::optional<std::string>& why = decision.settings.unknown_kubelet)
    return bad_input(*why + "; a drop-in has to fit its other settings, so name its file with --kubelet-config");
  const OwnSettings& own = settings.own;
  const KubeletSettings kubelet = settings.kubelet.value_or(KubeletSettings());
  const bool stays_static = kubelet.static_policy.value && !own.pods.places();
  Diagnostics warnings;
  std::string yaml = fmt::format(kHeader, printable(node.config.cpu_state_file()));
  yaml += fmt::format("cgroupDriver: {}\n", name_of(decision.driver.value));
  yaml += stays_static ? "cpuManagerPolicy: static\n" : "cpuManagerPolicy: none\ncpuManagerPolicyOptions: null\n";
  yaml += amounts_field("kubeReserved", own.kube_reserved.amounts, kubelet.kube_reserved.amounts) +
          amounts_field("systemReserved", own.system_reserved.amounts, kubelet.system_reserved.amounts);
  yaml += TRY(cpu_fields(node, decision.next, kubelet, stays_static, warnings));
  // Once there is a drop-in, an empty list in the main file falls back to [pods], so the drop-in must repeat it.
  // Without cgroupsPerQOS it must be [], because kubelet 1.29 then refuses [none].
  const auto is_enforced = [](const KubeletReservation& one) { return one.enforcement.value != Enforcement::kNone; };
  if (!kubelet.cgroups_per_qos.value) {
    yaml += "enforceNodeAllocatable: []\n";
  } else if (decision.next.pools.reserved.empty() && !kubelet.enforce_pods.value &&
             !is_enforced(kubelet.kube_reserved) && !is_enforced(kubelet.system_reserved)) {
    yaml += "enforceNodeAllocatable: [none]\n";
  }
  yaml += memory_manager_fields(node, yaml, warnings);
  if (own.pods.places() && !own.pods.options && kubelet.cpu_options.value != CpuOptions()) {
    warnings.push_back({"differs-from-kubelet",
                        fmt::format("this drop-in clears {}; to keep placing by them, list them in pods.options",
                                    kubelet.cpu_options.origin)});
  }
  warn_of_overriding_flags(node.config, yaml, warnings);
  constexpr const char* kFailure = "the kubelet would not work with this drop-in";
  const Plan later = TRY(blame(kFailure, plan_with_drop_in(node, decision, yaml)));
  Diagnostics blockers = TRY(blame(kFailure, refusals_with_drop_in(node, yaml)));
  std::ranges::move(pods_rejected_under(node, decision, later.allocatable), std::back_inserter(blockers));
  return Rendering{.files = {{kDropInName, yaml}}, .text = yaml, .warnings = warnings, .blockers = blockers};
}

}  // namespace coreward
