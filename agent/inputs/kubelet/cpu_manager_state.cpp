#include "agent/inputs/kubelet/cpu_manager_state.h"

#include "agent/inputs/kubelet/checkpoint_json.h"

namespace coreward {
namespace checkpoint {
namespace {

std::string dump_pod_level(const Json& entry) {
  std::string cpus;
  for (const int cpu : CpuSet::parse(text_of(field(entry, "cpuSet"))).value_or(CpuSet()))
    cpus += fmt::format("{}{}:{{}}", cpus.empty() ? "" : " ", cpu);
  return "{CPUSet:(cpuset.CPUSet){elems:(map[int]struct {})map[" + cpus + "]}}";
}

// A file does not say which layout it has, so any checksum that some kubelet accepts will do. The error cites the
// first. https://github.com/kubernetes/kubernetes/blob/master/pkg/kubelet/cm/cpumanager/state/checkpoint.go
Result<void> verify_cpu_checksum(const Json& json) {
  const Json& entries = field(json, "entries");
  const Json& pod_level = field(json, "podEntries");
  std::vector<std::uint32_t> sums;
  const auto add = [&](const char* type, const std::string& maps) {
    sums.push_back(
        fnv1a(fmt::format("(*state.CPUManagerCheckpoint{}){{PolicyName:(string){} DefaultCPUSet:(string){} Entries:{} "
                          "Checksum:(checksum.Checksum)0}}",
                          type, text_of(field(json, "policyName")), text_of(field(json, "defaultCpuSet")), maps)));
  };
  if (entries.empty() || !entries.front().is_string()) {
    const std::string by_pod =
        "(map[string]map[string]string)" + dump_map(entries, [](const Json& pod) { return dump_map(pod, text_of); });
    if (pod_level.empty()) {
      for (const char* type : {"", "V2"}) add(type, by_pod);
    }
    for (const char* type : {"", "V3"})
      add(type, by_pod + " PodEntries:(state.PodCPUAssignments)" + dump_map(pod_level, dump_pod_level));
  }
  if (entries.empty() || entries.front().is_string()) add("", "(map[string]string)" + dump_map(entries, text_of));
  // The first two layouts may have no checksum.
  if (pod_level.empty()) sums.push_back(0);
  return check_sum(field(json, "checksum"), sums);
}

Result<void> read_cpu_fields(const Json& json, CpuManagerState& state) {
  state.policy = text_of(field(json, "policyName"));
  state.shared = TRY(CpuSet::parse(text_of(field(json, "defaultCpuSet"))));
  for (const auto& entry : field(json, "entries").items()) {
    if (entry.value().is_string()) {
      state.pods[""][entry.key()] = TRY(CpuSet::parse(text_of(entry.value())));
      continue;
    }
    for (const auto& container : entry.value().items())
      state.pods[entry.key()][container.key()] = TRY(CpuSet::parse(text_of(container.value())));
  }
  for (const auto& entry : field(json, "podEntries").items())
    state.pod_level[entry.key()] = TRY(CpuSet::parse(text_of(field(entry.value(), "cpuSet"))));
  return {};
}

}  // namespace
}  // namespace checkpoint

CpuSet CpuManagerState::held() const {
  CpuSet all;
  for (const auto& [uid, containers] : pods) {
    for (const auto& [name, cpus] : containers) all |= cpus;
  }
  for (const auto& [uid, cpus] : pod_level) all |= cpus;
  return all;
}

CpuManagerState parse_cpu_manager_state(std::string_view text) {
  return checkpoint::parse(text, checkpoint::read_cpu_fields, checkpoint::verify_cpu_checksum);
}

Result<std::optional<CpuManagerState>> read_cpu_manager_state(const Root& root, const std::string& file) {
  return checkpoint::read(root, file, checkpoint::read_cpu_fields, checkpoint::verify_cpu_checksum);
}

}  // namespace coreward
