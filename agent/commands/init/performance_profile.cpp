#include <map>

#include <fmt/core.h>

#include "agent/commands/init/other_tools.h"
#include "agent/inputs/formats/read_yaml.h"
#include "agent/inputs/formats/slips.h"
#include "agent/inputs/kubelet/setting_names.h"
#include "topology/base/text.h"
#include "topology/kernel_command_line.h"

namespace coreward {
namespace {

const char* why_it_is_not_carried_over(std::string_view path) {
  if (path.starts_with("hugepages")) return "keep the boot arguments for huge pages";
  if (path == "additionalKernelArgs") return "keep these boot arguments";
  if (path.starts_with("workloadHints") && has_part(path, "Power"))
    return "with quiet.tuning_namespaces, a pod can ask for its CPUs' idle states and governor";
  if (path == "cpu.offlined") return "coreward takes no CPU offline, so pods get these unless you do";
  if (path == "cpu.ovsDpdk") return "pods get these CPUs, unless Open vSwitch is pinned to them";
  if (path == "cpu.shared" || path == "workloadHints.mixedCpus") return "coreward lends no CPUs to pinned containers";
  if (path.ends_with("Selector") || path == "machineConfigLabel")
    return "give this file to those nodes with your own tools";
  return "coreward has no such setting";
}

// The CPUs that an isolcpus= among the arguments takes out of load balancing. With no flag it means "domain".
Result<CpuSet> unbalanced_by(const TreeNode& arguments) {
  constexpr std::string_view kPrefix = "isolcpus=";
  CpuSet cpus;
  for (const TreeNode& argument : arguments.children) {
    if (!argument.text.starts_with(kPrefix)) continue;
    const IsolcpusValue value = parse_isolcpus(std::string_view(argument.text).substr(kPrefix.size()));
    if (value.has_domain) cpus |= TRY(CpuSet::parse_boot_list(value.list, std::nullopt));
  }
  return cpus;
}

// Derives the kubelet's settings as components/kubeletconfig/kubeletconfig.go does in the operator's source.
class ProfileReader {
 public:
  ProfileReader(const std::string& file, const Config& config)
      : file_(file), kubelet_(config.settings.kubelet.value_or(KubeletSettings())), max_pods_(config.max_pods) {}

  Result<Intent> read(const TreeNode& profile) && {
    const TreeNode* spec = profile.find({"spec"});
    if (spec != nullptr) TRY(read_entries(*spec, ""));
    if (const TreeNode* annotations = profile.find({"metadata", "annotations"})) {
      for (const TreeNode& entry : annotations->children) TRY(read_annotation(entry));
    }
    if (spec == nullptr || !cpus_.contains("reserved"))
      return bad_input(
          fmt::format("{}:{}: spec.cpu.reserved: it is missing; give a list such as \"0-1\"", file_, profile.line));
    TRY(choose_cpus(*spec));
    TRY(choose_options());
    return std::move(intent_);
  }

 private:
  Result<void> choose_cpus(const TreeNode& spec) {
    for (const auto& [name, cpus] : cpus_) {
      for (const auto& [other_name, others] : cpus_) {
        if (name > other_name && cpus.intersects(others))
          return bad_input(fmt::format("{}:{}: spec.cpu: CPU {} is both {} and {}; take it out of one", file_,
                                       spec.line, (cpus & others).str(), name, other_name));
      }
    }
    intent_.reserved = {cpus_["reserved"], "These are the profile's cpu.reserved."};
    if (mixes_cpus_ && !cpus_["shared"].empty()) {
      intent_.reserved = {cpus_["reserved"] | cpus_["shared"],
                          "These are the profile's cpu.reserved and cpu.shared, as its kubelet reserves both."};
    }
    intent_.reserved->reason += " Its cpu.isolated are simply the CPUs of pods, and not coreward's isolated pool.";
    intent_.tickless = cpus_["isolated"];
    if (!balances_) intent_.unbalanced |= intent_.tickless;
    return {};
  }

  Result<void> choose_options() {
    const bool is_by_default = intent_.topology_policy == TopologyPolicy::kSingleNumaNode &&
                               options_.try_emplace("full-pcpus-only", true).second;
    if (options_.empty()) return {};
    CpuOptions options;
    for (const auto& [name, member] : kCpuOptionNames) options.*member = options_[std::string(name)];
    TRY(blame(options_origin_, check_cpu_options(options)));
    const std::vector<std::string_view> names = cpu_option_names(options);
    std::string reason = options_origin_.empty() ? "" : "The profile's annotation sets the static policy's options. ";
    if (is_by_default) reason += "OpenShift hands out only whole cores under the topology policy single-numa-node.";
    intent_.cpu_options = {{names.begin(), names.end()}, reason};
    if (kubelet_.static_policy.value && kubelet_.cpu_options.value != options) {
      intent_.not_carried_over.push_back(
          fmt::format("the static policy's options: give the kubelet these cpuManagerPolicyOptions: {}",
                      names.empty() ? "none" : comma_separated(names)));
    }
    return {};
  }

  Result<void> read_annotation(const TreeNode& entry) {
    const std::string origin =
        fmt::format("{}:{}: the annotation {}", file_, entry.line, printable(entry.key.substr(0, 100)));
    if (entry.key == "kubeletconfig.experimental") return read_kubelet_settings(entry.text, origin);
    if (entry.key == "performance.openshift.io/dra-resource-management" && entry.text == "true") {
      intent_.pinned_by_another = "The profile leaves the CPUs of containers to a DRA driver.";
    } else if (entry.key.starts_with("performance.openshift.io/")) {
      intent_.not_carried_over.push_back(origin + ": coreward has no such setting");
    }
    return {};
  }

  // Go's decoder takes the keys of this JSON in any case.
  Result<void> read_kubelet_settings(std::string_view text, const std::string& origin) {
    const std::vector<TreeNode> documents = TRY(read_yaml(text, origin));
    if (documents.size() != 1 || !documents.front().is_map()) {
      intent_.not_carried_over.push_back(
          origin + ": give the kubelet these settings; they are no JSON object, so none was read");
      return {};
    }
    const TreeNode& settings = documents.front();
    if (const std::vector<Slip> slips = slips_in(settings); !slips.empty())
      return bad_input(fmt::format("{}: {}", origin, slips.front().message));
    for (const TreeNode& entry : settings.children) {
      const auto is = [&](const char* key) { return child_in_any_case(&settings, key) == &entry; };
      const std::string place = fmt::format("{}: {}", origin, printable(entry.key.substr(0, 100)));
      if (is("cpuManagerPolicyOptions")) {
        TRY(read_options(entry, place));
      } else if (is("systemReserved") || is("kubeReserved")) {
        TRY(read_reservation(entry, place, is("kubeReserved") ? intent_.kube_memory : intent_.system_memory));
      } else if (is("cpuManagerPolicy") || is("reservedSystemCPUs") || is("topologyManagerPolicy")) {
        intent_.not_carried_over.push_back(place + ": OpenShift ignores it too, since the profile's spec decides that");
      } else {
        if (is("maxPods") && parse_integer<std::uint16_t>(entry.text) > 0)
          intent_.max_pods = parse_integer<int>(entry.text);
        if (!is("maxPods") || intent_.max_pods != max_pods_)
          intent_.not_carried_over.push_back(place + ": give the kubelet this setting");
      }
    }
    return {};
  }

  Result<void> read_options(const TreeNode& map, const std::string& place) {
    if (!map.is_map() && !map.is_null())
      return bad_input(place + R"(: it must be a map; write it like {"full-pcpus-only": "true"})");
    options_origin_ = place;
    for (const TreeNode& option : map.children) {
      if (const auto known = value_spelled(kCpuOptionNames, option.key); !known) {
        intent_.not_carried_over.push_back(fmt::format("{}: {}", place, known.error().message));
      } else {
        options_[option.key] = TRY(blame(place + "." + option.key, parse_boolean(option.text)));
      }
    }
    return {};
  }

  // An amount of CPU is skipped, because the profile's reserved CPUs replace it.
  Result<void> read_reservation(const TreeNode& map, const std::string& place, MaybeSetting<Quantity>& memory) {
    if (!map.is_map() && !map.is_null())
      return bad_input(place + R"(: it must be a map; write it like {"memory": "2Gi"})");
    for (const TreeNode& amount : map.children) {
      const std::string origin = place + "." + printable(amount.key.substr(0, 100));
      if (amount.key == "memory") {
        memory = {TRY(blame(origin, parse_amount(amount.text))), origin};
      } else if (amount.key != "cpu") {
        intent_.not_carried_over.push_back(origin + ": give the kubelet this setting");
      }
    }
    return {};
  }

  Result<void> read_entries(const TreeNode& map, const std::string& prefix) {
    for (const TreeNode& entry : map.children) {
      const std::string path = prefix + entry.key;
      const std::string origin = fmt::format("{}:{}: spec.{}", file_, entry.line, printable(path.substr(0, 100)));
      if (entry.is_null()) continue;
      TRY(refuse_slip(slip_in_key(entry), file_));
      TRY(refuse_slip(slip_in_value(entry), file_));
      if (entry.is_map() && (path == "cpu" || path == "numa" || path == "workloadHints")) {
        TRY(read_entries(entry, path + "."));
      } else if (!TRY(blame(origin, take(path, entry, origin)))) {
        intent_.not_carried_over.push_back(fmt::format("{}: {}", origin, why_it_is_not_carried_over(path)));
      }
    }
    return {};
  }

  // Returns false if coreward has no counterpart of the setting, or only a partial one.
  Result<bool> take(const std::string& path, const TreeNode& entry, const std::string& origin) {
    const bool is_required = path == "cpu.reserved" || path == "cpu.isolated";
    if (is_required || path == "cpu.shared" || path == "cpu.offlined") {
      if (!entry.is_scalar() || (is_required && trim(entry.text).empty()))
        return bad_input("it must be a list of CPUs; write one like \"0-1,32-33\"");
      cpus_[entry.key] = TRY(CpuSet::parse(entry.text));
      return is_required || cpus_[entry.key].empty();
    }
    if (path == "cpu.balanceIsolated") {
      balances_ = TRY(parse_boolean(entry.text));
    } else if (path == "workloadHints.mixedCpus") {
      mixes_cpus_ = TRY(parse_boolean(entry.text));
      return !mixes_cpus_;
    } else if (path == "additionalKernelArgs") {
      intent_.unbalanced |= TRY(unbalanced_by(entry));
      return entry.is_list() && entry.children.empty();
    } else if (path == "globallyDisableIrqLoadBalancing") {
      if (TRY(parse_boolean(entry.text)))
        intent_.housekeeping_is_reserved =
            "The profile's globallyDisableIrqLoadBalancing keeps interrupts on the reserved CPUs.";
    } else if (path == "numa.topologyPolicy") {
      intent_.topology_policy = TRY(value_spelled(kTopologyPolicyNames, entry.text));
      list_kubelet_policies(entry.text, origin);
    } else {
      return false;
    }
    return true;
  }

  // Lists the policies that the kubelet lacks. OpenShift pairs both strict topology policies with the memory manager.
  void list_kubelet_policies(const std::string& topology_policy, const std::string& origin) {
    std::vector<std::string> lacking;
    if (intent_.topology_policy != kubelet_.topology_policy.value)
      lacking.push_back("topologyManagerPolicy: " + topology_policy);
    if (intent_.topology_policy >= TopologyPolicy::kRestricted && !kubelet_.static_memory_policy.value)
      lacking.emplace_back("memoryManagerPolicy: Static");
    if (!lacking.empty())
      intent_.not_carried_over.push_back(fmt::format("{}: give the kubelet {}", origin, comma_separated(lacking)));
  }

  const std::string& file_;
  const KubeletSettings kubelet_;
  const std::optional<int> max_pods_;
  Intent intent_{.low_latency = true};
  std::map<std::string, CpuSet> cpus_;   // by their key in spec.cpu
  std::map<std::string, bool> options_;  // only known ones
  std::string options_origin_;
  bool balances_ = true;
  bool mixes_cpus_ = false;
};

}  // namespace

Result<Intent> read_performance_profile(const TreeNode& profile, const std::string& file, const Config& config) {
  return ProfileReader(file, config).read(profile);
}

}  // namespace coreward
