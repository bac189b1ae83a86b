// The fake kernel's interrupts, kernel threads and other masks.
#include <cerrno>

#include <fmt/core.h>

#include "support/fake_kernel.h"
#include "topology/base/text.h"

namespace coreward {

void FakeKernel::list_interrupts() {
  std::string& table = files_["/proc/interrupts"] = "CPU0\n";
  for (const auto& [number, name] : interrupts_) table += fmt::format("{}: 1 PCI-MSI 1-edge {}\n", number, name);
}

void FakeKernel::add_interrupt(int number, const std::string& name, std::optional<CpuSet> mask, int node) {
  if (!mask) {
    const CpuSet near = node < 0 ? CpuSet() : CpuSet::range(4 * node, 4 * node + 3);
    mask = *CpuSet::parse_mask(files_.at("/proc/irq/default_smp_affinity")) & online_;
    if (mask->intersects(near)) *mask &= near;
  }
  files_[fmt::format("/proc/irq/{}/node", number)] = std::to_string(node);
  interrupts_[number] = name;
  route_interrupt(number, *mask);
  list_interrupts();
}

void FakeKernel::remove_interrupt(int number) {
  std::erase_if(files_, [&](const auto& file) { return is_within(file.first, fmt::format("/proc/irq/{}", number)); });
  interrupts_.erase(number);
  interrupt_cpus_.erase(number);
  list_interrupts();
}

// As on x86: it stays on its CPU if it may, and otherwise takes the one with the most free vectors.
int FakeKernel::route_interrupt(int number, const CpuSet& mask) {
  const CpuSet usable = mask & online_;
  if (usable.empty()) {
    ++harms;
    return EINVAL;
  }
  if (!interrupt_cpus_.contains(number) || !usable.contains(interrupt_cpus_.at(number))) {
    std::map<int, std::size_t> load;
    for (const auto& [other, cpu] : interrupt_cpus_) ++load[cpu];
    const int best = *std::ranges::min_element(usable, {}, [&](int cpu) { return load[cpu]; });
    if (load[best] >= vectors_per_cpu) return ENOSPC;
    interrupt_cpus_[number] = best;
  }
  files_[fmt::format("/proc/irq/{}/smp_affinity_list", number)] = mask.str();
  files_[fmt::format("/proc/irq/{}/effective_affinity_list", number)] = std::to_string(interrupt_cpus_.at(number));
  return 0;
}

int FakeKernel::write_other_file(const std::string& path, std::string_view value) {
  if (path.ends_with("/smp_affinity_list")) {
    const int number = *parse_integer<int>(file_name_of(parent_of(path)));
    const Result<CpuSet> mask = CpuSet::parse(value);
    return managed_interrupts.contains(number) ? EIO : !mask ? EINVAL : route_interrupt(number, *mask);
  }
  if ((path.ends_with("/default_smp_affinity") || path.ends_with("/workqueue/cpumask")) &&
      !CpuSet::parse_mask(value).value_or(CpuSet()).intersects(online_)) {
    ++harms;
    return EINVAL;
  }
  files_[path] = value;
  return 0;
}

int FakeKernel::add_kernel_thread(const std::string& name, const CpuSet& allowed, bool is_bound) {
  const int task = ++last_task_;
  files_[fmt::format("/proc/{}/stat", task)] =
      fmt::format("{} ({}) S 2 0 0 0 -1 {} 0 0 0 0 0 0 0 0 20 0 1 0 1", task, name, is_bound ? 0x04200000 : 0x00200000);
  files_[fmt::format("/proc/{}/status", task)] = "Cpus_allowed_list:\t" + allowed.str();
  if (is_bound) bound_threads_.insert(task);
  return task;
}

Result<void> FakeKernel::set_affinity(int pid, const CpuSet& cpus) {
  const std::string status = fmt::format("/proc/{}/status", pid);
  TRY(before_change(status));
  if (!files_.contains(fmt::format("/proc/{}/stat", pid))) return system_failure("cannot move it", ESRCH);
  if (bound_threads_.contains(pid) || !cpus.intersects(online_)) return system_failure("cannot move it", EINVAL);
  files_[status] = "Cpus_allowed_list:\t" + cpus.str();
  return {};
}

Result<void> FakeKernel::tell_irqbalance(const std::string& socket, const std::string& message) {
  TRY(before_change(socket));
  told_irqbalance.push_back(message);
  return {};
}

}  // namespace coreward
