#include "agent/commands/describe.h"

#include <algorithm>

#include "agent/inputs/kubelet/setting_names.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

std::string_view setting_text(const std::string& text) { return text; }
std::string_view setting_text(CgroupDriver driver) { return name_of(driver); }
std::string_view setting_text(bool flag) { return flag ? "true" : "false"; }
std::string setting_text(const CpuSet& cpus) { return cpus.str(); }
std::string setting_text(const Quantity& amount) { return amount.str(); }

void describe_kubelet(const KubeletSettings& kubelet, std::vector<ConfigEntry>& entries) {
  const auto add = [&](std::string_view field, std::string_view value, const std::string& origin) {
    entries.push_back({.key = std::string("kubelet.").append(field), .value = printable(value), .origin = origin});
  };
  const auto add_optional = [&](std::string_view field, const auto& setting) {
    if (setting) return add(field, setting_text(setting->value), setting->origin);
    add(field, "", "default");
  };
  const auto add_choice = [&](std::string_view field, const auto& spellings, const auto& setting) {
    add(field, spelling_of(spellings, setting.value), setting.origin);
  };

  add("cgroupsPerQOS", setting_text(kubelet.cgroups_per_qos.value), kubelet.cgroups_per_qos.origin);
  add("cgroupRoot", kubelet.cgroup_root.value, kubelet.cgroup_root.origin);
  add_optional("cgroupDriver", kubelet.driver);
  add("enforceNodeAllocatable", comma_separated(enforced_names(kubelet)), kubelet.enforce_pods.origin);
  for (const ReservationNames& names : kReservationNames) {
    const KubeletReservation& reservation = kubelet.*names.member;
    for (const auto& amount : kKubeletAmountNames) {
      add_optional(std::string(names.amounts).append(".").append(amount.name), reservation.amounts.*amount.value);
    }
    add_optional(names.cgroup, reservation.cgroup);
  }
  add_optional("reservedSystemCPUs", kubelet.reserved_cpus);
  add("evictionHard.memory.available", threshold_text(kubelet.memory_eviction.value), kubelet.memory_eviction.origin);
  add_choice("cpuManagerPolicy", kCpuPolicyNames, kubelet.static_policy);
  add("cpuManagerPolicyOptions", comma_separated(cpu_option_names(kubelet.cpu_options.value)),
      kubelet.cpu_options.origin);
  add_choice("topologyManagerPolicy", kTopologyPolicyNames, kubelet.topology_policy);
  add_choice("topologyManagerScope", kTopologyScopeNames, kubelet.topology_scope);
  add_choice("memoryManagerPolicy", kMemoryPolicyNames, kubelet.static_memory_policy);
  add("reservedMemory", reserved_memory_text(kubelet.reserved_memory.value), kubelet.reserved_memory.origin);
  add_optional("failCgroupV1", kubelet.fail_cgroup_v1);
}

}  // namespace

std::vector<ConfigEntry> describe(const Config& config) {
  std::vector<ConfigEntry> entries = describe_own_settings(config.settings.own);
  // This default depends on the kubelet.
  std::ranges::find(entries, "pods.align", &ConfigEntry::key)->value =
      spelling_of(kAlignmentNames, config.settings.alignment());
  if (config.settings.kubelet) describe_kubelet(*config.settings.kubelet, entries);
  if (const MaybeSetting<CpuSet>& cpus = config.settings.openshift_cpus)
    entries.push_back({.key = "openshift.management_cpus", .value = cpus->value.str(), .origin = cpus->origin});
  if (const MaybeSetting<CgroupDriver>& driver = config.runtime_driver) {
    entries.push_back(
        {.key = "runtime.cgroup_driver", .value = std::string(name_of(driver->value)), .origin = driver->origin});
  }
  return entries;
}

}  // namespace coreward
