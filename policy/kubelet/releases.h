#pragma once

#include <span>
#include <string_view>

// What each release of the kubelet has. A release is its minor version: 31 stands for 1.31.
namespace coreward {

inline constexpr int kOldestKubelet = 29;
inline constexpr int kNewestKubelet = 37;
// Up to this release the tables come from the programs themselves. A later one has gates and options that they lack.
inline constexpr int kNewestListedInFull = 34;

inline constexpr int kFirstWithConfigDir = 29;
// Before it, --config-dir needs the variable KUBELET_CONFIG_DROPIN_DIR_ALPHA.
inline constexpr int kFirstWithBetaConfigDir = 30;
// It also lost UnlimitedSwap.
inline constexpr int kFirstWithNoSwap = 30;
inline constexpr int kFirstThatEnforcesNoneWithoutQos = 31;
inline constexpr int kFirstWithFailCgroupV1 = 31;
// Before it, turning the gate DisableCloudProviders off brings some back.
inline constexpr int kFirstWithoutCloudProviders = 31;
// Before it, a null in a drop-in clears nothing. See https://github.com/kubernetes/kubernetes/pull/127421.
inline constexpr int kFirstThatClearsOptions = 32;
inline constexpr int kFirstWithCompressible = 32;
inline constexpr int kFirstWithoutRunOnce = 32;
inline constexpr int kFirstThatRefusesCgroupV1 = 35;

// In a row of a table: this has not happened in any release that we know.
inline constexpr int kNotYet = 1000;

struct FlagRow {
  std::string_view name;
  int added = 0;          // 0 if every release that we support is later
  int removed = kNotYet;  // kOldestKubelet stands for any earlier release too
};

struct GateRow {
  std::string_view name;
  int added = 0;          // likewise
  int removed = kNotYet;  // kOldestKubelet stands for any earlier release too
  int locked = kNotYet;   // from then on it may be set only to `locked_to`
  bool locked_to = true;
};

// An option of the CPU manager's or the topology manager's policy, with the releases in which it reached each stage.
struct OptionRow {
  std::string_view name;
  int added = 0;
  int beta = kNotYet;
  int stable = kNotYet;
};

std::span<const FlagRow> kubelet_flags();
std::span<const GateRow> kubelet_gates();

// Whether any release that we support takes this option only with the gate CPUManagerPolicyAlphaOptions.
bool was_alpha_cpu_option(std::string_view name);
// Whether a release that we support has this flag, which starts with "--".
bool is_kubelet_flag(std::string_view name);

}  // namespace coreward
