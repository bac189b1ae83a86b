#pragma once

#include <optional>

#include "topology/base/descriptor.h"
#include "topology/cpu_set.h"

// Netlink sockets on which the kernel tells what inotify does not report.
namespace coreward {

// Readable when a CPU or memory goes offline or online.
Result<Descriptor> listen_for_hotplug();
// Nothing if there was no event, and otherwise the CPUs that came online, which may be none.
std::optional<CpuSet> drain_hotplug(const Descriptor& socket);

// These are readable when the node may have a new interrupt, receive queue or kernel thread.
Result<Descriptor> listen_for_drivers();
Result<Descriptor> listen_for_links();
Result<Descriptor> listen_for_kernel_threads();
// Discards what has arrived.
void drain_kernel_events(const Descriptor& socket);

}  // namespace coreward
