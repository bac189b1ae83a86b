#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "agent/inputs/formats/spelling.h"
#include "policy/kubelet/fields.h"
#include "policy/settings.h"
#include "topology/base/error.h"
#include "topology/base/text.h"

namespace coreward {

// The names of settings and their values, in the kubelet's files and in ours.

inline constexpr Spellings<Mode, 2> kModeNames{{{"enforce", Mode::kEnforce}, {"observe", Mode::kObserve}}};
inline constexpr Spellings<CgroupDriver, 2> kDriverNames{
    {{"systemd", CgroupDriver::kSystemd}, {"cgroupfs", CgroupDriver::kCgroupfs}}};
inline constexpr Spellings<Kind, 4> kEnforceNames{
    {{"cpuset", Kind::kCpus}, {"cpu", Kind::kCpuWeight}, {"memory", Kind::kMemory}, {"pids", Kind::kPids}}};
inline constexpr Spellings<InitCpus, 2> kInitCpusNames{
    {{"repack", InitCpus::kRepack}, {"reuse-first", InitCpus::kReuseFirst}}};
inline constexpr Spellings<Alignment, 2> kAlignmentNames{
    {{"preferred", Alignment::kPreferred}, {"required", Alignment::kRequired}}};
inline constexpr Spellings<Housekeeping, 2> kHousekeepingNames{
    {{"auto", Housekeeping::kAuto}, {"reserved", Housekeeping::kReserved}}};
inline constexpr Spellings<bool, 2> kCpuPolicyNames{{{"none", false}, {"static", true}}};
inline constexpr Spellings<bool, 2> kMemoryPolicyNames{{{"None", false}, {"Static", true}}};
inline constexpr Spellings<bool CpuOptions::*, 6> kCpuOptionNames{{
    {"full-pcpus-only", &CpuOptions::full_pcpus_only},
    {"distribute-cpus-across-numa", &CpuOptions::distribute_across_numa},
    {"distribute-cpus-across-cores", &CpuOptions::distribute_across_cores},
    {"prefer-align-cpus-by-uncorecache", &CpuOptions::align_by_uncore_cache},
    {"align-by-socket", &CpuOptions::align_by_socket},
    {"strict-cpu-reservation", &CpuOptions::strict_cpu_reservation},
}};
inline constexpr Spellings<TopologyPolicy, 4> kTopologyPolicyNames{{
    {"none", TopologyPolicy::kNone},
    {"best-effort", TopologyPolicy::kBestEffort},
    {"restricted", TopologyPolicy::kRestricted},
    {"single-numa-node", TopologyPolicy::kSingleNumaNode},
}};
inline constexpr Spellings<TopologyScope, 2> kTopologyScopeNames{
    {{"container", TopologyScope::kContainer}, {"pod", TopologyScope::kPod}}};
// The kubelet's keys; ours has "pids".
inline constexpr Spellings<MaybeSetting<Quantity> Amounts::*, 3> kKubeletAmountNames{
    {{"cpu", &Amounts::cpu}, {"memory", &Amounts::memory}, {"pid", &Amounts::pids}}};

// The kubelet's names for one of its two reservations.
struct ReservationNames {
  std::string_view amounts;
  std::string_view cgroup;
  std::string_view enforced;
  std::string_view compressible;
  KubeletReservation KubeletSettings::*member;
};

inline constexpr std::array<ReservationNames, 2> kReservationNames{{
    {"kubeReserved", "kubeReservedCgroup", "kube-reserved", "kube-reserved-compressible",
     &KubeletSettings::kube_reserved},
    {"systemReserved", "systemReservedCgroup", "system-reserved", "system-reserved-compressible",
     &KubeletSettings::system_reserved},
}};

inline std::string cpu_policy_name(bool is_static) { return std::string(spelling_of(kCpuPolicyNames, is_static)); }

// A quantity that is not negative.
Result<Quantity> parse_amount(std::string_view text);

// Text that parses to the same threshold.
std::string threshold_text(const EvictionThreshold& threshold);

// As the flag --reserved-memory has it.
std::string reserved_memory_text(const ReservedMemory& reserved);

// The items of `enforceNodeAllocatable`.
std::vector<std::string_view> enforced_names(const KubeletSettings& settings);
std::vector<std::string_view> cpu_option_names(const CpuOptions& options);
// Refuses the pairs of options that the kubelet refuses:
// https://github.com/kubernetes/kubernetes/blob/master/pkg/kubelet/cm/cpumanager/policy_options.go
Result<void> check_cpu_options(const CpuOptions& options);

}  // namespace coreward
