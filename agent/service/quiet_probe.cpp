#include "agent/service/quiet_probe.h"

#include <algorithm>

#include "agent/inputs/node/quiet.h"
#include "cgroupfs/observe.h"
#include "cgroupfs/pinned_threads.h"

namespace coreward {
namespace {

// The interrupts, the queues with RPS and the protocols, as text that changes when they do.
std::string inventory_of(const Root& root) {
  std::string text;
  for (const std::string& interrupt : root.subdirectories("/proc/irq")) text += " " + interrupt;
  for (const std::string& queue : read_receive_queues(root).value_or(std::vector<std::string>())) {
    if (read_value(root, {Kind::kRpsCpus, queue}) != Value(CpuSet())) text += " " + queue;
  }
  // The ipv6 module may be loaded at any time.
  for (const char* protocol : kNeighbourProtocols) {
    if (root.exists(Resource{Kind::kProbeInterval, protocol}.path())) text += std::string(" ") + protocol;
  }
  return text;
}

}  // namespace

QuietProbe::QuietProbe(const Root& root) : inventory_(inventory_of(root)) {}

void QuietProbe::expect(const Plan& plan) {
  online_ = plan.online;
  avoided_ = plan.online - plan.quiet.value_or(QuietCpus()).housekeeping;
  for (const Desired& desired : plan.desired) {
    const Via via = plan.row(desired).via;
    if (desired.restoring) continue;
    if (via == Via::kFile) values_.emplace_back(desired.resource, desired.value);
    if (via != Via::kAffinity) continue;
    threads_.insert(desired.resource.pid());
    // The kernel may have refused to move it.
    if (!desired.cpus().intersects(avoided_)) moved_threads_.insert(desired.resource.pid());
  }
}

// irqbalance moves interrupts among the housekeeping CPUs all the time, which is no concern of ours.
bool QuietProbe::sees_moved_interrupt(const Root& root) const {
  return std::ranges::any_of(values_, [&](const auto& entry) {
    const auto& [resource, value] = entry;
    if (resource.kind != Kind::kInterruptAffinity) return false;
    const Value now = read_value(root, resource).value_or(std::nullopt).value_or(value);
    return now != value && cpus_in(now).intersects(avoided_);
  });
}

bool QuietProbe::sees_new_thread(const Root& root, std::set<int>& bound) const {
  return !threads_.empty() && has_new_kernel_thread(root, bound, threads_);
}

bool QuietProbe::sees_change(const Root& root, std::set<int>& bound) const {
  const auto has_other_value = [&](const auto& entry) {
    if (entry.first.kind == Kind::kInterruptAffinity) return false;
    const std::optional<Value> now = read_value(root, entry.first).value_or(std::nullopt);
    return !now || !has_same_effect(*now, entry.second, online_);
  };
  const auto is_back = [&](int pid) { return affinity_of(root, pid, pid).value_or(avoided_).intersects(avoided_); };
  return sees_moved_interrupt(root) || std::ranges::any_of(values_, has_other_value) ||
         std::ranges::any_of(moved_threads_, is_back) || sees_new_thread(root, bound) ||
         inventory_of(root) != inventory_;
}

}  // namespace coreward
