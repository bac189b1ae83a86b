#include "policy/plan/baseline.h"

namespace coreward {

Baseline next_baseline(const Machine& machine, const Baseline& last, KubeletSince kubelet) {
  if (kubelet == KubeletSince::kSame) return last;
  Baseline baseline = Baseline::of(machine);
  baseline.counted = last.counted;
  baseline.counted_is_spread = last.counted_is_spread;
  if (kubelet == KubeletSince::kNone) {
    baseline.cpus = last.cpus;
    baseline.kubelet_picked = last.kubelet_picked;
  }
  return baseline;
}

}  // namespace coreward
