#pragma once

#include <array>

#include "topology/base/descriptor.h"

namespace coreward {

// Netlink sockets that become readable when the node may have a new interrupt, receive queue or kernel thread: a driver
// is bound to a device, a network link changes, or kthreadd forks. One that cannot be opened is invalid.
std::array<Descriptor, 3> open_kernel_events();

// Discards what has arrived.
void drain_kernel_events(const Descriptor& socket);

}  // namespace coreward
