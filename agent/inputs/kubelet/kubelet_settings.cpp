#include <array>
#include <set>

#include <fmt/core.h>

#include "agent/inputs/formats/slips.h"
#include "agent/inputs/kubelet/kubelet_fields.h"
#include "agent/inputs/kubelet/setting_names.h"
#include "policy/plausible_amount.h"
#include "topology/base/text.h"

namespace coreward {
namespace {

constexpr std::array<std::string_view, 6> kEnforceable{
    "pods", "kube-reserved", "system-reserved", "kube-reserved-compressible", "system-reserved-compressible", "none"};

template <class Names>
Result<void> check_known(const Names& names, std::string_view name, const std::string& origin) {
  if (is_among(names, name)) return {};
  return bad_input(fmt::format("{}: {} is unknown; write one of {}", origin, in_quotes(name), comma_separated(names)));
}

// Empty text leaves the default, as in the kubelet.
template <class T, class Parse>
Result<void> parse_into(Setting<T>& setting, const KubeletField& field, Parse parse) {
  if (!field.text.empty()) setting.value = TRY(blame(field.origin, parse(field.text)));
  setting.origin = field.origin;
  return {};
}

template <class T, class Parse>
Result<void> parse_into(MaybeSetting<T>& setting, const KubeletField& field, Parse parse) {
  if (field.text.empty()) return {};
  return parse_into(setting.emplace(), field, parse);
}

Result<std::string> as_is(const std::string& text) { return text; }

template <class T, std::size_t N>
auto one_of(const Spellings<T, N>& spellings) {
  return [&spellings](std::string_view name) { return value_spelled(spellings, name); };
}

// This is only a warning, because the kubelet accepts such an amount and uses it.
void warn_if_unit_is_missing(Quantity bytes, const Setting<std::string>& text, Diagnostics& warnings) {
  if (!lacks_its_unit(bytes)) return;
  warnings.push_back({kImplausibleAmount,
                      fmt::format(R"({}: {} is only {}; write it with its unit, like "512Mi" or "1Gi")", text.origin,
                                  in_quotes(text.value), counted(static_cast<std::size_t>(bytes.value()), "byte"))});
}

void warn_if_percent_is_missing(Quantity count, const Setting<std::string>& text, Diagnostics& warnings) {
  if (count == Quantity() || count >= Quantity::whole(100)) return;
  warnings.push_back(
      {kImplausibleAmount,
       fmt::format(R"({}: {} is a count, and leaves no time to evict; write a larger one, or a share like "5%")",
                   text.origin, in_quotes(text.value))});
}

Result<KubeletField> read_enforced(const KubeletFields& fields, const Setting<bool>& cgroups_per_qos) {
  KubeletField enforced = fields.get("enforceNodeAllocatable");
  if (!fields.has("enforceNodeAllocatable")) enforced.items = {"pods"};
  std::set<std::string_view> seen;
  for (const std::string& item : enforced.items) {
    TRY(check_known(kEnforceable, item, enforced.origin));
    if (!seen.insert(item).second) {
      return bad_input(fmt::format("{}: {} is listed twice; list it once", enforced.origin, item));
    }
    if (item == "none" && enforced.items.size() > 1) {
      return bad_input(enforced.origin + ": none must stand alone; remove it, or the others");
    }
    if (item != "none" && !cgroups_per_qos.value) {
      return bad_input(
          fmt::format("{}: it is false, but enforceNodeAllocatable has {}; set that list to [], in a drop-in if there "
                      "is a --config-dir",
                      cgroups_per_qos.origin, item));
    }
  }
  return enforced;
}

Result<Amounts> read_amounts(const KubeletField& field, Diagnostics& warnings) {
  constexpr std::array<std::string_view, 4> kReservable{"cpu", "memory", "ephemeral-storage", "pid"};
  Amounts amounts;
  for (const auto& entry : field.entries) {
    const Setting<std::string>& text = entry.second;
    TRY(check_known(kReservable, entry.first, text.origin));
    const Quantity amount = TRY(blame(text.origin, parse_amount(text.value)));
    if (entry.first == "memory" || entry.first == "ephemeral-storage") warn_if_unit_is_missing(amount, text, warnings);
    if (const auto member = value_spelled(kKubeletAmountNames, entry.first)) {
      amounts.*(*member) = Setting<Quantity>{amount, text.origin};
    }
  }
  return amounts;
}

Result<KubeletReservation> read_reservation(const KubeletFields& fields, const ReservationNames& names,
                                            const KubeletField& enforced, Diagnostics& warnings) {
  KubeletReservation reservation;
  const KubeletField amounts = fields.get(names.amounts);
  reservation.amounts = TRY(read_amounts(amounts, warnings));
  TRY(parse_into(reservation.cgroup, fields.get(names.cgroup), as_is));
  reservation.enforcement.origin = enforced.origin;

  const bool all = is_among(enforced.items, names.enforced);
  const bool compressible = is_among(enforced.items, names.compressible);
  if (!all && !compressible) return reservation;
  if (all && compressible) {
    return bad_input(
        fmt::format("{}: {} and {} conflict; keep one", enforced.origin, names.enforced, names.compressible));
  }
  if (!reservation.cgroup || amounts.entries.empty()) {
    return bad_input(fmt::format("{}: {} needs {}; set that, or take this off the list", enforced.origin,
                                 all ? names.enforced : names.compressible,
                                 reservation.cgroup ? names.amounts : names.cgroup));
  }
  reservation.enforcement.value = all ? Enforcement::kAll : Enforcement::kCompressible;
  return reservation;
}

Result<Setting<EvictionThreshold>> read_memory_eviction(const KubeletFields& fields, Diagnostics& warnings) {
  const KubeletField hard = fields.get("evictionHard");
  Setting<EvictionThreshold> memory{{}, hard.origin};
  for (const auto& entry : hard.entries) {
    const Setting<std::string>& text = entry.second;
    TRY(blame(text.origin, check_eviction_signal(entry.first)));
    const EvictionThreshold threshold = TRY(blame(text.origin, parse_threshold(text.value)));
    const bool is_count = entry.first == "pid.available" || entry.first.ends_with(".inodesFree");
    (is_count ? warn_if_percent_is_missing : warn_if_unit_is_missing)(threshold.bytes, text, warnings);
    if (entry.first == "memory.available") memory = {threshold, text.origin};
  }
  Setting<bool> ignored;
  TRY(parse_into(ignored, fields.get(kIgnoreEviction), parse_boolean));
  if (ignored.value) memory = {{}, ignored.origin};
  return memory;
}

Result<Setting<CpuOptions>> read_policy_options(const KubeletField& field, const KubeletSettings& settings,
                                                Diagnostics& warnings) {
  CpuOptions options;
  for (const auto& entry : field.entries) {
    const Setting<std::string>& text = entry.second;
    if (const auto member = value_spelled(kCpuOptionNames, entry.first)) {
      options.*(*member) = TRY(blame(text.origin, parse_boolean(text.value)));
    } else {
      warnings.push_back({"configuration", text.origin + ": this version does not know the option, and ignores it"});
    }
  }
  TRY(blame(field.origin, check_cpu_options(options)));
  if (options.align_by_socket && settings.topology_policy.value == TopologyPolicy::kSingleNumaNode) {
    return bad_input(field.origin + ": align-by-socket and the topology policy single-numa-node conflict; keep one");
  }
  if (!field.entries.empty() && !settings.static_policy.value) {
    warnings.push_back(
        {kKubeletWillNotStart,
         field.origin + ": a kubelet takes these only with cpuManagerPolicy: static, and exits; remove them"});
  }
  return Setting<CpuOptions>{options, field.origin};
}

Result<Setting<ReservedMemory>> read_reserved_memory(const KubeletField& field, Diagnostics& warnings) {
  Setting<ReservedMemory> reserved{{}, field.origin};
  for (const auto& [key, amount] : field.entries) {
    const std::size_t colon = key.find(':');
    const std::optional<int> node = parse_integer<int>(key.substr(0, colon));
    const std::string resource = key.substr(colon + 1);
    if (!node || *node < 0 || *node >= kMaxCpus)
      return bad_input(
          fmt::format("{}: {} is no NUMA node; write its number", field.origin, in_quotes(key.substr(0, colon))));
    if (resource != "memory" && !(resource.starts_with("hugepages-") && Quantity::parse(resource.substr(10))))
      return bad_input(fmt::format("{}: {} is unknown; write memory, or a size such as hugepages-1Gi", field.origin,
                                   in_quotes(resource)));
    reserved.value[*node][resource] = TRY(blame(field.origin, parse_amount(amount.value)));
    warn_if_unit_is_missing(reserved.value[*node][resource], amount, warnings);
  }
  return reserved;
}

}  // namespace

Result<KubeletSettings> interpret_kubelet_fields(const KubeletFields& fields, Diagnostics& warnings) {
  KubeletSettings settings;
  TRY(parse_into(settings.cgroups_per_qos, fields.get("cgroupsPerQOS"), parse_boolean));
  TRY(parse_into(settings.cgroup_root, fields.get("cgroupRoot"), as_is));
  TRY(parse_into(settings.driver, fields.get("cgroupDriver"), one_of(kDriverNames)));
  TRY(parse_into(settings.reserved_cpus, fields.get("reservedSystemCPUs"), CpuSet::parse));
  TRY(parse_into(settings.static_policy, fields.get("cpuManagerPolicy"), one_of(kCpuPolicyNames)));
  TRY(parse_into(settings.topology_policy, fields.get("topologyManagerPolicy"), one_of(kTopologyPolicyNames)));
  TRY(parse_into(settings.topology_scope, fields.get("topologyManagerScope"), one_of(kTopologyScopeNames)));
  TRY(parse_into(settings.static_memory_policy, fields.get("memoryManagerPolicy"), one_of(kMemoryPolicyNames)));
  TRY(parse_into(settings.fail_cgroup_v1, fields.get("failCgroupV1"), parse_boolean));
  settings.reserved_memory = TRY(read_reserved_memory(fields.get("reservedMemory"), warnings));
  settings.cpu_options = TRY(read_policy_options(fields.get("cpuManagerPolicyOptions"), settings, warnings));
  settings.memory_eviction = TRY(read_memory_eviction(fields, warnings));

  const KubeletField enforced = TRY(read_enforced(fields, settings.cgroups_per_qos));
  settings.enforce_pods = {is_among(enforced.items, "pods"), enforced.origin};
  for (const ReservationNames& names : kReservationNames) {
    KubeletReservation& reservation = settings.*names.member;
    reservation = TRY(read_reservation(fields, names, enforced, warnings));
    if (reservation.cgroup && settings.reserved_cpus) {
      return bad_input(fmt::format(
          "{}: a kubelet refuses reservedSystemCPUs together with {} ({}); name the cgroup in coreward.toml instead",
          settings.reserved_cpus->origin, names.cgroup, reservation.cgroup->origin));
    }
  }
  return settings;
}

}  // namespace coreward
