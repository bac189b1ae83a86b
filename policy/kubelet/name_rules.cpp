#include <algorithm>

#include <fmt/core.h>

#include "policy/kubelet/trial.h"

// The flags and feature gates that a release does not have.
namespace coreward {
namespace {

template <class Row>
bool refuse_if_absent(Trial& trial, const Row& row, const std::string& origin, std::string_view what) {
  if (trial.release >= row.removed) {
    trial.refuse(origin, fmt::format("since 1.{} the kubelet has no such {}, and exits", row.removed, what),
                 "remove it");
  } else if (trial.release < row.added) {
    trial.refuse(origin, fmt::format("before 1.{} the kubelet has no such {}, and exits", row.added, what),
                 "remove it, or upgrade the kubelet");
  }
  return trial.release >= row.removed || trial.release < row.added;
}

}  // namespace

void try_flags(Trial& trial) {
  const std::span<const FlagRow> rows = kubelet_flags();
  for (const Setting<std::string>& flag : trial.start.flags) {
    const auto row = std::ranges::find(rows, flag.value, &FlagRow::name);
    if (row == rows.end()) {
      trial.refuse_unlisted(flag, "flag", trial.name_meant_by(flag.value, rows), trial.is_listed_in_full());
    } else if (!refuse_if_absent(trial, *row, flag.origin, "flag") && flag.value == "--config-dir" &&
               trial.start.lacks_drop_in_variable && trial.release < kFirstWithBetaConfigDir) {
      trial.refuse(flag.origin,
                   fmt::format("before 1.{} the kubelet exits on this without a variable", kFirstWithBetaConfigDir),
                   "add Environment=KUBELET_CONFIG_DROPIN_DIR_ALPHA=on to its unit");
    }
  }
}

void try_gates(Trial& trial) {
  const std::span<const GateRow> rows = kubelet_gates();
  for (const auto& [name, value] : trial.field("featureGates").entries) {
    const auto row = std::ranges::find(rows, name, &GateRow::name);
    const bool is_absent = row == rows.end() || trial.release < row->added || trial.release >= row->removed;
    if (is_absent && trial.start.is_openshift) continue;
    if (row == rows.end()) {
      trial.refuse_unlisted({name, value.origin}, "feature gate", trial.name_meant_by(name, rows),
                            trial.is_listed_in_full());
    } else if (!refuse_if_absent(trial, *row, value.origin, "feature gate") && trial.release >= row->locked &&
               is_true(value.value) != row->locked_to) {
      trial.refuse(value.origin,
                   fmt::format("since 1.{} this feature gate is locked to {}, and the kubelet exits", row->locked,
                               row->locked_to),
                   "remove it");
    }
  }
}

}  // namespace coreward
