#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "agent/diagnose/watch/run_times.h"
#include "topology/base/descriptor.h"
#include "topology/base/error.h"

namespace coreward {

// Has the kernel note each switch of tasks on one CPU, through perf_event_open(2). That needs no timer, so it neither
// interrupts the CPU nor starts its tick, and nothing of it outlasts this process. Times are those of CLOCK_MONOTONIC.
class SwitchRecorder {
 public:
  static Result<SwitchRecorder> open(int cpu, bool with_cgroups);

  // The events since the last call, in order.
  std::vector<CpuEvent> take();

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(void* address) const;
  };

  SwitchRecorder(Descriptor event, void* address, std::size_t bytes)
      : event_(std::move(event)), mapping_(address, Unmap{bytes}) {}

  Descriptor event_;
  std::unique_ptr<void, Unmap> mapping_;
};

}  // namespace coreward
