#include "agent/kubelet/cpu_manager_state.h"

#include "agent/kubelet/checkpoint_json.h"
#include "topology/base/text.h"

namespace coreward {
namespace checkpoint {
namespace {

std::string dump_pod_level(const Json& entry) {
  std::string cpus;
  for (const int cpu : CpuSet::parse(text_of(field(entry, "cpuSet"))).value_or(CpuSet()))
    cpus += fmt::format("{}{}:{{}}", cpus.empty() ? "" : " ", cpu);
  return "{CPUSet:(cpuset.CPUSet){elems:(map[int]struct {})map[" + cpus + "]}}";
}

// Each checksum that some kubelet accepts for this content, the current layout's first. A file does not say which
// layout it has.
std::vector<std::uint32_t> checksums_for(const Json& json) {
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
  return sums;
}

Result<void> read_books(const Json& json, CpuManagerState& state) {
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

Result<void> read_state(std::string_view text, CpuManagerState& state) try {
  const Json json = Json::parse(text);
  // In the fourth layout this is the authority, and the rest is for older kubelets.
  if (const std::string data = text_of(field(json, "data")); !data.empty()) {
    TRY(read_books(Json::parse(data), state));
    return check_sum(field(json, "dataChecksum"), {fnv1a("(string)" + data)});
  }
  TRY(read_books(json, state));
  std::vector<std::uint32_t> right = checksums_for(json);
  // The first two layouts may go without.
  if (state.pod_level.empty()) right.push_back(0);
  return check_sum(field(json, "checksum"), right);
} catch (const Json::exception&) {
  return system_failure(text.empty() ? "it is empty" : "it is not the JSON that a kubelet writes");
}

}  // namespace
}  // namespace checkpoint

CpuSet CpuManagerState::held() const {
  CpuSet all;
  for (const auto& [uid, holdings] : pods) {
    for (const auto& [name, cpus] : holdings) all |= cpus;
  }
  for (const auto& [uid, cpus] : pod_level) all |= cpus;
  return all;
}

CpuManagerState parse_cpu_manager_state(std::string_view text) {
  CpuManagerState state;
  if (const Result<void> read = checkpoint::read_state(text, state); !read) state.damage = read.error().message;
  return state;
}

Result<std::optional<CpuManagerState>> read_cpu_manager_state(const Root& root, const std::string& file) {
  const Result<std::string> text = root.read(file);
  if (text) return parse_cpu_manager_state(*text);
  if (is_absent(text.error())) return std::nullopt;
  return system_failure("cannot read " + printable(file));
}

}  // namespace coreward
