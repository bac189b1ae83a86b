#pragma once

#include "topology/base/descriptor.h"

namespace coreward {

// Netlink sockets that become readable when the node may have a new interrupt, receive queue or kernel thread. One that
// cannot be opened is invalid.
struct KernelEvents {
  Descriptor drivers;  // a driver is bound to a device
  Descriptor links;    // a network link changes
  Descriptor threads;  // kthreadd forks
};

KernelEvents open_kernel_events();

// Discards what has arrived.
void drain_kernel_events(const Descriptor& socket);

}  // namespace coreward
