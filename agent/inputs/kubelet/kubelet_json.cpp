#include "agent/inputs/kubelet/kubelet_json.h"

#include <nlohmann/json.hpp>

#include "agent/inputs/kubelet/kubelet_fields.h"
#include "agent/inputs/kubelet/setting_names.h"

namespace coreward {

std::string to_kubelet_json(const KubeletSettings& settings) {
  using Json = nlohmann::json;
  Json json{{"apiVersion", "kubelet.config.k8s.io/v1beta1"},
            {"kind", "KubeletConfiguration"},
            {"cgroupsPerQOS", settings.cgroups_per_qos.value},
            {"cgroupRoot", settings.cgroup_root.value},
            {"cpuManagerPolicy", spelling_of(kCpuPolicyNames, settings.static_policy.value)},
            {"topologyManagerPolicy", spelling_of(kTopologyPolicyNames, settings.topology_policy.value)},
            {"topologyManagerScope", spelling_of(kTopologyScopeNames, settings.topology_scope.value)}};
  // Without QoS cgroups, older kubelets refuse even "none".
  json["enforceNodeAllocatable"] = settings.cgroups_per_qos.value ? Json(enforced_names(settings)) : Json::array();
  json["evictionHard"]["memory.available"] = threshold_text(settings.memory_eviction.value);
  if (settings.driver) json["cgroupDriver"] = spelling_of(kDriverNames, settings.driver->value);
  if (settings.reserved_cpus) json["reservedSystemCPUs"] = settings.reserved_cpus->value.str();
  if (settings.static_memory_policy.value) json["memoryManagerPolicy"] = "Static";
  if (settings.fail_cgroup_v1) json["failCgroupV1"] = settings.fail_cgroup_v1->value;
  for (const std::string_view name : cpu_option_names(settings.cpu_options.value))
    json["cpuManagerPolicyOptions"][name] = "true";
  for (const ReservationNames& names : kReservationNames) {
    const KubeletReservation& reservation = settings.*names.member;
    for (const auto& [resource, member] : kKubeletAmountNames) {
      if (const MaybeSetting<Quantity>& amount = reservation.amounts.*member)
        json[names.amounts][resource] = amount->value.str();
    }
    // The kubelet refuses an enforced reservation that is empty. This one held only storage, which we do not keep.
    if (!json.contains(names.amounts) && reservation.enforcement.value != Enforcement::kNone)
      json[names.amounts]["ephemeral-storage"] = "0";
    if (reservation.cgroup) json[names.cgroup] = reservation.cgroup->value;
  }
  for (const auto& [node, limits] : settings.reserved_memory.value) {
    Json& entry = json["reservedMemory"].emplace_back(Json{{"numaNode", node}, {"limits", Json::object()}});
    for (const auto& [resource, amount] : limits) entry["limits"][resource] = amount.str();
  }
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Result<KubeletSettings> from_kubelet_json(std::string_view text, const std::string& origin) {
  KubeletFields fields;
  Diagnostics warnings;
  TRY(fields.load_config({.path = origin, .text = std::string(text)}, warnings));
  return interpret_kubelet_fields(fields, warnings);
}

Result<KubeletSettings> with_drop_in(const KubeletSettings& settings, const TextFile& drop_in,
                                     const std::vector<KubeletFlag>& flags) {
  KubeletFields fields;
  Diagnostics warnings;
  TRY(fields.load_config({.path = "the kubelet's configuration", .text = to_kubelet_json(settings)}, warnings));
  TRY(fields.merge_drop_ins({drop_in}, warnings));
  TRY(fields.apply_flags(flags));
  return interpret_kubelet_fields(fields, warnings);
}

}  // namespace coreward
