#pragma once

#include <optional>
#include <string_view>

#include "topology/base/descriptor.h"
#include "topology/base/error.h"
#include "topology/cpu_set.h"

namespace coreward {

// The kernel's word that a CPU or memory went off- or online. Sysfs gives inotify nothing; this needs no udev.
class HotplugSocket {
 public:
  static Result<HotplugSocket> open();

  int fd() const { return socket_.get(); }
  // Nothing if nothing happened; else the CPUs that came online, which may be none.
  std::optional<CpuSet> drain() const;

 private:
  Descriptor socket_;
};

}  // namespace coreward
