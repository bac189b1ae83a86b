#include <fmt/core.h>

#include "agent/formats/read_yaml.h"
#include "agent/init/other_tools.h"
#include "agent/kubelet/setting_names.h"

namespace coreward {
namespace {

void collect_profiles(const TreeNode& object, std::vector<const TreeNode*>& profiles) {
  if (object.text_at({"kind"}) == "PerformanceProfile") profiles.push_back(&object);
  if (const TreeNode* items = object.find({"items"})) {
    for (const TreeNode& item : items->children) collect_profiles(item, profiles);
  }
}

const char* why_it_is_not_carried_over(std::string_view path) {
  if (path.starts_with("hugepages")) return "keep the boot arguments for huge pages";
  if (path.starts_with("workloadHints") && path.find("Power") != std::string_view::npos)
    return "with quiet.tuning_namespaces, a pod can ask for its CPUs' idle states and governor";
  if (path == "cpu.offlined") return "coreward follows CPUs that go offline, but takes none offline";
  if (path == "cpu.shared" || path == "workloadHints.mixedCpus") return "coreward lends no CPUs to pinned containers";
  if (path.ends_with("Selector") || path == "machineConfigLabel")
    return "give this file to those nodes with your own tools";
  return "coreward has no such setting";
}

class ProfileReader {
 public:
  ProfileReader(const TextFile& file, const KubeletSettings& kubelet) : file_(file), kubelet_(kubelet) {}

  Result<Intent> read(const TreeNode& profile) && {
    const TreeNode* spec = profile.find({"spec"});
    if (spec != nullptr) TRY(read_entries(*spec, ""));
    list_annotations(profile);
    if (spec == nullptr || !intent_.reserved)
      return bad_input(fmt::format("{}:{}: spec.cpu.reserved: it is missing; give a list such as \"0-1\"", file_.name(),
                                   profile.line));
    if (const CpuSet both = intent_.reserved->value & intent_.tickless; !both.empty())
      return bad_input(fmt::format("{}:{}: spec.cpu: CPU {} is both reserved and isolated; take it out of one",
                                   file_.name(), spec->line, both.str()));
    intent_.reserved->reason += " Its cpu.isolated are simply the CPUs of pods, and not coreward's isolated pool.";
    if (!balances_) intent_.unbalanced = intent_.tickless;
    return std::move(intent_);
  }

 private:
  // These annotations are settings too.
  void list_annotations(const TreeNode& profile) {
    const TreeNode* annotations = profile.find({"metadata", "annotations"});
    if (annotations == nullptr) return;
    for (const TreeNode& entry : annotations->children) {
      const bool is_the_kubelets = entry.key == "kubeletconfig.experimental";
      if (!is_the_kubelets && !entry.key.starts_with("performance.openshift.io/")) continue;
      intent_.not_carried_over.push_back(
          fmt::format("{}:{}: the annotation {}: {}", file_.name(), entry.line, printable(entry.key.substr(0, 100)),
                      is_the_kubelets ? "give the kubelet these settings, and then run init again"
                                      : "coreward reads no annotation of a profile"));
    }
  }

  Result<void> read_entries(const TreeNode& map, const std::string& prefix) {
    for (const TreeNode& entry : map.children) {
      const std::string path = prefix + entry.key;
      const std::string origin =
          fmt::format("{}:{}: spec.{}", file_.name(), entry.line, printable(path.substr(0, 100)));
      if (entry.is_null()) continue;
      if (entry.is_map() && (path == "cpu" || path == "numa" || path == "workloadHints")) {
        TRY(read_entries(entry, path + "."));
      } else if (!TRY(blame(origin, take(path, entry, origin)))) {
        intent_.not_carried_over.push_back(fmt::format("{}: {}", origin, why_it_is_not_carried_over(path)));
      }
    }
    return {};
  }

  // False for a setting that has no counterpart.
  Result<bool> take(const std::string& path, const TreeNode& entry, const std::string& origin) {
    const bool is_list_of_cpus = path == "cpu.reserved" || path == "cpu.isolated";
    if (is_list_of_cpus && (!entry.is_scalar() || trim(entry.text).empty()))
      return bad_input("it must be a list of CPUs; write one like \"0-1,32-33\"");
    if (path == "cpu.reserved") {
      const CpuSet cpus = TRY(CpuSet::parse(entry.text));
      intent_.reserved = {cpus, "These are the profile's cpu.reserved."};
    } else if (path == "cpu.isolated") {
      intent_.tickless = TRY(CpuSet::parse(entry.text));
    } else if (path == "cpu.balanceIsolated") {
      balances_ = TRY(parse_boolean(entry.text));
    } else if (path == "globallyDisableIrqLoadBalancing") {
      if (TRY(parse_boolean(entry.text)))
        intent_.housekeeping_is_reserved =
            "The profile's globallyDisableIrqLoadBalancing keeps interrupts on the reserved CPUs.";
    } else if (path == "numa.topologyPolicy") {
      intent_.topology_policy = TRY(value_spelled(kTopologyPolicyNames, entry.text));
      if (intent_.topology_policy != kubelet_.topology_policy.value)
        intent_.not_carried_over.push_back(
            fmt::format("{}: give the kubelet topologyManagerPolicy: {}", origin, entry.text));
    } else {
      return false;
    }
    return true;
  }

  const TextFile& file_;
  const KubeletSettings& kubelet_;
  Intent intent_{.low_latency = true};
  bool balances_ = true;
};

}  // namespace

Result<Intent> read_performance_profile(const TextFile& file, const KubeletSettings& kubelet) {
  const std::vector<TreeNode> documents = TRY(read_yaml(file.text, file.name()));
  std::vector<const TreeNode*> profiles;
  for (const TreeNode& document : documents) collect_profiles(document, profiles);
  if (profiles.size() != 1)
    return bad_input(fmt::format("{}: it has {} objects of the kind PerformanceProfile; give just this node's",
                                 file.name(), profiles.size()));
  return ProfileReader(file, kubelet).read(*profiles[0]);
}

}  // namespace coreward
