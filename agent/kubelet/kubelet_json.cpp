#include "agent/kubelet/kubelet_json.h"

#include <vector>

#include <fmt/core.h>

#include "agent/kubelet/kubelet_settings.h"
#include "agent/kubelet/setting_names.h"

namespace coreward {
namespace {

using Parts = std::vector<std::string>;

std::string json_string(std::string_view text) {
  std::string json = "\"";
  for (const char next : text) {
    if (next == '"' || next == '\\') json += '\\';
    if (static_cast<unsigned char>(next) < 0x20 || next == 0x7f) {
      json += fmt::format("\\u{:04x}", static_cast<int>(next));
    } else {
      json += next;
    }
  }
  return json + '"';
}

std::string text_member(std::string_view key, std::string_view text) {
  return fmt::format("\"{}\": {}", key, json_string(text));
}

std::string map_member(std::string_view key, const Parts& members) {
  return fmt::format("\"{}\": {{{}}}", key, comma_separated(members));
}

void add_reservation(const KubeletReservation& reservation, const ReservationNames& names, Parts& members) {
  Parts amounts;
  for (const auto& name : kKubeletAmountNames) {
    const MaybeSetting<Quantity>& amount = reservation.amounts.*name.value;
    if (amount) amounts.push_back(text_member(name.name, amount->value.str()));
  }
  // An enforced reservation may not be empty, so this one held only storage, which we do not keep.
  if (amounts.empty() && reservation.enforcement.value != Enforcement::kNone) {
    amounts.push_back(text_member("ephemeral-storage", "0"));
  }
  if (!amounts.empty()) members.push_back(map_member(names.amounts, amounts));
  if (reservation.cgroup) members.push_back(text_member(names.cgroup, reservation.cgroup->value));
}

std::string reserved_memory_member(const ReservedMemory& reserved) {
  Parts nodes;
  for (const auto& [node, limits] : reserved) {
    Parts amounts;
    for (const auto& [resource, amount] : limits) amounts.push_back(text_member(resource, amount.str()));
    nodes.push_back(fmt::format("{{\"numaNode\": {}, {}}}", node, map_member("limits", amounts)));
  }
  return fmt::format("\"reservedMemory\": [{}]", comma_separated(nodes));
}

}  // namespace

std::string to_kubelet_json(const KubeletSettings& settings) {
  Parts enforced;
  // Without QoS cgroups, older kubelets refuse even "none".
  if (settings.cgroups_per_qos.value) {
    for (const std::string_view name : enforced_names(settings)) enforced.push_back(json_string(name));
  }
  Parts options;
  for (const std::string_view name : cpu_option_names(settings.cpu_options.value)) {
    options.push_back(text_member(name, "true"));
  }

  Parts members{
      text_member("apiVersion", "kubelet.config.k8s.io/v1beta1"),
      text_member("kind", "KubeletConfiguration"),
      fmt::format("\"cgroupsPerQOS\": {}", settings.cgroups_per_qos.value),
      text_member("cgroupRoot", settings.cgroup_root.value),
  };
  if (settings.driver)
    members.push_back(text_member("cgroupDriver", spelling_of(kDriverNames, settings.driver->value)));
  members.push_back(fmt::format("\"enforceNodeAllocatable\": [{}]", comma_separated(enforced)));
  for (const ReservationNames& names : kReservationNames) add_reservation(settings.*names.member, names, members);
  if (settings.reserved_cpus) members.push_back(text_member("reservedSystemCPUs", settings.reserved_cpus->value.str()));
  members.push_back(
      map_member("evictionHard", {text_member("memory.available", threshold_text(settings.memory_eviction.value))}));
  members.push_back(text_member("cpuManagerPolicy", spelling_of(kCpuPolicyNames, settings.static_policy.value)));
  if (!options.empty()) members.push_back(map_member("cpuManagerPolicyOptions", options));
  members.push_back(
      text_member("topologyManagerPolicy", spelling_of(kTopologyPolicyNames, settings.topology_policy.value)));
  members.push_back(
      text_member("topologyManagerScope", spelling_of(kTopologyScopeNames, settings.topology_scope.value)));
  if (settings.static_memory_policy.value) members.push_back(text_member("memoryManagerPolicy", "Static"));
  if (!settings.reserved_memory.value.empty())
    members.push_back(reserved_memory_member(settings.reserved_memory.value));
  if (settings.fail_cgroup_v1) members.push_back(fmt::format("\"failCgroupV1\": {}", settings.fail_cgroup_v1->value));

  std::string json;
  for (const std::string& member : members) json.append(json.empty() ? "{\n  " : ",\n  ").append(member);
  return json + "\n}\n";
}

Result<KubeletSettings> from_kubelet_json(std::string_view text, const std::string& origin) {
  KubeletFields fields;
  Warnings warnings;
  TRY(fields.load_config({origin, std::string(text)}, warnings));
  return interpret_kubelet_fields(fields, warnings);
}

Result<KubeletSettings> with_drop_in(const KubeletSettings& settings, const TextFile& drop_in,
                                     const std::vector<KubeletFlag>& flags) {
  KubeletFields fields;
  Warnings warnings;
  TRY(fields.load_config({"the kubelet's configuration", to_kubelet_json(settings)}, warnings));
  fields.begin_drop_ins();
  TRY(fields.merge_drop_in(drop_in, warnings));
  TRY(fields.apply_flags(flags));
  return interpret_kubelet_fields(fields, warnings);
}

}  // namespace coreward
