#include "agent/service/quiet_probe.h"

#include "cgroupfs/tunables.h"

namespace coreward {
namespace {

// The interrupts, the queues with RPS, the protocols and the exclusive CPUs, as text that changes when they do.
std::string inventory_of(const Node& node, const NodePlan& host, const QuietHints& hints) {
  std::string text = (hints.owners ? *hints.owners : read_cpu_owners(node, host)).value_or(CpuOwners()).exclusive.str();
  for (const std::string& interrupt : node.root.subdirectories("/proc/irq")) text += " " + interrupt;
  for (const std::string& queue : read_receive_queues(node.root).value_or(std::vector<std::string>())) {
    if (read_tunable(node.root, {Tunable::kRpsCpus, queue}).value_or("") != "") text += " " + queue;
  }
  // The ipv6 module may be loaded at any time.
  for (const char* protocol : kNeighbourProtocols) {
    if (node.root.exists(TunableId{Tunable::kProbeInterval, protocol}.path())) text += std::string(" ") + protocol;
  }
  return text;
}

bool has_drifted(const Node& node, const TunableId& id, const std::string& value) {
  const std::optional<std::string> actual = read_tunable(node.root, id).value_or(std::nullopt);
  return !actual || !is_same_value(id.tunable, *actual, value, node.machine.online);
}

}  // namespace

QuietProbe::QuietProbe(const Node& node, const NodePlan& host, const QuietHints& hints)
    : inventory_(inventory_of(node, host, hints)), avoided_(node.machine.online) {}

void QuietProbe::expect(const QuietPlan& plan) {
  avoided_ -= plan.housekeeping;
  for (const WantedTunable& want : plan.tunables) {
    const TunableFile::Writer writer = file_for(want.id.tunable).writer;
    if (want.restoring) continue;
    if (writer == TunableFile::Writer::kSchedSetaffinity) {
      threads_.insert(want.id.pid());
      // The kernel may have refused to move it.
      if (!CpuSet::parse(want.value).value_or(CpuSet()).intersects(avoided_)) moved_threads_.insert(want.id.pid());
    }
    if (writer == TunableFile::Writer::kFile) values_.emplace_back(want.id, want.value);
  }
}

// irqbalance moves interrupts among the housekeeping CPUs all the time, which is no concern of ours.
bool QuietProbe::sees_moved_interrupt(const Node& node) const {
  return std::ranges::any_of(values_, [&](const auto& entry) {
    const auto& [id, value] = entry;
    if (id.tunable != Tunable::kInterruptAffinity) return false;
    const std::string actual = read_tunable(node.root, id).value_or(std::nullopt).value_or(value);
    return actual != value && CpuSet::parse(actual).value_or(CpuSet()).intersects(avoided_);
  });
}

bool QuietProbe::sees_new_thread(const Node& node, QuietHints& hints) const {
  return !threads_.empty() && has_new_kernel_thread(node.root, hints.bound_threads, threads_);
}

bool QuietProbe::sees_change(const Node& node, const NodePlan& host, QuietHints& hints) const {
  const auto has_other_value = [&](const auto& entry) {
    return entry.first.tunable != Tunable::kInterruptAffinity && has_drifted(node, entry.first, entry.second);
  };
  return sees_moved_interrupt(node) || std::ranges::any_of(values_, has_other_value) ||
         std::ranges::any_of(moved_threads_, [&](int pid) { return live_affinity_of(pid).intersects(avoided_); }) ||
         sees_new_thread(node, hints) || inventory_of(node, host, hints) != inventory_;
}

}  // namespace coreward
