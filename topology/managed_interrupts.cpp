// The names are those of the drivers that pass PCI_IRQ_AFFINITY or a `struct irq_affinity`. See
// irq_create_affinity_masks in https://github.com/torvalds/linux/blob/master/kernel/irq/affinity.c.
#include "topology/managed_interrupts.h"

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <span>
#include <string>

#include "topology/base/text.h"

namespace coreward {
namespace {

// These drivers give their other interrupts other names, such as nvme0q0. The last three are x86's timers.
constexpr std::array kAlwaysManaged{"nvme*q[1-9]*", "virtio*-req.*",       "virtio*-request", "hisi_sas* cq",
                                    "hpsa*-msix*",  "qla2xxx*_qpair*",     "csio-*-scsi*",    "efct",
                                    "ifcvf\\[*",    "beiscsi_[0-9a-f]*_*", "timer",           "cascade",
                                    "hpet[0-9]*"};

// These give the same name to movable interrupts: to their first few, or to all under a module's option or in some
// versions.
constexpr std::array kManagedIfSpread{"smartpqi", "megasas*",       "mpt[23]sas*-msix*", "mpi3mr*-msix*",     "lpfc:*",
                                      "aacraid",  "pm80xx[0-9]*-*", "fnic[0-9]*-*",      "virtio*-requests.*"};

// Every name must fit, because a managed interrupt is never shared with another kind of device.
bool has_names_among(const Interrupt& interrupt, std::span<const char* const> patterns) {
  return std::ranges::all_of(split(interrupt.device, ','), [&](std::string_view part) {
    const std::string name(trim(part));
    return std::ranges::any_of(patterns, [&](const char* pattern) { return fits_glob(name, pattern); });
  });
}

// The kernel deals every CPU to exactly one of a device's managed interrupts, and their numbers are in a row. The
// search runs backwards, since a device's movable interrupts come first and irqbalance may have given each one CPU.
void mark_spread(std::vector<Interrupt*> of_device, const CpuSet& online) {
  std::ranges::reverse(of_device);
  std::deque<Interrupt*> row;
  CpuSet dealt;
  for (Interrupt* const next : of_device) {
    for (; dealt.intersects(next->allowed); row.pop_front()) dealt -= row.front()->allowed;
    row.push_back(next);
    dealt |= next->allowed;
    // One interrupt that may run on every CPU does not show that the kernel has spread it.
    if (row.size() == 1 || !dealt.includes(online)) continue;
    for (Interrupt* const managed : row) managed->is_movable = false;
    row.clear();
    dealt = {};
  }
}

}  // namespace

void mark_managed_interrupts(std::vector<Interrupt>& interrupts, const CpuSet& online) {
  std::map<std::string, std::vector<Interrupt*>> by_device;
  for (Interrupt& interrupt : interrupts) {
    if (has_names_among(interrupt, kAlwaysManaged)) {
      interrupt.is_movable = false;
    } else if (has_names_among(interrupt, kManagedIfSpread)) {
      by_device[interrupt.device.substr(0, interrupt.device.find_first_of("-:"))].push_back(&interrupt);
    }
  }
  for (const auto& device : by_device) mark_spread(device.second, online);
}

}  // namespace coreward
